package disk

import (
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// operation is one that may need room.
type operation struct {
	path     string
	category vfs.DiskWriteCategory
	// bytes is zero for a change of names.
	bytes int
}

// roomyFS passes each operation that may need room through a function that finds it some.
type roomyFS struct {
	vfs.FS
	do func(operation, func() error) error
}

func (f roomyFS) Unwrap() vfs.FS { return f.FS }

func (f roomyFS) open(op operation, open func() (vfs.File, error)) (file vfs.File, err error) {
	err = f.do(op, func() error {
		file, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	return roomyFile{file, op, f.do}, nil
}

func (f roomyFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.open(operation{path: path, category: category}, func() (vfs.File, error) {
		return f.FS.Create(path, category)
	})
}

func (f roomyFS) OpenReadWrite(path string, category vfs.DiskWriteCategory, o ...vfs.OpenOption) (vfs.File, error) {
	return f.open(operation{path: path, category: category}, func() (vfs.File, error) {
		return f.FS.OpenReadWrite(path, category, o...)
	})
}

func (f roomyFS) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.open(operation{path: path, category: category}, func() (vfs.File, error) {
		return f.FS.ReuseForWrite(old, path, category)
	})
}

func (f roomyFS) MkdirAll(path string, mode os.FileMode) error {
	return f.do(operation{path: path}, func() error { return f.FS.MkdirAll(path, mode) })
}

func (f roomyFS) Rename(old, path string) error {
	return f.do(operation{path: path}, func() error { return f.FS.Rename(old, path) })
}

func (f roomyFS) Link(old, path string) error {
	return f.do(operation{path: path}, func() error { return f.FS.Link(old, path) })
}

// Truncate implements Truncater. Cutting an encrypted file writes its last page.
func (f roomyFS) Truncate(path string, size int64) error {
	return f.do(operation{path: path}, func() error { return Truncate(f.FS, path, size) })
}

type roomyFile struct {
	vfs.File
	op operation
	do func(operation, func() error) error
}

func (f roomyFile) Write(p []byte) (written int, err error) {
	f.op.bytes = len(p)
	err = f.do(f.op, func() error {
		n, err := f.File.Write(p[written:])
		written += n
		return err
	})
	return written, err
}

func (f roomyFile) WriteAt(p []byte, offset int64) (written int, err error) {
	f.op.bytes = len(p)
	err = f.do(f.op, func() error {
		n, err := f.File.WriteAt(p[written:], offset+int64(written))
		written += n
		return err
	})
	return written, err
}
