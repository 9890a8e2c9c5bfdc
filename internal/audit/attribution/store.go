// Package attribution keeps what agents have found out about who made a source's
// transactions, and names the account behind each from that.
//
// Invariant: the name of a transaction that is settled never changes, and it follows
// from the archive and the file of facts alone. One that is not settled has none.
package attribution

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
)

// A record in the file of facts is the settled position, and then findings.
var factsFormat = disk.NewFormat("facts", 1)

// Config says where a source's facts are, and which log they are about.
type Config struct {
	Files vfs.FS
	// IndexFiles defaults to Files.
	IndexFiles vfs.FS
	// Facts is the first segment of a journal. Index is a folder that can be rebuilt from it.
	Facts, Index string
	// ReadOnly leaves Facts as it is, even if another process is appending to it, or it is missing.
	ReadOnly bool
	Archive  *archive.Archive
	Queue    *queue.Queue
	Log      *slog.Logger
}

// Store is safe for concurrent use.
type Store struct {
	Config
	Series journal.Series
	index  *disk.Refilling
	state  watch.Value[state]

	writing sync.Mutex
	// file is nil if the store is read-only.
	file *journal.SegmentedRecords
	// behind is why the index lacks a record that the file has.
	behind error

	oldest oldestSegment
}

// state is how far the index has read the file.
type state struct {
	end     journal.Place
	settled stream.Position
}

// Open opens or creates a store.
func Open(config Config) (*Store, error) {
	index, err := disk.OpenStore(disk.StoreConfig{
		Files: cmp.Or(config.IndexFiles, config.Files), Folder: config.Index, Format: indexFormat, Log: config.Log,
	})
	if err != nil {
		return nil, err
	}
	s := &Store{Config: config, Series: journal.Series{Files: config.Files, Path: config.Facts}}
	s.oldest.trimmedAtOpen = config.Archive.State().Trimmed.Before
	s.index = disk.NewMending(index, s.refill)
	if err := s.load(); err != nil {
		return nil, errors.Join(err, s.index.Close())
	}
	return s, nil
}

func (s *Store) load() error {
	var indexed state
	err := s.index.Use(func(index *disk.Store) (err error) {
		indexed, err = stateOf(index)
		return err
	})
	if err != nil {
		return err
	}
	first, _, err := s.Series.Span()
	if err != nil {
		return err
	}
	if path := s.Series.Segment(indexed.end.Segment()); indexed.end.Segment() >= first {
		var size int64
		if file, err := frames.Open(s.Files, path); err == nil {
			size, _ = file.Size, file.Close() // It was only read.
		}
		if size < indexed.end.Offset() {
			return fmt.Errorf("%s has %d bytes, and once had %d; restore it from a backup, "+
				"or delete %s to go on without the names that it held", path, size, indexed.end.Offset(), s.Index)
		}
	}
	s.state.Set(indexed)
	if s.ReadOnly {
		return s.Refresh()
	}
	from, err := s.resumeAt(indexed.end)
	if err == nil {
		s.file, err = journal.OpenSegmentedRecords(s.Series, factsFormat, from, s.replay)
	}
	if err != nil {
		return err
	}
	s.state.Update(func(st *state) { st.end = s.file.End() })
	return s.rollIfFull()
}

func (s *Store) parse(data []byte, end journal.Place) (record, error) {
	r, err := parseRecord(data)
	if err != nil {
		return r, fmt.Errorf("%s, before offset %d: %w; restore the file from a backup",
			s.Series.Segment(end.Segment()), end.Offset(), err)
	}
	return r, nil
}

func (s *Store) replay(data []byte, end journal.Place) error {
	r, err := s.parse(data, end)
	if err != nil {
		return err
	}
	return s.enter(r, end)
}

// refill brings a new index as far as the published state.
func (s *Store) refill(index *disk.Store) error {
	indexed, err := stateOf(index)
	goal := s.state.Get()
	if err != nil || goal.end == 0 {
		return err
	}
	from, err := s.resumeAt(indexed.end)
	if err != nil {
		return err
	}
	end, err := s.Series.ReadRecords(factsFormat, from, func(data []byte, end journal.Place) error {
		r, err := s.parse(data, end)
		if err == nil && end <= goal.end {
			err = write(index, indexed.settled, r, end)
			indexed.settled = r.settled
		}
		return err
	})
	if err == nil && end < goal.end {
		return fmt.Errorf("%s is sound up to byte %d, and had more after that; restore it from a backup",
			s.Series.Segment(end.Segment()), end.Offset())
	}
	return err
}

// Refresh takes in what another has added to a store that is read-only.
func (s *Store) Refresh() error {
	from, err := s.resumeAt(s.End())
	if err == nil {
		_, err = s.Series.ReadRecords(factsFormat, from, s.replay)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// rollIfFull begins each segment with how far the log is settled, so that it can be read without those before it.
func (s *Store) rollIfFull() error {
	if !s.file.Full() {
		return nil
	}
	settled := s.state.Get().settled
	if err := s.file.Roll(appendPosition(nil, settled)); err != nil {
		return err
	}
	return s.enterNewest(record{settled: settled})
}

func (s *Store) enterNewest(r record) error {
	if err := s.enter(r, s.file.End()); err != nil {
		s.behind = fmt.Errorf("write to %s: %w; restart the mirror", s.Index, err)
	}
	return s.behind
}

// Accept stores findings, and then settles the log up to a position. Both are durable when it returns.
// Findings that come twice, or after their transactions were settled, change no name.
func (s *Store) Accept(findings []byte, settled stream.Position) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	switch before := s.state.Get().settled; {
	case s.ReadOnly:
		return fmt.Errorf("%s is open for reading only", s.Facts)
	case s.behind != nil:
		return s.behind
	case settled.Epoch > s.Archive.State().Received.Epoch:
		return fmt.Errorf("facts up to %s are of an epoch that has not begun", settled)
	case before.Before(settled):
	case len(findings) == 0:
		return nil
	default:
		settled = before
	}
	data := append(appendPosition(nil, settled), findings...)
	r, err := parseRecord(data)
	if err == nil {
		err = s.rollIfFull()
	}
	if err == nil {
		err = s.file.Append(data)
	}
	if err != nil {
		return err
	}
	return s.enterNewest(r)
}

// Close releases the store.
func (s *Store) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.file == nil {
		return s.index.Close()
	}
	return errors.Join(s.file.Close(), s.index.Close())
}

// End returns where the durable facts do. Those never change.
func (s *Store) End() journal.Place { return s.state.Get().end }

// Watch returns the position up to which transactions are settled, and a channel that is closed when that may have
// moved.
func (s *Store) Watch() (stream.Position, <-chan struct{}) {
	st, changed := s.state.Watch()
	return st.settled, changed
}
