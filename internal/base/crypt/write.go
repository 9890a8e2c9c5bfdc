package crypt

import (
	"errors"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

func (f *file) Write(data []byte) (int, error) {
	n, err := f.WriteAt(data, f.offset)
	f.offset += int64(n)
	return n, err
}

// WriteAt replaces a damaged page, or header, only if it begins at or before that. So a file can be mended from front
// to back, while an append never covers damage up.
func (f *file) WriteAt(data []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, negativeOffset(f.path)
	}
	if len(data) == 0 {
		return 0, nil
	}
	key, err := f.keyToWrite(offset)
	if err != nil {
		return 0, err
	}
	b := batches.Get().(*batch)
	defer batches.Put(b)
	key.Lock()
	defer key.Unlock()
	for n < len(data) && err == nil {
		var written int
		written, err = f.writeBatch(key, b, data[n:], offset+int64(n))
		n += written
	}
	return n, err
}

func (f *file) keyToWrite(offset int64) (*fileKey, error) {
	key, err := f.loadKey()
	if key == nil && (err == nil || offset == 0 && errors.Is(err, disk.ErrGarbled)) {
		return f.makeKey()
	}
	return key, err
}

func (f *file) writeBatch(key *fileKey, b *batch, data []byte, offset int64) (n int, err error) {
	first, skip := offset/payload, int(offset%payload)
	pages := int(min(pagesFor(int64(skip+len(data))), batchPages))
	b.drawNonces(pages)
	for i, from := 0, skip; i < pages; i, from = i+1, 0 {
		var length int
		if from > 0 || len(data)-n < payload {
			length, err = f.readPage(key, b, first+int64(i))
			if err != nil && (from > 0 || !errors.Is(err, disk.ErrGarbled)) {
				return 0, err
			}
		}
		copied := copy(b.clear[from:payload], data[n:])
		b.seal(key.aead, i, first+int64(i), max(length, from+copied))
		n += copied
	}
	written, err := f.below.WriteAt(b.raw[:pages*pageSize], place(first))
	if err != nil {
		f.dropPartialPage(place(first) + int64(written))
		return min(n, max(written/pageSize*payload-skip, 0)), err
	}
	return n, nil
}

// dropPartialPage follows a write that has failed at an offset. A full disk stops one between sectors, but a
// limit on the size of files may stop it anywhere.
func (f *file) dropPartialPage(end int64) {
	if info, err := f.below.Stat(); err == nil && info.Size() == end && end%pageSize != 0 {
		_ = syscall.Ftruncate(int(f.below.Fd()), end-end%pageSize) // Otherwise it counts as damage.
	}
}

// truncate drops whole pages first, and shortens the last only once that is durable.
func (f *file) truncate(size int64) error {
	key, err := f.keyToWrite(size)
	if err != nil {
		return err
	}
	key.Lock()
	defer key.Unlock()
	b := batches.Get().(*batch)
	defer batches.Put(b)
	pages := pagesFor(size)
	have, want := 0, 0
	if pages > 0 {
		want = int(size - (pages-1)*payload)
		if have, err = f.readPage(key, b, pages-1); err != nil {
			return err
		}
	}
	if have > 0 || pages == 0 {
		if err := disk.Truncate(f.layer.FS, f.path, place(pages)); err != nil || have == want {
			return err
		}
	}
	// A file system in memory has put another file in its place.
	below, err := f.layer.FS.OpenReadWrite(f.path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	b.drawNonces(1)
	b.seal(key.aead, 0, pages-1, want)
	_, err = below.WriteAt(b.raw[:pageSize], place(pages-1))
	return errors.Join(err, below.SyncData(), below.Close())
}
