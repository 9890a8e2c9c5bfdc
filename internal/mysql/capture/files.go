package capture

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

const spoolPoll = 250 * time.Millisecond

// Files reads the files that the server itself writes.
type Files struct {
	Source *Source
	Site   Site
	Spool  *Spool

	index index
}

// Check says why the server's files cannot be read from here.
func (f *Files) Check(ctx context.Context) error {
	files, err := f.list()
	if err != nil {
		return err
	}
	newest := files[len(files)-1]
	format, err := newest.Format()
	switch {
	case errors.Is(err, binlog.ErrIncomplete):
		return nil // It is being opened this moment.
	case err != nil:
		return fmt.Errorf("cannot read %s: %w", newest.Path, err)
	case format.ServerID != f.Site.ServerID:
		return fmt.Errorf("%s was written by server %d, and the source is server %d", newest.Path, format.ServerID,
			f.Site.ServerID)
	}
	// Another server on this host may keep its log at the very path that a remote source names.
	brief, cancel := Briefly(ctx)
	defer cancel()
	at, positionErr := f.Source.Position(brief)
	if end, err := f.End(ctx); positionErr == nil && err == nil && (end.Before(at) || newest.Name.File > at.File) {
		return fmt.Errorf("the files in %s end at %s, and the source's log at %s", f.Site.Folder, end, at)
	}
	return nil
}

// list returns the files in the server's index. There is at least one.
func (f *Files) list() ([]File, error) {
	// The index is briefly absent or empty while a server replaces it.
	const attempts, pause = 100, 10 * time.Millisecond
	for attempt := 1; ; attempt++ {
		files, err := f.index.read(f.Site)
		if err == nil && len(files) > 0 {
			return files, nil
		}
		_, folderErr := os.Stat(f.Site.Folder)
		if attempt == attempts || folderErr != nil || errors.Is(err, fs.ErrPermission) {
			if err == nil {
				err = fmt.Errorf("%s lists no file", f.Site.Index)
			}
			return nil, fmt.Errorf("cannot read the source's log folder %s: %w", f.Site.Folder, err)
		}
		time.Sleep(pause)
	}
}

// View implements Binlog. The spool supplies what the source has purged.
func (f *Files) View() (View, error) {
	// The spool is read first, so that it cannot be ahead of the index.
	kept, err := f.Spool.list()
	if err != nil {
		return View{}, err
	}
	own, err := f.list()
	if err != nil {
		return View{}, err
	}
	for i := range kept {
		kept[i].Spooled = true
	}
	if len(kept) > 0 && !continues(own, kept[len(kept)-1]) {
		return View{Files: kept, Final: true, Index: f.Site.Index}, nil
	}
	purged := slices.DeleteFunc(kept, func(file File) bool { return file.Name.File >= own[0].Name.File })
	if len(purged) > 0 {
		own = append(purged, own...)
	}
	return View{Files: own, Index: f.Site.Index}, nil
}

// continues reports whether the server's files belong to the same line as one that was kept.
func continues(own []File, kept File) bool {
	namesake, listed := View{Files: own}.Find(kept.Name)
	if !listed {
		return own[0].Name.Base == kept.Name.Base && own[0].Name.File > kept.Name.File
	}
	keptInfo, keptErr := os.Stat(kept.Path)
	ownInfo, ownErr := os.Stat(namesake.Path)
	if keptErr != nil || ownErr == nil && os.SameFile(keptInfo, ownInfo) {
		return true // If ours has just been dropped, it was shipped.
	}
	if ownErr != nil {
		return namesake != own[len(own)-1] // A purge never takes the newest file, and a reset does.
	}
	ours, keptErr := kept.survey()
	theirs, _ := namesake.survey()
	return keptErr != nil || ours == theirs
}

// Reach implements Binlog.
func (*Files) Reach(context.Context, stream.Position) error { return nil }

// End implements Binlog. The file is ahead of the engine, so its size covers all that
// any client has seen committed, even if the server has died.
func (f *Files) End(context.Context) (stream.Position, error) {
	files, err := f.list()
	if err != nil {
		return stream.Position{}, err
	}
	newest := files[len(files)-1]
	// A server that is up has its newest file open, unless it was restarted to log elsewhere, or not at all.
	if f.Source.Outage.Get().Kind == wire.Refused && !newest.inUse() {
		return stream.Position{}, fmt.Errorf("the source has closed %s, so its changes may go unseen", newest.Path)
	}
	return newest.End()
}

func (f File) inUse() bool {
	file, err := os.Open(f.Path)
	if err != nil {
		return false
	}
	defer file.Close()
	inUse, err := binlog.InUse(file)
	return err == nil && inUse
}

// Survey implements Binlog.
func (f *Files) Survey(ctx context.Context) ([]engine.LogFile, error) {
	// This waits for a reset, or a recovery, to finish. An account that may not ask can still read the files.
	if _, err := f.Source.Position(ctx); err != nil && !wire.IsFinal(err) {
		return nil, err
	}
	files, err := f.list()
	if err != nil {
		return nil, err
	}
	return surveyFiles(files)
}

// BegunBy reports whether the server's oldest file was opened as another was closed,
// at closed. A reset does both at once, so nothing can have been logged in between.
func (f *Files) BegunBy(closed time.Time) bool {
	const slack = 2 * time.Second
	files, err := f.list()
	if err != nil {
		return false
	}
	format, err := files[0].Format()
	return err == nil && closed.Sub(format.Opened) > -slack && closed.Sub(format.Opened) < time.Minute
}

// Purge implements Binlog.
func (f *Files) Purge(ctx context.Context, held Held, before time.Time) error {
	files, err := f.list()
	if err != nil {
		return err
	}
	names := make([]stream.Position, len(files))
	for i, file := range files {
		names[i] = file.Name
	}
	return f.Source.purge(ctx, names, held, func(i int) bool { return files[i].closedBefore(before) })
}

// Keep implements Binlog. A link costs nothing, so even the open file gets one, which
// then outlasts a purge or a reset. Copies are made only while the mirror is away.
func (f *Files) Keep(ctx context.Context) {
	var events chan fsnotify.Event
	watcher, err := fsnotify.NewWatcher()
	if err == nil { // Without one, polling serves.
		defer watcher.Close()
		events = watcher.Events
	}
	for problem, soon := "", false; ctx.Err() == nil; {
		if watcher != nil {
			_ = watcher.Add(f.Site.Index)
		}
		need, changed := f.Spool.Need.Watch()
		if err := f.fillSpool(ctx, need); err != nil && err.Error() != problem && ctx.Err() == nil {
			problem = err.Error()
			f.Spool.Log.Warn("cannot keep unshipped log files", "cause", err)
		}
		delay := spoolPoll
		if soon { // MySQL removes the index a moment before it puts the new one in place.
			delay, soon = spoolPoll/50, false
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-events:
			soon = true
		case <-time.After(delay):
		}
	}
}

func (f *Files) fillSpool(ctx context.Context, need Need) error {
	if need.From.IsZero() {
		return nil
	}
	view, err := f.View()
	if err != nil || view.Final {
		return err
	}
	wanted, needed := map[uint32]bool{}, int64(0)
	var unlinked []File
	unshipped := view.from(need.From.File)
	for i, file := range unshipped {
		end, err := file.End()
		if err != nil {
			continue
		}
		closed := i < len(unshipped)-1
		if closed {
			needed += end.Offset
		}
		// What the source has purged is kept whatever the limit: it is the only copy.
		target := f.Spool.pathOf(file.Name)
		wanted[file.Name.File] = file.Path == target || needed <= f.Spool.Limit
		if !wanted[file.Name.File] {
			continue
		}
		if err := os.Link(file.Path, target); err != nil && !errors.Is(err, os.ErrExist) && closed && !need.Shipping {
			unlinked = append(unlinked, file)
		}
	}
	f.Spool.report(needed)
	_, err = f.Spool.drop(func(file File) bool { return wanted[file.Name.File] })
	return errors.Join(err, f.Spool.copyIn(ctx, unlinked))
}
