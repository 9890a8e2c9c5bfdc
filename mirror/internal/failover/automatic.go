package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/failover/procedure"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

const (
	watchEvery               = 200 * time.Millisecond
	knockTimeout             = time.Second
	fewestVoters             = 3
	firstRetry, longestRetry = time.Second, 10 * time.Minute
)

// Automatic promotes a standby when an armed source is lost.
//
// Invariant: no clock keeps two servers from confirming writes. The old one can confirm only what the mirror has
// acknowledged, and from StepDrain on that is nothing more. So a wrong guess here costs a failover, and no commit.
type Automatic struct {
	Stage stage.Stage

	failover *Failover
	source   *source.Source
	ingest   *ingest.Ingest
	standbys *pipeline.Standbys
	servers  Servers
	// heldBack is why the source, which is lost, has not been replaced.
	heldBack watch.Value[error]
}

func newAutomatic(f *Failover, p *pipeline.Pipeline, servers Servers) *Automatic {
	a := &Automatic{failover: f, source: p.Source, ingest: p.Ingest, standbys: p.Standbys, servers: servers}
	a.Stage.Init("automatic failover", p.Source.Log, a.run)
	return a
}

func disarm(ctx context.Context, s *source.Source) error {
	if !s.Settings.Get().AutoFailover {
		return nil
	}
	return s.Commands.UpdateSettings(ctx, func(settings *control.Source) { settings.AutoFailover = false })
}

func (a *Automatic) run(ctx context.Context) error {
	for ctx.Err() == nil {
		_, err := a.source.Settings.Wait(ctx, func(settings control.Source) bool { return settings.AutoFailover })
		if err == nil {
			a.watch(ctx)
		}
	}
	return nil
}

// watch returns once the source is no longer armed.
func (a *Automatic) watch(ctx context.Context) {
	defer a.heldBack.Set(nil)
	loss, pause := lossWatch{seen: time.Now()}, firstRetry
	for retry.Pause(ctx, watchEvery) && a.source.Settings.Get().AutoFailover {
		loss.sees(a.ingest.Sync.Heard())
		if f := a.source.Failover(); f.Running() && !f.Automatic || a.ingest.Outages.Current().Kind == wire.Refused {
			loss.sees(time.Now())
		}
		switch {
		case !loss.wantsKnock(time.Now()):
			a.heldBack.Set(nil)
			pause = firstRetry
		case a.source.Failover().Running():
		case a.answers(ctx):
			a.noteAnswer(loss.sees(time.Now()))
		case loss.lost(time.Now(), a.source.Settings.Get().Grace()):
			// Each attempt that is rolled back stays on record.
			if rolledBack := a.failOver(ctx, loss.seen); rolledBack {
				retry.Pause(ctx, pause)
				pause = min(2*pause, longestRetry)
			}
		}
	}
}

// address is where the mirror knows the source to be. That of a promoted server is known before its agent calls.
func (a *Automatic) address() string {
	return cmp.Or(a.source.Archive.State().Address, a.failover.planner.tcpAddress(a.source.LastPromotion().Primary))
}

func (a *Automatic) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, knockTimeout)
	defer cancel()
	return a.servers.Knock(ctx, a.address()) != ""
}

// noteAnswer takes a source that is back, and has no agent, for one that has been restarted without semi-sync.
func (a *Automatic) noteAnswer(back bool) {
	if sync := a.ingest.Sync; back && !sync.State().Lasting && a.ingest.Link.State.Get().Agent == nil {
		cause := "the source may have been restarted with no agent beside it"
		_ = sync.NoteLapse(engine.Lapse{From: sync.Heard(), Cause: cause}) // A failover could not be recorded either.
	}
}

func (a *Automatic) failOver(ctx context.Context, seen time.Time) (rolledBack bool) {
	f, err := a.begin(ctx, seen)
	text := ""
	if err == nil {
		// If that gives up, the driver does not.
		if f, _ = a.failover.records.awaitEnd(ctx, f.Began); ctx.Err() == nil {
			text = procedure.Note(f)
		}
	} else if before := a.heldBack.Get(); ctx.Err() == nil {
		a.heldBack.Set(fmt.Errorf("the source seems lost, and no standby takes over by itself: %w", err))
		if before == nil {
			text = a.heldBack.Get().Error()
		}
		retry.Pause(ctx, time.Second)
	}
	if text != "" {
		a.alert(ctx, text)
	}
	return f.At(control.StepRolledBack)
}

func (a *Automatic) alert(ctx context.Context, text string) {
	a.source.Log.Warn(text)
	if err := a.source.Note(ctx, archive.Note{Text: text, Alert: true}); err != nil {
		a.source.Log.Error("cannot alert of an automatic failover", "cause", err)
	}
}

func (a *Automatic) begin(ctx context.Context, seen time.Time) (f control.Failover, err error) {
	defer a.source.FavorFailover()()
	if err := cmp.Or(a.checkCluster(), a.checkProtected()); err != nil {
		return f, err
	}
	targets, err := a.targets(a.checkStillFit)
	if err != nil {
		return f, err
	}
	planner := *a.failover.planner
	planner.automatic = true
	for _, target := range targets {
		f, err = planner.plan(ctx, api.FailoverRequest{Target: target.Name})
		if err == nil {
			break
		}
	}
	if err != nil {
		return f, err
	}
	f.Since = seen.UTC()
	return f, a.source.Commands.InTurn(ctx, func() error { return a.failover.begin(ctx, &f) })
}

// targets returns the standbys that pass a check, in the order in which they would take over.
func (a *Automatic) targets(check func(*pipeline.Standby) error) (fit []*pipeline.Standby, err error) {
	for _, standby := range a.standbys.List() {
		if !standby.Exists() {
			continue
		}
		if unfit := check(standby); unfit != nil {
			err = errors.Join(err, standby.Label().Wrap(unfit))
		} else {
			fit = append(fit, standby)
		}
	}
	if len(fit) == 0 {
		return nil, cmp.Or(err, errors.New("there is no standby; name one, and verify it"))
	}
	rank := func(s *pipeline.Standby) time.Duration {
		if !a.hasAgent(s) {
			return s.Settings().Delay + time.Hour
		}
		return s.Settings().Delay
	}
	slices.SortStableFunc(fit, func(a, b *pipeline.Standby) int { return cmp.Compare(rank(a), rank(b)) })
	return fit, nil
}

func (a *Automatic) hasAgent(standby *pipeline.Standby) bool {
	return a.ingest.Servers.HasAgent(a.source.Archive.State().Server(standby.Status.Get().Server))
}
