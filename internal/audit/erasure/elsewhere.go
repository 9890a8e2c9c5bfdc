package erasure

import (
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// elsewhere finds the row's distinctive values on records that an erasure leaves, such as a backup table's.
type elsewhere struct {
	*finder
	sought []string
	// in has the tables that each of those has been seen in.
	in map[string]map[change.TableName]bool
	// sql is the last statement that was looked at, as its rows come one after another.
	sql string
}

func newElsewhere(f *finder) *elsewhere {
	sought := slices.Collect(maps.Keys(f.values))
	return &elsewhere{finder: f, sought: sought, in: map[string]map[change.TableName]bool{}}
}

// take looks at a record that is not the row's.
func (e *elsewhere) take(r *change.Record) {
	if r.Table == "" || r.Op == change.Account {
		return
	}
	isNew := r.SQL != e.sql
	e.sql = r.SQL
	keeps := func(r *change.Record, value string) bool {
		has := func(field change.Field) bool { return strings.Contains(field.Value, value) }
		return slices.ContainsFunc(r.Before, has) || slices.ContainsFunc(r.After, has) ||
			isNew && strings.Contains(r.SQL, value) && !concerns(r, e.Tables)
	}
	for _, value := range e.sought {
		if e.in[value][tableOf(r)] || !keeps(r, value) {
			continue
		}
		shown := *r
		e.Earlier.Erase(&shown)
		if e.Mask(&shown); !keeps(&shown, value) {
			continue
		}
		if e.in[value] == nil {
			e.in[value] = map[change.TableName]bool{}
		}
		e.in[value][tableOf(r)] = true
	}
}

// tables leaves out the values that have turned out to be other rows' too.
func (e *elsewhere) tables() []change.TableName {
	all := map[change.TableName]bool{}
	for value, tables := range e.in {
		if e.values[value] {
			maps.Copy(all, tables)
		}
	}
	return slices.SortedFunc(maps.Keys(all), func(a, b change.TableName) int {
		return strings.Compare(a.String(), b.String())
	})
}
