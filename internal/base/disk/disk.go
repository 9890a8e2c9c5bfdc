// Package disk holds the steps that make a write durable, and the check of a
// stored format's version. Everything goes through a vfs.FS, so that tests can
// cut the power.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Logs hold users' data and passwords, so only the owner may read them.
const (
	fileMode   = 0o600
	folderMode = 0o700
)

// MakeFolder creates a folder and its parents, durably.
func MakeFolder(files vfs.FS, path string) error {
	if _, err := files.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := files.PathDir(path)
	if parent != path {
		if err := MakeFolder(files, parent); err != nil {
			return err
		}
	}
	if err := files.MkdirAll(path, folderMode); err != nil {
		return err
	}
	return SyncFolder(files, parent)
}

// SyncFolder makes the names in a folder durable.
func SyncFolder(files vfs.FS, path string) error {
	folder, err := files.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Create makes an empty file that only its owner can read, in place of any other.
func Create(files vfs.FS, path string) (vfs.File, error) {
	file, err := files.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	return Private(file, path)
}

// Private leaves a file that has just been created to its owner, or else closes it.
func Private(file vfs.File, path string) (vfs.File, error) {
	if file.Fd() == vfs.InvalidFd || file.Fd() == HiddenFd {
		return file, nil
	}
	if err := syscall.Fchmod(int(file.Fd()), fileMode); err != nil {
		return nil, errors.Join(fmt.Errorf("chmod %s: %w", path, err), file.Close())
	}
	return file, nil
}

// DraftSuffix ends the name of a file that is about to replace another.
const DraftSuffix = ".new"

// WriteFile replaces a file, so that a crash leaves the old content or the new.
func WriteFile(files vfs.FS, path string, content []byte) error {
	draft := path + DraftSuffix
	file, err := Create(files, draft)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(content, 0)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := files.Rename(draft, path); err != nil {
		return err
	}
	return SyncFolder(files, files.PathDir(path))
}

// ReadFile returns a file's content.
func ReadFile(files vfs.FS, path string) ([]byte, error) {
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// Truncater is a vfs.FS with its own Truncate.
type Truncater interface {
	Truncate(path string, size int64) error
}

// Truncate cuts a file to size, and makes what remains durable.
func Truncate(files vfs.FS, path string, size int64) error {
	if own, has := files.(Truncater); has {
		return own.Truncate(path, size)
	}
	file, err := files.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	defer file.Close()
	if file.Fd() != vfs.InvalidFd {
		if err := syscall.Ftruncate(int(file.Fd()), size); err != nil {
			return fmt.Errorf("truncate %s: %w", path, err)
		}
		return file.Sync()
	}
	// vfs has no truncation of its own, and a file in memory has no descriptor.
	content, err := io.ReadAll(io.LimitReader(file, size))
	if err != nil {
		return err
	}
	return WriteFile(files, path, content)
}

// Lock takes a data folder for this process, and creates it if need be. The role
// names the kind of process in the error.
func Lock(files vfs.FS, folder, role string) (io.Closer, error) {
	if err := MakeFolder(files, folder); err != nil {
		return nil, fmt.Errorf("create the data folder: %w; choose a --data folder that this user may write", err)
	}
	lock, err := files.Lock(files.PathJoin(folder, "lock"))
	if pathErr := new(fs.PathError); errors.As(err, &pathErr) {
		return nil, fmt.Errorf("lock the data folder: %w; choose a --data folder that this user may write", err)
	}
	if err != nil {
		return nil, fmt.Errorf("the data folder %s is in use: another %s holds its lock; "+
			"stop that one, or give this one a --data folder of its own", folder, role)
	}
	return lock, nil
}

// Extent is the beginning of a file that only grows.
type Extent struct {
	Path string
	Size int64
	// Closed says that it is the whole file, which will not grow any more.
	Closed bool
	// Open, if set, reads the file in a way that notices damage.
	Open func() (Content, error)
}

// Content is a file that is open for reading.
type Content interface {
	io.ReaderAt
	io.Closer
}

// Doubt tells a file system that can mend its files, as a cluster's does, that one is damaged.
func Doubt(files vfs.FS) {
	if mender, mends := Layer[interface{ Doubt() }](files); mends {
		mender.Doubt()
	}
}

// Full reports whether an error is for lack of room.
func Full(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
