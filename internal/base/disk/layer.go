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
