package undo

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestAnUndoIsWholeOrNeedsAcceptance(t *testing.T) {
	const table, row, deletion = "CREATE TABLE t (id INT PRIMARY KEY, v %s)", "INSERT INTO t VALUES (1, %s)",
		"DELETE FROM t"
	deleted := func(kind, value string, since ...string) []string {
		return append([]string{fmt.Sprintf(table, kind), fmt.Sprintf(row, value), deletion}, since...)
	}
	family := func(action, change string) []string {
		return []string{
			fmt.Sprintf(table, "INT"), "CREATE TABLE c (p INT, FOREIGN KEY (p) REFERENCES t (id) " + action + ")",
			fmt.Sprintf(row, "7"), "INSERT INTO c VALUES (1)", change,
		}
	}
	const stamp = "CREATE TRIGGER stamp BEFORE %s ON t FOR EACH ROW SET NEW.v = 9"
	// Each has a database of its own. With a risk, it is refused for that cause.
	// The value is what comes back, if it is accepted.
	cases := []struct {
		op                 string
		statements         []string
		risk, cause, value string
	}{
		{"delete", family("ON DELETE CASCADE", deletion), "cascades", `cascaded.* to \w+\.c`, "7"},
		{"delete", family("ON DELETE SET NULL", deletion), "cascades", `cascaded.* to \w+\.c`, "7"},
		{"update", family("ON UPDATE SET NULL", "UPDATE t SET id = 2"), "cascades", `cascaded.* to \w+\.c`, "7"},
		{"update", family("ON UPDATE CASCADE", "UPDATE t SET id = 2"), "", "", "7"},
		{"delete", deleted("INT", "7", fmt.Sprintf(stamp, "INSERT")), "triggers", `has triggers \(stamp\)`, "9"},
		{"delete", deleted("INT", "7", fmt.Sprintf(stamp, "UPDATE")), "", "", "7"},
		{"delete", deleted("DECIMAL(8,4)", "1.2345", "ALTER TABLE t MODIFY v DECIMAL(8,1)"), "columns",
			"column v .* narrowed", "1.2"},
		{"delete", deleted("DECIMAL(8,4)", "1.2", "ALTER TABLE t MODIFY v DECIMAL(8,1)"), "", "", "1.2"},
		{"delete", deleted("DECIMAL(8,4)", "1.2", "ALTER TABLE t MODIFY v INT"), "columns", "narrowed", "1"},
		{
			"delete", deleted("TIME(3)", "'10:00:00.25'", "ALTER TABLE t MODIFY v TIME"), "columns", "narrowed",
			"10:00:00",
		},
		{"delete", deleted("DOUBLE", "1.23456789", "ALTER TABLE t MODIFY v FLOAT"), "columns", "from double to float",
			"1.23457"},
		{"delete", deleted("VARCHAR(9)", "'007'", "ALTER TABLE t MODIFY v INT"), "columns", "from varchar to int", "7"},
		{"delete", deleted("INT", "7", "ALTER TABLE t MODIFY v BIGINT, ADD w INT"), "", "", "7"},
		{
			"delete", deleted("CHAR(3) CHARSET latin1", "'é'", "ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4"), "",
			"", "é",
		},
		{
			"delete", deleted("INT", "7", "ALTER TABLE t CHANGE v old INT, ADD v INT"), "columns",
			"column v .* renamed", "7",
		},
		{
			"delete", deleted("INT", "7", "ALTER TABLE t DROP v", "ALTER TABLE t ADD v INT"), "columns",
			"column v .* dropped",
			"7",
		},
		{"delete", []string{fmt.Sprintf(table, "INT AS (7) STORED"), fmt.Sprintf(row, "DEFAULT"), deletion,
			"ALTER TABLE t MODIFY v INT DEFAULT 0"}, "columns", "no longer generated", "0"},
		{"insert", []string{fmt.Sprintf(table, "INT"), fmt.Sprintf(row, "7"), "ALTER TABLE t ADD w INT"}, "columns",
			"column w .* added", ""},
		{"update", []string{"CREATE TABLE t (id INT PRIMARY KEY, w INT)", fmt.Sprintf(row, "7"), "UPDATE t SET w = 0",
			"ALTER TABLE t ADD v DATETIME DEFAULT '2001-01-01' ON UPDATE NOW()"}, "", "", "2001-01-01 00:00:00"},
		{
			"delete", deleted("INT", "7", "CREATE TABLE n LIKE t", "RENAME TABLE t TO o, n TO t"), "ddl",
			"replaced since", "7",
		},
		{
			"delete,ddl", deleted("INT", "7", fmt.Sprintf(row, "8"), "TRUNCATE t"), "ddl",
			"destroyed does not come back", "7",
		},
		{"delete", deleted("INT", "7", "SET binlog_format = STATEMENT", deletion+" WHERE id = 5"), "unseen",
			"no rows for the filters", "7"},
		{
			"delete", []string{
				fmt.Sprintf(table, "INT") + " ENGINE = MyISAM", fmt.Sprintf(row, "7") + ", (2, 8)", deletion,
			},
			"nontransactional", "not transactional", "7 8",
		},
	}
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", sandbox.Borrow(t, flavor), nil)
		for i, c := range cases {
			p.Source.Exec(append([]string{fmt.Sprint("CREATE DATABASE d", i), fmt.Sprint("USE d", i)},
				c.statements...)...)
		}
		p.Wait()
		for i, c := range cases {
			name, what := fmt.Sprintf("d%d.t", i), strings.Join(c.statements, "; ")
			args := []string{"audit", "undo", "--table", name, "--op", c.op}
			if logged := c.risk == "cascades" && flavor.Family() == sandbox.MySQL96; c.risk != "" && !logged {
				e2e.WantRefusal(t, p.Mirror.Run(args...), e2e.ExitFailed, c.cause, "--accept "+c.risk+`\s*$`)
				args = append(args, "--accept", " "+strings.ToUpper(c.risk))
			}
			e2e.MustPipe(t, p.Source, "SET sql_log_bin = 0;\n"+p.Mirror.Must(args...))
			e2e.WantList(t, what,
				strings.Fields(p.Source.Value("SELECT IFNULL(GROUP_CONCAT(CONCAT(v) ORDER BY id SEPARATOR ' '), '') "+
					"FROM "+name)), strings.Fields(c.value)...)
		}
		e2e.WantRefusal(t, p.Mirror.Run("audit", "undo", "--table", "d0.t", "--accept", "all"), e2e.ExitUsage,
			"choose from cascades, triggers")
		if flavor.Family() == sandbox.MySQL96 {
			return // It logs the cascade, so there is no risk.
		}
		const route = "/audit/undo?table=d0.t&op=delete"
		e2e.WantReply(t, route, e2e.CallAPI(t, p.Mirror.Client, "GET", route+"&accept=ddl", ""), http.StatusConflict,
			"accept cascades,ddl")
		e2e.WantReply(t, route, e2e.CallAPI(t, p.Mirror.Client, "GET", route+"&accept=ddl,cascades", ""), http.StatusOK,
			"INSERT INTO")
	})
}

func TestAnUndoChecksWhatTheMirrorCannotKnow(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Borrow(t, flavor)
		source.Exec("SET sql_log_bin = 0", "CREATE DATABASE shop", "USE shop", "CREATE TABLE old (id INT PRIMARY KEY)",
			"INSERT INTO old VALUES (1)",
			"CREATE TRIGGER older AFTER INSERT ON old FOR EACH ROW SET @n = 1",
			"CREATE USER app_undo@'%'", "GRANT SELECT, INSERT, UPDATE, DELETE ON shop.* TO app_undo@'%'")
		p := rig.StartMirror(t).Attach("main", source, nil)
		source.Exec("USE shop", "CREATE TABLE t (id INT PRIMARY KEY, v DECIMAL(8,4))", "CREATE TABLE keyless (v INT)",
			"INSERT INTO t VALUES (1, 1.2345)", "INSERT INTO keyless VALUES (1), (1), (2)", "DELETE FROM t",
			"DELETE FROM keyless", "DELETE FROM old")
		unlogged := func(statements ...string) {
			source.Exec(append([]string{"SET sql_log_bin = 0", "USE shop"}, statements...)...)
		}
		wantNothing := func(table, script, user, pattern, rows string) {
			t.Helper()
			output, _ := e2e.Pipe(t, source, script, "--force", "--user="+user)
			e2e.WantMention(t, "the client's output", output, "ERROR.*"+pattern)
			e2e.WantList(t, "the rows of "+table, []string{source.Value("SELECT COUNT(*) FROM shop." + table)}, rows)
		}
		script := undoSQL(t, p, "--table", "shop.t", "--op", "delete")
		unlogged("CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET NEW.v = 9")
		wantNothing("t", script, "root", "undo not begun: .* a trigger would fire", "0")
		wantNothing("t", script, "app_undo", "undo (not begun|rolled back)", "0")
		unlogged("DROP TRIGGER stamp", "ALTER TABLE t MODIFY v DECIMAL(8,1)")
		wantNothing("t", script, "root", "step 1 .* would not come back as it was", "0")

		script = undoSQL(t, p, "--table", "shop.keyless", "--op", "delete")
		e2e.MustPipe(t, source, script)
		wantNothing("keyless", script, "root", "undo rolled back: step 1 ", "3")
		e2e.MustPipe(t, source, undoSQL(t, p, "--table", "shop.keyless", "--op", "delete", "--accept", "duplicates"))

		script = undoSQL(t, p, "--table", "shop.old", "--op", "delete")
		wantNothing("old", script, "app_undo", "undo not begun", "0")
		p.Mirror.Must("snapshot", "create", p.Name)
		e2e.WantRefusal(t, undoOf(p, "--table", "shop.old", "--op", "delete"), e2e.ExitFailed, `has triggers \(older\)`)
		unlogged("DROP TRIGGER older")
		wantNothing("old", script, "app_undo", "lacks TRIGGER", "0")
		unlogged("GRANT TRIGGER ON shop.* TO app_undo@'%'")
		e2e.MustPipe(t, source, script, "--user=app_undo")
	})
}

func TestARestoreOfOneTablePassesOverWhatOnlyReadsIt(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", sandbox.Borrow(t, flavor), nil)
		e2e.CreateShop(p.Source)
		p.Source.Exec("CREATE DATABASE percona", "CREATE TABLE percona.checksums (id INT PRIMARY KEY, n INT)",
			"CREATE PROCEDURE shop.p() DO 1")
		p.Mirror.Must("snapshot", "create", p.Name)
		e2e.AddItems(p.Source, "1")
		p.Source.Exec("USE percona", e2e.AsStatements, "REPLACE INTO checksums SELECT 1, COUNT(*) FROM shop.items",
			"UPDATE checksums c JOIN shop.items i USING (id) SET c.n = LENGTH(i.name)",
			"UPDATE checksums SET n = (SELECT MAX(id) FROM shop.items)",
			"DELETE c FROM checksums c JOIN shop.items USING (id)", "ANALYZE TABLE checksums, shop.items",
			"INSERT INTO checksums VALUES (3, 3)")
		e2e.AddItems(p.Source, "2")
		e2e.WantItems(t, e2e.Restored(t, p, "--table", "shop.items"), "1", "2")

		p.Source.Exec(e2e.AsStatements, "INSERT INTO shop.items SELECT id, 'read' FROM percona.checksums")
		server := sandbox.Borrow(t, flavor)
		args := []string{"restore", p.Name, "--to", server.DSN(), "--table", "shop.items"}
		result := p.Mirror.Run(args...)
		e2e.WantRefusal(t, result, e2e.ExitFailed, "which --table leaves out", "have been dropped",
			"Add --table percona.checksums")
		left := server.Rows("SHOW DATABASES LIKE 'shop'")
		if len(left) > 0 || strings.Contains(result.Stderr, "--include") {
			t.Errorf("the restore has left %q, and says %s", left, result)
		}
		p.Mirror.Must(append(args, "--table", "percona.checksums")...)
		e2e.WantItems(t, server, "1", "2", "3")
	})
}
