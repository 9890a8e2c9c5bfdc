package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/api"
	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/export"
	"github.com/afterimage-db/afterimage/internal/failover"
)

// mostListed bounds each list of the past. The API has all of it.
const mostListed = 20

type recoveryPage struct {
	choice
	Jobs          []job
	Snapshots     []api.Snapshot
	Verifications []api.PastVerification
	Drills        []numberedDrill
	Failovers     []api.PastFailover
}

type numberedDrill struct {
	failover.Drill
	Number int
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

func (v *visit) drills(source string) (numbered []numberedDrill, err error) {
	drills, err := v.mirror.Drills(v.ctx, source)
	for i, drill := range drills {
		numbered = append(numbered, numberedDrill{drill, i + 1})
	}
	return numbered, err
}

func (v *visit) recovery() (err error) {
	var p recoveryPage
	if p.choice, err = v.choose(v.r.Form.Get("source")); err != nil {
		return err
	} else if p.Source != nil {
		name := p.Source.Name
		p.Jobs = v.jobs.of(name) // First, so that one which has ended is in the lists.
		for i := range p.Jobs {
			p.Jobs[i].Problem = v.caller.Discreet(p.Jobs[i].Problem)
		}
		snapshots, err := v.mirror.Snapshots(v.ctx, name)
		// These fail only for a source that cannot be opened, as the first does.
		verifications, _ := v.mirror.Verifications(v.ctx, name)
		drills, _ := v.drills(name)
		failovers, _ := v.mirror.Failovers(v.ctx, name)
		p.Snapshots, p.Verifications, p.Drills, p.Failovers, v.problem = newest(snapshots), newest(verifications), newest(drills), newest(failovers), err
	}
	return render(v, "recovery", "Recovery", p)
}

func (v *visit) drillReport() error {
	drills, err := v.drills(v.r.PathValue("source"))
	if err != nil {
		return err
	}
	number, err := strconv.Atoi(v.r.PathValue("number"))
	if err != nil || number < 1 || number > len(drills) {
		return api.Refuse(http.StatusNotFound, errors.New("there is no such drill"))
	}
	drill := drills[number-1]
	if v.r.Form.Has("download") {
		return v.download(fmt.Sprintf("drill-%s-%d.html", drill.Source, number), "text/html", func(out io.Writer) error { return export.WriteDrill(drill.Drill, out) })
	}
	return render(v, "drill", "Drill of "+drill.Source, drill)
}

func (v *visit) snapshot() error {
	return v.begin("snapshot", func(ctx context.Context, source string) (string, bool, error) {
		taken, err := v.mirror.CreateSnapshot(ctx, source)
		return fmt.Sprintf("%s rows in %s, at %s", humanize.Comma(taken.Rows), english.Plural(taken.Tables, "table", ""),
			change.InEpoch(taken.Epoch, taken.Position)), false, err
	})
}

func (v *visit) verify() error {
	request := api.VerifyRequest{Repair: v.r.PostForm.Has("repair")}
	return v.begin("verification", func(ctx context.Context, source string) (string, bool, error) {
		result, err := v.mirror.Verify(ctx, source, request)
		outcome := fmt.Sprintf("%s in %s rows", english.Plural(len(result.Differences), "difference", ""), humanize.Comma(result.Rows))
		if request.Repair {
			outcome += fmt.Sprintf(", after %d were repaired", len(result.Repaired))
		}
		return outcome, len(result.Differences) > 0, err
	})
}

func (v *visit) drill() error {
	request := api.DrillRequest{Scratch: strings.TrimSpace(v.r.PostForm.Get("scratch")), CheckSQL: strings.TrimSpace(v.r.PostForm.Get("check"))}
	return v.begin("drill", func(ctx context.Context, source string) (string, bool, error) {
		drill, err := v.mirror.Drill(ctx, source, request)
		return drill.Verdict(), !drill.Ready, err
	})
}

func (v *visit) failoverForm() error {
	c, err := v.choose(v.r.PathValue("source"))
	if err != nil {
		return err
	}
	return render(v, "failover", "Fail over "+c.Source.Name, c.Source)
}

func (v *visit) failOver() error {
	form, source := v.r.PostForm, v.r.PathValue("source")
	request := api.FailoverRequest{Planned: form.Get("kind") != "promote", Standby: strings.TrimSpace(form.Get("standby")),
		Until: strings.TrimSpace(form.Get("until")), Force: form.Has("force")}
	switch {
	case strings.TrimSpace(form.Get("confirm")) != source:
		v.problem = api.Refuse(http.StatusBadRequest, fmt.Errorf("nothing was done; type %s to confirm", source))
	case request.Planned && request.Until != "":
		v.problem = api.Refuse(http.StatusBadRequest, errors.New("a switchover leaves nothing out; clear the moment, or choose an emergency promotion"))
	default:
		return v.begin("failover", func(ctx context.Context, source string) (string, bool, error) {
			receipt, err := v.mirror.FailOver(ctx, source, request)
			return receipt.Primary + " is the primary. Move the traffic there, and run an agent beside it.", len(receipt.Failures) > 0 || receipt.MayBeLost != "", err
		})
	}
	return v.failoverForm()
}
