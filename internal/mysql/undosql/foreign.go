package undosql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// cascadesBack reports whether every foreign key that an update went through was ON UPDATE CASCADE, and still is.
func (p *Plan) cascadesBack(r change.Record, txn stream.Transaction) bool {
	for _, parent := range append([]change.TableName{tableOf(r)}, r.Cascades...) {
		now := p.present.Children(parent, p.end)
		for _, child := range p.present.Children(parent, txn.Changes().Begin) {
			if child.Key.OnUpdate == engine.Restrict || !slices.Contains(r.Cascades, child.Name) {
				continue
			}
			if child.Key.OnUpdate == engine.SetNull || !slices.ContainsFunc(now, func(c engine.Child) bool {
				return c.Name == child.Name && c.Key.OnUpdate == engine.Cascade &&
					slices.Equal(c.Key.Columns, child.Key.Columns)
			}) {
				return false
			}
		}
	}
	return true
}

// movedKeys returns the foreign keys that refer to a value which a change alters.
func (t *table) movedKeys(from, to []string) []engine.Child {
	return slices.DeleteFunc(slices.Clone(t.children), func(c engine.Child) bool {
		return slices.Equal(t.referring(c.Key, c.Key.ParentColumns, from), t.referring(c.Key, c.Key.ParentColumns, to))
	})
}

func followsKey(c engine.Child) bool { return c.Key.OnUpdate == engine.Cascade }

// protectChildren keeps a step from deleting rows that have come to refer to its row, or setting them to NULL.
func (p *Plan) protectChildren(t *table, restored, row []string) {
	for _, child := range t.children {
		conditions := t.referring(child.Key, child.Key.ParentColumns, row)
		harms := child.Key.OnDelete != engine.Restrict
		if len(restored) > 0 {
			harms = child.Key.OnUpdate == engine.SetNull &&
				!slices.Equal(conditions, t.referring(child.Key, child.Key.ParentColumns, restored))
		}
		if conditions == nil || !harms {
			continue
		}
		if child.Name == t.name {
			conditions = append(conditions, "("+t.match(row)+") IS NOT TRUE") // A row may refer to itself.
		}
		p.push(step{
			Kind: checkAbsence,
			About: fmt.Sprintf("no row of %s may refer to the row of %s that is deleted next, or gets another key",
				child.Name, t.name),
			SQL: "SELECT 1 FROM " + qualified(child.Name) + " WHERE " + strings.Join(conditions, " AND "),
		}, t)
	}
}

// noUnknownCascades checks for a foreign key that was made without the log, if rows were deleted or are to be.
func noUnknownCascades(tables []*table) (check step, needed bool) {
	var parents []string
	for _, t := range tables {
		if t.events&(sqltext.Inserts|sqltext.Deletes) == 0 {
			continue
		}
		condition := fmt.Sprintf("unique_constraint_schema = %s AND referenced_table_name = %s",
			textOf(t.name.Database), textOf(t.name.Table))
		for _, child := range t.children {
			if child.Key.OnDelete != engine.Restrict {
				condition += fmt.Sprintf("\n      AND NOT (constraint_schema = %s AND table_name = %s)",
					textOf(child.Name.Database), textOf(child.Name.Table))
			}
		}
		parents = append(parents, condition)
	}
	return step{
		About: "no foreign key that the mirror does not know may cascade from these tables" + orAccept(undo.Cascades),
		SQL: "NOT EXISTS (SELECT 1 FROM information_schema.referential_constraints\n" +
			"  WHERE delete_rule IN ('CASCADE', 'SET NULL') AND (" + strings.Join(parents, "\n    OR ") + "))",
	}, len(parents) > 0
}

// referring returns the conditions under which a foreign key holds the values of some columns of a row. It has none
// for a NULL.
func (t *table) referring(key engine.ForeignKey, columns, row []string) (conditions []string) {
	if len(row) == 0 || len(columns) != len(key.Columns) {
		return nil
	}
	for n, name := range columns {
		i := t.ColumnNamed(name)
		if i < 0 || row[i] == "" || row[i] == "NULL" {
			return nil
		}
		conditions = append(conditions, rowsql.Equals(t.Columns[i], quote(key.Columns[n]), row[i]))
	}
	return conditions
}

// forbidOrphans does the server's checks for a row that may be reversed with foreign keys off, as it was changed so
// or is part of a cascade: what it comes to refer to must exist, and nothing may refer to a key that it gives up.
func (p *Plan) forbidOrphans(t *table, restored, undone []string, e *entry) {
	atEnd := e.is(keysWereOff) && !p.accepts(undo.Dangling)
	if !e.is(inCascade) && !atEnd {
		return
	}
	forbid := func(child change.TableName, key engine.ForeignKey, columns, row, other []string) {
		conditions := t.referring(key, columns, row)
		if conditions == nil || len(key.ParentColumns) != len(key.Columns) ||
			slices.Equal(conditions, t.referring(key, columns, other)) {
			return
		}
		joins := make([]string, len(key.Columns))
		for n, column := range key.Columns {
			joins[n] = "parent." + quote(key.ParentColumns[n]) + " = child." + quote(column)
		}
		check := step{
			Kind:  checkAfterCascade,
			About: fmt.Sprintf("no row of %s may be left without its row of %s", child, key.Parent),
			SQL: fmt.Sprintf("SELECT 1 FROM %s AS child WHERE %s\n  AND NOT EXISTS (SELECT 1 FROM %s AS parent WHERE "+
				"%s LOCK IN SHARE MODE)",
				qualified(child), strings.Join(conditions, " AND "), qualified(key.Parent),
				strings.Join(joins, " AND ")),
		}
		if e.is(inCascade) {
			p.push(check, t)
		}
		if atEnd { // A later step may mend it, as when tables were emptied in any order.
			check.Kind, check.About = checkAbsence, check.About+orAccept(undo.Dangling)
			p.lastChecks.push(check)
		}
	}
	if t.now.Table != nil {
		for _, key := range t.now.Table.ForeignKeys {
			forbid(t.name, key, key.Columns, restored, undone)
		}
	}
	for _, child := range t.children {
		forbid(child.Name, child.Key, child.Key.ParentColumns, undone, restored)
	}
}
