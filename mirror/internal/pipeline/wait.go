package pipeline

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// confirmTimeout allows for a batch that is being applied.
const confirmTimeout = 5 * time.Second

// ConfirmStandby returns nil once the applier's position rests on a fresh word from the standby.
func (p *Pipeline) ConfirmStandby(ctx context.Context, standby *Standby) error {
	ctx, cancel := context.WithTimeoutCause(ctx, confirmTimeout, fmt.Errorf("no answer within %s", confirmTimeout))
	defer cancel()
	confirmed := standby.Ask()
	w := p.NewLongWaiter(standby)
	return w.Until(ctx, func() (bool, error) {
		applied := standby.Status.Get()
		if applied.Problem() != nil {
			return false, applied.Problem()
		}
		return confirmed(applied), standby.Stage.Failure.Get()
	})
}

// successorGrace lets an agent that was started just before a wait connect, and so
// clear the failure that the last one left.
const successorGrace = 2 * time.Second

var ErrTimeout = errors.New("timed out")

// Waiter waits for a pipeline to reach some point.
type Waiter struct {
	pipeline *Pipeline
	// standbys are those that it is about. It neither watches any other, nor gives up for one.
	standbys []*Standby
	began    time.Time
	Awaiting string
	// stagesMayStop is for a wait that needs only the archive.
	stagesMayStop bool
}

// NewWaiter returns one that gives up when a stage stops.
func (p *Pipeline) NewWaiter(standbys ...*Standby) *Waiter {
	return &Waiter{pipeline: p, standbys: standbys, began: time.Now(), Awaiting: "an agent to connect"}
}

// NewLongWaiter returns one that goes on when a stage stops.
func (p *Pipeline) NewLongWaiter(standbys ...*Standby) *Waiter {
	w := p.NewWaiter(standbys...)
	w.stagesMayStop = true
	return w
}

// Archived returns where the source's log ends now, once the archive reaches there.
func (w *Waiter) Archived(ctx context.Context) (end stream.Position, err error) {
	// A position says nothing about a log that has been reset since.
	for err == nil && (end.IsZero() || end.Epoch != w.pipeline.Source.Progress().Scanned.Epoch) {
		end, err = w.sourceEnd(ctx)
		if err == nil {
			w.Awaiting = "the archive to reach " + end.String()
			err = w.Until(ctx, func() (bool, error) {
				return !w.pipeline.Source.Progress().Scanned.Before(end), w.captureFailure()
			})
		}
	}
	return end, err
}

func (w *Waiter) Wait(ctx context.Context) error {
	for state, stepped := w.pipeline.Source.Control.Watch(); state.Failover(w.pipeline.Source.Name).
		Running(); state, stepped = w.pipeline.Source.Control.Watch() {
		select {
		case <-stepped:
		case <-ctx.Done():
			w.Awaiting = "the failover"
			return context.Cause(ctx)
		}
	}
	confirmed := map[*Standby]func(applier.Status) bool{}
	for _, standby := range w.standbys {
		confirmed[standby] = standby.Ask()
	}
	if _, err := w.Archived(ctx); err != nil {
		return err
	}
	if !w.pipeline.Ingest.Outages.Current().Down() {
		w.Awaiting = "the agent to put --sync in force"
		if err := w.pipeline.Ingest.Sync.Await(ctx); err != nil {
			return err
		}
	}
	w.Awaiting = "the snapshot"
	if err := w.Until(ctx, func() (bool, error) {
		return !slices.ContainsFunc(w.standbys, (*Standby).NeedsSnapshot), w.captureFailure()
	}); err != nil {
		return err
	}
	state, last := w.pipeline.Source.Archive.State(), w.pipeline.Source.Progress().Last
	goal := source.Latest(last, state.Epoch(state.Received).Start)
	// What a delay or a pause holds back is waited for only if there is nothing else to wait for.
	passOverHeld := slices.ContainsFunc(w.standbys, func(s *Standby) bool { return !s.heldOnPurpose() })
	for _, standby := range w.standbys {
		if err := w.awaitStandby(ctx, standby, goal, confirmed[standby], passOverHeld); err != nil {
			return err
		}
	}
	goal = source.Latest(last, state.Start())
	w.Awaiting = "the trail to reach " + goal.String()
	notes, revision := w.pipeline.Source.Archive.State().NoteCount(), len(w.pipeline.Source.Control.State().Profiles)
	if err := w.Until(ctx, func() (bool, error) {
		recorded := w.pipeline.Recorder.Status.Get()
		return !recorded.Final.Before(goal) && recorded.Notes >= notes && recorded.Settled &&
			recorded.Revision >= revision, nil
	}); err != nil {
		return err
	}
	w.Awaiting = "the trail's backfills and purges"
	if err := w.Until(ctx, func() (bool, error) {
		recorded := w.pipeline.Recorder.Status.Get()
		return !recorded.Revising() && !recorded.Surveying() && !recorded.Reclaim &&
			(recorded.NextExpiry.IsZero() || recorded.NextExpiry.After(w.began)), nil
	}); err != nil {
		return err
	}
	return w.pipeline.Sealer.Seal()
}

func (s *Standby) heldOnPurpose() bool { return s.Paused.Get() || s.Settings().Delay > 0 }

func (w *Waiter) awaitStandby(
	ctx context.Context, s *Standby, goal stream.Position, confirmed func(applier.Status) bool, passOverHeld bool,
) error {
	w.Awaiting = fmt.Sprintf("%s to reach %s", s.Label(), goal)
	return w.Until(ctx, func() (bool, error) {
		status := s.Status.Get()
		held := s.Paused.Get() || !status.HeldUntil.IsZero() && confirmed(status)
		if !s.Exists() || passOverHeld && held {
			return true, nil
		}
		if status.Applied.Before(goal) {
			return false, s.CheckUnpaused()
		}
		w.Awaiting = fmt.Sprintf("%s to confirm that it has reached %s", s.Label(), goal)
		return confirmed(status), nil
	})
}

// sourceEnd asks the agent where the log ends now.
func (w *Waiter) sourceEnd(ctx context.Context) (stream.Position, error) {
	for delay := retry.NewDelay(); ; delay.Wait(ctx) {
		if err := w.Until(ctx, func() (bool, error) {
			return w.pipeline.Link.State.Get().Agent != nil, w.captureFailure()
		}); err != nil {
			return stream.Position{}, err
		}
		w.Awaiting = "the agent to say where the log ends"
		answer, err := w.pipeline.Link.Request(ctx, wire.Request{})
		if err == nil {
			w.pipeline.Ingest.Outages.Await(ctx, answer.SourceDown)
			return answer.End, nil
		}
		if ctx.Err() != nil { // A failure that comes with the deadline is still a timeout, which the caller explains.
			return stream.Position{}, context.Cause(ctx)
		}
		w.Awaiting = fmt.Sprintf("the agent to say where the log ends (%v)", err)
	}
}

func (w *Waiter) captureFailure() error {
	if time.Since(w.began) < successorGrace {
		return nil
	}
	if why := w.pipeline.Link.State.Get().Why; why != nil && why.Final {
		return why
	}
	return w.pipeline.Ingest.Mistaken()
}

// Until checks a condition at each change in the pipeline, and gives up if a stage has stopped.
func (w *Waiter) Until(ctx context.Context, reached func() (bool, error)) error {
	grace := time.NewTimer(time.Until(w.began.Add(successorGrace)))
	defer grace.Stop()
	for {
		changes := w.changes()
		if err := w.pipeline.Failure(w.standbys...); err != nil && !w.stagesMayStop {
			return err
		}
		if done, err := reached(); done {
			return nil
		} else if err != nil {
			return err
		}
		if chosen, _, _ := reflect.Select(append(changes, on(grace.C), on(ctx.Done()))); chosen > len(changes) {
			return context.Cause(ctx)
		}
	}
}

func on[T any](event <-chan T) reflect.SelectCase {
	return reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(event)}
}

func next[T any](_ T, changed <-chan struct{}) reflect.SelectCase { return on(changed) }

// changes returns the next one of each thing that a condition may depend on. Their number varies with the standbys.
func (w *Waiter) changes() []reflect.SelectCase {
	p := w.pipeline
	changes := []reflect.SelectCase{
		next(p.Link.State.Watch()), next(p.Source.Queue.Watch()), next(p.Source.Snapshots.Watch()),
		next(p.Recorder.Status.Watch()), next(p.Recorder.Stage.Failure.Watch()), next(p.Snapshotter.Failure.Watch()),
		next(p.Ingest.Early.Watch()),
	}
	for _, s := range w.standbys {
		changes = append(changes, next(s.Status.Watch()), next(s.Paused.Watch()), next(s.Stage.Failure.Watch()))
	}
	return changes
}
