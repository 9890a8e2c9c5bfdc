package rights

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func (g guard) AllowedReceivers(ctx context.Context) (api.AllowedReceivers, error) {
	if err := g.gate.Allow(ctx, access.ListReceivers); err != nil {
		return api.AllowedReceivers{}, err
	}
	return g.next.AllowedReceivers(ctx)
}

func (g guard) AllowReceiver(ctx context.Context, allowance receiver.Allowance) (api.AllowedReceiver, error) {
	if err := g.gate.Allow(ctx, access.AllowReceiver); err != nil {
		return api.AllowedReceiver{}, err
	}
	return g.next.AllowReceiver(ctx, allowance)
}

func (g guard) RevokeReceiver(ctx context.Context, place string) (api.RevokedReceiver, error) {
	if err := g.gate.Allow(ctx, access.RevokeReceiver); err != nil {
		return api.RevokedReceiver{}, err
	}
	return g.next.RevokeReceiver(ctx, place)
}
