// Package erasure finds all that a source's log has of one row, and keeps that out of every record.
//
// Invariant: an erasure is a note in the archive, with keyed hashes and no value. What it does to a record depends on
// that record alone, so the trail, a backfill, another node and a check of the seals all come to the same.
package erasure

import (
	"regexp"
	"slices"
	"sync"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// Set is a source's erasures, laid out to be looked up. It never changes, so goroutines may share it.
type Set struct {
	secret []byte
	all    []archive.NotedErasure
	// columns has each list that has been a key of a table.
	columns map[change.TableName][][]string
	keys    map[archive.Hash][]*archive.Erasure
	living  map[archive.Hash][]*archive.Erasure
	traces  map[archive.Hash]bool
	// literals has the erasures by their Literals.
	literals map[archive.Hash][]*archive.Erasure
	// wholesale are those with AllStatements.
	wholesale []*archive.Erasure
	// until is the latest Until.
	until stream.Position
}

// NewSet takes some of an archive's erasures, and its secret.
func NewSet(secret []byte, all []archive.NotedErasure) *Set {
	s := &Set{
		secret: secret, all: all, columns: map[change.TableName][][]string{}, traces: map[archive.Hash]bool{},
		keys: map[archive.Hash][]*archive.Erasure{}, living: map[archive.Hash][]*archive.Erasure{},
		literals: map[archive.Hash][]*archive.Erasure{},
	}
	for i := range all {
		s.add(&all[i].Erasure)
	}
	return s
}

// SetOf returns all those of an archive.
func SetOf(state archive.State) *Set { return NewSet(state.ErasureSecret, state.Noted.Erasures) }

func (s *Set) add(e *archive.Erasure) {
	for _, table := range e.Tables {
		same := func(columns []string) bool { return slices.Equal(columns, table.Columns) }
		if !slices.ContainsFunc(s.columns[table.Name], same) {
			s.columns[table.Name] = append(s.columns[table.Name], table.Columns)
		}
	}
	for _, key := range e.Keys {
		s.keys[key.Hash] = append(s.keys[key.Hash], e)
	}
	for _, likeness := range e.Living {
		s.living[likeness.Key] = append(s.living[likeness.Key], e)
	}
	for _, literal := range e.Literals {
		s.literals[literal] = append(s.literals[literal], e)
	}
	for _, trace := range e.Traces {
		s.traces[trace] = true
	}
	if e.AllStatements {
		s.wholesale = append(s.wholesale, e)
	}
	if s.until.Before(e.Until) {
		s.until = e.Until
	}
}

// Count returns how many there are.
func (s *Set) Count() int { return len(s.all) }

// In returns those whose row was in one of some tables at a position. One that was still there when it was erased
// may have been deleted since.
func (s *Set) In(keeps func(change.TableName) bool, at stream.Position) (found []archive.NotedErasure) {
	for _, e := range s.all {
		holds := func(t archive.ErasedTable) bool {
			return keeps(t.Name) && !at.Before(t.From) && (!t.To.Before(at) || t.To == e.Until)
		}
		if e.Came.Before(at) && (len(e.Living) > 0 || !e.Went.Before(at)) && slices.ContainsFunc(e.Tables, holds) {
			found = append(found, e)
		}
	}
	return found
}

// Touches reports whether a row of a table has been erased.
func (s *Set) Touches(table change.TableName) bool { return len(s.columns[table]) > 0 }

// WithKey returns those that took a row with some values as its key out of a table, oldest first.
func (s *Set) WithKey(table change.TableName, row change.Row) (found []archive.NotedErasure) {
	if !s.Touches(table) {
		return nil
	}
	hasher := newHasher(s.secret)
	for _, e := range s.all {
		if slices.ContainsFunc(e.Tables, func(t archive.ErasedTable) bool {
			if t.Name != table {
				return false
			}
			hash := hasher.key(keyIn(t.Columns, row))
			return slices.ContainsFunc(e.Keys, func(k archive.ErasedKey) bool { return k.Hash == hash })
		}) {
			found = append(found, e)
		}
	}
	return found
}

// Sharing returns those that have taken a key of another's from its table, oldest first.
func (s *Set) Sharing(other archive.Erasure) (found []archive.NotedErasure) {
	for _, e := range s.all {
		inTable := func(t archive.ErasedTable) bool { return t.Name == other.Table }
		shared := func(k archive.ErasedKey) bool {
			return slices.ContainsFunc(e.Keys, func(own archive.ErasedKey) bool { return own.Hash == k.Hash })
		}
		if slices.ContainsFunc(e.Tables, inTable) && slices.ContainsFunc(other.Keys, shared) {
			found = append(found, e)
		}
	}
	return found
}

var namedValue = regexp.MustCompile(`(?:^| )([^ =]+)=`)

// RowNamed reads a key as a verification words it: a=1 b=two words.
func RowNamed(text string) (row change.Row) {
	names := namedValue.FindAllStringSubmatchIndex(text, -1)
	for i, name := range names {
		end := len(text)
		if i+1 < len(names) {
			end = names[i+1][0]
		}
		row = append(row, change.Field{Name: text[name[2]:name[3]], Value: text[name[1]:end]})
	}
	return row
}

// Index has the Set of one archive. Its zero value is ready, and it is safe for concurrent use.
type Index struct {
	mu  sync.Mutex
	set *Set
}

// Read returns the erasures as they are now.
func (x *Index) Read(a *archive.Archive) *Set {
	x.mu.Lock()
	defer x.mu.Unlock()
	if state := a.State(); x.set == nil || x.set.Count() != len(state.Noted.Erasures) {
		x.set = SetOf(state)
	}
	return x.set
}
