package monitor

import (
	"context"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/internal/web/metrics"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// WriteMetrics implements api.Mirror.
func (m *Service) WriteMetrics(ctx context.Context, out io.Writer) error {
	var sheet metrics.Sheet
	for _, s := range m.Sources.Visible(ctx) {
		measureStatus(&sheet, s.Status(ctx))
		sheet.Add("grants", "Grants under which an operator may read rows.", float64(len(s.grants())), "source",
			s.Source.Name)
		s.measureWork(&sheet)
	}
	if usage, err := vfs.Default.GetDiskUsage(m.Data); err == nil {
		sheet.Add("disk_free_bytes", "Room on the data folder's disk.", float64(usage.AvailBytes))
		sheet.Add("disk_size_bytes", "Size of the data folder's disk.", float64(usage.TotalBytes))
	}
	measureBucket(&sheet, describeBucket(ctx, m.Shared))
	sheet.Flag("sealing_failed", "Whether the last seal could not cover all.", m.Sealer.Failure.Get() != nil)
	if m.Role.Name() != source.Single {
		status := m.Role.Nodes()
		for _, node := range status.Members {
			sheet.Flag("node_leads", "Whether a node leads the cluster.", node.ID == status.Leader, "node", node.ID)
			sheet.Flag("node_fit", "Whether a node votes, and could take over.", node.Reachable && node.Voter &&
				node.Problem == "", "node", node.ID)
		}
	}
	return sheet.Write(out)
}

func measureStatus(sheet *metrics.Sheet, s api.SourceStatus) {
	measureSync(sheet, s)
	for _, state := range api.States {
		sheet.Flag("source_state", "Whether a source is in a state.", s.State == state, "source", s.Name, "state",
			string(state))
	}
	sheet.Flag("source_down", "Whether the agent cannot reach or log in to the source.", s.SourceDown, "source", s.Name)
	sheet.Flag("standby_down", "Whether the standby cannot be reached.", s.StandbyDown, "source", s.Name)
	lags := map[string]float64{"archive": s.Lag.Archive, "trail": s.Lag.Trail}
	if s.Standby != "" {
		lags["standby"] = s.Lag.Standby
	}
	if s.Archived == "" { // Nothing is known yet, or the stores cannot be opened.
		clear(lags)
	}
	for stage, lag := range lags {
		sheet.Add("lag_seconds", "Age of the oldest change that a stage lacks.", lag, "source", s.Name, "stage", stage)
	}
	for part, size := range map[string]int64{
		"archive": s.Disk.Archive, "snapshots": s.Disk.Snapshots, "trail": s.Disk.Trail,
	} {
		sheet.Add("stored_bytes", "What a part of a source takes on disk.", float64(size), "source", s.Name, "part",
			part)
	}
	sheet.Add("standby_delay_seconds", "The lag that --delay asks for.", s.DelaySeconds, "source", s.Name)
	measureReplicas(sheet, s)
	sheet.Add("warnings", "Warnings in the status.", float64(len(s.Warnings)), "source", s.Name)
	for _, standby := range s.Standbys {
		measureStandby(sheet, s, standby)
	}
	if v := s.Verified; v != nil {
		sheet.Add("verified_timestamp_seconds", "When the last verification ended.", float64(v.Time.Unix()), "source",
			s.Name)
		sheet.Add("verified_differences", "What the last verification found.", float64(v.Differences), "source", s.Name)
	}
	if d := s.Drilled; d != nil {
		sheet.Flag("drill_ready", "Whether the last drill said READY, and that still holds.", d.Ready, "source", s.Name)
	}
}

func (s *Monitor) measureWork(sheet *metrics.Sheet) {
	if s.Source.OpenErr != nil {
		return
	}
	applied := s.Pipeline.Standbys.Named(control.DefaultStandby).Status.Get()
	sheet.Add("archived_bytes_total", "Bytes of log taken in.", float64(s.Pipeline.Ingest.TakenIn.Load()), "source",
		s.Source.Name)
	for stage, count := range map[string]int64{
		"archive": s.Source.Progress().Entered, "trail": s.recorder.Status.Get().Recorded,
		"standby": applied.Transactions,
	} {
		sheet.Add("transactions_total", "Transactions that a stage has taken.", float64(count), "source", s.Source.Name,
			"stage", stage)
	}
	failures := map[string]int64{
		"source": s.Pipeline.Ingest.Outages.Count.Load(), "agent": s.link.Departures.Load(),
		"snapshots":   s.recovery.Snapshots.Schedule.Failures.Load(),
		"retention":   s.Pipeline.Retention.Scheduled.Failures.Load(),
		"compression": s.Pipeline.Compression.Scheduled.Failures.Load(),
	}
	for _, standby := range s.Pipeline.Standbys.Known() {
		written := standby.Status.Get().Written
		for way, size := range map[string]int64{"in_turn": written.InTurn, "parallel": written.Parallel} {
			sheet.Add("standby_merged_bytes_total", "Bytes of merged rows, by whether they were written in parallel.",
				float64(size), "source", s.Source.Name, "standby", standby.Name, "way", way)
		}
		failures["standby"] += standby.Status.Get().FailedAttempts
		failures["verification"] += standby.Verifying.Failures.Load()
		failures["drill"] += standby.Drilling.Failures.Load()
	}
	for _, stage := range s.Pipeline.Stages() {
		failures[stage.Name] += stage.Failures.Load()
	}
	for stage, count := range failures {
		sheet.Add("errors_total", "Times that a stage has stopped, failed or lost its connection.", float64(count),
			"source", s.Source.Name, "stage", stage)
	}
	sheet.Add("agent_clock_skew_seconds", "How far the agent's clock is ahead of the mirror's.",
		s.link.Gauge.Get().Skew.Seconds(), "source", s.Source.Name)
}
