package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Compressed says that a closed file has been, and what it then takes on disk. Where an earlier release has left out
// the summary, a second one follows.
type Compressed struct {
	End     stream.Position `json:"end"`
	Stored  int64           `json:"stored"`
	Summary Summary         `json:"summary,omitzero"`
}

// Settled reports whether it is compressed and has its summary. No other file may leave the local disk.
func (f File) Settled() bool { return f.Compressed > 0 && f.Summary.Known() }

// Unsettled returns the closed files that Compress has yet to be called for.
func (s State) Unsettled() []File {
	return slices.DeleteFunc(slices.Clone(s.Closed[s.settled:]), File.Settled)
}

func (s State) pastSettled() State {
	for s.settled < len(s.Closed) && s.Closed[s.settled].Settled() {
		s.settled++
	}
	return s
}

func (s State) closedAt(end stream.Position) int {
	if i := s.indexFrom(end); i < len(s.Closed) && s.Closed[i].End == end {
		return i
	}
	return -1
}

func (s State) compressed(c Compressed) (State, error) {
	i := s.closedAt(c.End)
	if i < 0 {
		return s, fmt.Errorf("compress the file that ends at %s: %w", c.End, ErrOutOfOrder)
	}
	if !s.ownsClosed {
		s.Closed, s.ownsClosed = slices.Clone(s.Closed), true
	}
	s.closedBytes += c.Stored - s.Closed[i].Stored()
	s.Closed[i].Compressed, s.Closed[i].Summary = c.Stored, c.Summary
	return s.pastSettled(), nil
}

// Compress compresses a closed file and records its summary, beside its readers and the writer. It gives up if proceed
// fails. It is for one goroutine.
func (a *Archive) Compress(file File, proceed func() error) error {
	done := Compressed{End: file.End, Stored: file.Compressed}
	var err error
	if done.Summary, err = a.summaryOf(file); err == nil && file.End.Offset > 0 {
		done.Summary.ReadAt, err = a.ReadAt(file.End)
	}
	if err == nil && file.Compressed == 0 {
		done.Stored, err = a.compress(file, proceed)
	}

	a.writing.Lock()
	defer a.writing.Unlock()
	if a.State().closedAt(file.End) < 0 { // It has been trimmed meanwhile.
		return a.remove(file)
	}
	if err != nil {
		return err
	}
	return a.record(Command{Compressed: &done})
}

func (a *Archive) compress(file File, proceed func() error) (stored int64, _ error) {
	path := a.Path(file.End)
	// If it is missing, a try that a crash cut short has replaced it.
	if _, err := a.files.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		if err := frames.Prepare(a.files, path, file.End.Offset, proceed); err != nil {
			return 0, err
		}
		if err := frames.Replace(a.files, path); err != nil {
			return 0, err
		}
	}
	info, err := a.files.Stat(path + frames.Suffix)
	if err != nil {
		return 0, fmt.Errorf("the archive lacks a file: %w; restore it from a backup", err)
	}
	return info.Size(), nil
}
