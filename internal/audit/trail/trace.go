package trail

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// mostLegs bounds the work for a column that is no key, and so stands for many rows.
const mostLegs = 2000

// mark orders the records of a trail.
type mark string

const firstMark, lastMark mark = "", "\xff"

func (h Hit) mark() mark {
	return mark(binary.BigEndian.AppendUint32(slices.Clip(h.chunk), uint32(h.index)))
}

// leg is a part of a row's life under one table name and one key, between two marks that both count.
type leg struct {
	table    string
	keys     keys
	from, to mark
}

func (l leg) filter() Filter {
	patterns, _ := change.ParsePatterns([]string{l.table}) // It is a name with a dot, in UTF-8.
	return Filter{tables: tableFilter{patterns: patterns}, keys: l.keys, within: span{to: End}}
}

// endedBy reports whether a statement did away with all rows of the leg's table.
func (l leg) endedBy(hit Hit, sql engine.SQL) bool {
	return hit.Op == change.DDL && l.from <= hit.mark() && hit.mark() <= l.to &&
		destroys(sql.Head(hit.SQL), hit.Record, l.table)
}

func (l leg) holds(hit Hit) bool {
	return hit.IsRow() && l.keys.match(hit.Record) && subjectOf(hit.Record) == l.table &&
		l.from <= hit.mark() && hit.mark() <= l.to
}

func subjectOf(r change.Record) string { return r.Database + "." + r.Table }

// crossing returns the key that a change took the row from, or to. Either is nil if the
// row has not come or gone, and empty if it came from nothing or went to nothing.
func (l leg) crossing(r change.Record) (cameFrom, wentTo keys) {
	before, after := l.keys.fieldsIn(r.Before, nil), l.keys.fieldsIn(r.After, r.Before)
	had, has := l.keys.heldBy(r, before), l.keys.heldBy(r, after)
	switch {
	case r.Op == change.Insert:
		return keys{}, nil
	case r.Op == change.Delete:
		return nil, keys{}
	case had == has || len(before) < len(l.keys):
		return nil, nil
	case had:
		return nil, exactly(after)
	}
	return exactly(before), nil
}

// ColumnRenames returns the new name of each column that a statement renames, by its old one.
type ColumnRenames func(statement string) map[string]string

// move is what one statement did to the names of one table and its columns, over all its steps.
type move struct {
	at       mark
	from, to string
	columns  map[string]string
}

func movesOf(hit Hit, renames ColumnRenames) (moves []move) {
	for _, step := range hit.Renames {
		if i := slices.IndexFunc(moves, func(m move) bool { return m.to == step.From.String() }); i >= 0 {
			moves[i].to = step.To.String()
		} else {
			moves = append(moves, move{at: hit.mark(), from: step.From.String(), to: step.To.String()})
		}
	}
	if columns := renames(hit.SQL); len(columns) > 0 && len(moves) > 0 {
		moves[0].columns = columns
	} else if len(columns) > 0 {
		moves = append(moves, move{hit.mark(), subjectOf(hit.Record), subjectOf(hit.Record), columns})
	}
	return moves
}

// onward returns the leg that follows the move, and whether that takes a row with some keys anywhere.
func (m move) onward(table string, keys keys) (leg, bool) {
	next := leg{m.to, slices.Clone(keys), m.at, lastMark}
	for from, to := range m.columns {
		rename(next.keys, keys, from, to)
	}
	return next, m.from == table && (m.to != table || !slices.EqualFunc(keys, next.keys, sameColumn))
}

// backward is onward for the leg that precedes the move.
func (m move) backward(table string, keys keys) (leg, bool) {
	earlier := leg{m.from, slices.Clone(keys), firstMark, m.at}
	for from, to := range m.columns {
		rename(earlier.keys, keys, to, from)
	}
	return earlier, m.to == table && (m.from != table || !slices.EqualFunc(keys, earlier.keys, sameColumn))
}

func rename(into, keys keys, from, to string) {
	for i, key := range keys {
		if key.isOn(from) {
			into[i].column = to
		}
	}
}

var definitions = Filter{query: Query{Ops: []string{string(change.DDL)}}, within: span{to: End}}

// tracer finds the legs of a row's life.
type tracer struct {
	ctx     context.Context
	view    *View
	moves   []move
	legs    []leg
	crossed map[mark]bool // the renames that the row has been through
	begun   map[string]bool
}

// History returns the changes of the row that had, at any time, the filter's keys in the table
// DB.TABLE. It follows the row through changes of those keys, and through renames of its table
// and of their columns, which it returns too, as it does a statement that dropped or emptied the
// table, and an ancestor's change that cascaded to the row. The rest of the filter narrows what is returned.
func (v *View) History(ctx context.Context, table string, filter Filter, references References) Records {
	sql := filter.tables.sql
	return recordsOf(func(visit func(Hit) error) error {
		t := &tracer{ctx: ctx, view: v, crossed: map[mark]bool{}, begun: map[string]bool{}}
		if err := t.trace(leg{table, filter.keys, firstMark, lastMark}, sql.RenamedColumns); err != nil {
			return err
		}
		filters, cascaded := []Filter{definitions}, map[mark]bool{}
		for _, l := range t.legs {
			rows := l.filter()
			finder := cascadeFinder{
				ctx: ctx, view: v, references: references, types: filter.keys[0].types, children: rows.tables,
			}
			found, err := finder.causesOf(rows, l.from, l.to, 0)
			if err != nil {
				return err
			}
			filters = append(filters, rows)
			for _, c := range found {
				filters, cascaded[c.at] = append(filters, c.row.filter()), true
			}
		}
		spans, err := v.plan(filters...)
		if err != nil {
			return err
		}
		filter = filter.AnyRow()
		var last change.Record
		return v.scan(ctx, spans, func(hit Hit) error {
			belongs, exists := hit.Op == change.DDL && t.crossed[hit.mark()], last.IsRow() && last.Op != change.Delete
			switch {
			case slices.ContainsFunc(t.legs, func(l leg) bool { return l.holds(hit) }):
				belongs, last = true, hit.Record
			case exists && slices.ContainsFunc(t.legs, func(l leg) bool { return l.endedBy(hit, sql) }):
				belongs, last = true, change.Record{}
			case exists && cascaded[hit.mark()]:
				belongs = true
				if hit.Op == change.Delete {
					last = change.Record{}
				}
			}
			if belongs && filter.MatchesAt(hit.Record, hit.Group.Place()) {
				return visit(hit)
			}
			return nil
		})
	})
}

func (t *tracer) trace(seed leg, renames ColumnRenames) error {
	if err := t.view.Visit(t.ctx, definitions, func(hit Hit) error {
		t.moves = append(t.moves, movesOf(hit, renames)...)
		return nil
	}); err != nil {
		return err
	}
	t.legs = []leg{seed}
	err := t.each(seed, func(hit Hit) error {
		cameFrom, wentTo := seed.crossing(hit.Record)
		if err := t.back(leg{seed.table, cameFrom, firstMark, hit.mark()}); err != nil {
			return err
		}
		return t.forth(leg{seed.table, wentTo, hit.mark(), lastMark})
	})
	for _, m := range t.moves {
		if earlier, moved := m.backward(seed.table, seed.keys); moved && err == nil {
			t.crossed[m.at], err = true, t.back(earlier)
		} else if next, moved := m.onward(seed.table, seed.keys); moved && err == nil {
			t.crossed[m.at], err = true, t.forth(next)
		}
	}
	return err
}

// each visits the changes that lie strictly inside a leg.
func (t *tracer) each(l leg, visit func(Hit) error) error {
	return unlessEnough(t.view.Visit(t.ctx, l.filter(), func(hit Hit) error {
		if at := hit.mark(); l.holds(hit) && at != l.from && at != l.to {
			return visit(hit)
		}
		return nil
	}))
}

// begin reports whether a leg is still to be followed.
func (t *tracer) begin(l leg) (bool, error) {
	id := fmt.Sprintf("%#v", l)
	if len(l.keys) == 0 || t.begun[id] {
		return false, nil
	}
	t.begun[id] = true
	if len(t.begun) > mostLegs {
		return false, fmt.Errorf("the row has over %d changes of its key or its table's name; "+
			"give the columns of its primary key with --key", mostLegs)
	}
	return true, nil
}

// forth finds where a leg ends, and follows the row on from there.
func (t *tracer) forth(l leg) error {
	if isNew, err := t.begin(l); !isNew {
		return err
	}
	var next leg
	for _, m := range t.moves {
		if after, moved := m.onward(l.table, l.keys); moved && m.at > l.from {
			l.to, next = m.at, after
			break
		}
	}
	last := l.from
	err := t.each(l, func(hit Hit) error {
		switch cameFrom, wentTo := l.crossing(hit.Record); {
		case cameFrom != nil: // It is another row, so this one had gone without a record.
			l.to, next = last, leg{}
		case wentTo != nil:
			l.to, next = hit.mark(), leg{l.table, wentTo, hit.mark(), lastMark}
		default:
			last = hit.mark()
			return nil
		}
		return ErrEnough
	})
	t.legs = append(t.legs, l)
	if err != nil {
		return err
	}
	t.noteRename(l, next, l.to)
	return t.forth(next)
}

// back finds where a leg begins, and follows the row back from there.
func (t *tracer) back(l leg) error {
	if isNew, err := t.begin(l); !isNew {
		return err
	}
	var earlier leg
	for _, m := range t.moves {
		if before, moved := m.backward(l.table, l.keys); moved && m.at < l.to {
			l.from, earlier = m.at, before
		}
	}
	err := t.each(l, func(hit Hit) error {
		if cameFrom, wentTo := l.crossing(hit.Record); cameFrom != nil {
			l.from, earlier = hit.mark(), leg{l.table, cameFrom, firstMark, hit.mark()}
		} else if wentTo != nil { // That was another row.
			l.from, earlier = hit.mark()+"\x00", leg{}
		}
		return nil
	})
	t.legs = append(t.legs, l)
	if err != nil {
		return err
	}
	t.noteRename(l, earlier, l.from)
	return t.back(earlier)
}

func (t *tracer) noteRename(l, neighbour leg, at mark) {
	if len(neighbour.keys) > 0 &&
		(neighbour.table != l.table || !slices.EqualFunc(neighbour.keys, l.keys, sameColumn)) {
		t.crossed[at] = true
	}
}
