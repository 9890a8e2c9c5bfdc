package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
)

// checkupTimeout outlasts the agent's own with its source.
const checkupTimeout = 15 * time.Second

// Checkup implements api.Mirror.
func (m *Service) Checkup(ctx context.Context) (checkup.Report, error) {
	own := checkup.Part{Subject: "mirror"}
	if err := cmp.Or(m.Volume.Room(), m.Sealer.Failure.Get()); err != nil {
		own.Add(checkup.Fault, "disk", err.Error(), "see to the data folder")
	} else {
		own.Pass("disk", "it has room, and all is sealed; agents connect to "+m.Listen)
	}
	m.examineBucket(ctx, &own)
	report := checkup.Report{Parts: []checkup.Part{own}}
	for _, s := range m.Sources.Visible(ctx) {
		report.Parts = append(report.Parts, s.examinePipeline(ctx))
		if ctx, release, err := s.Source.Use(ctx); err == nil {
			report.Parts = append(report.Parts, s.examineServers(ctx)...)
			release()
		}
	}
	return report, nil
}

func (s *Monitor) examinePipeline(ctx context.Context) checkup.Part {
	part, status, settings := checkup.Part{Subject: "pipeline " + s.Source.Name}, s.Status(ctx), s.Source.Settings.Get()
	switch state := "it is " + string(status.State); status.State {
	case api.WaitingForAgent, api.Stopped, api.SourceDown, api.StandbyDown, api.WaitingForLog:
		part.Add(checkup.Fault, "state", state, status.Error)
	case api.Paused:
		part.Add(checkup.Advice, "state", state, "afterimage source resume "+s.Source.Name)
	default:
		part.Pass("state", fmt.Sprintf("%s, %.1f s behind", state, status.LagSeconds))
	}
	for _, warning := range status.Warnings {
		part.Add(checkup.Advice, "state", warning, "")
	}
	if finding, remedy := s.lackOfSnapshot(status); finding != "" {
		part.Add(checkup.Advice, "snapshots", finding, remedy)
	}
	if skew := s.link.Gauge.Get().Skew; skew.Abs() > ingest.ClockTolerance {
		part.Add(checkup.Advice, "clocks", fmt.Sprintf("the agent's is %s off the mirror's, "+
			"which misleads searches by time", skew.Abs().Round(time.Second)), "run NTP on both hosts")
	}
	if settings.Retain == 0 && settings.RetainSize == 0 {
		part.Add(checkup.Advice, "upkeep", "the archive grows for good", "afterimage source set "+s.Source.Name+
			" --snapshot-every 1d --retain 14d")
	}
	if s.Source.HasStandby() && settings.VerifyEvery == 0 {
		part.Add(checkup.Advice, "upkeep", "nothing would notice a standby that drifts",
			"afterimage source set "+s.Source.Name+" --verify-every 7d")
	}
	return part
}

// examineServers leaves the source to its agent. During a failover, either server may be the source.
func (s *Monitor) examineServers(ctx context.Context) (parts []checkup.Part) {
	ctx, done := s.Source.UntilFailover(ctx)
	defer done()
	if s.Source.Failover().Running() {
		return nil
	}
	patient, cancel := context.WithTimeout(ctx, checkupTimeout)
	defer cancel()
	if answer, err := s.link.Request(patient, wire.Request{Checkup: true}); answer.Checkup != nil {
		parts = append(parts, s.withKeyFinding(*answer.Checkup))
	} else {
		unseen := checkup.Part{Subject: "source of " + s.Source.Name}
		unseen.Add(checkup.Advice, "agent", fmt.Sprint("the source has not been looked at: ",
			cmp.Or(err, errNoCheckup)), "run `afterimage doctor --dsn DSN` on its host")
		parts = append(parts, unseen)
	}
	return append(parts, s.examineStandbys(ctx)...)
}

// withKeyFinding adds to the findings on a source that encrypts its log whether the mirror does.
func (s *Monitor) withKeyFinding(part checkup.Part) checkup.Part {
	switch {
	case !slices.ContainsFunc(part.Findings, func(f checkup.Finding) bool { return f.Check == checkup.AtRest }):
	case s.Source.Encrypted:
		part.Pass(checkup.AtRest, "the mirror has one")
	default:
		part.Add(checkup.Advice, checkup.AtRest, "the source encrypts its log, and the mirror stores it in the clear",
			"restart the mirror with --data-key FILE, which encrypts all that it has")
	}
	return part
}

// examineStandbys asks them all at once, as some may not answer.
func (s *Monitor) examineStandbys(ctx context.Context) []checkup.Part {
	standbys := s.Pipeline.Standbys.List()
	parts := make([]checkup.Part, len(standbys))
	var examining sync.WaitGroup
	for i, standby := range standbys {
		examining.Go(func() {
			isSource, loaded := s.Source.Archive.State().IsSource, !standby.Status.Get().Applied.IsZero()
			if part, err := s.Source.Engine.ExamineStandby(ctx, standby.Settings().DSN, isSource, loaded); err == nil {
				parts[i] = part
				parts[i].Subject = standby.Label().Say(part.Subject)
			}
		})
	}
	examining.Wait()
	return slices.DeleteFunc(parts, func(part checkup.Part) bool { return part.Subject == "" })
}

var errNoCheckup = errors.New("its agent has no DSN, or is of an earlier release")
