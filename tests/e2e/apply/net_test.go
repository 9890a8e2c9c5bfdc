package apply

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// eachMode gives each flavor a standby with an empty shop, in each way to apply rows.
func eachMode(t *testing.T, test func(t *testing.T, p *rig.Pipeline)) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		for _, mode := range []string{"replay", "sql"} {
			t.Run(mode, func(t *testing.T) {
				standby := sandbox.Borrow(t, flavor)
				p := attachWith(t, sandbox.Borrow(t, flavor), standby, "--standby", standby.DSN(), "--apply", mode)
				e2e.CreateShop(p.Source)
				test(t, p)
			})
		}
	})
}

// collidingTables have so few keys that nearly each change meets an earlier one. Only some allow a net effect.
var collidingTables = []string{
	"(k INT PRIMARY KEY, u INT, v INT)", "(k INT PRIMARY KEY, u INT UNIQUE, v INT)",
	"(k VARCHAR(9) PRIMARY KEY, u INT, v INT)", "(k VARBINARY(9), u INT, v INT, PRIMARY KEY (k, u))",
	"(k INT, u INT, v INT, PRIMARY KEY (u, k))", "(k INT, u INT, v INT)",
	"(k INT PRIMARY KEY, u INT, v INT)",
	"(k INT PRIMARY KEY, u INT, v INT, FOREIGN KEY (v) REFERENCES shop.t6 (k) ON DELETE CASCADE ON UPDATE SET NULL)",
}

func collidingChange(random *rand.Rand) string {
	forms := []string{
		"INSERT IGNORE INTO TABLE VALUES (KEY, N, N)", "REPLACE INTO TABLE VALUES (KEY, N, N)",
		"DELETE FROM TABLE WHERE u = N",
		"UPDATE TABLE SET v = N WHERE u < N", "UPDATE IGNORE TABLE SET k = KEY WHERE v = N",
		"UPDATE IGNORE TABLE SET u = N WHERE v = N",
	}
	table, key, form := random.IntN(len(collidingTables)), "N", forms[random.IntN(len(forms))]
	if strings.Contains(collidingTables[table], "k VAR") {
		key = []string{"'a'", "'A'", "'b'", "'B '", "'c'"}[random.IntN(5)]
	}
	if strings.Contains(collidingTables[table], "FOREIGN") {
		form = strings.NewReplacer("REPLACE", "INSERT IGNORE", "UPDATE TABLE", "UPDATE IGNORE TABLE").Replace(form)
	}
	text := strings.NewReplacer("TABLE", fmt.Sprint("shop.t", table), "KEY", key).Replace(form)
	for _, mark := range []string{"(N", " N", " N", " N"} {
		text = strings.Replace(text, mark, fmt.Sprint(mark[:1], random.IntN(6)), 1)
	}
	return text
}

func wantNoFailedBatch(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	if strings.Contains(p.Mirror.Log(), "one by one") {
		t.Errorf("a batch failed, and had to be applied again:\n%s", p.Mirror.Log())
	}
}

func TestABatchHasTheEffectOfAllItsChanges(t *testing.T) {
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		random := rig.Random(t)
		for i, columns := range collidingTables {
			p.Source.Exec(fmt.Sprintf("CREATE TABLE shop.t%d %s", i, columns))
		}
		p.Source.Exec("CREATE TABLE shop.counted (id INT AUTO_INCREMENT PRIMARY KEY)")
		for range 3 {
			statements := []string{"BEGIN"}
			for range 700 {
				statements = append(statements, collidingChange(random))
				if random.IntN(60) == 0 {
					statements = append(statements, "COMMIT",
						"SET binlog_row_image = "+[]string{"MINIMAL", "FULL", "FULL"}[random.IntN(3)], "BEGIN")
				}
			}
			statements = append(statements, "COMMIT", "SET binlog_row_image = FULL")
			statements = append(statements,
				slices.Repeat([]string{"INSERT INTO shop.counted VALUES (NULL)", "DELETE FROM shop.counted"}, 20)...)
			asOneBatch(p, func() { p.Source.Exec(statements...) })
			p.Converge()
		}
		wantNoFailedBatch(t, p)
		p.Standby.Exec("INSERT INTO shop.counted VALUES (NULL)")
		if id := p.Standby.Value("SELECT id FROM shop.counted"); id != "61" {
			t.Errorf("the standby gave out the id %s, after the source had used 60", id)
		}
	})
}

const hotUpdates = 200

func createHot(p *rig.Pipeline) {
	p.Source.Exec("CREATE TABLE shop.hot (id INT PRIMARY KEY, n INT)", "INSERT INTO shop.hot VALUES (1, 0), (2, 0)")
	p.Wait()
}

// heat updates one row many times in one transaction, which then goes on.
func heat(p *rig.Pipeline, then ...string) {
	updates := slices.Repeat([]string{"UPDATE shop.hot SET n = n + 1 WHERE id = 1"}, hotUpdates)
	p.Source.Exec(slices.Concat([]string{"BEGIN"}, updates, then, []string{"COMMIT"})...)
}

// isMerged reports whether the standby writes far fewer versions of the hot row than the source.
func isMerged(t *testing.T, p *rig.Pipeline) bool {
	written := func() (rows int) {
		for _, counter := range p.Standby.Rows("SHOW GLOBAL STATUS WHERE variable_name IN ('Handler_update', " +
			"'Handler_delete')") {
			n, err := strconv.Atoi(counter[1])
			e2e.Check(t, err)
			rows += n
		}
		return rows
	}
	before := written()
	heat(p)
	p.Wait()
	versions := written() - before
	return versions > 0 && versions < hotUpdates/2
}

// Once there is a child, a delete cascades, and may no longer cancel out with an insert.
var (
	adoptChild = []string{
		"CREATE TABLE shop.child (hot INT PRIMARY KEY, FOREIGN KEY (hot) REFERENCES shop.hot (id) ON DELETE CASCADE)",
		"INSERT INTO shop.child VALUES (1)",
	}
	replaceHot = []string{"DELETE FROM shop.hot WHERE id = 1", "INSERT INTO shop.hot VALUES (1, 0)"}
)

// unlogged runs statements on both servers, outside the log.
func unlogged(p *rig.Pipeline, statements ...string) {
	for _, server := range []*sandbox.Server{p.Standby, p.Source} {
		server.Exec(slices.Concat([]string{"SET sql_log_bin = 0"}, statements)...)
	}
}

func TestAHotRowIsWrittenOnceInABatch(t *testing.T) {
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		createHot(p)
		if !isMerged(t, p) {
			t.Error("the standby wrote the versions of a hot row one by one")
		}
		p.Source.Exec(adoptChild...)
		heat(p, replaceHot...)
		p.Converge()
	})
}

func TestDefinitionsThatAreNotInTheLogCountAtOnce(t *testing.T) {
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		createHot(p)
		p.Source.Exec("CREATE TABLE shop.history (n INT)")
		heat(p)
		p.Wait()
		unlogged(p, "ALTER TABLE shop.hot ADD UNIQUE (n)")
		// In any other order than this, the two rows collide.
		heat(p, "UPDATE shop.hot SET n = -1 WHERE id = 2", "UPDATE shop.hot SET n = 0 WHERE id = 1",
			"INSERT INTO shop.hot VALUES (3, 1)", "UPDATE shop.hot SET n = 2 WHERE id = 3",
			"UPDATE shop.hot SET n = 1 WHERE id = 2")
		p.Converge()

		p.Source.Exec("DELETE FROM shop.hot WHERE id > 1", "ALTER TABLE shop.hot DROP KEY n")
		p.Wait()
		if !isMerged(t, p) {
			t.Error("the changes of a table that has lost its unique key are not merged")
		}
		unlogged(p, adoptChild...)
		heat(p, replaceHot...)
		p.Converge()

		unlogged(p, "CREATE TRIGGER shop.noted AFTER UPDATE ON shop.hot FOR EACH ROW INSERT INTO shop.history "+
			"VALUES (NEW.n)")
		p.Source.Exec("UPDATE shop.hot SET n = 7")
		convergeGuarded(t, p)
	})
}

// Without PROCESS, only the standard view lists the foreign keys.
func TestALimitedAccountFindsAForeignKeyThatIsNotInTheLog(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		standby := sandbox.Borrow(t, flavor)
		dsn := limitedDSN(t, standby)
		standby.Exec("REVOKE PROCESS ON *.* FROM limited@localhost")
		p := attachWith(t, sandbox.Borrow(t, flavor), standby, "--standby", dsn)
		e2e.CreateShop(p.Source)
		createHot(p)
		if !isMerged(t, p) {
			t.Error("the standby wrote the versions of a hot row one by one")
		}
		unlogged(p, adoptChild...)
		heat(p, replaceHot...)
		p.Converge()
	})
}

// Before MySQL 8, only an insert moves the counter.
func TestAReplacedRowMovesTheCounterAsOnTheSource(t *testing.T) {
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		createHot(p)
		p.Source.Exec("ALTER TABLE shop.hot MODIFY id INT AUTO_INCREMENT", "UPDATE shop.hot SET id = 50 WHERE id = 2")
		p.Wait()
		heat(p, "DELETE FROM shop.hot WHERE id = 50", "INSERT INTO shop.hot VALUES (50, 1)")
		p.Converge()
		p.Standby.Exec("INSERT INTO shop.hot VALUES (NULL, 7)")
		if id := p.Standby.Value("SELECT id FROM shop.hot WHERE n = 7"); id != "51" {
			t.Errorf("the standby gave out the id %s, after the source had inserted 50", id)
		}
	})
}

func TestAStandbyThatCannotListGrantsGetsEachChange(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		if !flavor.IsMariaDB() {
			t.Skip("MySQL 8 takes no connections over TCP without its grant tables")
		}
		standby := sandbox.Start(t, flavor, "--skip-grant-tables")
		p := attachWith(t, sandbox.Borrow(t, flavor), standby, "--standby", standby.DSN(), "--apply", "replay")
		e2e.CreateShop(p.Source)
		createHot(p)
		heat(p)
		p.Converge()
		wantNoFailedBatch(t, p)
	})
}

func TestChangesThatCancelOutStillStopAtDrift(t *testing.T) {
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.AddItems(p.Source, "1", "2")
		for _, c := range []struct{ drift, first, second, want, mend string }{
			{
				"DELETE FROM shop.items WHERE id = 2", "DELETE FROM shop.items WHERE id = 2",
				"INSERT INTO shop.items VALUES (2, 'back')", "missing|find",
				"INSERT INTO shop.items VALUES (2, 'item 2')",
			},
			{
				"INSERT INTO shop.items VALUES (3, '')", "INSERT INTO shop.items VALUES (3, 'brief')",
				"DELETE FROM shop.items WHERE id = 3", "(?i)duplicate", "DELETE FROM shop.items WHERE id = 3",
			},
		} {
			p.Wait()
			p.Standby.Exec(c.drift)
			var at string
			asOneBatch(p, func() {
				p.Source.Exec(slices.Repeat([]string{"UPDATE shop.items SET name = CRC32(name) WHERE id = 1"}, 50)...)
				at = p.Source.Position()
				p.Source.Exec(c.first, c.second)
			})
			e2e.WantStopped(t, p, at, "shop.items", c.want)
			p.Standby.Exec(c.mend)
			p.Mirror.Must("source", "retry", p.Name)
			p.Converge()
		}
	})
}
