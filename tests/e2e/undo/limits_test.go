package undo

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// wantWarnings checks that each is on standard error, and in a comment.
func wantWarnings(t *testing.T, result rig.Result, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		e2e.WantMention(t, "standard error", result.Stderr, "(?m)^afterimage: warning: .*"+pattern)
		e2e.WantMention(t, "the SQL", result.Stdout, "(?m)^-- warning: .*"+pattern)
	}
}

func TestUndoWarns(t *testing.T) {
	eachUndo(t, func(t *testing.T, p *rig.Pipeline) {
		// A log with whole seconds could put these before the mirror's own first record.
		p.Source.Exec("SET timestamp = UNIX_TIMESTAMP() + 1",
			"CREATE DATABASE shop", "USE shop", "CREATE TABLE plain (id INT PRIMARY KEY)",
			"CREATE TABLE loose (id INT) ENGINE = MyISAM",
			"CREATE TABLE watched (id INT PRIMARY KEY)",
			"CREATE TRIGGER gone BEFORE DELETE ON watched FOR EACH ROW SET @n = 1", "DROP TRIGGER gone",
			"CREATE TRIGGER `no\nte` BEFORE DELETE ON watched FOR EACH ROW SET @n = 1",
			"INSERT INTO plain VALUES (1)", "INSERT INTO loose VALUES (1)", "DELETE FROM loose",
			"INSERT INTO watched VALUES (1)", "ALTER TABLE watched ADD n INT")
		result := undoOf(p, "--table", "shop.*", "--accept", "nontransactional,triggers,columns,ddl")
		wantWarnings(t, result, `shop\.loose is not transactional`, `shop\.watched has triggers \(no\\nte\)`,
			`DDL on shop\.watched since \(ALTER TABLE`, `ddl record on shop\.plain at binlog\S+ is not reversed`)
		e2e.WantMention(t, "the client's output",
			e2e.MustPipe(t, p.Source, undoSQL(t, p, "--table", "shop.watched", "--accept",
				"triggers,columns")), "may fire the trigger")
		quiet := undoOf(p, "--table", "shop.plain", "--op", "insert")
		if quiet.Stdout == "" || strings.Contains(quiet.Stderr, "warning") ||
			!strings.Contains(quiet.Stderr, " of 1 change ") {
			t.Errorf("want SQL, its coverage and no warning, got %s", quiet)
		}
		e2e.WantRefusal(t, undoOf(p, "--op", "ddl"), 0, "is not reversed", "nothing to undo")
		e2e.WantRefusal(t, undoOf(p, "--op", "admin,insert", "--limit", "1"), 0, "admin record .* is not reversed",
			"nothing to undo")
		e2e.WantRefusal(t, undoOf(p, "--table", "shop.absent"), 0, "nothing to undo")
	})
}

func TestUndoWithForeignKeys(t *testing.T) {
	eachUndo(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE DATABASE shop", "USE shop", "CREATE TABLE parent (id INT PRIMARY KEY, boss INT, "+
			"FOREIGN KEY (boss) REFERENCES parent (id) ON DELETE CASCADE)",
			"CREATE TABLE child (id INT PRIMARY KEY, parent INT, "+
				"FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE)",
			"INSERT INTO parent VALUES (1, 1), (2, NULL), (3, NULL)",
			"INSERT INTO child VALUES (10, 1), (20, 2), (30, 3)")
		wantRows := func(what string, want ...string) {
			t.Helper()
			e2e.WantList(t, what, slices.Concat(p.Source.Rows("SELECT CONCAT(id) FROM shop.parent UNION SELECT "+
				"CONCAT(id, '>', parent) FROM shop.child ORDER BY 1")...), want...)
		}
		empty := undoSQL(t, p, "--op", "insert")
		if output, err := e2e.Pipe(t, p.Source, undoSQL(t, p, "--op", "insert", "--table", "shop.parent")); err == nil {
			t.Errorf("the undo deleted parents whose children it does not cover: %s", output)
		}

		p.Source.Exec("UPDATE shop.parent SET id = 4 WHERE id = 2")
		for _, tables := range []string{"shop.*", "shop.parent"} {
			e2e.MustPipe(t, p.Source, "SET sql_log_bin = 0;\n"+undoSQL(t, p, "--op", "update", "--table", tables))
			wantRows("after undoing a change of key in "+tables, "1", "10>1", "2", "20>2", "3", "30>3")
			p.Source.Exec("SET sql_log_bin = 0", "UPDATE shop.parent SET id = 4 WHERE id = 2")
		}
		p.Source.Exec("SET sql_log_bin = 0", "UPDATE shop.parent SET id = 2 WHERE id = 4")

		p.Source.Exec("DELETE FROM shop.parent WHERE id = 3", "SET foreign_key_checks = 0",
			"DELETE FROM shop.parent WHERE id = 2", "DELETE FROM shop.child WHERE id = 20")
		wantWarnings(t, undoOf(p, "--op", "delete", "--table", "shop.parent", "--accept", "cascades"),
			`cascaded.* to shop\.child`)
		logsCascades := p.Source.Flavor.Family() == sandbox.MySQL96
		if logsCascades {
			output, _ := e2e.Pipe(t, p.Source, undoSQL(t, p, "--op", "delete", "--key", "id=30"))
			e2e.WantMention(t, "restoring a child without its parent", output, "foreign key constraint fails")
		}
		e2e.MustPipe(t, p.Source, undoSQL(t, p, "--op", "delete", "--accept", "cascades"))
		if !logsCascades {
			p.Source.Exec("INSERT INTO shop.child VALUES (30, 3)")
		}
		wantRows("after undoing deletes", "1", "10>1", "2", "20>2", "3", "30>3")
		e2e.MustPipe(t, p.Source, empty)
		wantRows("after undoing the inserts")
	})
}

// MySQL 9.6 logs what a cascade does, so its reversal runs with foreign keys off.
func TestUndoOfACascadeLeavesNoOrphan(t *testing.T) {
	eachUndo(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE DATABASE shop", "USE shop", "CREATE TABLE parent (id INT PRIMARY KEY)",
			"CREATE TABLE other (id INT PRIMARY KEY)",
			"CREATE TABLE child (id INT PRIMARY KEY, parent INT, other INT, "+
				"FOREIGN KEY (other) REFERENCES other (id), "+
				"FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE)",
			"INSERT INTO parent VALUES (2), (3)", "INSERT INTO other VALUES (7)",
			"INSERT INTO child VALUES (20, 2, NULL), (30, 3, 7)",
			"UPDATE parent SET id = 4 WHERE id = 2", "DELETE FROM parent WHERE id = 3",
			"SET sql_log_bin = 0", "INSERT INTO child VALUES (21, 4, NULL)", "DELETE FROM other")
		const orphans = "SELECT COUNT(*) FROM shop.child WHERE parent NOT IN (SELECT id FROM shop.parent) OR other " +
			"IS NOT NULL AND other NOT IN (SELECT id FROM shop.other)"
		for _, op := range []string{"update", "delete"} {
			output, err := e2e.Pipe(t, p.Source,
				"SET sql_log_bin = 0;\n"+undoSQL(t, p, "--op", op, "--accept", "cascades"))
			found := p.Source.Value(orphans)
			if found != "0" || (err != nil) != (p.Source.Flavor.Family() == sandbox.MySQL96) {
				t.Fatalf("undoing the %s leaves %s orphans: %v\n%s", op, found, err, output)
			}
		}
	})
}

func TestUndoRestoresNoOtherMemberOfAnEnumOrSet(t *testing.T) {
	eachUndo(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE DATABASE shop", "USE shop",
			"CREATE TABLE t (id INT PRIMARY KEY, state ENUM('new', 'paid'), tags SET('a', 'b'), size ENUM('s'))",
			"INSERT INTO t VALUES (1, 'new', 'a', NULL), (2, 'paid', 'a', NULL), (3, NULL, 'a,b', NULL), (4, 'new', "+
				"'', 's')", "DELETE FROM t",
			"ALTER TABLE t MODIFY state ENUM('new', 'cancelled', 'paid'), MODIFY tags SET('a', 'c', 'b'), "+
				"MODIFY size VARCHAR(9)")
		for key, column := range map[string]string{"id=2": "state", "id=3": "tags", "id=4": "size"} {
			e2e.WantRefusal(t, undoOf(p, "--op", "delete", "--key", key), e2e.ExitFailed,
				"members of the column "+column+" have changed")
		}
		e2e.MustPipe(t, p.Source, undoSQL(t, p, "--op", "delete", "--key", "id=1"))
		e2e.WantList(t, "the rows", slices.Concat(p.Source.Rows("SELECT id, state, tags FROM shop.t")...), "1", "new",
			"a")
	})
}

func TestUndoSaysWhatItsFiltersCannotSee(t *testing.T) {
	eachUndo(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.CreateShop(p.Source)
		p.Wait()
		p.Agent.Stop() // Then no poll names them.
		e2e.AddItems(p.Source, "1", "2")
		p.Source.Exec("SET binlog_format = STATEMENT", "UPDATE shop.items SET name = 'x'")
		p.Agent.Restart()
		const statement = `statement record.* at binlog\S+ has no rows for the filters to match`
		e2e.WantRefusal(t, undoOf(p, "--table", "shop.items", "--op", "update"), 0, statement, "nothing to undo")
		wantWarnings(t, undoOf(p, "--table", "shop.items", "--key", "id=1", "--accept", "unseen"), statement)
		e2e.WantRefusal(t, undoOf(p, "--table", "shop.items", "--account", "root"), 0,
			"3 changes with no known account", "nothing to undo")
		e2e.WantMention(t, "the coverage", p.Mirror.Run("audit", "search", "--account", "root").Stderr,
			"changes with no known account are left out")
	})
}

func TestUndoRefuses(t *testing.T) {
	eachUndo(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.WantRefusal(t, p.Mirror.Run("audit", "undo", "--limit", "1"), e2e.ExitUsage, "at least one filter")
		e2e.CreateShop(p.Source)
		e2e.AddItems(p.Source, "1", "2")
		const position = `at binlog\.\d+:\d+`

		p.Source.Exec("SET binlog_row_image = MINIMAL", "DELETE FROM shop.items WHERE id = 1")
		e2e.WantRefusal(t, undoOf(p, "--table", "shop.items"), e2e.ExitFailed, position, "not full.*column name",
			"binlog_row_image")

		p.Source.Exec("SET binlog_format = STATEMENT", "UPDATE shop.items SET name = 'x'")
		e2e.WantRefusal(t, undoOf(p, "--op", "insert,statement"), e2e.ExitFailed, position, "logged as SQL",
			"binlog_format")

		p.Agent.Stop() // It must not see the table.
		p.Source.Exec("SET sql_log_bin = 0", "CREATE TABLE shop.unseen (id INT)", "SET sql_log_bin = 1",
			"INSERT INTO shop.unseen VALUES (1)", "SET sql_log_bin = 0", "DROP TABLE shop.unseen")
		p.Agent.Restart()
		e2e.WantRefusal(t, undoOf(p, "--table", "shop.unseen"), e2e.ExitFailed, position, "unresolved",
			"dictionary show")

		p.Source.Exec("INSERT INTO mysql.servers (Server_name, Host, Db, Username, Password, Port, Socket, Wrapper, "+
			"Owner) VALUES ('s', '', '', '', 'S3cr3t', 0, '', '', '')",
			"DELETE FROM mysql.servers")
		refused := undoOf(p, "--table", "mysql.servers")
		e2e.WantRefusal(t, refused, e2e.ExitFailed, position, "passwords")
		if e2e.Credential.MatchString(refused.Stderr) {
			t.Errorf("the refusal shows a password: %s", refused)
		}

		if p.Source.Flavor.IsMariaDB() {
			p.Source.Exec("CREATE TABLE shop.prices (n INT) WITH SYSTEM VERSIONING",
				"INSERT INTO shop.prices VALUES (1)",
				"CREATE SEQUENCE shop.numbers", "DO NEXTVAL(shop.numbers)")
			e2e.WantRefusal(t, undoOf(p, "--table", "shop.prices"), e2e.ExitFailed, position, "system-versioned")
			e2e.WantRefusal(t, undoOf(p, "--table", "shop.numbers"), 0, "left as it is", "nothing to undo")
		}

		// The trail outlives the archive.
		p.Source.Exec("FLUSH BINARY LOGS", "CREATE TABLE shop.cards (id INT PRIMARY KEY, pan CHAR(16))")
		p.Wait()
		p.Mirror.Must("source", "set", p.Name, "--retain", "1ms")
		rig.Eventually(t, func() error {
			result := undoOf(p, "--table", "shop.items", "--op", "insert")
			if !strings.Contains(result.Stderr, "no longer holds") {
				return errors.New(result.String())
			}
			return nil
		})
		e2e.WantRefusal(t, undoOf(p, "--table", "shop.items", "--op", "insert"), e2e.ExitFailed, position, "--since")

		profile := filepath.Join(t.TempDir(), "profile.yaml")
		e2e.Check(t, os.WriteFile(profile,
			[]byte("name: everything\nrules:\n  - tables: [shop.cards]\n    mask: [pan]\n"), 0o600))
		p.Mirror.Must("profile", "apply", profile)
		p.Source.Exec("INSERT INTO shop.cards VALUES (1, 'S3cr3t')")
		e2e.WantMention(t, "an admin's undo", undoSQL(t, p, "--table", "shop.cards", "--op", "insert"), "S3cr3t")
		e2e.WantMention(t, "the record", p.Mirror.Must("audit", "search", "--op", "admin"),
			`read masked values for a recovery.*shop\.cards\.pan`)
		masked := e2e.AddUser(t, p.Mirror, "eve", "auditor").Run("audit", "undo", "--table", "shop.cards", "--op",
			"insert")
		e2e.WantRefusal(t, masked, e2e.ExitFailed, position, "masks pan", "an admin")
		if e2e.Credential.MatchString(masked.Stderr) {
			t.Errorf("the refusal shows a masked value: %s", masked)
		}
	})
}

func TestDDLThatOnlyWidensNeedsNoAcceptance(t *testing.T) {
	eachUndo(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE DATABASE shop", "USE shop", "CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(6,2))",
			"INSERT INTO t VALUES (1, 1.25)", "ALTER TABLE t CHANGE price cost DECIMAL(8,3), ADD stock INT",
			"UPDATE t SET cost = 0")
		wantWarnings(t, undoOf(p, "--op", "update,ddl"), `ddl record on shop\.t .* is not reversed: only changes`)
		p.Source.Exec("ALTER TABLE shop.t MODIFY cost DECIMAL(9,2)")
		e2e.WantRefusal(t, undoOf(p, "--op", "update,ddl"), e2e.ExitFailed, "--accept ddl")
	})
}
