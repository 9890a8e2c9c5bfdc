package erasure

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// Target is the row that has been asked for.
type Target struct {
	Table change.TableName
	// Definition is the newest in which Key names a row.
	Definition *engine.Table
	// Key has the columns as that spells and orders them, and the values as they were typed.
	Key change.Row
}

func (t Target) columns() (names []string) {
	for _, field := range t.Key {
		names = append(names, field.Name)
	}
	return names
}

// NewTarget refuses a key that is not the table's primary key, since that could stand for any number of rows. The
// dictionaries come newest first.
func NewTarget(table change.TableName, typed change.Row, dictionaries []engine.Dictionary) (Target, error) {
	var newest *engine.Table
	for _, d := range dictionaries {
		for _, v := range d.Versions(table) {
			if v.Table == nil {
				continue
			}
			if newest == nil {
				newest = v.Table
			}
			if key := keyOf(v.Table, typed); key != nil && (len(v.Table.PrimaryKey) > 0 || v.Table == newest) {
				return Target{Table: table, Definition: v.Table, Key: key}, nil
			}
		}
	}
	if newest == nil {
		return Target{}, refusal.Conflict.Errorf("the definition of %s is not known, so no row can be found by its "+
			"key; `afterimage dictionary show` says why", table)
	}
	for _, field := range typed {
		if newest.ColumnNamed(field.Name) < 0 {
			return Target{}, refusal.Invalid.Errorf("--key: %s has no column %q; `afterimage dictionary show` "+
				"lists its columns", table, field.Name)
		}
	}
	if len(newest.PrimaryKey) == 0 {
		return Target{}, refusal.Invalid.Errorf("--key: give each column only once")
	}
	return Target{}, refusal.Invalid.Errorf("--key: name the row by its primary key, as %s; "+
		"`afterimage audit search` finds that by any other column", "--key "+
		strings.Join(newest.PrimaryKey, "=VALUE --key ")+"=VALUE")
}

// keyOf returns nil unless some fields are just a table's primary key. Without one, any of its columns will do.
func keyOf(table *engine.Table, typed change.Row) (key change.Row) {
	for _, c := range table.Columns {
		inKey := len(table.PrimaryKey) == 0 || slices.Contains(table.PrimaryKey, c.Name)
		if field, given := fieldIn(c.Name, typed); given && inKey {
			field.Name = c.Name
			key = append(key, field)
		}
	}
	if len(key) != len(typed) || len(key) < len(table.PrimaryKey) {
		return nil
	}
	slices.SortStableFunc(key, func(a, b change.Field) int {
		return slices.Index(table.PrimaryKey, a.Name) - slices.Index(table.PrimaryKey, b.Name)
	})
	return key
}

// Era is a part of the log with a dictionary of its own.
type Era struct {
	engine.Dictionary
	archive.Stretch
}

// Tables returns each name under which an era may have the row: its table's through all renames, and those of the
// copies that online schema changes have begun.
func (t Target) Tables(era Era, isCopy func(name, of change.TableName) bool) []archive.ErasedTable {
	w := &tableWalk{Target: t, era: era, seen: map[string]bool{}}
	w.take(t.Table, era.Stretch)
	for name := range era.Known() {
		if slices.ContainsFunc(w.found, func(of archive.ErasedTable) bool { return isCopy(name, of.Name) }) {
			w.take(name, era.Stretch)
		}
	}
	var tables []archive.ErasedTable
	for _, table := range w.found {
		if table.Name != t.Table && slices.ContainsFunc(w.found, func(of archive.ErasedTable) bool {
			return isCopy(table.Name, of.Name)
		}) {
			tables = append(tables, w.copies(table)...)
		} else {
			tables = append(tables, table)
		}
	}
	return tables
}

// copies returns each that has had a working name in some stretch.
func (w *tableWalk) copies(named archive.ErasedTable) (all []archive.ErasedTable) {
	named.Copy = true
	for _, v := range w.versions(named.Name) {
		switch {
		case v.Since.Before(named.From) || !v.Since.Before(named.To):
		case v.Exists && named.Created.IsZero():
			named.Created = v.Since
		case !v.Exists && v.Since != named.From:
			gone := named
			gone.To, named.From, named.Created = v.Since, v.Since, stream.Position{}
			all = append(all, gone)
		}
	}
	return append(all, named)
}

// mayCopy reports whether a table is a copy that may get a row under a key that it had for a while. A tool may apply a
// change to its copy long after that was made.
func mayCopy(table *archive.ErasedTable, had archive.Stretch, at stream.Position) bool {
	return table.Copy && !at.Before(had.From) && table.Created.Before(had.To)
}

// tableWalk follows a table through its renames, both ways.
type tableWalk struct {
	Target
	era   Era
	seen  map[string]bool
	found []archive.ErasedTable
}

// versions returns those of just one name, oldest first.
func (w *tableWalk) versions(name change.TableName) []engine.Version {
	versions := slices.DeleteFunc(w.era.Versions(name), func(v engine.Version) bool { return v.Name != name })
	slices.Reverse(versions)
	return versions
}

// take adds what had a name in some stretch, and what that came from and became.
func (w *tableWalk) take(name change.TableName, s archive.Stretch) {
	id := fmt.Sprint(name, s)
	if w.seen[id] {
		return
	}
	w.seen[id] = true
	versions := slices.DeleteFunc(w.versions(name), func(v engine.Version) bool {
		return s != w.era.Stretch && (v.Since.Before(s.From) || s.To.Before(v.Since))
	})
	for _, v := range versions {
		w.addKeys(name, v.Table, s)
	}
	w.add(archive.ErasedTable{Name: name, Columns: w.numbered(), Stretch: s})
	var none change.TableName
	for _, v := range versions {
		if v.RenamedFrom != none && (v.Since != s.To || s.To == w.era.To) {
			w.take(v.RenamedFrom, w.tenure(v.RenamedFrom, v.Since, true))
		}
		// A table that gives its name to another in one statement leaves no version that says so.
		if v.Since != s.From && (v.RenamedTo != none || v.RenamedFrom != none) {
			w.takeSuccessor(name, v.Since)
		}
	}
}

func (w *tableWalk) takeSuccessor(former change.TableName, at stream.Position) {
	for name := range w.era.Known() {
		if slices.ContainsFunc(w.versions(name), func(v engine.Version) bool {
			return v.Since == at && v.RenamedFrom == former
		}) {
			w.take(name, w.tenure(name, at, false))
		}
	}
}

// tenure returns for how long one table had a name: up to a rename, or from that on.
func (w *tableWalk) tenure(name change.TableName, renamed stream.Position, before bool) archive.Stretch {
	s, existed := w.era.Stretch, false
	if before {
		s.To = renamed
	} else {
		s.From = renamed
	}
	for _, v := range w.versions(name) {
		another := v.RenamedFrom != change.TableName{} || v.Exists != existed
		existed = v.Exists
		switch {
		case before && another && v.Since.Before(renamed) && !v.Inherited:
			s.From = v.Since
			if v.RenamedFrom == (change.TableName{}) { // CREATE .. SELECT has its rows before its end.
				s.From = w.lastGone(name, v.Since)
			}
		case !before && another && renamed.Before(v.Since):
			s.To = v.Since
			return s
		}
	}
	return s
}

// lastGone returns from when on a name was free, before a position.
func (w *tableWalk) lastGone(name change.TableName, before stream.Position) stream.Position {
	gone := w.era.From
	for _, v := range w.versions(name) {
		if v.Since.Before(before) && !v.Exists {
			gone = v.Since
		} else if v.Since.Before(before) {
			gone = before
		}
	}
	return gone
}

// addKeys takes the primary key for the same columns under other names, if the table lacks them.
func (w *tableWalk) addKeys(name change.TableName, definition *engine.Table, s archive.Stretch) {
	switch columns := w.columns(); {
	case definition == nil, definition.Places(columns) != nil:
		w.add(archive.ErasedTable{Name: name, Columns: columns, Stretch: s})
	case len(definition.PrimaryKey) == len(columns):
		w.add(archive.ErasedTable{Name: name, Columns: definition.PrimaryKey, Stretch: s})
	}
}

// numbered returns the key's columns as a record has them whose definition is not known.
func (w *tableWalk) numbered() (names []string) {
	for _, place := range w.Definition.Places(w.columns()) {
		names = append(names, "@"+strconv.Itoa(place+1))
	}
	return names
}

func (w *tableWalk) add(table archive.ErasedTable) {
	if !slices.ContainsFunc(w.found, func(other archive.ErasedTable) bool {
		return other.Name == table.Name && slices.Equal(other.Columns, table.Columns) &&
			!table.From.Before(other.From) && !other.To.Before(table.To)
	}) {
		w.found = append(w.found, table)
	}
}
