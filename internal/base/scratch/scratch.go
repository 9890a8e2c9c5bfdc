// Package scratch sorts and looks up more than memory holds, for the length of one request. It has all
// temporary files, which are encrypted with a key that is never stored.
//
// Invariant: after a failure every read finds nothing, so no answer counts until Err has been asked.
package scratch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	folderPattern = "afterimage-rows-*"
	batchBytes    = 256 << 10
	flushBytes    = 16 << 20
	cacheBytes    = 16 << 20
)

// Store is a folder in TMPDIR, for one goroutine.
type Store struct {
	db     *pebble.DB
	folder string
	batch  *pebble.Batch
	spaces uint32
	key    []byte
	// unflushed counts the bytes since the last flush began, and flushed is closed when that one has ended.
	unflushed int
	flushed   <-chan struct{}
	// failed ends with the first failure, which may be in the background.
	failed context.Context
	fail   context.CancelCauseFunc
}

// Open returns an empty store, which the caller must close.
func Open() (*Store, error) {
	s := &Store{}
	s.failed, s.fail = context.WithCancelCause(context.Background())
	options := &pebble.Options{
		FS: Files, Logger: quiet{s}, DisableWAL: true, CacheSize: cacheBytes,
		MemTableSize: 2 * flushBytes, L0CompactionThreshold: 8,
		// Pebble would wait for good on a full disk, so commit does the waiting.
		MemTableStopWritesThreshold: 1000, L0StopWritesThreshold: 1000,
		EventListener: &pebble.EventListener{BackgroundError: s.fail},
	}
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	options.Levels[0].FilterPolicy, options.Levels[0].BlockSize = bloom.FilterPolicy(10), 16<<10
	var err error
	if s.folder, err = os.MkdirTemp("", folderPattern); err != nil {
		return nil, explain(err)
	}
	if s.db, err = pebble.Open(s.folder, options); err != nil {
		return nil, errors.Join(explain(err), os.RemoveAll(s.folder))
	}
	s.batch = s.db.NewBatch()
	return s, nil
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keep rows in a temporary folder: %w; set the mirror's TMPDIR to a folder with room", err)
}

// Sweep deletes the stores that killed processes have left.
func Sweep() {
	folders, _ := filepath.Glob(filepath.Join(os.TempDir(), folderPattern))
	for _, folder := range folders {
		path := filepath.Join(folder, "LOCK")
		if info, err := os.Stat(path); err != nil || time.Since(info.ModTime()) < time.Second {
			continue // It is being opened, or is another user's.
		}
		if lock, err := vfs.Default.Lock(path); err == nil {
			_ = errors.Join(os.RemoveAll(folder), lock.Close()) // The next start tries again.
		}
	}
}

// Err returns the first failure.
func (s *Store) Err() error { return explain(context.Cause(s.failed)) }

// Close deletes the store.
func (s *Store) Close() error { return errors.Join(s.db.Close(), os.RemoveAll(s.folder)) }

func (s *Store) note(err error) {
	if err != nil {
		s.fail(err)
	}
}

func (s *Store) wrote(err error) {
	s.note(err)
	if s.batch.Len() >= batchBytes {
		s.commit()
	}
}

// commit lets reads see what has been written.
func (s *Store) commit() {
	if s.batch.Empty() {
		return
	}
	s.unflushed += s.batch.Len()
	if s.failed.Err() == nil {
		s.note(s.batch.Commit(pebble.NoSync))
	}
	s.batch.Reset()
	if s.unflushed < flushBytes {
		return
	}
	if s.flushed != nil {
		select {
		case <-s.flushed:
		case <-s.failed.Done():
		}
	}
	flushed, err := s.db.AsyncFlush()
	s.unflushed, s.flushed = 0, flushed
	s.note(err)
}

type quiet struct{ store *Store }

func (quiet) Infof(string, ...any)                {}
func (quiet) Errorf(string, ...any)               {}
func (q quiet) Fatalf(format string, args ...any) { q.store.fail(fmt.Errorf(format, args...)) }

// unsynced keeps the disk free for the syncs that matter.
type unsynced struct{ vfs.FS }

func (u unsynced) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := u.FS.Create(name, category)
	return unsyncedFile{file}, err
}

func (u unsynced) OpenDir(name string) (vfs.File, error) {
	file, err := u.FS.OpenDir(name)
	return unsyncedFile{file}, err
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error                { return nil }
func (unsyncedFile) SyncData() error            { return nil }
func (unsyncedFile) SyncTo(int64) (bool, error) { return true, nil }
