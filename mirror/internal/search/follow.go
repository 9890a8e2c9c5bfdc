package search

import (
	"context"
	"errors"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

const followPause = 100 * time.Millisecond

// subscriber is how far a Follow has come. Admin records are counted apart from
// transactions, as one can be made for a position that has been passed.
type subscriber struct {
	actions int
	// accesses are the records of that log which have yet to be shown.
	accesses trail.Records
	sources  map[*pipeline.Pipeline]followed
}

type followed struct {
	final trail.Place
	notes int
}

// Follow implements api.Mirror.
func (m *Service) Follow(ctx context.Context, query trail.Query, printer trail.Printer) error {
	q, err := m.ask(ctx, query, "followed")
	if err != nil {
		return err
	}
	q.release()
	f, began := subscriber{sources: map[*pipeline.Pipeline]followed{}}, time.Now()
	for {
		q, err := m.pose(ctx, query, began)
		if err != nil {
			return err
		}
		count, err := printAll(f.news(q), printer)
		q.release()
		err = errors.Join(err, printer.Flush())
		if err != nil || q.filter.Reached(count) {
			return err
		}
		if query.Limit > 0 {
			query.Limit -= count
		}
		select {
		case <-ctx.Done():
			if err := access.Revoked(ctx); err != nil {
				return err
			}
			return errors.New("the mirror is stopping")
		case <-time.After(followPause):
		}
	}
}

// news returns only transactions whose records are final, so that none comes twice or without its account.
func (f *subscriber) news(q *question) trail.Records {
	streams := []trail.Records{q.admin(trail.List(q.state.Actions[f.actions:]))}
	f.actions = len(q.state.Actions)
	if q.accesses != nil {
		if f.accesses == nil {
			f.accesses = q.accesses.Follow()
		}
		streams = append(streams, q.admin(f.accesses))
	}
	for _, s := range q.sources {
		seen, final := f.sources[s], recorder.PlaceOf(s.Recorder.Status.Get().Final)
		if seen.final.Before(final) {
			view, filter := q.view(s)
			filter = filter.Within(seen.final, final).Where(func(r change.Record, _ trail.Place) bool {
				return r.Op != change.Admin
			})
			streams, seen.final = append(streams, view.Search(q.ctx, filter)), final
		}
		var notes []change.Record
		state := s.Source.Archive.State()
		err := s.Source.Archive.EachNote(state, seen.notes, func(note archive.Note) error {
			if note.Review != nil && q.hidesReviews() {
				return nil
			}
			notes = append(notes, recorder.NoteRecord(note))
			notes[len(notes)-1].Source = s.Source.Name
			return nil
		})
		if err != nil {
			return func(yield func(change.Record, error) bool) { yield(change.Record{}, err) }
		}
		streams = append(streams, q.admin(trail.List(notes)))
		f.sources[s] = followed{seen.final, state.NoteCount()}
	}
	return trail.Merge(q.Limit, streams...)
}
