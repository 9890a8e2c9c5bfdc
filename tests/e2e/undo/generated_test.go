package undo

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/fold"
	"github.com/afterimage-db/afterimage/tests/generate"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func qualified(name fold.Name) string { return quoteName(name.Database) + "." + quoteName(name.Table) }

func show(p *rig.Pipeline, table, at string, flags ...string) rig.Result {
	return p.Mirror.Run(append([]string{
		"audit", "show", "--source", p.Name, "--table", table, "--at", at, "--format", "jsonl",
	}, flags...)...)
}

func parseRows(t *testing.T, lines string) (rows []rig.Row) {
	t.Helper()
	for line := range strings.Lines(lines) {
		var row rig.Row
		e2e.Check(t, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows
}

// tally counts the answers that were right, and the refusals by their causes.
type tally struct {
	right, rows int
	refused     map[string]int
}

var refusalCause = regexp.MustCompile(`as a statement|converted|added the column|insert was logged|REPLACE was|` +
	`primary key|has no key|is not certain|cannot be put together|partitions is not known|garbles its labels`)

func (c *tally) refuse(t *testing.T, what string, result rig.Result) {
	t.Helper()
	cause := refusalCause.FindString(result.Stderr)
	if cause == "" || result.Status != e2e.ExitFailed || result.Stdout != "" {
		t.Errorf("%s: %.1500s", what, result)
	}
	if c.refused == nil {
		c.refused = map[string]int{}
	}
	c.refused[cause]++
}

func (c *tally) wantMostRight(t *testing.T) {
	t.Helper()
	refused := 0
	for _, count := range c.refused {
		refused += count
	}
	t.Logf("%d right, with %d rows; %d refused: %v", c.right, c.rows, refused, c.refused)
	if c.right <= refused || c.rows == 0 {
		t.Error("too few answers to prove anything")
	}
}

func (c *tally) wantShown(t *testing.T, p *rig.Pipeline, m fold.Moment) {
	t.Helper()
	for _, name := range m.Tables() {
		what := fmt.Sprintf("%s at %s", name, m.Position())
		result := show(p, qualified(name), m.Position().String())
		if result.Status != 0 {
			c.refuse(t, what, result)
			continue
		}
		rows := parseRows(t, result.Stdout)
		if err := m.Compare(name, rows); err != nil {
			t.Errorf("%s: %v\n%s", what, err, result.Stderr)
		}
		c.right, c.rows = c.right+1, c.rows+len(rows)
	}
}

// snapshotting has the mirror take one now and then, so that no statement spoils a table for long.
type snapshotting struct {
	*fold.Session
	p          *rig.Pipeline
	statements int
}

const snapshotEvery = 80

func (s *snapshotting) Exec(statement string) error {
	s.statements++
	if strings.HasPrefix(statement, "SET binlog_format") && s.statements/snapshotEvery%4 != 3 {
		statement = "SET binlog_format = ROW"
	}
	return s.Session.Exec(statement)
}

// Snapshot comes between transactions.
func (s *snapshotting) Snapshot() {
	s.Session.Snapshot()
	if s.statements%snapshotEvery < snapshotEvery/2 && s.statements > snapshotEvery {
		s.p.Mirror.Must("snapshot", "create", s.p.Name)
		s.statements += snapshotEvery/2 - s.statements%snapshotEvery
	}
}

func generated(t *testing.T, flavor sandbox.Flavor, operations int) (*rig.Pipeline, fold.History) {
	p := withSnapshot(t, flavor)
	session := &snapshotting{Session: fold.Open(t, p.Source, generate.Database), p: p}
	session.Pipeline = p
	_, err := generate.Run(session, flavor, e2e.GeneratorSeed(t), operations)
	e2e.Check(t, err)
	history := session.Close()
	p.Wait()
	return p, history
}

func withSnapshot(t *testing.T, flavor sandbox.Flavor, statements ...string) *rig.Pipeline {
	p := rig.StartMirror(t).Attach("main", sandbox.Borrow(t, flavor), nil)
	p.Source.Exec(statements...)
	p.Mirror.Must("snapshot", "create", p.Name)
	return p
}

func scaled(short, long int) int {
	if sandbox.Long() {
		return long
	}
	return short
}

func TestShowEqualsSelect(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, history := generated(t, flavor, scaled(120, 800))
		var count tally
		for i, m := range history.Moments() {
			if i%2 == 1 {
				count.wantShown(t, p, m)
			}
		}
		count.wantMostRight(t)
	})
}

// definitions leaves out the counters, which an undo does not wind back.
func definitions(server *sandbox.Server, m fold.Moment) (all []string) {
	for _, name := range m.Tables() {
		create := server.Rows("SHOW CREATE TABLE " + qualified(name))[0][1]
		all = append(all, incidental.ReplaceAllString(create, ""))
	}
	return all
}

// accident has something happen and undoes it. It reports whether the database is as it was.
func (c *tally) accident(t *testing.T, p *rig.Pipeline, watch *fold.Session, statement string) bool {
	t.Helper()
	before := watch.Now()
	defined := definitions(p.Source, before)
	if p.Source.Instance.Exec("SET sql_mode = ''", statement) != nil || watch.Now().Position() == before.Position() {
		return true
	}
	p.Wait()
	records := p.Mirror.Search("--source", p.Name, "--op", "insert,update,delete,ddl")
	result := undoOf(p, "--transaction", records[len(records)-1].Position, "--accept", "nontransactional")
	if result.Status != 0 {
		c.refuse(t, statement, result)
		return false
	}
	for run := range 2 {
		output, err := e2e.Pipe(t, p.Source, result.Stdout, []string{"--batch", "--force"}[run])
		after := watch.Now()
		if differs := after.Same(before); differs != nil || run == 0 && err != nil {
			t.Fatalf("%s, run %d: %v\n%v: %.2000s\n%.600s", statement, run+1, differs, err, output, result.Stdout)
		}
		if !strings.Contains(statement, "DROP COLUMN") { // Its indexes come back after the others.
			e2e.WantList(t, statement, definitions(p.Source, after), defined...)
		}
	}
	c.right++
	c.rows += strings.Count(result.Stdout, "\n  (") + strings.Count(result.Stdout, "@undo_rows =")
	return true
}

func TestAnAccidentAndItsUndoLeaveNoTrace(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := generated(t, flavor, scaled(60, 300))
		watch, random := fold.Open(t, p.Source, generate.Database), e2e.GeneratorSeed(t)
		var count tally
		for range scaled(8, 40) {
			tables := watch.Now().Tables()
			if len(tables) == 0 {
				break
			}
			if !count.accident(t, p, watch, anyAccident(p.Source, random, tables[random.IntN(len(tables))])) {
				p.Mirror.Must("snapshot", "create", p.Name)
			}
		}
		count.accident(t, p, watch, "DROP DATABASE "+quoteName(generate.Database))
		count.wantMostRight(t)
	})
}

func anyAccident(server *sandbox.Server, random *rand.Rand, name fold.Name) string {
	columns := slices.Concat(server.Rows("SELECT column_name FROM information_schema.columns WHERE table_schema = ? "+
		"AND table_name = ? AND column_name <> 'n' AND column_key <> 'PRI'", name.Database, name.Table)...)
	table, column := qualified(name), "n"
	if len(columns) > 0 {
		column = quoteName(columns[random.IntN(len(columns))])
	}
	accidents := []string{
		"UPDATE " + table + " SET n = n % 2, " + column + " = NULL", "DELETE FROM " + table + " WHERE n % 2 = 0",
		"TRUNCATE " + table, "DROP TABLE " + table, "ALTER TABLE " + table + " DROP COLUMN " + column,
	}
	return accidents[random.IntN(len(accidents))]
}

// family makes tables whose foreign keys do all that one can, to themselves too, and through keys that hold others.
func family(random *rand.Rand, flavor sandbox.Flavor) (statements []string) {
	const tables, rows = 5, 12
	actions := []string{"CASCADE", "CASCADE", "SET NULL"}
	statements = []string{"CREATE DATABASE family CHARACTER SET utf8mb4", "USE family", "SET foreign_key_checks = 0"}
	for n := range tables {
		onDelete := actions[random.IntN(3)]
		key := func(column, parent string) string {
			if flavor != sandbox.MySQL57 { // That can keep a row which one key deletes and another clears.
				onDelete = actions[random.IntN(3)]
			}
			return fmt.Sprintf("FOREIGN KEY (%s) REFERENCES t%d (%s) ON DELETE %s ON UPDATE %s", column,
				random.IntN(n+1), parent, onDelete, actions[random.IntN(3)])
		}
		statements = append(statements, fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY, code VARCHAR(9) UNIQUE, "+
			"a INT, b VARCHAR(9), v INT, %s, %s)", n, key("a", "id"), key("b", "code")))
		var values []string
		for id := range rows {
			values = append(values, fmt.Sprintf("(%d, 'k%[1]d', %d, '%c%d', 0)", id, random.IntN(rows),
				"kK"[random.IntN(2)], random.IntN(rows)))
		}
		statements = append(statements, fmt.Sprintf("INSERT INTO t%d VALUES %s", n, strings.Join(values, ", ")))
	}
	return statements
}

func TestRandomCascades(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		random := e2e.GeneratorSeed(t)
		p := withSnapshot(t, flavor, family(random, flavor)...)
		watch := fold.Open(t, p.Source, "family")
		var shown, undone tally
		for round := range scaled(6, 36) {
			table, id := fmt.Sprint("family.t", random.IntN(3)), random.IntN(12)
			statement := []string{
				fmt.Sprintf("DELETE FROM %s WHERE id %% 6 = %d", table, id%6),
				fmt.Sprintf("UPDATE %s SET id = id + 100 WHERE id = %d", table, id),
				fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id),
			}[round%3]
			undone.accident(t, p, watch, statement)
			if round%5 == 4 { // This one stays.
				_ = p.Source.Instance.Exec(fmt.Sprintf("UPDATE %s SET code = CONCAT(code, 'x') WHERE id = 0", table),
					statement)
				shown.wantShown(t, p, watch.Now())
			}
		}
		if shown.refused != nil || undone.refused != nil || shown.right == 0 || undone.right == 0 {
			t.Errorf("shown: %+v; undone: %+v", shown, undone)
		}
	})
}
