package past

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// Table is the rows of one: those of its base, as far as its own do not stand in for them.
type Table struct {
	// Definition is nil if Lost is set from the start.
	Definition *engine.Table
	// Lost says why the rows are not known, if they are not.
	Lost *asof.Inexact

	store *scratch.Store
	// own has rows by their primary key, or by a serial number. An empty value hides a row of the base.
	own    scratch.Space
	serial uint64
	// base is nil once all rows are its own.
	base    *base
	key     []int
	indexes []*index
	only    *narrowing
	// doubted marks the columns that may have unknown values, and unplaced says that a step of the base may fail.
	doubted  []bool
	unplaced bool
	// ghosts counts the values of dropped columns, which follow the others in each row.
	ghosts int

	// asCandidates has just Definition.
	asCandidates []*engine.Table
	id, encoded  []byte
}

func newTable(store *scratch.Store, definition *engine.Table) *Table {
	t := &Table{store: store, own: store.NewSpace()}
	t.define(definition)
	t.doubted = make([]bool, len(definition.Columns))
	return t
}

func (t *Table) define(definition *engine.Table) {
	t.Definition, t.key = definition, definition.Places(definition.PrimaryKey)
	t.asCandidates = []*engine.Table{definition}
}

// keyOf holds until the next call.
func (t *Table) keyOf(row rowvalue.Row) []byte {
	t.id = rowvalue.AppendKey(t.id[:0], t.Definition.Columns, t.key, row)
	return t.id
}

func (t *Table) get(id []byte) rowvalue.Row {
	if in := t.own.Get(id); in != nil && in.More() {
		return rowvalue.Read(in, nil)
	}
	return nil
}

// put adds a row, or replaces the one with its key if there is no index.
func (t *Table) put(row rowvalue.Row) {
	if t.key == nil {
		t.serial++
		t.id = binary.BigEndian.AppendUint64(t.id[:0], t.serial)
	} else {
		t.keyOf(row)
	}
	t.putAt(t.id, row)
}

func (t *Table) putAt(id []byte, row rowvalue.Row) {
	for i := range t.doubted {
		t.doubted[i] = t.doubted[i] || row[i].Kind == rowvalue.Unknown
	}
	t.encoded = row.Append(t.encoded[:0])
	t.own.Set(id, t.encoded)
	for _, x := range t.indexes {
		x.add(id, row)
	}
}

// remove needs the row only if there is an index.
func (t *Table) remove(id []byte, row rowvalue.Row) {
	for _, x := range t.indexes {
		x.remove(id, row)
	}
	if t.base == nil {
		t.own.Delete(id)
	} else {
		t.own.Set(id, nil)
	}
}

// replace takes a row that has been read, and what has become of it, which is nil if it is gone.
func (t *Table) replace(id []byte, old, row rowvalue.Row) {
	if row == nil || t.key != nil && !bytes.Equal(id, t.keyOf(row)) {
		t.remove(id, old)
		if row != nil {
			t.put(row)
		}
		return
	}
	for _, x := range t.indexes {
		x.remove(id, old)
	}
	t.putAt(id, row)
}

func (t *Table) clear() {
	t.own.Clear()
	t.dropIndexes()
	t.base, t.unplaced = nil, false
	clear(t.doubted)
}

func (t *Table) isEmpty() bool {
	for range t.own.Each(nil) {
		return false
	}
	return t.only == nil && (t.base == nil || len(t.base.pieces) == 0)
}

// load makes all rows its own, so that they can be looked up.
func (t *Table) load(ctx context.Context) error {
	if t.base == nil {
		return nil
	}
	err := t.merge(ctx, func(row rowvalue.Row) error {
		t.put(row)
		return nil
	}, nil)
	t.base, t.unplaced = nil, false
	return err
}

// Each visits the rows, each of which holds until the next. They come in the order of a key of integers or times.
func (t *Table) Each(ctx context.Context, visit func(rowvalue.Row) error) error {
	return errors.Join(t.merge(ctx, visit, visit), t.store.Err())
}

// merge visits the rows of the base that are still there, and its own unless ofOwn is nil.
func (t *Table) merge(ctx context.Context, ofBase, ofOwn func(rowvalue.Row) error) error {
	next, stop := iter.Pull2(t.own.Each(nil))
	defer stop()
	id, value, more := next()
	untouched := !more
	var row rowvalue.Row
	var key, highest []byte
	ownBefore := func(limit []byte) (err error) {
		for ; more && err == nil && (limit == nil || bytes.Compare(id, limit) < 0); id, value, more = next() {
			if ofOwn != nil && len(value) > 0 {
				row = rowvalue.Read(pack.NewReader(value), row)
				err = cmp.Or(ofOwn(row), context.Cause(ctx))
			}
		}
		return err
	}
	err := t.eachOfBase(ctx, untouched, func(row rowvalue.Row) error {
		if untouched || t.key == nil {
			return ofBase(row)
		}
		key = rowvalue.AppendKey(key[:0], t.Definition.Columns, t.key, row)
		if bytes.Compare(key, highest) < 0 { // A collation has put it here.
			if t.own.Get(key) != nil {
				return nil
			}
			return ofBase(row)
		}
		highest = append(highest[:0], key...)
		if err := ownBefore(key); err != nil || more && bytes.Equal(id, key) {
			return err
		}
		return ofBase(row)
	})
	if err != nil || ofOwn == nil {
		return err
	}
	return ownBefore(nil)
}

func (t *Table) eachOfBase(ctx context.Context, untouched bool, visit func(rowvalue.Row) error) error {
	switch {
	case t.base == nil, t.only != nil && t.only.unique && !untouched:
		return nil
	case t.only == nil:
		return t.base.each(ctx, t.base.pieces, visit)
	}
	found := false
	picked := func(row rowvalue.Row) error {
		if !t.only.keeps(row) {
			return nil
		}
		found = true
		return visit(row)
	}
	if t.only.unique && len(t.base.pieces) > 1 {
		if err := t.base.each(ctx, t.base.likely(t.only.fields, t.only.typed), picked); err != nil || found {
			return err
		}
	}
	return t.base.each(ctx, t.base.pieces, picked)
}

// Written returns the row with another's primary key, if the log has written that since the snapshot.
func (t *Table) Written(like rowvalue.Row) rowvalue.Row { return t.get(t.keyOf(like)) }

// Count returns how many rows are the same as one, and whether that is certain.
func (t *Table) Count(ctx context.Context, row rowvalue.Row) (count int, certain bool, err error) {
	places := Writable(t.Definition)
	if slices.ContainsFunc(places, func(i int) bool { return t.doubted[i] }) {
		return 0, false, nil
	}
	x, err := t.indexOn(ctx, places, nil)
	if err != nil {
		return 0, false, err
	}
	for _, other := range t.candidates(x, row) {
		if t.agrees(places, other, row) {
			count++
		}
	}
	return count, true, t.store.Err()
}

// Writable returns the places of the columns that are not generated.
func Writable(t *engine.Table) (places []int) {
	for i, c := range t.Columns {
		if !c.Generated {
			places = append(places, i)
		}
	}
	return places
}
