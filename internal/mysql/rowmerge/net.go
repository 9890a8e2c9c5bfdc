// Package rowmerge reduces a batch's row events for one table to their net effect, without decoding a value, and says
// which of its rows need not wait for earlier batches.
//
// Invariant: two changes to one row keep their order, because a row's key has the same bytes in both. Whether the
// values of two rows collide in a unique key is only estimated. A wrong estimate makes the server refuse a row or wait
// for a lock, and never gives another result.
package rowmerge

import (
	"bytes"
	"slices"

	"github.com/afterimage-db/afterimage/internal/mysql/neteffect"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
)

// mostRows bounds a Net's memory, as a row can be far smaller than what is kept about it.
const mostRows, bytesPerRow = 250_000, 160

// mostRoom bounds the rows that a Net makes room for at once, as its first may be far shorter than the others.
const mostRoom = 1 << 16

// Table is what a Net must know of one.
type Table struct {
	Cutter *rowimage.Cutter
	Keys   neteffect.Keys
	// Cascading are the columns whose update changes the rows of a child table.
	Cascading []int
}

// Net is the effect of a run of changes: a row that changes many times changes once.
type Net struct {
	*Table
	rows  []row
	byKey map[string]int
	// lowest and highest are the ends of its keys.
	lowest, highest string
	// size is about how many bytes of images it is to get.
	size int
	// released has the unique values that some row has given up.
	released values
	// Cascades says that an update has changed one of the Cascading columns.
	Cascades bool

	before, after rowimage.RawRow
	key           []byte
}

type row struct {
	neteffect.Row[[]byte]
	key string
	// strayed says that it has given up a unique value, if only for a while.
	strayed bool
}

// New returns a Net without rows, which makes room for events of some size.
func New(table *Table, size int) *Net { return &Net{Table: table, size: size, released: values{}} }

// Add takes an event's body, as Layout.Decode does, and keeps it. If it returns false, the Net is of no use: an image
// is not whole, a change cannot follow the one before, or there are too many rows.
func (n *Net) Add(kind rowimage.Kind, body []byte) bool {
	images, ok := n.Cutter.Images(kind, body)
	for ok && len(images) > 0 {
		if kind != rowimage.Insert {
			images, ok = n.Cutter.Cut(images, &n.before)
		}
		if ok && kind != rowimage.Delete {
			images, ok = n.Cutter.Cut(images, &n.after)
		}
		switch {
		case !ok:
		case kind == rowimage.Insert:
			ok = n.insert()
		case kind == rowimage.Delete:
			ok = n.remove()
		default:
			ok = n.update()
		}
	}
	return ok
}

func (n *Net) insert() bool {
	return n.merge(&n.after, row{Row: neteffect.Row[[]byte]{Last: n.after.Bytes}})
}

func (n *Net) remove() bool {
	for i := range n.Keys.Unique {
		n.released.add(n.Keys.Unique, i, &n.before)
	}
	gone := neteffect.Row[[]byte]{First: n.before.Bytes, Existed: true, Gone: true}
	return n.merge(&n.before, row{Row: gone, strayed: len(n.Keys.Unique) > 0})
}

func (n *Net) update() bool {
	n.Cascades = n.Cascades || n.differIn(n.Cascading)
	if n.differIn(n.Keys.Primary) {
		return n.remove() && n.insert()
	}
	change := row{Row: neteffect.Row[[]byte]{First: n.before.Bytes, Last: n.after.Bytes, Existed: true}}
	for i, key := range n.Keys.Unique {
		if n.differIn(key.Columns) {
			n.released.add(n.Keys.Unique, i, &n.before)
			change.strayed = true
		}
	}
	return n.merge(&n.before, change)
}

// differIn compares before and after.
func (n *Net) differIn(columns []int) bool {
	return slices.ContainsFunc(columns, func(i int) bool {
		was, is := n.before.Values[i], n.after.Values[i]
		return (was == nil) != (is == nil) || !bytes.Equal(was, is)
	})
}

func (n *Net) merge(image *rowimage.RawRow, change row) bool {
	n.key = n.Cutter.AppendKey(n.key[:0], image, n.Keys.Primary)
	if i, known := n.byKey[string(n.key)]; known {
		n.rows[i].strayed = n.rows[i].strayed || change.strayed
		return n.rows[i].Merge(change.Row)
	}
	change.key = string(n.key)
	if n.byKey == nil {
		rows := min(n.size/(len(change.First)+len(change.Last)), mostRoom)
		n.byKey, n.rows, n.lowest = make(map[string]int, rows), make([]row, 0, rows), change.key
	}
	n.lowest, n.highest = min(n.lowest, change.key), max(n.highest, change.key)
	n.byKey[change.key], n.rows = len(n.rows), append(n.rows, change)
	return len(n.rows) <= mostRows
}

// Memory is about how many bytes it takes, beside the events.
func (n *Net) Memory() int { return bytesPerRow * cap(n.rows) }

func (n *Net) has(key string) bool {
	if key < n.lowest || key > n.highest { // As it is where rows are added in the order of their keys.
		return false
	}
	_, found := n.byKey[key]
	return found
}
