package recovery

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
	"github.com/afterimage-db/afterimage/snapshot"
)

// Restorer builds servers as a source was at some moment.
type Restorer struct {
	source   *source.Source
	pipeline *pipeline.Pipeline
	targetOf func(dsn string) (Target, error)
	running  atomic.Int32
}

// restore builds one.
type restore struct {
	*Restorer
	api.RestoreRequest
	target Target
	scope  change.Scope
	from   snapshot.Info
	until  stream.Position
	task   *progress.Task
	result api.Restored
}

// Restore loads a snapshot into an empty server, and replays the archive from there. It goes on with one
// that was interrupted.
func (s *Restorer) Restore(ctx context.Context, request api.RestoreRequest) (api.Restored, error) {
	target, err := s.targetOf(request.To)
	if err != nil {
		return api.Restored{}, refusal.Invalid.Errorf("--to: %w", err)
	}
	scope, err := change.ParseScope(request.Tables, nil)
	if err != nil {
		return api.Restored{}, refusal.Invalid.Errorf("--table: %w", err)
	}
	task := s.source.Tasks.Start(source.RestoreTask)
	defer task.End()
	s.running.Add(1)
	defer s.running.Add(-1)
	s.source.RetentionLock.RLock()
	defer s.source.RetentionLock.RUnlock()
	r := &restore{Restorer: s, RestoreRequest: request, target: target, scope: scope, task: task}
	for _, step := range []func(context.Context) error{r.plan, r.admitGrantee, r.checkTarget, r.build, r.finish} {
		if err := step(ctx); err != nil {
			return r.result, refusal.Conflict.Wrap(err)
		}
	}
	return r.result, nil
}

func (r *restore) plan(ctx context.Context) (err error) {
	r.from, r.until, err = r.pipeline.Goal(ctx, "--until", r.Until)
	return err
}

func (r *restore) checkTarget(ctx context.Context) error {
	identity, err := r.target.Identity(ctx)
	if err != nil {
		return fmt.Errorf("the server %s: %w", r.target, err)
	}
	if r.source.Archive.State().IsSource(identity) || r.pipeline.Standbys.Holder(identity, "") != "" {
		return fmt.Errorf("the server %s is the source or its standby; restore into an empty one", r.target)
	}
	return nil
}

// build runs an applier of its own, up to a limit.
func (r *restore) build(work context.Context) error {
	var status applier.Monitor
	var limit watch.Value[stream.Position]
	limit.Set(r.until)
	// Only a restore of the same tables may go on from this one.
	owner := fmt.Sprintf("restore %s %.8x", r.source.Settings.Get().ID,
		sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(r.Tables)), "\n"))))
	ctx, stop := context.WithCancelCause(work)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		stop(stage.Guarded(r.source.Log, func() error {
			return r.apply(ctx, owner, &status, &limit)
		}))
	}()
	err := r.await(ctx, &status)
	stop(nil)
	<-ended
	if crossing, crosses := errors.AsType[*change.CrossingError](err); crosses {
		return r.abandon(work, err, crossing.Needed)
	}
	if applied := status.Get().Applied; err != nil && !applied.IsZero() && applied.Before(r.until) {
		return fmt.Errorf("%w. Until then, do not use the tables on %s: they have come only to %s", err, r.target,
			r.source.Spell(applied))
	}
	return err
}

// apply loads the target unless an earlier run has, and applies transactions to it until ctx ends.
func (r *restore) apply(ctx context.Context, owner string, status *applier.Monitor,
	limit *watch.Value[stream.Position]) error {
	s := r.source
	job := s.Job()
	job.SourceID, job.Restoring, job.Log = owner, true, s.Log.With("restore", r.target.String())
	sink, err := s.Sinks.New(s, source.SinkConfig{Job: job, DSN: r.To, Include: r.Tables})
	if err != nil {
		return err
	}
	a := applier.New(applier.Config{Job: job, Sink: sink, Monitor: status, Limit: limit})
	for err == nil && ctx.Err() == nil {
		err = a.Disconnect(ctx, r.applyOnce(ctx, a, owner))
	}
	return err
}

func (r *restore) applyOnce(ctx context.Context, a *applier.Applier, owner string) error {
	err := a.Open(ctx)
	if errors.Is(err, applier.ErrEmpty) {
		var at stream.Position
		at, err = r.load(ctx, owner)
		if err != nil {
			return err
		}
		err = a.Init(ctx, at)
	}
	if err != nil {
		return err
	}
	return a.Run(ctx)
}

// abandon ends a restore that no second run could finish, and takes away tables that would pass for whole.
func (r *restore) abandon(ctx context.Context, cause error, needed []change.TableName) error {
	remedy := "Restore without --table"
	if len(needed) > 0 {
		remedy = "Add"
		for _, table := range needed {
			remedy += " --table " + table.String()
		}
		remedy += ", restore without --table"
	}
	outcome := fmt.Sprintf("The unfinished tables have been dropped from %s", r.target)
	if err := r.target.Drop(ctx, r.scope); err != nil {
		outcome = fmt.Sprintf("The tables on %s are out of date, and could not be dropped (%v); drop its databases, "+
			"afterimage too", r.target, err)
	}
	return fmt.Errorf("%w. %s. %s, or give an earlier --until", cause, outcome, remedy)
}

func (r *restore) load(ctx context.Context, owner string) (stream.Position, error) {
	loaded, err := r.target.Load(ctx, snapshot.Loading{
		Store: r.source.Snapshots, Owner: owner, Scope: r.scope, Progress: r.task,
		WithoutAccounts: r.scope.OnlyBesideAccounts(),
		Choose:          func(context.Context) (snapshot.Info, error) { return r.from, nil },
	})
	if errors.Is(err, snapshot.ErrNotEmpty) {
		err = fmt.Errorf("%w; restore into an empty one", err)
	}
	for _, omission := range loaded.Omissions {
		r.result.Omissions = append(r.result.Omissions, omission.Error())
	}
	return loaded.Position, err
}

// await waits for the applier to reach the goal, and counts transactions for the progress bar.
func (r *restore) await(ctx context.Context, status *applier.Monitor) error {
	for counted := (stream.Position{}); ; {
		now, changed := status.Watch()
		if now.Problem() != nil {
			return fmt.Errorf("%w; run the restore again, and it will go on from there", now.Problem())
		}
		if now.Connected() {
			if err := r.count(&counted, now.Applied); err != nil {
				return err
			}
			if within, err := r.source.SameState(r.until, now.Applied); err != nil || !within {
				return errors.Join(err, fmt.Errorf("an interrupted restore has brought %s to %s already; "+
					"drop its databases, afterimage too", r.target, r.source.Spell(now.Applied)))
			}
			if reached, err := r.source.SameState(now.Applied, r.until); err != nil || reached {
				return err
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *restore) count(counted *stream.Position, applied stream.Position) error {
	from, to, count := *counted, applied, int64(0)
	if from.IsZero() {
		from, to = applied, r.until
	}
	err := source.EachOf(r.source.Queue.Transactions, from, func(txn stream.Transaction) (bool, error) {
		if to.Before(txn.End()) {
			return false, nil
		}
		count++
		return true, nil
	})
	if counted.IsZero() {
		r.task.Begin("replaying transactions", count)
	} else {
		r.task.Add(count)
	}
	*counted = applied
	return err
}

// finish leaves a server with no trace of the applier.
func (r *restore) finish(ctx context.Context) error {
	line := r.pipeline.Timeline()
	last, err := line.LastKept(r.until)
	if err != nil {
		return err
	}
	r.result.Snapshot, r.result.Position, r.result.Time, r.result.GTID = r.from.ID, r.until.Short(), last.Time,
		last.GTID
	r.result.Epoch = line.NamedEpoch(r.until)
	if !r.from.Position.Before(last.End()) {
		r.result.Time = r.from.Time
	}
	for _, filtered := range r.source.Archive.State().Noted.Filters {
		if filtered.Filter.String() != "" && !r.until.Before(filtered.At) {
			r.result.Omissions = append(r.result.Omissions, fmt.Sprintf(
				"what the agent did not ship under %s, which was on from %s", filtered.Filter,
				r.source.Spell(filtered.At)))
		}
	}
	r.result.Tables, r.result.DisabledEvents, err = r.target.Count(ctx)
	if err != nil {
		return err
	}
	matched := r.result.Tables > 0 || len(r.Tables) == 0
	if matched {
		err = r.target.Finish(ctx)
	} else {
		err = r.target.Drop(ctx, r.scope) // Its routines and views would be in the way of the next attempt.
	}
	if err != nil {
		return err
	}
	text := fmt.Sprintf("restored %s into %s, as of %s",
		english.Plural(r.result.Tables, "table", ""), r.target, r.source.Spell(r.until))
	if r.result.Erased = r.erasedRows(); matched && r.result.Erased != nil {
		text += ", with " + english.Plural(len(r.result.Erased), "erased row", "")
	}
	if err := r.source.Note(ctx, archive.Note{Text: text}); err != nil {
		return err
	}
	if !matched {
		return fmt.Errorf("no table matches %s as of %s; check --table and --until", strings.Join(r.Tables, " or "),
			r.source.Spell(r.until))
	}
	return nil
}
