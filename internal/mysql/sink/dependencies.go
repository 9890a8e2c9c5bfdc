package sink

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// dependencies knows the source's views, triggers and routines, through which a statement gets at tables that it does
// not name.
type dependencies struct {
	*target
	leftOut *leftOut
	// upTo is how far it has followed the log. It is zero until it is first needed.
	upTo     stream.Position
	views    map[change.TableName]sqltext.Program
	triggers map[change.TableName]triggerProgram
	routines map[routineName]sqltext.Program
	provider providerTables
}

type triggerProgram struct {
	on   change.TableName
	at   sqltext.Events
	body sqltext.Program
}

// routineName is folded, as servers ignore the case of these.
type routineName struct {
	kind string
	name change.TableName
}

// track takes in a DDL statement.
func (deps *dependencies) track(text string, d sqltext.Dialect, database string) {
	summary := sqltext.Summarize(text, d, database)
	if summary.Class != sqltext.Definition || summary.Temporary {
		return
	}
	drops := summary.Verb == "DROP"
	switch object := summary.Object; {
	case object == "VIEW" && !drops && len(summary.Tables) > 0:
		deps.views[summary.Tables[0]] = sqltext.ReadProgram(text, d, database)
	case object == "TRIGGER":
		trigger, at, body := sqltext.ReadTrigger(text, d, summary.Database)
		name := change.TableName{Database: summary.Database, Table: trigger}
		delete(deps.triggers, name)
		if len(summary.Tables) > 0 {
			deps.triggers[name] = triggerProgram{summary.Tables[0], at, body}
		}
	case (object == "PROCEDURE" || object == "FUNCTION") && summary.Verb != "ALTER":
		name := routineName{object, folded(change.TableName{Database: summary.Database, Table: summary.Routine})}
		delete(deps.routines, name)
		if !drops {
			deps.routines[name] = sqltext.ReadProgram(text, d, summary.Database)
		}
	case drops && object == "DATABASE":
		deps.drop(func(name change.TableName) bool { return name.Database == summary.Database })
	case drops && (object == "TABLE" || object == "VIEW"):
		deps.drop(func(name change.TableName) bool { return slices.Contains(summary.Tables, name) })
	}
	for _, rename := range summary.Renames {
		deps.rename(rename)
	}
}

func (deps *dependencies) drop(gone func(change.TableName) bool) {
	maps.DeleteFunc(deps.views, func(name change.TableName, _ sqltext.Program) bool { return gone(name) })
	maps.DeleteFunc(deps.triggers, func(_ change.TableName, t triggerProgram) bool { return gone(t.on) })
}

func (deps *dependencies) rename(rename sqltext.Rename) {
	if view, isView := deps.views[rename.From]; isView {
		delete(deps.views, rename.From)
		deps.views[rename.To] = view
	}
	for name, t := range deps.triggers {
		if t.on == rename.From {
			deps.triggers[name] = triggerProgram{rename.To, t.at, t.body}
		}
	}
}

// trace returns the tables that a statement may write, and those that it may read for the sake of kept ones.
func (deps *dependencies) trace(
	statement sqltext.Program, keeps func(change.TableName) bool,
) (written, read []change.TableName) {
	type write struct {
		table  change.TableName
		events sqltext.Events
	}
	changed, viewed, called := map[write]bool{}, map[change.TableName]bool{}, map[routineName]bool{}
	for open := []sqltext.Program{statement}; len(open) > 0; open = open[1:] {
		for _, call := range open[0].Calls {
			if isProviders(call) {
				read = append(read, call) // Its body is not known.
			}
			for _, name := range []routineName{{"FUNCTION", folded(call)}, {"PROCEDURE", folded(call)}} {
				if body, known := deps.routines[name]; known && !called[name] {
					called[name], open = true, append(open, body)
				}
			}
		}
		for _, step := range open[0].Steps {
			if len(step.Written) == 0 || slices.ContainsFunc(step.Written, keeps) {
				read = append(read, step.Tables...)
			}
			for _, table := range step.Tables {
				if view, isView := deps.views[table]; isView && !viewed[table] {
					viewed[table], open = true, append(open, view)
				}
			}
			for _, table := range step.Written {
				if key := (write{table, step.Events}); !changed[key] {
					changed[key], open = true, append(open, deps.setOffBy(table, step.Events)...)
					if _, isView := deps.views[table]; !isView {
						written = append(written, table)
					}
				}
			}
		}
	}
	return written, read
}

// setOffBy returns what a change to a table or a view leads to.
func (deps *dependencies) setOffBy(table change.TableName, events sqltext.Events) (programs []sqltext.Program) {
	for _, query := range deps.views[table].Steps {
		query.Written, query.Events = query.Tables, events
		programs = append(programs, sqltext.Program{Steps: []sqltext.Step{query}})
	}
	for _, t := range deps.triggers {
		if t.on == table && t.at&events != 0 {
			programs = append(programs, t.body)
		}
	}
	return programs
}

// check refuses a statement that a view, trigger or routine carries across a partial standby's filter.
func (deps *dependencies) check(ctx context.Context, q *binlog.Query, runs bool, at stream.Position) error {
	if deps.selection.tables.KeepsAll() || !changesStandby(q) || q.Class() != sqltext.Data && !q.Summary().Selects {
		return nil
	}
	if err := deps.learn(ctx, at); err != nil {
		return err
	}
	if len(deps.views)+len(deps.triggers)+len(deps.routines) == 0 {
		return nil
	}
	const remedy = "keep both tables or set binlog_format = ROW on the source"
	keeps := func(table change.TableName) bool {
		return deps.selection.keeps(table) || deps.selection.remote.has(table) && deps.selection.admits(table)
	}
	written, read := deps.trace(sqltext.ReadProgram(q.Text, q.Dialect, q.Database), keeps)
	if i := slices.IndexFunc(written, keeps); !runs && i >= 0 {
		cause := fmt.Sprintf("%s leaves it out, but a view, trigger or routine carries its change to %s, which is kept",
			deps.selection.flags(), written[i])
		return &statementError{q, deps.selection.crossing(cause, "make that change by hand, and "+remedy,
			slices.DeleteFunc(slices.Clone(q.Summary().Tables), keeps)...)}
	}
	left := slices.DeleteFunc(read, keeps)
	if runs && len(left) > 0 {
		cause := fmt.Sprintf("a view, trigger or routine has it read %s, which %s leaves out", listTables(left),
			deps.selection.flags())
		return &statementError{q, deps.selection.crossing(cause, "make its change by hand, and "+remedy, left...)}
	}
	return deps.leftOut.note(ctx, slices.DeleteFunc(written, keeps)...)
}

// learn follows the log's DDL up to a position.
func (deps *dependencies) learn(ctx context.Context, at stream.Position) error {
	if deps.upTo.IsZero() {
		if err := deps.start(ctx, at); err != nil {
			return err
		}
	}
	reader := binlog.NewSpanReader(deps.Queue) // The session's own is in the middle of a transaction.
	defer reader.Close()
	if !deps.upTo.Before(at) {
		return nil
	}
	read := func(txn stream.Transaction) ([]engine.Statement, error) { return decode.DDL(reader, txn) }
	err := deps.Queue.EachDDL(deps.upTo, at, read, func(txn stream.Transaction, statements []engine.Statement) error {
		for _, s := range statements {
			deps.track(s.Text, sqltext.Dialect(s.Dialect), s.Database)
		}
		deps.upTo = txn.End()
		return nil
	})
	if err == nil {
		deps.upTo = at
	}
	return err
}

// start learns of what is older than the log: from a snapshot, or else from what the standby has of it.
func (deps *dependencies) start(ctx context.Context, at stream.Position) error {
	deps.views, deps.triggers = map[change.TableName]sqltext.Program{}, map[change.TableName]triggerProgram{}
	deps.routines = map[routineName]sqltext.Program{}
	catalog, from, err := deps.Catalog(at)
	if err != nil {
		return err
	}
	if catalog != nil {
		for _, o := range catalog.Objects {
			dialect := catalog.Server
			if strings.Contains(o.SQLMode, "ANSI_QUOTES") {
				dialect.SQLMode = sqltext.ModeANSIQuotes
			}
			deps.track(charset.Readable(o.Charset, o.Create), dialect, o.Name.Database)
		}
		deps.upTo = from
		return nil
	}
	quoted := func(column string) string { return "CONCAT('`', REPLACE(" + column + ", '`', '``'), '`')" }
	for _, list := range []struct{ database, words, view string }{
		{"table_schema", "'VIEW', " + quoted("table_name") + ", 'AS', view_definition", "views"},
		{"routine_schema", "routine_type, " + quoted("routine_name") + ", '()', routine_definition", "routines"},
		{"trigger_schema", "'TRIGGER', " + quoted("trigger_name") + ", action_timing, event_manipulation, 'ON', " +
			quoted("event_object_table") + ", 'FOR EACH ROW', action_statement", "triggers"},
	} {
		objects, err := deps.aux.rows(ctx,
			fmt.Sprintf("SELECT %s, CONCAT_WS(' ', 'CREATE', %s) FROM information_schema.%s "+
				"WHERE %[1]s NOT IN ('sys', 'mysql')", list.database, list.words, list.view))
		if err != nil {
			return err
		}
		for _, o := range objects {
			deps.track(o[1], deps.conn.Dialect, o[0])
		}
	}
	deps.upTo = deps.Archive.State().Start()
	return nil
}
