package dictionary

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Origins returns, for each column that a statement has left a table with, its place before, or -1 if it is new.
func Origins(s engine.Statement, before, after *engine.Table) []int {
	s.Dialect.Charset = ""
	r, a := newReader(s.Text, sqltext.Dialect(s.Dialect), s.Database, false), &alteration{}
	if head := r.Head(); head.Verb == "ALTER" {
		r.table = r.tableName(r.database)
		a = r.alteration()
	}
	stands := func(name string) bool { return before.ColumnNamed(name) >= 0 && findRenaming(a.drops, name) < 0 }
	renamings := slices.DeleteFunc(a.renamings(), func(r renaming) bool { return !stands(r.from) })
	origins := make([]int, len(after.Columns))
	for i, c := range after.Columns {
		was := renamed(reversed(renamings), c.Name)
		origins[i] = -1
		if stands(was) && strings.EqualFold(renamed(renamings, was), c.Name) {
			origins[i] = before.ColumnNamed(was)
		}
	}
	return origins
}
