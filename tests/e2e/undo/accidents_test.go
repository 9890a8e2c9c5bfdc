package undo

import (
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestUndoKeepsLaterChangesOfALiveTable(t *testing.T) {
	eachStore(t, func(t *testing.T, s store) {
		const films = "SELECT id, rate, length, YEAR(touched) > 2010 FROM store.film ORDER BY id"
		triggers := s.state()[:4]
		at := s.do("UPDATE film SET rate = 0")
		s.do("UPDATE film SET length = 11 WHERE id = 1", "UPDATE film SET rate = 9 WHERE id = 2")
		result := undoOf(s.Pipeline, "--transaction", at)
		wantWarnings(t, result, `changed again: store\.film id=2: rate changed again`,
			"1 row has changed again.*--skip")
		output, err := e2e.Pipe(t, s.Source, result.Stdout)
		e2e.WantMention(t, "a failure", output, "No row was changed. Step \\d+ failed: its row has changed since")
		if err == nil {
			t.Error("the script has overwritten a later change")
		}
		e2e.WantList(t, "after that", s.rows(films), "1 0.00 11 1", "2 9.00 20 1", "3 0.00 30 1")
		e2e.WantList(t, "the triggers", s.state()[:4], triggers...)

		wantWarnings(t, undoOf(s.Pipeline, "--transaction", at, "--skip-conflicts"), `left out: store\.film id=2`)
		s.undo("--transaction", at, "--skip-conflicts")
		e2e.WantList(t, "after the undo", s.rows(films), "1 1.00 11 1", "2 9.00 20 1", "3 3.00 30 0")
		e2e.WantList(t, "the triggers", s.state()[:4], triggers...)
		e2e.WantRefusal(t, undoOf(s.Pipeline, "--transaction", at, "--skip-conflicts"), 0,
			"2 changes have been reversed already", "nothing to undo")

		// A row that changes between the script and its run is left out too.
		script := undoSQL(t, s.Pipeline, "--transaction", s.do("UPDATE film SET length = 0"), "--skip-conflicts")
		s.do("UPDATE film SET length = 7 WHERE id = 3")
		e2e.WantMention(t, "the client's output", e2e.MustPipe(t, s.Source, script), "left out")
		e2e.WantList(t, "the lengths", s.rows("SELECT length FROM store.film ORDER BY id"), "11", "20", "7")

		// What a trigger wrote comes back with the row, or not at all.
		before := s.state()
		at = s.do("UPDATE film SET title = 'x' WHERE id = 1")
		e2e.WantRefusal(t, undoOf(s.Pipeline, "--transaction", at, "--table", "store.film"), e2e.ExitFailed,
			`film_changed wrote to store\.film_text`, "--accept triggers")
		s.undo("--transaction", at)
		s.wantState("after the undo of a title", before)
	})
}

func TestUndoRestoresWhatForeignKeysDid(t *testing.T) {
	eachStore(t, func(t *testing.T, s store) {
		s.do("INSERT INTO payment VALUES (111, 11, 8)", "UPDATE customer SET id = 4 WHERE id = 3")
		before := s.state()
		at := s.do("DELETE FROM customer WHERE id IN (1, 4)")
		s.Wait()
		if s.Source.Flavor.Family() != sandbox.MySQL96 { // That logs them.
			history := func(table, key string) string {
				return s.Mirror.Must("audit", "history", "--table", table, "--key", key, "--format", "jsonl")
			}
			e2e.WantMention(t, "a child's history", history("store.rental", "id=30"),
				`"op":"update".*"after":{"id":"30","customer":"4".*"derived":true`,
				`"position":"`+at+`".*"op":"delete".*"table":"rental".*"derived":true.*\n$`)
			e2e.WantMention(t, "a grandchild's", history("store.payment", "id=100"), `"rental":null.*"derived":true`)
		}
		s.undo("--transaction", at)
		s.wantState("after the undo", before)

		// The filters need match only the parent, and may pick one of several.
		s.undo("--transaction", s.do("DELETE FROM customer WHERE id IN (1, 4)"), "--table", "store.customer")
		s.wantState("after the undo of the parents", before)
		at = s.do("DELETE FROM customer WHERE id IN (1, 4)")
		s.undo("--transaction", at, "--table", "store.customer", "--key", "id=4")
		e2e.WantList(t, "the rentals", s.rows("SELECT id FROM store.rental ORDER BY id"), "20", "30")
		s.undo("--transaction", at, "--table", "store.customer", "--key", "id=1")
		s.wantState("after the undo of each parent", before)

		// Children do not come back to a stranger who has their parent's key.
		at = s.do("DELETE FROM customer WHERE id IN (1, 2)")
		s.do("INSERT INTO customer VALUES (1, 'new@x', NOW())")
		wantWarnings(t, undoOf(s.Pipeline, "--transaction", at, "--skip-conflicts"),
			`store\.customer id=1: another row`, `store\.rental id=10: its row of store\.customer does not come back`)
		s.undo("--transaction", at, "--skip-conflicts")
		e2e.WantList(t, "the rentals", s.rows("SELECT id, YEAR(day) FROM store.rental ORDER BY id"), "20 2006",
			"30 2007")
		e2e.WantList(t, "the payments", s.rows("SELECT id FROM store.payment WHERE rental IS NOT NULL"), "200")
	})
}

func TestUndoOfDDL(t *testing.T) {
	eachStore(t, func(t *testing.T, s store) {
		s.do("ALTER TABLE film ADD year INT NOT NULL DEFAULT 1999 AFTER title, ADD KEY (title)",
			"UPDATE film SET year = 2001, touched = touched WHERE id = 1", "RENAME TABLE rental TO loan",
			"RENAME TABLE loan TO rental", "CREATE TABLE copy LIKE rental", "INSERT INTO copy SELECT * FROM rental",
			"INSERT INTO visit VALUES ('2020-06-01', 5)")
		accidents := []string{"DROP TABLE film", "TRUNCATE film", "DROP DATABASE store"}
		if sandbox.Long() {
			accidents = append(accidents, "DROP TABLE note, payment, rental", "DROP TABLE copy",
				"ALTER TABLE film DROP year", "ALTER TABLE visit DROP PARTITION old, mid",
				"ALTER TABLE visit DROP PARTITION rest", "ALTER TABLE visit TRUNCATE PARTITION mid")
		}
		for _, accident := range accidents {
			before := s.state()
			s.undo("--transaction", s.do(accident))
			s.wantState(accident, before)
		}
	})
}

func TestUndoOfDDLKeepsWhatWasWrittenSince(t *testing.T) {
	eachStore(t, func(t *testing.T, s store) {
		at := s.do("TRUNCATE film")
		s.do("DELETE FROM film_text WHERE id = 1", "INSERT INTO film (title) VALUES ('new')",
			"ALTER TABLE film CHANGE title name VARCHAR(50) NOT NULL", "DROP TRIGGER film_in",
			"DROP TRIGGER film_changed")
		result := undoOf(s.Pipeline, "--transaction", at)
		wantWarnings(t, result, `changed again: store\.film id=1: another row has its key`)
		if output, err := e2e.Pipe(t, s.Source, result.Stdout); err == nil {
			t.Errorf("the script has not failed: %s", output)
		}
		s.undo("--transaction", at, "--skip-conflicts")
		e2e.WantList(t, "the films", s.rows("SELECT id, name FROM store.film ORDER BY id"), "1 new", "2 B", "3 Ç")

		at = s.do("ALTER TABLE film DROP rate")
		s.do("UPDATE film SET id = 7, length = 1 WHERE id = 2", "DELETE FROM film WHERE id = 3",
			"INSERT INTO film (id, name) VALUES (3, 'other')")
		s.undo("--transaction", at)
		e2e.WantList(t, "the rates", s.rows("SELECT id, rate, length FROM store.film WHERE id > 1 ORDER BY id"),
			"3 4.99 NULL", "7 2.00 1")
		e2e.WantMention(t, "the table", s.rows("SHOW CREATE TABLE store.film")[0], "KEY `length` .`length`,`rate`")

		at = s.do("ALTER TABLE visit DROP PARTITION mid")
		s.do("INSERT INTO visit VALUES ('2020-02-02', 9)")
		s.undo("--transaction", at)
		e2e.WantList(t, "the partition", s.rows("SELECT id FROM store.visit PARTITION (mid) ORDER BY id"), "2", "3",
			"9")

		at = s.do("DROP TABLE payment")
		s.do("CREATE TABLE payment (id INT PRIMARY KEY, amount BIGINT, rental INT)",
			"INSERT INTO payment VALUES (1, 2, 10)")
		s.undo("--transaction", at)
		e2e.WantList(t, "the payments", s.rows("SELECT id, amount FROM store.payment ORDER BY id"),
			"1 2", "100 5", "110 6", "200 7")

		// The undo of a span takes rows and DDL in their order.
		before, since := s.state(), e2e.NextSecond(t, s.Source)
		s.do("UPDATE payment SET amount = 1", "TRUNCATE payment", "INSERT INTO payment VALUES (1, 0, 0)",
			"DROP TABLE payment")
		s.undo("--table", "store.payment", "--since", since)
		s.wantState("after a span", before)

		s.do(e2e.AsStatements, "UPDATE payment SET amount = 0")
		e2e.WantRefusal(t, undoOf(s.Pipeline, "--transaction", s.do("TRUNCATE payment")), e2e.ExitFailed,
			`at binlog\S+, a change of store\.payment was logged as a statement`, "--accept ddl")
	})
}

// An account without the right to make a trigger again must not have dropped it, whatever its client does.
func TestAnUndoNeverLosesATrigger(t *testing.T) {
	eachStore(t, func(t *testing.T, s store) {
		s.do("CREATE USER app_undo@'%'", "GRANT ALL ON store.* TO app_undo@'%'")
		script := undoSQL(t, s.Pipeline, "--transaction", s.do("DELETE FROM rental WHERE id = 30"))
		before := s.state()
		_, _ = e2e.Pipe(t, s.Source, script, "--user=app_undo", "--force")
		s.wantState("after a run without the privilege", before)

		cut, _, _ := strings.Cut(script, "START TRANSACTION")
		e2e.MustPipe(t, s.Source, cut)
		s.do("INSERT INTO rental VALUES (31, 3, '2000-01-01')")
		e2e.MustPipe(t, s.Source, script)
		e2e.WantList(t, "the days", s.rows("SELECT id, YEAR(day) > 2010 FROM store.rental WHERE id >= 30"), "30 0",
			"31 1")
		if after := s.state(); !slices.Equal(after[:4], before[:4]) {
			t.Errorf("the triggers are %q", after[:4])
		}
	})
}

func TestRecoveryOnAClusterAfterItsLeaderAndItsSourceHaveChanged(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		c := rig.NewCluster(t)
		c.Grow(3)
		p := c.Nodes[0].Register("main", sandbox.Start(t, flavor), sandbox.Start(t, flavor))
		p.StartAgent()
		p.Wait()
		s := openStore(t, p)
		s.do("UPDATE film SET length = 1")
		p.Wait()
		p.Mirror.Must("source", "pause", p.Name)
		moment := s.do("UPDATE film SET length = 2") // The promotion leaves this out.
		p.Agent.Stop()
		p.Source.Stop()
		p.Mirror.Must("promote", p.Name, "--until", moment, "--yes", "--force")
		p.Source, p.Standby = p.Standby, nil
		p.StartAgent()
		before := s.state()
		cascade, drop := s.do("DELETE FROM customer"), s.do("DROP TABLE film")
		p.Wait()
		leader := c.Leader()
		leader.Kill()
		for _, node := range c.Nodes {
			if node != leader {
				p.Mirror = node.Mirror
			}
		}
		c.Leader()
		p.Wait()
		e2e.WantList(t, "the lengths", column(t, show(p, "store.film", "epoch-2/"+drop), "length"), "1", "1", "1")
		for _, node := range c.Nodes {
			if node != leader {
				history := node.Must("audit", "history", "--table", "store.rental", "--key", "id=10")
				e2e.WantMention(t, "a child's history", history, `delete store\.rental`)
			}
		}
		s.undo("--transaction", "epoch-2/"+drop)
		s.undo("--transaction", "epoch-2/"+cascade)
		s.wantState("after both", before)
	})
}
