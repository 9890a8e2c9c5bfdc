package apply

import (
	"regexp"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestStandbyDownDelaysOnlyTheStandby(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.AddItems(p.Source, "1")
		p.Standby.Kill()
		e2e.AddItems(p.Source, "2", "3")
		p.AwaitAudited()
		e2e.WantItemsAudited(t, p, "1", "2", "3")
		if status := p.AwaitState(rig.StandbyDown); status.Error == "" {
			t.Errorf("the status gives no cause: %+v", status)
		}
		e2e.WantRefusal(t, p.Mirror.Run("wait", p.Name, "--timeout", "300ms"), e2e.ExitFailed, "standby")

		p.Standby.Restart()
		p.Converge()
		if status := p.AwaitState(rig.Streaming); status.Error != "" {
			t.Errorf("the error outlives its cause: %+v", status)
		}
		if p.Standby.Value("SELECT @@read_only") != "1" {
			t.Error("the standby was left writable after its restart")
		}
	})
}

func TestDriftStopsTheStandbyUntilItIsMended(t *testing.T) {
	const add, remove = "INSERT INTO shop.items VALUES (1, 'item 1')", "DELETE FROM shop.items WHERE id = 1"
	for _, c := range []struct {
		name                       string
		setup, drift, change, mend string
		cause, restart             string
	}{
		{"missing row", add, remove, "UPDATE shop.items SET name = 'new' WHERE id = 1", add, "missing|1032", "resume"},
		{"duplicate row", "DO 0", add, add, remove, "duplicate|1062", "retry"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
				p.Source.Exec(c.setup)
				p.Wait()
				p.Standby.Exec(c.drift)

				// The pause gathers a batch, of which the culprit is neither the first nor the last.
				p.Mirror.Must("source", "pause", p.Name)
				p.AwaitState(rig.Paused)
				e2e.AddItems(p.Source, "2")
				culprit := p.Source.Position()
				p.Source.Exec("BEGIN", "INSERT INTO shop.items VALUES (3, 'item 3')", c.change, "COMMIT")
				e2e.AddItems(p.Source, "4")
				p.AwaitAudited()
				p.Mirror.Must("source", "resume", p.Name)

				e2e.WantStopped(t, p, c.cause, regexp.QuoteMeta(culprit)+`\b`, "shop`?\\.`?items",
					"source (resume|retry) "+p.Name)
				if got := p.Standby.Value("SELECT COUNT(*) FROM shop.items WHERE id >= 3"); got != "0" {
					t.Errorf("the standby has %s rows from the failed transaction or after it", got)
				}
				e2e.AddItems(p.Source, "5")
				p.AwaitAudited()

				p.Standby.Exec(c.mend)
				p.Mirror.Must("source", c.restart, p.Name)
				p.Converge()
				e2e.WantItems(t, p.Standby, "1", "2", "3", "4", "5")
			})
		})
	}
}

func TestStandbyBecomesReadOnly(t *testing.T) {
	e2e.EachShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE USER app_clerk@localhost", "GRANT INSERT ON shop.* TO app_clerk@localhost")
		p.Converge()
		if status := p.Status(); !status.StandbyReadOnly {
			t.Errorf("the status is %+v", status)
		}
		err := e2e.Transact(e2e.Connect(t, "app_clerk@tcp("+p.Standby.Addr()+")/"),
			"INSERT INTO shop.items VALUES (1, 'stray')")
		if err == nil || !strings.Contains(err.Error(), "1290") {
			t.Errorf("an application's write to the standby gave %v, want error 1290", err)
		}
	})
}

func TestStatusSaysWhenTheStandbyStaysWritable(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		withheld := "SUPER, SYSTEM_VARIABLES_ADMIN"
		switch flavor.Family() {
		case sandbox.MariaDB:
			withheld = "SUPER, READ_ONLY ADMIN"
		case sandbox.MySQL57:
			t.Skip("the one privilege SUPER allows both replay and read_only")
		}
		source, standby := sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor)
		standby.Exec("CREATE USER app_applier@localhost", "GRANT ALL ON *.* TO app_applier@localhost",
			"REVOKE "+withheld+" ON *.* FROM app_applier@localhost")
		mirror := rig.StartMirror(t)
		token := mirror.AddSource("main", "--standby", "app_applier@tcp("+standby.Addr()+")/")
		mirror.StartAgent(token, source.DSN(), "--from", source.Position())
		e2e.CreateShop(source)
		e2e.AddItems(source, "1")
		mirror.Wait("main")

		e2e.WantItems(t, standby, "1")
		status := mirror.AwaitState("main", rig.Streaming)
		if status.StandbyReadOnly || standby.Value("SELECT @@read_only") != "0" {
			t.Errorf("the standby cannot be read-only, but the status is %+v", status)
		}
		e2e.WantMention(t, "the warnings", strings.Join(status.Warnings, "\n"), "read.only")
		e2e.WantMention(t, "the status for a person", mirror.Must("status"), "read.only")
	})
}

func TestPauseHaltsOnlyTheStandby(t *testing.T) {
	e2e.EachShop(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.AddItems(p.Source, "1")
		p.Wait()
		p.Mirror.Must("source", "pause", p.Name)
		p.AwaitState(rig.Paused)
		e2e.AddItems(p.Source, "2")
		p.AwaitAudited()

		p.Mirror.Kill()
		p.Mirror.Restart()
		e2e.AddItems(p.Source, "3")
		p.AwaitAudited()
		p.AwaitState(rig.Paused)
		e2e.WantItemsAudited(t, p, "1", "2", "3")
		e2e.WantRefusal(t, p.Mirror.Run("wait", p.Name, "--timeout", "300ms"), e2e.ExitFailed, "paused")
		e2e.WantItems(t, p.Standby, "1")

		p.Mirror.Must("source", "resume", p.Name)
		p.Converge()
		status, end := p.AwaitState(rig.Streaming), p.Source.Position()
		e2e.WantList(t, "archived, applied and audited", []string{status.Archived, status.Applied, status.Audited}, end,
			end, end)
	})
}

func TestASkipHoldsOnlyForTheStandbyThatItWasMadeFor(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartPipeline(t, flavor)
		e2e.CreateShop(p.Source)
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Wait()
		p.Standby.Exec("CREATE TABLE shop.late (other INT)")
		p.Source.Exec("CREATE TABLE shop.late (id INT)")
		p.AwaitState(rig.Stopped)
		p.Mirror.Must("source", "skip", p.Name, "--yes")
		p.Wait()

		// The same server is loaded anew, from before that transaction.
		p.Mirror.Stop()
		p.Standby.Exec("DROP DATABASE shop", "DROP DATABASE afterimage")
		p.Mirror.Restart()
		p.Converge()
	})
}
