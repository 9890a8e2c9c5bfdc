package undo

import (
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
)

func column(t *testing.T, result rig.Result, name string) (values []string) {
	t.Helper()
	if result.Status != 0 {
		t.Fatal(result)
	}
	for _, row := range parseRows(t, result.Stdout) {
		values = append(values, row.Get(name))
	}
	return values
}

func TestShowFollowsATableThroughItsChanges(t *testing.T) {
	eachStore(t, func(t *testing.T, s store) {
		first := s.do("UPDATE customer SET email = 'z@x' WHERE id = 2", "SET binlog_row_image = MINIMAL",
			"UPDATE customer SET id = 5 WHERE id = 1")
		second := e2e.NextSecond(t, s.Source)
		e2e.NextSecond(t, s.Source)
		// This is how an online schema change goes about it.
		s.do("CREATE TABLE _new LIKE film_text", "ALTER TABLE _new MODIFY title BLOB, ADD at DATETIME DEFAULT NOW()",
			"INSERT INTO _new (id, title) SELECT * FROM film_text", "RENAME TABLE film_text TO _old, _new TO film_text",
			"DROP TABLE _old", "RENAME TABLE payment TO paid",
			"ALTER TABLE paid CHANGE amount cents BIGINT, ADD currency CHAR(3) NOT NULL DEFAULT 'EUR' FIRST",
			"DELETE FROM customer WHERE id = 2")
		now := s.Source.Position()
		s.Wait()
		e2e.WantList(t, "before", column(t, show(s.Pipeline, "store.customer", first), "email"), "a@x", "b@x", "c@x")
		e2e.WantList(t, "by time", column(t, show(s.Pipeline, "store.customer", second), "id"), "2", "3", "5")
		for _, at := range []string{" Now ", "0 seconds ago"} {
			e2e.WantList(t, at, column(t, show(s.Pipeline, "store.customer", at), "id"), "3", "5")
		}
		for key, want := range map[string][]string{
			"id=5": {"a@x"}, "ID = '003'": {"c@x"}, "id=1": nil, "id=2": nil, "email=C@X": {"c@x"},
		} {
			e2e.WantList(t, key, column(t, show(s.Pipeline, "store.customer", now, "--key", key), "email"), want...)
		}
		e2e.WantList(t, "a child", column(t, show(s.Pipeline, "store.rental", now, "--key", "id=10"), "customer"), "5")
		e2e.WantList(t, "the copy", column(t, show(s.Pipeline, "store.film_text", now), "title"), "0x41", "0x42",
			"0xC387")
		for format, want := range map[string]string{
			"jsonl": `^{"currency":"EUR","id":"200","rental":null,"cents":"7"}\n$`,
			"csv":   `currency,id,rental,cents\r\nEUR,200,NULL,7\r\n$`,
			"table": `^currency +id +rental +cents\nEUR +200 +NULL +7\n$`,
		} {
			e2e.WantMention(t, format, show(s.Pipeline, "store.paid", now, "--key", "id=200", "--format",
				format).Stdout, want)
		}
		want, script := s.state(), show(s.Pipeline, "store.paid", now, "--format", "sql").Stdout
		s.do("DELETE FROM paid")
		e2e.MustPipe(t, s.Source, script)
		s.wantState("after the SQL", want)

		e2e.WantRefusal(t, show(s.Pipeline, "store.paid", first), e2e.ExitFailed, `no table store\.paid at `+first)
		e2e.WantRefusal(t, show(s.Pipeline, "store.piad", now), e2e.ExitFailed, `no table "store\.piad"`)
		e2e.WantRefusal(t, show(s.Pipeline, "store.paid", "2001-01-01"), e2e.ExitFailed, "no snapshot leads to")
		e2e.WantRefusal(t, show(s.Pipeline, "store.paid", "soon"), e2e.ExitUsage, `--at "soon" is not a time`)
		e2e.WantRefusal(t, show(s.Pipeline, "store.paid", now, "--key", "x=1"), e2e.ExitUsage, "no such column")
	})
}

func TestShowNeverGuesses(t *testing.T) {
	eachStore(t, func(t *testing.T, s store) {
		wantRefused := func(table, at, cause string, flags ...string) {
			t.Helper()
			s.Wait()
			e2e.WantRefusal(t, show(s.Pipeline, table, s.Source.Position(), flags...), e2e.ExitFailed,
				"at "+at+", .*"+cause, "afterimage restore main --to DSN --table "+table)
		}
		at := s.do(e2e.AsStatements, "INSERT INTO film (title) VALUES ('D')")
		wantRefused("store.film", at, "logged as a statement")
		wantRefused("store.film_text", at, "logged as a statement", "--key", "id=1") // A trigger wrote there.
		at = s.do("SET sql_mode = ''", "ALTER TABLE payment MODIFY amount BIT(2)")
		wantRefused("store.payment", at, "converted the column amount")
		s.do("DELETE FROM payment WHERE id > 100", "UPDATE payment SET amount = 1", "TRUNCATE film")
		now := s.Source.Position()
		e2e.WantList(t, "once each row is rewritten", column(t, show(s.Pipeline, "store.payment", now), "amount"),
			"0x01")
		e2e.WantList(t, "once it is emptied", column(t, show(s.Pipeline, "store.film", now), "id"))
		at = s.do(e2e.AsStatements, "DELETE FROM customer WHERE id = 2")
		wantRefused("store.note", at, "logged as a statement")
		if s.Source.Flavor == sandbox.MySQL57 {
			s.do("CREATE TABLE tree (id INT PRIMARY KEY, a INT, b INT, FOREIGN KEY (a) REFERENCES tree (id) "+
				"ON DELETE CASCADE, FOREIGN KEY (b) REFERENCES tree (id) ON DELETE SET NULL)",
				"INSERT INTO tree VALUES (1, NULL, NULL), (2, 1, 1)")
			wantRefused("store.tree", s.do("DELETE FROM tree WHERE id = 1"), "not certain on MySQL 5.7")
		}
	})
}

func TestMasksHoldInThePast(t *testing.T) {
	eachStore(t, func(t *testing.T, s store) {
		e2e.ApplyProfile(t, s.Pipeline, "masks", "tables: [store.rental], mask: [day]")
		deletion := s.do("DELETE FROM customer WHERE id = 1")
		s.do("RENAME TABLE rental TO loan", "ALTER TABLE loan CHANGE day lent DATETIME NOT NULL")
		drop := s.do("SET foreign_key_checks = 0", "DROP TABLE loan")
		s.Wait()
		eve, outputs := e2e.AddUser(t, s.Mirror, "eve", "auditor"), map[string]string{}
		for command, status := range map[string]int{
			"show --table store.loan --at " + drop:                       0,
			"show --table store.rental --format csv --at " + deletion:    0,
			"show --table store.loan --format sql --at " + drop:          e2e.ExitFailed,
			"show --table store.loan --key lent=2006-01-01 --at " + drop: e2e.ExitFailed,
			"history --table store.rental --key id=10":                   0,
			"undo --source main --accept ddl --transaction " + deletion:  e2e.ExitFailed,
			"undo --source main --accept dangling --transaction " + drop: e2e.ExitFailed,
		} {
			result := eve.Run(strings.Fields("audit " + command)...)
			outputs[command] = result.String()
			if result.Status != status || !strings.Contains(outputs[command], "mask") {
				t.Errorf("%s: %s", command, result)
			}
		}
		e2e.WantHidden(t, []string{"2004-01-01", "2006-01-01", "2007-01-01"}, outputs)
		e2e.WantMention(t, "an admin's undo", undoSQL(t, s.Pipeline, "--transaction", drop), "2006-01-01")

		s.undo("--transaction", s.do("SET foreign_key_checks = 1", "TRUNCATE film_text"))
		s.undo("--transaction", s.do("ALTER TABLE film_text DROP title"))
		e2e.WantList(t, "a table that has come back", column(t, show(s.Pipeline, "store.film_text", "now"), "title"),
			"A", "B", "Ç")

		e2e.ApplyProfile(t, s.Pipeline, "keys", "tables: [store.a, store.b], mask: [card]")
		s.do("CREATE TABLE a (card INT PRIMARY KEY, n INT)", "CREATE TABLE b (card INT PRIMARY KEY, n INT)",
			"INSERT INTO a VALUES (1, 1), (2, 2), (3, 3)", "INSERT INTO b VALUES (3, 1), (2, 2), (1, 3)")
		e2e.WantList(t, "the order by a masked key", column(t, show(s.Pipeline, "store.a", "now"), "n"),
			column(t, show(s.Pipeline, "store.b", "now"), "n")...)
	})
}

func TestATimeIsThatOfTheCommit(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := withSnapshot(t, flavor, "CREATE DATABASE d", "CREATE TABLE d.t (id INT PRIMARY KEY, v INT)",
			"INSERT INTO d.t VALUES (1, 0)")
		p.Source.Exec("UPDATE d.t SET v = 1", "UPDATE d.t SET v = 2 + SLEEP(4)")
		during := time.Now().Add(-time.Second).UTC().Format(time.RFC3339Nano)
		p.Source.Exec("SET timestamp = UNIX_TIMESTAMP() - 3600", "UPDATE d.t SET v = 3")
		p.Wait()
		e2e.WantList(t, "while a slow statement ran", column(t, show(p, "d.t", during), "v"), "1")
		before := e2e.NextSecond(t, p.Source)
		e2e.NextSecond(t, p.Source)
		e2e.NextSecond(t, p.Source)
		p.Source.Exec("SET timestamp = UNIX_TIMESTAMP() - 3600", "UPDATE d.t SET v = 4")
		p.Wait()
		e2e.WantList(t, "before a backdated one", column(t, show(p, "d.t", before), "v"), "3")
	})
}
