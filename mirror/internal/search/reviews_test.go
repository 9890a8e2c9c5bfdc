package search_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/audit/review"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/search"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

// upgrading is the files of a cluster that has a node of an earlier release.
type upgrading struct{ vfs.FS }

func (upgrading) Upgrading() bool { return true }

func TestAReviewIsSealedAndWaitsForAnUpgrade(t *testing.T) {
	service, seals := newService(t), 0
	ann := sourcetest.As(t, service.Shared, access.User{Name: "ann", Role: access.Auditor})
	reviews := search.Reviews{Trails: service, SealNow: func() error { seals++; return nil }}
	newest, err := service.Transactions(ann, trail.Query{Ops: []string{"insert"}}, api.Paging{Size: 2})
	sourcetest.Check(t, err)
	_, err = reviews.Review(ann, review.Request{Transaction: newest.Transactions[1].ID, Ticket: "CHG-7"})
	sourcetest.Check(t, err)

	service.Files = upgrading{service.Files}
	_, err = reviews.Review(ann, review.Request{Transaction: newest.Transactions[0].ID, Ticket: "CHG-8"})
	if !errors.Is(err, refusal.Conflict) {
		t.Errorf("a review during an upgrade gives %v", err)
	}
	var left ids
	sourcetest.Check(t, service.Search(ann, trail.Query{Ops: []string{"insert"}, Unreviewed: true}, "", &left))
	if !slices.Equal(left, []string{"7", "9"}) || seals != 1 {
		t.Errorf("%v are unreviewed, after %d seals", left, seals)
	}
}
