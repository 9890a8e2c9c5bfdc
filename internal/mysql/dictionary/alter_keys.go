package dictionary

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// primary is the name that servers give to the primary key.
const primary = "PRIMARY"

type keyClause struct {
	index
	conditional bool
}

type foreignKeyClause struct {
	engine.ForeignKey
	// indexName is that of the index which the server makes if the key needs one.
	indexName   string
	conditional bool
}

// ownKey returns a key that is declared among a column's attributes.
func (c *columnClause) ownKey(i index) keyClause {
	i.parts = []keyPart{{column: c.Name}}
	return keyClause{index: i, conditional: c.conditional}
}

func (i index) columns() []string {
	names := make([]string, len(i.parts))
	for n, part := range i.parts {
		names[n] = part.column
	}
	return names
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

func (a *alteration) applyKeys(old, def *definition) {
	a.dropKeys(def)
	for i := range def.indexes {
		def.indexes[i].name = renamed(a.keyRenames, def.indexes[i].name)
	}
	for _, key := range a.keys {
		switch {
		case len(key.parts) == 0:
		case key.name == primary:
			if !key.conditional || len(def.primaryKey) == 0 {
				def.primaryKey = key.columns()
			}
		case !key.conditional || def.findIndex(cmp.Or(key.name, key.parts[0].column)) < 0:
			def.addIndex(key.index)
		}
	}
	for i, c := range def.columns {
		def.columns[i].Declared.NotNull = c.Declared.NotNull || containsFold(def.primaryKey, c.Name)
	}
	last := old.lastGeneratedKey(a.table)
	for _, key := range a.foreignKeys {
		if key.conditional && def.findForeignKey(key.Name) >= 0 {
			continue
		}
		def.indexForeignKey(key)
		if key.Name == "" {
			last++
			key.Name = generatedKeyPrefix(a.table) + strconv.Itoa(last)
		}
		def.foreignKeys = append(def.foreignKeys, key.ForeignKey)
	}
	switch def.engine {
	case "myisam", "aria", "memory", "heap", "csv", "archive", "blackhole", "merge", "mrg_myisam":
		def.foreignKeys = nil // These engines accept a foreign key and forget it.
	}
}

func (a *alteration) dropKeys(def *definition) {
	if containsFold(a.droppedKeys, primary) || containsFold(a.droppedConstraints, primary) {
		def.primaryKey = nil
	}
	def.indexes = slices.DeleteFunc(def.indexes, func(i index) bool {
		constraint := i.unique && containsFold(a.droppedConstraints, i.name) && def.findForeignKey(i.name) < 0
		return constraint || containsFold(a.droppedKeys, i.name)
	})
	def.foreignKeys = slices.DeleteFunc(def.foreignKeys, func(key engine.ForeignKey) bool {
		return containsFold(a.droppedForeignKeys, key.Name) || containsFold(a.droppedConstraints, key.Name)
	})
}

// indexForeignKey adds the index that a foreign key implies, for the name that it takes up.
func (def *definition) indexForeignKey(key foreignKeyClause) {
	leads := func(columns []string) bool {
		return len(columns) >= len(key.Columns) &&
			slices.EqualFunc(columns[:len(key.Columns)], key.Columns, strings.EqualFold)
	}
	if leads(def.primaryKey) || slices.ContainsFunc(def.indexes, func(i index) bool { return leads(i.columns()) }) {
		return
	}
	implied := index{name: key.indexName}
	for _, column := range key.Columns {
		implied.parts = append(implied.parts, keyPart{column: column})
	}
	def.addIndex(implied)
}

// renamed returns the new name of something, which is empty if it was dropped.
func renamed(list []renaming, name string) string {
	if i := findRenaming(list, name); i >= 0 {
		return list[i].to
	}
	return name
}

func renamedAll(list []renaming, names []string) (kept []string) {
	for _, name := range names {
		name = renamed(list, name)
		if name != "" {
			kept = append(kept, name)
		}
	}
	return kept
}

// renameColumns carries the renaming and dropping of columns over to what refers to them.
func (def *definition) renameColumns(list []renaming) {
	def.rowEnd = renamed(list, def.rowEnd)
	def.primaryKey = renamedAll(list, def.primaryKey)
	def.period.start, def.period.end = renamed(list, def.period.start), renamed(list, def.period.end)
	for i, key := range def.foreignKeys {
		def.foreignKeys[i].Columns = renamedAll(list, key.Columns)
	}
	for n, i := range def.indexes {
		var parts []keyPart
		for _, part := range i.parts {
			if name := renamed(list, part.column); name != "" || part.column == "" {
				part.column = name
				parts = append(parts, part)
			}
		}
		def.indexes[n].parts = parts
	}
	def.indexes = slices.DeleteFunc(def.indexes, func(i index) bool { return len(i.parts) == 0 && i.hidden == 0 })
}
