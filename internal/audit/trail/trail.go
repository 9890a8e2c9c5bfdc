// Package trail stores change records, and finds them again through an index. It sees
// only package change, so any engine could feed it.
//
// Invariant: a search sees each transaction whole or not at all, and once. The
// writer's bookmark is stored with the records that it covers, so the trail needs
// no fsync: what a crash takes is recorded again from the archive.
package trail

import (
	"errors"
	"log/slog"
	"math"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

var format = disk.NewFormat("trail", 2)

// The first byte of each kind of key.
const (
	doubtPrefix   = 'd' // a list, a time and a place, for a run of transactions whose times are in doubt
	minutePrefix  = 'h' // a minute and a stretch
	kindPrefix    = 'i' // a kind and a stretch
	rowPrefix     = 'k' // the hash of a value in a primary key, and a chunk
	alertPrefix   = 'o' // a receiver, a group's key and a record's number, for an alert
	recordPrefix  = 'r' // a group's key and a chunk's number, for a chunk of records
	revisitPrefix = 'u' // a group's key, for the writer's reminder to write it again
)

var (
	bookmarkKey = []byte("s-bookmark")
	// partialKey names the group that is only partly stored, if there is one.
	partialKey = []byte("s-partial")
)

const (
	chunkBytes = 64 << 10
	batchBytes = 2 << 20
)

// Trail holds the records of one source. Any goroutine may search it, and one may write.
type Trail struct {
	current atomic.Pointer[disk.Store]
	source  string
	interim interim
	views   views

	batch *pebble.Batch
	group Key
	// split says that part of the group has been committed.
	split bool
	// replaces says that the group may have a reminder from before.
	replaces bool
	// filled says that it has a record.
	filled bool
	// key is that of the chunk that is being filled.
	key   chunkKey
	chunk chunkWriter
	index indexer
}

// Config says where the trail of a source lies.
type Config struct {
	Files          vfs.FS
	Folder, Source string
	Log            *slog.Logger
	// ReadOnly leaves the trail as it is.
	ReadOnly bool
	// CheckBookmark, if set, is shown that of a stored trail. An error means that the trail is damaged.
	CheckBookmark func(bookmark []byte) error
	// Irreplaceable, if set, reports whether a damaged trail must be kept, as the archive cannot make up for it.
	Irreplaceable func() bool
}

// Open opens or creates a trail. An empty one takes the place of one that is damaged.
func Open(config Config) (*Trail, error) {
	store, err := disk.OpenStore(disk.StoreConfig{
		Files: config.Files, Folder: config.Folder, Format: format, Log: config.Log, ReadOnly: config.ReadOnly,
		Forgetful: true, Appending: recordPrefix, Irreplaceable: config.Irreplaceable,
		Check: func(stored disk.Reader) error {
			bookmark, err := stored.Get(bookmarkKey)
			if err != nil || config.CheckBookmark == nil {
				return err
			}
			return config.CheckBookmark(bookmark)
		},
	})
	if err != nil {
		return nil, err
	}
	t := &Trail{source: config.Source, batch: new(pebble.Batch)}
	t.current.Store(store)
	if config.ReadOnly {
		return t, nil
	}
	// A store that fails over this is for the writer to open again.
	if err := t.Rollback(); err != nil && t.Err() == nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *Trail) store() *disk.Store { return t.current.Load() }

// Err returns why the trail can be neither read nor written until Reopen, or nil. Any goroutine may call it.
func (t *Trail) Err() error { return t.store().Err() }

// OnFailure calls a function once Err is not nil, unless stop is called first.
func (t *Trail) OnFailure(call func()) (stop func() bool) { return t.store().OnFailure(call) }

// Reopen is for the writer of a trail that has failed. After damage the trail is empty. Earlier views stay unreadable.
func (t *Trail) Reopen() error {
	t.interim.end()
	store, err := t.store().Reopen()
	if err == nil {
		t.current.Store(store)
	}
	return err
}

// Kept returns the folders of this trail's damaged forerunners. Any goroutine may call it.
func (t *Trail) Kept() []string { return t.store().Kept() }

// Close drops what has not been committed.
func (t *Trail) Close() error {
	t.interim.end()
	return t.store().Close()
}

// Bookmark returns what was last passed to Mark and committed, or nil.
func (t *Trail) Bookmark() ([]byte, error) { return t.store().Get(bookmarkKey) }

// Begin starts a group. Its records must share their position, GTID and logged time, which a chunk stores once.
func (t *Trail) Begin(key Key) {
	t.group, t.key, t.filled, t.split, t.replaces = key, newChunkKey(key, 0), false, false, false
}

// Replace starts a group that takes the place of a committed one, if there is one.
func (t *Trail) Replace(key Key) error {
	t.Begin(key)
	t.replaces = true
	chunks, err := t.store().Range(t.key, newChunkKey(key, math.MaxUint32))
	if err != nil {
		return err
	}
	for more := chunks.First(); more && err == nil; more = chunks.Next() {
		err = t.removeChunk(chunks.Key(), chunks.Value())
		if err == nil {
			err = t.spill()
		}
	}
	return errors.Join(err, chunks.Close())
}

// Add appends a record to the group.
func (t *Trail) Add(record change.Record) error {
	t.filled = true
	if err := t.chunk.add(record); err != nil {
		return err
	}
	if err := t.index.entries(t.key, &record, t.enter); err != nil {
		return err
	}
	// The statement is stored once in each chunk, so a long one needs longer chunks.
	if len(t.chunk.data) < chunkBytes+2*len(record.SQL) {
		return nil
	}
	if err := t.endChunk(); err != nil {
		return err
	}
	return t.spill()
}

func (t *Trail) enter(entry []byte) error { return t.batch.Set(entry, nil, nil) }

// spill commits a part of a group that is too big to wait in memory. Searches pass over it until it is whole.
func (t *Trail) spill() error {
	if t.batch.Len() < batchBytes {
		return nil
	}
	t.split = true
	if t.replaces {
		t.interim.begin(t.store())
	}
	if err := t.batch.Set(partialKey, t.group, nil); err != nil {
		return err
	}
	return t.Commit()
}

// End completes the group. With a reminder, Revisits lists it until it is ended without one.
func (t *Trail) End(reminder []byte) error {
	err := t.endChunk()
	if t.split {
		err, t.split = errors.Join(err, t.batch.Delete(partialKey, nil)), false
	}
	if key := append([]byte{revisitPrefix}, t.group...); reminder != nil && t.filled {
		if err == nil {
			err = t.batch.Set(key, reminder, nil)
		}
	} else if t.replaces {
		if err == nil {
			err = t.batch.Delete(key, nil)
		}
	}
	return err
}

// Revisits calls visit with each committed reminder, oldest first.
func (t *Trail) Revisits(visit func(reminder []byte) error) error {
	reminders, err := t.store().Scan([]byte{revisitPrefix})
	if err != nil {
		return err
	}
	for more := reminders.First(); more && err == nil; more = reminders.Next() {
		err = visit(reminders.Value())
	}
	return errors.Join(err, reminders.Close())
}

// Mark sets the bookmark, to be committed with the groups before it.
func (t *Trail) Mark(bookmark []byte) error { return t.batch.Set(bookmarkKey, bookmark, nil) }

// Full reports whether enough has gathered that it is time to Commit.
func (t *Trail) Full() bool { return t.batch.Len() >= batchBytes/2 }

// Rollback drops what has not been committed, and the stored part of an unfinished group.
func (t *Trail) Rollback() error {
	defer t.interim.end()
	t.batch.Reset()
	t.chunk.reset()
	t.index = indexer{}
	partial, err := t.store().Get(partialKey)
	if err != nil || partial == nil {
		return err
	}
	if err := t.Replace(partial); err != nil {
		return err
	}
	if err := t.batch.Delete(partialKey, nil); err != nil {
		return err
	}
	return t.Commit()
}

func (t *Trail) endChunk() error {
	if len(t.chunk.data) == 0 {
		return nil
	}
	key := t.key
	t.key = newChunkKey(t.group, key.number()+1)
	defer t.chunk.reset()
	return t.batch.Set(key, t.chunk.data, nil)
}

// Commit makes the groups that have ended searchable.
func (t *Trail) Commit() error {
	if t.batch.Empty() {
		return nil
	}
	defer t.batch.Reset()
	if !t.split {
		defer t.interim.end()
	}
	return t.store().Commit(t.batch)
}

// Sync makes all that has been committed durable. Any goroutine may call it.
func (t *Trail) Sync() error { return t.store().Sync() }

// Size returns the bytes that the trail takes on disk. Any goroutine may call it.
func (t *Trail) Size() int64 { return int64(t.store().Metrics().DiskSpaceUsage()) }

// Stored is Size without the write-ahead log, for which room is set aside whatever the trail holds.
func (t *Trail) Stored() int64 {
	metrics := t.store().Metrics()
	return metrics.Total().TablesSize + int64(metrics.WAL.Size)
}
