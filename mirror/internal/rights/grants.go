package rights

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func (g guard) Grants(ctx context.Context) (api.GrantList, error) {
	if err := g.gate.Allow(ctx, access.ListGrants); err != nil {
		return api.GrantList{}, err
	}
	return g.next.Grants(ctx)
}

func (g guard) GiveGrant(ctx context.Context, name string, request api.GrantRequest) (api.GivenGrant, error) {
	if err := g.gate.Allow(ctx, access.GiveGrant); err != nil {
		return api.GivenGrant{}, err
	}
	return g.next.GiveGrant(ctx, name, request)
}

func (g guard) EndGrants(ctx context.Context, name, id string) (api.EndedGrants, error) {
	if err := g.gate.Allow(ctx, access.EndGrants); err != nil {
		return api.EndedGrants{}, err
	}
	return g.next.EndGrants(ctx, name, id)
}
