package recovery

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/compare"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// wantRestored checks that the newest snapshot and the archive give what the source holds.
func wantRestored(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	compare.Equal(t, p.Source.DB(), e2e.Restored(t, p).DB())
}

func TestRestoreToJustBeforeADrop(t *testing.T) {
	quickFullShop(t, 10, func(t *testing.T, p *rig.Pipeline) {
		p.StartAgent()
		p.Wait()
		e2e.AddItems(p.Source, "2")
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Source.Exec("FLUSH BINARY LOGS", "CREATE USER app_clerk@localhost",
			"GRANT SELECT ON shop.stock TO app_clerk@localhost")
		e2e.AddItems(p.Source, "3")
		moment := e2e.NextSecond(t, p.Source)
		e2e.NextSecond(t, p.Source)
		p.Source.Exec("DROP TABLE shop.items", "DELETE FROM shop.stock")
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Wait()
		drop, inserts := p.Search("--text", "DROP TABLE")[0], p.Search("--op", "insert")
		p.Agent.Stop()
		p.Source.Kill()

		goals := []string{drop.Position, moment}
		if gtid := inserts[1].GTID; gtid != "" {
			goals = append(goals, gtid)
		}
		for _, until := range goals {
			t.Run(until, func(t *testing.T) {
				server := e2e.Restored(t, p, "--until", until)
				e2e.WantItems(t, server, "1", "2", "3")
				e2e.WantList(t, "rows in stock, read_only, and traces",
					server.Rows("SELECT COUNT(*), @@read_only + 0, " +
						"(SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name = 'afterimage') FROM " +
						"shop.stock")[0], "10", "0", "0")
			})
		}
		chosen := e2e.Restored(t, p, "--until", inserts[0].Position, "--table", "shop.items")
		e2e.WantItems(t, chosen, "1")
		e2e.WantList(t, "tables", slices.Concat(chosen.Rows("SHOW TABLES FROM shop")...), "items")
		e2e.WantItems(t, e2e.Restored(t, p, "--until", drop.Position, "--table", "shop.items"), "1", "2", "3")

		for _, c := range []struct {
			to, until string
			status    int
			want      string
		}{
			{chosen.DSN(), "", e2e.ExitFailed, "not empty: it has the table shop.items"},
			{p.Standby.DSN(), "", e2e.ExitFailed, "is the source or its standby"},
			{chosen.DSN(), "2001-01-01", e2e.ExitFailed, "no snapshot leads to"},
			{chosen.DSN(), "binlog.000099:4", e2e.ExitFailed, "outside the archive"},
			{chosen.DSN(), "9-9-9", e2e.ExitFailed, "no transaction .* has the GTID"},
			{chosen.DSN(), "soon", e2e.ExitUsage, "not a time"},
		} {
			e2e.WantRefusal(t, p.Mirror.Run("restore", p.Name, "--to", c.to, "--until", c.until), c.status, c.want)
		}
	})
}

func TestARestoreHoldsNothingLaterAndSaysWhatItLacks(t *testing.T) {
	quickFullShop(t, 10, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE EVENT shop.e ON SCHEDULE EVERY 1 DAY STARTS '2036-01-01' DO DO 1",
			"CREATE TABLE shop.days (at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED)",
			"SET time_zone = '+09:00'", "INSERT INTO shop.days (at) VALUES ('2026-03-01 01:00')",
			"SET time_zone = DEFAULT")
		p.StartAgent("--exclude", "shop.cards")
		p.Wait()
		p.Source.Exec("SET timestamp = UNIX_TIMESTAMP() + 86400", "INSERT INTO shop.items VALUES (2, '')")
		e2e.AddItems(p.Source, "3")
		p.Wait()
		moment := time.Now().Format(time.RFC3339Nano)
		p.Source.Exec("SET sql_log_bin = 0", "DELETE FROM shop.items")
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Source.Exec("CREATE TABLE shop.next LIKE shop.items",
			"RENAME TABLE shop.items TO shop.last, shop.next TO shop.items")

		server := sandbox.Borrow(t, p.Source.Flavor)
		result := p.Mirror.Run("restore", p.Name, "--to", server.DSN(), "--until", moment)
		e2e.WantMention(t, "the restore", result.Stderr, "--exclude shop.cards", "1 scheduled event is disabled")
		e2e.WantList(t, "the day", server.Rows("SELECT day FROM shop.days")[0], "2026-03-01")
		e2e.WantItems(t, server, "1", "2", "3")

		server = sandbox.Borrow(t, p.Source.Flavor)
		e2e.WantRefusal(t, p.Mirror.Run("restore", p.Name, "--to", server.DSN(), "--table", "shop.items"),
			e2e.ExitFailed, "restore stopped", "RENAME")
		p.Mirror.Must("restore", p.Name, "--to", server.DSN(), "--table", "shop.stock")
	})
}

func TestRetentionKeepsWhatIsNeeded(t *testing.T) {
	quickFullShop(t, 10, func(t *testing.T, p *rig.Pipeline) {
		awaitOldest := func(file string, snapshots int) {
			t.Helper()
			rig.Eventually(t, func() error {
				files, ids := e2e.Stored(t, p, "archive/epoch-1/binlog.*"), e2e.SnapshotIDs(t, p)
				if !strings.Contains(files[0], file) || len(ids) != snapshots {
					return fmt.Errorf("the mirror has %q and the snapshots %q, want %d and files from %s on", files,
						ids, snapshots, file)
				}
				return nil
			})
		}
		rotate := func() string {
			p.Source.Exec("FLUSH BINARY LOGS")
			return e2e.LogFile(p.Source.Position())
		}
		p.StartAgent()
		p.Wait()
		p.Source.Exec("ALTER TABLE shop.items CHANGE name title VARCHAR(20)")
		p.Wait()
		p.Mirror.Must("source", "pause", p.Name)
		unapplied := rotate()
		e2e.AddItems(p.Source, "2")
		rotate()
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Mirror.Must("source", "set", p.Name, "--retain", "1ms")
		awaitOldest(unapplied, 1)

		prepared := rotate()
		owner := e2e.OpenSession(t, p.Source, "XA START 'x'", "INSERT INTO shop.items VALUES (3, 'xa')", "XA END 'x'",
			"XA PREPARE 'x'")
		p.Mirror.Must("source", "resume", p.Name)
		rotate()
		owner.Exec("XA COMMIT 'x'")
		p.Mirror.Must("source", "set", p.Name, "--retain", "0", "--retain-size", "1")
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Converge()
		awaitOldest(prepared, 1)
		e2e.WantMention(t, "the warnings", strings.Join(p.Status().Warnings, "\n"), "over --retain-size")
		last := rotate()
		e2e.AddItems(p.Source, "4")
		p.Mirror.Must("snapshot", "create", p.Name)
		awaitOldest(last, 1)

		// The DDL that named the column is in no file any more, and the source cannot be asked.
		p.Wait()
		p.Agent.Stop()
		p.Mirror.Stop()
		for _, store := range []string{"queue", "trail"} {
			e2e.Check(t, os.RemoveAll(e2e.Stored(t, p, store)[0]))
		}
		p.Mirror.Restart()
		p.AwaitAudited()
		e2e.WantRecords(t, "the rebuilt trail", p.Search("--op", "insert"), "insert shop.items {id=4 title=item 4}")
		wantRestored(t, p)
		if status := p.Status(); status.Restorable == nil || status.Disk.Archive == 0 || status.Disk.Snapshots == 0 {
			t.Errorf("the status is %+v", status)
		}
		p.Agent.Restart()
		e2e.AddItems(p.Source, "5")
		p.Converge()
	})
}

func TestSnapshotsAndVerificationsCanBeScheduled(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Mirror.Must("source", "set", p.Name, "--snapshot-every", "1s", "--verify-every", "1s", "--verify-rate", "1MB")
		rig.Eventually(t, func() error {
			ids, verified := e2e.SnapshotIDs(t, p), p.Mirror.Search("--text", "equals the source")
			if len(ids) < 2 || len(verified) < 2 {
				return fmt.Errorf("there are %d snapshots and %d verifications", len(ids), len(verified))
			}
			return nil
		})
		// A source that began with --from can fill a new standby too, once it has a snapshot.
		p.Standby = sandbox.Borrow(t, p.Source.Flavor)
		p.Mirror.Must("source", "set", p.Name, "--standby", p.Standby.DSN(), "--snapshot-every", "0", "--verify-every",
			"0")
		p.Converge()
	})
}
