package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/export"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// recoveryPages show a source's state and its past, and take snapshots and run drills.
type recoveryPages struct{ *visit }

func recoveryRoutes() []Route {
	return []Route{
		{"GET /recovery", page(access.Watch, "see snapshots, verifications and drills"), on(recoveryPages.recovery)},
		{"GET /recovery/{source}/drills/{number}", page(access.Watch, "read the report of a drill"),
			on(recoveryPages.drillReport)},
		{"POST /recovery/{source}/snapshot", access.CreateSnapshot, on(recoveryPages.snapshot)},
		{"POST /recovery/{source}/snapshots/{id}/delete", access.DeleteSnapshot, on(recoveryPages.deleteSnapshot)},
		{"POST /recovery/{source}/stop", page(access.Operate, "stop a job"), on(jobForm.stop)},
		{"POST /recovery/{source}/drill", access.RunDrill, on(recoveryPages.drill)},
	}
}

// mostListed bounds each list of the past. The API has all of it.
const mostListed = 20

type recoveryPage struct {
	choice
	// Focus is the choice's source, whose fields are those of the standby that is looked at.
	Focus         focus
	Jobs          []job
	Snapshots     []api.Snapshot
	Verifications []api.PastVerification
	Drills        []numberedDrill
	Failovers     []listedFailover
}

type numberedDrill struct {
	checkup.Drill
	Number int
	// Holds says that it is the last, and that its READY is still true.
	Holds bool
}

// Faults names the checks that have failed.
func (d numberedDrill) Faults() string {
	var names []string
	for _, check := range d.Checks {
		if check.Failed() {
			names = append(names, check.Name)
		}
	}
	return strings.Join(slices.Compact(names), ", ")
}

func newest[T any](all []T) []T {
	some := slices.Clone(all[max(len(all)-mostListed, 0):])
	slices.Reverse(some)
	return some
}

func (v recoveryPages) drills(source *api.SourceStatus) (numbered []numberedDrill, err error) {
	drills, err := v.mirror.Drills(v.ctx, source.Name)
	for i, drill := range drills {
		last := source.StandbyCalled(archive.StandbyName(drill.Standby)).Drilled
		numbered = append(numbered, numberedDrill{
			drill, i + 1, last != nil && last.Ready && last.Time.Equal(drill.Time),
		})
	}
	return numbered, err
}

// IsCurrent reports whether a verification is the one that the standby counts as equal by.
func (p recoveryPage) IsCurrent(past api.PastVerification) bool {
	last := p.Source.Verified
	return last != nil && last.Holds() && last.Time.Equal(past.Time)
}

// Summary is a verification's, which has never had the keys of rows.
func (recoveryPage) Summary(past api.PastVerification) string {
	return strings.ReplaceAll(past.Summary, " "+checkup.HiddenKey, ", a row")
}

func (v recoveryPages) recovery() error {
	c, err := v.choose(cmp.Or(v.r.PathValue("source"), v.r.Form.Get("source")))
	if err != nil {
		return err
	}
	if c.Source == nil {
		return render(v.visit, "recovery", "Recovery", recoveryPage{choice: c})
	}
	name := c.Source.Name
	jobForm(v).recallInput(name, drillJob)
	// The jobs come first, so that one which has ended is in the status and the lists.
	p := recoveryPage{Jobs: v.jobs.of(name, v.caller)}
	if p.choice, err = v.choose(name); err != nil {
		return err
	}
	p.Focus = focusOn(*p.Source, v.target())
	p.Source = &p.Focus.SourceStatus
	snapshots, err := v.mirror.Snapshots(v.ctx, name)
	// These fail only for a source that cannot be opened, as the first does.
	verifications, _ := v.mirror.Verifications(v.ctx, name)
	drills, _ := v.drills(p.Source)
	failovers, _ := v.mirror.Failovers(v.ctx, name)
	if target := p.Focus.Target; target != "" {
		verifications = slices.DeleteFunc(verifications, func(v api.PastVerification) bool {
			return v.Standby != target
		})
		drills = slices.DeleteFunc(drills, func(d numberedDrill) bool {
			return archive.StandbyName(d.Standby) != target
		})
		p.Jobs = slices.DeleteFunc(p.Jobs, func(j job) bool { return j.Target != "" && j.Target != target })
	}
	p.Snapshots = newest(snapshots)
	p.Verifications = newest(verifications)
	p.Drills = newest(drills)
	v.problem = cmp.Or(v.problem, err)
	for _, f := range newest(failovers) {
		p.Failovers = append(p.Failovers, listedFailover{f})
	}
	p.Jobs = slices.DeleteFunc(p.Jobs, p.overtaken)
	return render(v.visit, "recovery", "Recovery", p)
}

func (v recoveryPages) drillReport() error {
	c, err := v.choose(v.r.PathValue("source"))
	if err != nil {
		return err
	}
	drills, err := v.drills(c.Source)
	if err != nil {
		return err
	}
	number, err := strconv.Atoi(v.r.PathValue("number"))
	if err != nil || number < 1 || number > len(drills) {
		return refusal.NotFound.Wrap(errors.New("there is no such drill"))
	}
	drill := drills[number-1]
	if v.r.Form.Has("download") {
		return v.download(fmt.Sprintf("drill-%s-%d.html", drill.Source, number), "text/html",
			func(out io.Writer) error { return export.WriteDrill(drill.Drill, out) })
	}
	return render(v.visit, "drill", "Drill of "+drill.Subject(), drill)
}

func (v recoveryPages) snapshot() error {
	return jobForm(v).begin(snapshotJob, func(ctx context.Context, source string) (outcome, error) {
		taken, err := v.mirror.CreateSnapshot(ctx, source)
		return concernedOutcome(fmt.Sprintf("%s in %s, at %s", plural(taken.Rows, "row"),
			plural(int64(taken.Tables), "table"), change.InEpoch(taken.Epoch, taken.Position)),
			prefixed("it lacks ", taken.Lacks)), err
	})
}

func (v recoveryPages) deleteSnapshot() error {
	source, id := v.r.PathValue("source"), v.r.PathValue("id")
	return v.conclude(v.mirror.DeleteSnapshot(v.ctx, source, id), v.recovery, pageOf(source, "", ""),
		"The snapshot "+id+" is deleted.")
}

func (v recoveryPages) drill() error {
	request := api.DrillRequest{
		Target:  v.target(),
		Scratch: strings.TrimSpace(v.r.PostForm.Get("scratch")), CheckSQL: strings.TrimSpace(v.r.PostForm.Get("check")),
	}
	v.problem = jobForm(v).begin(drillJob, func(ctx context.Context, source string) (outcome, error) {
		drill, err := v.mirror.Drill(ctx, source, request)
		return foundOutcome(drill.Verdict(), !drill.Ready), err
	})
	if v.problem == nil {
		return nil
	}
	return v.recovery()
}
