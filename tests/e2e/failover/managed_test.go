package failover

import (
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	unlogged = "SET sql_log_bin = 0"
	asRows   = "SET binlog_format = ROW"
	asText   = "SET binlog_format = STATEMENT"
)

// manage gives a server what providers keep there, each with values of its own.
func manage(server *sandbox.Server) {
	server.Exec(unlogged, "CREATE USER rdsadmin@localhost IDENTIFIED BY '"+server.Addr()+"'",
		"CREATE TABLE mysql.rds_heartbeat2 (id INT PRIMARY KEY, value BIGINT)",
		"INSERT INTO mysql.rds_heartbeat2 VALUES (@@server_id % 1000 + 2, @@port)",
		"CREATE TABLE mysql.ha_health_check (id INT PRIMARY KEY, n INT) ENGINE = MyISAM",
		"CREATE PROCEDURE mysql.rds_kill (id INT) DO id")
}

// keepNotes gives a server what a DBA keeps in the system databases.
func keepNotes(server *sandbox.Server) {
	server.Exec(unlogged, "CREATE TABLE mysql.notes (id INT PRIMARY KEY, n INT)",
		"INSERT INTO mysql.notes VALUES (1, 0)",
		"CREATE TABLE sys.counts (n INT) ENGINE = MyISAM", "INSERT INTO sys.counts VALUES (0)",
		"CREATE FUNCTION mysql.twice (n INT) RETURNS INT DETERMINISTIC RETURN 2 * n",
		"CREATE VIEW sys.all_notes AS SELECT * FROM mysql.notes")
}

// writeBeside changes all of that in both formats, alone and along with the items of those ids.
func writeBeside(source *sandbox.Server, ids ...string) {
	const beat = "INSERT INTO mysql.rds_heartbeat2 VALUES (1, 1) ON DUPLICATE KEY UPDATE value = value + 1"
	for i, format := range []string{asRows, asText} {
		source.Exec(format, beat, "BEGIN", beat, "INSERT INTO shop.plain VALUES ("+ids[i]+")",
			"UPDATE mysql.notes SET n = n + 1", "COMMIT", "UPDATE sys.counts SET n = n + 1",
			"USE mysql", "REPLACE INTO ha_health_check VALUES (1, "+ids[i]+")")
	}
}

func createPlain(source *sandbox.Server) {
	source.Exec("CREATE DATABASE shop", "CREATE TABLE shop.plain (id INT PRIMARY KEY)", "CREATE USER app")
}

func wantAlike(t *testing.T, p *rig.Pipeline, queries ...string) {
	t.Helper()
	for _, query := range queries {
		if want, got := p.Source.Value(query), p.Standby.Value(query); got != want {
			t.Errorf("%s gives %s on the standby, and %s on the source", query, got, want)
		}
	}
}

var (
	plainRows = "SELECT GROUP_CONCAT(id ORDER BY id) FROM shop.plain"
	notes     = []string{"SELECT n FROM sys.all_notes", "SELECT mysql.twice(n) FROM sys.counts"}
)

func TestManagedSourceIsLoadedVerifiedAndSwitchedOver(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		for _, standbyIs := range []string{"plain", "managed"} {
			t.Run(standbyIs, func(t *testing.T) {
				source := sandbox.Start(t, flavor, "--log-bin-trust-function-creators")
				standby := sandbox.Start(t, flavor, "--log-bin-trust-function-creators")
				manage(source)
				keepNotes(source)
				createPlain(source)
				var m *rig.Mirror
				if standbyIs == "managed" {
					m = rig.StartCluster(t).Leader().Mirror
					manage(standby)
					standby.Exec(unlogged, "CREATE TABLE mysql.unknown (n INT)")
				} else {
					m = rig.StartMirror(t)
				}
				p := m.Register("main", source, standby)
				p.StartAgent()
				p.Wait()
				source.Exec("GRANT EXECUTE ON PROCEDURE mysql.rds_kill TO app", "CREATE TABLE mysql.rds_new (id INT)",
					"CREATE PROCEDURE mysql.rds_kill_query () DO 1", "DROP PROCEDURE mysql.rds_kill_query",
					"ALTER TABLE mysql.rds_heartbeat2 COMMENT 'upgraded'")
				writeBeside(source, "1", "2")
				p.Wait()
				m.Must("source", "set", p.Name, "--apply", "sql", "--exclude", "mysql.rds_heartbeat2")
				writeBeside(source, "3", "4")
				p.Wait()
				wantAlike(t, p, append(notes, plainRows)...)
				if standbyIs == "managed" && standby.Value("SELECT COUNT(*) FROM mysql.rds_heartbeat2") != "1" {
					t.Error("the source's heartbeat has reached the standby's own table")
				}
				e2e.WantMention(t, "verify", m.Must("verify", p.Name), "no difference",
					"provider's tables.*rds_heartbeat2")
				if warnings := p.Status().Warnings; len(warnings) > 0 {
					t.Errorf("the status warns: %q", warnings)
				}
				e2e.WantDrill(t, p, "a provider's tables")

				source.Exec(asText, "INSERT INTO shop.plain SELECT 9 + value FROM mysql.rds_heartbeat2 WHERE id = 1")
				e2e.WantStopped(t, p, "mysql.rds_heartbeat2, which")
				m.Must("source", "skip", p.Name, "--reason", "repaired next", "--yes")
				m.Run("verify", p.Name, "--repair")
				e2e.FailOver(t, p, "switchover", "--standby", source.DSN())
				p.StartAgent()
				p.Source.Exec("UPDATE mysql.notes SET n = 100")
				p.Wait()
				wantAlike(t, p, append(notes, plainRows)...)
			})
		}
	})
}

func TestALoadReplacesNothingThatADBAKeepsInASystemDatabase(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Start(t, flavor, "--log-bin-trust-function-creators")
		standby := sandbox.Start(t, flavor, "--log-bin-trust-function-creators")
		keepNotes(source)
		createPlain(source)
		standby.Exec("CREATE TABLE mysql.notes (own INT)", "INSERT INTO mysql.notes VALUES (7)",
			"CREATE FUNCTION mysql.TWICE (n INT) RETURNS INT DETERMINISTIC RETURN 8",
			"CREATE TABLE sys.all_notes (n INT)")
		p := rig.StartMirror(t).Register("main", source, standby)
		p.StartAgent()
		e2e.WantStopped(t, p, "the table mysql.notes", "the function mysql.twice", "the table sys.all_notes")
		spare := sandbox.Start(t, flavor)
		spare.Exec("CREATE TABLE sys.counts (own INT)")
		e2e.WantRefusal(t, p.Mirror.Run("restore", p.Name, "--to", spare.DSN()), e2e.ExitFailed, "the table sys.counts")
		e2e.WantList(t, "what it had", standby.Rows("SELECT own, mysql.twice(1) FROM mysql.notes")[0], "7", "8")

		standby.Exec("DROP TABLE mysql.notes, sys.all_notes", "DROP FUNCTION mysql.twice")
		p.Mirror.Must("source", "resume", p.Name)
		p.Wait()
		wantAlike(t, p, notes...)
	})
}

func TestAForeignServerKeepsAllItsOptions(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		if flavor != sandbox.MariaDB118 {
			t.Skip("the others have a fixed list of options")
		}
		p := rig.StartMirror(t).Register("main", sandbox.Start(t, flavor), sandbox.Start(t, flavor))
		createPlain(p.Source)
		p.Source.Exec("CREATE SERVER far FOREIGN DATA WRAPPER odbc OPTIONS (HOST 'h', DRIVER 'it''s', `a b` '')")
		p.StartAgent()
		p.Wait()
		wantAlike(t, p, "SELECT JSON_NORMALIZE(options) FROM mysql.servers")
	})
}

func TestStandbyGoesOnWithoutADBAsTablesAndSaysSo(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Start(t, flavor, "--log-bin-trust-function-creators")
		manage(source)
		keepNotes(source)
		p := rig.StartMirror(t).Attach("main", source, sandbox.Start(t, flavor, "--log-bin-trust-function-creators"))
		createPlain(source)
		source.Exec(asRows, "CREATE TABLE shop.watched (id INT PRIMARY KEY)",
			"CREATE TRIGGER shop.count AFTER INSERT ON shop.watched FOR EACH ROW UPDATE mysql.notes SET n = n + 1",
			"INSERT INTO shop.watched VALUES (1)")
		writeBeside(source, "1", "2")
		p.Wait()
		p.Mirror.Must("source", "set", p.Name, "--apply", "sql")
		writeBeside(source, "3", "4")
		source.Exec("ALTER TABLE mysql.notes COMMENT 'kept'")
		p.Wait()
		wantAlike(t, p, plainRows, "SELECT COUNT(*) FROM shop.watched")
		warnings := p.Status().Warnings
		e2e.WantMention(t, "the status", strings.Join(warnings, " "), "mysql.notes", "sys.counts")
		if len(warnings) != 2 {
			t.Errorf("want one warning for each table, got %q", warnings)
		}
		e2e.WantFault(t, p.Mirror.Run("verify", p.Name), "mysql.notes")
		e2e.WantDrill(t, p, "a DBA's table lacking", "completeness", "verification")

		p.Mirror.Run("verify", p.Name, "--repair")
		writeBeside(source, "5", "6")
		p.Wait()
		wantAlike(t, p, append(notes, plainRows)...)
		e2e.WantVerified(t, p)
		e2e.WantDrill(t, p, "the table repaired")
	})
}

// The names of a release's own tables are listed, so a new release may bring one that would be taken for a DBA's.
func TestNewServerHoldsNothingOfADBAs(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		dsn, err := dbconn.ParseDSN(sandbox.Borrow(t, flavor).DSN())
		e2e.Check(t, err)
		view, err := extract.OpenStill(t.Context(), dsn, extract.Options{}, func(change.TableName) bool { return true })
		e2e.Check(t, err)
		defer view.Close()
		for _, table := range view.Catalog().Tables {
			t.Errorf("the table %s would be copied", table.Name)
		}
		for _, object := range view.Catalog().Objects {
			t.Errorf("the %s %s would be copied", object.Kind, object.Name)
		}
	})
}
