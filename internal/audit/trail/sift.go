package trail

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// Verdict is what becomes of a stored record.
type Verdict uint8

// The verdicts.
const (
	Keep Verdict = iota
	Revise
	Drop
)

// Cursor says how far a pass over the trail has come. The zero value is its beginning.
type Cursor []byte

// Sifted is the outcome of a part of a pass.
type Sifted struct {
	Next Cursor
	// More says that the pass can go on at once.
	More bool
	// Oldest is the read time of the record at which it has stopped, or zero at the end of the trail.
	Oldest time.Time
	// Freed is how many bytes of records have gone.
	Freed int64
}

// Sift has judge look at the changes that follow a cursor and were read by a time, until there
// has been enough for one commit. It works chunk by chunk, so nothing that is kept is ever away.
// Notes are not shown to it.
func (t *Trail) Sift(from Cursor, readBy time.Time, judge func(*change.Record, Place) Verdict) (Sifted, error) {
	sifted := Sifted{Next: from}
	chunks, err := t.store().Scan(append([]byte{recordPrefix}, from...))
	if err != nil {
		return sifted, err
	}
	defer chunks.Close()
	for more, seen := chunks.First(), 0; more; more = chunks.Next() {
		key := chunkKey(chunks.Key())
		if key.group().IsNote() {
			continue
		}
		sifted.More = seen >= batchBytes
		if sifted.More {
			break
		}
		first, err := newChunkReader(chunks.Value(), t.source).next()
		if err != nil {
			return sifted, err
		}
		if first.ReadAt.After(readBy) {
			sifted.Oldest = first.ReadAt
			break
		}
		freed, err := t.siftChunk(key, chunks.Value(), judge)
		if err != nil {
			return sifted, err
		}
		seen, sifted.Freed, sifted.Next = seen+len(chunks.Value()), sifted.Freed+freed, append(bytes.Clone(key[1:]), 0)
	}
	return sifted, chunks.Error()
}

func (t *Trail) siftChunk(
	key chunkKey, data []byte, judge func(*change.Record, Place) Verdict,
) (freed int64, err error) {
	var kept []change.Record
	changed := false
	if err := readChunk(key, data, t.source, func(hit Hit) error {
		verdict := judge(&hit.Record, hit.Group.Place())
		changed = changed || verdict != Keep
		if verdict != Drop {
			kept = append(kept, hit.Record)
		}
		return nil
	}); err != nil || !changed {
		return 0, err
	}
	if err := t.removeChunk(key, data); err != nil || len(kept) == 0 {
		return int64(len(data)), err
	}
	var chunk chunkWriter
	for i := range kept {
		if err := chunk.add(kept[i]); err != nil {
			return 0, err
		}
		if err := t.index.entries(key, &kept[i], t.enter); err != nil {
			return 0, err
		}
	}
	return int64(max(len(data)-len(chunk.data), 1)), t.batch.Set(key, chunk.data, nil)
}

func (t *Trail) removeChunk(key chunkKey, data []byte) error {
	remove := func(entry []byte) error { return t.batch.Delete(entry, nil) }
	if err := remove(key); err != nil {
		return err
	}
	return readChunk(key, data, t.source, func(hit Hit) error { return rowEntries(key, &hit.Record, remove) })
}

// Tidy removes the index's entries for stretches that have no records left, and commits.
func (t *Trail) Tidy() error {
	if err := t.Commit(); err != nil {
		return err
	}
	t.index = indexer{}
	all, err := t.store().All()
	if err != nil {
		return err
	}
	defer all.Close()
	used := map[Place]bool{}
	for next := (Place{}); all.SeekGE(firstChunkAt(next)) && all.Key()[0] == recordPrefix; {
		at := chunkKey(all.Key()).group().Place()
		used[at.stretch()], next = true, at.nextStretch()
	}
	if err := all.Error(); err != nil { // A seek would clear it, and what was not reached would pass for unused.
		return err
	}
	for _, prefix := range []byte{minutePrefix, kindPrefix} {
		for more := all.SeekGE([]byte{prefix}); more && err == nil && all.Key()[0] == prefix; more = all.Next() {
			if !used[stretchOfEntry(all.Key())] {
				err = t.batch.Delete(all.Key(), nil)
			}
		}
	}
	if err := errors.Join(err, all.Error()); err != nil {
		return err
	}
	return t.Commit()
}

// Reclaim rewrites the trail's files without what has been removed. Any goroutine may call it.
func (t *Trail) Reclaim(ctx context.Context) error {
	return t.store().Compact(ctx)
}

// Scrub is Reclaim for what must not stay on the disk. It first waits for the views that still have it, as the
// store keeps all that they can see. Any goroutine may call it.
func (t *Trail) Scrub(ctx context.Context) error {
	for _, closed := range t.views.open() {
		select {
		case <-closed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return t.store().Rewrite(ctx)
}
