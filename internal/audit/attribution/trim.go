package attribution

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// oldestSegment is what Trim and Prune remember from one call to the next.
type oldestSegment struct {
	trimmedAtOpen stream.Position

	mu sync.Mutex
	// number is that of the segment which settled and files are about, if known.
	known   bool
	number  int
	settled stream.Position
	// files are the numbers of the log files that its findings name.
	files map[uint32]bool
	// pruned is the segment before which the index has nothing.
	pruned int
}

// Trim drops the oldest segments, for as long as all their findings are about log that retention has dropped.
// It calls announce with the path of each, before it is deleted. It reads nothing until retention has dropped more log
// than it had when the store was opened, so a start costs the same with age.
func (s *Store) Trim(announce func(path string) error) error {
	if s.Archive.State().Trimmed.Before == s.oldest.trimmedAtOpen {
		return nil
	}
	for dropped := true; dropped; {
		var err error
		if dropped, err = s.dropOldest(announce); err != nil {
			return fmt.Errorf("drop old facts: %w", err)
		}
	}
	return nil
}

func (s *Store) dropOldest(announce func(path string) error) (dropped bool, err error) {
	o := &s.oldest
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.known {
		first, _, err := s.Series.Span()
		if err != nil || first >= s.End().Segment() {
			return false, err
		}
		if err := s.summarize(first); err != nil {
			return false, err
		}
	}
	if o.neededFor(s.Archive.State()) {
		return false, nil
	}
	if err := announce(s.Series.Segment(o.number)); err != nil {
		return false, err
	}
	o.known = false
	return true, s.Series.Remove(o.number)
}

func (s *Store) summarize(number int) error {
	o := &s.oldest
	o.number, o.files = number, map[uint32]bool{}
	err := s.readSegment(number, func(r record) error {
		o.settled = r.settled
		for _, f := range r.findings {
			o.files[f.File] = true
		}
		return nil
	})
	o.known = err == nil
	return err
}

func (s *Store) readSegment(number int, visit func(record) error) error {
	path := s.Series.Segment(number)
	_, err := journal.ReadRecords(s.Files, path, factsFormat, 0, func(data []byte, end int64) error {
		r, err := s.parse(data, journal.PlaceIn(number, end))
		if err != nil {
			return err
		}
		return visit(r)
	})
	return err
}

// neededFor allows for findings that have come ahead of their log. They name no epoch, so any file of that number
// counts, in the segment's last epoch or a later one.
func (o *oldestSegment) neededFor(state archive.State) bool {
	if !o.settled.Before(state.Trimmed.Before) {
		return true
	}
	for number := range o.files {
		if number > state.Received.File && o.settled.Epoch == state.Received.Epoch {
			return true
		}
		for epoch := state.Trimmed.Before.Epoch; epoch <= min(o.settled.Epoch+1, state.Received.Epoch); epoch++ {
			at := stream.Position{Epoch: epoch, File: number}
			if kept := state.FileFrom(at).End; kept.Epoch == epoch && kept.File == number {
				return true
			}
		}
	}
	return false
}

// Prune takes the findings of dropped segments out of the index.
func (s *Store) Prune() error {
	trimmed, o := s.Archive.State().Trimmed.Before, &s.oldest
	o.mu.Lock()
	defer o.mu.Unlock()
	if trimmed.IsZero() || s.Series.Has(o.pruned) {
		return nil
	}
	first, _, err := s.Series.Span()
	if err == nil {
		err = s.index.Use(func(index *disk.Store) error {
			return prune(index, place{file: trimmed.File}, journal.PlaceIn(first, 0))
		})
	}
	if err == nil {
		o.pruned = first
	}
	return err
}

// prune removes the findings before a place in the log whose records lay before a place in the journal. It removes
// runs of them, so that no reader has to step over each.
func prune(index *disk.Store, before place, kept journal.Place) error {
	keys, err := index.Range([]byte{findingPrefix}, before.key())
	if err != nil {
		return err
	}
	var run []byte
	for more := keys.First(); more && err == nil; more = keys.Next() {
		key := keys.Key()
		switch gone := len(key) == keySize && journal.Place(binary.BigEndian.Uint64(key[13:])) < kept; {
		case gone && run == nil:
			run = bytes.Clone(key)
		case !gone && run != nil:
			run, err = nil, index.DeleteRange(run, key)
		}
	}
	if err := errors.Join(err, keys.Close()); err != nil || run == nil {
		return err
	}
	return index.DeleteRange(run, before.key())
}

// resumeAt returns the place from which to read on, past any segments that have been dropped.
func (s *Store) resumeAt(from journal.Place) (journal.Place, error) {
	if s.Series.Has(from.Segment()) {
		return from, nil
	}
	first, _, err := s.Series.Span()
	if err != nil || first <= from.Segment() {
		return from, err
	}
	if !s.ReadOnly { // Another's archive may be further than this one's view of it.
		err = s.CheckKept()
	}
	return journal.PlaceIn(first, 0), err
}

// CheckKept returns an error if segments are missing that retention cannot have dropped.
func (s *Store) CheckKept() error {
	first, _, err := s.Series.Span()
	if err != nil || first == 0 {
		return err
	}
	var settled stream.Position
	enough := errors.New("the first record says how far those before it had come")
	err = s.readSegment(first, func(r record) error {
		settled = r.settled
		return enough
	})
	if err != nil && !errors.Is(err, enough) {
		return err
	}
	if !settled.Before(s.Archive.State().Trimmed.Before) {
		return fmt.Errorf("%s has been removed, and says who made transactions that the archive still has; "+
			"restore it from a backup", s.Series.Segment(first-1))
	}
	return nil
}
