package past

import (
	"errors"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// errNeedsAllRows means that the rows with a key cannot be known without the others.
var errNeedsAllRows = errors.New("other rows bear on those with the key")

// narrowing picks the rows with a key.
type narrowing struct {
	key        *asof.Key
	definition *engine.Table
	places     []int
	printers   []rowvalue.Printer
	// typed is in the order of places, which is the primary key's as far as they are in that.
	typed change.Row
	// primary says that all its columns are in the primary key, and unique that they are all of it.
	primary, unique bool
	buffer          change.Row
}

// newNarrowing returns nil if the table lacks a column.
func newNarrowing(key *asof.Key, t *engine.Table) *narrowing {
	n := &narrowing{key: key, definition: t, typed: slices.Clone(key.Typed), primary: true}
	rank := func(f change.Field) int {
		return slices.IndexFunc(t.PrimaryKey, func(name string) bool { return strings.EqualFold(name, f.Name) })
	}
	slices.SortStableFunc(n.typed, func(a, b change.Field) int { return rank(a) - rank(b) })
	for _, field := range n.typed {
		place := t.ColumnNamed(field.Name)
		if place < 0 {
			return nil
		}
		n.places, n.printers = append(n.places, place), append(n.printers, rowvalue.NewPrinter(t, place))
		n.primary = n.primary && rank(field) >= 0
	}
	n.unique = n.primary && len(slices.Compact(slices.Clone(n.places))) == len(t.PrimaryKey)
	return n
}

// fields holds until the next call.
func (n *narrowing) fields(row rowvalue.Row) change.Row {
	n.buffer = n.buffer[:0]
	for i, place := range n.places {
		n.buffer = append(n.buffer, n.printers[i].Field(n.definition.Columns[place].Name, row[place]))
	}
	return n.buffer
}

// keeps takes a row that has those columns. A nil narrowing keeps all.
func (n *narrowing) keeps(row rowvalue.Row) bool {
	return n == nil || n.key.Holds(n.definition, n.fields(row))
}
