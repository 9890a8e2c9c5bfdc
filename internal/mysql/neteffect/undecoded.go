package neteffect

import (
	"slices"

	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Keys are those of a table whose logged images can be merged as they are. Columns go by their numbers.
type Keys struct {
	Primary []int
	// Unique are those in which two rows with different bytes in Primary can collide. That may include itself.
	Unique []UniqueKey
}

// UniqueKey has an Equality for each of its Columns.
type UniqueKey struct {
	Columns  []int
	Equality []Equality
}

// Equality is how an index compares the values of a column.
type Equality uint8

// The equalities.
const (
	ByBytes Equality = iota
	ByCollation
	// Otherwise is for a prefix, and for a float, which has two zeros.
	Otherwise
)

// Undecoded reports whether, beyond Merges, the logged images will do as they are: the server's replay of one update
// does all that a delete and an insert would, and the other way round.
func (t *Table) Undecoded(server sqltext.Dialect) (keys Keys, merges bool) {
	special := func(p IndexPart) bool {
		return p.Type == "FULLTEXT" || p.Type == "VECTOR" || t.ColumnNamed(p.Column) < 0
	}
	if !t.Merges() || t.Partitioned || slices.ContainsFunc(t.Indexes, special) {
		return keys, false
	}
	// Before MySQL 8, an update does not move the counter as the insert that it stands for would.
	updatesCount := server.MariaDB || server.Version >= 80000
	keys.Primary, _ = t.PrimaryKey()
	for i, c := range t.Columns {
		if c.Generated || c.AutoIncrement && (!slices.Contains(keys.Primary, i) || !updatesCount) {
			return keys, false
		}
	}
	for i, part := range t.Indexes {
		if !part.Unique || i > 0 && t.Indexes[i-1].Index == part.Index {
			continue
		}
		key := t.uniqueKey(part.Index)
		if !part.isPrimary() || slices.Max(key.Equality) > ByBytes {
			keys.Unique = append(keys.Unique, key)
		}
	}
	return keys, true
}

func (t *Table) uniqueKey(index string) (key UniqueKey) {
	for _, part := range t.Indexes {
		if part.Index != index {
			continue
		}
		number, equality := t.ColumnNamed(part.Column), ByBytes
		if column := t.Columns[number]; part.Prefix != "" || column.Type == "float" || column.Type == "double" {
			equality = Otherwise
		} else if column.comparesLoosely() {
			equality = ByCollation
		}
		key.Columns, key.Equality = append(key.Columns, number), append(key.Equality, equality)
	}
	return key
}
