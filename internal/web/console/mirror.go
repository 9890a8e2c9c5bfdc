package console

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/afterimage-db/afterimage/internal/audit/proof"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// mirrorPages are about the mirror as a whole: its nodes, its bucket, its keys and its seals.
type mirrorPages struct{ *visit }

func mirrorRoutes() []Route {
	return []Route{
		{"GET /mirror", access.SeeNodes, on(mirrorPages.show)},
		{"POST /mirror/checkup", access.RunDoctor, on(mirrorPages.checkup)},
		{"POST /mirror/seal", access.GetSeal, on(mirrorPages.seal)},
		{"POST /mirror/seals/check", access.CheckSeals, on(mirrorPages.checkSeals)},
		{"POST /mirror/nodes/{node}/remove", access.RemoveNode, on(mirrorPages.removeNode)},
	}
}

type mirrorPage struct {
	api.Status
	// Cluster has no members on a single mirror.
	Cluster  cluster.Status
	Provider bool
	// Checks says that the caller may check the seals, and see what has come of that.
	Checks bool
	Jobs   []job
}

func (v mirrorPages) show() error {
	p := mirrorPage{Status: v.mirror.Status(v.ctx), Provider: v.sso.Provider != nil}
	p.Cluster, _ = v.mirror.Cluster(v.ctx) // A single mirror refuses.
	if p.Checks = v.caller.May(access.Audit) && len(v.caller.Sources) == 0; p.Checks {
		p.Jobs = v.jobs.of("", v.caller)
	}
	return render(v.visit, "mirror", "Mirror", p)
}

func (v mirrorPages) checkup() error {
	report, err := v.mirror.Checkup(v.ctx)
	if err != nil {
		return err
	}
	v.repeatable = true
	return render(v.visit, "checkup", "Check-up", report)
}

func (v mirrorPages) seal() error {
	seal, err := v.mirror.Seal(v.ctx)
	if err != nil {
		return err
	}
	v.repeatable = true
	return v.download("seal-"+time.Now().UTC().Format("20060102-150405")+".txt", "text/plain; charset=utf-8",
		func(out io.Writer) error {
			_, err := io.WriteString(out, seal.Text)
			return err
		})
}

func (v mirrorPages) checkSeals() error {
	var kept api.Seal
	if text := v.typed("seal"); text != "" { // A browser has changed its line ends, which are signed too.
		kept.Text = strings.ReplaceAll(text, "\r\n", "\n") + "\n"
		if _, err := seal.ParseKept(kept.Text); err != nil {
			return v.conclude(refusal.Invalid.Errorf("--seal: %w", err), v.show, "")
		}
	}
	if len(v.caller.Sources) > 0 { // The refusal must not take the place of another's result.
		_, err := v.mirror.CheckSeals(v.ctx, kept)
		return err
	}
	err := jobForm(v).start(access.Job{Kind: sealsJob}, func(ctx context.Context) (outcome, error) {
		result, err := v.mirror.CheckSeals(ctx, kept)
		if err != nil {
			return outcome{}, err
		}
		return proofOutcome(result, kept.Text != "")
	})
	return v.conclude(err, v.show, "/mirror")
}

// proofOutcome takes faults for a failure, which a restart does not forget.
func proofOutcome(r proof.Result, againstKept bool) (outcome, error) {
	if r.Faults > 0 {
		return outcome{Concerns: slices.Concat(r.Findings, r.Notes)},
			fmt.Errorf("it found %s; keep a copy of the data folder as it is", plural(int64(r.Faults), "fault"))
	}
	if r.Seals.Locked == 0 && !againstKept {
		r.Notes = append(r.Notes, "without a kept seal, a history that was rebuilt as a whole would not be found")
	}
	return concernedOutcome(fmt.Sprintf("all is sound. It has checked %s from %s to %s, %s of files, and %s.",
		plural(r.Seals.Rounds, "seal"), trail.Minute(r.Seals.First), trail.Minute(r.Seals.Last),
		humanize.Bytes(uint64(r.Seals.Bytes)), plural(r.Records, "record")), r.Notes), nil
}

func (v mirrorPages) removeNode() error {
	id := v.r.PathValue("node")
	return v.conclude(v.mirror.RemoveNode(v.ctx, id), v.show, "/mirror", "The node "+id+" is removed.")
}
