package applier

import (
	"context"
	"errors"
	"time"
)

const (
	// idleCheck is how often an idle applier looks whether the sink is still there.
	idleCheck = time.Second
	// stopGrace lets work in flight finish, so that a clean stop leaves nothing in doubt.
	stopGrace = 20 * time.Second
)

// Run applies transactions until ctx ends, or the connection can do no more.
func (a *Applier) Run(ctx context.Context) error {
	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, abandon) })()

	err := a.conn.Resume(ctx)
	a.reportInfo()
	if err != nil {
		return err
	}
	a.backoff.Reset()
	a.config.Monitor.enter(Applying, nil)
	a.config.Log.Info("applying to the standby", "standby", a.config.Sink.String(), "from", a.position())
	idle := time.NewTicker(idleCheck)
	defer idle.Stop()
	for ctx.Err() == nil && err == nil {
		err = a.step(ctx, work, idle.C)
	}
	return err
}

// step applies one batch, or else waits for a reason to look again. Writes run under work, and the rest under stop.
func (a *Applier) step(stop, work context.Context, idle <-chan time.Time) error {
	monitor := a.config.Monitor
	_, queued := a.config.Queue.Watch()
	paused, toggled := a.config.Paused.Watch()
	limit, moved := a.config.Limit.Watch()
	asked, askedAgain := a.config.Asked.Watch()
	state, status := Applying, monitor.Get()
	if paused {
		state = Paused
	}
	// Whoever pauses the standby or holds it at a limit goes on to trust its position.
	changed := state != status.State || limit != status.Limit
	if changed || asked.After(status.Confirmed) {
		if err := a.confirm(stop); err != nil {
			return err
		}
	}
	if changed {
		a.conn.Forget() // That is when its tables are repaired, or changed by hand.
		monitor.update(func(status *Status) { status.State, status.Limit = state, limit })
	}
	if !paused {
		progressed, err := a.applyNext(work)
		if errors.Is(err, ErrFenced) {
			return a.explainFence(stop)
		}
		if err != nil || progressed {
			return err
		}
	}
	if !monitor.Get().HeldUntil.IsZero() {
		queued = nil // What arrives now waits behind the transaction that is held.
	}
	select {
	case <-stop.Done():
	case <-queued:
	case <-toggled:
	case <-moved:
	case <-askedAgain:
	case <-idle:
		if err := a.confirm(stop); err != nil {
			return err
		}
		defer a.reportInfo()
		return a.conn.KeepReadOnly(work)
	}
	return nil
}

// reportInfo passes on what the connection has found out, once that has chosen its mode.
func (a *Applier) reportInfo() {
	info, status := a.conn.Info(), a.config.Monitor.Get()
	changed := info.Mode != status.Mode || info.Writable != status.Writable || info.Stranded != status.Stranded ||
		info.Written != status.Written
	if info.Mode != Automatic && changed {
		a.config.Monitor.update(func(status *Status) {
			status.Mode, status.Writable, status.Stranded = info.Mode, info.Writable, info.Stranded
			status.Written = info.Written
		})
	}
}
