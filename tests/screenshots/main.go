// Screenshots saves a picture of each page of the console, light and dark and at each width, into a folder.
// Run it with "make screenshots".
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/tests/browser"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/shop"
	"github.com/afterimage-db/afterimage/tests/standalone"
)

// trading is how long the shop runs first, so that the charts have something to show.
const trading = 30 * time.Second

const profile = `name: finance
rules:
  - {tables: [shop.orders, shop.products], since: 2026-01-01, keep: 2555d}
  - {tables: shop.customers, except_accounts: app, keep: 90d}
`

func main() {
	if len(os.Args) != 2 || !standalone.Run(func(t *standalone.T) { photograph(t, os.Args[1]) }) {
		os.Exit(1)
	}
}

func photograph(t *standalone.T, folder string) {
	s := shop.Open(t)
	stop := s.KeepServing()
	s.Mirror.AddSource("warehouse")
	s.Mirror.Must("user", "add", "oncall", "--role", "operator")
	s.Mirror.Must("user", "add", "security", "--role", "admin", "--password", "for the pictures")
	auditor := rig.NewClient(t, s.Mirror.URL,
		strings.TrimSpace(s.Mirror.Must("user", "add", "compliance", "--role", "auditor", "--source", "shop")))
	path := filepath.Join(rig.TempDir(t), "finance.yaml")
	if err := os.WriteFile(path, []byte(profile), 0o600); err != nil {
		t.Fatalf("%v", err)
	}
	auditor.Must("profile", "apply", path)
	s.Mirror.Run("drill", s.Name)
	b := browser.Start(t)
	time.Sleep(trading)
	s.Prepare()
	s.AsDBA("UPDATE customers SET city = 'Porto' WHERE id <= 60")
	s.Source.Exec("UPDATE shop.customers SET city = 'Braga' WHERE id IN (7, 21)")
	stop()
	s.Serve(2)
	auditor.Must("window", "open", "month-end", "--source", "shop", "--table", "shop.products")
	s.MakeMistake()
	s.Serve(3)
	s.Wait()

	save := func(name string) {
		for _, width := range browser.Widths {
			b.Resize(width, map[bool]int64{true: 900, false: 1300}[width > 1000])
			for _, theme := range []string{"dark", "light"} {
				b.Value("document.documentElement.dataset.theme = '" + theme + "'")
				b.Photograph(filepath.Join(folder, fmt.Sprintf("%s-%d-%s.png", name, width, theme)))
			}
		}
		b.Resize(browser.Widths[0], 900)
	}
	b.Open(s.Mirror.URL)
	save("signin")
	b.SignIn("security", "for the pictures")
	save("overview")
	b.Open(s.Mirror.URL + "/trail?source=shop")
	b.Value(`[...document.querySelectorAll('.entry')].find(e => e.innerText.includes('price = 0')).open = true`)
	save("trail")
	b.Open(s.Mirror.URL + "/trail?account=dba&table=shop.customers")
	b.Click(".entry > summary")
	b.Follow("Page through")
	save("changes")
	for name, path := range map[string]string{
		"undo":          "/trail/undo?account=dba&table=shop.products&op=update",
		"history":       "/trail/row?source=shop&table=shop.products&key=id%3D3",
		"conflicts":     "/trail/undo?account=dba&table=shop.customers&op=update",
		"as-of":         "/as-of?source=shop&table=shop.orders",
		"as-of-row":     "/as-of?source=shop&table=shop.products&key=id%3D3",
		"as-of-refused": "/as-of?source=shop&table=shop.orders&at=2020-01-01",
		"record":        "/trail?op=admin", "nothing": "/trail?account=nobody",
		"mistyped": "/trail?since=soon", "schema": "/schema?source=shop&table=shop.products", "profiles": "/profiles",
		"rule":     "/profiles/rule",
		"recovery": "/recovery?source=shop", "drill": "/recovery/shop/drills/1", "failover": "/recovery/shop/failover",
		"admin": "/admin", "user": "/admin/users/compliance", "account": "/account", "missing": "/nowhere",
		"standbys": "/recovery/shop/standbys", "protection": "/recovery/shop/protection",
		"settings": "/recovery/shop/settings", "restore": "/recovery/shop/restore", "orphans": "/recovery/shop/orphans",
		"mirror": "/mirror", "grants": "/grants", "windows": "/windows", "report": "/trail/report",
		"erase": "/trail/erase",
	} {
		b.Open(s.Mirror.URL + path)
		save(name)
	}
	b.Open(s.Mirror.URL + "/admin")
	b.Fill("source-name", "payroll")
	b.Follow("Add the source")
	save("join")
	photographAnswers(s, b, save)
}

// photographAnswers is for the pages that come of a form, or of a standby in trouble.
func photographAnswers(s *shop.Shop, b *browser.Browser, save func(name string)) {
	for name, path := range map[string][]string{
		"window": {"/windows", "Close it"}, "checkup": {"/mirror", "Check all servers"},
	} {
		b.Open(s.Mirror.URL + path[0])
		b.Follow(path[1])
		save(name)
	}
	b.Open(s.Mirror.URL + "/recovery/shop/settings")
	b.Fill("retain", "1h")
	b.Follow("Save")
	save("question")

	s.Standby.Exec("SET sql_log_bin = 0", "UPDATE shop.customers SET city = 'Faro' WHERE id < 4",
		"CREATE TABLE shop.stray (id INT)")
	s.Mirror.Run("verify", s.Name)
	b.Open(s.Mirror.URL + "/recovery/shop/differences")
	save("differences")
	s.Source.Exec("CREATE TABLE shop.stray (id INT)")
	s.AwaitState(rig.Stopped)
	for name, path := range map[string]string{"stopped": "/recovery/shop/stopped", "trouble": "/"} {
		b.Open(s.Mirror.URL + path)
		save(name)
	}
	b.Open(s.Mirror.URL + "/recovery?source=shop")
	b.Click("#repair-menu")
	save("menu")
}
