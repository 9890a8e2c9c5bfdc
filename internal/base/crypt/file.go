package crypt

import (
	"bytes"
	"crypto/cipher"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// file is an open encrypted file. It remembers nothing but its key, so its handles cannot disagree.
//
// The last page says where the file ends. Any other counts as full, with zeros after its bytes.
type file struct {
	below vfs.File
	layer *layer
	path  string
	// offset is that of Read and Write.
	offset int64

	// key is nil until the header has been read or written, which happens under mu.
	key    atomic.Pointer[fileKey]
	mu     sync.Mutex
	closed bool
}

type fileKey struct {
	*fileLock
	label label
	aead  cipher.AEAD
}

// loadKey returns nil for a file that has never been written to.
func (f *file) loadKey() (*fileKey, error) {
	if key := f.key.Load(); key != nil {
		return key, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if key := f.key.Load(); key != nil {
		return key, nil
	}
	header := make([]byte, pageSize+1)
	n, err := f.below.ReadAt(header, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if n == 0 || bytes.Equal(header[:n], zeroPage[:]) {
		return nil, nil
	}
	found, err := parseHeader(f.path, header[:n])
	if errors.Is(err, errBadHeader) {
		return nil, &disk.GarbledError{Path: f.path, To: payload, Plain: !bytes.HasPrefix(header, fileMagic)}
	}
	if err != nil {
		return nil, err
	}
	return f.useKey(found)
}

func (f *file) useKey(l label) (*fileKey, error) {
	aead, err := f.layer.ring.derive(l, fileFormat.Name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	if f.closed {
		return nil, &fs.PathError{Op: "use", Path: f.path, Err: fs.ErrClosed}
	}
	key := &fileKey{f.layer.share(l), l, aead}
	f.key.Store(key)
	return key, nil
}

// makeKey writes a header. It is durable before any page is written, so a bad one before pages is always damage.
func (f *file) makeKey() (*fileKey, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if key := f.key.Load(); key != nil {
		return key, nil
	}
	made := f.layer.ring.newLabel()
	if _, err := f.below.WriteAt(headerOf(made), 0); err != nil {
		return nil, err
	}
	if err := f.below.SyncData(); err != nil {
		return nil, err
	}
	return f.useKey(made)
}

func (f *file) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if key := f.key.Load(); key != nil && !f.closed {
		f.layer.release(key.label)
	}
	f.closed = true
	return f.below.Close()
}

func (f *file) Read(into []byte) (int, error) {
	n, err := f.ReadAt(into, f.offset)
	f.offset += int64(n)
	if n > 0 {
		return n, nil // The next read meets the error.
	}
	return 0, err
}

func (f *file) ReadAt(into []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, negativeOffset(f.path)
	}
	if len(into) == 0 {
		return 0, nil
	}
	key, err := f.loadKey()
	if key == nil {
		return 0, f.unreadable(offset, err)
	}
	b := batches.Get().(*batch)
	defer batches.Put(b)
	for n < len(into) && err == nil {
		var read int
		read, err = f.readBatch(key, b, into[n:], offset+int64(n))
		n += read
	}
	return n, err
}

// unreadable returns the outcome of a read of a file that has no key, for a cause that may be nil.
func (f *file) unreadable(offset int64, cause error) error {
	if cause == nil {
		return io.EOF
	}
	damage, is := errors.AsType[*disk.GarbledError](cause)
	if !is {
		return cause
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if offset >= info.Size() {
		return io.EOF
	}
	damage.To = info.Size()
	return damage
}

func (f *file) readBatch(key *fileKey, b *batch, into []byte, offset int64) (n int, err error) {
	page, skip := offset/payload, int(offset%payload)
	pages := int(min(pagesFor(int64(skip+len(into))), batchPages))
	key.RLock()
	got, err := f.below.ReadAt(b.raw[:pages*pageSize+1], place(page))
	key.RUnlock()
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	for i := range pages {
		raw := b.raw[i*pageSize : got]
		if len(raw) == 0 {
			return n, io.EOF
		}
		length, sound := b.open(key.aead, raw, page+int64(i))
		if !sound {
			return n, garbled(f.path, page+int64(i))
		}
		last := len(raw) == pageSize
		if !last {
			length = payload
		}
		n += copy(into[n:], b.clear[min(skip, length):length])
		if last && n < len(into) {
			return n, io.EOF
		}
		skip = 0
	}
	return n, nil
}

// readPage fills the batch's clear. The length is zero beyond the end. The caller holds the lock.
func (f *file) readPage(key *fileKey, b *batch, page int64) (length int, err error) {
	raw := b.raw[len(b.raw)-pageSize-1:][:pageSize] // A write has yet to fill the last page of raw.
	n, err := f.below.ReadAt(raw, place(page))
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	length, sound := b.open(key.aead, raw[:n], page)
	if !sound {
		clear(b.clear[:])
	}
	if !sound && n > 0 {
		return 0, garbled(f.path, page)
	}
	return length, nil
}

// Stat takes a last page that cannot be read for a full one, so that a reader who trusts the size meets the error.
func (f *file) Stat() (vfs.FileInfo, error) {
	key, _ := f.loadKey() // A read says why there is none.
	if key != nil {
		key.RLock()
		defer key.RUnlock()
	}
	info, err := f.below.Stat()
	if err != nil || info.IsDir() {
		return info, err
	}
	pages := (info.Size()+pageSize-1)/pageSize - 1
	if key == nil {
		return f.statWithoutKey(info, pages)
	}
	if pages <= 0 {
		return fileInfo{info, 0}, nil
	}
	b := batches.Get().(*batch)
	defer batches.Put(b)
	length, err := f.readPage(key, b, pages-1)
	if errors.Is(err, disk.ErrGarbled) {
		length, err = payload, nil
	}
	return fileInfo{info, (pages-1)*payload + int64(length)}, err
}

func (f *file) statWithoutKey(info vfs.FileInfo, pages int64) (vfs.FileInfo, error) {
	switch key, err := f.loadKey(); {
	case key != nil: // The first write has just happened.
		return f.Stat()
	case err == nil:
		return fileInfo{info, 0}, nil
	}
	return fileInfo{info, max(pages, 1) * payload}, nil
}

// fileInfo has the size of what a file holds.
type fileInfo struct {
	vfs.FileInfo
	size int64
}

func (i fileInfo) Size() int64 { return i.size }

// Sector is for disk.Sector.
func (fileInfo) Sector() int64 { return payload }

// span returns where some bytes lie on disk.
func span(offset, length int64) (from, size int64) {
	from = place(offset / payload)
	return from, place(pagesFor(offset+length)) - from
}

func (f *file) Preallocate(offset, length int64) error {
	return f.below.Preallocate(span(offset, length))
}
func (f *file) Prefetch(offset, length int64) error { return f.below.Prefetch(span(offset, length)) }
func (f *file) SyncTo(length int64) (bool, error)   { return f.below.SyncTo(place(pagesFor(length))) }
func (f *file) Sync() error                         { return f.below.Sync() }
func (f *file) SyncData() error                     { return f.below.SyncData() }
func (f *file) Fd() uintptr                         { return disk.HiddenFd }
