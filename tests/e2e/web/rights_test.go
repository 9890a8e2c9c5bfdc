package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/afterimage-db/afterimage/internal/web/console"
	"github.com/afterimage-db/afterimage/tests/browser"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// hooks is a receiver for each path, which notes the source and the id of each row that it is sent.
type hooks struct {
	*httptest.Server
	mu   sync.Mutex
	rows map[string][]string
}

func startHooks(t *testing.T) *hooks {
	h := &hooks{rows: map[string][]string{}}
	h.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var record rig.Record
		if err := json.NewDecoder(r.Body).Decode(&record); err != nil {
			return // Its sender has been stopped.
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if row := record.Source + record.After.Get("id"); !slices.Contains(h.rows[r.URL.Path], row) {
			h.rows[r.URL.Path] = append(h.rows[r.URL.Path], row)
		}
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *hooks) await(t *testing.T, path, want string) {
	t.Helper()
	rig.Eventually(t, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if got := strings.Join(slices.Sorted(slices.Values(h.rows[path])), " "); got != want {
			return fmt.Errorf("%s has %q, want %q", path, got, want)
		}
		return nil
	})
}

func attachShops(t *testing.T, m *rig.Mirror) (ours, theirs *rig.Pipeline) {
	ours = m.Attach("ours", sandbox.Borrow(t, sandbox.MariaDB), nil)
	theirs = m.Attach("theirs", sandbox.Borrow(t, sandbox.MariaDB), nil)
	e2e.CreateShop(ours.Source)
	e2e.CreateShop(theirs.Source)
	theirs.Source.Exec("CREATE DATABASE zz_db", "CREATE TABLE zz_db.zz_table (zz_column INT)",
		"INSERT INTO zz_db.zz_table VALUES (1)")
	ours.Wait()
	theirs.Wait()
	return ours, theirs
}

func TestRightsEndWhenTheyEnd(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	ours, theirs := attachShops(t, m)
	endRights(t, m, ours, theirs, func() { m.Kill(); m.Restart() })
	lookForOtherSources(t, m)
}

func TestRightsEndOnACluster(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	c := rig.StartCluster(t)
	leader := c.Leader()
	other := c.Others(leader)[0]
	ours, theirs := attachShops(t, other.Mirror)
	endRights(t, other.Mirror, ours, theirs, func() {
		leader.Kill()
		c.Await(func(status rig.ClusterStatus) bool { return status.Leader != "" && status.Leader != leader.ID })
	})
	lookForOtherSources(t, other.Mirror)
}

func endRights(t *testing.T, m *rig.Mirror, ours, theirs *rig.Pipeline, crash func()) {
	admin, h, users := m.Client, startHooks(t), map[string]*rig.Client{}
	admin.Must("receiver", "allow", "127.0.0.1")
	alertTo := func(user *rig.Client, name, path string) {
		user.Must("profile", "apply",
			e2e.TempFile(t, "name: %s\nrules: [{tables: shop.items, ops: insert, alert: '%s%s'}]", name, h.URL, path))
	}
	insert := func(id string) {
		for _, p := range []*rig.Pipeline{ours, theirs} {
			e2e.AddItems(p.Source, id)
			p.Wait()
		}
	}
	for _, name := range []string{"removed", "demoted", "limited", "stays"} {
		users[name] = e2e.AddUser(t, m, name, "auditor")
		alertTo(users[name], "of-"+name, "/S3cr3t-"+name)
	}
	admin.Must("profile", "delete", "everything", "--yes")
	insert("1")
	for name := range users {
		h.await(t, "/S3cr3t-"+name, "ours1 theirs1")
	}

	told := []string{"of-removed .* have stopped, as removed has been removed", "of-demoted .* the role operator",
		"of-limited .* for other sources, as limited is now limited to ours"}
	e2e.WantMention(t, "the answers", admin.Run("user", "remove", "removed", "--yes").Stderr+
		admin.Run("user", "set", "demoted", "--role", "operator").Stderr+
		admin.Run("user", "set", "limited", "--source", "ours").Stderr, told...)
	heir := e2e.AddUser(t, m, "removed", "auditor")
	admin.Must("user", "set", "demoted", "--role", "auditor")
	insert("2")
	crash()
	insert("3")
	h.await(t, "/S3cr3t-stays", "ours1 ours2 ours3 theirs1 theirs2 theirs3")
	h.await(t, "/S3cr3t-limited", "ours1 ours2 ours3 theirs1")
	h.await(t, "/S3cr3t-removed", "ours1 theirs1")
	h.await(t, "/S3cr3t-demoted", "ours1 theirs1")
	if kept := admin.Search("--profile", "of-removed"); len(kept) != 6 {
		t.Errorf("the removed user's profile keeps %d records, want 6", len(kept))
	}

	e2e.WantMention(t, "the status", admin.Must("status"), told...)
	e2e.WantMention(t, "the record", admin.Must("audit", "search", "--op", "admin"), told...)
	e2e.WantMention(t, "the page", e2e.ConsoleOf(t, admin).Send("GET", "/profiles", "").Body, told...)
	e2e.WantHidden(t, []string{"S3cr3t", `"owner": "removed"`},
		map[string]string{"the heir's list": heir.Must("profile", "list", "--json")})
	e2e.WantRefusal(t, heir.Run("profile", "delete", "of-removed", "--yes"), e2e.ExitFailed, "not theirs")
	e2e.WantRefusal(t, users["limited"].Run("profile", "delete", "of-limited", "--yes"), e2e.ExitFailed,
		"more than their sources")

	alertTo(admin, "of-removed", "/anew")
	admin.Must("profile", "apply", e2e.TempFile(t, "%s", admin.Must("profile", "show", "of-demoted")))
	admin.Must("profile", "delete", "of-limited", "--yes")
	insert("4")
	h.await(t, "/anew", "ours4 theirs4")
	e2e.WantHidden(t, []string{"have stopped"}, map[string]string{"the status": admin.Must("status")})
	admin.WantSound()
}

// lookForOtherSources reads every route as an auditor of ours. All that is another source's has zz in its name.
func lookForOtherSources(t *testing.T, m *rig.Mirror) {
	other, eve := e2e.AddUser(t, m, "other", "auditor"), e2e.AddUser(t, m, "eve", "auditor")
	eve.Must("profile", "apply", e2e.TempFile(t, "name: eves\nrules: [{tables: shop.items}]"))
	m.Must("profile", "apply", e2e.TempFile(t, "name: eves\nrules: [{tables: [shop.items, zz_db.*]}]"))
	m.Must("user", "set", "eve", "--source", "ours")
	other.Must("profile", "apply", e2e.TempFile(t, "%s", strings.Join([]string{
		"name: zz-tables\nrules: [{tables: zz_db.zz_table, mask: zz_column, accounts: zz_account}]",
		"name: zz-accounts\nrules: [{except_accounts: zz_account}]",
		"name: zz-masks\nrules: [{mask: zz_column}]",
		"name: shared\nrules: [{source: [ours, theirs], tables: [shop.items, zz_db.*], mask: [zz_column, name]}]",
	}, "\n---\n")))
	other.Must("window", "open", "zz-window", "--source", "theirs", "--table", "zz_db.*")
	m.Wait("ours")

	pages, shown := e2e.ConsoleOf(t, eve), map[string]string{}
	fill := strings.NewReplacer("{$}", "", "sources/{name}", "sources/ours", "{source}", "ours", "profiles/{name}",
		"profiles/shared")
	for path := range e2e.GetJSON[struct{ Paths map[string]json.RawMessage }](t, eve, "/openapi.json").Paths {
		if !strings.HasSuffix(path, "/follow") {
			shown[path] = e2e.CallAPI(t, eve, "GET", fill.Replace(path), "").Body
		}
	}
	for _, route := range console.Routes() {
		if path, isPage := strings.CutPrefix(route.Pattern, "GET "); isPage && !strings.HasSuffix(path, "/follow") {
			shown["page "+path] = pages.Send("GET", fill.Replace(path), "").Body
		}
	}
	for _, path := range []string{
		"/trail?op=admin", "/trail?table=no.thing", "/trail/export?format=html", "/trail/export?format=csv",
	} {
		shown["page "+path] = pages.Send("GET", path, "").Body
	}
	for _, command := range []string{
		"profile list", "profile show eves", "audit search --op admin", "audit search --table no.thing",
		"audit search --format html", "audit report --by table", "audit undo --table shop.items", "status",
		"window list",
	} {
		result := eve.Run(strings.Fields(command)...)
		shown[command] = result.Stdout + result.Stderr
	}
	for what, text := range shown {
		found := regexp.MustCompile(`.{0,80}(zz[-_]|theirs).{0,80}`).FindString(text)
		if found != "" && what != "/openapi.json" {
			t.Errorf("%s shows %q", what, found)
		}
	}
	e2e.WantMention(t, "the coverage", shown["page /trail/export?format=html"],
		`shared \[tables shop.items, source ours, mask name`,
		`other sources too \[all tables, except_accounts ‹hidden›`)
	e2e.WantRefusal(t, eve.Run("audit", "search", "--profile", "zz-accounts"), e2e.ExitFailed, "no profile")
	e2e.WantReply(t, "a deletion", e2e.CallAPI(t, eve, "DELETE", "/profiles/zz-tables", ""), http.StatusNotFound)

	b := browser.Start(t)
	b.Open(strings.TrimSpace(other.Must("console")))
	b.Open(m.URL + "/schema?source=theirs&table=shop.items")
	b.Follow("Add a rule for it")
	b.Fill("profile", "picked")
	b.Follow("Put the rule in force")
	e2e.WantMention(t, "the rule", other.Must("profile", "show", "picked"), `source: \["?theirs"?\]`)
}
