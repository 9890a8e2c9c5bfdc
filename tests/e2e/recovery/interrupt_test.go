package recovery

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
)

// interrupt runs a statement on the source, and kills the mirror between its intent
// and its done mark: after the standby has run it, or before. The statement must
// write the table shop.a and look like the pattern.
func interrupt(t *testing.T, p *rig.Pipeline, statement, pattern string, afterwards bool) {
	t.Helper()
	p.Wait()
	table := e2e.OpenSession(t, p.Standby, "LOCK TABLES shop.a READ")
	p.Source.Exec("USE shop", "SET binlog_format = STATEMENT", statement)
	applier := e2e.AwaitBlocked(t, p.Standby, pattern)
	checkpoint := e2e.OpenSession(t, p.Standby, "BEGIN", "SELECT id FROM afterimage.checkpoint FOR UPDATE")
	if afterwards {
		table.Close()
		e2e.AwaitBlocked(t, p.Standby, "UPDATE afterimage.checkpoint%")
	}
	p.Mirror.Kill()
	_ = p.Standby.Instance.Exec("KILL " + applier) // The server may have noticed by itself.
	rig.Eventually(t, func() error {
		if p.Standby.Value("SELECT COUNT(*) FROM information_schema.processlist WHERE id = ?", applier) != "0" {
			return fmt.Errorf("connection %s lives on", applier)
		}
		return nil
	})
	table.Close()
	checkpoint.Close()
	p.Mirror.Restart()
}

func createTwins(p *rig.Pipeline, engine string) {
	p.Source.Exec("USE shop", "CREATE TABLE a (id INT PRIMARY KEY, v INT) ENGINE = "+engine,
		"CREATE TABLE `b-é` LIKE a",
		"INSERT INTO a VALUES (1, 1)", "INSERT INTO `b-é` VALUES (2, 2)")
}

const swap = "RENAME TABLE a TO parked, `b-é` TO a, parked TO `b-é`"

func TestInterruptedDDLRunsExactlyOnce(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		createTwins(p, "InnoDB")
		p.Source.Exec("CREATE TABLE shop.parts (id INT PRIMARY KEY, "+
			"v INT) PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (10))",
			"INSERT INTO shop.parts VALUES (3, 3)")
		for _, afterwards := range []bool{true, false} {
			for _, statement := range []string{
				swap,
				"ALTER TABLE parts EXCHANGE PARTITION p0 WITH TABLE a",
				"ALTER TABLE a ADD INDEX (v)", // A second run would add a second index.
				"ALTER TABLE a DROP INDEX v",
				"TRUNCATE TABLE a",
				"DROP TABLE a",
			} {
				interrupt(t, p, statement, statement[:6]+"%", afterwards)
				if statement == "DROP TABLE a" {
					p.Source.Exec("CREATE TABLE shop.a LIKE shop.`b-é`", "INSERT INTO shop.a VALUES (4, 4)")
				}
				p.Converge()
			}
		}
	})
}

func TestTheOperatorSettlesWhatCannotBeTold(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		createTwins(p, "MyISAM")
		for _, statement := range []string{swap, "UPDATE a SET v = v + 1"} {
			for decision, afterwards := range map[string]bool{"skip": true, "retry": false} {
				position := p.Source.Position()
				interrupt(t, p, statement, statement[:8]+"%", afterwards)
				e2e.WantStopped(t, p, regexp.QuoteMeta(position), "interrupted", `shop\.a`, "source skip main",
					"source retry main")
				p.Mirror.Must("source", "resume", p.Name)
				e2e.WantStopped(t, p, "interrupted")

				e2e.WantRefusal(t, p.Mirror.Run("source", "skip", p.Name), e2e.ExitUsage, "--yes")
				e2e.WantRefusal(t, p.Mirror.Run("source", "skip", p.Name, "binlog.000001:4", "--yes"), e2e.ExitFailed,
					regexp.QuoteMeta(position))
				p.Mirror.Must("source", decision, p.Name, position, "--reason", "checked by hand", "--yes")
				p.Converge()
				found := p.Mirror.Search("--op", "admin", "--text", decision+" the transaction at "+position+
					": checked by hand")
				if len(found) != 1 {
					t.Errorf("the trail has %d records of the %s", len(found), decision)
				}
			}
		}
		e2e.WantRefusal(t, p.Mirror.Run("source", "retry", p.Name), e2e.ExitFailed, "has not stopped")
	})
}

func TestTemporaryTablesBelongToTheirConnection(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.AddItems(p.Source, "1")
		begin := func(id string) e2e.Session {
			return e2e.OpenSession(t, p.Source, "USE shop", "SET binlog_format = STATEMENT",
				"CREATE TEMPORARY TABLE scratch (id INT)", "INSERT INTO scratch VALUES ("+id+")")
		}
		const keep = "INSERT INTO items SELECT id, 'kept' FROM scratch"
		first, second := begin("2"), begin("3")
		p.Wait()
		p.Mirror.Must("source", "pause", p.Name) // A pause keeps the connection, and so the tables.
		first.Exec(keep)
		p.Mirror.Must("source", "resume", p.Name)
		second.Exec(keep, "CREATE TEMPORARY TABLE items (id INT)")
		p.Converge()

		p.Mirror.Restart()
		first.Close()
		e2e.AddItems(p.Source, "4")
		p.Converge()
		second.Exec("DELETE FROM items")
		e2e.WantStopped(t, p, "temporary table", `shop\.items`, "lost")
		p.Mirror.Must("source", "skip", p.Name, "--yes")
		second.Close()
		p.Converge()
		e2e.WantItems(t, p.Standby, "1", "2", "3", "4")
	})
}

func TestASecondMirrorCannotApplyTwice(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		other := rig.StartMirror(t).Register("other", p.Source, p.Standby)
		other.StartAgent("--from", "now")
		e2e.WantStopped(t, other, "already follows another source", `"main"`)

		own := p.Mirror.Register("itself", p.Source, p.Source)
		own.StartAgent("--from", "now")
		e2e.WantStopped(t, own, "is the source itself")
		e2e.AddItems(p.Source, "1")
		p.Converge()
		if p.Source.Value("SELECT @@read_only") != "0" {
			t.Error("the source was made read-only")
		}

		p.Mirror.Stop()
		p.Standby.Exec("DROP DATABASE afterimage")
		p.Mirror.Restart()
		e2e.WantStopped(t, p, "has no checkpoint")
	})
}
