package console

import (
	"context"
	"errors"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// failoverPages make a standby the source.
type failoverPages struct{ *visit }

func failoverRoutes() []Route {
	return []Route{
		{"GET /recovery/{source}/failover", page(access.Operate, "fail over"), on(failoverPages.failoverForm)},
		{"POST /recovery/{source}/failover", page(access.Operate, "fail over"), on(failoverPages.failOver)},
	}
}

func (v failoverPages) failoverForm() error {
	c, err := v.choose(v.r.PathValue("source"))
	if err != nil {
		return err
	}
	jobForm(v).recallInput(c.Source.Name, failoverJob)
	return render(v.visit, "failover", "Fail over "+c.Source.Name, focusOn(*c.Source, v.target()))
}

func (v failoverPages) failOver() error {
	form, source := v.r.PostForm, v.r.PathValue("source")
	request := api.FailoverRequest{
		Planned: form.Get("kind") != "promote", Standby: strings.TrimSpace(form.Get("standby")),
		Until: strings.TrimSpace(form.Get("until")), Force: form.Has("force"), Target: v.target(),
	}
	switch {
	case strings.TrimSpace(form.Get("confirm")) != source:
		v.problem = refusal.Invalid.Errorf("nothing was done; type %s to confirm", source)
	case request.Planned && request.Until != "":
		v.problem = refusal.Invalid.Wrap(errors.New("a switchover leaves nothing out; clear the moment, " +
			"or choose an emergency promotion"))
	default:
		v.problem = jobForm(v).begin(failoverJob, func(ctx context.Context, source string) (outcome, error) {
			receipt, err := v.mirror.FailOver(ctx, source, request)
			return failoverOutcome(receipt), err
		})
	}
	if v.problem == nil {
		return nil
	}
	return v.failoverForm()
}
