package replica

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// LackError means that an entry puts a file in place which this node does not have. After Fetch, it can be applied.
type LackError struct {
	File Staged
	// Index is the entry's, and Name is the place.
	Index uint64
	Name  string
}

func (e *LackError) Error() string { return "it has yet to fetch " + e.Name }

func placingOf(name string, file Staged) change {
	return change{
		kind: placing, path: name, offset: file.Size, crc: file.CRC, data: slices.Concat(file.SHA256, []byte(file.ID)),
	}
}

func (c change) staged() Staged {
	split := min(len(c.data), sha256.Size)
	return Staged{ID: string(c.data[split:]), Sum: disk.Sum{Size: c.offset, CRC: c.crc}, SHA256: c.data[:split]}
}

// putInPlace relies on the entry that has cleared the place, and on the checkpoint since. So if a file is there, it is
// this one, from before a crash.
func (f *Folder) putInPlace(index uint64, c change) error {
	file, place := c.staged(), f.place(c.path)
	if info, err := f.Files.Stat(place); err != nil || info.Size() != file.Size {
		if !f.staging.has(file) {
			f.lacking = file.ID
			return &LackError{File: file, Index: index, Name: c.path}
		}
		if err := disk.MakeFolder(f.Files, f.place(path.Dir(c.path))); err != nil {
			return err
		}
		if err := f.Files.Rename(f.staging.whole(file.ID), place); err != nil {
			return err
		}
	}
	f.lacking = ""
	return disk.SyncFolder(f.Files, f.place(path.Dir(c.path)))
}

// Stage fetches some more of a file that the leader is writing.
func (f *Folder) Stage(ctx context.Context, file Staged, leader Peer) (Held, error) {
	return f.staging.advance(ctx, file, leader, stagedPrefix+file.ID)
}

// Locate returns the name by which a peer can Read a file that was staged, or "" if this node does not have it.
func (f *Folder) Locate(file Staged) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if checkID(file.ID) == nil && f.staging.has(file) {
		return stagedPrefix + file.ID
	}
	for name, sum := range f.manifest.Files {
		if sum == file.Sum {
			return name // The peer checks more than this.
		}
	}
	return ""
}

// Fetch gets a file that an entry needs, from a peer that has it under a name. It reports the bytes that it has, after
// each chunk. Those are kept for the next try, even after a crash.
func (f *Folder) Fetch(ctx context.Context, file Staged, peer Peer, name string, report func(bytes int64)) error {
	for ctx.Err() == nil {
		held, err := f.staging.advance(ctx, file, peer, name)
		if err != nil {
			return fmt.Errorf("fetch %s: %w", name, err)
		}
		report(held.Bytes)
		if held.Whole {
			return nil
		}
	}
	return context.Cause(ctx)
}

// InUse is a leader's word that no entry after Index will place a file that has been staged, except for these.
type InUse struct {
	IDs   []string `json:"ids"`
	Index uint64   `json:"index"`
}

// Sweep removes the staged files that no entry will place. A whole one may count toward a majority, so it stays until
// this node has applied all entries that could need it. Sweep waits for that while ctx lasts.
func (f *Folder) Sweep(ctx context.Context, ask func() (InUse, error)) error {
	names, err := f.Files.List(f.StagingPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || len(names) == 0 {
		return err
	}
	used, err := ask()
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return slices.Contains(used.IDs, strings.TrimSuffix(name, partSuffix))
	})
	if len(names) == 0 {
		return nil
	}
	_, behind := f.applied.Wait(ctx, func(applied uint64) bool { return applied >= used.Index })
	f.mu.Lock()
	level, lacking := behind == nil && f.known, f.lacking
	f.mu.Unlock()
	for _, name := range names {
		if id, partial := strings.CutSuffix(name, partSuffix); level || partial && id != lacking {
			err = errors.Join(err, f.staging.drop(name))
		}
	}
	return err
}
