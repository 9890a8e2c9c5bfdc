// Package queue lists a source's committed transactions in commit order. An entry
// points into the archive and holds no rows, so a transaction of any size is cheap.
// The package serves package mirror; other programs have no use for it.
//
// Invariant: the queue is a function of the archive's durable bytes. So it needs no
// fsync of its own: what a crash takes from it is found again, and comes out the same.
//
// Each consumer has a named cursor, and retention keeps all that the least of them needs.
package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

var format = disk.NewFormat("queue", 1)

// The first byte of each kind of key. Entries are keyed by where their transaction ends.
const (
	transactionPrefix = 't'
	definitionPrefix  = 'd' // a second entry for each transaction that the dictionary must follow
	preparedPrefix    = 'x' // and for each that points back to prepared bytes
	statementsPrefix  = 'q' // the DDL of such a transaction, once it has been read
	cursorPrefix      = 'a' // followed by the cursor's name
)

var stateKey = []byte("s")

const entriesPerCommit = 4096

// Progress says how far the queue has read the archive.
type Progress struct {
	// Scanned may lie inside a transaction.
	Scanned stream.Position
	// Committed is the end of a transaction, or of an event outside any.
	Committed stream.Position
	// Last is the end of the newest transaction.
	Last stream.Position
	// FileEnded says that the source will write no more to Committed's file.
	FileEnded bool
	// Entered counts transactions since the queue was opened.
	Entered int64
}

// Queue is safe for concurrent use. If its store is damaged, it is rebuilt while its users wait.
type Queue struct {
	store   *disk.Refilling
	archive *archive.Archive
	// life ends a rebuild.
	life context.Context
	end  context.CancelFunc

	progress watch.Value[Progress]
	// prepared is at least as new as progress. The map is replaced, and never changed.
	prepared watch.Value[map[string]stream.Transaction]
	cursors  cursors

	scanning sync.Mutex
	// scan is nil after an error.
	scan *scan
}

// Open opens or creates the queue of an archive. Call CatchUp to fill it.
func Open(files vfs.FS, folder string, source *archive.Archive, log *slog.Logger) (*Queue, error) {
	store, err := disk.OpenStore(disk.StoreConfig{Files: files, Folder: folder, Format: format, Log: log})
	if err != nil {
		return nil, err
	}
	q := &Queue{archive: source}
	q.cursors.stored, q.cursors.tracked = map[string]*Cursor{}, map[string]func() stream.Position{}
	q.store = disk.NewMending(store, q.refill)
	q.life, q.end = context.WithCancel(context.Background())
	err = q.store.Use(q.loadCursors)
	if err == nil {
		err = q.withScan(func(*scan) error { return nil })
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the queue in %s: %w", folder, err), q.Close())
	}
	return q, nil
}

// refill publishes nothing, so no reader sees the queue go back.
func (q *Queue) refill(store *disk.Store) error {
	s, err := newScan(store, q.archive)
	if err != nil {
		return err
	}
	defer s.close()
	var reached stream.Position
	s.report = func(stream.Position, int64) { reached = s.state.Committed }
	// What stops it further on is for CatchUp to report.
	if err := s.catchUp(q.life); err != nil && reached.Before(q.progress.Get().Committed) {
		return err
	}
	return q.saveCursors(store)
}

// Rebuilding returns why the queue's users have to wait, or nil.
func (q *Queue) Rebuilding() error { return q.store.Short() }

// Interrupt makes this rebuild and any later one fail, so that no user keeps the queue from closing.
func (q *Queue) Interrupt() { q.end() }

func (q *Queue) withScan(work func(*scan) error) error {
	q.scanning.Lock()
	defer q.scanning.Unlock()
	return q.store.Use(func(store *disk.Store) error {
		if q.scan == nil || q.scan.store != store {
			if err := q.beginScan(store); err != nil {
				return err
			}
		}
		err := work(q.scan)
		if err != nil {
			q.endScan()
		}
		return err
	})
}

func (q *Queue) beginScan(store *disk.Store) error {
	q.endScan()
	s, err := newScan(store, q.archive)
	if err != nil {
		return err
	}
	s.report = func(scanned stream.Position, entered int64) {
		q.prepared.Set(maps.Clone(s.state.Prepared))
		q.progress.Update(func(p *Progress) {
			*p = Progress{scanned, s.state.Committed, s.last, s.state.FileEnded, p.Entered + entered}
		})
	}
	s.report(s.state.Committed, 0)
	q.scan = s
	return nil
}

func (q *Queue) endScan() {
	if q.scan != nil {
		q.scan.close()
		q.scan = nil
	}
}

// Watch returns the progress, and a channel that is closed at its next change.
func (q *Queue) Watch() (Progress, <-chan struct{}) { return q.progress.Watch() }

// CatchUp enters every whole transaction that the archive holds.
func (q *Queue) CatchUp(ctx context.Context) error {
	return q.withScan(func(s *scan) error { return s.catchUp(ctx) })
}

// Unreadable reports whether an error of CatchUp is about the log as the source has sent it.
func Unreadable(err error) bool { return errors.Is(err, engine.ErrUnreadable) }

// TakeBack drops the open file's bytes after the last whole transaction. It reads up to there first,
// so that nothing is cut because the queue is behind, or has failed.
func (q *Queue) TakeBack(ctx context.Context) error {
	return q.withScan(func(s *scan) error {
		err := s.catchUp(ctx)
		to := s.state.Committed
		if err != nil && (!Unreadable(err) || !to.SameFile(q.archive.State().Received)) {
			return err
		}
		if err := q.archive.Apply(archive.Command{TakeBack: &to}); err != nil {
			return err
		}
		return q.beginScan(s.store)
	})
}

// Close closes the queue. Its readers must be closed first.
func (q *Queue) Close() error {
	q.end()
	q.endScan()
	return q.store.Close()
}
