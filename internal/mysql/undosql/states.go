package undosql

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// rowState is what has become of a row that a wanted change has touched.
type rowState struct {
	// count is 1 or 0. In a table without a key it is the least number of such rows that there are.
	count int
	// others is how many of them changes that are not wanted have added, less those that they have taken.
	others int
	// values are by their slots.
	values rowvalue.Row
	// by says where the last change that is not wanted lies. It is empty if there has been none.
	by string
}

// rowStates keeps them by table and key.
type rowStates struct {
	space scratch.Space
	// earlier, unless it is nil, has those that have not been set here.
	earlier *rowStates
	// truncations says, by a table's number, where it has been emptied.
	truncations map[int][]string
}

func newRowStates(store *scratch.Store) *rowStates {
	return &rowStates{space: store.NewSpace(), truncations: map[int][]string{}}
}

func (r *rowStates) truncationsOf(key []byte) []string {
	return r.truncations[int(binary.BigEndian.Uint32(key))]
}

// keyOf returns nil for an image that does not say which row it is.
func (s *shape) keyOf(row rowvalue.Row) []byte {
	key := binary.BigEndian.AppendUint32(nil, uint32(s.table.number))
	places := s.identity
	if places == nil {
		places = past.Writable(s.definition)
	}
	if row == nil || !row.Has(places) {
		return nil
	}
	if s.identity != nil {
		return rowvalue.AppendKey(key, s.definition.Columns, places, row)
	}
	sum := sha256.Sum256(rowvalue.AppendKey(nil, s.definition.Columns, places, row))
	return append(key, sum[:16]...)
}

func (r *rowStates) get(key []byte) (state rowState, tracked bool) {
	if r == nil || key == nil {
		return state, false
	}
	in := r.space.Get(key)
	if in == nil {
		return r.earlier.get(key)
	}
	if all, seen := r.truncationsOf(key), int(in.Uint()); seen < len(all) {
		return rowState{by: all[seen]}, true
	}
	return rowState{count: int(in.Uint()), others: int(in.Uint()), by: in.Text(), values: rowvalue.Read(in, nil)}, true
}

func (r *rowStates) set(key []byte, state rowState) {
	var value []byte
	for _, n := range []int{len(r.truncationsOf(key)), state.count, state.others} {
		value = pack.Uint(value, uint64(n))
	}
	r.space.Set(key, state.values.Append(pack.String(value, state.by)))
}

// take has a state take the values that a change has given a row. Those that it has left alone stay as they are
// spelled, since DDL may have converted them.
func (s *rowState) take(shape *shape, before, after rowvalue.Row) {
	s.values = append(s.values, make(rowvalue.Row, len(shape.table.slots)-len(s.values))...)
	for i, slot := range shape.slots {
		v := after[i]
		if v.Kind != rowvalue.Absent && (before == nil || before[i] != v || s.values[slot].Kind == rowvalue.Absent) {
			s.values[slot] = rowvalue.Identity(&shape.definition.Columns[i], v)
		}
	}
}

// has reports whether a row has an image's value at some place, as far as is known.
func (s *rowState) has(shape *shape, image rowvalue.Row, place int) bool {
	slot := shape.slots[place]
	return slot >= len(s.values) || s.values[slot].Kind == rowvalue.Absent ||
		s.values[slot] == rowvalue.Identity(&shape.definition.Columns[place], image[place])
}

// move makes a change. One that is not wanted says where it lies, and counts only for rows that are tracked.
func (r *rowStates) move(shape *shape, before, after rowvalue.Row, by func() string) {
	from, to := shape.keyOf(before), shape.keyOf(after)
	if to == nil && after != nil && before != nil { // A minimal image has only what has changed.
		to = shape.keyOf(past.Overlay(before, after))
	}
	old, tracked := r.get(from)
	note := func(key []byte, state rowState, added int) {
		if by != nil {
			state.by, state.others = by(), state.others+added
		}
		r.set(key, state)
	}
	if from != nil && string(from) == string(to) {
		if tracked || by == nil {
			old.count = max(old.count, 1)
			old.take(shape, before, after)
			note(from, old, 0)
		}
		return
	}
	if from != nil && (tracked || by == nil) {
		note(from, rowState{count: max(old.count-1, 0), others: old.others, by: old.by}, -1)
	}
	if next, tracked := r.get(to); to != nil && (tracked || by == nil) {
		next.count++
		if shape.identity != nil {
			next.count, next.values, next.by = 1, old.values, cmp.Or(old.by, next.by)
			next.take(shape, before, after)
		}
		note(to, next, 1)
	}
}

func (r *rowStates) noteWanted(e *entry) { r.move(e.shape, e.before, e.after, nil) }

func (r *rowStates) noteOther(shape *shape, c *past.Change, spell func(stream.Position) string) {
	r.move(shape, c.Before, c.After, func() string { return placeAndTime(c.Transaction, spell) })
}

func placeAndTime(txn stream.Transaction, spell func(stream.Position) string) string {
	return spell(txn.Begin) + ", " + trail.Instant(txn.Time)
}
