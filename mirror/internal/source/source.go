// Package source holds the settings and the stores of one source, and what can be read from them.
//
// Invariant: it runs nothing in the background, and knows none of the parts that work on it.
package source

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/semaphore"

	"github.com/afterimage-db/afterimage/internal/audit/attribution"
	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/review"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/bucket"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
	"github.com/afterimage-db/afterimage/queue"
	"github.com/afterimage-db/afterimage/snapshot"
)

// Shared is what the sources of one mirror have in common.
type Shared struct {
	// Data is the data folder.
	Data    string
	Files   vfs.FS
	Volume  *disk.Volume
	Engine  Engine
	Control *control.Store
	Gate    *access.Gate
	Role    Role
	Sinks   Sinks
	// Bucket is nil without one, and Copier also on a follower.
	Bucket *bucket.Bucket
	Copier *bucket.Copier
	Log    *slog.Logger
	// Encrypted says that the mirror has a data key.
	Encrypted bool
}

// Source is the settings and the stores of one source.
type Source struct {
	Shared
	stage.Lifetime
	Name     string
	Folders  control.Folders
	Settings watch.Value[control.Source]
	Commands *Commands
	Reviews  review.Index
	erasures erasure.Index
	// Opened is when this process opened it.
	Opened time.Time

	// OpenErr says why the stores could not be opened. If it is set, nothing runs.
	OpenErr error
	// OwnErr is OpenErr if it comes from a store that each node of a cluster has for itself.
	OwnErr  error
	Archive *archive.Archive
	Queue   *queue.Queue
	Facts   *attribution.Store
	Trail   *trail.Trail
	// Snapshots is nil on a follower.
	Snapshots *snapshot.Store

	Tasks progress.Board
	// InBucket is how far the bucket has the log.
	InBucket watch.Value[stream.Position]
	// RetentionLock is held by retention, and shared by the tasks that it must not take anything from.
	RetentionLock sync.RWMutex
	// FailingOver counts the failovers that are being planned or run.
	FailingOver atomic.Int64

	standbys standbys
}

// New returns a source whose stores have yet to be opened.
func New(shared Shared, settings control.Source) *Source {
	shared.Log = shared.Log.With("source", settings.Name)
	s := &Source{Shared: shared, Name: settings.Name, Folders: settings.Folders(shared.Data), Opened: time.Now()}
	s.Commands = &Commands{source: s, turn: semaphore.NewWeighted(1)}
	s.Begin(s.Role.Guard(context.Background()))
	s.Settings.Set(settings)
	return s
}

func (s *Source) Policy(ruleHistory rules.History) *rules.Policy {
	return ruleHistory.Policy(s.Name, s.Settings.Get().ID, s.Engine.SQL())
}

// Erasures returns all that there are now.
func (s *Source) Erasures() *erasure.Set { return s.erasures.Read(s.Archive) }

// Concerns reports whether a path in the data folder is this source's, or the whole mirror's.
func (s *Source) Concerns(path string) bool {
	return strings.HasPrefix(path, s.Folders.All+"/") || !strings.HasPrefix(path, filepath.Dir(s.Folders.All)+"/")
}

// The kinds of task.
const (
	SnapshotTask = "snapshot"
	LoadTask     = "load"
	RestoreTask  = "restore"
	VerifyTask   = "verify"
)

// Use keeps the stores open until release is called. The context ends when they are to close.
func (s *Source) Use(ctx context.Context) (_ context.Context, release func(), err error) {
	if s.OpenErr != nil {
		return nil, nil, s.OpenErr
	}
	return s.Hold(ctx)
}
