package bucket

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/journal"
)

// TieName is that of the file which ties a data folder to its bucket.
const TieName = "bucket"

// tie is that file. The nodes of a cluster share it.
type tie struct {
	Address string `json:"address"`
	// Owner tells this mirror from one that has been recovered from its bucket.
	Owner string `json:"owner"`
	Keys  keys   `json:"keys,omitempty"`
}

// readTie returns a zero one for a folder that has never written to a bucket.
func readTie(files vfs.FS, folder string) (t tie, err error) {
	path := files.PathJoin(folder, TieName)
	if err := readRecord(files, path, &t); !errors.Is(err, fs.ErrNotExist) {
		return t, err
	}
	return tie{}, nil
}

func (b *Bucket) writeTie(t tie) error { return journal.Write(b.Files, b.pathOf(TieName), format, t) }

// readRecord reads a journal of one line, which is what the tie and a stub are.
func readRecord[T any](files vfs.FS, path string, into *T) error {
	found := false
	_, err := journal.Read(files, path, format, func(record T) error {
		*into, found = record, true
		return nil
	})
	if err == nil && !found {
		return fmt.Errorf("%s is cut short; restore it from a backup, or start a new mirror with --recover", path)
	}
	return err
}

// Address returns that of the bucket which a data folder was last copied to, or nothing.
func Address(files vfs.FS, folder string) (string, error) {
	t, err := readTie(files, folder)
	return t.Address, err
}

// CheckWithout refuses to open a data folder without the bucket that may have some of its files.
func CheckWithout(files vfs.FS, folder string) error {
	address, err := Address(files, folder)
	if err != nil || address == "" {
		return err
	}
	return fmt.Errorf("the data folder %s has its copy in %s, and may have old files only there; pass --bucket %[2]s "+
		"(to go on without a bucket, and so without each file that ends in %s, delete %s)",
		folder, address, StubSuffix, files.PathJoin(folder, TieName))
}
