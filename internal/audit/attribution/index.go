package attribution

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

var (
	indexFormat = disk.NewFormat("facts-index", 1)
	stateKey    = []byte("s")
)

// A finding's key is this, its place, and where its record ends in the journal. So the earliest comes first.
const (
	findingPrefix = 'f'
	keySize       = 1 + 4 + 8 + 8 + 4
)

// place is a position with no epoch.
type place struct {
	file   uint32
	offset int64
}

func (p place) before(q place) bool {
	return p.file < q.file || p.file == q.file && p.offset < q.offset
}

func (p place) key() []byte {
	key := binary.BigEndian.AppendUint32(append(make([]byte, 0, 32), findingPrefix), p.file)
	return binary.BigEndian.AppendUint64(key, uint64(p.offset))
}

// entry is a finding, with how far the log was settled when it came. It counts only after that.
type entry struct {
	fact.Finding
	floor stream.Position
}

func (e entry) place() place { return place{e.File, e.Begin} }

type record struct {
	settled  stream.Position
	findings []fact.Finding
}

func parseRecord(data []byte) (r record, err error) {
	in := pack.NewReader(data)
	r.settled = readPosition(in)
	size := len(appendPosition(nil, r.settled))
	if in.Failed() || size > len(data) {
		return r, fact.ErrMalformed
	}
	r.findings, err = fact.Parse(data[size:])
	return r, err
}

func appendPosition(out []byte, p stream.Position) []byte {
	return pack.Uint(pack.Uint(pack.Uint(pack.String(out, p.Base), uint64(p.Epoch)), uint64(p.File)), uint64(p.Offset))
}

func readPosition(in *pack.Reader) stream.Position {
	return stream.Position{Base: in.Text(), Epoch: uint32(in.Uint()), File: uint32(in.Uint()), Offset: int64(in.Uint())}
}

var errMalformed = errors.New("an entry is malformed")

func stateOf(index *disk.Store) (state, error) {
	stored, err := index.Get(stateKey)
	if err != nil || stored == nil {
		return state{}, err
	}
	in := pack.NewReader(stored)
	st := state{end: journal.Place(in.Uint()), settled: readPosition(in)}
	if in.Failed() {
		return state{}, index.Damaged(errMalformed)
	}
	return st, nil
}

// enter indexes the record that ends at a place, and only then publishes it.
func (s *Store) enter(r record, end journal.Place) error {
	return s.index.Use(func(index *disk.Store) error {
		if err := write(index, s.state.Get().settled, r, end); err != nil {
			return err
		}
		s.state.Set(state{end: end, settled: r.settled})
		return nil
	})
}

// write enters a record that came when the log was settled up to floor.
func write(index *disk.Store, floor stream.Position, r record, end journal.Place) error {
	var batch pebble.Batch
	floor.Base = ""
	var value []byte
	for _, f := range r.findings {
		key := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(place{f.File, f.Begin}.key(), uint64(end)),
			f.Mark)
		value = fact.AppendActor(appendPosition(pack.Uint(value[:0], uint64(f.Last-f.Begin)), floor), f.Actor)
		if err := batch.Set(key, value, nil); err != nil {
			return err
		}
	}
	if err := batch.Set(stateKey, appendPosition(pack.Uint(nil, uint64(end)), r.settled), nil); err != nil {
		return err
	}
	return index.Commit(&batch)
}

// entries returns about limit entries from a place on, and the place before which there are no others.
func (s *Store) entries(from place, limit int) (found []entry, upTo place, err error) {
	err = s.index.Use(func(index *disk.Store) (err error) {
		found, upTo, err = readEntries(index, from, limit)
		return err
	})
	return found, upTo, err
}

func readEntries(index *disk.Store, from place, limit int) (found []entry, upTo place, err error) {
	keys, err := index.Scan(from.key())
	if err != nil {
		return nil, upTo, err
	}
	for more := keys.First(); more; more = keys.Next() {
		key, in := keys.Key(), pack.NewReader(keys.Value())
		if len(key) != keySize {
			return nil, upTo, cmp.Or(index.Damaged(errMalformed), keys.Close())
		}
		var e entry
		e.File = binary.BigEndian.Uint32(key[1:])
		e.Begin = int64(binary.BigEndian.Uint64(key[5:]))
		e.Mark = binary.BigEndian.Uint32(key[21:])
		if len(found) >= limit && found[len(found)-1].place() != e.place() {
			return found, e.place(), keys.Close()
		}
		e.Last, e.floor, e.Actor = e.Begin+int64(in.Uint()), readPosition(in), fact.ReadActor(in)
		if in.Failed() {
			return nil, upTo, cmp.Or(index.Damaged(errMalformed), keys.Close())
		}
		found = append(found, e)
	}
	return found, place{math.MaxUint32, math.MaxInt64}, keys.Close()
}
