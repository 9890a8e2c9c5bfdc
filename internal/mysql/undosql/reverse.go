package undosql

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// reverse writes the step for an entry, and the checks that go with it. They are pushed last first.
func (p *Plan) reverse(e *entry, v verdict) error {
	if e.mark != 0 {
		p.steps.push(step{Kind: e.mark, Flags: unchecked.when(e.is(keysWereOff))})
		return nil
	}
	t := e.shape.use().table
	before, beforeErr := p.spell(t.Table, e.before)
	after, afterErr := p.spell(t.Table, e.after)
	if err := cmp.Or(beforeErr, afterErr); err != nil {
		return p.refusal(&Refusal{what: e.about, cause: err.Error(), remedy: orRestore})
	}
	// Strict mode would refuse an ENUM's invalid value, and a generated column whose expression warns.
	s := step{About: e.about, Flags: unchecked.when(e.is(keysWereOff)) |
		lax.when(hasInvalidMember(t.Table, e.before) || len(t.written) < len(t.Columns))}
	live, event := t.identity != nil && !p.forward, sqltext.Updates
	moved := t.movedKeys(before, after)
	// A server that logs cascades may have logged one with any row, but not with one whose keys have stayed.
	alone := !e.is(inCascade|needsChildren) || e.is(cascadesLogged) && !e.is(keysWereOff) && len(moved) == 0
	maySkip := skippable.when(live && p.SkipConflicts && alone)
	switch {
	case e.before == nil:
		event, s.Kind, s.Flags = sqltext.Deletes, changeRow, s.Flags|maySkip
		s.SQL = "DELETE FROM " + t.quoted + "\n  WHERE " +
			t.matchIn(after, func(i int) bool { return !live || !t.isStamped(i) })
	case e.after == nil:
		event, s.Kind = sqltext.Inserts, insertRow
		s.SQL = fmt.Sprintf("INSERT INTO %s (%s)\n  SELECT %s\n  FROM DUAL WHERE ", t.quoted, t.list(t.columns),
			t.list(before))
		if t.identity != nil && e.before.Has(t.identity) {
			s.SQL += "NOT EXISTS (SELECT 1 FROM " + t.quoted + " WHERE " + t.matchIn(before, noColumn) + ")\n    AND "
		}
		s.SQL += t.valuesAreFree(e, before)
		s.ReadBack = p.readBack(t, before, anyColumn)
	default:
		// Where a key finds the row, later changes of its other columns stay.
		restores := func(i int) bool { return !live || e.before[i] != e.after[i] && !t.isStamped(i) }
		s.Kind, s.ReadBack = changeRow, p.readBack(t, before, restores)
		s.SQL = "UPDATE " + t.quoted + " SET " + t.assignments(before, after, restores, v == keepStamps) +
			"\n  WHERE " + t.matchIn(after, restores)
		s.Flags |= spreads.when(e.is(cascadesLogged) && slices.ContainsFunc(moved, followsKey)) |
			maySkip.when(!slices.ContainsFunc(t.identity, restores))
		if !slices.ContainsFunc(t.written, restores) {
			s.Flags = s.Flags&^skippable | optional
		}
	}
	t.events, t.fires = t.events|event, t.fires|event
	p.share.Changes++
	if e.is(attributed) {
		p.share.Attributed++
	}
	p.noteTwins(t, e, before, after)
	p.forbidOrphans(t, before, after, e)
	p.push(s, t)
	if e.after != nil && !e.is(keysWereOff) && !p.forward {
		p.protectChildren(t, before, after)
	}
	return nil
}

// valuesAreFree has an insert fail as a step and not with an error, at which a client would leave the script.
func (t *table) valuesAreFree(e *entry, values []string) (sql string) {
	for _, places := range e.shape.unique {
		var same []string
		for _, i := range places {
			if c := t.Columns[i]; e.before[i].Kind == rowvalue.Known && !c.Generated {
				same = append(same, rowsql.Equals(c, t.columns[i], values[i]))
			}
		}
		if len(same) == len(places) && t.now.Table == t.Table {
			sql += "NOT EXISTS (SELECT 1 FROM " + t.quoted + " WHERE " + strings.Join(same, " AND ") + ")\n    AND "
		}
	}
	return sql
}

func anyColumn(int) bool { return true }
func noColumn(int) bool  { return false }

func hasInvalidMember(t *engine.Table, row rowvalue.Row) bool {
	for i, c := range t.Columns {
		if row != nil && c.Type == "enum" && row[i] == rowvalue.Of("0") {
			return true
		}
	}
	return false
}

func (p *Plan) push(s step, t *table) {
	p.scalars.makeRoom(s.SQL+s.ReadBack, t.name)
	p.steps.push(s)
}

// assignments puts a stamp back only if nothing has stamped the row since. To assign a time at all holds off
// ON UPDATE CURRENT_TIMESTAMP.
func (t *table) assignments(before, after []string, restores func(int) bool, keepsStamps bool) string {
	var list []string
	for _, i := range t.written {
		c, name := t.Columns[i], t.columns[i]
		switch {
		case before[i] != after[i] && restores(i):
			list = append(list, name+" = "+before[i])
		case before[i] != after[i] && !keepsStamps:
			list = append(list, fmt.Sprintf("%s = IF(%s, %s, %[1]s)", name, rowsql.Is(c, name, after[i]), before[i]))
		case rowvalue.IsMoment(&c):
			list = append(list, name+" = "+name)
		}
	}
	if t.now.Table != nil {
		for _, c := range t.now.Table.Columns {
			if rowvalue.IsMoment(&c) && !c.Generated && t.ColumnNamed(c.Name) < 0 {
				list = append(list, quote(c.Name)+" = "+quote(c.Name)) // It has been added since.
			}
		}
	}
	return strings.Join(list, ", ")
}
