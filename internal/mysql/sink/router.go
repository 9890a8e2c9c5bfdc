package sink

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/neteffect"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// router chooses the way for each row event. Under replay, what the server's row applier would get wrong, or could
// not be sent, goes as SQL in the same transaction. At any time, at most one of the two writers has rows unsent.
type router struct {
	path *rowPath
	// replay is nil where all rows go as SQL.
	replay *replay
	sql    *sqlRows
	// onSQL says which of them had the last event.
	onSQL   bool
	keyless keylessRuns
	detours detours
	repeats repeatedDeletes

	// tables is by definition.
	tables map[string]*routedTable
	// inForce holds the maps of the source statement that is being read.
	inForce []routedMap
	// logged is the context of the transaction that is being read.
	logged rowContext
	// plan is nil unless those transactions have one.
	plan *plan
}

type routedMap struct {
	id    uint64
	table *routedTable
}

type routedTable struct {
	name, folded change.TableName
	kept         bool
	// event is the first of its table maps.
	event binlog.Event
	m     binlog.TableMap

	// watched is nil until its indexes are needed.
	watched *watchedTable
	// survey is nil until it is needed. unsurveyed is why there is none.
	survey     *rowsql.Survey
	unsurveyed error
}

func newRouter(ctx context.Context, p *rowPath, replays bool) (_ *router, err error) {
	r := &router{path: p, tables: map[string]*routedTable{}}
	r.keyless.router, r.detours.router, r.repeats.router = r, r, r
	if replays {
		r.replay = newReplay(p)
	}
	r.sql, err = newSQLRows(ctx, p)
	return r, err
}

// announce precedes each batch. No transaction may be open.
func (r *router) announce(ctx context.Context, format *binlog.Format) error {
	if r.replay == nil {
		return nil
	}
	if err := r.replay.announce(ctx, format); err != nil {
		return err
	}
	return r.detours.beforeBatch(ctx)
}

// begin takes the statement that opens a transaction, where the log has one.
func (r *router) begin(ctx context.Context, q *binlog.Query) error {
	if r.replay == nil {
		return nil
	}
	if logged := r.logged.after(q); logged != r.logged && q.Class() != sqltext.Definition {
		r.logged = logged
		if err := r.keyless.releaseAll(ctx); err != nil {
			return err
		}
	}
	return r.replay.begin(ctx, q)
}

// pinpoint gives up speed, so that an error can name the table at fault. SQL that is not merged does so anyway.
func (r *router) pinpoint(on bool) {
	if r.replay != nil {
		r.replay.byTable = on
	}
}

// merge allows it to write only the net effect of changes. The foreign keys must have been loaded.
func (r *router) merge(on bool) {
	r.keyless.keysKnown, r.keyless.passed = on, 0
	r.sql.writer.InOrder = !on || r.replay != nil
}

// forgetDefinitions follows DDL.
func (r *router) forgetDefinitions() {
	clear(r.tables)
	r.detours.forget()
	r.repeats.forget()
	r.sql.writer.ForgetDefinitions()
	if r.replay != nil {
		r.replay.forgetDefinitions()
	}
}

func (r *router) addMap(ctx context.Context, e binlog.Event) error {
	m, err := e.TableMap()
	if err != nil {
		return err
	}
	table := r.tables[string(m.Definition)]
	if table == nil {
		if len(r.tables) > rememberedMaps {
			clear(r.tables)
		}
		table = &routedTable{name: m.Name(), folded: folded(m.Name()), kept: r.path.selection.keeps(m.Name()), event: e}
		table.event.Body = bytes.Clone(e.Body)
		table.m, _ = table.event.TableMap()
		r.tables[string(m.Definition)] = table
	}
	r.inForce = append(r.inForce, routedMap{m.ID, table})
	if r.replay == nil {
		return nil
	}
	return r.replay.addMap(ctx, e)
}

func (r *router) addRows(ctx context.Context, e binlog.Event) error {
	rows, err := e.Rows()
	if err != nil {
		return err
	}
	var table *routedTable
	for _, m := range r.inForce {
		if m.id == rows.TableID {
			table = m.table
		}
	}
	switch {
	case table == nil && !rows.IsPlaceholder():
		return fmt.Errorf("the row event at offset %d has no table map", e.Offset)
	case table == nil || !table.kept || r.plan != nil && r.plan.merged[table.folded] != nil:
	case r.replay != nil && r.replay.creating:
		err = r.sendAsEvent(ctx, table, e)
	case rows.CascadesLogged:
		err = r.repeats.filter(ctx, table, e)
	default:
		err = r.route(ctx, table, e)
	}
	if err != nil || rows.Flags&binlog.StatementEnd == 0 {
		return err
	}
	r.inForce = r.inForce[:0]
	r.repeats.endStatement()
	if r.replay == nil {
		return nil
	}
	return r.replay.endSourceStatement(ctx)
}

func (r *router) route(ctx context.Context, table *routedTable, e binlog.Event) error {
	if r.plan != nil && r.plan.unchecked {
		rows, _ := e.Rows() // It has been read before.
		e.Body = bytes.Clone(e.Body)
		binlog.SetRowsHeader(e.Body, rows.TableID, binlog.WithoutForeignKeys(rows.Flags))
	}
	if held, err := r.keyless.hold(ctx, table, e); held || err != nil {
		return err
	}
	return r.send(ctx, table, e)
}

// send has an event's rows changed one by one.
func (r *router) send(ctx context.Context, table *routedTable, e binlog.Event) error {
	if r.replay == nil {
		return r.sendAsSQL(ctx, table, e)
	}
	cause, err := r.detours.cause(ctx, table, e)
	if err != nil {
		return err
	}
	if cause != "" {
		return r.detours.take(ctx, table, e, cause)
	}
	if r.path.conn.Dialect.MariaDB || rowimage.KindOf(e.Type) == rowimage.Insert {
		return r.sendAsEvent(ctx, table, e)
	}
	// Without a key, MySQL looks for all of an event's rows in one pass. It changes them as it finds them, and
	// misses one that the event changes twice.
	pieces := []binlog.Event{e}
	survey, err := r.surveyKeyless(ctx, table)
	if survey != nil {
		pieces, err = survey.Untangle(e)
	}
	if dbconn.Transient(err) {
		return err
	}
	for _, piece := range pieces {
		if err := r.sendAsEvent(ctx, table, piece); err != nil {
			return err
		}
	}
	return nil
}

func (r *router) sendAsEvent(ctx context.Context, table *routedTable, e binlog.Event) error {
	if err := r.turnTo(ctx, false); err != nil {
		return err
	}
	return r.replay.addRows(ctx, e, table.event)
}

func (r *router) sendAsSQL(ctx context.Context, table *routedTable, e binlog.Event) error {
	if err := r.turnTo(ctx, true); err != nil {
		return err
	}
	return r.sql.write(ctx, table.m, e)
}

// turnTo sends what the other writer has gathered.
func (r *router) turnTo(ctx context.Context, sql bool) error {
	if r.replay == nil || sql == r.onSQL {
		return nil
	}
	err := r.flushWriter(ctx)
	r.onSQL = sql
	return err
}

// flushWriter asks both, so that no commit can pass the rows of either.
func (r *router) flushWriter(ctx context.Context) error {
	if err := r.sql.writer.Flush(ctx); err != nil || r.replay == nil {
		return asRowsError(err)
	}
	return r.replay.flush(ctx)
}

func (r *router) flush(ctx context.Context) error {
	if err := r.keyless.releaseAll(ctx); err != nil {
		return err
	}
	return r.flushWriter(ctx)
}

// discard forgets what has not been sent.
func (r *router) discard() {
	r.inForce = r.inForce[:0]
	r.keyless.discard()
	r.repeats.endStatement()
	r.sql.writer.Discard()
	if r.replay != nil {
		r.replay.discard()
	}
}

// hasIndex reports whether a table has an index part that passes a test. A standby that will not say has none.
func (r *router) hasIndex(ctx context.Context, table *routedTable, test func(neteffect.IndexPart) bool) (bool, error) {
	if table.watched == nil {
		watched, err := r.path.recheck.watch(ctx, table.name)
		if dbconn.Transient(err) {
			return false, err
		}
		if err != nil {
			watched, table.unsurveyed = &watchedTable{name: table.name}, err
		}
		table.watched = watched
	}
	return slices.ContainsFunc(table.watched.indexes, test), nil
}

func isPrimary(part neteffect.IndexPart) bool { return part.Index == "PRIMARY" }

// surveyOf returns nil for a table that SQL could not write.
func (r *router) surveyOf(ctx context.Context, table *routedTable) (*rowsql.Survey, error) {
	if table.survey != nil || table.unsurveyed != nil || r.path.temporaries.hides(table.name) {
		return table.survey, nil //nolint:nilerr // It matters only if the table has to go as SQL.
	}
	survey, err := r.sql.writer.Survey(ctx, table.m, table.event.Format.MariaDB)
	if dbconn.Transient(err) {
		return nil, err
	}
	table.survey, table.unsurveyed = survey, err
	return survey, nil
}

// surveyKeyless returns nil for a table with a key too.
func (r *router) surveyKeyless(ctx context.Context, table *routedTable) (*rowsql.Survey, error) {
	if keyed, err := r.hasIndex(ctx, table, isPrimary); keyed || err != nil {
		return nil, err
	}
	survey, err := r.surveyOf(ctx, table)
	if survey == nil || !survey.Keyless() {
		return nil, err
	}
	return survey, nil
}
