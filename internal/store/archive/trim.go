package archive

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Trim drops the oldest files.
type Trim struct {
	// Before is the first byte of the first file that is kept.
	Before stream.Position `json:"before"`
	// Last is the end of the last transaction that is dropped.
	Last stream.Position `json:"last"`
	// Definitions is the DDL in those files, on which later definitions build.
	Definitions []engine.Statement `json:"definitions,omitempty"`
}

func (s State) trimmed(t Trim) (State, error) {
	kept := s.indexFrom(t.Before)
	if kept < 1 || s.FileFrom(t.Before).End.At(0) != t.Before {
		return s, fmt.Errorf("trim before %s: %w", t.Before, ErrOutOfOrder)
	}
	s.undeleted, s.Closed, s.settled = s.Closed[:kept], s.Closed[kept:], max(s.settled-kept, 0)
	for _, file := range s.undeleted {
		s.closedBytes -= file.Stored()
	}
	if t.Last.Before(s.Trimmed.Last) {
		t.Last = s.Trimmed.Last
	}
	t.Definitions = append(s.Trimmed.Definitions, t.Definitions...)
	s.Trimmed = t
	return s.pastSettled(), nil
}

// removeDropped deletes the files of the last trim. It is safe to run again.
func (a *Archive) removeDropped() (err error) {
	files, folders := a.State().undeleted, map[string]bool{}
	for _, file := range files {
		err = errors.Join(err, a.remove(file))
		folders[a.files.PathDir(a.Path(file.End))] = true
	}
	for folder := range folders { // A checkpoint will say that they are gone.
		if failure := disk.SyncFolder(a.files, folder); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	if err == nil && len(folders) > 0 {
		a.state.Update(func(s *State) { s.undeleted = nil })
		a.deleted.Add(int64(len(files)))
	}
	return err
}

func (a *Archive) remove(file File) (err error) {
	for _, path := range append(frames.Paths(a.Path(file.End)), a.Path(file.End)+receiptsSuffix) {
		if failure := a.files.Remove(path); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// Stored returns the bytes that the log files take on disk.
func (s State) Stored() int64 { return s.closedBytes + s.Received.Offset }

// BytesBetween returns how much of the log lies between two positions.
func (s State) BytesBetween(from, to stream.Position) (size int64) {
	upTo := func(file File, at stream.Position) int64 {
		if at.SameFile(file.End) {
			return at.Offset
		}
		if at.Before(file.End) {
			return 0
		}
		return file.End.Offset
	}
	for file := range s.FilesFrom(from) {
		if to.Before(file.End.At(0)) {
			break
		}
		size += max(upTo(file, to)-upTo(file, from), 0)
	}
	return size
}
