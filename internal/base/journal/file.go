package journal

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// file is the end of a journal, at which entries of either kind are appended.
type file struct {
	files vfs.FS
	path  string
	size  int64
	// handle is nil while the file is closed.
	handle vfs.File
	// torn says that a failed append may have left bytes after size.
	torn bool
}

// resume takes the outcome of reading a journal. It creates one that is missing, or drops what follows its entries.
func resume(files vfs.FS, path string, format disk.Format, size int64, readErr error) (file, error) {
	err := readErr
	if size == 0 && errors.Is(err, fs.ErrNotExist) {
		size, err = int64(len(format.Header())), disk.WriteFile(files, path, format.Header())
	} else if err == nil {
		// This also makes durable a last entry that only the page cache had.
		err = disk.Truncate(files, path, size)
	}
	return file{files: files, path: path, size: size}, err
}

// Size returns where the last entry ends. The bytes before that never change.
func (f *file) Size() int64 { return f.size }

func (f *file) open() error {
	if f.handle != nil {
		return nil
	}
	handle, err := f.files.OpenReadWrite(f.path, vfs.WriteCategoryUnspecified)
	if err == nil {
		f.handle = handle
	}
	return err
}

func (f *file) dropTorn() error {
	if !f.torn {
		return nil
	}
	if err := disk.Truncate(f.files, f.path, f.size); err != nil {
		return err
	}
	_ = f.close() // Truncating may have replaced the file.
	return nil
}

func (f *file) append(entry []byte, durably bool) error {
	if err := f.dropTorn(); err != nil {
		return err
	}
	if err := f.open(); err != nil {
		return err
	}
	_, err := f.handle.WriteAt(entry, f.size)
	if err == nil && durably {
		err = f.handle.SyncData()
	}
	f.torn = err != nil
	if f.torn {
		return fmt.Errorf("append to %s: %w", f.path, err)
	}
	f.size += int64(len(entry))
	return nil
}

func (f *file) close() error {
	if f.handle == nil {
		return nil
	}
	handle := f.handle
	f.handle = nil
	return handle.Close()
}
