package trail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// The log lacks the rows that a foreign key deletes or changes. A child's last record says which parent it had,
// so that parent's record stands for it.

// mostParents bounds the look-ups for a key that stands for many rows, and deepestCascade is InnoDB's limit.
const mostParents, deepestCascade = 200, 15

// Reference is a foreign key through which a change of the parent can change the child.
type Reference struct {
	Parent                 change.TableName
	Columns, ParentColumns []string
	// Follows says that the child keeps its parent when that gets another key.
	Follows bool
}

// References returns those that a record's table had.
type References func(r change.Record) []Reference

// parent is a row, for as long as a child referred to it.
type parent struct {
	leg
	follows bool
}

func (p parent) isSameRow(other parent) bool {
	return p.table == other.table && slices.EqualFunc(p.keys, other.keys, func(a, b key) bool {
		return sameColumn(a, b) && a.value == b.value
	})
}

// cause is a parent's record that took its row from a key, or to one.
type cause struct {
	row     leg
	at      mark
	place   Place
	deletes bool
}

// cascadeFinder finds the causes for rows of some tables.
type cascadeFinder struct {
	ctx        context.Context
	view       *View
	references References
	types      ColumnTypes
	children   tableFilter
	lookups    int
}

func (c *cascadeFinder) reachesChild(hit Hit) bool {
	return slices.ContainsFunc(hit.Cascades, c.children.has)
}

// parentsOf returns the rows that a record leaves its row referring to.
func (c *cascadeFinder) parentsOf(hit Hit) (parents []parent) {
	for _, reference := range c.references(hit.Record) {
		var columns keys
		for _, column := range reference.Columns {
			columns = append(columns, key{column: column})
		}
		fields := columns.fieldsIn(hit.After, hit.Before)
		namesNone := func(field change.Field) bool {
			return field.Null || hit.Erased == change.ErasedRow || slices.Contains(hit.Masked, field.Name)
		}
		if len(fields) == len(reference.ParentColumns) && !slices.ContainsFunc(fields, namesNone) {
			for i := range fields {
				fields[i].Name = reference.ParentColumns[i]
			}
			row := leg{reference.Parent.String(), exactly(fields).withTypes(c.types), hit.mark(), lastMark}
			parents = append(parents, parent{row, reference.Follows})
		}
	}
	return parents
}

// identityOf tells a table's rows apart, as far as it has a key.
func identityOf(hit Hit, images ...change.Row) string {
	id := subjectOf(hit.Record)
	for _, column := range hit.Key {
		for _, image := range images {
			if field, has := image.Get(column); has {
				id += fmt.Sprintf(" %q", field.Value)
				break
			}
		}
	}
	return id
}

// parents returns those that the filter's rows have had, up to a mark.
func (c *cascadeFinder) parents(rows Filter, to mark) (all []parent, err error) {
	present := map[string][]parent{}
	err = c.view.Visit(c.ctx, rows, func(hit Hit) error {
		if hit.mark() > to || len(all)+len(present) >= mostParents {
			return ErrEnough
		}
		id := identityOf(hit, hit.Before, hit.After)
		had, has := present[id], c.parentsOf(hit)
		delete(present, id)
		switch {
		case hit.Op == change.Delete || !rows.keys.heldBy(hit.Record, rows.keys.fieldsIn(hit.After, hit.Before)):
			has = nil
		case hit.Op == change.Update && len(hit.Before) <= len(hit.Key) && len(has) == 0: // A minimal image.
			has = had
		}
		for _, p := range had {
			if i := slices.IndexFunc(has, p.isSameRow); i >= 0 {
				has[i].from = p.from
			} else {
				p.to = hit.mark()
				all = append(all, p)
			}
		}
		if len(has) > 0 {
			present[identityOf(hit, hit.After, hit.Before)] = has
		}
		return nil
	})
	for _, id := range slices.Sorted(maps.Keys(present)) {
		all = append(all, present[id]...)
	}
	return all, unlessEnough(err)
}

// causesOf returns what changes of their parents, and of those rows' parents, did to some rows between two marks.
func (c *cascadeFinder) causesOf(rows Filter, from, to mark, depth int) (all []cause, err error) {
	parents, err := c.parents(rows, to)
	for _, p := range parents {
		p.from, p.to = max(p.from, from), min(p.to, to)
		if p.from >= p.to || err != nil {
			continue
		}
		var found []cause
		found, err = c.track(p, depth)
		// Whichever row was deleted first took the child with it.
		slices.SortFunc(found, func(a, b cause) int { return cmp.Compare(a.at, b.at) })
		if i := slices.IndexFunc(found, func(c cause) bool { return c.deletes }); i >= 0 {
			found = found[:i+1]
		}
		all = append(all, found...)
	}
	return all, err
}

// track goes with a parent through the changes of its key.
func (c *cascadeFinder) track(p parent, depth int) (found []cause, err error) {
	for len(p.keys) > 0 && c.lookups < mostParents && depth < deepestCascade && err == nil {
		c.lookups++
		row, next := p.leg, leg{}
		err = unlessEnough(c.view.Visit(c.ctx, row.filter(), func(hit Hit) error {
			_, wentTo := row.crossing(hit.Record)
			if !row.holds(hit) || hit.mark() == row.from || wentTo == nil {
				return nil
			}
			if c.reachesChild(hit) {
				found = append(found, cause{row, hit.mark(), hit.Group.Place(), hit.Op == change.Delete})
			}
			if p.follows {
				next = leg{row.table, wentTo.withTypes(c.types), hit.mark(), row.to}
			}
			row.to = hit.mark()
			return ErrEnough
		}))
		above, failure := c.causesOf(row.filter(), row.from, row.to, depth+1)
		found, err, p.leg = append(found, above...), errors.Join(err, failure), next
	}
	return found, err
}

// causesByValue is for keys on a foreign key's own columns, which name the parent with no record of the child.
func (c *cascadeFinder) causesByValue(child change.Record, wanted keys) (found []cause, err error) {
	for _, reference := range c.references(child) {
		row := leg{reference.Parent.String(), slices.Clone(wanted), firstMark, lastMark}
		for i, column := range reference.Columns[:min(len(reference.Columns), len(reference.ParentColumns))] {
			rename(row.keys, wanted, column, reference.ParentColumns[i])
		}
		if slices.ContainsFunc(wanted, func(k key) bool { return !slices.ContainsFunc(reference.Columns, k.isOn) }) {
			continue
		}
		if err == nil {
			err = c.view.Visit(c.ctx, row.filter(), func(hit Hit) error {
				cameFrom, wentTo := row.crossing(hit.Record)
				if row.holds(hit) && c.reachesChild(hit) && (wentTo != nil || cameFrom != nil && reference.Follows) {
					found = append(found, cause{row, hit.mark(), hit.Group.Place(), hit.Op == change.Delete})
				}
				return nil
			})
		}
	}
	return found, err
}

// causes are those for a filter's keys. They are looked for once, and only if a cascade lies in the way of a search.
type causes struct {
	finder cascadeFinder
	found  map[Place][]leg
}

// Cascading returns the filter whose keys also match a parent's change that may have reached such a row.
func (v *View) Cascading(ctx context.Context, f Filter, references References) Filter {
	if len(f.keys) > 0 && len(f.tables.patterns) > 0 {
		f.causes = &causes{finder: cascadeFinder{
			ctx: ctx, view: v, references: references, types: f.keys[0].types, children: f.tables,
		}}
	}
	return f
}

// load takes the children that the index says a cascade has reached.
func (c *causes) load(f Filter, children []change.TableName) error {
	if c.found != nil || len(children) == 0 {
		return nil
	}
	finder, anyRow := &c.finder, f.OnlyCascades()
	var first change.Record
	if err := finder.view.Visit(finder.ctx, anyRow, func(hit Hit) error {
		first = hit.Record
		return ErrEnough
	}); !errors.Is(err, ErrEnough) {
		return err
	}
	all, err := finder.causesOf(Filter{tables: f.tables, keys: f.keys, within: span{to: End}}, firstMark, lastMark, 0)
	for _, child := range children {
		first.Database, first.Table = child.Database, child.Table
		more, failure := finder.causesByValue(first, f.keys)
		all, err = append(all, more...), errors.Join(err, failure)
	}
	if err == nil {
		c.found = map[Place][]leg{}
		for _, one := range all {
			c.found[one.place] = append(c.found[one.place], one.row)
		}
	}
	return err
}

func (c *causes) has(r change.Record, at Place) bool {
	return c != nil && len(r.Cascades) > 0 && slices.ContainsFunc(c.found[at], func(row leg) bool {
		return subjectOf(r) == row.table && row.keys.match(r)
	})
}

func unlessEnough(err error) error {
	if errors.Is(err, ErrEnough) {
		return nil
	}
	return err
}
