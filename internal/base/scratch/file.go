package scratch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
)

// Files is for all that is temporary. Its files are never synced, and only this process can decrypt them.
var Files = crypt.Temporary().Files(unsynced{vfs.Default}, nil)

// File is a temporary file with no name, which goes when it is closed or the process dies. Write appends.
type File interface {
	io.Writer
	io.ReaderAt
	io.Closer
	Stat() (vfs.FileInfo, error)
}

// NewFile returns an empty one in TMPDIR.
func NewFile() (File, error) {
	path := filepath.Join(os.TempDir(), "afterimage-"+rand.Text())
	file, err := Files.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, fmt.Errorf("create a temporary file: %w; set TMPDIR to a folder with room", err)
	}
	if err := Files.Remove(path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
