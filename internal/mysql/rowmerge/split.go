package rowmerge

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/neteffect"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
)

// Ahead is what the batches that commit before this one, and have yet to, do to the table.
type Ahead struct {
	Nets []*Net
	// Unknown says that one changes rows which no Net has.
	Unknown bool
	// Wary holds back each row that takes or gives up a unique value. A server may lock its neighbors in that index.
	Wary bool
}

// Split returns the changes that can be written while those ahead are, and those that must wait for their commit.
func (n *Net) Split(ahead Ahead) (early, late *Changes) {
	early, late = &Changes{cutter: n.Cutter}, &Changes{cutter: n.Cutter}
	passing := slices.ContainsFunc(n.rows, func(r row) bool { return r.Effect() == neteffect.InsertAndDelete })
	for i := range n.rows {
		r := &n.rows[i]
		takes := n.takesValue(r, passing)
		retakes := takes && n.released.mayHave(n.Keys.Unique, &n.after)
		waits := ahead.Unknown || retakes || ahead.Wary && (takes || r.strayed) ||
			slices.ContainsFunc(ahead.Nets, func(other *Net) bool {
				return other.has(r.key) || takes && other.released.mayHave(n.Keys.Unique, &n.after)
			})
		if waits {
			late.add(r, retakes)
		} else {
			early.add(r, false)
		}
	}
	return early, late
}

// takesValue reports whether a row may need a unique value to be free, and then leaves its last image in after.
// One that ends as it began must still make way if there are passing rows, which came and went.
func (n *Net) takesValue(r *row, passing bool) bool {
	effect := r.Effect()
	if len(n.Keys.Unique) == 0 || effect == neteffect.Delete || effect == neteffect.Update && !r.strayed {
		return false
	}
	n.Cutter.Cut(r.Last, &n.after)
	if effect != neteffect.Update || passing {
		return true
	}
	n.Cutter.Cut(r.First, &n.before)
	return slices.ContainsFunc(n.Keys.Unique, func(key neteffect.UniqueKey) bool { return n.differIn(key.Columns) })
}

// Changes are some of a Net's rows. Written in the order of its fields, none collides with another.
type Changes struct {
	cutter                             *rowimage.Cutter
	deletes, updates, passing, inserts []*row
	size                               int64
}

// add makes a delete and an insert of an update that retakes a value, since two rows may have swapped theirs.
func (c *Changes) add(r *row, retakes bool) {
	c.size += int64(len(r.First) + len(r.Last))
	switch effect := r.Effect(); {
	case effect == neteffect.Update && retakes:
		c.deletes, c.inserts = append(c.deletes, r), append(c.inserts, r)
	case effect == neteffect.Update:
		c.updates = append(c.updates, r)
	case effect == neteffect.Delete:
		c.deletes = append(c.deletes, r)
	case effect == neteffect.Insert:
		c.inserts = append(c.inserts, r)
	default:
		c.passing = append(c.passing, r)
	}
}

// Events visits the bodies of the events that make the changes, with rows in key order, so that each page is read once.
// A body holds until the next, and is larger than limit only if it has a single row. It does not change the Net.
func (c *Changes) Events(limit int, visit func(kind rowimage.Kind, body []byte) error) (err error) {
	var body []byte
	var current rowimage.Kind
	add := func(kind rowimage.Kind, before, after []byte) {
		if len(body) > 0 && (kind != current || len(body)+len(before)+len(after) > limit) {
			if err == nil {
				err = visit(current, body)
			}
			body = body[:0]
		}
		if len(body) == 0 {
			body, current = c.cutter.AppendHeader(body, kind), kind
		}
		body = append(append(body, before...), after...)
	}
	for _, r := range inKeyOrder(c.deletes) {
		add(rowimage.Delete, r.First, nil)
	}
	for _, r := range inKeyOrder(c.updates) {
		add(rowimage.Update, r.First, r.Last)
	}
	for _, r := range inKeyOrder(c.passing) {
		add(rowimage.Insert, nil, r.Last)
		add(rowimage.Delete, r.Last, nil)
	}
	for _, r := range inKeyOrder(c.inserts) {
		add(rowimage.Insert, nil, r.Last)
	}
	if err != nil || len(body) == 0 {
		return err
	}
	return visit(current, body)
}

// Size counts the bytes of their images.
func (c *Changes) Size() int64 { return c.size }

func inKeyOrder(rows []*row) []*row {
	slices.SortFunc(rows, func(a, b *row) int { return strings.Compare(a.key, b.key) })
	return rows
}
