// Package bucket keeps a copy of a data folder under one prefix of a bucket, and lets the folder do without old files.
//
// A file that will never change becomes one object. One that grows is copied in pieces, which ride in commits: numbered
// objects, of which the newest says what the copy consists of. A commit is written only if its number is free.
//
// Invariant: the newest commit describes a folder that a mirror can start on, and every object that it names is
// there. A file leaves the disk only once a commit names its object.
package bucket

import (
	"path/filepath"

	"filippo.io/age"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/store/object"
)

var format = disk.NewFormat("bucket", 1)

// The folders of the prefix.
const (
	commitsFolder = "commits/"
	filesFolder   = "files/"
	sealsFolder   = "seals/"
)

// Bucket is the copy of one data folder.
type Bucket struct {
	Objects *object.Store
	// Files is the folder's file system, below any Cache.
	Files  vfs.FS
	Folder string
	// Key is nil without a data key.
	Key *age.X25519Identity
}

// Item is one file that the copy must have.
type Item struct {
	Path string
	// Size is how much of it will never change, or All.
	Size int64
	// Open, if set, reads it in a way that notices damage.
	Open func() (disk.Content, error)
	// Final is the path of its last form, once it has that. It may be Path.
	Final string
	// Edition is for a file that is replaced and does not grow. It differs when the content does.
	Edition string
	// Optional says that a mirror can start without it, so that nothing waits for its upload.
	Optional bool
	Keep     Keep
}

// All is the Size of an Item that has stopped growing.
const All = -1

// Keep says how much a file is wanted on the local disk.
type Keep uint8

// Files leave the disk in this order, the oldest of each kind first.
const (
	// Spare is read only for the past.
	Spare Keep = iota
	// ForRecovery is what a restore of the present would read.
	ForRecovery
	// ForNow is what a standby or the trail has yet to read.
	ForNow
	// Always never leaves.
	Always
)

// Cut is a data folder at one moment.
type Cut struct {
	Items []Item
	// Unknown are folders that cannot be looked at now. Their copy stays as it is.
	Unknown []string
	// Lacks is why it leaves out something that the folder has, if it does.
	Lacks error
	// Seal is the last one among the items.
	Seal string
	// Copied is called once the bucket has all but the optional items. It may be nil.
	Copied func()
}

func (b *Bucket) nameOf(path string) string {
	name, _ := filepath.Rel(b.Folder, path) // It begins with the folder.
	return name
}

func (b *Bucket) pathOf(name string) string { return b.Files.PathJoin(b.Folder, name) }
