package dictionary

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// maxKeyParts is the most parts, and so the most expressions, that a MySQL index has.
const maxKeyParts = 16

// lossless reports whether the columns after the statement determine those before it.
func (a *alteration) lossless() bool {
	uncertain := func(r renaming) bool { return r.conditional }
	return len(a.drops) == 0 && a.convertTo == "" && !a.dropsVersioning &&
		!slices.ContainsFunc(a.renames, uncertain) &&
		!slices.ContainsFunc(a.columns, func(c columnClause) bool { return c.old != "" || c.conditional })
}

// revert returns the definition that the statement found, given the one that it left,
// or nil if that cannot be proved. It must be lossless. A key that it dropped stays unknown.
func (a *alteration) revert(after *definition) *definition {
	def := after.clone()
	a.revertKeys(def)
	var names []renaming
	for _, c := range a.columns {
		names = append(names, renaming{from: c.Name})
	}
	names = append(names, reversed(a.renames)...)
	def.columns = def.columns[:0]
	for _, c := range after.columns {
		c.Name = renamed(names, c.Name)
		if len(a.defaults) > 0 {
			c.Declared.Default, c.Declared.SQL = engine.Default{Kind: engine.DefaultUnknown}, ""
		}
		if c.Name != "" {
			def.columns = append(def.columns, c)
		}
	}
	missing := func(r renaming) bool { return findColumn(after.columns, r.from) < 0 }
	if len(def.columns) == 0 || slices.ContainsFunc(names, missing) {
		return nil // Something was done that the log does not show.
	}
	def.renameColumns(names)
	def.versioned = def.versioned && !a.addsVersioning
	if a.charset != "" {
		def.charset = ""
	}
	if a.charset+a.collate != "" {
		def.collation = 0
	}
	if a.engine != "" {
		def.engine = ""
	}
	return def
}

func reversed(list []renaming) (back []renaming) {
	for _, r := range list {
		back = append(back, renaming{from: r.to, to: r.from})
	}
	return back
}

func (a *alteration) revertKeys(def *definition) {
	// An index without a name is left in place, which can only overstate what is hidden.
	for _, key := range a.keys {
		if key.name == primary {
			def.primaryKey = nil
		} else if i := def.findIndex(key.name); i >= 0 && !key.conditional {
			def.indexes = slices.Delete(def.indexes, i, i+1)
		}
	}
	for i := range def.indexes {
		def.indexes[i].name = renamed(reversed(a.keyRenames), def.indexes[i].name)
	}
	for _, name := range slices.Concat(a.droppedKeys, a.droppedConstraints) {
		switch {
		case strings.EqualFold(name, primary):
		case a.dialect.MariaDB:
			def.indexes = append(def.indexes, index{name: name, unique: true, hidden: 1})
		case a.dialect.MySQLSince(80013):
			def.indexes = append(def.indexes, index{name: name, unique: true, hidden: maxKeyParts})
		}
	}
	for _, key := range a.foreignKeys {
		i := def.findForeignKey(key.Name)
		if key.Name == "" {
			i = slices.IndexFunc(def.foreignKeys, func(other engine.ForeignKey) bool {
				return sameReference(key.ForeignKey, other)
			})
		}
		if i >= 0 && !key.conditional {
			def.foreignKeys = slices.Delete(def.foreignKeys, i, i+1)
		}
	}
}
