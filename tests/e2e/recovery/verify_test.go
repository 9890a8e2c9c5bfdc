package recovery

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// wantDifferences checks the lines of a verification, up to its summary.
func wantDifferences(t *testing.T, p *rig.Pipeline, want ...string) {
	t.Helper()
	result := p.Mirror.Run("verify", p.Name)
	if result.Status != e2e.ExitFound {
		t.Fatalf("verify: %s", result)
	}
	lines := strings.Split(strings.TrimSpace(result.Stdout), "\n")
	e2e.WantList(t, "the differences", lines[:len(lines)-1], want...)
}

// The long form takes both cores of a small machine, so it runs alone, and at its full size on one server of each
// family.
func TestVerifyNamesOneRowUnderLoad(t *testing.T) {
	each := e2e.QuickFlavor
	if sandbox.Long() {
		each = sandbox.Each
	}
	each(t, func(t *testing.T, flavor sandbox.Flavor) {
		stock, rounds := 5000, 2
		if sandbox.Long() {
			stock, rounds = 20_000, 20
			if flavor == sandbox.MariaDB || flavor == sandbox.MySQL84 {
				stock = 1_000_000
			}
		}
		p := registerFullShop(t, flavor, stock)
		p.StartAgent()
		p.Mirror.WaitWithin(p.Name, 5*rig.Patience)
		writes := e2e.StartTraffic(t, p.Source, stock-1).WithDDL(p.Source)
		for range rounds {
			e2e.WantVerified(t, p)
		}
		p.Source.Exec("SET sql_log_bin = 0", fmt.Sprint("UPDATE shop.stock SET label = 'unlogged' WHERE id = ", stock))
		wantDifferences(t, p, fmt.Sprintf("shop.stock id=%d: differs on the standby", stock))
		e2e.WantMention(t, "the warnings", strings.Join(p.Status().Warnings, "\n"), "last verification found 1 ")
		e2e.WantMention(t, "the repair", p.Mirror.Must("verify", p.Name, "--repair"),
			fmt.Sprint("repaired: shop.stock id=", stock), "no difference")
		writes.Stop()
		p.Converge()
		wantNoWarning(t, p)
		clean, dirty := p.Mirror.Search("--text", "equals the source"), p.Mirror.Search("--text", "1 difference")
		if len(clean) != rounds+1 || len(dirty) != 2 {
			t.Errorf("the trail has %d clean results and %d others", len(clean), len(dirty))
		}
	})
}

func TestVerifyFindsAndRepairsEveryKindOfDrift(t *testing.T) {
	quickFullShop(t, 2000, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("USE shop", "CREATE TABLE unkeyed (n INT, f FLOAT)",
			"INSERT INTO unkeyed VALUES (1, 1), (1, 1), (2, 0.1)",
			"CREATE TABLE named (a VARCHAR(9), b BINARY(2), n INT, twice INT AS (2 * n) STORED, PRIMARY KEY (a, b))",
			"INSERT INTO named (a, b, n) VALUES ('it''s é', 0xFF00, 1)",
			"CREATE TABLE parts (id INT PRIMARY KEY, item INT, "+
				"FOREIGN KEY (item) REFERENCES items (id) ON DELETE CASCADE)", "INSERT INTO parts VALUES (1, 1)",
			"CREATE TABLE fired (id INT PRIMARY KEY, n INT)",
			"CREATE TRIGGER bump BEFORE INSERT ON fired FOR EACH ROW SET NEW.n = NEW.n + 1",
			"INSERT INTO fired VALUES (1, 1)", "CREATE TABLE gone (id INT)", "CREATE TABLE indexed (id INT, KEY (id))",
			"CREATE VIEW names AS SELECT name FROM items", "CREATE PROCEDURE p() DO 1",
			"INSERT INTO items VALUES (2, 'b')")
		p.StartAgent()
		p.Wait()
		p.Standby.Exec("USE shop", "UPDATE items SET name = 'ITEM 1' WHERE id = 1", "DELETE FROM items WHERE id = 2",
			"INSERT INTO items VALUES (3, '')",
			"DELETE FROM unkeyed WHERE n = 1 LIMIT 1", "UPDATE unkeyed SET f = 0.10000001 WHERE n = 2",
			"UPDATE named SET n = 2", "UPDATE fired SET n = 0",
			"DROP TABLE gone", "ALTER TABLE indexed DROP KEY id", "ALTER VIEW names AS SELECT id AS name FROM items",
			"DROP PROCEDURE p",
			"CREATE TRIGGER stray BEFORE DELETE ON parts FOR EACH ROW SET @n = 1")
		wantDifferences(t, p, "procedure shop.p: missing from the standby", "view shop.names: differs on the standby",
			"trigger shop.stray: only on the standby",
			"shop.fired id=1: differs on the standby", "table shop.gone: missing from the standby",
			"table shop.indexed: differs on the standby: it lacks KEY `id` (`id`)",
			"shop.items id=1: differs on the standby", "shop.items id=2: missing from the standby",
			"shop.items id=3: only on the standby",
			"shop.named a=it's é b=0xFF00: differs on the standby",
			"shop.unkeyed n=1 f=1e+00: missing from the standby",
			"shop.unkeyed n=2 f=1.0000000149011612e-01: missing from the standby",
			"shop.unkeyed n=2 f=1.0000000894069672e-01: only on the standby")
		p.Mirror.Must("verify", p.Name, "--repair")
		p.Source.Exec("INSERT INTO shop.fired VALUES (2, 2)", "DELETE FROM shop.items WHERE id = 2")
		p.Converge()

		p.Standby.Exec("UPDATE shop.stock SET n = 1", "CREATE TABLE shop.own (id INT)")
		e2e.WantMention(t, "many differences", p.Mirror.Run("verify", p.Name).Stdout, "shop.stock id=1000: differs",
			"at least 1000 more rows")
		if result := p.Mirror.Run("verify", p.Name, "--repair"); result.Status != e2e.ExitFound {
			t.Errorf("a table that only the standby has is left, so want exit status 1, got %s", result)
		}
		wantDifferences(t, p, "table shop.own: only on the standby")
	})
}

func TestAnInterruptedRepairLosesNothingAndIsReported(t *testing.T) {
	quickFullShop(t, 10, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE TRIGGER shop.noop BEFORE INSERT ON shop.stock FOR EACH ROW SET @n = 1",
			"CREATE TABLE shop.cards (id INT)")
		p.StartAgent("--exclude", "shop.cards")
		p.Wait()
		p.Standby.Exec("UPDATE shop.stock SET n = 1 WHERE id = 1", "INSERT INTO shop.cards VALUES (1)",
			"ALTER TABLE shop.cards ADD KEY (id)")
		holder := e2e.OpenSession(t, p.Standby, "BEGIN", "SELECT * FROM shop.stock FOR UPDATE")
		repair := rig.Start(t, rig.Command{Args: []string{"verify", p.Name, "--repair"}, Env: p.Mirror.Env()})
		e2e.AwaitBlocked(t, p.Standby, "DROP TRIGGER%")
		p.Mirror.Kill()
		repair.Exit()
		holder.Close()
		p.Mirror.Restart()
		e2e.WantStopped(t, p, "repair was interrupted")

		e2e.WantMention(t, "the repair", p.Mirror.Run("verify", p.Name, "--repair").Stdout, "repaired: shop.stock id=1",
			"\ntable shop.cards: differs", "differences: 1")
		p.Wait()
		e2e.WantList(t, "rows", p.Standby.Rows("SELECT (SELECT COUNT(*) FROM shop.cards), COUNT(*), " +
			"SUM(n) FROM shop.stock")[0], "1", "10", "0")
	})
}

// wantRateToReachBothServers goes by the ranges that each server is asked for: under a rate, one has a tenth
// of a second's bytes. Without one, shop.stock is a single range. Package extract tests the waits in between.
func wantRateToReachBothServers(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	p.Wait()
	servers := []*sandbox.Server{p.Source, p.Standby}
	for _, server := range servers {
		server.Exec("SET sql_log_bin = 0", "ANALYZE TABLE shop.stock")
	}
	rangesRead := func(flags ...string) (counts [2]int) {
		// A reader gives its table's lock back after each range.
		rollbacks := func(server *sandbox.Server) int {
			count, err := strconv.Atoi(server.Rows("SHOW GLOBAL STATUS LIKE 'Com_rollback_to_savepoint'")[0][1])
			e2e.Check(t, err)
			return count
		}
		before := [2]int{rollbacks(p.Source), rollbacks(p.Standby)}
		p.Mirror.Must(append([]string{"verify", p.Name}, flags...)...)
		return [2]int{rollbacks(p.Source) - before[0], rollbacks(p.Standby) - before[1]}
	}
	free, limited := rangesRead(), rangesRead("--rate", "100kB")
	for i, server := range servers {
		if limited[i] < free[i]+5 {
			t.Errorf("%s read %d ranges under --rate, and %d without", server.Addr(), limited[i], free[i])
		}
	}
}

func TestVerifySaysWhyItCannotCompare(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.CreateStock(p.Source, 4000)
		wantRateToReachBothServers(t, p)
		p.Mirror.Must("source", "set", p.Name, "--delay", "1h")
		e2e.WantRefusal(t, p.Mirror.Run("verify", p.Name), e2e.ExitFailed, "--delay 0")
		p.Mirror.Must("source", "set", p.Name, "--delay", "0")

		p.Standby.Exec("DELETE FROM shop.stock WHERE id = 1")
		p.Source.Exec("UPDATE shop.stock SET n = 1 WHERE id < 3")
		e2e.WantRefusal(t, p.Mirror.Run("verify", p.Name), e2e.ExitFailed, "missing from shop.stock", "after a skip")
		p.Mirror.Must("source", "skip", p.Name, "--yes")
		p.Mirror.Must("verify", p.Name, "--repair")
		p.Converge()
	})
}
