package recovery

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/snapshot"
)

// OldPrimaries is what a load needs of the failovers, after which an old primary may become the standby.
type OldPrimaries interface {
	// Rejoin makes a standby of an old primary, and returns where it stands. That is zero if it needs a snapshot.
	Rejoin(ctx context.Context, standby *pipeline.Standby, dsn string) (stream.Position, error)
	EndRejoin(server string) error
	// AdviseEmptying says how to make room for a snapshot in a standby that may be an old primary.
	AdviseEmptying() string
}

// Loader implements pipeline.Loader.
type Loader struct {
	// OldPrimaries must be set before the pipeline starts.
	OldPrimaries OldPrimaries

	source   *source.Source
	targetOf func(dsn string) (Target, error)
}

// Attached implements pipeline.Loader.
func (l *Loader) Attached(server string) error { return l.OldPrimaries.EndRejoin(server) }

// LoadStandby fills a standby that has no checkpoint. It returns zero for one that
// the agent's --from has vouched for.
func (l *Loader) LoadStandby(ctx context.Context, standby *pipeline.Standby, dsn string) (stream.Position, error) {
	target, err := l.targetOf(dsn)
	if err != nil {
		return stream.Position{}, err
	}
	at, err := l.OldPrimaries.Rejoin(ctx, standby, dsn)
	if err != nil || !at.IsZero() {
		return at, err
	}
	settings, label, vouched := standby.Settings(), standby.Label(), standby.StartsAtArchive()
	scope, err := change.ParseScope(settings.Include, settings.Exclude)
	if _, has := l.source.NewestSnapshot(); err != nil || vouched && !has {
		return stream.Position{}, err
	}
	l.source.RetentionLock.RLock()
	defer l.source.RetentionLock.RUnlock()
	endLoad := standby.BeginLoad()
	defer endLoad()
	task := l.source.Tasks.StartOn(source.LoadTask, label.Name)
	defer task.End()
	loaded, err := target.Load(ctx, snapshot.Loading{
		Store: l.source.Snapshots, Owner: l.source.Settings.Get().ID, Scope: scope, Choose: standby.AwaitSnapshot,
		Progress: task,
	})
	switch {
	case errors.Is(err, snapshot.ErrNotEmpty) && vouched:
		return stream.Position{}, nil
	case errors.Is(err, snapshot.ErrNotEmpty):
		return stream.Position{}, fmt.Errorf("%w; a snapshot is loaded only into an empty standby, %s and run "+
			"`afterimage source resume %s`, or name another with `%s`",
			err, l.OldPrimaries.AdviseEmptying(), label.Target(), label.SetServer())
	case target.Transient(err):
		return stream.Position{}, err
	case err != nil:
		return stream.Position{}, fmt.Errorf("%w; then run `afterimage source resume %s`", err, label.Target())
	}
	return loaded.Position, recordLoad(ctx, standby, target, loaded)
}

func recordLoad(ctx context.Context, standby *pipeline.Standby, target Target, loaded snapshot.Loaded) error {
	standby.Log.Info("loaded the standby", "snapshot", loaded.ID)
	note := archive.Note{Loaded: true, Warning: len(loaded.Omissions) > 0,
		Text: fmt.Sprintf("the standby %s was loaded from the snapshot %s", target, loaded.ID)}
	if len(loaded.Replaced) > 0 {
		note.Text += ", which replaced its passwords of " + strings.Join(loaded.Replaced, ", ")
	}
	if note.Warning {
		note.Text += ", without:\n" + errors.Join(loaded.Omissions...).Error()
	}
	return standby.Note(ctx, note)
}
