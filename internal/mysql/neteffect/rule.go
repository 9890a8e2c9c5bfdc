package neteffect

import (
	"slices"
	"strings"
)

// Table is what the rule needs to know of one.
type Table struct {
	// Ordinary says that it is in InnoDB, and is no sequence and not system-versioned.
	Ordinary bool
	// Overlaps says that a key is WITHOUT OVERLAPS.
	Overlaps bool
	// Partitioned counts only for Undecoded, as does a column's AutoIncrement.
	Partitioned bool
	Columns     []Column
	Indexes     []IndexPart
}

// Column is one of a Table's.
type Column struct {
	Name, Type, Charset              string
	Generated, Stored, AutoIncrement bool
}

// IndexPart is one column of one index.
type IndexPart struct {
	Index, Type, Column string
	Unique              bool
	// Prefix is the length of the part that is indexed. It is empty for the whole value.
	Prefix string
}

func (p IndexPart) isPrimary() bool { return p.Index == "PRIMARY" }

// PrimaryKey returns the numbers of its columns. It reports false if one of those is not in the Table.
func (t *Table) PrimaryKey() (key []int, ok bool) {
	for _, part := range t.Indexes {
		if !part.isPrimary() {
			continue
		}
		i := t.ColumnNamed(part.Column)
		if i < 0 {
			return nil, false
		}
		key = append(key, i)
	}
	return key, true
}

// ColumnNamed returns a column's number, or -1.
func (t *Table) ColumnNamed(name string) int {
	if i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Merges reports whether each key may get just its last image, provided that all deletes go first
// and an update goes as a delete and an insert. No row can then collide with one that was gone by its time.
func (t *Table) Merges() bool {
	key, _ := t.PrimaryKey()
	return t.Ordinary && len(key) > 0 && !slices.ContainsFunc(t.Columns, func(c Column) bool { return c.Stored })
}

// MergesInAnyOrder reports whether, besides, two rows collide only if their keys are the very same.
func (t *Table) MergesInAnyOrder() bool {
	collides := func(p IndexPart) bool { return p.Unique && (!p.isPrimary() || p.Prefix != "") }
	key, _ := t.PrimaryKey()
	return t.Merges() && !t.Overlaps && !slices.ContainsFunc(t.Indexes, collides) &&
		!slices.ContainsFunc(key, func(i int) bool { return t.Columns[i].Generated || t.Columns[i].comparesLoosely() })
}

func (c Column) comparesLoosely() bool {
	text := c.Type == "char" || c.Type == "varchar" || strings.HasSuffix(c.Type, "text")
	return text && c.Charset != "binary" || c.Type == "float" || c.Type == "double"
}
