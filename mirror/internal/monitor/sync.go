package monitor

import (
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/internal/web/metrics"
	"github.com/afterimage-db/afterimage/mirror/internal/failover"
)

// Automatic returns what replaces the source when it is lost.
func (s *Monitor) Automatic() *failover.Automatic { return s.failover.Automatic }

func (s *Monitor) describeSync(status *api.SourceStatus) {
	settings, sync := s.Source.Settings.Get(), s.Pipeline.Ingest.Sync
	state := sync.State()
	if !settings.Sync.On() && sync.InForce() {
		return
	}
	status.Sync = &api.SyncStatus{
		Mode: settings.Sync.String(), InForce: sync.InForce(), Lapses: s.Source.Archive.State().Noted.Lapses,
		AutoFailover: settings.AutoFailover, GraceSeconds: settings.Grace().Seconds(),
	}
	if last := s.Source.LastPromotion(); last.Automatic && last.Promoted() && !settings.AutoFailover {
		status.Sync.Spent = last.Began
	}
	if !state.Lapse.From.IsZero() {
		status.Sync.Lapse = &state.Lapse
	}
	warn := func(format string, args ...any) {
		status.Warnings = append(status.Warnings, fmt.Sprintf(format, args...))
	}
	away := s.link.State.Get().Agent == nil
	switch {
	case state.Lapsed():
		warn("commits are unprotected since %s UTC, as %s", state.Lapse.From.Format(time.DateTime), state.Lapse.Cause)
	case !settings.Sync.On():
		warn("commits may still wait for the mirror, until the agent has turned --sync off")
	case !status.Sync.InForce:
		warn("--sync %s is not in force yet", settings.Sync)
	case away && settings.Sync.Strict:
		warn("no agent is connected, so under --sync strict the source's writes wait, unless someone has turned its " +
			"semi-sync off")
	}
	for _, obstacle := range []error{sync.Obstacle(), s.Automatic().Obstacle()} {
		if obstacle != nil {
			warn("%s", strings.ReplaceAll(obstacle.Error(), "\n", "; "))
		}
	}
}

func measureSync(sheet *metrics.Sheet, s api.SourceStatus) {
	if s.Sync == nil {
		return
	}
	sheet.Flag("sync_in_force", "Whether commits wait for the mirror as --sync says.", s.Sync.InForce, "source", s.Name)
	sheet.Add("sync_lapses_total", "Stretches in which commits were unprotected.", float64(s.Sync.Lapses), "source",
		s.Name)
	sheet.Flag("auto_failover_armed", "Whether a standby is to take over by itself.", s.Sync.AutoFailover, "source",
		s.Name)
}
