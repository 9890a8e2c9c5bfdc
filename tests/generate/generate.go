// Package generate makes up schemas, values, DML and DDL, and runs them on a server.
//
// The same seed gives the same statements on the same flavor. It keeps to what a
// log can carry, and a source survives; each thing left out for that reason says so.
package generate

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// Database is where the generated tables are.
const Database = "generated"

// Session is one connection to the server.
type Session interface {
	Exec(statement string) error
	// Snapshot is called before and after whatever may be logged as SQL.
	Snapshot()
	// Settle is called before DDL on a table that an agent has to ask the server about. Afterwards it is too late.
	Settle()
}

// Tally says what a run did.
type Tally struct {
	// Operations counts the DML and DDL statements that the server accepted.
	Operations int
	// Refused counts the others, by error number. Random values collide and do not fit.
	Refused map[uint16]int
}

type generator struct {
	*rand.Rand
	flavor  sandbox.Flavor
	session Session
	tally   Tally
	err     error

	tables []*table
	names  int // how many have been handed out
	// The session's binlog_format and binlog_row_image.
	format, image string
}

// Run goes on until the server has accepted so many operations.
func Run(session Session, flavor sandbox.Flavor, random *rand.Rand, operations int) (Tally, error) {
	g := &generator{
		Rand: random, flavor: flavor, session: session, tally: Tally{Refused: map[uint16]int{}}, format: "ROW",
		image: "FULL",
	}
	// Outside strict mode, a value that does not fit is cut to the very edge of its type.
	g.control("SET sql_mode = 'ALLOW_INVALID_DATES'")
	g.control("CREATE DATABASE " + quote(Database) + " CHARACTER SET " + g.charset())
	g.control("USE " + quote(Database))
	for attempts := 0; g.err == nil && g.tally.Operations < operations; attempts++ {
		if attempts > 2*operations {
			return g.tally, fmt.Errorf("the server refuses most statements: %v", g.tally.Refused)
		}
		g.step()
	}
	return g.tally, g.err
}

func (g *generator) step() {
	const fewestTables = 3
	switch roll := g.IntN(100); {
	case len(g.tables) < fewestTables:
		g.define(g.createTable)
	case roll < 10:
		g.define(g.definition)
	case roll < 18:
		g.changeSetting()
	case roll < 33:
		g.transaction()
	default:
		g.change(pick(g, g.tables...))
	}
}

func (g *generator) define(ddl func()) {
	g.session.Snapshot()
	ddl()
	g.session.Snapshot()
}

func (g *generator) changeSetting() {
	switch g.IntN(6) {
	case 0, 1:
		g.session.Snapshot()
		g.format = pick(g, "ROW", "ROW", "ROW", "ROW", "STATEMENT", "MIXED")
		g.control("SET binlog_format = " + g.format)
	case 2, 3:
		g.session.Snapshot()
		g.image = pick(g, "FULL", "FULL", "MINIMAL", "NOBLOB")
		g.control("SET binlog_row_image = " + g.image)
	case 4:
		g.control("SET time_zone = " + pick(g, "'+00:00'", "'+05:45'", "'-09:30'", "'+13:00'"))
	default:
		g.control(pick(g, g.loggingControls()...))
	}
}

func (g *generator) loggingControls() []string {
	onOff := pick(g, "ON", "OFF")
	switch {
	case g.isMariaDB():
		return []string{
			"FLUSH BINARY LOGS", "SET binlog_annotate_row_events = " + onOff, "SET binlog_alter_two_phase = " + onOff,
		}
	case g.isMySQL8():
		return []string{
			"FLUSH BINARY LOGS", "SET binlog_rows_query_log_events = " + onOff,
			"SET binlog_transaction_compression = " + onOff,
			"SET binlog_row_value_options = " + pick(g, "''", "'PARTIAL_JSON'", "'PARTIAL_JSON'"),
		}
	}
	return []string{"FLUSH BINARY LOGS", "SET binlog_rows_query_log_events = " + onOff}
}

// control runs a statement that must succeed.
func (g *generator) control(statement string) {
	if g.err != nil {
		return
	}
	if err := g.session.Exec(statement); err != nil {
		g.err = fmt.Errorf("%.2000s: %w", statement, err)
	}
}

// try runs an operation, and reports whether the server accepted it.
func (g *generator) try(format string, args ...any) bool {
	// These mean that the generator is wrong about the grammar, or has lost track of the schema.
	mistakes := []uint16{1054, 1064, 1136, 1146}
	if g.err != nil {
		return false
	}
	statement := fmt.Sprintf(format, args...)
	err := g.session.Exec(statement)
	if err == nil {
		g.tally.Operations++
	} else if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok && !slices.Contains(mistakes, refusal.Number) {
		g.tally.Refused[refusal.Number]++
	} else {
		g.err = fmt.Errorf("%.2000s: %w", statement, err)
	}
	return err == nil
}

func (g *generator) isMariaDB() bool { return g.flavor.IsMariaDB() }
func (g *generator) isMySQL8() bool  { return !g.isMariaDB() && g.flavor != sandbox.MySQL57 }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// newName is quoted, and often needs to be.
func (g *generator) newName() string {
	g.names++
	return quote(fmt.Sprint(pick(g, "a", "b", "c", "Mixed", "with space", "it's", "tick`", "a.b", "列", "ж", "1e",
		"/*x*/"), g.names))
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// list joins the results of n calls.
func list(n int, item func() string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, ", ")
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func literal(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, "'", "''", "\x00", `\0`, "\n", `\n`, "\r", `\r`).Replace(text) + "'"
}
