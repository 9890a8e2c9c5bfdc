package audit

import (
	"bytes"
	"context"
	"iter"

	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/disk"
)

// Records is a stream of records that ends at the first error.
type Records = iter.Seq2[change.Record, error]

// Search returns the matching records of several trails, oldest first. Each trail
// keeps its commit order, and time decides only between trails.
func Search(ctx context.Context, trails []*Trail, filter Filter) Records {
	return func(yield func(change.Record, error) bool) {
		type head struct {
			record change.Record
			next   func() (change.Record, error, bool) //nolint:staticcheck // The order is iter.Pull2's.
		}
		var heads []*head
		// advance reports whether the search goes on.
		advance := func(h *head) (more, ok bool) {
			var err error
			if h.record, err, more = h.next(); err != nil {
				yield(change.Record{}, err)
			}
			return more, err == nil
		}
		for _, trail := range trails {
			next, stop := iter.Pull2(trail.search(ctx, filter))
			defer stop()
			h := &head{next: next}
			if more, ok := advance(h); !ok {
				return
			} else if more {
				heads = append(heads, h)
			}
		}
		for count := 0; len(heads) > 0 && !filter.Reached(count); count++ {
			oldest := 0
			for i, h := range heads {
				if h.record.Time.Before(heads[oldest].record.Time) {
					oldest = i
				}
			}
			if !yield(heads[oldest].record, nil) || filter.Reached(count+1) {
				return
			}
			if more, ok := advance(heads[oldest]); !ok {
				return
			} else if !more {
				heads = append(heads[:oldest], heads[oldest+1:]...)
			}
		}
	}
}

func (t *Trail) search(ctx context.Context, filter Filter) Records {
	return func(yield func(change.Record, error) bool) {
		if err := t.scan(ctx, filter, func(r change.Record) bool { return yield(r, nil) }); err != nil {
			yield(change.Record{}, err)
		}
	}
}

// scan returns nil at once if visit returns false.
func (t *Trail) scan(ctx context.Context, filter Filter, visit func(change.Record) bool) error {
	snapshot := t.db.NewSnapshot()
	defer snapshot.Close()
	partial, err := disk.Get(snapshot, partialKey)
	if err != nil {
		return err
	}
	chunks, err := disk.Scan(snapshot, []byte{recordPrefix})
	if err != nil {
		return err
	}
	defer chunks.Close()
	for more := chunks.First(); more; more = chunks.Next() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if partial != nil && bytes.HasPrefix(chunks.Key()[1:], partial) {
			continue
		}
		for chunk := newChunkReader(chunks.Value(), t.source); chunk.in.More() && filter.covers(chunk.last.Time); {
			record, err := chunk.next()
			if err != nil {
				return err
			}
			if filter.Matches(record) && !visit(record) {
				return nil
			}
		}
	}
	return chunks.Error()
}
