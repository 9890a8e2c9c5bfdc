package generate

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const mostTables, mostColumns = 6, 16

// definition runs one DDL statement.
func (g *generator) definition() {
	at := g.IntN(len(g.tables))
	t := g.tables[at]
	if t.opaque {
		g.session.Settle()
	}
	switch roll := g.IntN(20); {
	case roll < 5 && len(g.tables) >= mostTables, roll == 5:
		if g.try("DROP TABLE %s%s", pick(g, "", "IF EXISTS never_there, "), t.name) {
			g.tables = slices.Delete(g.tables, at, at+1)
		}
	case roll < 4:
		g.createTable()
	case roll == 4:
		g.copyTable(t)
	case roll == 6:
		g.rename(t, pick(g, g.tables...))
	case roll == 7:
		g.try(pick(g, "TRUNCATE %s", "OPTIMIZE TABLE %s", "ALTER TABLE %s FORCE"), t.name)
	case roll == 8:
		g.try("ALTER DATABASE CHARACTER SET %s", g.charset())
	case roll == 9:
		g.convert(t)
	case roll == 10:
		g.reorganize(t)
	default:
		altered, touched := t.clone(t.name), map[string]bool{}
		clauses := list(pick(g, 1, 1, 2, 3), func() string { return g.alteration(altered, touched) })
		if g.try("ALTER TABLE %s %s", t.name, clauses) {
			g.tables[at] = altered
		}
	}
}

// convert declares labels anew after some changes, since servers garble them, and then read them in several ways.
func (g *generator) convert(t *table) {
	labelled := t.where(func(c column) bool { return c.family == choices })
	if !g.try("ALTER TABLE %s CONVERT TO CHARACTER SET %s", t.name, g.charset()) || len(labelled) == 0 {
		return
	}
	for range 3 {
		g.change(t)
	}
	t.opaque = true
	g.session.Settle()
	var clauses []string
	for _, c := range labelled {
		clauses = append(clauses, "MODIFY "+g.declare(c))
	}
	g.try("ALTER TABLE %s %s", t.name, strings.Join(clauses, ", "))
}

// reorganize changes how a table is stored, and so how a replica finds its rows.
func (g *generator) reorganize(t *table) {
	switch roll := g.IntN(4); {
	case roll == 0:
		if g.try("ALTER TABLE %s ENGINE = %s", t.name, map[bool]string{true: "InnoDB", false: "MyISAM"}[t.myISAM]) {
			t.myISAM = !t.myISAM
		}
	case roll == 1:
		if g.try("ALTER TABLE %s DROP PRIMARY KEY", t.name) {
			t.primary = false
		}
	case g.flavor != sandbox.MySQL57: // 5.7.20 has crashed in a later ALTER of a partitioned table.
		by := map[bool]string{true: "KEY ()", false: "HASH (" + selector + ")"}[t.primary]
		g.try("ALTER TABLE %s PARTITION BY %s PARTITIONS %d", t.name, by, 1+g.IntN(3))
	}
}

func (g *generator) rename(t, other *table) {
	name := g.newName()
	if other.opaque {
		g.session.Settle()
	}
	if t != other && g.try("RENAME TABLE %[1]s TO %[3]s, %[2]s TO %[1]s, %[3]s TO %[2]s", t.name, other.name, name) {
		t.name, other.name = other.name, t.name
	} else if g.try(pick(g, "RENAME TABLE %s TO %s", "ALTER TABLE %s RENAME TO %s"), t.name, name) {
		t.name = name
	}
}

func (g *generator) copyTable(t *table) {
	twin := t.clone(g.newName())
	if g.oneIn(2) {
		if g.try("CREATE TABLE %s LIKE %s", twin.name, t.name) {
			g.tables = append(g.tables, twin)
		}
		return
	}
	twin.columns = t.where(func(c column) bool { return c.isWritable() && !c.automatic })
	twin.indexes, twin.primary, twin.myISAM = nil, false, false
	twin.opaque = g.format != "ROW" // As SQL, it names no columns.
	names := []string{selector}
	for i, c := range twin.columns {
		twin.columns[i].inPrimary, names = false, append(names, c.name)
	}
	if g.try("CREATE TABLE %s AS SELECT %s FROM %s", twin.name, strings.Join(names, ", "), t.name) {
		g.tables = append(g.tables, twin)
	}
}

// alteration returns a clause of ALTER TABLE, and makes the same change to t. Servers
// disagree on what a clause sees of its neighbours, so each has columns of its own.
func (g *generator) alteration(t *table, touched map[string]bool) string {
	at := slices.IndexFunc(t.columns, func(c column) bool { return !touched[c.name] && !c.inPrimary && g.oneIn(3) })
	place := pick(g, "", "", " FIRST", " AFTER "+selector)
	roll := g.IntN(12)
	switch {
	case roll == 0 && len(touched) == 0:
		return g.alterIndex(t, touched)
	case roll == 1 && !touched["CHARSET"]:
		touched["CHARSET"] = true
		return "DEFAULT CHARACTER SET " + g.charset()
	case at < 0 || roll < 5 && len(t.columns) < mostColumns:
		c := g.newColumn()
		t.columns, touched[c.name] = append(t.columns, c), true
		return pick(g, "ADD ", "ADD COLUMN ") + g.declare(c) + place
	}
	c := &t.columns[at]
	old := c.name
	touched[old] = true
	switch {
	case roll < 8:
		t.columns = slices.Delete(t.columns, at, at+1)
		return pick(g, "DROP ", "DROP COLUMN ") + old
	case roll == 8 && g.flavor != sandbox.MySQL57:
		c.name = g.newName()
		touched[c.name] = true
		return "RENAME COLUMN " + old + " TO " + c.name
	case c.isWritable() && c.family < documents:
		family := c.family
		// A TIME becomes a date by way of today's, in a time zone that MySQL does not log. A standby stops there.
		if family == durations && g.isMariaDB() {
			family = pick(g, durations, times)
		}
		c.dataType = g.typeOf(family)
		// MariaDB 11.8 cuts a compressed value to fit, and cannot read it afterwards.
		c.sql = strings.Replace(c.sql, " COMPRESSED", "", 1)
		c.notNull = c.notNull && !c.large
	}
	if g.oneIn(2) {
		return "MODIFY " + g.declare(*c) + place
	}
	c.name = g.newName()
	touched[c.name] = true
	return "CHANGE " + old + " " + g.declare(*c) + place
}

func (g *generator) alterIndex(t *table, touched map[string]bool) string {
	for _, c := range t.columns {
		touched[c.name] = true
	}
	if len(t.indexes) == 0 || g.oneIn(2) {
		index := g.newIndex(t)
		if g.flavor.Family() == sandbox.MySQL96 { // 9.6.0 can crash while it builds a unique index over existing rows.
			index = strings.TrimPrefix(index, "UNIQUE ")
		}
		return "ADD " + index
	}
	name := t.indexes[0]
	t.indexes = t.indexes[1:]
	return "DROP KEY " + name
}
