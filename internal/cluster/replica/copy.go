package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/progress"
)

// Peer is another node's Folder.Read.
type Peer func(ctx context.Context, name string, offset, size int64) ([]byte, error)

// Read returns a part of a file, for a peer.
func (f *Folder) Read(name string, offset, size int64) ([]byte, error) {
	if offset < 0 || size < 0 || size > chunkBytes {
		return nil, fmt.Errorf("at most %d bytes can be read at once", chunkBytes)
	}
	file, err := f.openForPeer(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, size)
	_, err = io.ReadFull(io.NewSectionReader(file, offset, size), data)
	return data, err
}

func (f *Folder) openForPeer(name string) (vfs.File, error) {
	if id, staged := strings.CutPrefix(name, stagedPrefix); staged {
		return f.staging.open(id)
	}
	if err := f.checkShared(name); err != nil {
		return nil, err
	}
	return f.Files.Open(f.place(name))
}

// Copy makes the folder what a peer's manifest describes. It fails if the peer's files have changed
// since, other than by growing. What it has fetched is kept for the next try, even after a crash.
func (f *Folder) Copy(ctx context.Context, goal Manifest, peer Peer, task *progress.Task) error {
	defer f.takeBack()()
	if err := f.prepareCopy(goal); err != nil {
		return err
	}
	var lacking int64
	for name, want := range goal.Files {
		have := f.wanted(name)
		lacking += max(want.Size-have.Size, 0)
	}
	task.Begin("copying files", lacking)
	var failure error
	for _, name := range slices.Sorted(maps.Keys(goal.Files)) {
		err := f.fetch(ctx, name, goal.Files[name], peer, task)
		// With the others fetched, another peer has to give only this one.
		failure = errors.Join(failure, err)
		if err != nil && !errors.Is(err, errUnlike) {
			break
		}
	}
	if failure != nil {
		return failure
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.manifest = newLedger(goal.clone())
	if err := f.checkpoint(); err != nil {
		return err
	}
	f.known = true
	f.applied.Set(goal.Index)
	return nil
}

// prepareCopy forgets the stored manifest, and leaves just the folders and files that the goal has.
func (f *Folder) prepareCopy(goal Manifest) error {
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(goal.Files)), maps.Keys(goal.Folders)) {
		if err := f.checkShared(name); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.known, f.lacking = false, ""
	f.rewritten(".")
	if err := f.stored.forget(); err != nil {
		return err
	}
	f.dirty["."] = true
	err := f.walk(".", func(name string, _ fs.FileInfo) (bool, error) {
		if goal.has(name) {
			return true, nil
		}
		return false, f.Files.RemoveAll(f.place(name))
	})
	for name := range goal.Folders {
		f.dirty[name], err = true, errors.Join(err, disk.MakeFolder(f.Files, f.place(name)))
	}
	return err
}

var errUnlike = errors.New("the peer's copy has changed, or is damaged")

// fetch goes on from what the file holds. Only if the whole then has the wrong sum does it begin again.
func (f *Folder) fetch(ctx context.Context, name string, want disk.Sum, peer Peer, task *progress.Task) (err error) {
	have := f.wanted(name)
	info, missing := f.Files.Stat(f.place(name))
	if missing == nil && info.Size() > want.Size {
		err = disk.Truncate(f.Files, f.place(name), want.Size)
	}
	unnoted := err == nil && missing == nil && (info.Size() != have.Size || have.Size > want.Size)
	if unnoted {
		have, err = f.sumOf(name, want.Size, ctx.Err)
		task.Add(have.Size)
	}
	if errors.Is(err, disk.ErrGarbled) {
		missing, err = err, nil
	}
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.manifest.setFile(name, have)
		if unnoted {
			f.dirty[name] = true
		}
	}()
	for anew := missing != nil; err == nil; anew = true {
		if anew {
			have, err = disk.Sum{}, f.locked(func() error { return f.create(name) })
		}
		for err == nil && have.Size < want.Size {
			var data []byte
			data, err = peer(ctx, name, have.Size, min(chunkBytes, want.Size-have.Size))
			if err == nil {
				err = f.locked(func() error { return f.writeAt(name, data, have.Size) })
			}
			if err == nil {
				_, _ = have.Write(data)
				task.Add(int64(len(data)))
			}
		}
		if err == nil && have == want {
			return nil
		}
		if err == nil && anew {
			err = errUnlike
		} else if errors.Is(err, disk.ErrGarbled) && !anew { // Nothing can be added to a damaged page.
			err = nil
		}
	}
	return fmt.Errorf("copy %s: %w", name, err)
}
