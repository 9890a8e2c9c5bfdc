package disk

import (
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Immutable is a file that is written once, from its start to its end, by one goroutine.
type Immutable interface {
	io.WriteCloser
	// SyncData leaves less for Sync to do, and promises nothing.
	SyncData() error
	// Sync ends the file, and makes it durable. Until then it may not be found at its path. Only Close may follow.
	Sync() error
}

// ImmutableCreator is a vfs.FS that has a cheaper way with such files, as a cluster's has.
type ImmutableCreator interface {
	CreateImmutable(path string) (Immutable, error)
}

// CreateImmutable is Create for a large file that will never change.
func CreateImmutable(files vfs.FS, path string) (Immutable, error) {
	if creator, has := Layer[ImmutableCreator](files); has {
		return creator.CreateImmutable(path)
	}
	return Create(files, path)
}
