package console

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// restorePages build an empty server as a source was at some moment.
type restorePages struct{ *visit }

func restoreRoutes() []Route {
	return []Route{
		{"GET /recovery/{source}/restore", access.Restore, on(restorePages.form)},
		{"POST /recovery/{source}/restore", access.Restore, on(restorePages.restore)},
	}
}

type restorePage struct {
	Source api.SourceStatus
	Jobs   []job
}

func (v restorePages) form() (err error) {
	name := v.r.PathValue("source")
	if err := v.gate.AllowOn(v.ctx, access.Restore, name); err != nil {
		return err
	}
	p := restorePage{Jobs: v.jobs.of(name, v.caller)}
	p.Jobs = slices.DeleteFunc(p.Jobs, func(j job) bool { return j.Kind != restoreJob })
	if p.Source, err = v.source(); err != nil {
		return err
	}
	jobForm(v).recallInput(name, restoreJob)
	return render(v.visit, "restore", "Restore "+name, p)
}

func (v restorePages) restore() error {
	if err := v.gate.AllowOn(v.ctx, access.Restore, v.r.PathValue("source")); err != nil {
		return err
	}
	request := api.RestoreRequest{To: v.typed("to"), Until: v.typed("until"), Tables: v.typedLines("tables")}
	v.problem = jobForm(v).begin(restoreJob, func(ctx context.Context, source string) (outcome, error) {
		restored, err := v.mirror.Restore(ctx, source, request)
		if err != nil {
			return outcome{}, err
		}
		return restoredOutcome(restored), nil
	})
	if v.problem == nil {
		return nil
	}
	return v.form()
}

func restoredOutcome(r api.Restored) outcome {
	concerns := append(prefixed("left out: ", r.Omissions), r.Erased...)
	if r.DisabledEvents > 0 {
		concerns = append(concerns, "it has disabled "+plural(int64(r.DisabledEvents), "scheduled event")+
			"; start each with ALTER EVENT .. ENABLE")
	}
	return concernedOutcome(fmt.Sprintf("%s as of %s (%s UTC), from the snapshot %s", plural(int64(r.Tables), "table"),
		change.InEpoch(r.Epoch, r.Position), r.Time.UTC().Format(time.DateTime), r.Snapshot), concerns)
}
