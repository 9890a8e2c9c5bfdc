package undosql

import (
	"fmt"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// addKeys gives indexes and foreign keys their dropped columns back, once those have their values.
func (r *restorer) addKeys() {
	t, before := r.target, r.loss.Before
	dropped := func(name string) bool { return slices.Contains(r.loss.Columns, before.ColumnNamed(name)) }
	unknown := func(name string) bool { return !dropped(name) && t.ColumnNamed(name) < 0 }
	nullable := func(name string) bool {
		return dropped(name) && needsValue(&before.Columns[before.ColumnNamed(name)]) && r.unfilled > 0
	}
	repeats := func(name string) bool {
		if !dropped(name) || r.unfilled < 2 {
			return false
		}
		c := &before.Columns[before.ColumnNamed(name)]
		blank, certain := rowvalue.Default(c, time.Time{})
		return certain && blank.Kind == rowvalue.Known
	}
	r.forbidNulls()
	var clauses []string
	for _, index := range before.Indexes {
		var names, parts []string
		for _, part := range index.Parts {
			names, parts = append(names, part.Column), append(parts, partSQL(part))
		}
		now := slices.IndexFunc(t.Indexes, func(other engine.Index) bool { return other.Name == index.Name })
		switch {
		case !slices.ContainsFunc(names, dropped), now >= 0 && slices.Equal(t.Indexes[now].Parts, index.Parts):
			continue
		case slices.ContainsFunc(names, unknown):
			r.warnOfLoss(r.ddl, "the index "+index.Name+" has other columns that are gone")
			continue
		case slices.ContainsFunc(names, nullable):
			continue
		case index.Kind == "UNIQUE" && !slices.ContainsFunc(names, func(name string) bool { return !repeats(name) }):
			r.warnOfLoss(r.ddl, fmt.Sprintf("%d newer rows have no value for the unique index %s%s", r.unfilled,
				index.Name, fillThem))
			continue
		case now >= 0:
			clauses = append(clauses, "DROP INDEX "+sqltext.QuoteName(index.Name))
		}
		clauses = append(clauses, strings.TrimSpace("ADD "+index.Kind)+" INDEX "+sqltext.QuoteName(index.Name)+
			" ("+strings.Join(parts, ", ")+")")
	}
	alter := func(what string, clauses ...string) {
		text := "ALTER TABLE " + inventory.Qualified(t.name) + " " + strings.Join(clauses, ",\n  ")
		r.finish = append(r.finish, definitionStep(what+" of "+t.name.String(), inventory.Definition{Text: text}))
	}
	if clauses != nil {
		alter("the indexes", clauses...)
	}
	for _, key := range before.ForeignKeys {
		there := slices.ContainsFunc(t.ForeignKeys, func(k engine.ForeignKey) bool { return k.Name == key.Name })
		if slices.ContainsFunc(key.Columns, dropped) && !there {
			alter("a foreign key", foreignKeySQL(key))
		}
	}
	if r.loss.Table.Mentions("CHECK") {
		r.warnings.add(harmless, "a CHECK constraint of "+t.name.String()+" that went with a column is not made again")
	}
}

const fillThem = "; accept that, give them values, and ask again"

// forbidNulls finishes the columns that had to be added without NOT NULL.
func (r *restorer) forbidNulls() {
	t := r.target
	for _, c := range pick(r.loss.Before.Columns, r.loss.Columns) {
		switch again := t.ColumnNamed(c.Name); {
		case !needsValue(&c), again >= 0 && t.Columns[again].Declared.NotNull:
		case r.unfilled > 0:
			r.warnOfLoss(r.ddl,
				"newer rows have no value for "+c.Name+", so it lacks NOT NULL and its indexes"+fillThem)
		default:
			r.finish = append(r.finish,
				definitionStep("a column of "+t.name.String(), columnDDL(t.name, &c, "MODIFY", c.Declared.SQL)))
		}
	}
}

func partSQL(part engine.IndexPart) string {
	sql := sqltext.QuoteName(part.Column)
	if part.Prefix > 0 {
		sql += fmt.Sprintf("(%d)", part.Prefix)
	}
	if part.Descending {
		sql += " DESC"
	}
	return sql
}

func foreignKeySQL(key engine.ForeignKey) string {
	list := func(names []string) string {
		quoted := make([]string, len(names))
		for i, name := range names {
			quoted[i] = sqltext.QuoteName(name)
		}
		return strings.Join(quoted, ", ")
	}
	action := func(event string, a engine.Action) string {
		on := " ON " + event
		return [...]string{engine.Restrict: "", engine.Cascade: on + " CASCADE", engine.SetNull: on + " SET NULL"}[a]
	}
	return fmt.Sprintf("ADD CONSTRAINT %s FOREIGN KEY (%s) REFERENCES %s (%s)", sqltext.QuoteName(key.Name),
		list(key.Columns), inventory.Qualified(key.Parent), list(key.ParentColumns)) +
		action("DELETE", key.OnDelete) + action("UPDATE", key.OnUpdate)
}
