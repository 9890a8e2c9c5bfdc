package undo

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/compare"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/fold"
	"github.com/afterimage-db/afterimage/tests/generate"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// undoOf returns what `audit undo` gives once the trail is up to date.
func undoOf(p *rig.Pipeline, filters ...string) rig.Result {
	p.Wait()
	return p.Mirror.Run(append([]string{"audit", "undo", "--source", p.Name}, filters...)...)
}

func undoSQL(t *testing.T, p *rig.Pipeline, filters ...string) string {
	t.Helper()
	result := undoOf(p, filters...)
	if result.Status != 0 || result.Stdout == "" {
		t.Fatalf("audit undo %q: %s", filters, result)
	}
	return result.Stdout
}

func checksums(server *sandbox.Server, tables ...string) []string {
	return slices.Concat(server.Rows("CHECKSUM TABLE " + strings.Join(tables, ", "))...)
}

func eachUndo(t *testing.T, test func(t *testing.T, p *rig.Pipeline)) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		test(t, rig.StartMirror(t).Attach("main", sandbox.Borrow(t, flavor), nil))
	})
}

var typeWorkloads = []string{
	"binary_enum_set", "charsets", "generated_columns", "geometry", "hidden_columns", "identifiers",
	"invisible_columns",
	"json_documents", "json_opaque", "json_partial", "keyless", "keys", "mariadb_types", "numbers", "temporal",
}

// fillWithEveryType returns the databases that it made.
func fillWithEveryType(t *testing.T, source *sandbox.Server) []string {
	databases := []string{"odd"}
	source.Exec("CREATE DATABASE odd CHARACTER SET utf8mb4", "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'",
		"CREATE TABLE odd.counted (id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(20), z DOUBLE)",
		"INSERT INTO odd.counted VALUES (0, 'it''s; -- \\\\G', -0e0), (1, '', 0)",
		"CREATE TABLE odd.`a\nDROP TABLE counted; */` (`茶` INT, `\"茶\"` TEXT, `slash\\` INT)",
		"INSERT INTO odd.`a\nDROP TABLE counted; */` VALUES (1, '茶', 2)",
		// MariaDB takes a column of no width for the indexed one after it.
		"CREATE TABLE odd.narrow (b BINARY(0) NOT NULL, id CHAR(3) PRIMARY KEY, c CHAR(0) NOT NULL, "+
			"k CHAR(3) NOT NULL, KEY (k))",
		"INSERT INTO odd.narrow VALUES ('', 'a', '', 'a'), ('', 'b', '', 'b')",
		// In GBK, the last byte of 茶 would swallow a backtick.
		"CREATE TABLE odd.`茶` (`茶` INT)", "INSERT INTO odd.`茶` VALUES (1)")
	for _, w := range e2e.WorkloadsFor(t, source) {
		if slices.Contains(typeWorkloads, w.Name) {
			source.Exec(w.Statements...)
			databases = append(databases, w.Database())
		}
	}
	if sandbox.Long() {
		session := fold.Open(t, source, generate.Database)
		_, err := generate.Run(session, source.Flavor, rig.Random(t), 500)
		e2e.Check(t, err)
		session.Close()
		// It refuses a transaction over both kinds of engine.
		if !source.Flavor.IsMariaDB() && source.Value("SELECT @@gtid_mode") == "ON" {
			for _, row := range source.Rows("SELECT REPLACE(table_name, '`', "+
				"'``') FROM information_schema.tables WHERE engine = 'MyISAM' AND table_schema = ?",
				generate.Database) {
				source.Exec("SET sql_mode = ''", "ALTER TABLE `"+generate.Database+"`.`"+row[0]+"` ENGINE = InnoDB")
			}
		}
		databases = append(databases, generate.Database)
	}
	return databases
}

func TestUndoRestoresEveryType(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		// The standby of a first pipeline keeps the tables as they must come back.
		copied := rig.StartPipeline(t, flavor)
		source := copied.Source
		databases := fillWithEveryType(t, source)
		copied.Wait()
		copied.Mirror.Must("source", "pause", copied.Name)
		p := copied.Mirror.Attach("undone", source, nil)

		quote := func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
		lax := []string{"SET sql_mode = '', foreign_key_checks = 0"}
		deletes, updates := slices.Clone(lax), slices.Clone(lax)
		var tables, summed []string
		for _, column := range source.Rows("SELECT table_schema, table_name, column_name, data_type, " +
			"extra FROM information_schema.columns " +
			"WHERE table_schema IN ('" + strings.Join(databases, "', '") + "') ORDER BY 1, 2, ordinal_position") {
			table := quote(column[0]) + "." + quote(column[1])
			if !slices.Contains(tables, table) {
				tables = append(tables, table)
				summed = append(summed, table)
				deletes = append(deletes, "DELETE FROM "+table)
			}
			generated := strings.Contains(column[4], "VIRTUAL") || strings.Contains(column[4], "STORED")
			if column[3] == "json" || generated { // Their checksum depends on more than their value.
				summed = slices.DeleteFunc(summed, func(name string) bool { return name == table })
			}
			if !generated {
				updates = append(updates, "UPDATE IGNORE "+table+" SET "+quote(column[2])+" = NULL")
			}
		}
		want := checksums(source, summed...)
		wantRestored := func(after string) {
			t.Helper()
			report, err := compare.Servers(t.Context(), source.DB(), copied.Standby.DB(),
				compare.Options{Schemas: databases, DataOnly: true})
			if err != nil || !report.Same() || report.Rows < 100 {
				t.Fatalf("after %s: %v\n%s", after, err, report)
			}
			e2e.WantList(t, "the checksums after "+after, checksums(source, summed...), want...)
		}
		hostile := []string{
			"--default-character-set=gbk",
			"--init-command=SET time_zone = '+05:00', sql_auto_is_null = 1, sql_safe_updates = 1, " +
				"sql_mode = 'TRADITIONAL,ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH'",
		}
		if flavor.IsMariaDB() {
			hostile[1] = strings.Replace(hostile[1], "ANSI", "ORACLE,EMPTY_STRING_IS_NULL", 1)
		}

		// The long form has tables of every engine.
		undo := func(op string) string { return undoSQL(t, p, "--op", op, "--accept", "nontransactional") }
		source.Exec(deletes...)
		refill := undo("delete")
		e2e.MustPipe(t, source, refill, hostile...)
		wantRestored("undoing deletes")

		e2e.MustPipe(t, source, undo("insert"), hostile...)
		for _, table := range tables {
			e2e.WantList(t, "rows left in "+table, []string{source.Value("SELECT COUNT(*) FROM " + table)}, "0")
		}
		e2e.MustPipe(t, source, refill, "--comments", "--default-character-set=latin1")

		for _, update := range updates[1:] {
			// Some columns can hold no NULL, and have no value in its place.
			_ = source.Instance.Exec(updates[0], update)
		}
		if slices.Equal(checksums(source, summed...), want) {
			t.Fatal("the updates changed nothing")
		}
		e2e.MustPipe(t, source, undo("update"), "--binary-mode")
		wantRestored("undoing updates")

		copied.AwaitAudited()
		e2e.WantRefusal(t, p.Mirror.Run("audit", "undo", "--table", "odd.counted", "--op", "delete"), e2e.ExitFailed,
			"--source")
	})
}

func TestUndoChangesNothingIfARowHasChangedSince(t *testing.T) {
	eachUndo(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE DATABASE shop CHARACTER SET utf8mb4", "USE shop",
			"CREATE TABLE t (id INT PRIMARY KEY, n INT, name VARCHAR(9), body TEXT, f DOUBLE, doc JSON, "+
				"touched TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6))",
			"CREATE USER app_undo@'%'", "GRANT SELECT, INSERT, UPDATE, DELETE ON shop.t TO app_undo@'%'",
			"SET sql_log_bin = 0", `INSERT INTO t (id, n, name, body, f, doc) VALUES (1, 0, 'e', 'e', 0, '{"a": 1, `+
				`"b": "long enough"}'), (2, 0, '', '', 0, NULL)`)
		want := p.Source.Rows("SELECT * FROM shop.t")
		p.Source.Exec("USE shop", "SET @unused = 0 /*!80003 , binlog_row_value_options = 'PARTIAL_JSON' */",
			"DELETE FROM t WHERE id = 2", "UPDATE t SET n = 1, name = 'f', body = 'f', f = 1e-300",
			"UPDATE t SET name = 'e', body = 'e', f = 0, doc = JSON_SET(doc, '$.a', 2)",
			"UPDATE t SET id = 5, touched = touched", "INSERT INTO t (id) VALUES (3)")
		script := undoSQL(t, p, "--table", "shop.t", "--op", "insert,update,delete")
		e2e.WantMention(t, "the undo of the oldest change",
			undoSQL(t, p, "--op", "insert,update,delete", "--limit", "1"), "row changes: 1;", "step 1: the delete")

		unlogged := func(statement string) { p.Source.Exec("SET sql_log_bin = 0", "USE shop", statement) }
		set := func(assignment string) string {
			return "UPDATE t SET touched = touched, " + assignment + " WHERE id = 5"
		}
		for _, since := range [][2]string{
			{set("name = 'E'"), set("name = 'e'")}, {set("name = 'e '"), set("name = 'e'")},
			{set("body = 'é'"), set("body = 'e'")},
			{set("f = NULL"), set("f = 0")}, {set("f = 5e-324"), set("f = 0")},
			{set("doc = JSON_SET(doc, '$.b', 'Long enough')"), set("doc = JSON_SET(doc, '$.b', 'long enough')")},
			{"INSERT INTO t (id) VALUES (2)", "DELETE FROM t WHERE id = 2"},
		} {
			unlogged(since[0])
			changed := fmt.Sprint(p.Source.Rows("SELECT * FROM shop.t"))
			if output, err := e2e.Pipe(t, p.Source, script, "--user=app_undo"); err == nil {
				t.Errorf("after %s the undo did not fail: %s", since[0], output)
			}
			output, _ := e2e.Pipe(t, p.Source, script, "--user=app_undo", "--force") // Its exit status says nothing.
			e2e.WantMention(t, "the client's output", output, `ERROR.*undo rolled back: step [35] `)
			e2e.WantList(t, "the rows after "+since[0], []string{fmt.Sprint(p.Source.Rows("SELECT * FROM shop.t"))},
				changed)
			unlogged(since[1])
		}

		cut, _, _ := strings.Cut(script, "-- step 4")
		e2e.MustPipe(t, p.Source, cut)
		const settings = "SELECT @@sql_mode, @@time_zone, @@autocommit, @@character_set_client, " +
			"@@collation_connection;\n"
		around := strings.Split(e2e.MustPipe(t, p.Source, settings+script+settings, "--user=app_undo",
			"--skip-column-names"), "\n")
		e2e.WantList(t, "the session's settings", around, around[0], around[0], "")
		e2e.WantList(t, "the rows", slices.Concat(p.Source.Rows("SELECT * FROM shop.t")...), slices.Concat(want...)...)
	})
}
