package engine

import (
	"iter"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// SQL reads the text of statements as records have it, which is without the settings of their sessions.
type SQL interface {
	// Head returns what a statement does, and to what kind of object.
	Head(sql string) Head
	// Harm returns what DDL may have done to data.
	Harm(sql string) Harm
	// DefinesDatabase reports whether DDL is about a database as a whole.
	DefinesDatabase(sql string) bool
	// RenamedColumns returns the new name of each column that a statement renames, by its old one.
	RenamedColumns(sql string) map[string]string
	// TableNames yields, in lower case, every name in a statement that could be a table's.
	TableNames(sql string) iter.Seq[change.TableName]
	// Literals yields the value of each string and number in a statement.
	Literals(sql string) iter.Seq[string]
	// HideLiterals puts a text in the place of every value in a statement, and drops its comments.
	HideLiterals(sql, with string) string
	// HideInDDL is HideLiterals for DDL, which it changes only if it has to.
	HideInDDL(sql, with string, hidden HiddenNames) string
}

// Head is the beginning of a statement that defines something.
type Head struct {
	// Verb and Object are in upper case and singular, as in DROP and DATABASE.
	Verb, Object         string
	OrReplace, Temporary bool
}

// HiddenNames says which literals of some DDL may be masked values.
type HiddenNames struct {
	// InTable is asked for the names in a table's definition. A clause with one that passes loses its literals.
	InTable func(name string) bool
	// Elsewhere hides those in the definition of anything but a table, an index or a database.
	Elsewhere bool
}

// Harm is what DDL may have done to data.
type Harm int

// The harms, from the least.
const (
	Harmless Harm = iota
	// AltersTable has changed a definition, and left the rows.
	AltersTable
	// CutsTable may have taken rows or values from the first table that it names.
	CutsTable
	DropsTables
	DropsDatabase
)

// Destroys reports whether rows or values may be gone.
func (h Harm) Destroys() bool { return h >= CutsTable }
