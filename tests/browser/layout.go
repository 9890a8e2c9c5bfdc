package browser

import "github.com/chromedp/chromedp"

// Widths are those of a desk, a tablet and a phone.
var Widths = []int64{1400, 900, 390}

// Resize gives the window another width.
func (b *Browser) Resize(width, height int64) {
	b.t.Helper()
	b.Do(chromedp.EmulateViewport(width, height))
}

// misfits has what is off screen or covered: the page, each control, and each menu once it is open.
const misfits = `(() => {
	const found = [], width = document.documentElement.clientWidth;
	const name = e => e.innerText?.trim().slice(0, 30) || e.name;
	const scrolls = e => e && (getComputedStyle(e).overflowX !== 'visible' || scrolls(e.parentElement));
	const covered = e => {
		e.scrollIntoView({block: 'center', inline: 'center'});
		const box = e.getClientRects()[0];
		return !e.contains(document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2));
	};
	document.querySelectorAll('.entry').forEach((entry, i) => entry.open = i < 5);
	if (document.documentElement.scrollWidth > width) found.push('the page scrolls sideways');
	for (const e of document.querySelectorAll('main :is(h2, button, .button, input, select, textarea)')) {
		if (!e.checkVisibility()) continue;
		const beyond = e.getBoundingClientRect().right > width;
		if (beyond && !scrolls(e.parentElement)) found.push(name(e) + ' is off screen');
		else if (covered(e)) found.push(name(e) + ' is covered');
	}
	for (const menu of document.querySelectorAll('.menu')) {
		menu.open = true;
		const content = menu.lastElementChild, box = content.getBoundingClientRect();
		const controls = [...content.querySelectorAll('a, button')];
		if (box.left < 0 || box.right > width) found.push('the menu ' + name(menu) + ' opens off screen');
		else if (controls.some(covered)) found.push('the menu ' + name(menu) + ' is cut off');
		menu.open = false;
	}
	return found.join('; ');
})()`

// Misfits says what a person could not see or reach on the page. It is empty if all is well.
func (b *Browser) Misfits() string {
	b.t.Helper()
	return b.Value(misfits)
}
