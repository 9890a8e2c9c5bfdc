// Every page works without this. It adds keys and small conveniences.
'use strict';

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = id => document.getElementById(id);

// The histogram is one tab stop, within which the arrow keys move. Dragging across it zooms in.
const bars = () => all('.histogram svg a');
const makeBarsOneStop = () => all('.histogram svg a[href]').forEach((bar, i) => bar.setAttribute('tabindex', i ? -1 : 0));
let pressed = false, dragStart = -1;

function dragged(event) {
  const list = bars(), end = list.indexOf(event.target.closest('.histogram svg a'));
  return dragStart < 0 || end < 0 ? [] : list.slice(Math.min(dragStart, end), Math.max(dragStart, end) + 1);
}

addEventListener('pointerdown', event => {
  pressed = true;
  dragStart = bars().indexOf(event.target.closest('.histogram svg a'));
  for (const menu of all('.menu[open]')) menu.open = menu.contains(event.target);
});
addEventListener('dragstart', event => dragStart >= 0 && event.preventDefault());
addEventListener('pointermove', event => {
  if (dragStart < 0) return;
  const picked = dragged(event);
  for (const bar of bars()) bar.classList.toggle('picked', picked.includes(bar));
});
for (const kind of ['pointerup', 'pointercancel']) addEventListener(kind, event => {
  const picked = dragged(event), url = new URL(location);
  pressed = false;
  dragStart = -1;
  for (const bar of picked.length > 1 ? [] : bars()) bar.classList.remove('picked');
  if (picked.length < 2) return;
  url.searchParams.set('since', picked[0].dataset.since);
  url.searchParams.set('until', picked.at(-1).dataset.until);
  for (const name of ['cursor', 'live']) url.searchParams.delete(name);
  location.assign(url);
});

function move(list, by) {
  const at = list.findIndex(item => (item.closest('details') ?? item).contains(document.activeElement));
  list[Math.max(0, Math.min(list.length - 1, at < 0 ? 0 : at + by))]?.focus();
}

addEventListener('keydown', event => {
  if (event.key === 'Escape') {
    const menu = document.querySelector('.menu[open]');
    if (menu) menu.open = false;
    if (menu) menu.firstElementChild.focus(); else event.target.blur?.();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches('input, select, textarea')) return;
  const step = {j: 1, k: -1}[event.key], sideways = {ArrowRight: 1, ArrowLeft: -1}[event.key];
  if (event.key === '/' && all('[data-first]').length) all('[data-first]')[0].focus();
  else if (step) move(all('.entry > summary'), step);
  else if (sideways && event.target.closest('.histogram svg')) move(all('.histogram svg a[href]'), sideways);
  else return;
  event.preventDefault();
});

for (const field of all('[data-sift]')) {
  field.addEventListener('keydown', event => event.key === 'Enter' && event.preventDefault());
  field.addEventListener('input', () => {
    for (const item of all(field.dataset.sift)) item.hidden = !item.dataset.name.toLowerCase().includes(field.value.toLowerCase());
  });
}

for (const field of all('[data-confirm]')) {
  const judge = () => { field.form.querySelector('button').disabled = field.value.trim() !== field.dataset.confirm; };
  field.addEventListener('input', judge);
  judge();
}

// A box that is ticked and not yet sent would disagree with the download beside it.
for (const box of all('[data-submit]')) box.addEventListener('change', () => box.form.requestSubmit());

for (const button of all('[data-copy]')) button.addEventListener('click', async () => {
  getSelection().selectAllChildren(byId(button.dataset.copy));
  await navigator.clipboard.writeText(byId(button.dataset.copy).textContent);
  button.textContent = 'Copied';
});

byId('theme')?.addEventListener('click', () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.theme = dark ? 'light' : 'dark';
  document.cookie = `afterimage_theme=${root.theme}; path=/; max-age=31536000; samesite=lax`;
});

makeBarsOneStop();

// After Back, a browser shows a page as it was left, or fills in what was typed last. Neither need agree with the results.
addEventListener('pageshow', event => event.persisted && location.reload());
for (const filter of all('form[role=search], [data-sift]')) filter.autocomplete = 'off';
