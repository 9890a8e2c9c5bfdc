package tests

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
)

func TestEditingARuleInTheBrowser(t *testing.T) {
	p := auditShop(t)
	var hook, syslog inbox
	var up atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "S3cr3t" || !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		hook.take(t, json.NewDecoder(r.Body))
	}))
	defer server.Close()
	deleteProfile(p, "everything")
	applyProfile(t, p, "watch", fmt.Sprintf("source: [main, later], tables: ['shop.old_*', shop.items], ops: [insert, unknown], "+
		"mask: name, alert: 'http://u:S3cr3t@%s/a,%s'", server.Listener.Addr(), startSyslog(t, &syslog)))
	addItems(p.Source, "1")
	syslog.await(t, "1")
	awaitWarning(t, p, "status 503")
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
	wantList(t, "the profile", []string{p.Mirror.Must("profile", "show", "watch")}, before)
	up.Store(true)
	hook.await(t, "1")
	p.Wait()
	wantRecords(t, "the trail", p.Search(), "insert shop.items {id=1 name=<masked>}")

	b.Follow("Edit")
	wantMention(t, "an edit", applyProfile(t, p, "watch", "tables: shop.items, keep: 1d"), "unmasks name in shop.items")
	b.Follow("Save the rule")
	b.Await("[role=alert]", "changed meanwhile")

	// What a removal unmasks depends on other profiles too.
	wantMention(t, "a mask alone", applyProfile(t, p, "a-mask", "mask: name"), "keeps no record")
	wantMention(t, "a mask on a table", applyProfile(t, p, "twin", "tables: 'shop.*', mask: name"), "keeps every change .* forever")
	applyProfile(t, p, "twin", "mask: name, keep: none")
	b.Follow("Profiles")
	wantRefusal(t, p.Mirror.Run("profile", "delete", "watch"), exitUsage, "keeps. Pass --yes")
	deleteProfile(p, "twin")
	wantRefusal(t, p.Mirror.Run("profile", "delete", "a-mask"), exitUsage, "unmasks name for every reader")
	b.Do(chromedp.Click(browser.Labelled("Remove")))
	b.Follow("Remove the rule")
	b.Await("[role=alert]", "Nothing was done.*unmasks name")
	b.Do(chromedp.Click(browser.Labelled("Remove")))
	b.Await(".menu[open]", "This unmasks name for every reader")
	b.Follow("Remove the rule")
	b.Await("main", "The rule is removed")
	p.Wait()
	wantRecords(t, "the trail", p.Search(), "insert shop.items {id=1 name=item 1}")
}
