package search

import (
	"github.com/afterimage-db/afterimage/internal/audit/copies"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

// annotate has a view's records say what the archive's notes know of them, and adds the filters that go by that.
// Those go by a record's place, since an undo holds them against records that it has decoded itself.
func (q *question) annotate(s *pipeline.Pipeline, view *trail.View, filter trail.Filter) trail.Filter {
	copied := copies.SetOf(s.Source.Archive.State().Noted.Copies)
	reviews, err := s.Source.Reviews.Read(s.Source.Archive)
	if err != nil {
		view.Refuse(err)
	}
	discreet := q.hidesReviews()
	if !reviews.Empty() || len(copied) > 0 {
		view.Annotate(func(r *change.Record, at trail.Place) {
			r.CopyOf = copied.Original(r, at)
			if r.Op != change.Admin && !discreet {
				r.Reviews = reviews.At(at)
			}
		})
	}
	if discreet {
		filter = filter.Where(func(r change.Record, _ trail.Place) bool { return !reviews.Wrote(r) })
	}
	if q.Unreviewed {
		filter = filter.Where(func(r change.Record, at trail.Place) bool {
			return r.Op != change.Admin && reviews.At(at) == nil
		})
	}
	if q.ExceptCopies {
		filter = filter.Where(func(r change.Record, at trail.Place) bool { return copied.Original(&r, at) == "" })
	}
	return filter
}

// hidesReviews reports whether the caller is one of the audited, who do not learn what auditors have looked at.
func (q *question) hidesReviews() bool { return access.Of(q.ctx).NeedsGrant() }
