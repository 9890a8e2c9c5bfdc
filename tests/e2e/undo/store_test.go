package undo

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// rentals is a video store with stamps, triggers and cascades.
const rentals = `
CREATE DATABASE store CHARACTER SET utf8mb4; USE store;
CREATE TABLE film (id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY, title VARCHAR(40) NOT NULL,
  rate DECIMAL(4,2) NOT NULL DEFAULT 4.99, length INT, rating ENUM('G', 'PG') DEFAULT 'G', KEY (length, rate),
  touched TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP);
CREATE TABLE film_text (id INT UNSIGNED PRIMARY KEY, title VARCHAR(40));
CREATE TABLE customer (id INT PRIMARY KEY, email VARCHAR(40) UNIQUE, since DATETIME NOT NULL);
CREATE TABLE rental (id INT PRIMARY KEY, customer INT, day DATETIME NOT NULL,
  FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE payment (id INT PRIMARY KEY, rental INT, amount INT,
  FOREIGN KEY (rental) REFERENCES rental (id) ON DELETE SET NULL);
CREATE TABLE note (rental INT, line VARCHAR(9), FOREIGN KEY (rental) REFERENCES rental (id) ON DELETE CASCADE);
CREATE TABLE visit (day DATE NOT NULL, id INT, PRIMARY KEY (id, day)) PARTITION BY RANGE (TO_DAYS(day)) (
  PARTITION old VALUES LESS THAN (TO_DAYS('2020-01-01')), PARTITION mid VALUES LESS THAN (TO_DAYS('2021-01-01')),
  PARTITION rest VALUES LESS THAN MAXVALUE);
CREATE TRIGGER film_in AFTER INSERT ON film FOR EACH ROW INSERT INTO film_text VALUES (NEW.id, NEW.title);
DELIMITER //
CREATE TRIGGER film_changed AFTER UPDATE ON film FOR EACH ROW BEGIN
  IF OLD.title != NEW.title THEN UPDATE film_text SET title = NEW.title WHERE id = OLD.id; END IF;
END//
CREATE FUNCTION spent(who INT) RETURNS INT READS SQL DATA BEGIN
  RETURN (SELECT SUM(amount) FROM payment JOIN rental ON rental.id = rental WHERE customer = who);
END//
DELIMITER ;
INSERT INTO film (title, rate, length, touched) VALUES ('A', 1, 10, '2001-01-01'), ('B', 2, 20, '2002-01-01'),
  ('Ç', 3, 30, '2003-01-01');
INSERT INTO customer VALUES (1, 'a@x', '2001-01-01'), (2, 'b@x', '2002-01-01'), (3, 'c@x', '2003-01-01');
INSERT INTO rental VALUES (10, 1, '2004-01-01'), (11, 1, '2005-01-01'), (20, 2, '2006-01-01'), (30, 3, '2007-01-01');
INSERT INTO payment VALUES (100, 10, 5), (110, 11, 6), (200, 20, 7);
INSERT INTO note VALUES (10, 'late'), (10, 'late'), (20, 'lost');
INSERT INTO visit VALUES ('2019-12-31', 1), ('2020-01-01', 2), ('2020-12-31', 3), ('2021-01-01', 4);
CREATE TRIGGER customer_since BEFORE INSERT ON customer FOR EACH ROW SET NEW.since = NOW();
CREATE TRIGGER rental_day BEFORE INSERT ON rental FOR EACH ROW SET NEW.day = NOW();
CREATE VIEW titles AS SELECT title FROM film;
CREATE VIEW a_count AS SELECT COUNT(*) AS n, spent(1) AS first FROM titles;
CREATE EVENT tidy ON SCHEDULE EVERY 1 YEAR STARTS '2037-01-01' DO DELETE FROM note;
`

// store is a source with those, all of it in a snapshot.
type store struct {
	*rig.Pipeline
	t *testing.T
}

func openStore(t *testing.T, p *rig.Pipeline) store {
	e2e.MustPipe(t, p.Source, rentals, "--default-character-set=utf8mb4")
	p.Mirror.Must("snapshot", "create", p.Name)
	return store{p, t}
}

func eachStore(t *testing.T, test func(t *testing.T, s store)) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		test(t, openStore(t, rig.StartMirror(t).Attach("main", sandbox.Borrow(t, flavor), nil)))
	})
}

// do returns the position of the first statement.
func (s store) do(statements ...string) string {
	at := s.Source.Position()
	s.Source.Exec(append([]string{"USE store"}, statements...)...)
	return at
}

func (s store) rows(query string) (lines []string) {
	for _, row := range s.Source.Rows(query) {
		lines = append(lines, strings.Join(row, " "))
	}
	return lines
}

// MySQL spells out a column's character set or not, according to how the table was last written.
var incidental = regexp.MustCompile(` AUTO_INCREMENT=\d+| CHARACTER SET \w+| COLLATE \w+`)

// state is all definitions and rows.
func (s store) state() (lines []string) {
	for _, query := range []string{
		"trigger_name, action_order, action_statement, sql_mode, definer " +
			"FROM information_schema.triggers WHERE trigger",
		"routine_name, routine_definition, sql_mode FROM information_schema.routines WHERE routine",
		"table_name, view_definition FROM information_schema.views WHERE table",
		"event_name, status, starts, event_definition FROM information_schema.events WHERE event",
	} {
		lines = append(lines, s.rows("SELECT "+query+"_schema = 'store' ORDER BY 1")...)
	}
	for _, table := range s.rows("SELECT table_name FROM information_schema.tables WHERE table_schema = 'store' AND " +
		"table_type = 'BASE TABLE' ORDER BY 1") {
		lines = append(lines, incidental.ReplaceAllString(s.rows("SHOW CREATE TABLE store." + table)[0], ""))
		lines = append(lines, slices.Sorted(slices.Values(s.rows("SELECT * FROM store."+table)))...)
	}
	return lines
}

func (s store) wantState(what string, want []string) {
	s.t.Helper()
	got := s.state()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			s.t.Fatalf("%s: got\n%s\nwant\n%s", what, fmt.Sprint(got[min(i, len(got)):min(i+1, len(got))]),
				fmt.Sprint(want[min(i, len(want)):min(i+1, len(want))]))
		}
	}
}

// undo runs a script, and sees that a second run changes nothing, even if the client goes on after errors.
func (s store) undo(flags ...string) (output string) {
	s.t.Helper()
	script := undoSQL(s.t, s.Pipeline, flags...)
	output = e2e.MustPipe(s.t, s.Source, script)
	once := s.state()
	_, _ = e2e.Pipe(s.t, s.Source, script, "--force")
	s.wantState("after a second run", once)
	return output
}
