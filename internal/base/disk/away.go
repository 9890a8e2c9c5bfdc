package disk

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrAway means that a file is kept elsewhere, and cannot be reached now. That says nothing of what it holds.
var ErrAway = errors.New("it is in the bucket, and cannot be fetched")

// IsAway reports whether a file, in any of its forms, is only in a bucket.
func IsAway(files vfs.FS, path string) bool {
	cache, has := Layer[interface{ IsAway(path string) bool }](files)
	return has && cache.IsAway(path)
}
