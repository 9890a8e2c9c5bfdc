package failover

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

const defaultMaxLag = 10 * time.Second

// Drills says whether a failover would work, and keeps the reports.
type Drills struct {
	// State says what the source is doing for one standby, and why if all is not well.
	State func(...*pipeline.Standby) (api.State, string)

	source     *source.Source
	standbys   standby
	sealer     *sealing.Sealer
	lag        lagCheck
	comparison comparison
	rehearsal  rehearsal
	automatic  *Automatic
}

func (d *Drills) all() ([]checkup.Drill, error) {
	drills := []checkup.Drill{}
	notes, err := d.source.Archive.Notes(func(note archive.Note) bool { return note.Drill != nil })
	for _, note := range notes {
		drills = append(drills, *note.Drill)
	}
	return drills, err
}

// run puts its report on the record.
func (d *Drills) run(ctx context.Context, of *pipeline.Standby, request api.DrillRequest) (checkup.Drill, error) {
	report := checkup.Drill{Source: d.source.Name, Standby: of.Label().Name, Time: time.Now().UTC()}
	standby, whole := d.standbys.as(of), CompletenessOf(d.source, of)
	maxLag := time.Duration(request.MaxLagSeconds * float64(time.Second))
	if maxLag <= 0 {
		maxLag = defaultMaxLag
	}
	lost, lag := d.lag.check(ctx, standby, maxLag)
	report.Add(d.checkPipeline(of))
	report.Add(lag...)
	report.Add(whole.checkFilters(), whole.checkVerification())
	report.Add(d.comparison.check(ctx, standby)...)
	report.Add(d.automatic.drillChecks()...)
	report.Add(checkArchive(ctx, d.source, d.sealer))
	if request.Scratch != "" {
		d.rehearsal.run(ctx, request, lost, &report)
	}
	if err := context.Cause(ctx); err != nil {
		return report, err
	}
	if err := of.Note(ctx, archive.Note{Text: report.Summary(), Drill: &report}); err != nil {
		return report, err
	}
	return report, d.sealer.Seal()
}

func (d *Drills) checkPipeline(of *pipeline.Standby) checkup.Check {
	state, cause := d.State(of)
	check := checkup.Check{Name: "pipeline", Finding: strings.TrimSuffix("it is "+string(state)+": "+cause, ": ")}
	switch {
	case !of.Exists():
		check.Finding, check.Remedy = "there is no standby",
			fmt.Sprintf("name one with `afterimage source set %s --standby DSN`", d.source.Name)
	case state == api.Paused:
		check.Remedy = fmt.Sprintf("run `afterimage source resume %s`", of.Label().Target())
	case state == api.WaitingForAgent:
		check.Remedy = "start the agent beside the source, and see its log"
	case state == api.SourceDown:
		check.Remedy = "bring the source back, or let its agent log in"
	case state == api.StandbyDown:
		check.Remedy = "start the standby, or mend the way to it"
	case state != api.Streaming:
		check.Remedy = fmt.Sprintf("do as `afterimage status` says, until `afterimage wait %s` returns",
			of.Label().Target())
	}
	return check
}

// DrillIfDue runs one if the source's schedule says so.
func (d *Drills) DrillIfDue(ctx context.Context, of *pipeline.Standby) {
	last := d.source.Opened // The agent gets some time to come back to a mirror that has just started.
	every := d.source.Settings.Get().DrillEvery
	// Beside others, one that is delayed or partial on purpose would be NOT READY for good.
	settings := of.Settings()
	partial := len(settings.Include)+len(change.OutsideSystem(settings.Exclude)) > 0
	if of.HasOthers() && (settings.Delay > 0 || partial) {
		every = 0
	}
	state, _ := d.State(of)
	settled := state == api.Streaming || time.Since(d.source.Opened) > min(every, ingest.AgentTimeout)
	if drill := of.Noted().Drill; settled {
		last = time.Time{}
		if drill != nil {
			last = drill.Time
		}
	}
	if !d.source.Failover().Running() {
		of.Drilling.DoIfDue(last, every, func() error {
			_, err := d.run(ctx, of, api.DrillRequest{})
			return err
		})
	}
}

// CurrentDrill returns the last one, unless it was of another standby. Its READY holds while those of its checks
// pass that ask no server.
func (d *Drills) CurrentDrill(of *pipeline.Standby) *api.LastDrill {
	drill := of.Noted().Drill
	if drill == nil || of.ReplacedSince(drill.Time) {
		return nil
	}
	if !drill.Ready {
		return &api.LastDrill{Time: drill.Time}
	}
	whole := CompletenessOf(d.source, of)
	for _, check := range []checkup.Check{d.checkPipeline(of), whole.checkFilters(), whole.checkVerification()} {
		if check.Failed() {
			finding, _, _ := strings.Cut(check.Finding, ": ") // The status has the cause.
			return &api.LastDrill{
				Time: drill.Time, Outdated: fmt.Sprintf("its %s check fails now: %s", check.Name, finding),
			}
		}
	}
	return &api.LastDrill{Time: drill.Time, Ready: true}
}

// Warnings are for the status of one standby.
func (d *Drills) Warnings(of *pipeline.Standby) []string {
	drill := of.Noted().Drill
	if drill == nil || drill.Ready || of.ReplacedSince(drill.Time) {
		return nil
	}
	return []string{fmt.Sprintf("the drill of %s said NOT READY; see `afterimage drill %s --last`",
		trail.Minute(drill.Time), of.Label().Target())}
}
