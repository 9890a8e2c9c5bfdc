package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// wantDrill checks that just the named checks fail, each with a remedy.
func wantDrill(t *testing.T, p *rig.Pipeline, fault string, failing ...string) {
	t.Helper()
	lag := map[bool]string{true: "1s", false: "1m"}[slices.Contains(failing, "unapplied")]
	result := p.Mirror.Run("drill", p.Name, "--json", "--max-lag", lag)
	var drill struct {
		Ready  bool
		Checks []struct{ Name, Remedy string }
	}
	check(t, json.Unmarshal([]byte(result.Stdout), &drill))
	var failed []string
	for _, c := range drill.Checks {
		if c.Remedy != "" {
			failed = append(failed, c.Name)
		}
	}
	if ready := len(failing) == 0; !slices.Equal(slices.Compact(failed), failing) || drill.Ready != ready || (result.Status == 0) != ready {
		t.Errorf("with %s, want %v to fail, got %s", fault, failing, result)
	}
}

func TestADrillSaysNotReadyForEachFault(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := startPair(t, flavor)
		createShop(p.Source)
		const trigger = "CREATE TRIGGER shop.names BEFORE INSERT ON shop.items FOR EACH ROW SET NEW.name = TRIM(NEW.name)"
		p.Source.Exec(trigger, "CREATE EVENT shop.nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DO 1",
			"CREATE USER weak@'%'", "GRANT SELECT, REPLICATION CLIENT, TRIGGER, EVENT ON *.* TO weak@'%'")
		wantDrill(t, p, "no verification", "verification")
		p.Mirror.Must("verify", p.Name)
		before := p.Source.Position()
		wantDrill(t, p, "no fault")
		if after := p.Source.Position(); after != before {
			t.Errorf("the drill moved the source's log from %s to %s", before, after)
		}

		text := "binlog_annotate_row_events"
		if flavor != sandbox.MariaDB {
			text = "binlog_rows_query_log_events"
			p.Source.Exec("SET GLOBAL " + text + " = ON")
		}
		p.Standby.Exec("SET GLOBAL " + text + " = ON")
		for _, c := range []struct{ fault, mend, check string }{
			{"REVOKE DELETE ON bank.* FROM teller@'%'", "GRANT ALL ON bank.* TO teller@'%'", "accounts"},
			{"RENAME USER teller@'%' TO other@'%'", "RENAME USER other@'%' TO teller@'%'", "accounts"},
			{"ALTER USER teller@'%' ACCOUNT LOCK", "ALTER USER teller@'%' ACCOUNT UNLOCK", "accounts"},
			{"DROP TRIGGER shop.names", trigger, "triggers"},
			{"ALTER EVENT shop.nightly ENABLE", "ALTER EVENT shop.nightly DISABLE ON SLAVE", "events"},
			{"ALTER EVENT shop.nightly DISABLE", "ALTER EVENT shop.nightly DISABLE ON SLAVE", "events"},
			{"SET GLOBAL binlog_row_image = MINIMAL", "SET GLOBAL binlog_row_image = FULL", "settings"},
			{"SET GLOBAL " + text + " = OFF", "SET GLOBAL " + text + " = ON", "audit"},
			{"SET GLOBAL innodb_flush_log_at_trx_commit = 0", "SET GLOBAL innodb_flush_log_at_trx_commit = 1", "settings"},
		} {
			p.Standby.Exec("SET sql_log_bin = 0", c.fault)
			wantDrill(t, p, c.fault, c.check)
			p.Standby.Exec("SET sql_log_bin = 0", c.mend)
		}

		xa := openSession(t, p.Source, "XA START 'x'", "INSERT INTO bank.ledger VALUES (0, 0, 0)", "XA END 'x'", "XA PREPARE 'x'")
		wantDrill(t, p, "a prepared XA transaction", "xa")
		xa.exec("XA ROLLBACK 'x'")

		rig.Eventually(t, func() error { // The applier mends this once a second, and may be first.
			p.Standby.Exec("SET GLOBAL read_only = OFF")
			if result := p.Mirror.Run("drill", p.Name); result.Status != exitFound || !strings.Contains(result.Stdout, "is not read_only") {
				return fmt.Errorf("with a writable standby, got %s", result)
			}
			return nil
		})
		p.Standby.Exec("SET GLOBAL read_only = ON")
		if flavor != sandbox.MariaDB {
			p.Standby.Exec("SET GLOBAL super_read_only = ON")
			wantDrill(t, p, "a standby that the applier cannot write to", "promotion")
			p.Standby.Exec("SET GLOBAL super_read_only = OFF")
		}

		p.Mirror.Must("source", "pause", p.Name)
		addItems(p.Source, "1")
		wantDrill(t, p, "a pause", "pipeline", "unapplied")
		p.Mirror.Must("source", "resume", p.Name)
		p.Wait()
		blocker := openSession(t, p.Standby, "BEGIN", "SELECT * FROM shop.items FOR UPDATE")
		p.Source.Exec("DELETE FROM shop.items")
		wantDrill(t, p, "a blocked standby", "unapplied")
		blocker.exec("ROLLBACK")
		p.Wait()

		p.Source.Exec("SET sql_log_bin = 0", "INSERT INTO shop.items VALUES (5, 'unlogged')")
		p.Mirror.Run("verify", p.Name)
		wantDrill(t, p, "a difference", "verification")
		wantRefusal(t, p.Mirror.Run("switchover", p.Name, "--yes"), exitFailed, "1 difference")
		p.Mirror.Must("verify", p.Name, "--repair")

		p.Source.Stop()
		p.Source.Restart()
		p.Wait()
		wantDrill(t, p, "a clean restart")
		p.Source.Kill()
		p.Source.Restart()
		p.Wait()
		wantDrill(t, p, "a crash", "verification")
		p.Mirror.Must("verify", p.Name)

		p.Agent.Stop()
		p.AwaitState(rig.WaitingForAgent)
		wantDrill(t, p, "no agent", "pipeline", "lag", "fence")
		p.Agent = p.Mirror.StartAgent(p.JoinToken, "weak@tcp("+p.Source.Addr()+")/")
		p.Wait()
		wantDrill(t, p, "a weak agent", "fence")
		wantRefusal(t, p.Mirror.Run("switchover", p.Name, "--yes"), exitFailed, "could not fence", "GRANT PROCESS")
		// The remedy is all that it takes.
		_, remedy, _ := strings.Cut(p.Mirror.Run("drill", p.Name, "--last").Stdout, "on the source, run: ")
		p.Source.Exec(strings.SplitN(remedy, "\n", 2)[0])
		wantDrill(t, p, "the remedy")

		closed := logFile(p.Source.Position())
		p.Source.Exec("FLUSH BINARY LOGS")
		awaitCompressed(t, p.Mirror, closed)
		path := strings.TrimSuffix(awaitCompressed(t, p.Mirror, "binlog.000001"), ".zst")
		check(t, os.WriteFile(path, bytes.Replace(readExpanded(t, path), []byte("item 1"), []byte("item 2"), 1), 0o600))
		wantDrill(t, p, "a changed archive", "archive")
		p.Mirror.Must("source", "set", p.Name, "--exclude", "shop.log")
		p.Wait()
		wantDrill(t, p, "a filter", "completeness", "archive")
		p.Mirror.Must("source", "set", p.Name, "--exclude", "")
		p.Wait()
		failOver(t, p, "switchover")
		check(t, refusesWrites(p.Standby))
		wantDrill(t, p, "no standby", "pipeline", "lag", "verification", "fence", "archive")
	})
}

func TestADrillRehearsesOnAScratchServer(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartPipeline(t, flavor)
		createShop(p.Source)
		addItems(p.Source, "1")
		p.Mirror.Must("snapshot", "create", p.Name)
		addItems(p.Source, "2")
		p.Mirror.Must("verify", p.Name)
		scratch := sandbox.Start(t, flavor)
		rehearse := func(checks string) rig.Result {
			return p.Mirror.Run("drill", p.Name, "--scratch", scratch.DSN(), "--check", tempFile(t, "%s", checks))
		}
		result := rehearse("-- ours\r\nUSE shop;\r\nSELECT COUNT(*) = 2, ';' FROM items; INSERT INTO items VALUES (3, '')")
		if wantMention(t, "the report", result.Stdout, ": READY", `recovery took \d`, "0 transactions would have been lost", "3 statements passed"); result.Status != 0 {
			t.Errorf("got %s", result)
		}
		wantItems(t, scratch, "1", "2", "3")
		wantMention(t, "the report", rehearse("DO 1").Stdout, "NOT READY", "FAIL +rehearsal.*not empty")
		scratch.Exec("DROP DATABASE shop")
		wantMention(t, "the report", rehearse("DO 1;\nSELECT COUNT(*) = 7 FROM shop.items").Stdout, "NOT READY", "line 2 gave 0")
		wantMention(t, "the page", p.Mirror.Run("drill", p.Name, "--last", "--format", "html").Stdout, "<h1>Failover drill of main: NOT READY", "line 2 gave 0")
		wantMention(t, "the report", p.Mirror.Run("drill", p.Name, "--scratch", p.Standby.DSN()).Stdout, "is the source or its standby")

		p.Mirror.Must("source", "set", p.Name, "--drill-every", "1s")
		rig.Eventually(t, func() error {
			if admin := p.Mirror.Must("audit", "search", "--op", "admin", "--text", "a drill said READY", "--format", "jsonl"); strings.Count(admin, "\n") < 2 {
				return fmt.Errorf("the drills are:\n%s", admin)
			}
			return nil
		})
		p.Mirror.Must("source", "set", p.Name, "--drill-every", "0")
		p.Converge()
	})
}
