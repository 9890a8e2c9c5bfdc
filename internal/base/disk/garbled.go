package disk

import (
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrGarbled is how an encrypted file shows the damage that a plain one shows as wrong bytes.
var ErrGarbled = errors.New("an encrypted file is damaged")

// GarbledError is ErrGarbled for the bytes from one offset up to another. A read returns those before them.
type GarbledError struct {
	Path     string
	From, To int64
	// Plain says that the file does not even begin as an encrypted one does.
	Plain bool
}

func (e *GarbledError) Error() string {
	if e.Plain {
		return fmt.Sprintf("%s is damaged, or is not encrypted; restore it from a backup, or, if it is a plain copy, "+
			"create the empty file `encrypting` in the data folder and restart the mirror", e.Path)
	}
	return fmt.Sprintf("%s is damaged between byte %d and %d, which cannot be decrypted; restore it from a backup",
		e.Path, e.From, e.To)
}

func (e *GarbledError) Unwrap() error { return ErrGarbled }

// Lenient reads garbled bytes as 0xff, for a reader that has checksums of its own, and can do without some records.
type Lenient struct{ io.ReaderAt }

// ReadAt implements io.ReaderAt.
func (l Lenient) ReadAt(into []byte, offset int64) (n int, err error) {
	for n < len(into) {
		read, err := l.ReaderAt.ReadAt(into[n:], offset+int64(n))
		n += read
		garbled, is := errors.AsType[*GarbledError](err)
		if !is {
			return n, err
		}
		for ; n < len(into) && offset+int64(n) < garbled.To; n++ {
			into[n] = 0xff
		}
	}
	return n, nil
}

// HiddenFd is the Fd of a file whose descriptor would go round its encryption. Any call with it fails.
// With vfs.InvalidFd, Pebble would wait for the disk wherever it now only asks it to begin writing.
const HiddenFd = vfs.InvalidFd - 1

// Sector returns how many of a file's bytes reach the disk together, or not at all.
func Sector(info vfs.FileInfo) int64 {
	if paged, is := info.(interface{ Sector() int64 }); is {
		return paged.Sector()
	}
	return 512
}
