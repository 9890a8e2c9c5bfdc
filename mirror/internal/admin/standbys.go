package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/monitor"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

// AddStandby implements api.Mirror.
func (m *SourceService) AddStandby(ctx context.Context, name string, add api.NewStandby) (api.StandbyStatus, error) {
	called := strings.TrimSpace(add.Name)
	status, err := m.change(ctx, name, func(s *monitor.Monitor) error {
		settings := s.Source.Settings.Get()
		if err := settings.CheckStandbyName(called); err != nil {
			return refusal.Invalid.Wrap(err)
		}
		if settings.Standby(called).DSN != "" {
			return refusal.Conflict.Errorf("%s has a standby called %s; choose another name, "+
				"or change it with `afterimage standby set %[1]s %[2]s`", name, called)
		}
		return m.configureStandby(ctx, s, control.Standby{Name: called}, add.StandbySettings)
	})
	return m.withOwners(ctx, status, called, add.DSN, err)
}

// SetStandby implements api.Mirror.
func (m *SourceService) SetStandby(
	ctx context.Context, name, standby string, change api.StandbySettings,
) (api.StandbyStatus, error) {
	standby = strings.TrimSpace(standby)
	status, err := m.change(ctx, name, func(s *monitor.Monitor) error {
		// One whose server has been promoted has kept its settings, and can be given another.
		all := s.Source.Settings.Get().AllStandbys()
		i := slices.IndexFunc(all, func(b control.Standby) bool { return b.Name == standby })
		if i < 0 || all[i].DSN == "" && change.DSN == nil {
			return s.Source.NoStandby(standby)
		}
		return m.configureStandby(ctx, s, all[i], change)
	})
	return m.withOwners(ctx, status, standby, change.DSN, err)
}

// withOwners ends a change of a standby, and warns if the server that it has named is another source's.
func (m *SourceService) withOwners(
	ctx context.Context, status api.SourceStatus, name string, dsn *string, err error,
) (api.StandbyStatus, error) {
	standby := status.StandbyCalled(name)
	if err == nil && dsn != nil {
		standby.Warnings = append(standby.Warnings, m.otherOwners(ctx, status.Name, *dsn)...)
	}
	return standby, err
}

func (m *SourceService) configureStandby(
	ctx context.Context, s *monitor.Monitor, standby control.Standby, change api.StandbySettings,
) error {
	if err := adjustStandby(m.Sinks, &standby, change, "--dsn"); err != nil {
		return refusal.Invalid.Wrap(err)
	}
	if standby.DSN == "" {
		return refusal.Invalid.Errorf("--dsn: a standby needs a server; to do without it, run "+
			"`afterimage standby remove %s %s`", s.Source.Name, standby.Name)
	}
	if err := checkServer(ctx, s, standby); err != nil {
		return err
	}
	if change.DSN != nil {
		if err := checkIdentity(ctx, s, standby); err != nil {
			return err
		}
	}
	settings := s.Source.Settings.Get()
	settings.SetStandby(standby)
	return storeStandby(ctx, s, s.Pipeline.Standbys.Named(standby.Name), settings, change.DSN != nil)
}

// RemoveStandby implements api.Mirror. The server is left as it is, with its checkpoint.
func (m *SourceService) RemoveStandby(ctx context.Context, name, standby string) error {
	standby = strings.TrimSpace(standby)
	_, err := m.change(ctx, name, func(s *monitor.Monitor) error {
		settings := s.Source.Settings.Get()
		if settings.Standby(standby).DSN == "" {
			return s.Source.NoStandby(standby)
		}
		settings.RemoveStandby(standby)
		return storeStandby(ctx, s, s.Pipeline.Standbys.Named(standby), settings, true)
	})
	return err
}

// checkServer refuses one that the caller may not name, or that has the address of another standby.
func checkServer(ctx context.Context, s *monitor.Monitor, standby control.Standby) error {
	if err := s.Pipeline.Ingest.CheckStandby(ctx, standby.DSN); err != nil {
		return err
	}
	return s.Source.Standby(standby.Name).CheckAddress(standby.DSN)
}

// checkIdentity refuses the source, or another standby, under whatever address. If the server does not answer now,
// its applier finds that out.
func checkIdentity(ctx context.Context, s *monitor.Monitor, standby control.Standby) error {
	server, err := s.Pipeline.Standbys.Identity(ctx, standby.DSN)
	if err != nil {
		return context.Cause(ctx)
	}
	if s.Source.Archive.State().IsSource(server) {
		return refusal.Conflict.Errorf("%s is the source itself; name another server",
			s.Source.DescribeDSN(standby.DSN))
	}
	if other := s.Pipeline.Standbys.Holder(server, standby.Name); other != "" {
		return s.Source.SameServer(standby.DSN, other)
	}
	return nil
}

// storeStandby stores settings that differ in one standby, whose applier alone starts anew.
func storeStandby(
	ctx context.Context, s *monitor.Monitor, standby *pipeline.Standby, settings control.Source, newServer bool,
) error {
	standby.Stage.Stop()
	defer s.Pipeline.StartWith(standby)
	standby.Status.ForgetSettings()
	if err := s.Source.Commands.StoreSettings(ctx, settings); err != nil || !newServer {
		return err
	}
	// It may be another server, so what was known of the last no longer holds.
	return standby.Forget()
}

func setPaused(ctx context.Context, s *monitor.Monitor, standbys []*pipeline.Standby, paused bool) error {
	if !slices.ContainsFunc(standbys, func(b *pipeline.Standby) bool { return b.Settings().Paused != paused }) {
		return nil
	}
	return s.Source.Commands.UpdateSettings(ctx, func(settings *control.Source) {
		for _, standby := range standbys {
			own := settings.Standby(standby.Name)
			own.Paused = paused
			settings.SetStandby(own)
		}
	})
}

// Pause implements api.Mirror.
func (m *SourceService) Pause(ctx context.Context, name, target string) (api.SourceStatus, error) {
	var paused *monitor.Monitor
	var standbys []*pipeline.Standby
	_, err := m.change(ctx, name, func(s *monitor.Monitor) (err error) {
		paused = s
		if standbys, err = s.Pipeline.Standbys.Select(target); err != nil {
			return err
		}
		return setPaused(ctx, s, standbys, true)
	})
	if err != nil {
		return api.SourceStatus{}, err
	}
	for _, standby := range standbys {
		_, err := standby.Status.Wait(ctx, func(status applier.Status) bool {
			return status.State != applier.Applying || !standby.Paused.Get()
		})
		if err != nil {
			return api.SourceStatus{}, err
		}
	}
	return paused.Status(ctx), nil
}

// Resume implements api.Mirror.
func (m *SourceService) Resume(ctx context.Context, name, target string) (api.SourceStatus, error) {
	return m.change(ctx, name, func(s *monitor.Monitor) error {
		standbys, err := s.Pipeline.Standbys.Select(target)
		if err != nil {
			return err
		}
		defer s.Pipeline.StartWith(standbys...)
		return setPaused(ctx, s, standbys, false)
	})
}

// Decide implements api.Mirror.
func (m *SourceService) Decide(ctx context.Context, name string, decision api.Decision) (api.SourceStatus, error) {
	return m.change(ctx, name, func(s *monitor.Monitor) error {
		standby, stop, err := stoppedStandby(s, decision.Target)
		if err != nil {
			return err
		}
		at := s.Source.Spell(stop.Transaction)
		if err := s.Pipeline.Timeline().Confirm(decision.Position, stop.Transaction); err != nil {
			return refusal.Conflict.Errorf("%s of %s has stopped at %s, and %w; see `afterimage status`",
				standby.Label(), name, at, err)
		}
		note := archive.Note{
			Decision: &archive.Decision{Transaction: stop.Transaction, Skip: decision.Skip},
			Text:     fmt.Sprintf("an operator had the standby retry the transaction at %s", at),
			Warning:  decision.Skip || stop.Differs,
		}
		if stop.Differs {
			note.Text = fmt.Sprintf("an operator had the standby go on from %s, where it was ahead of the new primary",
				at)
		} else if decision.Skip {
			note.Text = fmt.Sprintf("an operator had the standby skip the transaction at %s", at)
		}
		if decision.Reason != "" {
			note.Text += ": " + decision.Reason
		}
		if err := standby.Note(ctx, note); err != nil {
			return err
		}
		s.Pipeline.StartWith(standby)
		return nil
	})
}

// stoppedStandby returns the target, or without one the only standby that has stopped at a transaction.
func stoppedStandby(s *monitor.Monitor, target string) (found *pipeline.Standby, at *applier.StopError, _ error) {
	standbys, err := s.Pipeline.Standbys.Select(target)
	if err != nil {
		return nil, nil, err
	}
	var names []string
	for _, standby := range standbys {
		if stop, stopped := errors.AsType[*applier.StopError](standby.Stage.Failure.Get()); stopped {
			found, at, names = standby, stop, append(names, standby.Name)
		}
	}
	switch {
	case len(names) > 1:
		err = refusal.Invalid.Errorf("%d standbys of %s have stopped; say which, with --target %s", len(names),
			s.Source.Name, strings.Join(names, " or --target "))
	case found == nil && len(standbys) > 1:
		err = refusal.Conflict.Errorf("no standby of %s has stopped at a transaction; see `afterimage status`",
			s.Source.Name)
	case found == nil:
		err = refusal.Conflict.Errorf("%s of %s has not stopped at a transaction; see `afterimage status`",
			standbys[0].Label(), s.Source.Name)
	}
	return found, at, err
}
