package engine

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// Table is one version of a table's definition. It is never modified once the
// dictionary has handed it out, so its address identifies the version.
type Table struct {
	// Columns are in the order of a row image. They include invisible and generated
	// columns, and the row_start and row_end that system versioning implies.
	Columns []Column
	// Hidden is the most columns that the server may have added after Columns for
	// its own use: one per functional key part, one per long unique key.
	Hidden      int
	PrimaryKey  []string
	ForeignKeys []ForeignKey
	// Indexes leaves out the primary key.
	Indexes []Index
	// Versioned says that the server keeps the history of the rows.
	Versioned bool
	// Presumed is the character set that the table took from its database, if it may have taken an
	// earlier one. It stays until a reading of the server settles that.
	Presumed string
}

// Column holds what decoding a value needs.
type Column struct {
	Name string
	// Type is the lower-case base type, with synonyms resolved: tinyint, smallint,
	// mediumint, int, bigint, decimal, float, double, bit, year, date, time, datetime,
	// timestamp, char, varchar, binary, varbinary, tinytext, text, mediumtext, longtext,
	// tinyblob, blob, mediumblob, longblob, enum, set, json, vector, uuid, inet4, inet6,
	// geometry, point and the other spatial types. MariaDB's JSON is longtext.
	Type string
	// Length is the first number after the type, and Scale the second; each is -1 when absent.
	Length, Scale int
	Unsigned      bool
	Zerofill      bool
	// Charset is the server's name for the character set of a text, ENUM or SET
	// column. It is empty when that cannot be known.
	Charset string
	// Collation says how such a column compares. It is no part of what makes a version.
	Collation change.Collation
	// Labels are the members of an ENUM or SET, in UTF-8.
	Labels    []string
	Invisible bool
	Generated bool
	Declared  Declaration
}

// Declaration is what a column's definition says beyond how its values are stored.
type Declaration struct {
	NotNull, Virtual, AutoIncrement bool
	// Stamped says that the server sets it to the time of each update.
	Stamped bool
	Default Default
	// SQL is what follows its name, without keys and place, as written under SQLMode. It is empty once that would
	// no longer give the same column.
	SQL     string
	SQLMode uint64
}

// Default is what a column holds if it is given no value.
type Default struct {
	Kind DefaultKind
	// Literal is a number with its sign, a text in UTF-8, or bytes.
	Literal string
}

// DefaultKind says how a default is written.
type DefaultKind uint8

// The kinds of default.
const (
	NoDefault DefaultKind = iota
	DefaultNull
	DefaultNumber
	DefaultText
	DefaultBytes
	DefaultNow
	// DefaultUnknown is an expression, or depends on a setting.
	DefaultUnknown
)

// Index is one of a table's keys.
type Index struct {
	Name string
	// Kind is UNIQUE, FULLTEXT, SPATIAL, VECTOR or empty.
	Kind  string
	Parts []IndexPart
}

// IndexPart is a column of an index. An expression has no Column.
type IndexPart struct {
	Column     string
	Prefix     int
	Descending bool
}

// ColumnNamed returns the place of a column, in any letter case, or -1.
func (t *Table) ColumnNamed(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Places returns those of some columns, or nil if one is missing.
func (t *Table) Places(names []string) (places []int) {
	for _, name := range names {
		places = append(places, t.ColumnNamed(name))
	}
	if slices.Contains(places, -1) {
		return nil
	}
	return places
}

// ForeignKey is a reference from this table to a parent.
type ForeignKey struct {
	Name          string
	Columns       []string
	Parent        change.TableName
	ParentColumns []string
	// OnDelete and OnUpdate say whether such a change of the parent changes this table.
	OnDelete, OnUpdate Action
}

// Action is what a foreign key does to child rows.
type Action uint8

// The actions of a foreign key.
const (
	Restrict Action = iota
	Cascade
	SetNull
)
