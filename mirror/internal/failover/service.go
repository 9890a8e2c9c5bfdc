package failover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Service is the part of api.Mirror for failovers, drills and orphans.
type Service struct {
	source.Shared
	Sources      source.Set[*Failover]
	OrphanReader OrphanReader
	// Running ends when the mirror begins to stop, and its requests with it.
	Running context.Context
}

// FailOver implements api.Mirror.
func (m *Service) FailOver(ctx context.Context, name string, request api.FailoverRequest) (checkup.Receipt, error) {
	s, ctx, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return checkup.Receipt{}, err
	}
	defer release()
	defer s.source.FavorFailover()()
	if _, err := s.source.Engine.ParseLogin(request.Standby); request.Standby != "" && err != nil {
		return checkup.Receipt{}, refusal.Invalid.Errorf("--standby: %w", err)
	}
	if err := s.ingest.CheckStandby(ctx, request.Standby); err != nil {
		return checkup.Receipt{}, err
	}
	f := s.source.Failover()
	if f.At(control.StepOpen) && s.source.Commands.Stuck.Get() != nil && request.Force && !request.Planned {
		s.driver.givingUp.Store(true)
		f, err = s.records.awaitEnd(ctx, f.Began)
	} else {
		f, err = m.failOver(ctx, s, request)
	}
	return receiptFor(ctx, f.Receipt), refusal.Conflict.Wrap(err)
}

func (m *Service) failOver(ctx context.Context, s *Failover, request api.FailoverRequest) (control.Failover, error) {
	f, err := s.planner.plan(ctx, request)
	if cause := context.Cause(ctx); cause != nil { // A connection that it has cut says only that it was cancelled.
		return f, fmt.Errorf("%w. Nothing has been changed", cause)
	}
	if err != nil {
		return f, err
	}
	err = m.Sources.Change(ctx, s.source.Name, func(s *Failover) error { return s.begin(ctx, &f) })
	if err != nil {
		return f, err
	}
	ended, err := s.records.awaitEnd(ctx, f.Began)
	if ctx.Err() != nil && m.Running.Err() == nil { // A mirror that is stopping takes it up at its next start.
		err = errors.Join(err, s.records.cancel(f.Began, errors.New("its command was cancelled")))
	}
	return ended, err
}

// begin hands a plan to the driver, unless it is outdated. It must run in the commands' turn.
func (s *Failover) begin(ctx context.Context, f *control.Failover) error {
	if err := context.Cause(ctx); err != nil {
		return fmt.Errorf("%w. Nothing has been changed", err)
	}
	if err := s.planner.checkIdle(f.Planned); err != nil {
		return err
	}
	settings := s.source.Settings.Get()
	if settings.Standby(f.TargetName()).DSN != f.Primary || f.Automatic && !settings.AutoFailover {
		return errors.New("the standby has just been changed; run the command again")
	}
	f.Others = slices.DeleteFunc(s.source.StandbyNames(), func(name string) bool { return name == f.TargetName() })
	f.Began, f.By, f.Sync = time.Now().UTC(), access.Of(ctx).Actor(), settings.Sync
	return s.records.begin(*f)
}

// CheckPrimary implements api.Mirror.
func (m *Service) CheckPrimary(ctx context.Context, name, address string) error {
	s, _, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	is := func(dsn string) bool { return strings.EqualFold(s.planner.tcpAddress(dsn), strings.TrimSpace(address)) }
	if _, _, err := net.SplitHostPort(address); err != nil {
		return refusal.Invalid.Errorf("%q is not a server's address; give it as host:port, as a DSN has it", address)
	}
	// Before its first failover, a source's own address is known only as its agent has it.
	standbys := s.source.Settings.Get().Standbys()
	primary := !slices.ContainsFunc(standbys, func(b control.Standby) bool { return is(b.DSN) })
	if last := s.source.LastPromotion(); last.Promoted() {
		primary = is(last.Primary) && !last.GivenUp
	}
	if !primary {
		return refusal.Conflict.Errorf("%s is not the primary of %s", address, name)
	}
	return nil
}

// Failovers implements api.Mirror.
func (m *Service) Failovers(ctx context.Context, name string) ([]api.PastFailover, error) {
	_, _, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return nil, err
	}
	defer release()
	past := []api.PastFailover{}
	for _, f := range m.Control.State().Failovers {
		if f.Source == name {
			f.Receipt.Epoch = f.Epoch.Fork.Epoch // Not every stored receipt has it.
			past = append(past, api.PastFailover{
				Began: f.Began, Planned: f.Planned, Step: string(f.Step), By: f.By.Account,
				GivenUp: f.GivenUp, Automatic: f.Automatic, Receipt: receiptFor(ctx, f.Receipt),
			})
		}
	}
	return past, nil
}

func receiptFor(ctx context.Context, r checkup.Receipt) checkup.Receipt {
	r.Notes, r.Failures, r.Lacks = slices.Clone(r.Notes), slices.Clone(r.Failures), slices.Clone(r.Lacks)
	r.Warnings = slices.Clone(r.Warnings)
	for _, texts := range [][]string{r.Notes, r.Failures, r.Lacks, r.Warnings} {
		for i, text := range texts {
			texts[i] = access.Of(ctx).Discreet(text)
		}
	}
	return r
}

// Drill implements api.Mirror.
func (m *Service) Drill(ctx context.Context, name string, request api.DrillRequest) (checkup.Drill, error) {
	s, ctx, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return checkup.Drill{}, err
	}
	defer release()
	if request.Scratch != "" {
		if err := m.Gate.DemandAdmin(ctx, "copy data to a scratch server"); err != nil {
			return checkup.Drill{}, err
		}
	}
	if _, err := s.source.Engine.ParseLogin(request.Scratch); request.Scratch != "" && err != nil {
		return checkup.Drill{}, refusal.Invalid.Errorf("--scratch: %w", err)
	}
	if request.Scratch == "" && request.CheckSQL != "" {
		return checkup.Drill{},
			refusal.Invalid.Errorf("--check runs on the rehearsal's copy, and never in production; add --scratch")
	}
	standby, err := s.Drills.standbys.pipeline.Standbys.Pick(request.Target)
	if err != nil {
		return checkup.Drill{}, err
	}
	return s.Drills.run(ctx, standby, request)
}

// Drills implements api.Mirror.
func (m *Service) Drills(ctx context.Context, name string) ([]checkup.Drill, error) {
	s, _, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return nil, err
	}
	defer release()
	return s.Drills.all()
}
