package undosql

import (
	"fmt"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// columnNow returns what has become of one of a table's columns.
// If the table's definition is unknown, it is taken to be unchanged.
func (t *table) columnNow(was engine.Column) (now engine.Column, exists bool) {
	if t.now.Table == nil {
		return was, true
	}
	if i := t.now.Table.ColumnNamed(was.Name); i >= 0 {
		return t.now.Table.Columns[i], true
	}
	return now, false
}

func (t *table) altered(was engine.Column) bool {
	now, _ := t.columnNow(was)
	return now.Type != was.Type || now.Length != was.Length || now.Scale != was.Scale ||
		now.Unsigned != was.Unsigned || now.Charset != was.Charset
}

// asItWas reads a column in the character set that it had, so that its bytes can be compared with those in the log.
func (t *table) asItWas(was engine.Column) string {
	now, _ := t.columnNow(was)
	if family(was) == "text" && family(now) == "text" && was.Charset != "" && now.Charset != was.Charset {
		return fmt.Sprintf("CONVERT(%s USING %s)", quote(was.Name), was.Charset)
	}
	return quote(was.Name)
}

// family is the same for types between which a value either keeps its meaning or does not fit.
func family(c engine.Column) string {
	switch is := func(suffix string) bool { return strings.HasSuffix(c.Type, suffix) }; {
	case c.Type == "decimal", is("int") && !is("point"):
		return "number"
	case is("char"), is("text"):
		return "text"
	case is("binary"), is("blob"):
		return "bytes"
	}
	return c.Type
}

// rounds reports whether a column has too few digits after the point for a value. Strict mode lets that pass.
func rounds(c engine.Column, value string) bool {
	_, fraction, _ := strings.Cut(value, ".")
	switch digits := len(strings.TrimRight(fraction, "0")); family(c) {
	case "number":
		return digits > max(c.Scale, 0)
	case "time", "datetime", "timestamp":
		return digits > max(c.Length, 0)
	}
	return false
}

// warnOfColumns holds a change against its table as that is now.
func (p *Plan) warnOfColumns(t *table, e *entry) {
	if t.now.Table == nil || t.now.Table == t.Table {
		return
	}
	for _, i := range t.written {
		was := t.Columns[i]
		now, exists := t.columnNow(was)
		switch {
		case !exists:
			p.warnOfColumn(t, was.Name, "has been renamed or dropped since")
		case e.before == nil || e.before[i].Kind == rowvalue.Null || !t.altered(was):
		case e.after != nil && e.before[i] == e.after[i]:
		case family(now) != family(was):
			p.warnOfColumn(t, was.Name, fmt.Sprintf("has changed from %s to %s since, so an old value may mean another",
				was.Type, now.Type))
		case rounds(now, e.before[i].Data):
			p.warnOfColumn(t, was.Name, "has been narrowed since, and would round an old value")
		}
	}
	if e.before != nil {
		for _, was := range t.Columns {
			if now, exists := t.columnNow(was); was.Generated && exists && !now.Generated {
				p.warnOfColumn(t, was.Name, "is no longer generated, and would not get its old value")
			}
		}
		return
	}
	for _, added := range t.now.Table.Columns {
		if !added.Generated && t.ColumnNamed(added.Name) < 0 {
			p.warnOfColumn(t, added.Name, "has been added since, so a row is deleted whatever that holds by now")
		}
	}
}

func (p *Plan) warnOfColumn(t *table, column, what string) {
	p.warnings.add(undo.Columns, fmt.Sprintf("the column %s of %s %s", column, t.name, what))
}
