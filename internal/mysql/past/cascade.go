package past

import (
	"cmp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// deepestCascade is past InnoDB's own limit, so it only ends a loop that the server did not have.
const deepestCascade = 64

// link is a foreign key that cascades.
type link struct {
	child *tracked
	key   engine.ForeignKey
}

// relink takes the names and the foreign keys as they are at a position.
func (f *fold) relink(at stream.Position) {
	f.byName, f.myISAM = map[change.TableName]*tracked{}, nil
	for _, t := range f.tracked {
		if !t.Dropped {
			f.byName[t.Name] = t
		}
	}
	for _, t := range f.byName {
		t.links = nil
		for _, child := range f.Dictionary.Children(t.Name, at) {
			if below := f.byName[child.Name]; below != nil && cascades(child.Key) {
				t.links = append(t.links, link{below, child.Key})
			}
		}
		if t.known() && t.engine == "myisam" {
			f.myISAM = append(f.myISAM, t)
		}
	}
	for _, t := range f.byName {
		if unshipped := f.source.Unshipped(t.Name); unshipped != nil {
			f.spoilBelow(t, unshipped)
		}
	}
}

// cascade does to a table's children what InnoDB does, once a row has been deleted or updated.
func (f *fold) cascade(t *tracked, c *Change, depth int) error {
	for _, l := range t.links {
		action, places := l.key.OnDelete, c.Definition.Places(l.key.ParentColumns)
		if c.After != nil {
			action = l.key.OnUpdate
		}
		changed := func(i int) bool { return c.After[i].Kind != rowvalue.Absent && c.After[i] != c.Before[i] }
		isNull := func(i int) bool { return c.Before[i].Kind == rowvalue.Null }
		switch {
		case action == engine.Restrict, slices.ContainsFunc(places, isNull),
			places != nil && c.After != nil && !slices.ContainsFunc(places, changed):
		case len(places) != len(l.key.Columns) || !c.Before.Has(places) || depth > deepestCascade:
			f.unseen(l, c, f.inexact("a change of "+t.Name.String()+" was logged without the key that "+
				l.child.Name.String()+" refers to"), map[*tracked]bool{})
		case !l.child.known():
			f.unseen(l, c, nil, map[*tracked]bool{})
		default:
			if err := f.fail(l.child, f.follow(l, action, c, places, depth)); err != nil {
				return err
			}
			if !l.child.known() {
				f.unseen(l, c, nil, map[*tracked]bool{})
			}
		}
	}
	return nil
}

// follow changes the rows that refer to one, which has its key at some places.
func (f *fold) follow(l link, action engine.Action, parent *Change, places []int, depth int) error {
	rows := l.child.rows
	definition, own := rows.Definition, rows.Definition.Places(l.key.Columns)
	if rows.only != nil && parent.After != nil && action == engine.Cascade && overlaps(own, rows.key) {
		return errNeedsAllRows
	}
	doubt := func(what string) error { return f.inexact("a cascade to " + l.child.Name.String() + " " + what) }
	if own == nil {
		return doubt("went through columns that are not known")
	}
	like := make(rowvalue.Row, len(definition.Columns))
	for n, i := range own {
		like[i] = parent.Before[places[n]]
	}
	x, err := rows.indexOn(f.ctx, own, gist)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(own, func(i int) bool { return rows.doubted[i] }) {
		return doubt("went through values that are not known")
	}
	for id, row := range rows.candidates(x, like) {
		if refers, certain := sameKey(definition, own, row, like); !certain {
			return doubt("depends on whether its collation takes two texts for the same")
		} else if !refers {
			continue
		}
		c := Change{
			Transaction: parent.Transaction, Event: parent.Event, Row: parent.Row, Name: l.child.Name,
			Definition: definition, Before: row, Cause: cmp.Or(parent.Cause, parent),
			Follows: parent.After != nil && action == engine.Cascade && (parent.Cause == nil || parent.Follows),
		}
		if parent.After != nil || action == engine.SetNull {
			c.After = slices.Clone(row)
		}
		if c.After == nil && f.revives && mayClear(f.byName[c.Cause.Name], l.child, row) {
			return doubt("is not certain on MySQL 5.7, which can keep a row that one key deletes and another clears")
		}
		for n := 0; n < len(own) && c.After != nil; n++ {
			v, certain := rowvalue.Value{Kind: rowvalue.Null}, true
			if action == engine.Cascade {
				v, certain = carried(parent, places[n], &definition.Columns[own[n]], row[own[n]])
			}
			if !certain {
				return doubt("gave it a value that is not certain")
			}
			c.After[own[n]] = v
		}
		rows.replace(id, row, c.After)
		if err := f.cascade(l.child, &c, depth+1); err != nil {
			return err
		}
		if f.observes(c.Name) {
			if err := f.Observer.Changed(&c); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayClear reports whether a delete from a table may have set a foreign key of some row to NULL.
func mayClear(root, t *tracked, row rowvalue.Row) bool {
	isNull := func(i int) bool { return row[i].Kind == rowvalue.Null }
	reached := []*tracked{root}
	for i := 0; i < len(reached); i++ {
		for _, l := range reached[i].links {
			switch action := l.key.OnDelete; {
			case action == engine.Cascade && !slices.Contains(reached, l.child):
				reached = append(reached, l.child)
			case action == engine.SetNull && l.child == t:
				if !slices.ContainsFunc(t.rows.Definition.Places(l.key.Columns), isNull) {
					return true
				}
			}
		}
	}
	return false
}

// carried returns what a child's column gets from an update of its parent's.
func carried(parent *Change, place int, c *engine.Column, old rowvalue.Value) (_ rowvalue.Value, certain bool) {
	from, v := &parent.Definition.Columns[place], parent.After[place]
	if v.Kind == rowvalue.Absent || v == parent.Before[place] {
		return old, true
	}
	v, certain = rowvalue.Convert(from, c, v)
	return v, certain && v.Certain() && (from.Type != "char" || c.Type == "char") // InnoDB passes a CHAR on padded.
}

func overlaps(a, b []int) bool {
	return slices.ContainsFunc(a, func(i int) bool { return slices.Contains(b, i) })
}

// unseen notes that a change may have gone through a link, to rows that are not known, and on from there. The cause
// is nil if it is whatever has lost the child's rows. The change is nil if it is no logged row.
func (f *fold) unseen(l link, c *Change, why *asof.Inexact, seen map[*tracked]bool) {
	child := l.child
	if seen[child] {
		return
	}
	seen[child] = true
	if child.rows != nil {
		child.rows.Lost = cmp.Or(child.rows.Lost, why, f.inexact("a cascade came through rows that are not known"))
		why = child.rows.Lost
	}
	if c != nil && f.observes(child.Name) {
		f.Observer.Unseen(cmp.Or(c.Cause, c), child.Name, why)
	}
	for _, below := range child.links {
		deletes := l.key.OnDelete == engine.Cascade && (c == nil || c.After == nil)
		referred := func(column string) bool {
			return slices.ContainsFunc(l.key.Columns, func(own string) bool { return strings.EqualFold(own, column) })
		}
		if deletes && below.key.OnDelete != engine.Restrict ||
			below.key.OnUpdate != engine.Restrict && slices.ContainsFunc(below.key.ParentColumns, referred) {
			f.unseen(below, c, why, seen)
		}
	}
}

// spoilBelow is for a table that has changed in a way that is not known.
func (f *fold) spoilBelow(t *tracked, why *asof.Inexact) {
	for _, l := range t.links {
		f.unseen(l, nil, why, map[*tracked]bool{})
	}
}
