package undo

import (
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestOtherRowsCanBeInTheWay(t *testing.T) {
	eachStore(t, func(t *testing.T, s store) {
		s.do("CREATE TABLE member (id INT PRIMARY KEY, email VARCHAR(9) UNIQUE)",
			"INSERT INTO member VALUES (1, 'a'), (2, 'b'), (3, 'c')")
		at := s.do("DELETE FROM member")
		s.do("INSERT INTO member VALUES (4, 'A'), (5, 'b')", "UPDATE member SET email = 'e' WHERE id = 5")
		result := undoOf(s.Pipeline, "--transaction", at)
		wantWarnings(t, result, `store\.member id=1: another row has its email`, "1 row has changed")
		output, _ := e2e.Pipe(t, s.Source, result.Stdout)
		e2e.WantMention(t, "the failure", output, "No row was changed")
		s.undo("--transaction", at, "--skip-conflicts")
		e2e.WantList(t, "the members", s.rows("SELECT id FROM store.member ORDER BY id"), "2", "3", "4", "5")

		for _, accident := range []string{"DELETE FROM payment", "TRUNCATE payment"} {
			s.do("DELETE FROM payment", "INSERT INTO rental VALUES (7, 1, NOW())",
				"INSERT INTO payment VALUES (1, 7, 1), (2, 10, 2)")
			at = s.do(accident)
			s.do("DELETE FROM rental WHERE id = 7")
			wantWarnings(t, undoOf(s.Pipeline, "--transaction", at), `id=1: its row of store\.rental has been deleted`)
			s.undo("--transaction", at, "--skip-conflicts")
			e2e.WantList(t, accident, s.rows("SELECT id FROM store.payment"), "2")
		}
	})
}

func TestDefinitionsComeBackWhole(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s := store{t: t, Pipeline: withSnapshot(t, flavor, "CREATE DATABASE store", "USE store",
			"CREATE TABLE old (id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO old VALUES (1), (50)",
			"DELETE FROM old WHERE id = 50")}
		s.do("CREATE DATABASE d", "CREATE TABLE d.new LIKE old", "INSERT INTO d.new VALUES (1), (100)",
			"DELETE FROM d.new WHERE id = 100")
		s.undo("--transaction", s.do("DROP DATABASE d"))
		s.undo("--transaction", s.do("DROP TABLE old"))
		s.do("INSERT INTO d.new VALUES ()", "INSERT INTO old VALUES ()")
		e2e.WantList(t, "the numbers", s.rows("SELECT id FROM d.new UNION ALL SELECT id FROM store.old"),
			"1", "101", "1", "51")

		const create, values = "SHOW CREATE TABLE store.place", "SELECT id, code, ST_X(at) FROM store.place ORDER BY id"
		s.do("CREATE TABLE place (id INT PRIMARY KEY, code CHAR(1) NOT NULL UNIQUE, at POINT NOT NULL, SPATIAL (at))",
			"INSERT INTO place VALUES (1, 'a', POINT(1, 1))")
		defined := s.rows(create)
		s.undo("--transaction", s.do("ALTER TABLE place DROP at"))
		e2e.WantList(t, "with a geometry", s.rows(create), defined...)

		at := s.do("ALTER TABLE place DROP at, DROP code")
		s.do("INSERT INTO place VALUES (2), (3)")
		e2e.WantRefusal(t, undoOf(s.Pipeline, "--transaction", at), e2e.ExitFailed, "unique index code",
			"lacks NOT NULL")
		s.undo("--transaction", at, "--accept", "ddl")
		s.do("UPDATE place SET code = id, at = POINT(id, id) WHERE id > 1")
		s.undo("--transaction", at)
		e2e.WantList(t, "with newer rows", s.rows(create), defined...)
		e2e.WantList(t, "their values", s.rows(values), "1 a 1", "2 2 2", "3 3 3")
	})
}

func TestDatesThatDoNotExistOutlastAnUndo(t *testing.T) {
	eachStore(t, func(t *testing.T, s store) {
		s.do("SET sql_mode = 'ALLOW_INVALID_DATES'",
			"CREATE TABLE odd (id INT PRIMARY KEY, day DATE, a INT, b INT) ENGINE = MyISAM",
			"INSERT INTO odd VALUES (1, '2023-02-31', 1, 1)")
		at := s.do("SET sql_mode = 'ALLOW_INVALID_DATES'", "ALTER TABLE odd DROP a")
		s.undo("--transaction", at, "--accept", "nontransactional")
		e2e.WantList(t, "the row", s.rows("SELECT CONCAT(day), a FROM store.odd"), "2023-02-31 1")
		at = s.do("SET sql_mode = 'NO_ZERO_DATE'", "ALTER TABLE odd DROP b")
		e2e.WantRefusal(t, undoOf(s.Pipeline, "--transaction", at), e2e.ExitFailed, "a date in day is not certain")
		e2e.WantRefusal(t, show(s.Pipeline, "store.odd", "now"), e2e.ExitFailed, "a date in day is not certain")
	})
}
