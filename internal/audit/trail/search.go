package trail

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// View is a trail as it was at one moment.
type View struct {
	snapshot disk.Snapshot
	release  func()
	source   string
	checked  indexer
	mask     func(*change.Record) error
	annotate func(*change.Record, Place)
}

// View returns the trail as it is now. The caller must close it.
func (t *Trail) View() *View {
	remove := t.views.add()
	snapshot, release := t.interim.snapshot(t.store())
	return &View{snapshot: snapshot, source: t.source, release: func() {
		release()
		remove()
	}}
}

// Close lets the trail drop what only this view still saw.
func (v *View) Close() { v.release() }

// Refuse makes every read of the view fail.
func (v *View) Refuse(err error) { v.snapshot.Refuse(err) }

// Bookmark returns what the writer had last passed to Mark, or nil.
func (v *View) Bookmark() ([]byte, error) { return v.snapshot.Get(bookmarkKey) }

// Hit is a stored record.
type Hit struct {
	change.Record
	// Group is valid only during the visit.
	Group Key
	chunk chunkKey
	index int
}

// ErrEnough ends a visit without being a failure.
var ErrEnough = errors.New("enough has been seen")

// Search returns the records that match a filter, in commit order. It ignores the filter's limit.
func (v *View) Search(ctx context.Context, filter Filter) Records {
	return recordsOf(func(visit func(Hit) error) error { return v.Visit(ctx, filter, visit) })
}

func recordsOf(walk func(visit func(Hit) error) error) Records {
	return streamOf(func(visit func(change.Record) error) error {
		return walk(func(hit Hit) error { return visit(hit.Record) })
	})
}

// Visit is Search for a caller that needs to know where each record lies.
func (v *View) Visit(ctx context.Context, filter Filter, visit func(Hit) error) error {
	spans, err := v.plan(filter)
	if err != nil {
		return err
	}
	return v.scan(ctx, spans, filter.sieve(visit))
}

func (f Filter) sieve(visit func(Hit) error) func(Hit) error {
	return func(hit Hit) error {
		if f.MatchesAt(hit.Record, hit.Group.Place()) {
			return visit(hit)
		}
		return nil
	}
}

func (v *View) scan(ctx context.Context, spans []span, visit func(Hit) error) error {
	return v.scanFrom(ctx, spans, nil, visit)
}

// scanFrom leaves out the chunks before one.
func (v *View) scanFrom(ctx context.Context, spans []span, from chunkKey, visit func(Hit) error) error {
	partial, err := v.snapshot.Get(partialKey)
	if err != nil {
		return err
	}
	chunks, err := v.snapshot.Scan([]byte{recordPrefix})
	if err != nil {
		return err
	}
	defer chunks.Close()
	for _, s := range spans {
		first, beyond := slices.MaxFunc([][]byte{firstChunkAt(s.from), from}, bytes.Compare), firstChunkAt(s.to)
		for more := chunks.SeekGE(first); more && bytes.Compare(chunks.Key(), beyond) < 0; more = chunks.Next() {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if key := chunkKey(chunks.Key()); !bytes.Equal(key.group(), partial) {
				if err := v.readChunk(key, chunks.Value(), visit); err != nil {
					return err
				}
			}
		}
	}
	return chunks.Error()
}

func readChunk(key chunkKey, data []byte, source string, visit func(Hit) error) error {
	for chunk, index := newChunkReader(data, source), 0; chunk.in.More(); index++ {
		record, err := chunk.next()
		record.Epoch = key.group().Place().epoch() // The key has it, so no chunk needs to.
		if err == nil {
			err = visit(Hit{Record: record, Group: key.group(), chunk: key, index: index})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
