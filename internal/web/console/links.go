package console

import (
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// mostTablesLinked bounds the links beside DDL. The form takes any other table.
const mostTablesLinked = 10

// anchor is a link with its text.
type anchor struct{ Text, Address string }

// linksOf returns where a record leads: to its row's history, to what was there before it, and to its undo.
func linksOf(r change.Record) []anchor {
	if r.Erased == change.ErasedRow { // No key names it, and no undo brings it back.
		return nil
	}
	var links []anchor
	if keys := keysOf(r.Key, r.Masked, r.After, r.Before); keys != nil {
		links = append(links, anchor{"Row history", address("/trail/row", rowValues(r.Source, tableOf(r), keys))})
	}
	return slices.Concat(links, justBefore(r), undoOf(r))
}

func tableOf(r change.Record) string {
	return trail.TableFor(change.TableName{Database: r.Database, Table: r.Table})
}

// keysOf names a row by the first image that has each column. It returns nil if its key is not known.
func keysOf(columns, masked []string, images ...change.Row) (keys []string) {
	fields := slices.Concat(images...)
	for _, column := range columns {
		field, logged := fields.Get(column)
		if !logged || slices.Contains(masked, column) {
			return nil
		}
		keys = append(keys, trail.KeyFor(field))
	}
	return keys
}

// justBefore leads to what a record's transaction found.
func justBefore(r change.Record) (links []anchor) {
	add := func(text, table string, keys ...string) {
		links = append(links, anchor{text + " just before", asOfLink(r.Source, table, keys, r.LongPosition())})
	}
	keys, harm := keysOf(r.Key, r.Masked, r.Before), harmOf(r)
	switch {
	case keys != nil:
		add("This row", tableOf(r), keys...)
	case harm == dropsDatabase, harm == dropsTables && len(r.Tables) > mostTablesLinked:
		add("A table", "")
	case harm == dropsTables && len(r.Tables) > 1:
		for _, table := range r.Tables {
			add(table.String(), trail.TableFor(table))
		}
	case r.Table != "" && (harm != harmless || r.Op == change.Update || r.Op == change.Delete):
		add("The table", tableOf(r))
	}
	return links
}

// undoOf leads to the SQL that reverses one change of a row and no other, or else the record's transaction.
func undoOf(r change.Record) []anchor {
	whole := []string{"source", r.Source, "transaction", r.LongPosition()}
	switch {
	case r.Derived: // No record of that transaction has its fingerprint.
		return []anchor{{"Undo the transaction that caused it", link("/trail/undo", whole...)}}
	case r.IsRow():
		return []anchor{{"Undo this change", link("/trail/undo", append(whole, "change", undo.Fingerprint(r))...)}}
	case harmOf(r).destroys():
		return []anchor{{"Undo", link("/trail/undo", whole...)}}
	}
	return nil
}
