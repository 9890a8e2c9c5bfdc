package disk

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrAway means that a file is kept elsewhere, and cannot be reached now. That says nothing of what it holds.
var ErrAway = errors.New("it is in the bucket, and cannot be fetched")

// cache is a file system that has some of its files only in a bucket.
type cache interface {
	IsAway(path string) bool
	Fetch(ctx context.Context, path string) (release func(), err error)
}

// IsAway reports whether a file, in any of its forms, is only in a bucket.
func IsAway(files vfs.FS, path string) bool {
	c, has := Layer[cache](files)
	return has && c.IsAway(path)
}

// Fetch copies a file that IsAway into a temporary one, so that no read of it waits for the bucket until release.
func Fetch(ctx context.Context, files vfs.FS, path string) (release func(), err error) {
	c, _ := Layer[cache](files)
	return c.Fetch(ctx, path)
}
