package undosql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// addKeys gives indexes and foreign keys their dropped columns back, once those have their values.
func (r *restorer) addKeys() {
	t, before := r.target, r.loss.Before
	dropped := func(name string) bool { return slices.Contains(r.loss.Columns, before.ColumnNamed(name)) }
	unknown := func(name string) bool { return !dropped(name) && t.ColumnNamed(name) < 0 }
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
