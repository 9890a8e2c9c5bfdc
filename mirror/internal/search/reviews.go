package search

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/review"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// Reviews puts what auditors say of transactions on the record.
type Reviews struct {
	Trails *Service
	// SealNow returns once all that has been accepted is sealed.
	SealNow func() error
}

// Review implements api.Mirror.
func (m *Reviews) Review(ctx context.Context, request review.Request) (review.Receipt, error) {
	if err := request.Check(); err != nil {
		return review.Receipt{}, refusal.Invalid.Wrap(err)
	}
	if disk.Upgrading(m.Trails.Files) {
		return review.Receipt{}, refusal.Conflict.Errorf("a node may still run an earlier release, which would stop " +
			"at a review; upgrade or start each node that `afterimage cluster status` lists, and try again")
	}
	query := trail.Query{Transaction: strings.TrimSpace(request.Transaction)}
	if request.Source != "" {
		query.Sources = []string{request.Source}
	}
	q, err := m.Trails.pose(ctx, query, time.Now())
	if err != nil {
		return review.Receipt{}, err
	}
	defer q.release()
	at, err := q.transaction()
	if err != nil {
		return review.Receipt{}, err
	}
	s := q.sources[0].Source
	note := archive.Note{
		At: s.Progress().Committed, Time: time.Now().UTC(), By: access.Of(ctx).Actor(),
		Review: &archive.Review{
			Transaction: at, Ticket: strings.TrimSpace(request.Ticket), Comment: strings.TrimSpace(request.Comment),
		},
	}
	receipt := review.Receipt{Source: s.Name, Position: change.InEpoch(at.Epoch, at.Short()), Review: review.Of(note)}
	note.Text = fmt.Sprintf("the transaction at %s was reviewed: %s", receipt.Position, receipt.Remarks())
	if err := s.Archive.Apply(archive.Command{Note: &note}); err != nil {
		return review.Receipt{}, err
	}
	_ = m.SealNow() // The review holds without it. The next round tries again, and the status shows its failure.
	return receipt, nil
}

// transaction returns where the one that is asked for begins, if the trail has a record of it.
func (q *question) transaction() (stream.Position, error) {
	for record, err := range q.search() {
		if err != nil {
			return stream.Position{}, err
		}
		return stream.ParseTyped(record.LongPosition())
	}
	return stream.Position{}, refusal.NotFound.Errorf("the trail has no transaction that begins at %s; "+
		"`afterimage audit search --unreviewed` shows where each does", trail.Harmless(q.Transaction))
}
