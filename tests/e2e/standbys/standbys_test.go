package standbys

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/proxy"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func through(link *proxy.Proxy, server *sandbox.Server) string {
	return strings.Replace(server.DSN(), server.Addr(), link.Addr(), 1)
}

func TestEachStandbyGoesItsOwnWay(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		m, flavor := p.Mirror, p.Source.Flavor
		p.Source.Exec("CREATE TABLE shop.cards (id INT PRIMARY KEY)", "INSERT INTO shop.cards VALUES (1)")
		e2e.AddItems(p.Source, "1")
		far := add(p, "far", sandbox.Borrow(t, flavor), "--exclude", "shop.cards", "--apply", "sql")
		late := add(p, "late", sandbox.Borrow(t, flavor), "--delay", "1h")
		p.Wait()
		p.Source.Exec("INSERT INTO shop.cards VALUES (2)")
		e2e.AddItems(p.Source, "2")
		e2e.WantMention(t, "the wait", m.Must("wait", "main"), "late is paused or delayed")
		wantEqual(t, p.Source, p.Standby)
		e2e.WantItems(t, far, "1", "2")
		e2e.WantItems(t, late, "1")
		e2e.WantList(t, "far's tables", far.Rows("SHOW TABLES FROM shop")[0], "items")
		e2e.WantRefusal(t, m.Run("wait", "main", "--target", "late", "--timeout", "0.3s"), e2e.ExitFailed,
			"delay of 1h")
		if own, held := p.Status(), statusOf(t, p, "late"); own.State != rig.Streaming || !own.HeldUntil.IsZero() ||
			own.Applied != own.Archived || held.Applied == own.Applied || held.LagSeconds < 0.3 {
			t.Errorf("the source is %+v, and late %+v", own, held)
		}
		e2e.WantMention(t, "the status", m.Must("status"), `main/far +streaming.* sql, some tables`,
			`main/late .*delayed 1h`)

		m.Must("source", "pause", "main", "--target", "default")
		e2e.AddItems(p.Source, "3")
		p.Wait()
		e2e.WantItems(t, p.Standby, "1", "2")
		e2e.WantItems(t, far, "1", "2", "3")
		e2e.AwaitWarning(t, p, "`afterimage source resume main --target default`")
		m.Must("source", "resume", "main", "--target", "default")

		// Two stop at one transaction, and what is decided for one is not for the other.
		for _, server := range []*sandbox.Server{p.Standby, far} {
			server.Exec("INSERT INTO shop.items VALUES (4, 'in the way')")
		}
		e2e.AddItems(p.Source, "4", "5")
		awaitState(t, p, "default", rig.Stopped)
		e2e.WantMention(t, "far's error", awaitState(t, p, "far", rig.Stopped).Error, "source skip main --target far")
		e2e.WantRefusal(t, m.Run("source", "skip", "main", "--yes"), e2e.ExitUsage, "--target default or --target far")
		m.Must("source", "skip", "main", "--target", "far", "--yes")
		m.Must("wait", "main", "--target", "far")
		m.Stop()
		m.Restart()
		awaitState(t, p, "default", rig.Stopped)
		p.Standby.Exec("DELETE FROM shop.items WHERE id = 4")
		m.Must("source", "retry", "main")
		p.Wait()
		wantEqual(t, p.Source, p.Standby)

		e2e.WantRefusal(t, m.Run("verify", "main"), e2e.ExitUsage, "3 standbys", "--target far")
		m.Must("verify", "main", "--target", "default")
		if s := statusOf(t, p, "far"); s.Verified != nil || len(s.Warnings) != 1 {
			t.Errorf("after the verification of another, far is %+v", s)
		}
		e2e.WantFault(t, m.Run("verify", "main", "--target", "far"), "id=4")
		if v := p.Status().Verified; v == nil || v.Differences > 0 {
			t.Errorf("the default's verification is %+v", v)
		}
		e2e.AwaitMetrics(t, m.Client, "far's difference", func(samples map[string]float64) bool {
			return samples["standby_verified_differences{standby=far}"] == 1 && samples["verified_differences"] == 0 &&
				samples["standby_intended_lag_seconds{standby=late}"] == 3600
		})
		m.Must("verify", "main", "--target", "far", "--repair")
		e2e.WantList(t, "the warnings", p.Status().Warnings)

		m.Must("standby", "set", "main", "late", "--delay", "0")
		m.Must("standby", "remove", "main", "far", "--yes")
		e2e.AddItems(p.Source, "6")
		p.Converge()
		wantEqual(t, p.Source, late)
		e2e.WantItems(t, far, "1", "2", "3", "4", "5")
		add(p, "again", far, "--exclude", "shop.cards")
		p.Wait()
		e2e.WantItems(t, far, "1", "2", "3", "4", "5", "6")
		if count := loads(p); count != 2 {
			t.Errorf("there have been %d loads", count)
		}
	})
}

func TestAServerIsOneStandbyAndNeverTheSource(t *testing.T) {
	t.Parallel()
	p := e2e.StreamShop(t, sandbox.MariaDB)
	m, spare := p.Mirror, sandbox.Borrow(t, sandbox.MariaDB)
	link := rig.StartProxy(t, p.Standby.Addr(), proxy.Faults{})
	for _, c := range []struct {
		name, dsn, message string
		status             int
	}{
		{"far", p.Source.DSN(), "is the source itself", e2e.ExitFailed},
		{"far", p.Standby.DSN(), "server of the standby default", e2e.ExitFailed},
		{"far", through(link, p.Standby), "server of the standby default", e2e.ExitFailed},
		{"default", spare.DSN(), "has a standby called default", e2e.ExitFailed},
		{"Default", spare.DSN(), "letter case", e2e.ExitUsage},
		{"../far", spare.DSN(), "cannot name a standby", e2e.ExitUsage},
		{"far", "", "--dsn is required", e2e.ExitUsage},
	} {
		e2e.WantRefusal(t, m.Run("standby", "add", "main", c.name, "--dsn", c.dsn), c.status, c.message)
	}
	operator := e2e.AddUser(t, m, "olga", "operator")
	e2e.WantRefusal(t, operator.Run("standby", "add", "main", "far", "--dsn", spare.DSN()), e2e.ExitFailed,
		"new server")
	e2e.WantRefusal(t, m.Run("standby", "set", "main", "far", "--delay", "1h"), e2e.ExitFailed, "it has default")

	// An address that leads to the default's server only later.
	m.Must("source", "set", "main", "--delay", "1h")
	link.Redirect(rig.FreeAddr(t))
	m.Must("standby", "add", "main", " twin ", "--dsn", through(link, p.Standby))
	awaitState(t, p, "twin", rig.StandbyDown)
	e2e.AddItems(p.Source, "1")
	link.Redirect(p.Standby.Addr())
	e2e.WantMention(t, "the error", awaitState(t, p, "twin", rig.Stopped).Error, "server of the standby default")
	m.Stop()
	m.Restart()
	awaitState(t, p, "twin", rig.Stopped)
	awaitState(t, p, "default", rig.Streaming)
	e2e.WantItems(t, p.Standby)

	// The agent's DSN in the environment is not taken for a standby's.
	result := rig.Run(t, rig.Command{
		Args: []string{"standby", "set", "main", "default", "--delay", "0"},
		Env:  append(m.Env(), "AFTERIMAGE_DSN="+spare.DSN()),
	})
	if server := statusOf(t, p, "default").Server; result.Status != 0 || !strings.HasSuffix(server, p.Standby.Addr()) {
		t.Errorf("the default is %s, after %s", server, result)
	}
	m.Must("standby", "remove", "main", "default", "--yes")
	e2e.WantRefusal(t, m.Run("source", "set", "main", "--delay", "1h"), e2e.ExitFailed, "standby set main NAME")
}

func TestAStandbyThatHangsDelaysNoOther(t *testing.T) {
	e2e.LongOnly(t)
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		m, far := p.Mirror, sandbox.Borrow(t, p.Source.Flavor)
		link := rig.StartProxy(t, far.Addr(), proxy.Faults{})
		m.Must("standby", "add", "main", "far", "--dsn", through(link, far))
		p.Wait()
		heal := link.Swallow(0)
		e2e.AddItems(p.Source, "1", "2")
		m.Must("wait", "main", "--target", "default")
		e2e.WantItems(t, p.Standby, "1", "2")
		e2e.WantItemsAudited(t, p, "1", "2")
		m.Must("source", "set", "main", "--verify-every", "1h", "--drill-every", "1h")
		rig.Eventually(t, func() error {
			if s := statusOf(t, p, "default"); s.Verified == nil || s.Drilled == nil {
				return fmt.Errorf("the default is %+v", s)
			}
			return nil
		})
		e2e.WantRefusal(t, m.Run("wait", "main", "--timeout", "0.3s"), e2e.ExitFailed, "the standby far to reach")
		e2e.WantItems(t, far)
		heal()
		link.CutAll()
		p.Wait()
		wantEqual(t, p.Source, far)
	})
}

func TestRetentionKeepsWhatTheSlowestStandbyLacks(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p := e2e.StreamShop(t, sandbox.MariaDB)
	m, far := p.Mirror, add(p, "far", sandbox.Borrow(t, sandbox.MariaDB))
	add(p, "gone", sandbox.Borrow(t, sandbox.MariaDB))
	p.Wait()
	m.Must("source", "pause", "main")
	m.Must("source", "resume", "main", "--target", "default")
	for _, id := range []string{"1", "2", "3"} {
		e2e.AddItems(p.Source, id)
		p.Source.Exec("FLUSH BINARY LOGS")
	}
	m.Must("snapshot", "create", "main")
	m.Must("source", "set", "main", "--retain-size", "1")
	rig.Eventually(t, func() error { // Retention has done all that it may.
		if ids := e2e.SnapshotIDs(t, p); len(ids) > 1 {
			return fmt.Errorf("the snapshots are %v", ids)
		}
		return nil
	})
	m.Must("source", "resume", "main", "--target", "far")
	p.Wait()
	wantEqual(t, p.Source, far)
	files := func() int { return len(e2e.GetJSON[[]struct{}](t, m.Client, "/sources/main/archive")) }
	if count := files(); count < 4 {
		t.Errorf("a paused standby has been left %d files", count)
	}
	m.Must("source", "set", "main", "--retain-size", "0")
	m.Must("standby", "remove", "main", "gone", "--yes")
	m.Stop()
	m.Restart()
	m.Must("source", "set", "main", "--retain-size", "1")
	rig.Eventually(t, func() error {
		if count := files(); count > 1 {
			return fmt.Errorf("%d files are kept for a standby that has been removed", count)
		}
		return nil
	})
}

func TestTheConsoleActsOnTheStandbyThatIsChosen(t *testing.T) {
	t.Parallel()
	p := e2e.StreamShop(t, sandbox.MariaDB)
	far, c := sandbox.Borrow(t, sandbox.MariaDB), e2e.ConsoleOf(t, p.Mirror.Client)
	const page = "/recovery/main/standbys"
	post := func(path string, form url.Values) e2e.Reply { return c.Post(path, c.Stamped(page, form)) }
	e2e.WantReply(t, "a bad delay", post(page, url.Values{"name": {"far"}, "dsn": {far.DSN()}, "delay": {"soon"}}),
		http.StatusBadRequest, `value="soon"`)
	post(page, url.Values{"name": {"far"}, "dsn": {far.DSN()}, "exclude": {" shop.a \r\n\r\nshop.b\r\n"}})
	p.Wait()
	e2e.WantMention(t, "the list", c.Send("GET", page, "").Body, far.Addr()+", some tables", ">shop.a\nshop.b<")
	post(page+"/far", url.Values{"delay": {"90m"}})
	e2e.WantMention(t, "the form", c.Send("GET", page, "").Body, `value="1h30m0s"`)
	post(page+"/far", url.Values{"delay": {"1h30m0s"}, "apply": {"sql"}})
	e2e.WantMention(t, "the list", p.Mirror.Must("standby", "list", "main"), "sql, delayed 1h30m")
	post(page+"/far", url.Values{"delay": {""}})

	post("/recovery/main/verify", url.Values{"target": {"far"}})
	rig.Eventually(t, func() error {
		body := c.Send("GET", "/recovery?source=main&target=far", "").Body
		if !strings.Contains(body, "0 differences") {
			return fmt.Errorf("the page is %s", body)
		}
		return nil
	})
	e2e.WantHidden(t, []string{"no difference", "0 differences"},
		map[string]string{"the default's page": c.Send("GET", "/recovery?source=main", "").Body})
	e2e.WantMention(t, "the failover's form", c.Send("GET", "/recovery/main/failover?target=far", "").Body,
		`name="target" value="far"`, "<b>root@"+far.Addr())
	post("/sources/main/pause", url.Values{"target": {"far"}})
	awaitState(t, p, "far", rig.Paused)
	e2e.WantReply(t, "the overview", c.Send("GET", "/", ""), http.StatusOK, "1 of 2 streaming", ">Resume<")
	post(page+"/far/remove", url.Values{})
	if left := list(t, p); len(left) != 1 {
		t.Errorf("these are left: %+v", left)
	}
}
