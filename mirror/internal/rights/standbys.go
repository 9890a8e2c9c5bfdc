package rights

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func (g guard) Standbys(ctx context.Context, name string) ([]api.StandbyStatus, error) {
	if err := g.gate.Allow(ctx, access.ListStandbys); err != nil {
		return nil, err
	}
	return g.next.Standbys(ctx, name)
}

func (g guard) AddStandby(ctx context.Context, name string, standby api.NewStandby) (api.StandbyStatus, error) {
	if err := g.gate.Allow(ctx, access.AddStandby); err != nil {
		return api.StandbyStatus{}, err
	}
	return g.next.AddStandby(ctx, name, standby)
}

func (g guard) SetStandby(
	ctx context.Context, name, standby string, settings api.StandbySettings,
) (api.StandbyStatus, error) {
	if err := g.gate.Allow(ctx, access.SetStandby); err != nil {
		return api.StandbyStatus{}, err
	}
	return g.next.SetStandby(ctx, name, standby, settings)
}

func (g guard) RemoveStandby(ctx context.Context, name, standby string) error {
	if err := g.gate.Allow(ctx, access.RemoveStandby); err != nil {
		return err
	}
	return g.next.RemoveStandby(ctx, name, standby)
}
