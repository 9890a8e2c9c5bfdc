package rights

import (
	"context"
	"io"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/review"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
)

func (g guard) Review(ctx context.Context, request review.Request) (review.Receipt, error) {
	if err := g.gate.Allow(ctx, access.ReviewTransaction); err != nil {
		return review.Receipt{}, err
	}
	return g.next.Review(ctx, request)
}

func (g guard) Erase(ctx context.Context, request erasure.Request) (erasure.Receipt, error) {
	if err := g.gate.Allow(ctx, access.EraseRow); err != nil {
		return erasure.Receipt{}, err
	}
	return g.next.Erase(ctx, request)
}

func (g guard) Evidence(ctx context.Context, query trail.Query, out io.Writer) error {
	if err := g.gate.Allow(ctx, access.MakeEvidence); err != nil {
		return err
	}
	return g.next.Evidence(ctx, query, out)
}
