package capture

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
)

// Opened is a log file that is open for reading. If the spool has encrypted it, it reads decrypted.
type Opened struct {
	io.ReaderAt
	stored *os.File
	// decrypted is nil for a plain file.
	decrypted vfs.File
}

// Open opens the file.
func (f File) Open() (*Opened, error) {
	stored, err := os.Open(f.Path)
	if err != nil {
		return nil, err
	}
	if f.decrypting == nil || !crypt.IsEncrypted(stored) {
		return &Opened{ReaderAt: stored, stored: stored}, nil
	}
	decrypted, err := f.decrypting.Open(f.Path)
	if err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	return &Opened{decrypted, stored, decrypted}, nil
}

// Name returns its path.
func (o *Opened) Name() string { return o.stored.Name() }

// Stat describes the file as it is stored, to tell it from a namesake.
func (o *Opened) Stat() (fs.FileInfo, error) { return o.stored.Stat() }

// Size returns how many bytes of log it has now.
func (o *Opened) Size() (_ int64, err error) {
	var info fs.FileInfo
	if o.decrypted != nil {
		info, err = o.decrypted.Stat()
	} else {
		info, err = o.stored.Stat()
	}
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Close closes the file.
func (o *Opened) Close() error {
	if o.decrypted != nil {
		return errors.Join(o.decrypted.Close(), o.stored.Close())
	}
	return o.stored.Close()
}
