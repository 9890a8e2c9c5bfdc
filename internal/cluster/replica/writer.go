package replica

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

const (
	entryBytes = 256 << 10
	// entriesInFlight bounds the memory that writes take before a sync.
	entriesInFlight = 32
)

// Propose adds an entry to the log, and returns a function that waits until this folder has applied it.
// Entries are applied in the order of the calls, and none after one that has failed.
type Propose func(entry []byte) (wait func() error)

// Writer is the folder as a file system whose changes go through the log. A write is durable, and can be
// read, once its file has been synced or closed; any other change when it returns. Paths that are not shared pass
// through.
type Writer struct {
	vfs.FS
	// Followers is set before the first use. Without it, immutable files go through the log too.
	Followers Followers

	folder  *Folder
	propose Propose
	// outgoing has the ids of the staged files that may yet be placed.
	outgoing sync.Map

	mu       sync.Mutex
	entry    []byte
	inFlight []func() error
}

// Writer returns one for the leader.
func (f *Folder) Writer(propose Propose) *Writer {
	return &Writer{FS: f.Files, folder: f, propose: propose}
}

// Reader returns a file system that refuses to change what is shared.
func (f *Folder) Reader() vfs.FS {
	return f.Writer(func([]byte) func() error {
		return func() error { return errors.New("only the cluster's leader writes its files") }
	})
}

func (w *Writer) write(name string, data []byte, offset int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(data) > 0 {
		part := data[:min(len(data), entryBytes)]
		w.entry = (change{kind: writing, path: name, offset: offset, data: part}).appendTo(w.entry)
		if len(w.entry) >= entryBytes {
			if err := w.flush(); err != nil {
				return err
			}
		}
		data, offset = data[len(part):], offset+int64(len(part))
	}
	return nil
}

func (w *Writer) flush() error {
	if len(w.entry) == 0 {
		return nil
	}
	w.entry, w.inFlight = nil, append(w.inFlight, w.propose(w.entry))
	if len(w.inFlight) <= entriesInFlight {
		return nil
	}
	oldest := w.inFlight[0]
	w.inFlight = w.inFlight[1:]
	return oldest()
}

// commit returns once all writes so far, and then the changes, have been applied.
func (w *Writer) commit(changes ...change) error {
	w.mu.Lock()
	err := w.flush()
	for i := 0; i < len(changes) && err == nil; i++ {
		w.entry = changes[i].appendTo(nil)
		err = w.flush()
	}
	inFlight := w.inFlight
	w.mu.Unlock()
	if err != nil || len(inFlight) == 0 {
		return err
	}
	return inFlight[len(inFlight)-1]()
}

// SetMark changes what Folder.Mark returns. The mark goes with the folder that its place lies in.
func (w *Writer) SetMark(place string, value []byte) error {
	name, _ := w.folder.nameOf(place)
	if err := w.folder.checkShared(name); err != nil {
		return err
	}
	return w.commit(change{kind: marking, path: name, data: value})
}

// explain keeps a file that this node has lost from passing for one that never was: it would be made anew on all nodes.
func (w *Writer) explain(place string, err error) error {
	name, shared := w.folder.nameOf(place)
	if !shared || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	w.folder.mu.Lock()
	defer w.folder.mu.Unlock()
	if _, again := w.FS.Stat(place); again != nil && w.folder.manifest.has(name) {
		return w.folder.damaged(name)
	}
	return err
}

// Open implements vfs.FS.
func (w *Writer) Open(place string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := w.FS.Open(place, options...)
	return file, w.explain(place, err)
}

// Stat implements vfs.FS.
func (w *Writer) Stat(place string) (vfs.FileInfo, error) {
	info, err := w.FS.Stat(place)
	return info, w.explain(place, err)
}

// Create implements vfs.FS.
func (w *Writer) Create(place string, category vfs.DiskWriteCategory) (vfs.File, error) {
	name, shared := w.folder.nameOf(place)
	if !shared {
		return w.FS.Create(place, category)
	}
	if err := w.commit(change{kind: creating, path: name}); err != nil {
		return nil, err
	}
	return w.OpenReadWrite(place, category)
}

// OpenReadWrite implements vfs.FS.
func (w *Writer) OpenReadWrite(
	place string, category vfs.DiskWriteCategory, options ...vfs.OpenOption,
) (vfs.File, error) {
	name, shared := w.folder.nameOf(place)
	if !shared {
		return w.FS.OpenReadWrite(place, category, options...)
	}
	opened, err := w.Open(place, options...)
	if errors.Is(err, fs.ErrNotExist) {
		err = w.commit(change{kind: creating, path: name})
		if err == nil {
			opened, err = w.Open(place, options...)
		}
	}
	if err != nil {
		return nil, err
	}
	return &file{File: opened, writer: w, name: name}, nil
}

// Truncate implements disk.Truncater.
func (w *Writer) Truncate(place string, size int64) error {
	name, shared := w.folder.nameOf(place)
	if !shared {
		return disk.Truncate(w.FS, place, size)
	}
	if err := w.commit(); err != nil {
		return err
	}
	want := w.folder.wanted(name)
	if info, err := w.Stat(place); err != nil || size == want.Size && size == info.Size() {
		return err
	}
	w.folder.mu.Lock()
	left := w.folder.manifest.sumBy(name, size)
	w.folder.mu.Unlock()
	left, err := w.folder.sumOn(name, left, size, nil)
	if err != nil {
		return errors.Join(err, w.folder.damaged(name))
	}
	// Damage here looks like a torn end, and the other nodes have the sound bytes.
	if sum, err := w.folder.sumOn(name, left, want.Size+1, nil); err != nil || sum != want || size > want.Size {
		return errors.Join(err, w.folder.damaged(name))
	}
	return w.commit(change{kind: cutting, path: name, offset: size, crc: left.CRC})
}

// Unwrap implements vfs.FS.
func (w *Writer) Unwrap() vfs.FS { return w.FS }

// Doubt serves disk.Doubt.
func (w *Writer) Doubt() { w.folder.Doubt() }

// CheckSum implements frames.Checksummer.
func (w *Writer) CheckSum(place string, sum disk.Sum) error {
	name, shared := w.folder.nameOf(place)
	if shared && sum != w.folder.wanted(name) {
		return w.folder.damaged(name)
	}
	return nil
}

// Rename implements vfs.FS.
func (w *Writer) Rename(from, to string) error {
	name, shared := w.folder.nameOf(from)
	next, nextShared := w.folder.nameOf(to)
	if !shared && !nextShared {
		return w.FS.Rename(from, to)
	}
	if shared != nextShared {
		return fmt.Errorf("rename %s to %s: only one of the two is shared with the cluster", from, to)
	}
	if _, err := w.Stat(from); err != nil {
		return err
	}
	return w.commit(change{kind: renaming, path: name, data: []byte(next)})
}

// Remove implements vfs.FS.
func (w *Writer) Remove(place string) error {
	if _, err := w.Stat(place); errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return w.RemoveAll(place)
}

// RemoveAll implements vfs.FS.
func (w *Writer) RemoveAll(place string) error {
	if name, shared := w.folder.nameOf(place); shared {
		return w.commit(change{kind: removing, path: name})
	}
	return w.FS.RemoveAll(place)
}

// MkdirAll implements vfs.FS, for a folder whose parent exists.
func (w *Writer) MkdirAll(place string, mode os.FileMode) error {
	if name, shared := w.folder.nameOf(place); shared {
		return w.commit(change{kind: makingFolder, path: name})
	}
	return w.FS.MkdirAll(place, mode)
}

// file reads from the disk, and writes to the log.
type file struct {
	vfs.File
	writer *Writer
	name   string
	offset int64
}

func (f *file) WriteAt(data []byte, offset int64) (int, error) {
	if err := f.writer.write(f.name, data, offset); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (f *file) Write(data []byte) (int, error) {
	n, err := f.WriteAt(data, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *file) Sync() error     { return f.writer.commit() }
func (f *file) SyncData() error { return f.writer.commit() }
func (f *file) Close() error    { return errors.Join(f.writer.commit(), f.File.Close()) }

// Fd keeps callers from going round the log.
func (f *file) Fd() uintptr { return vfs.InvalidFd }
