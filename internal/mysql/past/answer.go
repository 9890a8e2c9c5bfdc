package past

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// Answer is one table at one position, with every value certain. The caller must close it.
type Answer struct {
	Name       change.TableName
	Definition *engine.Table
	MariaDB    bool

	state *State
	rows  *Table
	only  *narrowing
	omit  func(key []string, row change.Row) bool
	// shown are the places of its columns.
	shown   []int
	leftOut []string
}

// TableAt answers a question.
func TableAt(ctx context.Context, source asof.Source, q asof.Question) (*Answer, error) {
	request := Request{Until: q.At, Tables: []Want{{Name: q.Table, At: q.At, Rows: true}}, Key: q.Key}
	if q.Derived != nil {
		request.Observer = deriving(q)
	}
	state, err := Fold(ctx, source, request)
	if err != nil {
		return nil, err
	}
	a := &Answer{Name: state.Dictionary.Stored(q.Table), state: state, MariaDB: state.MariaDB}
	if err := a.check(ctx, source.Spell(q.At), q.Key); err != nil {
		return nil, errors.Join(err, state.Close())
	}
	a.omit = q.Omit
	return a, nil
}

// check reads the rows once beforehand if there is any doubt, so that a refusal comes before the first of them.
func (a *Answer) check(ctx context.Context, at string, key *asof.Key) error {
	a.rows = a.state.Table(a.Name)
	if a.rows == nil {
		return refusal.NotFound.Wrap(&asof.Absent{Table: a.Name, At: at})
	}
	if a.rows.Lost != nil {
		return a.rows.Lost
	}
	a.Definition = a.rows.Definition
	if key != nil {
		a.only = newNarrowing(key, a.Definition)
		if a.only == nil || slices.ContainsFunc(a.only.places, a.isVirtual) {
			return refusal.Invalid.Errorf("--key: at %s, %s had no such column, or did not store it; "+
				"`afterimage dictionary show` lists its columns", at, a.Name)
		}
	}
	unknown := make([]bool, len(a.Definition.Columns))
	if a.rows.unplaced || slices.Contains(a.rows.doubted, true) {
		if err := a.Values(ctx, func(row rowvalue.Row) error {
			for i := range unknown {
				if row[i].Kind == rowvalue.Unknown && !a.Definition.Columns[i].Generated {
					return a.state.Why(row[i])
				}
				unknown[i] = unknown[i] || row[i].Kind == rowvalue.Unknown
			}
			return nil
		}); err != nil {
			return err
		}
	}
	for i, c := range a.Definition.Columns {
		if unknown[i] || a.isVirtual(i) {
			a.leftOut = append(a.leftOut, c.Name)
		} else {
			a.shown = append(a.shown, i)
		}
	}
	return nil
}

func (a *Answer) isVirtual(place int) bool { return a.Definition.Columns[place].Declared.Virtual }

// Values visits the rows.
func (a *Answer) Values(ctx context.Context, visit func(rowvalue.Row) error) error {
	if a.omit != nil {
		visit = a.unlessOmitted(visit)
	}
	if a.only == nil {
		return a.rows.Each(ctx, visit)
	}
	return a.rows.Each(ctx, func(row rowvalue.Row) error {
		for _, i := range a.only.places {
			if row[i].Kind == rowvalue.Unknown {
				return a.state.Why(row[i])
			}
		}
		if !a.only.keeps(row) {
			return nil
		}
		return visit(row)
	})
}

// Columns implements asof.Table.
func (a *Answer) Columns() (shown []engine.Column, leftOut []string) {
	for _, i := range a.shown {
		shown = append(shown, a.Definition.Columns[i])
	}
	return shown, a.leftOut
}

// PrimaryKey implements asof.Table.
func (a *Answer) PrimaryKey() []string { return a.Definition.PrimaryKey }

// Default implements asof.Table.
func (a *Answer) Default(column int) (change.Field, bool) {
	c := &a.Definition.Columns[a.shown[column]]
	value, certain := rowvalue.Default(c, time.Time{})
	if !certain {
		return change.Field{}, false
	}
	printer := rowvalue.NewPrinter(a.Definition, a.shown[column])
	return printer.Field(c.Name, value), true
}

// Each implements asof.Table.
func (a *Answer) Each(ctx context.Context, visit func(change.Row) error) error {
	spell := a.speller()
	return a.Values(ctx, func(row rowvalue.Row) error { return visit(spell(row)) })
}

// speller returns what words a row as a record would. Each result holds until the next.
func (a *Answer) speller() func(rowvalue.Row) change.Row {
	fields, printers := make(change.Row, len(a.shown)), make([]rowvalue.Printer, len(a.shown))
	for n, i := range a.shown {
		printers[n] = rowvalue.NewPrinter(a.Definition, i)
	}
	return func(row rowvalue.Row) change.Row {
		for n, i := range a.shown {
			fields[n] = printers[n].Field(a.Definition.Columns[i].Name, row[i])
		}
		return fields
	}
}

func (a *Answer) unlessOmitted(visit func(rowvalue.Row) error) func(rowvalue.Row) error {
	spell := a.speller()
	return func(row rowvalue.Row) error {
		if a.omit(a.Definition.PrimaryKey, spell(row)) {
			return nil
		}
		return visit(row)
	}
}

// Close implements asof.Table.
func (a *Answer) Close() error { return a.state.Close() }

// deriving passes on, as records, what cascades did to the rows of a question.
func deriving(q asof.Question) Observer {
	return Observer{
		Watches: map[change.TableName]bool{q.Table: true},
		Unseen:  func(*Change, change.TableName, *asof.Inexact) {},
		Changed: func(c *Change) error {
			if c.Cause == nil {
				return nil
			}
			only := newNarrowing(q.Key, c.Definition)
			holds := func(row rowvalue.Row) bool { return row != nil && row.Has(only.places) && only.keeps(row) }
			if only == nil || !holds(c.Before) && !holds(c.After) {
				return nil
			}
			return q.Derived(c.Transaction, c.record())
		},
	}
}

// record has only what is particular to the row.
func (c *Change) record() change.Record {
	all := make([]int, len(c.Definition.Columns))
	for i := range all {
		all[i] = i
	}
	r := change.Record{
		Op: change.Delete, Database: c.Name.Database, Table: c.Name.Table, Key: c.Definition.PrimaryKey,
		Before: rowvalue.Fields(c.Definition, all, c.Before), Derived: true,
		Note: "a foreign key did this, when a row of " + c.Cause.Name.String() + " changed",
	}
	if c.After != nil {
		r.Op, r.After = change.Update, rowvalue.Fields(c.Definition, all, c.After)
	}
	return r
}
