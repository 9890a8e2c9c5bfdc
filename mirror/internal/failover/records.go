package failover

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/mirror/internal/failover/procedure"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// stuckTimeout is how long a command waits on a step that keeps failing. The mirror goes on trying.
const stuckTimeout = 30 * time.Second

// records writes the failovers of one source to the control state.
type records struct {
	source *source.Source
	// mu makes the reading of a record and its change one step.
	mu sync.Mutex
}

func (r *records) store(f control.Failover, note string) error {
	r.source.Log.Info(note)
	return r.source.Control.Apply(control.Command{
		Time: time.Now().UTC(), By: f.By, Failover: &f, Note: change.Redact(note),
	})
}

// begin hands a planned failover to the driver.
func (r *records) begin(f control.Failover) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.store(f, procedure.Note(f))
}

// isCurrent reports whether a failover is the newest, and still at its step.
func (r *records) isCurrent(f control.Failover) bool {
	stored := r.source.Failover()
	return stored.Began.Equal(f.Began) && stored.Step == f.Step
}

// advance stores what a step has come to. That does not count if the failover was cancelled or replaced meanwhile.
func (r *records) advance(from, next control.Failover) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.isCurrent(from) {
		return nil
	}
	if stored := r.source.Failover(); stored.Promoted() { // A rejoin writes these.
		next.Rejoin, next.Orphaned = stored.Rejoin, stored.Orphaned
	}
	return r.store(next, procedure.Note(next))
}

// cancel has a failover rolled back, unless it is past that.
func (r *records) cancel(began time.Time, reason error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	f, action := procedure.Next(r.source.Failover(), procedure.Observation{After: procedure.Cancel, Err: reason})
	if !f.Began.Equal(began) || action.Task != procedure.Store {
		return nil
	}
	return r.store(f, procedure.Note(f))
}

// amend changes the record of the failover that has made a server an old primary.
func (r *records) amend(server, note string, change func(*control.Failover)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	f, isOld := r.source.Control.State().Demotion(r.source.Name, server)
	if !isOld {
		return nil
	}
	change(&f)
	return r.store(f, note)
}

// awaitNewest returns the newest failover once it meets a condition.
func (r *records) awaitNewest(ctx context.Context, meets func(control.Failover) bool) (control.Failover, error) {
	for {
		state, changed := r.source.Control.Watch()
		if f := state.Failover(r.source.Name); meets(f) {
			return f, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return control.Failover{}, context.Cause(ctx)
		}
	}
}

// awaitEnd returns a failover once it has ended, or has been stuck for long.
func (r *records) awaitEnd(ctx context.Context, began time.Time) (control.Failover, error) {
	var tooLong <-chan time.Time
	for {
		state, stepped := r.source.Control.Watch()
		stuck, retried := r.source.Commands.Stuck.Watch()
		f := state.Failover(r.source.Name)
		switch {
		case !f.Began.Equal(began):
			return f, errors.New("another failover has taken the place of this one; see `afterimage status`")
		case f.At(control.StepDone) && f.GivenUp && len(f.Others) > 0:
			return f, fmt.Errorf("%s has been given up, and there is no primary. Keep clients away from it. "+
				"Promote another standby, with `afterimage promote %s --target %s`", f.Receipt.Primary, r.source.Name,
				f.Others[0])
		case f.At(control.StepDone) && f.GivenUp:
			return f, fmt.Errorf("%s has been given up, and there is no primary. Keep clients away from it. "+
				"Make the old source the standby, with `afterimage source set %s --standby DSN`, "+
				"and run `afterimage promote %[2]s`", f.Receipt.Primary, r.source.Name)
		case f.At(control.StepDone):
			return f, nil
		case f.At(control.StepRolledBack):
			return f, fmt.Errorf("%s. It was rolled back: neither server has changed its role", f.Receipt.Failures[0])
		case stuck == nil:
			tooLong = nil
		case tooLong == nil:
			tooLong = time.After(stuckTimeout)
		}
		select {
		case <-stepped:
		case <-retried:
		case <-tooLong:
			return f, errors.New(source.DescribeFailover(f, stuck))
		case <-ctx.Done():
			return f, fmt.Errorf("%w; the mirror finishes the failover or rolls it back by itself, "+
				"so see `afterimage status`", context.Cause(ctx))
		}
	}
}
