package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// stoppedAlerts are warnings for an admin, until each profile is applied again.
func stoppedAlerts(ruleHistory rules.History, source string) (warnings []string) {
	for _, name := range ruleHistory.Names() {
		version, _ := ruleHistory.Find(name)
		if slices.ContainsFunc(version.Profile.Rules, func(rule rules.Rule) bool { return rule.Covers(source) }) {
			warnings = append(warnings, version.Warnings()...)
		}
	}
	return warnings
}

// grants are warnings for every role, so that one is seen where no rule names a receiver of alerts.
func (s *Monitor) grants() (warnings []string) {
	for _, grant := range s.Source.Control.State().Grants(time.Now()) {
		if grant.Covers(s.Source.Name) {
			warnings = append(warnings, grant.String())
		}
	}
	return warnings
}

// describeFullDisk counts all the time since the last block as lag, since the agent is sent away before it can say
// more.
func (s *Monitor) describeFullDisk(status *api.SourceStatus) {
	err := s.Source.Room()
	if err == nil {
		return
	}
	switch status.State {
	case api.FailingOver:
		status.Warnings = append(status.Warnings, err.Error())
	case api.Stopped:
		status.Error = err.Error() + "\n" + status.Error
	default:
		status.State, status.Error = api.Stopped, err.Error()
	}
	if ended, err := s.Source.Archive.ReadAt(s.Source.Progress().Committed); err == nil {
		since, lag := time.Since(ended).Round(time.Millisecond).Seconds(), status.Lag
		status.Lag = api.Lag{
			Archive: max(since, lag.Archive), Trail: max(since, lag.Trail), Standby: max(since, lag.Standby),
		}
		for i := range status.Standbys {
			status.Standbys[i].LagSeconds = max(since, status.Standbys[i].LagSeconds)
		}
	}
}

// advise adds the remedies for an agent and for standbys that are away to the cause of a state.
func (s *Monitor) advise(state api.State, cause string, standbys ...*pipeline.Standby) string {
	if state == api.FailingOver || state == api.Stopped {
		return cause
	}
	advice := []string{cause}
	for _, standby := range standbys {
		label, trouble := standby.Label(), troubleOf(standby)
		if trouble == nil {
			continue
		}
		if state == api.Paused {
			advice = append(advice, trouble.Error())
		}
		advice = append(advice, fmt.Sprintf("start %s or mend the way to it, and it catches up by itself; "+
			"if it is lost, name an empty server with `%s`", label, label.SetServer()))
	}
	if s.link.State.Get().Agent == nil && state != api.SourceDown {
		remedy := "no agent is shipping, so new changes are not copied; " +
			"start `afterimage agent` beside the source, with its join token, or look at its log"
		var promotions []string
		for _, standby := range standbys {
			if standby.Exists() && !standby.Status.Get().Applied.IsZero() {
				promotions = append(promotions, fmt.Sprintf("`afterimage promote %s`", standby.Label().Target()))
			}
		}
		if len(promotions) > 0 {
			remedy += "; if the source is lost, run " + strings.Join(promotions, " or ")
		}
		advice = append(advice, remedy)
	}
	return strings.TrimPrefix(strings.Join(advice, "; "), "; ")
}

// Status implements api.Mirror.
func (m *Service) Status(ctx context.Context) api.Status {
	status := api.Status{Sources: []api.SourceStatus{}, Bucket: describeBucket(ctx, m.Shared), Encrypted: m.Encrypted}
	for _, s := range m.Sources.Visible(ctx) {
		status.Sources = append(status.Sources, s.Status(ctx))
	}
	return status
}

func (s *Monitor) Status(ctx context.Context) api.SourceStatus {
	status := s.Source.BareStatus()
	status.Warnings = append([]string{}, s.grants()...)
	_, release, err := s.Source.Use(context.Background())
	if err != nil {
		return s.describeUnreadable(status, err)
	}
	defer release()
	// The rest would wait for it, and keep the other sources waiting.
	if err := s.Source.Queue.Rebuilding(); err != nil {
		return s.describeUnreadable(status, err)
	}
	link, audited := s.link.State.Get(), s.recorder.Status.Get().Audited
	status.State, status.Error = s.State()
	status.Error = s.advise(status.State, status.Error, s.Pipeline.Standbys.List()...)
	status.TrailStopped = s.recorder.Stage.Failure.Get() != nil
	status.SourceDown = s.Pipeline.Ingest.Outages.Current().Down()
	status.Archived, status.ArchivedEpoch = s.Source.DescribeReach(s.Source.Progress().Committed)
	status.Audited, status.AuditedEpoch = s.Source.DescribeReach(audited)
	if link.Agent != nil {
		status.Agent = link.Agent.Conn.Peer()
	}
	s.describeStandbys(ctx, &status)
	s.describeSync(&status)
	if filter, _ := s.Source.Archive.State().Filter(); filter.String() != "" {
		status.Warnings = append(status.Warnings, "the agent's filter is on: "+filter.String())
	}
	status.Warnings = append(status.Warnings,
		slices.Concat(s.Source.Archive.State().Noted.Warnings, s.Pipeline.AuditWarnings(), s.failover.Warnings(),
			s.nodeWarnings(), bucketWarnings(ctx, s.Source.Shared))...)
	status.Lag = s.Pipeline.Lag()
	s.describeFullDisk(&status)
	status.LagSeconds = status.Lag.Worst()
	s.describeUpkeep(&status)
	s.describeNotices(&status)
	s.describeReplicas(&status)
	s.describeBlindSpots(&status)
	caller := access.Of(ctx)
	if caller.May(access.Administer) {
		status.Warnings = append(status.Warnings, stoppedAlerts(s.Source.Control.State().Profiles, s.Source.Name)...)
	}
	status.Error = caller.Discreet(status.Error)
	for i, warning := range status.Warnings {
		status.Warnings[i] = caller.Discreet(warning)
	}
	return status
}

func (s *Monitor) describeBlindSpots(status *api.SourceStatus) {
	for _, spot := range s.Source.Archive.State().Noted.BlindSpots {
		if spot.Open() {
			status.BlindSpots = append(status.BlindSpots,
				fmt.Sprintf("since %s: %s, so %s", trail.Minute(spot.From), spot.What(), spot.Effect()))
		}
	}
}

// describeUnreadable gives the little that is known of a source whose stores cannot be asked.
func (s *Monitor) describeUnreadable(status api.SourceStatus, cause error) api.SourceStatus {
	status.State, status.Error = api.Stopped, cause.Error()
	for i := range status.Standbys {
		status.Standbys[i].State, status.Standbys[i].Error = status.State, status.Error
	}
	size := func(folder string) int64 { return disk.FolderSize(s.Source.Files, folder) }
	status.Disk = api.DiskUse{
		Archive: size(s.Source.Folders.Archive), Snapshots: size(s.Source.Folders.Snapshots),
		Trail: size(s.Source.Folders.Trail),
	}
	if s.Source.OpenErr != nil { // Nothing has been taken in since the start.
		since := time.Since(s.Source.Opened).Round(time.Millisecond).Seconds()
		status.Lag, status.LagSeconds = api.Lag{Archive: since, Trail: since, Standby: since}, since
	}
	return status
}

func (s *Monitor) describeUpkeep(status *api.SourceStatus) {
	state := s.Source.Archive.State()
	status.Tasks = s.Source.Tasks.Reports()
	if recorded := s.recorder.Status.Get(); recorded.Purge != nil || recorded.Scrub {
		status.Tasks = append(status.Tasks,
			progress.Report{Kind: api.PurgeTask, Phase: "taking out what is no longer to be kept"})
	}
	status.Disk = api.DiskUse{
		Archive: state.Stored(), Snapshots: s.Source.SnapshotBytes(), Trail: s.Source.TrailBytes(),
	}
	for _, info := range s.Source.Snapshots.List() {
		if info.Damage != "" {
			status.Warnings = append(status.Warnings, info.Damage)
		} else if end := s.Source.Progress().Committed; status.Restorable == nil && state.Leads(info.Position, end) {
			status.Restorable = &api.Span{
				From: info.Time, To: info.Time, FromPosition: info.Position.Short(), ToPosition: end.Short(),
				FromEpoch: state.NamedEpoch(info.Position), ToEpoch: state.NamedEpoch(end),
			}
			if last, err := s.Source.Queue.LastBy(end); err == nil && last.Time.After(info.Time) {
				status.Restorable.To = last.Time
			}
		}
	}
	if limit := s.Source.Settings.Get().RetainSize; limit > 0 && status.Disk.Archive+status.Disk.Snapshots > limit {
		status.Warnings = append(status.Warnings,
			"the archive and the snapshots are over --retain-size; retention keeps the newest "+
				"snapshot with the log after it, the open file, and what the standby and the trail have yet to read")
	}
	settings := s.Source.Settings.Get()
	if settings.Retain > 0 && settings.SnapshotEvery == 0 && status.Restorable != nil {
		status.Warnings = append(status.Warnings,
			"retention keeps all of the log since the last snapshot, and none is scheduled; set --snapshot-every")
	}
	for _, c := range []*stage.Scheduled{
		&s.recovery.Snapshots.Schedule, &s.Pipeline.Retention.Scheduled, &s.Pipeline.Compression.Scheduled,
		&s.Pipeline.Compression.Facts, &s.Pipeline.Sealer.Compression,
	} {
		if err := c.Failure.Get(); err != nil {
			status.Warnings = append(status.Warnings, err.Error())
		}
	}
}

// State returns what the source is doing, and why if all is not well. Trouble with any standby shows in it.
func (s *Monitor) State() (api.State, string) { return s.StateFor(s.Pipeline.Standbys.OrDefault()...) }

// StateFor is State, as if the source had only some of its standbys.
func (s *Monitor) StateFor(standbys ...*pipeline.Standby) (api.State, string) {
	return s.stateAfter(s.Pipeline.Failure(standbys...), standbys...)
}

func (s *Monitor) stateAfter(failure error, standbys ...*pipeline.Standby) (api.State, string) {
	link, outage := s.link.State.Get(), s.Pipeline.Ingest.Outages.Current()
	var trouble error
	for _, standby := range standbys {
		failure = errors.Join(failure, standby.Label().Wrap(standby.InterruptedRepair()))
		trouble = errors.Join(trouble, troubleOf(standby))
	}
	failure = errors.Join(failure, s.Pipeline.Ingest.Mistaken())
	if link.Why != nil && link.Why.Final {
		failure = errors.Join(failure, link.Why)
	}
	switch f := s.Source.Failover(); {
	case f.Running():
		return api.FailingOver, source.DescribeFailover(f, s.Source.Commands.Stuck.Get())
	case failure != nil:
		return api.Stopped, failure.Error()
	case outage.Down() && trouble != nil:
		return api.SourceDown, ingest.DescribeOutage(s.Source.Name, outage) + "\n" + trouble.Error()
	case outage.Down():
		return api.SourceDown, ingest.DescribeOutage(s.Source.Name, outage)
	case !slices.ContainsFunc(standbys, func(standby *pipeline.Standby) bool { return !standby.Paused.Get() }):
		return api.Paused, ""
	case trouble != nil:
		return api.StandbyDown, trouble.Error()
	case link.Agent == nil && link.Why != nil:
		return api.WaitingForAgent, "the agent has left: " + link.Why.Message
	case link.Agent == nil:
		return api.WaitingForAgent, ""
	case link.Gap != "":
		return api.WaitingForLog, link.Gap
	case slices.ContainsFunc(standbys, (*pipeline.Standby).NeedsSnapshot):
		return api.Snapshotting, s.setback()
	case slices.ContainsFunc(standbys, (*pipeline.Standby).ShowsAsLoading):
		return api.Loading, ""
	}
	return api.Streaming, ""
}

func (s *Monitor) setback() string {
	for _, task := range s.Source.Tasks.Reports() {
		if task.Kind == source.SnapshotTask && task.Setback != "" {
			return "the snapshot is being taken again, because " + task.Setback
		}
	}
	return ""
}

func (s *Monitor) nodeWarnings() (warnings []string) {
	hooked := s.Source.AnyNodeHasHook()
	warnings = s.Source.Role.Nodes().KeyWarnings()
	for _, member := range s.Source.Role.Nodes().Members {
		if hooked && member.FailoverHook != nil && !*member.FailoverHook {
			warnings = append(warnings, fmt.Sprintf("the node %s has no --failover-hook, so a failover that it leads "+
				"would move no traffic; restart it with the one that the others have", member.ID))
		}
		if !member.Reachable {
			warnings = append(warnings, fmt.Sprintf("the node %s cannot be reached; start it, "+
				"or run `afterimage cluster remove %[1]s`", member.ID))
		} else if member.Problem != "" || len(member.Scrub.Damaged) > 0 {
			warnings = append(warnings,
				fmt.Sprintf("the node %s is not ready to take over; see `afterimage cluster status`", member.ID))
		}
	}
	return warnings
}
