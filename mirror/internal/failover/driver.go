package failover

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/mirror/internal/failover/procedure"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// driver does what procedure.Next says, and decides nothing.
//
// Invariant: each step begins from the stored record, so one that follows a crash is like any other.
type driver struct {
	source  *source.Source
	records *records
	perform func(context.Context, control.Failover, procedure.Task) procedure.Observation
	// protects is Sync.Protects.
	protects func(time.Time) bool
	// givingUp says that an operator has declared the new primary lost.
	givingUp atomic.Bool
}

// run takes up a failover that a crash has interrupted, and then each new one, until ctx ends.
// It never gives up, as nothing else would finish a failover. What holds it up is in the source's Stuck.
func (d *driver) run(ctx context.Context) {
	for ctx.Err() == nil {
		if f, err := d.records.awaitNewest(ctx, control.Failover.Running); err == nil {
			d.finish(ctx, f)
		}
	}
}

func (d *driver) finish(ctx context.Context, f control.Failover) {
	defer d.givingUp.Store(false)
	defer d.source.FavorFailover()()
	began, delay := f.Began, retry.NewDelay()
	hold := func(stuck error) {
		d.source.Commands.Stuck.Set(stuck)
		if stuck != nil {
			delay.Wait(ctx)
		}
	}
	for ; f.Running() && f.Began.Equal(began) && ctx.Err() == nil; f = d.source.Failover() {
		hold(stage.Guarded(d.source.Log, func() error {
			d.takeStep(ctx, f, hold)
			return nil
		}))
	}
}

// takeStep returns once another step is on record, or ctx has ended.
func (d *driver) takeStep(ctx context.Context, stored control.Failover, hold func(stuck error)) {
	stepCtx, cancel := d.stepContext(ctx, stored)
	defer cancel()
	f, seen := stored, procedure.Observation{After: procedure.Start}
	for ctx.Err() == nil && d.records.isCurrent(stored) {
		seen.Restarted, seen.GivingUp = d.source.Opened.After(f.Began), d.givingUp.Load()
		seen.Protected = f.Sync.Strict && d.protects(f.Began)
		var action procedure.Action
		f, action = procedure.Next(f, seen)
		hold(action.Stuck)
		switch {
		case ctx.Err() != nil || !d.records.isCurrent(stored):
		case action.Task == procedure.Store:
			seen = procedure.Observation{After: procedure.Store, Err: d.records.advance(stored, f)}
		case action.Task != "":
			seen = d.try(stepCtx, f, action.Task)
		}
	}
}

// stepContext ends at the step's time limit, or when the failover is cancelled.
func (d *driver) stepContext(ctx context.Context, f control.Failover) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if f.Revocable() {
		go func(ctx context.Context) {
			defer cancel()
			// Or the step ends.
			_, _ = d.records.awaitNewest(ctx, func(f control.Failover) bool { return !f.Revocable() })
		}(ctx)
	}
	limit := procedure.TimeLimit(f)
	if limit == 0 {
		return ctx, cancel
	}
	ctx, stop := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it took over %s", limit))
	return ctx, func() {
		stop()
		cancel()
	}
}

// try turns a panic into an observation.
func (d *driver) try(ctx context.Context, f control.Failover, task procedure.Task) (seen procedure.Observation) {
	err := stage.Guarded(d.source.Log, func() error {
		seen = d.perform(ctx, f, task)
		return nil
	})
	if err != nil {
		seen = procedure.Observation{Err: err, Panicked: true}
	}
	seen.After = task
	return seen
}
