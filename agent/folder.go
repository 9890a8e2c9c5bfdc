package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/wire"
)

// logFolder is where a source keeps its log files.
type logFolder struct {
	Path  string `json:"path"`
	Index string `json:"index"`
	// Server is the source's identity.
	Server string `json:"server"`
}

// list returns the files in the server's index, oldest first. There is at least one.
func (f logFolder) list() ([]binlog.Position, error) {
	// The index is briefly absent or empty while a server replaces it.
	const attempts, pause = 100, 10 * time.Millisecond
	for attempt := 1; ; attempt++ {
		files, err := f.readIndex()
		if err == nil && len(files) > 0 {
			return files, nil
		}
		if attempt == attempts || errors.Is(err, fs.ErrPermission) {
			if err == nil {
				err = fmt.Errorf("%s lists no file", f.Index)
			}
			return nil, f.unreadable(err)
		}
		time.Sleep(pause)
	}
}

func (f logFolder) readIndex() ([]binlog.Position, error) {
	content, err := os.ReadFile(f.Index)
	if err != nil {
		return nil, err
	}
	var files []binlog.Position
	for line := range strings.Lines(string(content)) {
		name, whole := strings.CutSuffix(line, "\n")
		if !whole || name == "" {
			continue // It is still being written.
		}
		file, err := binlog.ParseFileName(filepath.Base(name))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Index, err)
		}
		files = append(files, file)
	}
	return files, nil
}

// end returns how far the log has been written. The file is ahead of the engine, so
// this covers all that any client has seen committed.
func (f logFolder) end() (binlog.Position, error) {
	files, err := f.list()
	if err != nil {
		return binlog.Position{}, err
	}
	last := files[len(files)-1]
	file, err := f.open(last)
	if errors.Is(err, fs.ErrNotExist) {
		return last, fmt.Errorf("the log is being reset or purged: %w", err)
	} else if err != nil {
		return last, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return last, err
	}
	return last.At(info.Size()), nil
}

// open returns an error that wraps fs.ErrNotExist if the file is gone.
func (f logFolder) open(at binlog.Position) (*os.File, error) {
	file, err := os.Open(f.path(at))
	if errors.Is(err, fs.ErrPermission) {
		return nil, f.unreadable(err)
	}
	return file, err
}

func (f logFolder) path(at binlog.Position) string { return filepath.Join(f.Path, at.FileName()) }

func (f logFolder) unreadable(cause error) error {
	return wire.Finalf("cannot read the source's log folder %s: %v; run the agent on the source's host, "+
		"as a user who may read that folder (usually one in the group mysql)", f.Path, cause)
}

// successor returns the file that continues the one that at lies in, if there is one yet.
func successor(files []binlog.Position, at binlog.Position) (next binlog.Position, found bool) {
	i := slices.IndexFunc(files, func(f binlog.Position) bool { return f.File == at.File && f.Base == at.Base })
	switch {
	case i >= 0 && i+1 < len(files):
		next = files[i+1]
	case i < 0 && files[0].File == at.File+1: // Ours has been purged, and no other with it.
		next = files[0]
	default:
		return next, false
	}
	next.Epoch = at.Epoch
	return next, true
}

func purgedError(needed, oldest binlog.Position) error {
	return wire.Finalf("the log at %s has been purged from the source, whose oldest file is %s, and nothing may be skipped; "+
		"put the missing files back, or start anew from a fresh copy of the source, and keep the log for longer than an outage lasts",
		needed, oldest.FileName())
}
