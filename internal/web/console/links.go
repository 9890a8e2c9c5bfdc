package console

import (
	"net/url"
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// mostTablesLinked bounds the links beside DDL. The form takes any other table.
const mostTablesLinked = 10

// anchor is a link with its text.
type anchor struct{ Text, Address string }

// linker knows where records lead.
type linker struct {
	sql engine.SQL
	// back is the search that the reader has come from, or empty.
	back string
}

func (l linker) harmOf(r change.Record) engine.Harm {
	if r.Op != change.DDL {
		return engine.Harmless
	}
	return l.sql.Harm(r.SQL)
}

func (l linker) records(all []change.Record) []record {
	linked := make([]record, len(all))
	for i, r := range all {
		linked[i] = record{Record: r, Links: l.linksOf(r)}
	}
	return linked
}

// linksOf returns where a record leads: to its row's history, to what was there before it, and to its undo.
func (l linker) linksOf(r change.Record) []anchor {
	if r.Erased == change.ErasedRow { // No key names it, and no undo brings it back.
		return nil
	}
	var links []anchor
	if keys := keysOf(r.Key, r.Masked, r.After, r.Before); keys != nil {
		values := rowValues(r.Source, tableOf(r), keys)
		values.Set("around", markOf(r))
		links = append(links, anchor{"Row history", l.trailLink("/trail/row", values) + "#here"})
	}
	return slices.Concat(links, l.justBefore(r), l.undoOf(r))
}

func (l linker) trailLink(path string, values url.Values) string {
	values.Set("back", l.back)
	return address(path, filled(values))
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
func (l linker) justBefore(r change.Record) (links []anchor) {
	add := func(text, table string, keys ...string) {
		links = append(links, anchor{text + " just before", asOfLink(r.Source, table, keys, r.LongPosition())})
	}
	keys, harm := keysOf(r.Key, r.Masked, r.Before), l.harmOf(r)
	switch {
	case keys != nil:
		add("This row", tableOf(r), keys...)
	case harm == engine.DropsDatabase, harm == engine.DropsTables && len(r.Tables) > mostTablesLinked:
		add("A table", "")
	case harm == engine.DropsTables && len(r.Tables) > 1:
		for _, table := range r.Tables {
			add(table.String(), trail.TableFor(table))
		}
	case r.Table != "" && (harm != engine.Harmless || r.Op == change.Update || r.Op == change.Delete):
		add("The table", tableOf(r))
	}
	return links
}

// undoOf leads to the SQL that reverses one change of a row and no other, or else the record's transaction.
func (l linker) undoOf(r change.Record) []anchor {
	values := url.Values{"source": {r.Source}, "transaction": {r.LongPosition()}}
	switch {
	case r.Derived: // No record of that transaction has its fingerprint.
		return []anchor{{"Undo the transaction that caused it", l.trailLink("/trail/undo", values)}}
	case r.IsRow():
		values.Set("change", undo.Fingerprint(r))
		return []anchor{{"Undo this change", l.trailLink("/trail/undo", values)}}
	case l.harmOf(r).Destroys():
		return []anchor{{"Undo", l.trailLink("/trail/undo", values)}}
	}
	return nil
}
