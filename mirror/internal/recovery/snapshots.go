package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
	"github.com/afterimage-db/afterimage/snapshot"
)

// mostAttempts is when a snapshot that no standby is waiting for is given up.
const mostAttempts = 20

// Snapshots takes and deletes those of one source.
type Snapshots struct {
	// Schedule has the failures of those that were taken because they were due.
	Schedule stage.Scheduled

	source   *source.Source
	pipeline *pipeline.Pipeline
	dumper   Dumper
	restorer *Restorer
	reading  turn
}

// run takes those that are needed or due, and drops what retention lets go.
func (s *Snapshots) run(ctx context.Context) error {
	return s.pipeline.Repeat(ctx, func(agentIsThere bool) error {
		settings, retention := s.source.Settings.Get(), s.pipeline.Retention
		retention.Scheduled.DoIfDue(time.Time{}, pipeline.ScheduleTick, func() error {
			return retention.Drop(settings.Retain, settings.RetainSize)
		})
		// On a full disk, a snapshot would only keep retention off.
		if !agentIsThere || s.source.Room() != nil {
			return nil //nolint:nilerr // The status shows it.
		}
		return s.takeIfDue(ctx)
	})
}

// takeIfDue fails only for one that is needed.
func (s *Snapshots) takeIfDue(ctx context.Context) error {
	take := func() error {
		_, err := s.take(ctx)
		return err
	}
	if s.pipeline.Standbys.NeedSnapshot() {
		if err := take(); err != nil && !errors.Is(err, ingest.ErrNoAgent) {
			return fmt.Errorf("%w; then run `afterimage source resume %s`", err, s.source.Name)
		}
	}
	newest, _ := s.source.NewestSnapshot()
	s.Schedule.DoIfDue(newest.Stored, s.source.Settings.Get().SnapshotEvery, take)
	return nil
}

// create takes one for an operator. If the stage has stopped at one that failed, it then runs again.
func (s *Snapshots) create(ctx context.Context) (snapshot.Info, error) {
	info, err := s.take(ctx)
	if err == nil {
		s.pipeline.Snapshotter.Start(s.source.Life)
	}
	return info, err
}

func (s *Snapshots) take(ctx context.Context) (snapshot.Info, error) {
	release, err := s.reading.take(ctx)
	if err != nil {
		return snapshot.Info{}, err
	}
	defer release()
	task := s.source.Tasks.Start(source.SnapshotTask)
	defer task.End()
	var failedAttempts engine.FailedAttempts
	for delay := retry.NewDelay(); ; delay.Wait(ctx) {
		task.Begin("finding a consistent state", 0)
		info, err := s.dumper.Dump(ctx, failedAttempts, task)
		busy, isBusy := errors.AsType[*engine.BusyError](err)
		switch {
		case err == nil:
			return info, s.record(ctx, info)
		case ctx.Err() != nil:
			return info, context.Cause(ctx)
		case !isBusy || failedAttempts.Count >= mostAttempts && !s.pipeline.Standbys.NeedSnapshot():
			return info, fmt.Errorf("cannot take a snapshot: %w", err)
		}
		s.source.Log.Info("the snapshot must begin again", "cause", err)
		failedAttempts.Add(busy)
		task.SetBack(err)
	}
}

func (s *Snapshots) record(ctx context.Context, info snapshot.Info) error {
	s.source.Log.Info("took a snapshot", "id", info.ID, "position", info.Position, "rows", info.Rows)
	text := fmt.Sprintf("the snapshot %s was taken at %s: %s in %s", info.ID, s.source.Spell(info.Position),
		english.Plural(int(info.Rows), "row", ""), english.Plural(info.Tables, "table", ""))
	if len(info.Lacks) > 0 {
		s.source.Log.Warn("the snapshot is incomplete", "id", info.ID, "lacks", info.Lacks)
		text += "; it is incomplete, and lacks " + strings.Join(info.Lacks, "; ")
	}
	return s.source.Note(ctx, archive.Note{Snapshot: info.ID, Text: text})
}

func (s *Snapshots) remove(ctx context.Context, id string) error {
	name := s.source.Name
	if !slices.ContainsFunc(s.source.Snapshots.List(), func(info snapshot.Info) bool { return info.ID == id }) {
		return refusal.NotFound.Errorf("%s has no snapshot %q; see `afterimage snapshot list %[1]s`", name, id)
	}
	if slices.ContainsFunc(s.pipeline.Standbys.List(), (*pipeline.Standby).LoadRuns) || s.restorer.running.Load() > 0 {
		return refusal.Conflict.Errorf("a snapshot of %s is being loaded; try again afterwards", name)
	}
	return s.source.DeleteSnapshot(ctx, id, "an operator")
}

func (s *Snapshots) describe(info snapshot.Info) api.Snapshot {
	return api.Snapshot{
		ID: info.ID, Position: source.Describe(info.Position),
		Epoch: s.source.Archive.State().NamedEpoch(info.Position),
		Time:  info.Time, Tables: info.Tables, Rows: info.Rows, Bytes: info.Bytes, Damage: info.Damage,
		Lacks: info.Lacks,
	}
}

func (s *Snapshots) list() []api.Snapshot {
	listed := []api.Snapshot{}
	for _, info := range s.source.Snapshots.List() {
		listed = append(listed, s.describe(info))
	}
	return listed
}
