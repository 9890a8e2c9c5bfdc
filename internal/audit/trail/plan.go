package trail

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// mostStretches bounds a plan's memory. A search that matches so much gains little from one.
const mostStretches = 250_000

// stretches has the part of each that is worth reading. Nil stands for all of all.
type stretches map[Place]span

var errTooWide = errors.New("the search is too wide for a plan")

// add takes a span that lies within one stretch.
func (s stretches) add(part span) error {
	if known, has := s[part.from.stretch()]; has {
		part = part.cover(known)
	}
	s[part.from.stretch()] = part
	if len(s) > mostStretches {
		return errTooWide
	}
	return nil
}

// span is the places from one up to, and without, another.
type span struct{ from, to Place }

func (s span) cover(other span) span {
	return span{
		slices.MinFunc([]Place{s.from, other.from}, Place.Compare),
		slices.MaxFunc([]Place{s.to, other.to}, Place.Compare),
	}
}

// plan returns the parts of the trail that may hold a match for one of the filters, in order.
func (v *View) plan(filters ...Filter) ([]span, error) {
	entries, err := v.snapshot.All()
	if err != nil {
		return nil, err
	}
	defer entries.Close()
	found, bounds := stretches{}, span{from: End}
	for _, f := range filters {
		bounds = bounds.cover(f.within)
		if f.causes != nil {
			if err := f.causes.load(f, f.cascadedTables(entries)); err != nil {
				return nil, err
			}
		}
		if more := f.stretches(entries); more == nil {
			found = nil
		} else if found != nil {
			for _, part := range more {
				_ = found.add(part) // Each filter's share is bounded.
			}
		}
	}
	if found == nil {
		return []span{bounds}, entries.Error()
	}
	var spans []span
	for _, at := range slices.SortedFunc(maps.Keys(found), Place.Compare) {
		if part, last := found[at], len(spans)-1; last >= 0 && spans[last].to == part.from {
			spans[last].to = part.to
		} else if bounds.from.Before(part.to) && part.from.Before(bounds.to) {
			spans = append(spans, part)
		}
	}
	return spans, entries.Error()
}

func (f Filter) stretches(entries *disk.Iterator) stretches {
	if f.within.from.nextStretch().nextStretch().Compare(f.within.to) >= 0 {
		return nil // Reading so little is cheaper than asking.
	}
	byKind, byTime := f.stretchesByKind(entries), f.stretchesByTime(entries)
	if byKind == nil {
		return byTime
	}
	if byTime != nil {
		maps.DeleteFunc(byKind, func(at Place, _ span) bool {
			_, inTime := byTime[at]
			return !inTime
		})
	}
	return byKind
}

func (f Filter) stretchesByTime(entries *disk.Iterator) stretches {
	if f.since.IsZero() && f.until.IsZero() {
		return nil
	}
	found, beyond := stretches{}, []byte{minutePrefix + 1}
	if !f.until.IsZero() {
		beyond = append(minutePrefixOf(f.until), End[:]...)
	}
	for more := entries.SeekGE(minutePrefixOf(f.since)); more &&
		bytes.Compare(entries.Key(), beyond) < 0; more = entries.Next() {
		if found.add(spanOfEntry(entries.Key())) != nil {
			return nil
		}
	}
	for _, doubt := range f.doubts {
		for next := doubt.From; entries.SeekGE(firstChunkAt(next)) && entries.Key()[0] == recordPrefix; {
			at := chunkKey(entries.Key()).group().Place()
			next = at.nextStretch()
			if doubt.To.Before(at) {
				break
			}
			if found.add(span{at.stretch(), next}) != nil {
				return nil
			}
		}
	}
	return found
}

func stretchOfEntry(entry []byte) Place { return Place(entry[len(entry)-len(Place{}):]) }

func spanOfEntry(entry []byte) span {
	return span{stretchOfEntry(entry), stretchOfEntry(entry).nextStretch()}
}

// spanOfRowEntry is that of one transaction.
func spanOfRowEntry(entry []byte) span {
	at := placeOfRowEntry(entry)
	return span{at, at.withOffset(at.offset() + 1)}
}

// stretchesByKind goes through the kinds that the trail has, and takes the entries of those that may match.
func (f Filter) stretchesByKind(entries *disk.Iterator) stretches {
	if len(f.tables.patterns)+len(f.query.Ops)+len(f.accounts.patterns)+len(f.excepted)+len(f.keys) == 0 {
		return nil
	}
	found, lookedUp := stretches{}, map[string]bool{}
	for k := range kindsIn(entries) {
		if !f.mayMatch(k) {
			continue
		}
		prefixes, spanOf := [][]byte{k.prefix()}, spanOfEntry
		if key, indexed := f.indexedKey(k); indexed {
			prefixes, spanOf = nil, spanOfRowEntry
			for _, value := range key.indexed() {
				prefixes = append(prefixes, rowPrefixOf(k.table, value))
			}
		}
		for _, prefix := range prefixes {
			if lookedUp[string(prefix)] {
				continue
			}
			lookedUp[string(prefix)] = true
			for more := entries.SeekGE(prefix); more && bytes.HasPrefix(entries.Key(), prefix); more = entries.Next() {
				if found.add(spanOf(entries.Key())) != nil {
					return nil
				}
			}
		}
	}
	if f.causes != nil {
		for at := range f.causes.found {
			if found.add(span{at, at.withOffset(at.offset() + 1)}) != nil {
				return nil
			}
		}
	}
	return found
}

// cascadedTables returns those of the filter's that a cascade has reached.
func (f Filter) cascadedTables(entries *disk.Iterator) (tables []change.TableName) {
	for k := range kindsIn(entries) {
		if k.key == cascaded && f.tables.has(k.table) && !slices.Contains(tables, k.table) {
			tables = append(tables, k.table)
		}
	}
	return tables
}

// kindsIn returns each kind that the index has. The caller may move the iterator meanwhile.
func kindsIn(entries *disk.Iterator) iter.Seq[kind] {
	return func(yield func(kind) bool) {
		for next := []byte{kindPrefix}; entries.SeekGE(next) && entries.Key()[0] == kindPrefix; {
			prefix := entries.Key()[:len(entries.Key())-len(Place{})]
			next = slices.Concat(prefix, End[:])
			if !yield(parseKind(prefix)) {
				return
			}
		}
	}
}

func (f Filter) mayMatch(k kind) bool {
	sample := k.sample()
	return f.matchesOperation(sample) && (f.tables.match(sample) || f.tables.mayBeDroppedBy(sample)) &&
		(len(f.keys) == 0 || sample.IsRow() && k.key != cascaded) && (!f.onlyCascades || k.key == cascaded)
}

// indexedKey returns the condition on a column of the kind's primary key. The last tends to be the most selective.
func (f Filter) indexedKey(k kind) (key, bool) {
	for _, column := range slices.Backward(strings.Split(k.key, "\x00")) {
		if i := slices.IndexFunc(f.keys, func(key key) bool { return key.isOn(column) }); i >= 0 {
			return f.keys[i], true
		}
	}
	return key{}, false
}
