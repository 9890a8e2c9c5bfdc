package erasure

import (
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// mostValues bounds those of a row's past values that statements are searched for.
const mostValues = 64

// Search is what it takes to find a row.
type Search struct {
	Target
	Tables []archive.ErasedTable
	Until  stream.Position
	// Holds reports whether some values are the Target's key, however that was spelled.
	Holds func(*engine.Table, change.Row) bool
	// Records visits all that come before Until, in order, and the same each time.
	Records func(visit func(*change.Record)) error
	// Orphans is the same for what only an old source has.
	Orphans func(visit func(*change.Record)) error
	// Sightings are what snapshots have of the row, oldest first.
	Sightings []Sighting
	// Mask does to a record what the rules do to a stored one. Earlier is nil without an earlier erasure.
	Mask    func(*change.Record) bool
	Earlier *Eraser
	Secret  []byte
	SQL     engine.SQL
}

// Sighting is the rows with the key that a table had at a position.
type Sighting struct {
	Table archive.ErasedTable
	At    stream.Position
	Rows  []change.Row
	// Stored says that a snapshot has them, and not only the log that follows one.
	Stored bool
}

// Found is an erasure, and what it would take.
type Found struct {
	archive.Erasure
	Counts
	// Fresh says that an earlier erasure has not taken all of it.
	Fresh bool
	// Orphaned says that an old source's log after a fork has some of the changes.
	Orphaned bool
	// Elsewhere are the tables whose records keep one of its distinctive values, in other rows or their statements.
	Elsewhere []change.TableName
	// telling are the row's values that no other row has, in lower case.
	telling []string
}

// Counts are of what the mirror has of a row.
type Counts struct {
	// Changes are those of the row itself, and Statements the others whose text has its values.
	Changes    int `json:"changes"`
	Statements int `json:"statements"`
	Snapshots  int `json:"snapshots"`
	// OtherKeys counts those that the row had before or after.
	OtherKeys int `json:"other_keys"`
	// Unjudged counts the changes to its table that were logged as SQL, and name neither its key nor a value of it.
	Unjudged int `json:"unjudged"`
}

// Any reports whether the mirror has anything of the row.
func (f Found) Any() bool { return f.Changes+f.Statements+f.Snapshots+len(f.Living) > 0 }

// IsToldBy reports whether a text has one of the values that only the row has.
func (f Found) IsToldBy(text string) bool {
	spaced := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	text = spaced(plain(text))
	return slices.ContainsFunc(f.telling, func(value string) bool { return hasWord(text, spaced(value), "") })
}

// finder is the work on one Search.
type finder struct {
	Search
	found  Found
	hasher *hasher
	lives  lives
	places places
	// present has the rows as the log has left them so far.
	present map[rowKey]change.Row
	// home is the table that has them, as is known from seen on.
	home change.TableName
	seen stream.Position
	// values are those that may tell the row from others. One that another row has had is false.
	values map[string]bool
	traces map[archive.Hash]bool
}

// Find reads the log twice, and once more for each key that the row had before the one that was asked for.
func (s Search) Find() (Found, error) {
	f := &finder{
		Search: s, hasher: newHasher(s.Secret), lives: lives{until: s.Until, byKey: map[rowKey][]*life{}},
		traces: map[archive.Hash]bool{},
	}
	f.lives.ask(keyIn(s.columns(), s.Key))
	for complete := false; !complete; complete = f.lives.settle() {
		f.begin()
		if err := f.read(f.trace); err != nil {
			return Found{}, err
		}
	}
	f.takeLastSightings()
	statements := &statements{finder: f, elsewhere: newElsewhere(f)}
	if err := f.read(statements.take); err != nil {
		return Found{}, err
	}
	statements.end()
	return f.conclude(), nil
}

// read visits each record, with its table and its step if it is a row of one of the Tables.
func (f *finder) read(visit func(*change.Record, *archive.ErasedTable, step)) error {
	number, tables := 0, f.Tables
	take := func(r *change.Record) {
		number++
		s := step{number: number, at: f.places.of(r)}
		for i := 0; i < len(tables) && r.IsRow() && r.Erased != change.ErasedRow; i++ {
			table := &tables[i]
			if table.Name != tableOf(r) || s.at.Before(table.From) || !s.at.Before(table.To) {
				continue
			}
			if s.before, s.after = keysOf(r, table.Columns); s.before != "" || s.after != "" {
				visit(r, table, s)
				return
			}
		}
		visit(r, nil, s)
	}
	if err := f.Records(take); err != nil {
		return err
	}
	// Like a copy's rows, they say nothing of what has become of the row.
	counted, tables := f.found.Changes, slices.Clone(tables)
	for i := range tables {
		tables[i].Copy = true
	}
	err := f.Orphans(take)
	f.found.Orphaned = f.found.Orphaned || f.found.Changes > counted
	return err
}

// begin forgets what an earlier reading has counted, and starts from what the snapshots have.
func (f *finder) begin() {
	f.found, f.present, f.values = Found{}, map[rowKey]change.Row{}, map[string]bool{}
	for _, sighting := range f.Sightings {
		if len(sighting.Rows) > 0 && sighting.Stored {
			f.found.Snapshots++
		}
		for _, row := range sighting.Rows {
			key := keyIn(sighting.Table.Columns, row)
			f.lives.ask(key)
			f.present[key], f.found.Went = row, sighting.At
			f.home, f.seen = sighting.Table.Name, sighting.At
			f.noteValues(row, mostValues)
			f.found.Fresh = f.found.Fresh || !f.Earlier.Omits(sighting.Table.Name, f.primaryKey(), row, sighting.At)
		}
	}
}

func (f *finder) primaryKey() []string { return f.Definition.PrimaryKey }

// takeLastSightings knows better than the log whether the row is still there, after a cascade or a TRUNCATE.
func (f *finder) takeLastSightings() {
	last := slices.DeleteFunc(slices.Clone(f.Sightings), func(s Sighting) bool { return s.At != f.Until })
	kept := slices.ContainsFunc(f.Tables, func(t archive.ErasedTable) bool { return t.To == f.Until })
	maps.DeleteFunc(f.present, func(key rowKey, _ change.Row) bool {
		gone := !kept || len(last) > 0 && f.lives.wasAsked(key)
		if gone {
			f.found.Went = f.Until
		}
		return gone
	})
	for _, sighting := range last {
		for _, row := range sighting.Rows {
			f.present[keyIn(sighting.Table.Columns, row)] = row
		}
	}
	for _, row := range f.present {
		f.noteValues(row, forever)
		f.found.Went = f.Until
	}
}

func (f *finder) noteValues(row change.Row, most int) {
	const longest = 1000
	for _, field := range row {
		if len(f.values) < most && len(field.Value) <= longest && lineage.IsDistinctive(field.Value) &&
			!strings.HasPrefix(field.Value, "<") { // That is what stands in for a masked one.
			f.values[field.Value] = true
		}
	}
}

// trace takes a record of a reading that follows the row.
func (f *finder) trace(r *change.Record, table *archive.ErasedTable, s step) {
	if r.Op == change.DDL && !s.at.Before(f.seen) {
		f.followTable(r, s.at)
	}
	if table == nil {
		return
	}
	for _, key := range slices.Compact([]rowKey{s.before, s.after}) {
		if key != "" && !masksKey(r, table.Columns) && f.Holds(f.Definition, key.fields(f.columns())) {
			f.lives.ask(key)
		}
	}
	if !table.Copy {
		f.lives.follow(s)
	}
	if !f.isOfRow(table, s) {
		return
	}
	f.noteChange(r, s)
	if !table.Copy {
		row := merged(f.present[s.before], r)
		delete(f.present, s.before)
		if !s.at.Before(f.seen) {
			f.home = table.Name
		}
		if s.after != "" {
			f.present[s.after] = row
		}
	}
}

// followTable takes DDL, which may rename the row's table, or do away with all of its rows.
func (f *finder) followTable(r *change.Record, at stream.Position) {
	replaced := slices.ContainsFunc(r.Renames, func(step change.Rename) bool { return step.To == f.home })
	for _, step := range r.Renames {
		if step.From == f.home && !replaced { // After a swap, the copy has the row.
			f.home = step.To
		}
	}
	head := f.SQL.Head(r.SQL)
	drops := head.Verb == "DROP" || head.OrReplace
	if len(f.present) > 0 && !head.Temporary && (drops && head.Object == "DATABASE" && r.Database == f.home.Database ||
		(head.Verb == "TRUNCATE" || drops && head.Object == "TABLE") && slices.Contains(r.Tables, f.home)) {
		clear(f.present)
		f.noteWent(at)
	}
}

func (f *finder) isOfRow(table *archive.ErasedTable, s step) bool {
	if table == nil {
		return false
	}
	copied := func(one *life) bool { return !one.unsure && mayCopy(table, one.Stretch, s.at) }
	return f.lives.has(s) || slices.ContainsFunc(f.lives.byKey[s.before], copied) ||
		slices.ContainsFunc(f.lives.byKey[s.after], copied)
}

func (f *finder) noteChange(r *change.Record, s step) {
	seen := slices.ContainsFunc(f.Sightings, func(other Sighting) bool {
		return len(other.Rows) > 0 && !s.at.Before(other.At)
	})
	if f.found.Changes == 0 && r.Op == change.Insert && !seen {
		f.found.Came = s.at
	}
	f.found.Changes++
	f.noteWent(s.at)
	f.noteValues(r.Before, mostValues)
	f.noteValues(r.After, mostValues)
	erased := *r
	f.Earlier.Erase(&erased)
	f.found.Fresh = f.found.Fresh || erased.Erased != change.ErasedRow
}

func (f *finder) noteWent(at stream.Position) {
	if f.found.Went.Before(at) {
		f.found.Went = at
	}
}

func (f *finder) conclude() Found {
	found := f.found
	found.Table, found.Until, found.Tables = f.Table, f.Until, f.Tables
	others := map[rowKey]bool{}
	for _, one := range f.lives.all {
		found.Keys = append(found.Keys, archive.ErasedKey{Hash: f.hasher.key(one.key), Stretch: one.Stretch})
		if !one.asked {
			others[one.key] = true
		}
	}
	found.OtherKeys, found.Traces = len(others), slices.Sorted(maps.Keys(f.traces))
	for value, telling := range f.values {
		if telling {
			found.telling = append(found.telling, plain(value))
		}
	}
	for key, row := range f.present {
		found.Living = append(found.Living, f.likeness(key, row))
		for _, field := range row {
			if f.values[field.Value] {
				found.Literals = append(found.Literals, f.hasher.literal(field.Value))
			}
		}
	}
	return found
}

func (f *finder) likeness(key rowKey, row change.Row) archive.Likeness {
	l, inKey := archive.Likeness{Key: f.hasher.key(key)}, key.fields(f.columns())
	for _, field := range row {
		if i := f.Definition.ColumnNamed(field.Name); i < 0 || !f.Definition.Columns[i].Generated {
			l.Columns = append(l.Columns, field.Name)
		}
		// A later row with the key has the key's values too.
		if f.values[field.Value] && !slices.ContainsFunc(inKey, func(k change.Field) bool {
			return k.Value == field.Value
		}) {
			l.Values = append(l.Values, f.hasher.value(key, field.Value))
		}
	}
	l.Whole = f.hasher.sum('w', string(keyIn(l.Columns, row)))
	return l
}
