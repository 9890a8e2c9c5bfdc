package trail

import (
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// RowKeys holds the keys of a filter against rows that are in no record. It is for one goroutine.
type RowKeys struct {
	keys  keys
	table *engine.Table
}

// RowKeys returns nil if the filter has no keys.
func (f Filter) RowKeys() *RowKeys {
	if len(f.keys) == 0 {
		return nil
	}
	k := &RowKeys{}
	k.keys = f.keys.withTypes(func(_ change.Record, column string) (string, change.Collation) {
		c := k.table.Columns[k.table.ColumnNamed(column)]
		return c.Type, c.Collation
	})
	return k
}

// Typed returns the columns, with the values as they were given.
func (k *RowKeys) Typed() (typed change.Row) {
	for _, key := range k.keys {
		typed = append(typed, change.Field{Name: key.column, Value: key.value})
	}
	return typed
}

// Renamed gives the columns other names, and returns k.
func (k *RowKeys) Renamed(name func(column string) string) *RowKeys {
	for i := range k.keys {
		k.keys[i].column = name(k.keys[i].column)
	}
	return k
}

// Hold reports whether all hold for some columns of a table's row.
func (k *RowKeys) Hold(table *engine.Table, row change.Row) bool {
	k.table = table
	return k.keys.heldBy(change.Record{}, row)
}

// ByEachKey returns a filter for each of its keys alone.
func (f Filter) ByEachKey() (filters []Filter) {
	for i := range f.keys {
		one := f
		one.keys = f.keys[i : i+1]
		filters = append(filters, one)
	}
	return filters
}

// OnlyCascades returns the filter for the changes that may have cascaded to its tables, whatever their keys.
func (f Filter) OnlyCascades() Filter {
	f.keys, f.causes, f.onlyCascades = nil, nil, true
	return f
}

// AnyRow returns the filter without its tables and keys.
func (f Filter) AnyRow() Filter {
	f.tables, f.keys, f.causes = tableFilter{}, nil, nil
	return f
}

// Tables returns those that the filter names.
func (f Filter) Tables() change.Selection { return change.Selection{Include: f.tables.patterns} }
