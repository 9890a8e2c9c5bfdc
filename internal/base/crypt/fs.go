// Package crypt encrypts what a mirror keeps on its disks. A data key opens a ring of master keys, and each file has
// a key of its own, derived from one of those. A file is a header and pages, each of one sector.
//
// Invariant: a read returns bytes that were written at that place, zeros where none reached the disk, or an error. A
// page is encrypted anew, under a random nonce, whenever it changes. As a disk writes a sector whole or not at all,
// a power cut during an append takes none of the bytes before it.
package crypt

import (
	"errors"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// layer is a file system whose files are encrypted on another. Names and folders are as they are there.
type layer struct {
	vfs.FS
	ring  *Ring
	plain func(path string) bool

	mu    sync.Mutex
	locks map[label]*fileLock
}

// fileLock is shared by a file's handles, so that none reads a write by halves.
type fileLock struct {
	sync.RWMutex
	handles int
}

// Files returns a file system that encrypts the files of another, but for those that plain, if given, reports.
// All who use a file at the same time must do so through the same one.
func (r *Ring) Files(below vfs.FS, plain func(path string) bool) vfs.FS {
	if plain == nil {
		plain = func(string) bool { return false }
	}
	return &layer{FS: below, ring: r, plain: plain, locks: map[label]*fileLock{}}
}

func (l *layer) Unwrap() vfs.FS { return l.FS }

func (l *layer) share(of label) *fileLock {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.locks[of] == nil {
		l.locks[of] = &fileLock{}
	}
	l.locks[of].handles++
	return l.locks[of]
}

func (l *layer) release(of label) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.locks[of].handles--
	if l.locks[of].handles == 0 {
		delete(l.locks, of)
	}
}

func (l *layer) wrap(path string, below vfs.File, err error) (vfs.File, error) {
	if err != nil || l.plain(path) {
		return below, err
	}
	return &file{below: below, layer: l, path: path}, nil
}

func (l *layer) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	below, err := l.FS.Create(path, category)
	if err == nil {
		below, err = disk.Private(below, path)
	}
	return l.wrap(path, below, err)
}

func (l *layer) Open(path string, options ...vfs.OpenOption) (vfs.File, error) {
	below, err := l.FS.Open(path, options...)
	return l.wrap(path, below, err)
}

func (l *layer) OpenReadWrite(path string, category vfs.DiskWriteCategory, o ...vfs.OpenOption) (vfs.File, error) {
	below, err := l.FS.OpenReadWrite(path, category, o...)
	return l.wrap(path, below, err)
}

// ReuseForWrite makes a new file, as the interface allows, so that none stays under an old master key for good.
func (l *layer) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	created, err := l.Create(path, category)
	if err != nil {
		return nil, err
	}
	if err := l.Remove(old); err != nil {
		return nil, errors.Join(err, created.Close())
	}
	return created, nil
}

func (l *layer) Stat(path string) (vfs.FileInfo, error) {
	info, err := l.FS.Stat(path)
	if err != nil || info.IsDir() || l.plain(path) {
		return info, err
	}
	opened, err := l.Open(path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return opened.Stat()
}

// Truncate implements disk.Truncater. A crash leaves the old content up to some point at or beyond size.
func (l *layer) Truncate(path string, size int64) error {
	if l.plain(path) {
		return disk.Truncate(l.FS, path, size)
	}
	below, err := l.FS.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	f := &file{below: below, layer: l, path: path}
	defer f.Close()
	return f.truncate(size)
}
