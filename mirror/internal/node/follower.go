package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

const (
	// refreshPause lets a busy leader's entries gather.
	refreshPause = 20 * time.Millisecond
	// reviveEvery is how often a follower tries again what has failed. No operator's command reaches it.
	reviveEvery = 5 * time.Second
	// levelTimeout is how long a search waits for a follower's trail, before it goes to the leader.
	levelTimeout = 2 * time.Second
)

var (
	errCatchingUp = errors.New("its queues and trails are catching up")
	errReopen     = errors.New("the follower must open its files anew")
)

// follower is a mirror that only reads what its leader writes. It keeps its own queues and trails, and so can search
// and take over.
type follower struct {
	clustered
	Mirror
	sealKey string
	// refreshed is the index of the last entry that it has taken in.
	refreshed watch.Value[uint64]
	// unopened says why a source is not open.
	unopened watch.Value[error]
}

// Follow implements cluster.Mirror.
func (n *Member) Follow(ctx context.Context) error {
	ctx, release := n.node.Folder.Borrow(ctx)
	defer release()
	defer n.lagging.Set(errCatchingUp)
	f := &follower{clustered: clustered{n.node}, sealKey: n.SealKey}
	var err error
	if f.Mirror, err = n.Host.Follow(f, n.node.Folder.Reader(), leaderCalls{ctx, f}); err != nil {
		return err
	}
	defer f.Close()
	defer n.activate(&activeMirror{Mirror: f.Mirror, role: f, handler: f.API(), follower: f})()
	// After a crash, its stores may be ahead of its files.
	for _, _, err := n.node.CatchUp(ctx); err != nil; _, _, err = n.node.CatchUp(ctx) {
		if !retry.Pause(ctx, 5*refreshPause) {
			return nil
		}
	}
	var readiness stage.Stage
	readiness.Init("readiness", n.Log, func(ctx context.Context) error { return f.reportReadiness(ctx, &n.lagging) })
	readiness.Start(ctx)
	defer readiness.Stop()
	if err := f.keepRefreshing(ctx); !errors.Is(err, errReopen) && !errors.Is(err, archive.ErrOvertaken) {
		return err
	}
	return nil
}

func (f *follower) keepRefreshing(ctx context.Context) error {
	revive := time.NewTicker(reviveEvery)
	defer revive.Stop()
	for retry.Pause(ctx, refreshPause) {
		index, changed := f.node.Folder.Watch()
		if err := f.refresh(); err != nil {
			return err
		}
		f.refreshed.Set(index)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-revive.C:
			for _, s := range f.Pipelines().All() {
				s.Start()
			}
		}
	}
	return nil
}

// leaderCalls implements Leader, for as long as its context lasts.
type leaderCalls struct {
	ctx      context.Context
	follower *follower
}

func (l leaderCalls) KeepAccess(e access.Entry) error {
	return tellLeader(l.ctx, l.follower, "/access", e)
}
func (l leaderCalls) Seal() error { return tellLeader(l.ctx, l.follower, "/seal", struct{}{}) }

// tellLeader returns once what the leader has done of a call can be read here.
func tellLeader[In any](ctx context.Context, f *follower, path string, in In) error {
	leader, _, err := f.node.Leader(ctx)
	if err == nil {
		_, err = cluster.Call[struct{}](ctx, leader, path, in)
	}
	if err == nil {
		patient, cancel := context.WithTimeout(ctx, leaderTimeout)
		defer cancel()
		err = f.catchUp(patient)
	}
	return refusal.Unavailable.Wrap(err)
}

// catchUp returns once the follower has taken in all that the leader had acknowledged.
func (f *follower) catchUp(ctx context.Context) error {
	_, index, err := f.node.CatchUp(ctx)
	if err == nil {
		_, err = f.refreshed.Wait(ctx, func(refreshed uint64) bool { return refreshed >= index })
	}
	return err
}

// leadersBookmarks also brings the follower's users and rules up to date.
func (f *follower) leadersBookmarks(ctx context.Context) (marks bookmarks, err error) {
	leader, _, err := f.node.Leader(ctx)
	if err == nil {
		marks, err = cluster.Call[bookmarks](ctx, leader, "/bookmarks", bookmarksRequest{})
	}
	if err == nil {
		err = f.catchUp(ctx)
	}
	return marks, err
}

// isLevel waits a little for each trail to hold all that the leader's does.
func (f *follower) isLevel(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, levelTimeout)
	defer cancel()
	marks, err := f.leadersBookmarks(ctx)
	return err == nil && f.reach(ctx, marks) == nil
}

// reportReadiness says why the follower could not take over, until it can.
func (f *follower) reportReadiness(ctx context.Context, lagging *watch.Value[error]) error {
	keyErr := seal.CheckKey(f.Shared().Files, f.Shared().Data, f.sealKey)
	var failure error
	var failed time.Time
	for level := false; ctx.Err() == nil; retry.Pause(ctx, 5*refreshPause) {
		if !level {
			patient, cancel := context.WithTimeout(ctx, reviveEvery)
			marks, err := f.leadersBookmarks(patient)
			level = err == nil && f.reach(patient, marks) == nil
			cancel()
		}
		if keyErr != nil {
			keyErr = seal.CheckKey(f.Shared().Files, f.Shared().Data, f.sealKey)
		}
		problem := cmp.Or(keyErr, f.unopened.Get())
		for _, s := range f.Pipelines().All() {
			problem = cmp.Or(problem, s.Source.OpenErr)
			if err := s.OwnFailure(); err != nil {
				failure, failed, level = err, time.Now(), false
			}
			level = level && !s.Recorder.TrailLacksRecords()
		}
		// A stage that has been revived counts as sound only once it has caught up, and has not failed again.
		if level && time.Since(failed) > reviveEvery/2 {
			failure = nil
		}
		problem = cmp.Or(problem, failure)
		if !level {
			problem = cmp.Or(problem, errCatchingUp)
		}
		lagging.Set(problem)
	}
	return nil
}

func (f *follower) refresh() error {
	if err := f.Refresh(); err != nil {
		return err
	}
	// Without its last lines, this node could let in someone who has been removed.
	if err := f.node.Folder.CheckSize(control.Path(f.Shared().Data)); err != nil {
		return err
	}
	state := f.Shared().Control.State()
	for _, s := range f.Pipelines().All() {
		if state.Sources[s.Source.Name].ID != s.Source.Settings.Get().ID {
			return errReopen
		}
		if s.Source.OpenErr != nil {
			continue
		}
		if err := refreshStores(s); err != nil {
			return fmt.Errorf("source %s: %w", s.Source.Name, err)
		}
	}
	var unopened error
	for _, settings := range state.Sources {
		if _, err := f.Pipelines().Find(settings.Name); err == nil {
			continue
		}
		// The file of facts is the last that the leader makes for a new source.
		facts := journal.Series{Files: f.Shared().Files, Path: settings.Folders(f.Shared().Data).Facts}
		if _, last, _ := facts.Span(); last == 0 && !facts.Has(0) { // Opening them reports any error.
			unopened = cmp.Or(unopened, errCatchingUp)
			continue
		}
		f.OpenSource(settings)
	}
	f.unopened.Set(unopened)
	return nil
}

func refreshStores(r *pipeline.Pipeline) error {
	trimmed := r.Source.Archive.State().Trimmed.Before
	err := errors.Join(r.Source.Archive.Refresh(pipeline.Needs(r.Recorder.Status.Get().Bookmark,
		r.Source.Control.State())), r.Source.Facts.Refresh())
	if err != nil {
		return err
	}
	if now := r.Source.Archive.State().Trimmed.Before; now != trimmed {
		return errors.Join(r.Source.Queue.Trim(now), r.Source.Facts.Prune())
	}
	return nil
}
