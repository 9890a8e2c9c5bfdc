package scratch

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/afterimage-db/afterimage/internal/base/pack"
)

// Space is a set of keys of its own in a store.
type Space struct {
	store  *Store
	number uint32
}

const prefixBytes = 4

// NewSpace returns an empty one.
func (s *Store) NewSpace() Space {
	s.spaces++
	return Space{s, s.spaces}
}

// full holds until the next call.
func (s Space) full(key []byte) []byte {
	s.store.key = append(binary.BigEndian.AppendUint32(s.store.key[:0], s.number), key...)
	return s.store.key
}

// Set copies key and value.
func (s Space) Set(key, value []byte) { s.store.wrote(s.store.batch.Set(s.full(key), value, nil)) }

// Delete removes a key if it is there.
func (s Space) Delete(key []byte) { s.store.wrote(s.store.batch.Delete(s.full(key), nil)) }

// Clear removes all keys.
func (s Space) Clear() {
	bounds := s.bounds(nil)
	s.store.wrote(s.store.batch.DeleteRange(bounds.LowerBound, bounds.UpperBound, nil))
}

// Get returns a reader of a key's value, or nil.
func (s Space) Get(key []byte) *pack.Reader {
	s.store.commit()
	value, closer, err := s.store.db.Get(s.full(key))
	if err != nil {
		if !errors.Is(err, pebble.ErrNotFound) {
			s.store.fail(err)
		}
		return nil
	}
	defer closer.Close()
	return pack.NewReader(value)
}

func (s Space) bounds(prefix []byte) *pebble.IterOptions {
	lower := slices.Clone(s.full(prefix))
	upper := slices.Clone(lower)
	for upper[len(upper)-1] == 0xFF {
		upper = upper[:len(upper)-1]
	}
	upper[len(upper)-1]++
	return &pebble.IterOptions{LowerBound: lower, UpperBound: upper}
}

// Each yields in order the keys that begin with a prefix, as they were when it began. A key and its value hold until
// the next.
func (s Space) Each(prefix []byte) iter.Seq2[[]byte, []byte] {
	return s.scan(prefix, (*pebble.Iterator).First, (*pebble.Iterator).Next)
}

// Backward is Each for all keys, the last first.
func (s Space) Backward() iter.Seq2[[]byte, []byte] {
	return s.scan(nil, (*pebble.Iterator).Last, (*pebble.Iterator).Prev)
}

func (s Space) scan(prefix []byte, first, next func(*pebble.Iterator) bool) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		s.store.commit()
		entries, err := s.store.db.NewIter(s.bounds(prefix))
		if err != nil {
			s.store.fail(err)
			return
		}
		defer func() { s.store.note(entries.Close()) }()
		for more := first(entries); more && yield(entries.Key()[prefixBytes:], entries.Value()); {
			more = next(entries)
		}
	}
}
