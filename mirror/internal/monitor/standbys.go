package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/internal/web/metrics"
	"github.com/afterimage-db/afterimage/mirror/internal/failover"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

// Standbys implements api.Mirror.
func (m *Service) Standbys(ctx context.Context, name string) ([]api.StandbyStatus, error) {
	s, ctx, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return nil, err
	}
	defer release()
	return s.Status(ctx).Standbys, nil
}

// troubleOf returns why a standby shows as down, or nil.
func troubleOf(standby *pipeline.Standby) error {
	if !standby.Exists() {
		return nil
	}
	return standby.Label().Wrap(standby.Status.Get().Trouble())
}

// describeStandbys also gives the source the warnings of each, and the fields that stand for the default.
func (s *Monitor) describeStandbys(ctx context.Context, status *api.SourceStatus) {
	status.Standbys = []api.StandbyStatus{}
	for _, standby := range s.Pipeline.Standbys.OrDefault() {
		own := s.describeStandby(access.Of(ctx), standby)
		if standby.Exists() {
			status.Standbys = append(status.Standbys, own)
		}
		for _, warning := range own.Warnings {
			status.Warnings = append(status.Warnings, standby.Label().Say(warning))
		}
		if own.Paused && standby.HasOthers() && status.State != api.Paused {
			status.Warnings = append(status.Warnings, fmt.Sprint(standby.CheckUnpaused()))
		}
	}
	*status = status.About(status.StandbyCalled(control.DefaultStandby))
	if !s.Source.HasStandby() { // A drill says that too.
		status.Drilled = s.failover.Drills.CurrentDrill(s.Pipeline.Standbys.Named(control.DefaultStandby))
	}
}

func (s *Monitor) describeStandby(caller access.Caller, standby *pipeline.Standby) api.StandbyStatus {
	settings, applied, failure := standby.Settings(), standby.Status.Get(), standby.Stage.Failure.Get()
	status := api.StandbyStatus{
		Name: standby.Name, Server: s.Source.DescribeDSN(settings.DSN), LagSeconds: s.Pipeline.LagOf(standby),
		Down: troubleOf(standby) != nil, Paused: settings.Paused,
		ReadOnly: applied.Connected() && applied.Writable == "",
		Apply:    cmp.Or(settings.Apply, string(applied.Mode)), Include: settings.Include, Exclude: settings.Exclude,
		DelaySeconds: settings.Delay.Seconds(), HeldUntil: applied.HeldUntil.UTC(),
		Verified: standby.CurrentVerification(), Drilled: s.failover.Drills.CurrentDrill(standby),
		Warnings: []string{},
	}
	status.Applied, status.AppliedEpoch = s.Source.DescribeReach(applied.Applied)
	status.State, status.Error = s.stateAfter(errors.Join(failure, s.Pipeline.SnapshotFailure(standby)), standby)
	status.Error = caller.Discreet(s.advise(status.State, status.Error, standby))
	if stop, stopped := errors.AsType[*applier.StopError](failure); stopped {
		status.StoppedAt = s.Source.Spell(stop.Transaction)
	}
	for _, warning := range s.standbyWarnings(standby, status.Verified) {
		status.Warnings = append(status.Warnings, caller.Discreet(warning))
	}
	return status
}

func (s *Monitor) standbyWarnings(standby *pipeline.Standby, verified *api.LastVerification) (warnings []string) {
	if writable := standby.Status.Get().Writable; writable != "" {
		warnings = append(warnings, writable)
	}
	if stranded := standby.Status.Get().Stranded; stranded != "" {
		warnings = append(warnings, stranded)
	}
	if lifted := failover.CompletenessOf(s.Source, standby).CheckLiftedFilter(); lifted.Failed() {
		warnings = append(warnings, lifted.Finding+"; "+lifted.Remedy)
	}
	if applied := standby.Status.Get().Applied; s.Source.IsBeyond(applied) {
		warnings = append(warnings, fmt.Sprintf("the standby is at %s, and the archive lacks its last transactions "+
			"until an agent has sent them again", s.Source.Spell(applied)))
	}
	warnings = slices.Concat(warnings, standby.NoteWarnings(), s.failover.Drills.Warnings(standby))
	if verified != nil && verified.Differences > 0 {
		warnings = append(warnings, fmt.Sprintf("the last verification found %s; see `afterimage verify %s`",
			english.Plural(verified.Differences, "difference", ""), standby.Label().Target()))
	}
	for _, err := range []error{standby.Verifying.Failure.Get(), standby.Drilling.Failure.Get()} {
		if err != nil {
			warnings = append(warnings, err.Error())
		}
	}
	return warnings
}

func measureStandby(sheet *metrics.Sheet, source api.SourceStatus, s api.StandbyStatus) {
	labels := []string{"source", source.Name, "standby", s.Name}
	for _, state := range api.States {
		sheet.Flag("standby_state", "Whether a standby is in a state.", s.State == state,
			slices.Concat(labels, []string{"state", string(state)})...)
	}
	sheet.Flag("standby_unreachable", "Whether a standby cannot be reached, whichever state is shown.",
		s.Down, labels...)
	if source.Archived != "" { // Otherwise nothing is known yet, or the stores cannot be opened.
		sheet.Add("standby_lag_seconds", "Age of the oldest change that a standby lacks.", s.LagSeconds, labels...)
	}
	sheet.Add("standby_intended_lag_seconds", "The lag that a standby's --delay asks for.", s.DelaySeconds, labels...)
	if v := s.Verified; v != nil {
		sheet.Add("standby_verified_timestamp_seconds", "When a standby's last verification ended.",
			float64(v.Time.Unix()), labels...)
		sheet.Add("standby_verified_differences", "What a standby's last verification found.", float64(v.Differences),
			labels...)
	}
	if d := s.Drilled; d != nil {
		sheet.Flag("standby_drill_ready", "Whether a standby's last drill said READY, and that still holds.", d.Ready,
			labels...)
	}
}
