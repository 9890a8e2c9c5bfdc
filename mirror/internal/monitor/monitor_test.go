package monitor

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/fact"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/failover"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline/pipelinetest"
	"github.com/afterimage-db/afterimage/mirror/internal/recovery"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

// noServers is never called, since the source has neither an agent nor a standby.
type noServers struct{ recovery.Engine }

// monitorShop returns the monitor of a source with three recorded rows, and with no agent.
func monitorShop(t *testing.T) (*Monitor, *Service) {
	var r *recovery.Recovery
	p := pipelinetest.Start(t, func(p *pipeline.Pipeline) { r = recovery.New(p, noServers{}) })
	pipelinetest.Record(t, p, pipelinetest.Shop(1, 2, 3))
	m := New(p, r, failover.New(p, r, failover.Engine{}, ""))
	return m, &Service{Shared: p.Source.Shared, Sources: sourcetest.SetOf(p.Source, m), Sealer: p.Sealer}
}

func TestAGraverStateComesBeforeALesserOne(t *testing.T) {
	m, _ := monitorShop(t)
	for _, step := range []struct {
		happen func()
		want   api.State
	}{
		{func() {}, api.WaitingForAgent},
		{func() { m.Source.Standby("default").Paused.Set(true) }, api.Paused},
		{func() { m.recorder.Stage.Failure.Set(errors.New("broken")) }, api.Stopped},
	} {
		step.happen()
		if got := m.Status(t.Context()).State; got != step.want {
			t.Errorf("the state is %s, want %s", got, step.want)
		}
	}
}

func TestStatusAndMetricsSayHowFarEachStageHasCome(t *testing.T) {
	m, service := monitorShop(t)
	status, end := m.Status(t.Context()), m.Source.Progress().Committed.Short()
	if status.Archived != end || status.Audited != end || status.Applied != "" {
		t.Errorf("the log ends at %s, and the status is %+v", end, status)
	}
	var sheet strings.Builder
	sourcetest.Check(t, service.WriteMetrics(t.Context(), &sheet))
	for _, line := range []string{
		`afterimage_source_state{source="shop",state="waiting_for_agent"} 1`,
		`afterimage_source_state{source="shop",state="streaming"} 0`,
		`afterimage_transactions_total{source="shop",stage="archive"} 4`,
	} {
		if !strings.Contains(sheet.String(), line+"\n") {
			t.Errorf("the metrics lack %s:\n%s", line, &sheet)
		}
	}
}

func TestNoWaitSucceedsWithoutAnAgent(t *testing.T) {
	_, service := monitorShop(t)
	for name, want := range map[string]refusal.Kind{"shop": refusal.Conflict, "other": refusal.NotFound} {
		if _, err := service.Wait(t.Context(), name, "", time.Millisecond); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}

func TestALackOfSnapshotsIsANoticeAndNoWarning(t *testing.T) {
	m, _ := monitorShop(t)
	status := m.Status(t.Context())
	if !strings.Contains(strings.Join(status.Notices, ""), "snapshot create shop") || len(status.Warnings) > 0 {
		t.Errorf("the notices are %q, and the warnings %q", status.Notices, status.Warnings)
	}
	draft, err := m.Source.Snapshots.Begin(m.Source.Progress().Committed, time.Now())
	sourcetest.Check(t, err)
	_, err = draft.Commit([]byte("{}"), 0)
	sourcetest.Check(t, err)
	if notices := m.Status(t.Context()).Notices; len(notices) > 0 {
		t.Errorf("with a snapshot, the notices are %q", notices)
	}
}

func TestAPurgeAndABlindSpotShowWhileTheyLast(t *testing.T) {
	m, _ := monitorShop(t)
	m.recorder.Stage.Stop()
	spot := fact.BlindSpot{Kind: fact.LoginRefused, From: time.Now()}
	for _, lasts := range []bool{true, false} {
		if !lasts {
			spot.Until = time.Now()
		}
		sourcetest.Check(t, m.Source.Note(t.Context(), archive.Note{BlindSpot: &spot}))
		m.recorder.Status.Update(func(status *recorder.Status) { status.Scrub = lasts })
		status := m.Status(t.Context())
		purges := len(status.Tasks) == 1 && status.Tasks[0].Kind == api.PurgeTask
		if purges != lasts || strings.Contains(strings.Join(status.BlindSpots, ""), "refused") != lasts {
			t.Errorf("lasting: %t; the tasks are %v, and the blind spots %q", lasts, status.Tasks, status.BlindSpots)
		}
	}
}
