package erasure

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// Placeholder stands in for an erased value.
const Placeholder = "<erased>"

// Eraser applies a Set, for one goroutine. A nil one erases nothing.
type Eraser struct {
	*Set
	hasher *hasher
	sql    engine.SQL
	places places
	// The rows of a statement come one after another, so the last answer is worth keeping.
	last struct {
		at     stream.Position
		sql    string
		traced bool
	}
	// named has the literals of the last statement that are values of a row that was still there.
	named struct {
		sql    string
		values []string
	}
}

// NewEraser returns nil if there are no erasures.
func (s *Set) NewEraser(sql engine.SQL) *Eraser {
	if s.Count() == 0 {
		return nil
	}
	return &Eraser{Set: s, hasher: newHasher(s.secret), sql: sql}
}

// places reads the positions of records, of which many in a row have the same.
type places struct {
	short string
	at    stream.Position
}

func (p *places) of(r *change.Record) stream.Position {
	if r.Position != p.short {
		p.short = r.Position
		p.at, _ = stream.ParsePosition(r.Position) // A record that lies nowhere is before all.
	}
	p.at.Epoch = r.Epoch
	return p.at
}

// Erase takes out of a record what has been erased, and reports whether that changed it.
func (x *Eraser) Erase(r *change.Record) bool {
	if x == nil || r.Position == "" || r.Op == change.Admin || r.Op == change.Account || r.Erased == change.ErasedRow {
		return false
	}
	switch at := x.places.of(r); {
	case r.IsRow() && (x.wasRow(r, at) || x.isStillRow(r, at)):
		r.Before, r.After, r.Erased = blank(r.Before), blank(r.After), change.ErasedRow
		r.Edits, r.Masked, r.Note = nil, nil, ""
	case r.Erased == "" && r.SQL != "" && (at.Before(x.until) && x.hasStatement(r, at) || x.namesLiving(r, at)):
		r.Erased, r.Context = change.ErasedStatement, slices.Clone(r.Context)
		for i, field := range r.Context {
			if isVariable(field) {
				r.Context[i] = change.Field{Name: field.Name, Value: Placeholder}
			}
		}
	default:
		return false
	}
	r.SQL = x.sql.HideLiterals(r.SQL, Placeholder)
	return true
}

// isVariable tells what a statement may have taken a value from, from the settings of its session.
func isVariable(field change.Field) bool {
	return strings.HasPrefix(field.Name, "@") || strings.HasSuffix(strings.ToLower(field.Name), "insert_id")
}

// blank copies the row, as records may share one.
func blank(row change.Row) change.Row {
	row = slices.Clone(row)
	for i, field := range row {
		row[i] = change.Field{Name: field.Name, Value: Placeholder}
	}
	return row
}

// wasRow reports whether a change that came before an erasure is one of its row.
func (x *Eraser) wasRow(r *change.Record, at stream.Position) bool {
	if !at.Before(x.until) {
		return false
	}
	within := func(s archive.Stretch) bool { return !at.Before(s.From) && at.Before(s.To) }
	for _, columns := range x.columns[tableOf(r)] {
		m := image{table: tableOf(r), key: columns}
		before, after := keysOf(r, columns)
		if masksKey(r, columns) && x.traces[x.hasher.maskedRow(r)] || x.hadKey(m, before, at, within) ||
			after != before && x.hadKey(m, after, at, within) {
			return true
		}
	}
	return false
}

// hadKey reports whether an erased row had a key in a table at a position, which within holds against a stretch.
func (x *Eraser) hadKey(m image, key rowKey, at stream.Position, within func(archive.Stretch) bool) bool {
	if key == "" {
		return false
	}
	hash := x.hasher.key(key)
	for _, e := range x.keys[hash] {
		for _, t := range e.Tables {
			if t.Name == m.table && within(t.Stretch) && slices.Equal(t.Columns, m.key) &&
				slices.ContainsFunc(e.Keys, func(k archive.ErasedKey) bool {
					return k.Hash == hash && (within(k.Stretch) || mayCopy(&t, k.Stretch, at))
				}) {
				return true
			}
		}
	}
	return false
}

// isStillRow reports whether a change that came after an erasure is one of a row that was still there.
func (x *Eraser) isStillRow(r *change.Record, at stream.Position) bool {
	if len(x.living) == 0 {
		return false
	}
	if r.Op == change.Insert {
		return x.resembles(image{table: tableOf(r), key: r.Key, row: r.After, inserted: true}, at)
	}
	return x.resembles(image{table: tableOf(r), key: r.Key, row: r.Before}, at)
}

// image is a row of a table with some primary key, or none.
type image struct {
	table    change.TableName
	key      []string
	row      change.Row
	inserted bool
}

// resembles looks in any table, since the row's may have been renamed or copied since.
func (x *Eraser) resembles(m image, at stream.Position) bool {
	keys := [][]string{m.key}
	if len(m.key) == 0 {
		keys = x.columns[m.table]
	}
	for _, columns := range keys {
		key := keyIn(columns, m.row)
		hash := x.hasher.key(key)
		for _, e := range x.living[hash] {
			if !at.Before(e.Until) && slices.ContainsFunc(e.Living, func(l archive.Likeness) bool {
				return l.Key == hash && (x.hasValue(l, key, m.row) || x.isUnchanged(l, e, m, len(columns)))
			}) {
				return true
			}
		}
	}
	return false
}

func (x *Eraser) hasValue(l archive.Likeness, key rowKey, row change.Row) bool {
	return slices.ContainsFunc(row, func(field change.Field) bool {
		return slices.Contains(l.Values, x.hasher.value(key, field.Value))
	})
}

// isUnchanged does not go by values that any row could have where a row is new: in an insert into its own table, or
// in another table if the key is all that there is to compare.
func (x *Eraser) isUnchanged(l archive.Likeness, e *archive.Erasure, m image, keyColumns int) bool {
	own := slices.ContainsFunc(e.Tables, func(t archive.ErasedTable) bool { return t.Name == m.table && !t.Copy })
	if own && m.inserted || !own && len(l.Columns) <= keyColumns {
		return false
	}
	return x.hasher.sum('w', string(keyIn(l.Columns, m.row))) == l.Whole
}

func (x *Eraser) hasStatement(r *change.Record, at stream.Position) bool {
	if len(x.traces) > 0 && (at != x.last.at || r.SQL != x.last.sql) {
		x.last.at, x.last.sql, x.last.traced = at, r.SQL, x.traces[x.hasher.statement(r)]
	}
	return x.last.traced || slices.ContainsFunc(x.wholesale, func(e *archive.Erasure) bool {
		return r.Op != change.DDL && !e.Went.Before(at) && !at.Before(e.Came) && concerns(r, e.Tables)
	})
}

// namesLiving reports whether a statement that came after an erasure has a value of a row that was still there.
// A record whose own row has that value gains nothing by losing its text.
func (x *Eraser) namesLiving(r *change.Record, at stream.Position) bool {
	if len(x.literals) == 0 || r.Op == change.DDL {
		return false
	}
	if r.SQL != x.named.sql {
		x.named.sql, x.named.values = r.SQL, nil
		for value := range x.sql.Literals(r.SQL) {
			if lineage.IsDistinctive(value) && x.literals[x.hasher.literal(value)] != nil {
				x.named.values = append(x.named.values, value)
			}
		}
	}
	return slices.ContainsFunc(x.named.values, func(value string) bool {
		has := func(field change.Field) bool { return strings.EqualFold(field.Value, value) }
		return !slices.ContainsFunc(r.Before, has) && !slices.ContainsFunc(r.After, has) &&
			slices.ContainsFunc(x.literals[x.hasher.literal(value)], func(e *archive.Erasure) bool {
				return !at.Before(e.Until) && concerns(r, e.Tables)
			})
	})
}

// Omits reports whether a row, as a table had it at a position, has been erased.
func (x *Eraser) Omits(table change.TableName, key []string, row change.Row, at stream.Position) bool {
	if x == nil {
		return false
	}
	within := func(s archive.Stretch) bool { return !at.Before(s.From) && !s.To.Before(at) }
	return slices.ContainsFunc(x.columns[table], func(columns []string) bool {
		return x.hadKey(image{table: table, key: columns}, keyIn(columns, row), at, within)
	}) || len(x.living) > 0 && x.resembles(image{table: table, key: key, row: row}, at)
}

// MayOmit is false if Omits is so for every row of a table.
func (x *Eraser) MayOmit(table change.TableName) bool {
	return x != nil && (x.Touches(table) || len(x.living) > 0)
}

// concerns reports whether a record is of one of some tables, or its statement may name one.
func concerns(r *change.Record, tables []archive.ErasedTable) bool {
	if slices.ContainsFunc(tables, func(t archive.ErasedTable) bool { return t.Name == tableOf(r) }) {
		return true
	}
	sql := strings.ToLower(beginningOf(r.SQL))
	return slices.ContainsFunc(tables, func(t archive.ErasedTable) bool {
		return slices.Contains(r.Tables, t.Name) || r.IsRow() && hasWord(sql, strings.ToLower(t.Name.Table), "_")
	})
}

// hasWord reports whether a text has another, with no letter, digit or joining character on either side.
func hasWord(text, word, joining string) bool {
	joins := func(i int) bool {
		if i < 0 || i >= len(text) {
			return false
		}
		c := text[i]
		return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || c >= 0x80 || strings.IndexByte(joining, c) >= 0
	}
	for from := 0; word != ""; from++ {
		i := strings.Index(text[from:], word)
		if i < 0 {
			break
		}
		from += i
		if !joins(from-1) && !joins(from+len(word)) {
			return true
		}
	}
	return false
}
