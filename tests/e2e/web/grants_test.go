package web

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// startPager returns a receiver's URL, and a function that waits for it to be sent some text.
func startPager(t *testing.T) (address string, await func(text string)) {
	var mu sync.Mutex
	var bodies string
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // One that is cut short is sent again.
		mu.Lock()
		defer mu.Unlock()
		bodies += string(body)
	}))
	t.Cleanup(server.Close)
	return server.URL, func(text string) {
		t.Helper()
		rig.Eventually(t, func() error {
			mu.Lock()
			defer mu.Unlock()
			if !strings.Contains(bodies, text) {
				return fmt.Errorf("no alert has %q: %s", text, bodies)
			}
			return nil
		})
	}
}

func TestAGrantOpensRowsForAWhile(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	ours, _ := attachShops(t, m)
	beOnCall(t, m, ours, func() { m.Kill(); m.Restart() })
}

func TestAGrantOutlastsItsLeader(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	c := rig.StartCluster(t)
	leader := c.Leader()
	other := c.Others(leader)[0]
	ours, _ := attachShops(t, other.Mirror)
	beOnCall(t, other.Mirror, ours, func() {
		leader.Kill()
		c.Await(func(status rig.ClusterStatus) bool { return status.Leader != "" && status.Leader != leader.ID })
	})
}

func beOnCall(t *testing.T, m *rig.Mirror, ours *rig.Pipeline, crash func()) {
	dba, eve := e2e.AddUser(t, m, "dba", "operator"), e2e.AddUser(t, m, "eve", "auditor")
	pager, awaitAlert := startPager(t)
	m.Must("receiver", "allow", "127.0.0.1")
	eve.Must("profile", "apply",
		e2e.TempFile(t, "name: pager\nrules: [{source: ours, tables: shop.other, alert: '%s'}]", pager))
	e2e.AddItems(ours.Source, "1")
	ours.Wait()
	const remedy = "afterimage user grant dba --for 1h --reason TEXT"
	e2e.WantRefusal(t, dba.Run("audit", "search"), e2e.ExitFailed, remedy)

	var grant struct{ ID string }
	given := eve.Must("user", "grant", "dba", "--for", "1h", "--reason", "INC-7 <b>", "--source", "ours", "--json")
	e2e.Check(t, json.Unmarshal([]byte(given), &grant))
	awaitAlert("under the grant " + grant.ID + " from eve: INC-7")
	crash()
	ours.Wait()
	for what, text := range map[string]string{
		"the status": dba.Must("status"), "the users": m.Must("user", "list"), "their own": dba.Must("user", "me"),
		"the grants": eve.Must("user", "grants"), "the record": eve.Must("audit", "search", "--op", "admin"),
	} {
		e2e.WantMention(t, what, text, grant.ID+".*INC-7")
	}
	useGrant(t, dba)

	follow := func() *rig.Process {
		return rig.Start(t, rig.Command{Args: []string{"audit", "search", "--follow"}, Env: dba.Env()})
	}
	following := follow()
	e2e.AwaitLog(t, following, "item 1")
	pages := e2e.ConsoleOf(t, eve)
	e2e.WantReply(t, "its end", pages.Post("/grants/dba/"+grant.ID+"/end", pages.Stamped("/grants", url.Values{})),
		http.StatusSeeOther)
	e2e.WantGiveUp(t, following, "grant has expired or been ended")
	awaitAlert(grant.ID + ", which let dba read and recover rows, has been ended early")
	e2e.WantRefusal(t, dba.Run("audit", "search"), e2e.ExitFailed, remedy)

	form := pages.Stamped("/grants", url.Values{"name": {"dba"}, "for": {"1h"}, "reason": {"INC-8"}})
	e2e.WantReply(t, "a grant", pages.Post("/grants", form), http.StatusSeeOther)
	e2e.WantRecords(t, "the other source", dba.Search("--table", "zz_db.*", "--op", "insert"),
		"insert zz_db.zz_table {zz_column=1}")
	e2e.WantHidden(t, []string{"the user eve was added"},
		map[string]string{"the record": dba.Must("audit", "search", "--op", "admin")})
	e2e.WantMention(t, "the page", pages.Send("GET", "/grants", "").Body, "no rule names a receiver .* theirs")
	dba.Must("user", "ungrant", "dba")

	eve.Must("user", "grant", "dba", "--for", "1s", "--reason", "INC-9")
	e2e.WantGiveUp(t, follow(), "afterimage user grant")
	e2e.WantHidden(t, []string{"INC-"}, map[string]string{"the status": dba.Must("status")})
	m.WantSound()
}

// useGrant is for one on ours. All that is the other source's has zz in its name.
func useGrant(t *testing.T, dba *rig.Client) {
	shown := map[string]string{}
	for _, command := range []string{
		"audit search", "audit history --table shop.items --key id=1", "audit undo --table shop.items --op insert",
		"audit search --format csv", "audit report --by table", "audit search --op admin",
	} {
		shown[command] = dba.Must(strings.Fields(command)...)
	}
	e2e.WantMention(t, "the search", shown["audit search"], "item 1")
	pages := e2e.ConsoleOf(t, dba)
	for _, path := range []string{"/trail", "/trail/export?format=html", "/trail/undo?table=shop.items&op=insert"} {
		got := pages.Send("GET", path, "")
		e2e.WantReply(t, path, got, http.StatusOK, "item 1")
		shown[path] = got.Body
	}
	e2e.WantHidden(t, []string{"zz_", "theirs", "searched for", "the user eve was added", `href="/profiles`}, shown)
	e2e.WantReply(t, "the overview", pages.Send("GET", "/", ""), http.StatusOK, `href="/trail"`, "INC-7 &lt;b&gt;")

	dba.Must("source", "resume", "theirs")
	for _, command := range []string{
		"audit search --source theirs", "audit undo --source theirs", "orphans theirs", "orphans theirs --sql",
		"restore theirs --to root@tcp(" + rig.FreeAddr(t) + ")/",
	} {
		e2e.WantRefusal(t, dba.Run(strings.Fields(command)...), e2e.ExitFailed, "user grant dba .* --source theirs")
	}
	for _, command := range []string{
		"profile delete everything --yes", "profile list", "window open w --source ours --table shop.*", "user list",
		"user grant dba --for 2h --reason more", "audit verify", "archive export ours " + t.TempDir(),
	} {
		e2e.WantRefusal(t, dba.Run(strings.Fields(command)...), e2e.ExitFailed, "dba is an operator, and may not")
	}
}

func TestMasksHoldAgainstARestoreUnderAGrant(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p := e2e.StreamShop(t, sandbox.MariaDB)
	p.Source.Exec("CREATE TABLE shop.pay (id INT PRIMARY KEY, card TEXT)", "INSERT INTO shop.pay VALUES (1, 'Zq41')")
	p.Mirror.Must("snapshot", "create", p.Name)
	p.Source.Exec("CREATE TABLE shop.copy AS SELECT card AS k FROM shop.pay")
	e2e.AddItems(p.Source, "1")
	e2e.ApplyProfile(t, p, "private", "mask: card")
	p.Wait()
	dba, scratch := e2e.AddUser(t, p.Mirror, "dba", "operator"), sandbox.Borrow(t, sandbox.MariaDB)
	p.Mirror.Must("user", "grant", "dba", "--for", "1h", "--reason", "INC-7")
	restore := []string{"restore", p.Name, "--to", scratch.DSN()}
	e2e.WantRefusal(t, dba.Run(restore...), e2e.ExitFailed, "masks columns of shop.copy and shop.pay,", "an admin can")
	dba.Must(append(restore, "--table", "shop.items")...)
	e2e.WantItems(t, scratch, "1")
	e2e.WantMention(t, "the record", p.Mirror.Must("audit", "search", "--op", "admin", "--account", "dba"),
		"not allowed to restore masked", "began to restore shop.items into")
	e2e.WantMention(t, "the answer", p.Mirror.Must("user", "ungrant", "dba"), "has ended")
	e2e.WantRefusal(t, dba.Run(restore...), e2e.ExitFailed, "user grant")
}
