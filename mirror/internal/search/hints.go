package search

import (
	"context"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// hintTimeout bounds the look for renames of a table that has endless DDL, and for values that nearly match.
const hintTimeout = time.Second

// hints says why a question may not find what it was meant to. If a trail cannot be read, the answer says so.
func (q *question) hints() (hints []string) {
	names := trail.NewNames()
	for _, s := range q.sources {
		view, filter := q.view(s)
		if len(q.Tables)+len(q.Keys)+len(q.Accounts)+len(q.ExceptAccounts) > 0 {
			addTables(names, s.Recorder.Status.Get().Dictionary)
			if names.AddTrail(view) != nil {
				return nil
			}
		}
		brief, cancel := context.WithTimeout(q.ctx, hintTimeout)
		renames, _ := view.RenameHints(brief, filter)
		hints = slices.Concat(hints, renames, view.KeyHints(brief, filter))
		cancel()
		if late, _ := view.ReadLate(q.ctx, filter); late {
			hints = append(hints, s.Source.Name+" has changes that were read in this span and logged before it: "+
				"the agent was behind, or a session set its clock back; search by read time to see them")
		}
	}
	if len(q.sources) == 0 {
		return nil
	}
	return slices.Concat(names.Hints(q.filter, time.Now()), hints, q.erasedKeys())
}

func addTables(names *trail.Names, d engine.Dictionary) {
	if d != nil {
		for table, columns := range d.Known() {
			names.AddTable(table.Printable(), columns...)
		}
	}
}

// columnTypes reads them from a dictionary, which may be nil.
func columnTypes(d engine.Dictionary) trail.ColumnTypes {
	return func(r change.Record, column string) (string, change.Collation) {
		at, err := stream.ParseTyped(r.LongPosition())
		if err != nil || d == nil {
			return "", 0
		}
		return d.ColumnType(change.TableName{Database: r.Database, Table: r.Table}, column, at)
	}
}

// references reads them from a dictionary, which may be nil.
func references(d engine.Dictionary) trail.References {
	return func(r change.Record) (found []trail.Reference) {
		at, err := stream.ParseTyped(r.LongPosition())
		if err != nil || d == nil {
			return nil
		}
		if table := d.Describe(change.TableName{Database: r.Database, Table: r.Table}, at).Table; table != nil {
			for _, key := range table.ForeignKeys {
				if key.OnDelete != engine.Restrict || key.OnUpdate != engine.Restrict {
					found = append(found, trail.Reference{
						Parent: key.Parent, Columns: key.Columns, ParentColumns: key.ParentColumns,
						Follows: key.OnUpdate == engine.Cascade,
					})
				}
			}
		}
		return found
	}
}
