package undosql

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// WarnOfRowless notes a record that would match the filters, if only the log had its rows.
func (p *Plan) WarnOfRowless(r change.Record) {
	p.warnings.add(undo.Unseen, fmt.Sprintf("%s has no rows for the filters to match, and is not reversed "+
		"(`audit search --op %s` shows it)", describe(r), r.Op))
}

// WithoutReads takes from a statement's record the tables that it only reads, which an undo of them can ignore.
func (*Plan) WithoutReads(r change.Record) change.Record {
	if r.Op != change.Statement {
		return r
	}
	// The record has the written ones first. Under a default database that none can have, no two are taken for one.
	summary := sqltext.Summarize(r.SQL, sqltext.Dialect{MariaDB: true}, "\x00")
	written := slices.SortedFunc(slices.Values(summary.Written), byName)
	// The record does not say how its session read double quotes and backslashes, but these have one target.
	plain := !strings.ContainsAny(r.SQL, `"\`) || summary.Verb == "INSERT" || summary.Verb == "REPLACE"
	if count := len(slices.Compact(written)); plain && count > 0 && count < len(r.Tables) {
		r.Tables = r.Tables[:count]
	}
	return r
}

// likeness is what the changes of one piece of work tend to share.
type likeness struct {
	table change.TableName
	op    change.Op
	// columns are those that an update changed.
	columns string
}

func likenessOf(r change.Record) likeness {
	like := likeness{table: tableOf(r), op: r.Op}
	for _, field := range r.After {
		if old, _ := r.Before.Get(field.Name); r.Op == change.Update && old != field {
			like.columns += field.Name + "\x00"
		}
	}
	return like
}

// unnamed has the changes that would match the filters, if only their account were known. Most sources have many,
// so only those are a risk that look like the rest of the work that is being reversed.
type unnamed struct {
	counts   map[likeness]int
	reversed map[likeness]bool
	// presumed counts those that match, and may be by an account that is excepted.
	presumed int
}

func newUnnamed() unnamed { return unnamed{counts: map[likeness]int{}, reversed: map[likeness]bool{}} }

// NoteUnnamed takes a change that only the lack of an account may keep from matching.
func (p *Plan) NoteUnnamed(r change.Record) { p.unnamed.counts[likenessOf(r)]++ }

// NotePresumed takes a change that matches a filter which excepts some accounts.
func (p *Plan) NotePresumed(r change.Record) {
	if r.Actor.Account == "" && r.Op != change.Admin {
		p.unnamed.presumed++
	}
}

func (p *Plan) warnOfUnnamed() {
	const hint = "(`audit search --account unknown` shows which)"
	if count := p.unnamed.presumed; count > 0 {
		p.warnings.add(harmless, fmt.Sprintf("the filters take %s with no known account, which may be an excepted "+
			"one's %s; add --account '*' to leave such changes out", english.Plural(count, "change", ""), hint))
	}
	total, alike := 0, map[change.TableName]int{}
	for like, count := range p.unnamed.counts {
		total += count
		if p.unnamed.reversed[like] || like.op == change.Statement && p.tables[like.table] != nil {
			alike[like.table] += count
		}
	}
	for _, table := range slices.SortedFunc(maps.Keys(alike), byName) {
		p.warnings.add(undo.Unseen,
			fmt.Sprintf("the filters leave out %s with no known account on %s that may be part of "+
				"the same work, being like those that match %s", english.Plural(alike[table], "change", ""), table,
				hint))
	}
	if total > 0 && len(alike) == 0 {
		p.warnings.add(harmless,
			fmt.Sprintf("the filters leave out %s with no known account, and unlike any that match %s",
				english.Plural(total, "change", ""), hint))
	}
}
