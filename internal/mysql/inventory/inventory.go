// Package inventory follows what a source holds apart from rows: its databases, tables, triggers, views, routines and
// events, each with the statements that would make it again.
//
// Invariant: a Table stands for one table through all its names, and does not change once it has been dropped.
// It touches no disk, socket or clock.
package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Inventory is a source at one position.
type Inventory struct {
	// stored gives a name as the server stores it.
	stored func(change.TableName) change.TableName
	// whole says that it began with a snapshot, so that what it lacks is not there.
	whole     bool
	databases map[string]*Database
	tables    map[change.TableName]*Table
	objects   map[objectKey]*Object
	// triggers has the table of each.
	triggers  map[change.TableName]*Table
	temporary map[temporaryName]bool
	renames   []change.Rename
	made      int
}

type temporaryName struct {
	thread uint32
	name   change.TableName
}

// ID is the same for a table whenever the same DDL is followed.
type ID struct {
	// Created is the end of its CREATE, or zero if it is older, and Name is its first.
	Created stream.Position
	Name    change.TableName
}

// Table is a table or a sequence.
type Table struct {
	ID   ID
	Name change.TableName
	// Copy is its entry in the snapshot, which has that Number. It is nil for any other table.
	Copy   *extract.Table
	Number int
	// Known says that it is in the snapshot or was created since, so that Triggers has all. They fire in that order.
	Known    bool
	Triggers []*Object
	Dropped  bool
	// Partitioning is nil if there is none.
	Partitioning *Partitioning

	// steps is nil unless they are known to give the table.
	steps []step
	// renames are those of all tables, up to its drop.
	renames []change.Rename
}

// New returns the inventory of a snapshot, or with nil one that knows nothing.
func New(catalog *extract.Catalog, stored func(change.TableName) change.TableName) *Inventory {
	i := &Inventory{
		stored: stored, whole: catalog != nil, databases: map[string]*Database{},
		tables: map[change.TableName]*Table{}, objects: map[objectKey]*Object{},
		triggers: map[change.TableName]*Table{}, temporary: map[temporaryName]bool{},
	}
	if catalog == nil {
		return i
	}
	for _, d := range catalog.Databases {
		i.databases[d.Name] = &Database{
			Name: d.Name, create: Definition{Text: string(d.Create), Dialect: catalog.Server},
			defaults: "COLLATE = " + d.Collation,
		}
	}
	for number := range catalog.Tables {
		i.addCopied(&catalog.Tables[number], number, catalog.Server)
	}
	for _, o := range catalog.Objects {
		i.createObject(definitionOfCopy(o, catalog.Server), o.Name.Database).Sound = o.Unreadable == "" && !o.Broken
	}
	return i
}

func (i *Inventory) addCopied(copied *extract.Table, number int, server sqltext.Dialect) {
	t := i.Table(copied.Name)
	t.Copy, t.Number, t.Known = copied, number, true
	create := Definition{Text: string(copied.Create), Dialect: server, TimeZone: copied.TimeZone}
	if strings.Contains(create.Text, "PARTITION BY") {
		t.repartition(create.parser())
	}
	if p := create.parser(); !copied.Guessed && !copied.Sequence {
		p.Head()
		p.TableName("")
		t.steps = []step{{Definition: create, name: t.Name, before: "CREATE TABLE ", printed: true}}
		t.steps[0].Text = " " + create.Text[p.Start:]
	}
}

// Table returns the one that has a name now. One that it has not heard of is taken to be there, and is not Known.
func (i *Inventory) Table(name change.TableName) *Table {
	t := i.tables[name]
	if t == nil {
		t = &Table{ID: ID{Name: name}, Name: name}
		i.tables[name] = t
	}
	return t
}

// Find returns the Known table with a name, or nil.
func (i *Inventory) Find(name change.TableName) *Table {
	if t := i.tables[name]; t != nil && t.Known {
		return t
	}
	return nil
}

// Tables returns all that it has heard of, by name.
func (i *Inventory) Tables() []*Table {
	return slices.SortedFunc(maps.Values(i.tables), func(a, b *Table) int {
		return cmp.Or(cmp.Compare(a.Name.Database, b.Name.Database), cmp.Compare(a.Name.Table, b.Name.Table))
	})
}

// HasDatabase reports whether one is known to be there.
func (i *Inventory) HasDatabase(name string) bool { return i.databases[name] != nil }

func (i *Inventory) storedDatabase(name string) string {
	return i.stored(change.TableName{Database: name}).Database
}
