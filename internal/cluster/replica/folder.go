// Package replica keeps the same files in the data folders of several mirrors. The leader's
// writes become entries of a log, and each mirror, the leader too, changes its disk only by applying those.
// A large file that will never change travels beside the log: each mirror stages it, and one entry puts it in place.
//
// Invariant: the stored manifest describes files that are durable, and applying the entries
// that follow it gives the same folder whichever of them had reached the disk before a crash.
// A staged file is placed only once a majority has it durably, and no node gets past that entry without it.
package replica

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/watch"
)

// Config says which files are kept alike.
type Config struct {
	Files vfs.FS
	Root  string
	// Shared reports whether a path, relative to Root, is. The folders above a shared path are shared too.
	Shared func(name string) bool
	// ManifestPath is a file, and StagingPath a folder on the same disk as Root. Neither is shared.
	ManifestPath, StagingPath string
}

// Folder is safe for concurrent use. One goroutine at a time may Apply or Copy.
type Folder struct {
	Config
	applied watch.Value[uint64]
	// suspect has a token once a file has been seen to be damaged.
	suspect chan struct{}
	staging staging

	// lending is held while bytes are taken away. It comes before mu.
	lending sync.Mutex
	recall  func()

	mu       sync.Mutex
	manifest *ledger
	stored   storedManifest
	known    bool
	dirty    map[string]bool
	// lacking is the id of the staged file that the next entry waits for.
	lacking string
	// readings are those under way.
	readings map[*reading]bool
}

// Open reads the manifest, if there is one.
func Open(config Config) (*Folder, error) {
	f := &Folder{
		Config: config, stored: storedManifest{files: config.Files, path: config.ManifestPath},
		dirty: map[string]bool{}, readings: map[*reading]bool{}, suspect: make(chan struct{}, 1),
		staging: staging{files: config.Files, folder: config.StagingPath, arriving: map[string]*arrival{}},
	}
	manifest, known, err := f.stored.load()
	f.manifest, f.known = newLedger(manifest), known
	f.applied.Set(manifest.Index)
	return f, err
}

// Known is false until the folder has been founded or copied, and during a copy.
func (f *Folder) Known() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.known
}

// Manifest describes the folder as it is now, if that is known.
func (f *Folder) Manifest() (_ Manifest, known bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.manifest.clone(), f.known
}

// Watch returns the index of the last entry that was applied, and a channel that is closed when that changes.
func (f *Folder) Watch() (uint64, <-chan struct{}) { return f.applied.Watch() }

// Mark returns the value that was last marked at a place, or nil.
func (f *Folder) Mark(place string) []byte {
	name, _ := f.nameOf(place)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.manifest.Marks[name]
}

// Checkpoint makes all that has been applied durable, so that its entries can go.
func (f *Folder) Checkpoint() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.known {
		return nil
	}
	return f.checkpoint()
}

func (f *Folder) locked(work func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return work()
}

func (f *Folder) place(name string) string { return f.Files.PathJoin(f.Root, name) }

func (f *Folder) nameOf(place string) (name string, shared bool) {
	name, err := filepath.Rel(f.Root, place)
	return name, err == nil && f.checkShared(name) == nil
}

func (f *Folder) checkShared(name string) error {
	if !fs.ValidPath(name) || !f.Shared(name) {
		return fmt.Errorf("%q is not a path that this release shares; run the same release on every node", name)
	}
	return nil
}

// errRecalled ends a loan.
var errRecalled = errors.New("the node's files are being changed; ask again")

// Borrow lets one reader rely on files only growing, or going whole, and on its own folders among them
// staying. The context ends before anything else happens to them, which then waits for release.
func (f *Folder) Borrow(ctx context.Context) (_ context.Context, release func()) {
	f.lending.Lock()
	defer f.lending.Unlock()
	ctx, cancel := context.WithCancelCause(ctx)
	released := make(chan struct{})
	f.recall = func() {
		cancel(errRecalled)
		<-released
	}
	return ctx, func() {
		cancel(nil)
		close(released)
	}
}

func (f *Folder) takeBack() (lendAgain func()) {
	f.lending.Lock()
	if f.recall != nil {
		f.recall()
	}
	return f.lending.Unlock
}
