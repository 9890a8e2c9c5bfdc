package past

import (
	"context"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// index finds the rows that may have some values, by a hash of those.
type index struct {
	columns []engine.Column
	places  []int
	// gist, unless it is nil, is hashed in the place of a text.
	gist    func(c *engine.Column, data string) string
	entries scratch.Space
	buffer  []byte
}

const hashBytes = 8

// hash returns nil for a row that no foreign key can reach. The result holds until the next call.
func (x *index) hash(row rowvalue.Row) []byte {
	x.buffer = x.buffer[:0]
	for _, i := range x.places {
		c := &x.columns[i]
		v := rowvalue.Identity(c, row[i])
		if x.gist != nil && v.Kind != rowvalue.Known {
			return nil
		}
		if x.gist != nil && rowvalue.IsText(c) {
			v.Data = x.gist(c, v.Data)
		}
		x.buffer = pack.String(append(x.buffer, byte(v.Kind)), v.Data)
	}
	x.buffer = binary.BigEndian.AppendUint64(x.buffer[:0], xxhash.Sum64(x.buffer))
	return x.buffer
}

func (x *index) add(id []byte, row rowvalue.Row) {
	if hash := x.hash(row); hash != nil {
		x.entries.Set(append(hash, id...), nil)
	}
}

func (x *index) remove(id []byte, row rowvalue.Row) {
	if hash := x.hash(row); hash != nil {
		x.entries.Delete(append(hash, id...))
	}
}

// indexOn builds one the first time that it is needed.
func (t *Table) indexOn(ctx context.Context, places []int, gist func(*engine.Column, string) string) (*index, error) {
	for _, x := range t.indexes {
		if slices.Equal(x.places, places) && (x.gist == nil) == (gist == nil) {
			return x, nil
		}
	}
	if err := t.load(ctx); err != nil {
		return nil, err
	}
	x := &index{columns: t.Definition.Columns, places: places, gist: gist, entries: t.store.NewSpace()}
	var row rowvalue.Row
	for id, value := range t.own.Each(nil) {
		if len(value) > 0 {
			row = rowvalue.Read(pack.NewReader(value), row)
			x.add(id, row)
		}
	}
	t.indexes = append(t.indexes, x)
	return x, context.Cause(ctx)
}

func (t *Table) dropIndexes() {
	for _, x := range t.indexes {
		x.entries.Clear()
	}
	t.indexes = nil
}

// candidates yields the rows whose hash is another's, each as it is when its turn comes.
func (t *Table) candidates(x *index, like rowvalue.Row) iter.Seq2[[]byte, rowvalue.Row] {
	return func(yield func([]byte, rowvalue.Row) bool) {
		hash := x.hash(like)
		if hash == nil {
			return
		}
		for entry := range x.entries.Each(hash) {
			id := slices.Clone(entry[hashBytes:])
			if row := t.get(id); row != nil && !yield(id, row) {
				return
			}
		}
	}
}

// agrees reports whether a row may be one that has some values.
func (t *Table) agrees(places []int, row, like rowvalue.Row) bool {
	return !slices.ContainsFunc(places, func(i int) bool {
		return row[i].Kind != rowvalue.Unknown && !rowvalue.Same(&t.Definition.Columns[i], row[i], like[i])
	})
}

// find returns the row that an image from before a change stands for. It is nil if there is none, or no telling.
func (t *Table) find(ctx context.Context, image rowvalue.Row) (id []byte, row rowvalue.Row, err error) {
	if t.key != nil && image.Has(t.key) {
		id = slices.Clone(t.keyOf(image))
		row = t.get(id)
		if row == nil && t.base != nil {
			err = t.load(ctx)
			row = t.get(id)
		}
		return id, row, err
	}
	logged := slices.DeleteFunc(Writable(t.Definition), func(i int) bool { return !image[i].Certain() })
	if err := t.load(ctx); err != nil {
		return nil, nil, err
	}
	x, err := t.indexOn(ctx, slices.DeleteFunc(slices.Clone(logged), func(i int) bool { return t.doubted[i] }), nil)
	if err != nil {
		return nil, nil, err
	}
	ambiguous := false
	for at, other := range t.candidates(x, image) {
		switch {
		case !t.agrees(logged, other, image):
		case other.Has(logged):
			return at, other, nil
		default:
			ambiguous = ambiguous || row != nil && !slices.Equal(row, other)
			id, row = at, other
		}
	}
	if ambiguous {
		return nil, nil, nil
	}
	return id, row, nil
}
