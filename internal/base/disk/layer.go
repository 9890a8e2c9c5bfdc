package disk

import "github.com/cockroachdb/pebble/v2/vfs"

// Layer returns the topmost file system that is a T, of files and those that it wraps.
func Layer[T any](files vfs.FS) (T, bool) {
	for ; files != nil; files = files.Unwrap() {
		if layer, is := files.(T); is {
			return layer, true
		}
	}
	var none T
	return none, false
}

// Upgrading reports whether the files are a cluster's, of which a node may still run an earlier release. Work that
// makes a path or a format which that release does not know must wait.
func Upgrading(files vfs.FS) bool {
	cluster, is := Layer[interface{ Upgrading() bool }](files)
	return is && cluster.Upgrading()
}
