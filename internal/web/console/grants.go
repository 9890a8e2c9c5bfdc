package console

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// grantPages let an operator read rows for a while.
type grantPages struct{ *visit }

func grantRoutes() []Route {
	return []Route{
		{"GET /grants", access.ListGrants, on(grantPages.grants)},
		{"POST /grants", access.GiveGrant, on(grantPages.giveGrant)},
		{"POST /grants/{user}/{id}/end", access.EndGrants, on(grantPages.endGrant)},
	}
}

type grantsPage struct {
	Grants []api.Grant
	// Sources can be ticked, and Ticked were when the form was refused.
	Sources, Ticked []string
}

func (v grantPages) grants() error {
	list, err := v.mirror.Grants(v.ctx)
	v.problem = cmp.Or(v.problem, err)
	p := grantsPage{Grants: list.Grants, Ticked: v.r.PostForm["source"]}
	for _, source := range v.mirror.Status(v.ctx).Sources {
		p.Sources = append(p.Sources, source.Name)
	}
	p.Sources = withGiven(p.Sources, p.Ticked)
	return render(v.visit, "grants", "Grants", p)
}

func (v grantPages) giveGrant() error {
	form := v.r.PostForm
	given, err := v.mirror.GiveGrant(v.ctx, form.Get("name"),
		api.GrantRequest{For: form.Get("for"), Reason: form.Get("reason"), Sources: form["source"]})
	notice := fmt.Sprintf("The operator %s may read and recover rows until %s.", given.User, trail.Instant(given.Until))
	return v.conclude(err, v.grants, "/grants", slices.Concat([]string{notice}, given.Warnings)...)
}

func (v grantPages) endGrant() error {
	ended, err := v.mirror.EndGrants(v.ctx, v.r.PathValue("user"), v.r.PathValue("id"))
	return v.conclude(err, v.grants, "/grants", slices.Concat([]string{"The grant has ended."}, ended.Warnings)...)
}
