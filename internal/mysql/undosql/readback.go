package undosql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
)

// mostScans is how many rows are always read back from a table without a key, where each costs a scan.
// The rest are read back unless the server shows that nothing could alter them.
const mostScans = 100

// readBack returns a condition that holds only if a restored row has come out as it was.
// It is empty if nothing is to be compared.
func (p *Plan) readBack(t *table, row []string, restores func(place int) bool) string {
	compares := func(i int) bool {
		if t.altered(t.Columns[i]) {
			return restores(i) && !p.accepts(undo.Columns)
		}
		return restores(i) && !p.accepts(undo.Triggers)
	}
	if !slices.ContainsFunc(t.written, compares) {
		return ""
	}
	found := "EXISTS (SELECT 1 FROM " + t.quoted + "\n  WHERE " + t.matchIn(row, compares) + ")"
	altered := slices.ContainsFunc(t.written, func(i int) bool { return t.altered(t.Columns[i]) && compares(i) })
	t.restored++
	if t.identity != nil || t.restored <= mostScans || altered {
		return found
	}
	if t.shortcut == nil {
		t.shortcut = &shortcut{variable: fmt.Sprint("@undo_faithful_", p.share.Changes), nulls: map[string]bool{}}
	}
	for _, i := range t.written {
		t.shortcut.nulls[t.Columns[i].Name] = t.shortcut.nulls[t.Columns[i].Name] || row[i] == "NULL"
	}
	return fmt.Sprintf("IF(%s, TRUE, %s)", t.shortcut.variable, found)
}

// shortcut spares the scans of a table that is sure to store what it is given.
type shortcut struct {
	variable string
	// nulls is true for the columns that get a NULL.
	nulls map[string]bool
}

// setShortcut is the statement that finds out whether the server has the table's columns as the mirror knows them.
func (t *table) setShortcut() string {
	var columns []string
	for _, i := range t.written {
		c, _ := t.columnNow(t.Columns[i])
		conditions := []string{"column_name = " + textOf(c.Name), hasTypeOf(c)}
		if t.shortcut.nulls[t.Columns[i].Name] {
			conditions = append(conditions, "is_nullable = 'YES'")
		}
		columns = append(columns, strings.Join(conditions, " AND "))
	}
	return fmt.Sprintf("SET %s = NOT %s AND %d = (SELECT COUNT(*) FROM information_schema.columns\n"+
		"  WHERE table_schema = %s AND table_name = %s AND (%s))", t.shortcut.variable, blind, len(columns),
		textOf(t.name.Database), textOf(t.name.Table), strings.Join(columns, "\n    OR "))
}

// hasTypeOf is a condition on information_schema.columns.
func hasTypeOf(c engine.Column) string {
	if c.Type == "year" || family(c) == "number" && c.Type != "decimal" { // Servers differ on printing their width.
		return fmt.Sprintf("data_type = '%s' AND (column_type LIKE '%%unsigned%%') = %t", c.Type, c.Unsigned)
	}
	condition := "column_type = " + textOf(dictionary.SQLType(c))
	if c.Charset != "" {
		condition += " AND character_set_name = " + textOf(c.Charset)
	}
	return condition
}
