package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// Loader gets a standby ready for the applier.
type Loader interface {
	// LoadStandby fills one that has no checkpoint, and returns where it then stands.
	LoadStandby(ctx context.Context, standby *Standby, dsn string) (stream.Position, error)
	// Attached is called before anything is applied to a server.
	Attached(server string) error
}

// Standby is the output that keeps one of a source's standbys up to date.
type Standby struct {
	*source.Standby
	Stage  stage.Stage
	Status applier.Monitor
	// Limit holds the standby at a position, for a verification. DrainLimit takes its place during a failover.
	Limit, DrainLimit watch.Value[stream.Position]
	// Repairing is set while a verification writes to it.
	Repairing atomic.Bool
	// Verifying and Drilling are its schedules. Upkeep is held while either is worked on.
	Verifying, Drilling stage.Scheduled
	Upkeep              sync.Mutex

	source *source.Source
	all    *Standbys
	// asked is when a fresh word from the standby was last wanted.
	asked watch.Value[time.Time]
	load  watch.Value[load]
}

// Ask has the applier check that the standby is up, and where it stands. The function reports whether
// a status rests on such a check. Any other is only remembered: the standby may have died or been restored since.
func (s *Standby) Ask() (confirmed func(applier.Status) bool) {
	var asked time.Time
	s.asked.Update(func(last *time.Time) {
		asked = time.Now()
		*last = asked
	})
	return func(status applier.Status) bool { return status.Connected() && !status.Confirmed.Before(asked) }
}

// Restart has the applier take up the settings, and the step of a failover, as they are now.
func (s *Standby) Restart() {
	s.Stage.Stop()
	if s.Exists() {
		s.Stage.Start(s.source.Life)
	}
}

// Replace gives it another server, or none, and leaves the applier stopped.
func (s *Standby) Replace(dsn string) error {
	s.Stage.Stop()
	err := s.source.Commands.UpdateSettings(s.source.Life, func(settings *control.Source) {
		own := settings.Standby(s.Name)
		own.DSN, own.Paused = dsn, false
		settings.SetStandby(own)
	})
	if err != nil {
		return err
	}
	return s.Forget()
}

// Forget must follow each naming of a standby, or of none. The applier must be stopped.
func (s *Standby) Forget() error {
	s.holdLog()
	s.Verifying.Failure.Set(nil)
	s.Drilling.Failure.Set(nil)
	return s.Status.Reset()
}

// holdLog has the cursor hold off retention while there is a server.
func (s *Standby) holdLog() {
	if cursor := s.source.Queue.StandbyCursor(s.Name); s.Exists() {
		cursor.Hold()
	} else {
		cursor.Release()
	}
}

func (s *Standby) run(ctx context.Context) error {
	settings, job := s.Settings(), s.Job()
	sink, err := s.source.Sinks.New(s.source, source.SinkConfig{
		Job: job, DSN: settings.DSN, Mode: applier.Mode(settings.Apply),
		Include: settings.Include, Exclude: settings.Exclude, AskSettings: s.all.link.AskSettings,
	})
	if err != nil {
		return err
	}
	// Until an agent has said which server the source is, the standby could be that one.
	if begun := s.source.AwaitBeginning(ctx); !begun {
		return nil
	}
	config := applier.Config{
		Job: job, Sink: sink, Monitor: &s.Status,
		Delay: settings.Delay, Paused: &s.Paused, Limit: &s.Limit, Ceiling: s.ceiling, Admit: s.claim, Asked: &s.asked,
	}
	switch f := s.source.Failover(); {
	case f.TargetName() != s.Name:
	case f.At(control.StepPrepare, control.StepBegin, control.StepOpen, control.StepHook):
		return nil
	case f.At(control.StepFence, control.StepDrain):
		s.DrainLimit.Set(f.Until)
		config.Delay, config.Paused, config.Limit = 0, nil, &s.DrainLimit
	}
	a := applier.New(config)
	for err == nil && ctx.Err() == nil {
		err = a.Disconnect(ctx, s.apply(ctx, a, settings.DSN))
	}
	return err
}

// ceiling keeps it from running into what the promotion of another standby is about to leave out.
func (s *Standby) ceiling() stream.Position {
	f := s.source.Failover()
	if f.TargetName() == s.Name || !f.Revocable() && !f.At(control.StepBegin) {
		return stream.Position{}
	}
	return f.Until
}

// apply runs one connection, and first has the standby loaded or rejoined if that is needed.
func (s *Standby) apply(ctx context.Context, a *applier.Applier, dsn string) error {
	err := a.Open(ctx)
	if errors.Is(err, applier.ErrEmpty) {
		var at stream.Position
		if at, err = s.all.Loader.LoadStandby(ctx, s, dsn); err != nil {
			return err
		}
		err = a.Init(ctx, at)
	}
	if err != nil {
		return err
	}
	if err := s.all.Loader.Attached(s.Status.Get().Server); err != nil {
		return err
	}
	return a.Run(ctx)
}

// InterruptedRepair is an error from when a repair has been cut short until the next comparison or load.
func (s *Standby) InterruptedRepair() error {
	if !s.Noted().RepairOpen || s.Repairing.Load() {
		return nil
	}
	return fmt.Errorf("a repair was interrupted, so the standby may lack a table's triggers, or part of a table that "+
		"was being made anew; run `afterimage verify %s --repair` again, or load an empty standby", s.Label().Target())
}

// CheckUnpaused says what to do about a pause.
func (s *Standby) CheckUnpaused() error {
	switch label := s.Label(); {
	case !s.Paused.Get():
		return nil
	case label.Name == "":
		return fmt.Errorf("the source is paused; run `afterimage source resume %s`", label.Target())
	default:
		return fmt.Errorf("%s is paused; run `afterimage source resume %s`", label, label.Target())
	}
}
