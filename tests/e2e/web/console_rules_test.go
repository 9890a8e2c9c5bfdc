package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/afterimage-db/afterimage/tests/browser"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
)

func TestEditingARuleInTheBrowser(t *testing.T) {
	p := e2e.AuditShop(t)
	var hook, syslog e2e.Inbox
	var up atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "S3cr3t" || !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		hook.Take(t, json.NewDecoder(r.Body))
	}))
	defer server.Close()
	e2e.DeleteProfile(p, "everything")
	e2e.ApplyProfile(t, p, "watch",
		fmt.Sprintf("source: [main, later], tables: ['shop.old_*', shop.items], ops: [insert, unknown], "+
			"mask: name, alert: 'http://u:S3cr3t@%s/a,%s'", server.Listener.Addr(), e2e.StartSyslog(t, &syslog)))
	e2e.AddItems(p.Source, "1")
	syslog.Await(t, "1")
	e2e.AwaitWarning(t, p, "status 503")
	before := p.Mirror.Must("profile", "show", "watch")

	b := browser.Start(t)
	b.Open(strings.TrimSpace(p.Mirror.Must("console")))
	b.Follow("Profiles")
	b.Follow("Edit")
	alerts := b.Value("document.querySelector('[name=alert]').value")
	b.Fill("alert", "")
	b.Fill("mask", "")
	b.Follow("Save the rule")
	b.Await("[role=alert]", "unmasks name in shop.items of later", "drops the alerts that are waiting for http://127")
	b.Fill("alert", alerts)
	b.Fill("mask", "name")
	b.Fill("keep", "90d")
	b.Follow("Save all the same")
	b.Await("main", "The rule is saved")
	before = strings.Replace(before, "forever", "90d", 1)
	e2e.WantList(t, "the profile", []string{p.Mirror.Must("profile", "show", "watch")}, before)
	up.Store(true)
	hook.Await(t, "1")
	p.Wait()
	e2e.WantRecords(t, "the trail", p.Search(), "insert shop.items {id=1 name=<masked>}")

	b.Follow("Edit")
	e2e.WantMention(t, "an edit", e2e.ApplyProfile(t, p, "watch", "tables: shop.items, keep: 1d"),
		"unmasks name in shop.items")
	b.Follow("Save the rule")
	b.Await("[role=alert]", "changed meanwhile")

	// What a removal unmasks depends on other profiles too.
	e2e.WantMention(t, "a mask alone", e2e.ApplyProfile(t, p, "a-mask", "mask: name"), "keeps no record")
	e2e.WantMention(t, "a mask on a table", e2e.ApplyProfile(t, p, "twin", "tables: 'shop.*', mask: name"),
		"keeps every change .* forever")
	e2e.ApplyProfile(t, p, "twin", "mask: name, keep: none")
	b.Follow("Profiles")
	e2e.WantRefusal(t, p.Mirror.Run("profile", "delete", "watch"), e2e.ExitUsage, "keeps. Pass --yes")
	e2e.DeleteProfile(p, "twin")
	e2e.WantRefusal(t, p.Mirror.Run("profile", "delete", "a-mask"), e2e.ExitUsage, "unmasks name for every reader")
	b.Do(chromedp.Click(browser.Labelled("Remove")))
	b.Follow("Remove the rule")
	b.Await("[role=alert]", "Nothing was done.*unmasks name")
	b.Do(chromedp.Click(browser.Labelled("Remove")))
	b.Await(".menu[open]", "This unmasks name for every reader")
	b.Follow("Remove the rule")
	b.Await("main", "The rule is removed")
	p.Wait()
	e2e.WantRecords(t, "the trail", p.Search(), "insert shop.items {id=1 name=item 1}")
}

func TestTheRuleEditorKeepsSecretsThatItNeverShows(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	m := rig.StartMirror(t)
	const receivers = "https://127.0.0.1:1/a#header=X-Key&token=S3cr3t, kafka+tls://u:S3cr3t@127.0.0.1:1/t?sasl=plain"
	b := browser.Start(t)
	b.Open(strings.TrimSpace(m.Must("console")))
	b.Follow("Profiles")
	b.Fill("place", "127.0.0.1")
	b.Follow("Allow it")
	b.Await("main", "Rules may now send rows to 127.0.0.1")
	b.Follow("Add a rule")
	b.Fill("profile", "alerts")
	b.Fill("alert", receivers)
	b.Do(chromedp.Click("[name=alert_per]"))
	b.Fill("keep", "soon")
	b.Follow("Put the rule in force")
	b.Await("[role=alert]", "soon")
	pages := b.Value("document.documentElement.outerHTML")
	b.Fill("keep", "1d")
	b.Follow("Put the rule in force")
	b.Await("main", "one for each transaction")
	b.Follow("Edit")
	pages += b.Value("document.documentElement.outerHTML")
	b.Fill("keep", "2d")
	b.Follow("Save the rule")
	b.Await("main", "The rule is saved")
	e2e.WantHidden(t, []string{"S3cr3t"}, map[string]string{"the pages": pages})
	file := e2e.TempFile(t, "name: alerts\nrules: [{alert: '%s', alert_per: transaction, keep: 2d}]", receivers)
	e2e.WantMention(t, "the same from a file", m.Must("profile", "apply", file), "unchanged")
}
