package past

import (
	"context"
	"errors"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
	"slices"

	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

var (
	errUnknownKey = errors.New("the values of its primary key are not known")
	errUnplaced   = errors.New("which rows lay in its partitions is not known")
)

// Reshaping is what a change of the definition does to each row.
type Reshaping struct {
	from, to *engine.Table
	// origins has the old place of each column, or -1. Fill is what it gets if it is new, or if its value is in doubt.
	origins []int
	fill    rowvalue.Row
	kept    []bool
	// ghosts are the old places of dropped columns whose values stay.
	ghosts []int
	// zeroes says that odd dates may have become zero.
	zeroes bool
}

// newReshaping takes what to put in a column that is new, or whose conversion is not certain.
func newReshaping(
	from, to *engine.Table, origins []int, fill func(c *engine.Column, added bool) rowvalue.Value,
) *Reshaping {
	r := &Reshaping{from: from, to: to, origins: origins}
	for i, origin := range origins {
		kept, c := origin >= 0 && rowvalue.Keeps(&from.Columns[origin], &to.Columns[i]), &to.Columns[i]
		r.kept, r.fill = append(r.kept, kept), append(r.fill, rowvalue.Value{})
		if !kept {
			r.fill[i] = fill(c, origin < 0)
		}
	}
	return r
}

// doubtDates is for an ALTER TABLE under some settings. If that copies the rows, which the log does not say, it checks
// every date again, and outside strict mode puts a zero for one that it refuses.
func (r *Reshaping) doubtDates(d sqltext.Dialect, doubt func(*engine.Column) rowvalue.Value) {
	refuses := d.Has(sqltext.ModeNoZeroDate|sqltext.ModeNoZeroInDate) || !d.MariaDB && !d.Has(sqltext.ModeInvalidDates)
	r.zeroes = refuses && !d.Has(sqltext.ModeStrict)
	for i := range r.kept {
		if c := &r.to.Columns[i]; r.zeroes && r.kept[i] && rowvalue.HasOddDates(c) && !c.Generated {
			r.kept[i], r.fill[i] = false, doubt(c)
		}
	}
}

// ByName returns the reshaping for another table's columns of the same names. It leaves the others absent, and a
// value whose conversion is not certain unknown.
func ByName(from, to *engine.Table) *Reshaping {
	origins := make([]int, len(to.Columns))
	for i, c := range to.Columns {
		origins[i] = from.ColumnNamed(c.Name)
	}
	return newReshaping(from, to, origins, func(_ *engine.Column, added bool) rowvalue.Value {
		if added {
			return rowvalue.Value{}
		}
		return rowvalue.Value{Kind: rowvalue.Unknown}
	})
}

// Apply returns a row in its new shape, in the memory of another.
func (r *Reshaping) Apply(row, into rowvalue.Row) rowvalue.Row {
	into = append(into[:0], r.fill...)
	for i, origin := range r.origins {
		if r.kept[i] {
			into[i] = row[origin]
		} else if origin >= 0 {
			v, certain := rowvalue.Convert(&r.from.Columns[origin], &r.to.Columns[i], row[origin])
			if certain && (!r.zeroes || !rowvalue.IsOddDate(&r.to.Columns[i], v)) {
				into[i] = v
			}
		}
	}
	into = append(into, row[len(r.from.Columns):]...)
	for _, origin := range r.ghosts {
		into = append(into, row[origin])
	}
	return into
}

// dropped returns the old places of the columns that are gone.
func (r *Reshaping) dropped() (places []int) {
	for i := range r.from.Columns {
		if !slices.Contains(r.origins, i) {
			places = append(places, i)
		}
	}
	return places
}

// converts reports whether a value that stays may have changed.
func (r *Reshaping) converts() bool {
	for i, origin := range r.origins {
		if c := &r.to.Columns[i]; origin >= 0 && !c.Generated && !rowvalue.Widens(&r.from.Columns[origin], c) {
			return true
		}
	}
	return false
}

// keeps reports whether some columns, by their new places, are others unchanged.
func (r *Reshaping) keeps(places, old []int) bool {
	return slices.EqualFunc(places, old, func(now, was int) bool { return r.kept[now] && r.origins[now] == was })
}

func (t *Table) reshape(ctx context.Context, r *Reshaping) error {
	sameKey := r.keeps(r.to.Places(r.to.PrimaryKey), t.key)
	only := t.only
	if only != nil {
		only = newNarrowing(only.key, r.to)
		if only == nil || !sameKey || !r.keeps(only.places, t.only.places) {
			return errNeedsAllRows
		}
	}
	if !sameKey || len(r.ghosts) > 0 {
		if err := t.load(ctx); err != nil {
			return err
		}
	}
	t.define(r.to)
	doubted, unchanged := make([]bool, len(r.origins)), sameKey && len(r.origins) == len(r.from.Columns)
	for i, origin := range r.origins {
		doubted[i] = origin >= 0 && t.doubted[origin] || t.base != nil && r.fill[i].Kind == rowvalue.Unknown
		unchanged = unchanged && origin == i && r.kept[i]
	}
	t.only, t.doubted, t.ghosts = only, doubted, t.ghosts+len(r.ghosts)
	if unchanged {
		return nil
	}
	var buffer rowvalue.Row
	convert := func(row rowvalue.Row) (rowvalue.Row, error) {
		buffer = r.Apply(row, buffer)
		if !sameKey && !buffer.Has(t.key) {
			return nil, errUnknownKey
		}
		return buffer, nil
	}
	t.base = t.base.then(convert)
	return t.rewrite(ctx, convert)
}

// rewrite passes its own rows through a step.
func (t *Table) rewrite(ctx context.Context, next step) error {
	old := t.own
	defer old.Clear()
	t.dropIndexes()
	t.own = t.store.NewSpace()
	var row rowvalue.Row
	for id, value := range old.Each(nil) {
		var kept rowvalue.Row
		if len(value) > 0 {
			var err error
			row = rowvalue.Read(pack.NewReader(value), row)
			if kept, err = next(row); err != nil {
				return err
			}
		}
		if kept != nil {
			t.put(kept)
		} else if t.base != nil && t.key != nil {
			t.own.Set(id, nil)
		}
	}
	return context.Cause(ctx)
}

// filter keeps the rows that lie inside some partitions, or those that lie outside. It fails with doubt.
func (t *Table) filter(ctx context.Context, holds inventory.Placement, inside bool, doubt error) error {
	pick := func(row rowvalue.Row) (rowvalue.Row, error) {
		switch held, certain := holds(row); {
		case !certain:
			return nil, doubt
		case held != inside:
			return nil, nil
		}
		return row, nil
	}
	t.base = t.base.then(pick)
	t.unplaced = t.base != nil
	return t.rewrite(ctx, pick)
}

// twin returns a copy that goes its own way.
func (t *Table) twin() *Table {
	if t.Lost != nil {
		return &Table{Definition: t.Definition, Lost: t.Lost}
	}
	twin := newTable(t.store, t.Definition)
	twin.base, twin.serial, twin.unplaced, twin.ghosts = t.base, t.serial, t.unplaced, t.ghosts
	copy(twin.doubted, t.doubted)
	for id, value := range t.own.Each(nil) {
		twin.own.Set(id, value)
	}
	return twin
}
