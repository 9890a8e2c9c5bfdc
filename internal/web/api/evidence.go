package api

import (
	"context"
	"io"
	"net/http"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/review"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
)

// EvidenceType is the media type of a pack.
const EvidenceType = "application/zip"

// Attesting is the part of a Mirror that takes reviews and erasures, and gives evidence.
type Attesting interface {
	Review(ctx context.Context, request review.Request) (review.Receipt, error)
	Erase(ctx context.Context, request erasure.Request) (erasure.Receipt, error)
	// Evidence writes a pack. If it fails, what it has written bears no signature.
	Evidence(ctx context.Context, query trail.Query, out io.Writer) error
}

func evidenceRoutes(m Mirror) []route {
	return []route{
		{
			"POST /audit/reviews", access.ReviewTransaction,
			answer(func(r *http.Request, request review.Request) (review.Receipt, error) {
				return m.Review(r.Context(), request)
			}),
		},
		{
			"POST /audit/erasures", access.EraseRow,
			answer(func(r *http.Request, request erasure.Request) (erasure.Receipt, error) {
				return m.Erase(r.Context(), request)
			}),
		},
		{"GET /audit/evidence", access.MakeEvidence, streamed(EvidenceType, func(r *http.Request, out io.Writer) error {
			query, err := ParseQuery(r.URL.Query())
			if err != nil {
				return err
			}
			return m.Evidence(r.Context(), query, out)
		}).taking(filters...)},
	}
}

// Review marks a transaction as reviewed.
func (c Client) Review(ctx context.Context, request review.Request) (review.Receipt, error) {
	return call[review.Receipt](ctx, c, http.MethodPost, "/audit/reviews", request)
}

// Erase takes a row's values out of the trail for good.
func (c Client) Erase(ctx context.Context, request erasure.Request) (erasure.Receipt, error) {
	return call[erasure.Receipt](ctx, c, http.MethodPost, "/audit/erasures", request)
}

// Evidence copies a pack to out.
func (c Client) Evidence(ctx context.Context, query trail.Query, out io.Writer) error {
	return c.download(ctx, "/audit/evidence?"+EncodeQuery(query).Encode(), out)
}
