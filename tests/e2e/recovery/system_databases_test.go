package recovery

import (
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// startWithSnapshot returns a source whose only snapshot has what the statements make.
func startWithSnapshot(t *testing.T, flavor sandbox.Flavor, statements ...string) *rig.Pipeline {
	p := rig.StartMirror(t).Register("main", sandbox.Start(t, flavor), sandbox.Start(t, flavor))
	e2e.CreateShop(p.Source)
	p.Source.Exec(statements...)
	p.StartAgent()
	p.Wait()
	return p
}

func TestTheLogOfARestoreTouchesNothingThatItsTargetHadInASystemDatabase(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := startWithSnapshot(t, flavor, "CREATE TABLE mysql.early (id INT PRIMARY KEY)")
		for _, server := range []*sandbox.Server{p.Source, p.Standby} {
			server.Exec("SET sql_log_bin = 0", "CREATE TABLE sys.unlogged (id INT PRIMARY KEY)")
		}
		p.Source.Exec("DROP TABLE IF EXISTS mysql.late2", "CREATE TABLE mysql.late2 (id INT PRIMARY KEY)",
			"CREATE TABLE IF NOT EXISTS mysql.late (id INT PRIMARY KEY)", "INSERT INTO mysql.late VALUES (1)",
			"CREATE OR REPLACE VIEW mysql.late_v AS SELECT 'source' x", "DROP PROCEDURE IF EXISTS mysql.late_p",
			"CREATE PROCEDURE mysql.late_p () SELECT 'source'", "SET binlog_format = ROW",
			"INSERT INTO sys.unlogged VALUES (1)", "INSERT INTO mysql.late2 VALUES (2)",
			"INSERT INTO mysql.early VALUES (3)")
		p.Wait()
		target := sandbox.Start(t, flavor)
		target.Exec("CREATE TABLE mysql.late2 SELECT 'own' x", "CREATE TABLE mysql.late SELECT 7 id",
			"CREATE VIEW mysql.late_v AS SELECT 'own' x", "CREATE PROCEDURE mysql.LATE_P () SELECT 'own'",
			"CREATE TABLE sys.unlogged (id INT PRIMARY KEY)")
		restore := []string{"restore", p.Name, "--to", target.DSN()}
		for _, own := range []struct{ kind, name, query, want string }{
			{"table", "mysql.late2", "SELECT x FROM mysql.late2", "own"},
			{"table", "mysql.late", "SELECT SUM(id) FROM mysql.late", "7"},
			{"view", "mysql.late_v", "SELECT x FROM mysql.late_v", "own"},
			{"procedure", "mysql.LATE_P", "CALL mysql.late_p()", "own"},
			{"table", "sys.unlogged", "SELECT COUNT(*) FROM sys.unlogged", "0"},
		} {
			e2e.WantRefusal(t, p.Mirror.Run(restore...), e2e.ExitFailed, "the "+own.kind+" "+own.name+", which is")
			e2e.WantList(t, own.name, target.Rows(own.query)[0], own.want)
			target.Exec("DROP " + own.kind + " " + own.name)
		}

		// What an interrupted restore has made itself is not in its way.
		p.Source.Exec("DROP TABLE sys.unlogged")
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Source.Exec("CREATE TABLE mysql.made (id INT)", "CREATE TABLE mysql.last (id INT)",
			"INSERT INTO mysql.made VALUES (4)", "INSERT INTO mysql.early VALUES (5)")
		target = sandbox.Start(t, flavor)
		target.Exec("CREATE TABLE mysql.last SELECT 6 id")
		restore = []string{"restore", p.Name, "--to", target.DSN()}
		e2e.WantRefusal(t, p.Mirror.Run(restore...), e2e.ExitFailed, "the table mysql.last, which is")
		target.Exec("RENAME TABLE mysql.last TO mysql.mine")
		p.Mirror.Must(restore...)
		e2e.WantList(t, "the rows",
			target.Rows("SELECT made.id, mine.id, (SELECT SUM(id) FROM mysql.early) FROM mysql.made, mysql.mine")[0],
			"4", "6", "8")
	})
}

func TestARestoreOfADBAsTableBringsNothingElse(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := startWithSnapshot(t, flavor, "CREATE TABLE mysql.dba_t (id INT PRIMARY KEY)", "CREATE USER early",
			"CREATE PROCEDURE mysql.dba_p () SELECT 'source'", "CREATE PROCEDURE shop.p () SELECT 1")
		p.Source.Exec("INSERT INTO mysql.dba_t VALUES (1)", "CREATE PROCEDURE mysql.dba_q () SELECT 1",
			"CREATE USER late", "GRANT SELECT ON mysql.dba_t TO late", "CREATE USER old",
			"RENAME USER old TO renamed")
		if flavor != sandbox.MySQL57 {
			p.Source.Exec("CREATE ROLE reader")
		}
		target := sandbox.Start(t, flavor)
		target.Exec("CREATE PROCEDURE mysql.dba_p () SELECT 'own'")
		restore := func(table string) rig.Result {
			return p.Mirror.Run("restore", p.Name, "--to", target.DSN(), "--table", table)
		}
		p.Mirror.Must("restore", p.Name, "--to", target.DSN(), "--table", "mysql.dba_t")
		e2e.WantList(t, "its row, other routines and accounts", target.Rows("SELECT id, " +
			"(SELECT COUNT(*) FROM information_schema.routines WHERE routine_name IN ('dba_q', 'p')), " +
			"(SELECT COUNT(*) FROM mysql.user WHERE user IN ('early', 'late')) FROM mysql.dba_t")[0], "1", "0", "0")
		e2e.WantList(t, "its own procedure", target.Rows("CALL mysql.dba_p()")[0], "own")

		// A name that matches nothing leaves nothing in the way of the next attempt.
		e2e.WantRefusal(t, restore("mysql.dba_q"), e2e.ExitFailed, "no table matches")
		e2e.WantRefusal(t, restore("shop.itmes"), e2e.ExitFailed, "no table matches")
		p.Mirror.Must("restore", p.Name, "--to", target.DSN(), "--table", "*.items", "--table", "mysql.dba_q")
		e2e.WantList(t, "the table from before", target.Rows("SELECT id FROM mysql.dba_t")[0], "1")
	})
}
