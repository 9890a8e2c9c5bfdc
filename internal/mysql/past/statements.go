package past

import (
	"cmp"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Loss is something that DDL has destroyed.
type Loss struct {
	inventory.Effect
	// At is the end of its transaction.
	At     stream.Position
	Engine string
	// Rows are those that are gone, in the shape that the table has had last. For dropped columns they are the
	// table's own, each followed by its values of those.
	Rows *Table
	// Columns are the places of the dropped ones in Before. Ghost counts the values of others that come before theirs.
	Before  *engine.Table
	Columns []int
	Ghost   int
	// Converted says that values may have been rounded or cut, which nothing brings back.
	Converted bool
	// Zeroes says that odd dates in the other columns may have become zero.
	Zeroes bool
	// Numbered is the greatest value that the table's AUTO_INCREMENT is known to have given out.
	Numbered uint64
}

// Query implements decode.Visitor.
func (f *fold) Query(q *binlog.Query) error {
	switch q.Class() {
	case sqltext.Data:
		f.spoilWritten(q, true)
	case sqltext.Definition:
		if q.Summary().Selects {
			f.spoilWritten(q, false)
		}
		s := inventory.StatementOf(q, f.txn.End())
		effects := f.Inventory.Apply(s)
		for _, e := range effects {
			if err := f.take(s, e); err != nil {
				return err
			}
		}
		if len(effects) > 0 {
			f.relink(f.txn.End())
		}
	default:
	}
	return nil
}

// spoilWritten takes a statement whose rows the log lacks. One that has been logged because it writes may write
// anywhere, unless something says where.
func (f *fold) spoilWritten(q *binlog.Query, writes bool) {
	text, dialect := q.Readable()
	program := sqltext.ReadProgram(text, dialect, q.Database)
	reached := f.Inventory.Reach(&program)
	for name, t := range f.byName {
		events, written := reached[name]
		if !written && (len(reached) > 0 || !writes) {
			continue
		}
		why := f.inexact("a change of " + name.String() + " was logged as a statement, without its rows")
		f.spoil(t, why.Cause)
		if events != sqltext.Inserts && q.Session.Options&binlog.OptionNoForeignKeyChecks == 0 {
			f.spoilBelow(t, why)
		}
	}
}

func (f *fold) take(s inventory.Statement, e inventory.Effect) error {
	at := f.txn.End()
	var loss *Loss
	if whole := f.survey.salvage[at]; !whole.IsZero() {
		loss = &Loss{Effect: e, At: whole, Engine: f.Dictionary.Describe(e.Name, f.txn.Begin).Engine}
		defer func() {
			if loss.Rows != nil || loss.Database != nil {
				f.Losses = append(f.Losses, loss)
			}
		}()
	}
	if e.Kind == inventory.Created {
		return f.begin(e.Table, at)
	}
	if e.Kind == inventory.Truncated && f.Observer.Truncated != nil && f.observes(e.Name) {
		f.Observer.Truncated(f.txn, e.Name)
	}
	t := f.tracked[e.Table]
	if t != nil && loss != nil {
		loss.Numbered = max(t.numbered, t.Numbered())
	}
	if t == nil || t.rows == nil {
		if loss != nil && e.Table != nil && e.Kind != inventory.Renamed {
			loss.Rows = &Table{Lost: f.inexact(e.Name.String() + " was in neither the snapshot nor the log")}
		}
		return nil
	}
	switch e.Kind {
	case inventory.Dropped:
		if loss != nil {
			loss.Rows = t.rows
		}
	case inventory.Truncated:
		return f.truncate(t, loss)
	case inventory.Altered:
		return f.alter(t, s, loss)
	case inventory.Renamed:
		t.rows.Lost = cmp.Or(t.rows.Lost, f.source.Unshipped(t.Name))
	case inventory.PartitionsEmptied:
		return f.emptyPartitions(t, e, loss)
	case inventory.Repaired:
		if t.engine != "innodb" && t.engine != "" {
			f.spoil(t, "REPAIR TABLE may have changed the rows of "+t.Name.String())
		}
	default:
		if loss != nil {
			loss.Rows = &Table{Lost: f.inexact(e.Cause)}
		}
		if e.Kind == inventory.Spoiled || t.known() && !t.rows.isEmpty() {
			f.spoil(t, t.Name.String()+": "+e.Cause)
		}
	}
	return nil
}

func (f *fold) truncate(t *tracked, loss *Loss) error {
	if loss != nil {
		loss.Rows, t.lost = t.rows, append(t.lost, t.rows)
	} else if t.known() {
		t.rows.clear()
		return nil
	}
	return f.empty(t, f.txn.End())
}

func (f *fold) emptyPartitions(t *tracked, e inventory.Effect, loss *Loss) error {
	var holds inventory.Placement
	doubt := f.inexact(t.Name.String() + ": " + errUnplaced.Error())
	if t.known() {
		holds = e.Partitioning.Holding(e.Partitions, t.rows.Definition)
	}
	if holds == nil && t.known() && !t.rows.isEmpty() {
		t.rows.Lost = doubt
	}
	if loss != nil {
		loss.Rows = t.rows.twin()
		t.lost = append(t.lost, loss.Rows)
		if holds != nil {
			if err := f.failRows(t.Name, loss.Rows, loss.Rows.filter(f.ctx, holds, true, doubt)); err != nil {
				return err
			}
		}
	}
	if holds == nil {
		return nil
	}
	return f.fail(t, t.rows.filter(f.ctx, holds, false, doubt))
}

func (f *fold) alter(t *tracked, s inventory.Statement, loss *Loss) error {
	described := f.Dictionary.Describe(t.Name, f.txn.End())
	before := t.rows.Definition
	admitted := f.admits(t, described)
	if loss != nil && !t.known() {
		loss.Rows, loss.Converted = t.rows, true
	}
	if !admitted || before == nil {
		for _, rows := range t.lost {
			rows.Lost = cmp.Or(rows.Lost, t.rows.Lost)
		}
		t.rows.Definition = described.Table
		return nil
	}
	r := newReshaping(before, described.Table, dictionary.Origins(s.Logged, before, described.Table),
		func(c *engine.Column, added bool) rowvalue.Value { return f.fill(t.Name, c, added, s) })
	r.doubtDates(sqltext.Dialect(s.Logged.Dialect), func(c *engine.Column) rowvalue.Value {
		return f.unknown("a date in " + c.Name + " is not certain, as ALTER TABLE outside strict mode may zero one " +
			"that does not exist")
	})
	for _, rows := range t.lost {
		if rows.Lost == nil {
			if err := f.failRows(t.Name, rows, rows.reshape(f.ctx, r)); err != nil {
				return err
			}
		}
	}
	if !t.known() {
		t.rows.Definition = described.Table
		return nil
	}
	if dropped := r.dropped(); loss != nil && (len(dropped) > 0 || r.converts()) {
		loss.Rows, loss.Before, loss.Columns, loss.Converted = t.rows, before, dropped, r.converts()
		loss.Ghost, loss.Zeroes = t.rows.ghosts, r.zeroes
		haunted := *r
		haunted.ghosts, r = dropped, &haunted
	}
	return f.fail(t, t.rows.reshape(f.ctx, r))
}

// fill returns the value of a column that has been added, or of one whose conversion is not certain.
func (f *fold) fill(table change.TableName, c *engine.Column, added bool, s inventory.Statement) rowvalue.Value {
	if !added {
		return f.unknown(fmt.Sprintf("ALTER TABLE converted the column %s of %s, and may have changed its values",
			c.Name, table))
	}
	if v, certain := rowvalue.Default(c, s.Now); certain {
		return v
	}
	return f.unknown(fmt.Sprintf("ALTER TABLE added the column %s to %s, with values that the log lacks",
		c.Name, table))
}
