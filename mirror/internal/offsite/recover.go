package offsite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/bucket"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/snapshot"
)

// markName is that of the file which says that a recovery has begun, and has not ended.
const markName = "recovering"

// Recovering reports whether a data folder has only a part of a recovery.
func Recovering(data string) bool {
	_, err := os.Stat(filepath.Join(data, markName))
	return err == nil
}

// Recovery fills an empty data folder from its bucket.
type Recovery struct {
	*bucket.Recovery
	Bucket    *bucket.Bucket
	CacheSize int64
	Format    engine.Format
	// Stored reports whether a name at the top of the folder is one that a recovery writes.
	Stored func(name string) bool
	Log    *slog.Logger
}

// Run begins anew if an earlier one was cut short. It changes nothing in the bucket until the folder is whole.
func (r Recovery) Run(ctx context.Context) error {
	files, data := r.Bucket.Files, r.Bucket.Folder
	r.Log.Info("recovering from the bucket", "bucket", r.Bucket.Objects.Address(), "as_of", r.Cut())
	mark := filepath.Join(data, markName)
	if err := cmp.Or(disk.WriteFile(files, mark, nil), r.clear()); err != nil {
		return err
	}
	if err := r.fill(ctx); err != nil {
		return fmt.Errorf("--recover: %w", err)
	}
	if err := r.AwaitSilence(ctx); err != nil {
		return errors.Join(err, r.clear(), files.Remove(mark))
	}
	if err := r.Claim(ctx); err != nil {
		return err
	}
	if err := r.ready(r.Bucket.NewCache(ctx)); err != nil {
		return fmt.Errorf("--recover: %w", err)
	}
	r.Log.Info("recovered; the trails are now rebuilt from the archives")
	return errors.Join(files.Remove(mark), disk.SyncFolder(files, data))
}

func (r Recovery) clear() error {
	names, err := r.Bucket.Files.List(r.Bucket.Folder)
	for _, name := range names {
		if err == nil && r.Stored(name) {
			err = r.Bucket.Files.RemoveAll(filepath.Join(r.Bucket.Folder, name))
		}
	}
	return err
}

func (r Recovery) fill(ctx context.Context) error {
	var board progress.Board
	task := board.Start("recover")
	defer task.End()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for retry.Pause(ctx, 10*time.Second) {
			for _, report := range board.Reports() {
				r.Log.Info("fetching files", "mb", report.Done/1e6, "of", report.Total/1e6)
			}
		}
	}()
	return r.Fill(ctx, r.CacheSize, task)
}

// ready mends what the copy of a running mirror has left open, and puts the recovery on the record.
func (r Recovery) ready(files vfs.FS) error {
	store, err := control.Open(files, control.Path(r.Bucket.Folder))
	if err != nil {
		return err
	}
	for _, settings := range store.State().SortedSources() {
		if err := r.readySource(files, settings.Folders(r.Bucket.Folder)); err != nil {
			return fmt.Errorf("source %s: %w", settings.Name, err)
		}
	}
	return store.Apply(control.Command{Time: time.Now().UTC(), About: r.Bucket.Objects.Address(), Note: fmt.Sprintf(
		"the mirror was recovered from %s, as of %s", r.Bucket.Objects.Address(), r.Cut().Format(source.TimeLayout))})
}

// readySource also gives up the snapshots that had not reached the bucket whole.
func (r Recovery) readySource(files vfs.FS, folders control.Folders) (err error) {
	if err := archive.EndAsCopied(files, folders.Archive); err != nil {
		return err
	}
	a, err := archive.Open(files, folders.Archive, r.Format)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	snapshots, err := snapshot.Open(files, folders.Snapshots)
	if err != nil {
		return err
	}
	for _, id := range a.State().Noted.Snapshots {
		snapshots.Expect(id)
	}
	for _, info := range snapshots.List() {
		if !slices.ContainsFunc(snapshots.Paths(info), func(path string) bool {
			_, err := files.Stat(path)
			return err != nil
		}) {
			continue
		}
		note := archive.Note{At: a.State().Received, Time: time.Now().UTC(), DeletedSnapshot: info.ID,
			Text: "the snapshot " + info.ID + " was lost with the mirror, as it had not reached the bucket"}
		if err := cmp.Or(a.Apply(archive.Command{Note: &note}), snapshots.Delete(info.ID)); err != nil {
			return err
		}
	}
	return nil
}
