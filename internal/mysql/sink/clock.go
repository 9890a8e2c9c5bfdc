package sink

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

const clockVariable = "timestamp"

var (
	errNoClock = errors.New("it may store the time at which it ran, and secure_timestamp keeps the applier from " +
		"setting the standby's clock; start the standby with secure_timestamp = SUPER, and grant its account " +
		"BINLOG REPLAY")
	// Such a column stores the clock in place of NULL.
	stampedColumn = regexp.MustCompile(`\btimestamp(\(\d\))? NOT NULL`)
)

// fixedClock stops at a statement that may read the clock, on a standby whose clock cannot be set. All others run.
type fixedClock struct {
	*target
	checkpoints *checkpoints
	// known has the tables, views and routines that have been looked at. DDL clears it.
	known map[clockUse]*clockReach
}

// clockReach is what one text or stored definition shows, and what it goes on to use.
type clockReach struct {
	clockSigns
	uses []clockUse
}

// clockUse is a way in which a statement gets at a stored definition.
type clockUse struct {
	name    change.TableName
	routine bool
	events  sqltext.Events
}

func (c *fixedClock) check(ctx context.Context, q *binlog.Query) error {
	if !c.context.refused[clockVariable] {
		return nil
	}
	if q.Class() != sqltext.Data && !q.Summary().Selects {
		if definesByClock(q) {
			return errNoClock
		}
		return c.checkConversion(ctx, q)
	}
	var reach clockReach
	reach.addText(q.Text, q.Dialect, q.Database)
	seen := map[clockUse]bool{}
	for open := reach.uses; len(open) > 0 && !reach.reads; open = open[1:] {
		if seen[open[0]] {
			continue
		}
		seen[open[0]] = true
		further, err := c.reachOf(ctx, open[0])
		if err != nil {
			return err
		}
		reach.add(further.clockSigns)
		open = append(open, further.uses...)
	}
	if reach.mayRead() {
		return errNoClock
	}
	return nil
}

// definesByClock reports whether DDL fills a new column from the clock, or schedules an event by it.
func definesByClock(q *binlog.Query) bool {
	has := keywordsOf(q).has
	switch summary := q.Summary(); {
	case summary.Object == "EVENT":
		return has(clockFunctions...) || has("TIME") || has(timeFunctions...) || has("EVERY") && !has("STARTS")
	case summary.Object == "TABLE" && summary.Verb == "ALTER":
		return has("ADD") && has(clockFunctions...) || has("TIMESTAMP") && has("NOT")
	}
	return false
}

// checkConversion stops DDL that may give times today's date: those in a column, or in a column's expression.
func (c *fixedClock) checkConversion(ctx context.Context, q *binlog.Query) error {
	summary, has := q.Summary(), keywordsOf(q).has
	if summary.Object != "TABLE" || len(summary.Tables) == 0 {
		return nil
	}
	if summary.Verb != "ALTER" {
		// Its expressions are computed for each row later on, but for a constant default.
		if signs := expressionSigns(q, "DEFAULT"); signs.dates && signs.times {
			return errNoClock
		}
		return nil
	}
	signs := expressionSigns(q, "DEFAULT", "AS")
	converts := has("MODIFY", "CHANGE") && has("DATE", "DATETIME", "TIMESTAMP")
	if converts || signs.dates && len(signs.named) > 0 {
		table, err := c.reachOf(ctx, clockUse{name: summary.Tables[0]})
		if err != nil {
			return err
		}
		signs.timeColumns, signs.readsAll = table.timeColumns, converts
	}
	signs.reads = signs.reads && has("ADD")
	if signs.mayRead() {
		return errNoClock
	}
	return nil
}

// expressionSigns returns those of what follows some words in DDL, and whether it has a date anywhere.
func expressionSigns(q *binlog.Query, after ...string) (signs clockSigns) {
	for p := sqltext.NewParser(q.Text, q.Dialect); p.Kind != sqltext.End; p.Next() {
		if end := p; end.AcceptAny(after...) {
			end.SkipTo(",", ")")
			signs.add(readClockSigns(q.Text[p.Start:end.Start], q.Dialect))
		}
	}
	signs.dates = readClockSigns(q.Text, q.Dialect).dates
	return signs
}

// keywords are the unquoted words of some DDL, in upper case, up to an event's body.
type keywords []string

func keywordsOf(q *binlog.Query) (words keywords) {
	for p := sqltext.NewParser(q.Text, q.Dialect); p.Kind != sqltext.End && !p.Is("DO"); p.Next() {
		if p.Kind == sqltext.Word {
			words = append(words, strings.ToUpper(p.Text))
		}
	}
	return words
}

func (words keywords) has(wanted ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
}

func (r *clockReach) addText(text string, d sqltext.Dialect, database string) {
	r.add(readClockSigns(text, d))
	program := sqltext.ReadProgram(text, d, database)
	for _, name := range program.Calls {
		r.uses = append(r.uses, clockUse{name: name, routine: true})
	}
	for _, step := range program.Steps {
		for _, name := range step.Tables {
			use := clockUse{name: name}
			if slices.Contains(step.Written, name) {
				use.events = step.Events
			}
			r.uses = append(r.uses, use)
		}
	}
}

func (c *fixedClock) reachOf(ctx context.Context, use clockUse) (*clockReach, error) {
	if reach := c.known[use]; reach != nil {
		return reach, nil
	}
	reach, read := &clockReach{}, c.readRelation
	if use.routine {
		read = c.readRoutine
	}
	if err := read(ctx, use, reach); err != nil {
		return nil, err
	}
	if c.known == nil {
		c.known = map[clockUse]*clockReach{}
	}
	c.known[use] = reach
	return reach, nil
}

// readBodies adds the texts that a query finds under the name of a use.
func (c *fixedClock) readBodies(ctx context.Context, use clockUse, reach *clockReach, query string) error {
	rows, err := c.aux.rows(ctx, fmt.Sprintf(query, dbconn.Quote(use.name.Database), dbconn.Quote(use.name.Table)))
	for _, row := range rows {
		reach.addText(row[0], c.conn.Dialect, use.name.Database)
	}
	return err
}

func (c *fixedClock) readRoutine(ctx context.Context, use clockUse, reach *clockReach) error {
	err := c.readBodies(ctx, use, reach, "SELECT routine_definition FROM information_schema.routines "+
		"WHERE routine_schema = %s AND routine_name = %s")
	if err != nil || len(reach.named) == 0 { // Most names are of the server's own functions.
		return err
	}
	return c.readBodies(ctx, use, reach, "SELECT data_type FROM information_schema.parameters "+
		"WHERE specific_schema = %s AND specific_name = %s")
}

func (c *fixedClock) readRelation(ctx context.Context, use clockUse, reach *clockReach) error {
	shown, err := c.aux.rows(ctx, "SHOW CREATE TABLE "+dbconn.Qualified(use.name.Database, use.name.Table))
	if dbconn.Code(err) == dbconn.ErrNoSuchTable && len(c.checkpoints.current.Temporary) == 0 {
		return nil // It is about to be created, or is the name of a subquery.
	}
	if dbconn.Code(err) == dbconn.ErrNoSuchTable {
		return errNoClock // This connection cannot see a temporary table's columns.
	}
	if err != nil {
		return err
	}
	const tableColumns = 2
	create, isView := shown[0][1], len(shown[0]) > tableColumns
	if isView {
		reach.addText(create, c.conn.Dialect, use.name.Database)
		for i := range reach.uses {
			reach.uses[i].events = use.events
		}
		return nil
	}
	reach.add(readTableSigns(create, c.conn.Dialect, use.events != 0))
	if use.events == 0 {
		return nil
	}
	return c.readBodies(ctx, use, reach, "SELECT action_statement FROM information_schema.triggers "+
		"WHERE event_object_schema = %s AND event_object_table = %s")
}
