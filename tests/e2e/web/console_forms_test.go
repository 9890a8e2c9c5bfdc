package web

import (
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/tests/browser"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func wantTokens(t *testing.T, user *rig.Client, count int) {
	t.Helper()
	if got := e2e.GetJSON[api.User](t, user, "/me").Tokens; len(got) != count {
		t.Errorf("want %d tokens, have %v", count, got)
	}
}

func TestFormsKeepTheirInputAndActOnceInTheBrowser(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	m.AddSource("shop", "--standby", sandbox.Borrow(t, sandbox.MariaDB).DSN())
	eve := e2e.AddUser(t, m, "eve", "auditor", "--source", "shop")
	b := browser.Start(t)
	field := func(name string) string { return b.Value(`document.querySelector('[name=` + name + `]').value`) }
	reload := func() { b.Leave(chromedp.Reload()) }
	b.Open(strings.TrimSpace(m.Must("console")))

	b.Open(m.URL + "/admin/users/eve")
	b.Do(chromedp.SendKeys(chromedp.CSS("[name=role]"), "o"))
	b.Fill("password", password)
	b.Follow("Save")
	b.Await("[role=alert]", "Only an auditor can be limited")
	if strings.Contains(b.Value("document.body.innerHTML"), password) {
		t.Error("the page repeats the password")
	}
	b.Click("[name=source]")
	b.Follow("Save")
	b.Await("main", `eve\s+operator\s+all\s+set`)

	b.Fill("source-name", "not a name")
	b.Fill("standby", "root@tcp(127.0.0.1:1)/")
	b.Follow("Add the source")
	e2e.WantList(t, "the input", []string{field("source-name"), field("standby")}, "not a name",
		"root@tcp(127.0.0.1:1)/")

	b.Open(m.URL + "/recovery")
	b.Do(chromedp.Click(browser.Labelled("Rehearse")))
	b.Fill("scratch", "not a server")
	b.Fill("check", "SELECT 1")
	b.Follow("Restore there")
	b.Await("[role=alert]", "The drill")
	reload()
	e2e.WantList(t, "the input", []string{field("scratch"), field("check")}, "not a server", "SELECT 1")
	b.Open(m.URL + "/recovery/shop/failover")
	b.Fill("standby", "not a server")
	b.Fill("confirm", "shop")
	b.Follow("Fail over")
	b.Await("[role=alert]", "The failover .* failed")
	b.Follow("Fail over…")
	e2e.WantList(t, "the input", []string{field("standby"), field("confirm")}, "not a server", "")
	b.Open(m.URL + "/trail?profile=gone&op=drop&source=shop")
	e2e.WantList(t, "the input", []string{field("profile"), field("op"), field("source")}, "gone", "drop", "shop")

	b.Open(m.URL + "/admin/users/eve")
	label := strings.Repeat("é", 101)
	b.Value(`document.querySelector('[name=label]').value = '` + label + `'`)
	b.Follow("New token")
	e2e.WantList(t, "the input", []string{field("label"), field("role")}, label, "operator")
	b.Fill("label", "cron")
	b.Follow("New token")
	secret := b.Value("document.getElementById('secret').textContent")
	reload()
	b.Await("#secret", secret)
	wantTokens(t, eve, 2)

	b.Open(m.URL + "/profiles/rule?profile=twice")
	// The first click's request has been answered, and the page is still there for the second.
	b.Value(`(f => { const r = new XMLHttpRequest(); r.open('POST', f.action, false);
		r.send(new URLSearchParams(new FormData(f))) })(document.querySelector('main form'))`)
	b.Follow("Put the rule in force")
	b.Await("main", "The rule is in force")
	reload()
	if got := e2e.GetJSON[api.Profile](t, m.Client, "/profiles/twice").Rules; len(got) != 1 {
		t.Errorf("the rules are %v", got)
	}

	b.Follow("Sign out")
	b.SignIn("eve", password)
	b.Open(m.URL + "/account")
	b.Fill("current", password)
	b.Fill("new", "another long one")
	b.Follow("Change it")
	b.Await("main", "Your password is changed", "You are an operator")

	b.Fill("label", "typed too late")
	m.Must("user", "set", "eve", "--password", password)
	b.Follow("New token")
	b.Await("[role=alert]", "nothing was done")
	b.SignIn("eve", password)
	wantTokens(t, eve, 2)
	b.Follow("Send the form again")
	b.Follow("Done")
	b.Await("main", "typed too late")
}

func TestAFormActsOnceHoweverItComesAgain(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	eve := e2e.AddUser(t, m, "eve", "auditor")
	c := e2e.ConsoleOf(t, eve)
	first := c.Stamped("/account", url.Values{"label": {"cron"}})
	var clicks sync.WaitGroup
	pages := make([]string, 5)
	for i := range pages {
		clicks.Go(func() { pages[i] = c.Post("/users/eve/tokens", first).Body })
	}
	clicks.Wait()
	for i, page := range pages {
		e2e.WantMention(t, "click "+strconv.Itoa(i), page, "ait1_", regexp.QuoteMeta(pages[0]))
	}
	wantTokens(t, eve, 2)

	second := c.Stamped("/account", url.Values{"label": {"cron"}})
	e2e.WantReply(t, "the same input in a new page", c.Post("/users/eve/tokens", second), http.StatusOK, "ait1_")
	e2e.WantReply(t, "an old page", c.Post("/users/eve/tokens", first), http.StatusConflict, "has not been done again")
	e2e.WantReply(t, "a page of an earlier session", e2e.ConsoleOf(t, eve).Post("/users/eve/tokens", second),
		http.StatusConflict, "before you signed in", `name="label" value="cron"`)
	wantTokens(t, eve, 3)
}

func TestSessionsAndLinksEndWithASignInOrAPassword(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	eve := e2e.AddUser(t, m, "eve", "auditor")
	link := func() string { return strings.TrimPrefix(strings.TrimSpace(eve.Must("console")), m.URL) }
	want := func(what string, c *e2e.WebClient, status int) {
		t.Helper()
		e2e.WantReply(t, what, c.Send("GET", "/account", ""), status)
	}
	c := e2e.ConsoleOf(t, eve)
	replaced := c.SameCookie()
	c.Send("GET", link(), "")
	want("a session that a link has replaced", replaced, http.StatusSeeOther)

	other, unused := e2e.ConsoleOf(t, eve), link()
	replaced = c.SameCookie()
	c.Post("/account/password", url.Values{"new": {password}})
	want("the browser that set the password", c, http.StatusOK)
	want("a copy of its cookie", replaced, http.StatusSeeOther)
	e2e.WantReply(t, "a link from before", e2e.NewWebClient(t, m.URL).Send("GET", unused, ""), http.StatusUnauthorized)

	replaced = c.SameCookie()
	c.Post("/signin", url.Values{"name": {"eve"}, "password": {password}})
	want("a session that a sign-in has replaced", replaced, http.StatusSeeOther)
	later := e2e.ConsoleOf(t, eve)
	want("a session from a later link", later, http.StatusOK)
	m.Must("user", "set", "eve", "--password", "")
	want("a session from before there was a password", other, http.StatusSeeOther)
	want("a session from a link, after an admin's change", later, http.StatusSeeOther)
	eve.Must("status")
}
