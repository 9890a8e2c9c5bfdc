package recorder

import (
	"context"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/history"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// BackfillTask is the kind under which a backfill's progress is listed.
const BackfillTask = "backfill"

// backfillSlice is how long new transactions wait for a backfill.
const backfillSlice = 50 * time.Millisecond

// Backfill is the transactions after At and up to To that are yet to be recorded anew: those of Since or later.
type Backfill struct {
	At    stream.Position `json:"at"`
	To    stream.Position `json:"to"`
	Since time.Time       `json:"since,omitzero"`
}

// Pending reports whether there are any.
func (b Backfill) Pending() bool { return b.At.Before(b.To) }

// adopt puts the newest rules in force, and notes what that means for the past.
func (r *recorder) adopt(ruleHistory rules.History) error {
	if r.policy != nil && r.policy.Revision == len(ruleHistory) {
		return nil
	}
	r.policy = ruleHistory.Policy(r.Name, r.ID, r.History.Engine.SQL())
	r.masker = r.policy.Masker(r.learner.Lineage).Erasing(r.erasures)
	r.compare()
	r.receivers, r.ages, r.expiryKnown = r.policy.Receivers(), r.policy.Ages(), false
	impact, b := r.policy.After(r.bookmark.Revision), &r.bookmark
	b.Revision = len(ruleHistory)
	// The recorder may have got past the new rule's beginning before it heard of it.
	if impact.From.Before(PlaceOf(b.Final)) {
		last, err := r.History.Queue.LastBy(stream.PositionOfKey(impact.From))
		if err != nil {
			return err
		}
		b.Final = latest(last.End(), r.History.Archive.State().Start())
	}
	for _, move := range impact.Moves {
		if err := r.Trail.CopyAlerts(move.From, move.To); err != nil {
			return err
		}
	}
	if impact.Purge {
		b.Purge = &trail.Cursor{}
	}
	if impact.Reread {
		if err := r.maskAlerts(); err != nil {
			return err
		}
		r.beginBackfill(time.Time{})
	} else if !impact.Since.IsZero() {
		r.beginBackfill(impact.Since)
	}
	if err := r.Trail.DropAlerts(r.receivers); err != nil {
		return err
	}
	return r.commit()
}

// adoptErasures has new ones reach all that is stored. Alerts that have been delivered are still in the files too.
func (r *recorder) adoptErasures(state archive.State) error {
	b, count := &r.bookmark, len(state.Noted.Erasures)
	if r.erasures.Count() != count {
		r.erasures = erasure.SetOf(state)
		r.masker.Erasing(r.erasures)
	}
	if b.Erasures == count {
		return nil
	}
	b.Erasures, b.Reclaim, b.Scrub = count, true, true
	r.purgeFrom(trail.Place{})
	return r.commit()
}

func latest(a, b stream.Position) stream.Position {
	if a.Before(b) {
		return b
	}
	return a
}

func (r *recorder) beginBackfill(since time.Time) {
	if earlier := r.bookmark.Backfill; earlier.Pending() && earlier.Since.Before(since) {
		since = earlier.Since
	}
	r.bookmark.Backfill = Backfill{At: r.History.Archive.State().Start(), To: r.bookmark.Audited, Since: since}
	r.endBackfillTask()
}

// revise does a slice of the work that a change of the rules has left. What must go or be hidden comes first.
func (r *recorder) revise(ctx context.Context) (bool, error) {
	switch b := &r.bookmark; {
	case !b.Traced:
		before := b.TracedTo
		err := r.trace(ctx)
		return b.TracedTo != before || !r.fetcher.waiting, err
	case b.StaleAlerts:
		b.StaleAlerts = false
		return true, r.maskAlerts()
	case b.Purge != nil:
		sifted, err := r.Trail.Sift(*b.Purge, time.Now().AddDate(1000, 0, 0), r.judge(time.Now()))
		b.Purge, b.Reclaim = &sifted.Next, b.Reclaim || sifted.Freed > 0
		if !sifted.More {
			b.Purge = nil
		}
		return true, err
	case b.Backfill.Pending():
		before := b.Backfill.At
		err := r.backfill(ctx)
		return b.Backfill.At != before || !r.fetcher.waiting, err
	}
	r.fetcher.stop()
	return false, nil
}

func (r *recorder) judge(now time.Time) func(*change.Record, trail.Place) trail.Verdict {
	return func(record *change.Record, at trail.Place) trail.Verdict {
		if !r.policy.Keeps(record, at, now) {
			return trail.Drop
		}
		if r.masker.Mask(record) {
			return trail.Revise
		}
		return trail.Keep
	}
}

func (r *recorder) backfill(ctx context.Context) error {
	b, state := &r.bookmark.Backfill, r.History.Archive.State()
	kilobytesLeft := func() int64 { return state.BytesBetween(b.At, b.To) / 1000 }
	left := kilobytesLeft()
	if r.backfilling == nil {
		r.backfilling, r.backfillClock = r.Tasks.Start(BackfillTask), r.History.Archive.NewClock()
		r.backfilling.Begin("reading the archive again, in kB", left)
	}
	txns, err := r.History.Queue.Transactions(b.At, history.TransactionsPerRead)
	if len(txns) == 0 && err == nil {
		b.At = b.To
	}
	for began, went := time.Now(), true; len(txns) > 0 && b.Pending() && went && err == nil && !r.Trail.Full() &&
		time.Since(began) < backfillSlice; txns = txns[1:] {
		if went, err = r.backfillOne(ctx, txns[0]); went {
			b.At = txns[0].End()
		}
	}
	r.backfilling.Add(left - kilobytesLeft())
	if !b.Pending() {
		// Records that it has masked are still in the files as they were.
		r.bookmark.Reclaim = r.bookmark.Reclaim || b.Since.IsZero()
		*b = Backfill{}
		r.endBackfillTask()
	}
	r.expiryKnown = false
	return err
}

// backfillOne returns false, and has done nothing, if a file has to be fetched first.
func (r *recorder) backfillOne(ctx context.Context, txn stream.Transaction) (bool, error) {
	b := r.bookmark.Backfill
	if b.To.Before(txn.End()) {
		return true, nil
	}
	if can, err := r.canRead(ctx, txn, false); !can || !r.reaches(b.Since, txn) {
		return can, err
	}
	if can, err := r.canRead(ctx, txn, true); !can {
		return false, err
	}
	return true, r.rewrite(ctx, txn, false)
}

func (r *recorder) reaches(since time.Time, txn stream.Transaction) bool {
	progress, _ := r.History.Queue.Watch()
	read, err := r.backfillClock.ReadAt(txn.End(), progress.Committed)
	return err != nil || rules.Reaches(since, txn.Time, read) // Reading the transaction reports any damage.
}

func (r *recorder) endBackfillTask() {
	if r.backfilling != nil {
		r.backfilling.End()
		r.backfilling = nil
	}
}
