package console

import (
	"slices"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// stopPages retry or skip the transaction at which a standby has stopped.
type stopPages struct{ *visit }

func stopRoutes() []Route {
	return []Route{
		{"GET /recovery/{source}/stopped", page(access.Watch, "see where a standby has stopped"), on(stopPages.show)},
		{"POST /recovery/{source}/stopped", access.RetryOrSkip, on(stopPages.decide)},
	}
}

type stopPage struct {
	Source  api.SourceStatus
	Stopped []api.StandbyStatus
}

func (v stopPages) show() error {
	source, err := v.source()
	if err != nil {
		return err
	}
	stopped := slices.DeleteFunc(slices.Clone(source.Standbys), func(s api.StandbyStatus) bool {
		return s.StoppedAt == "" || v.target() != "" && s.Name != v.target()
	})
	return render(v.visit, "stopped", "Retry or skip", stopPage{source, stopped})
}

func (v stopPages) decide() error {
	name := v.r.PathValue("source")
	decision := api.Decision{
		Skip: v.r.PostForm.Has("skip"), Target: v.target(), Position: v.typed("position"), Reason: v.typed("reason"),
	}
	notice := "The standby is running the transaction at " + decision.Position + " again."
	if decision.Skip {
		notice = "The transaction at " + decision.Position + " is skipped. Verify, to learn what the standby now lacks."
	}
	_, err := v.mirror.Decide(v.shown(v.ctx), name, decision)
	return v.conclude(err, v.show, pageOf(name, "", decision.Target), notice)
}
