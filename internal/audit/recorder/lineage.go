package recorder

import (
	"bytes"
	"context"
	"math"

	"github.com/afterimage-db/afterimage/internal/audit/alert"
	"github.com/afterimage-db/afterimage/internal/audit/history"
	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Tracing is how far a trail's lineage is complete, and what is left to do about it.
type Tracing struct {
	// Traced says that the lineage covers all that has been recorded. Until then, it covers what ends by TracedTo.
	Traced   bool            `json:"traced,omitempty"`
	TracedTo stream.Position `json:"traced_to,omitzero"`
	// Compared is the revision of the masks whose values it looks for in rows without a statement, or zero.
	Compared int `json:"compared,omitempty"`
	// Facts counts those that the masks have been followed along.
	Facts int `json:"facts,omitempty"`
	// StaleAlerts says that a mask has widened since the waiting alerts were written.
	StaleAlerts bool `json:"stale_letters,omitempty"`
}

func (t Tracing) beingTraced() bool { return !t.TracedTo.IsZero() }

// Follows reports whether a lineage that is traced so far shows where all masks of a policy have gone.
func (t Tracing) Follows(policy *rules.Policy, known *lineage.Lineage) bool {
	return t.Traced && t.Compared == toCompare(policy, known)
}

func toCompare(policy *rules.Policy, known *lineage.Lineage) (maskRevision int) {
	if known.LacksStatements && policy.Masks() {
		return policy.MaskRevision
	}
	return 0
}

// retrace has the archive read again, if values are to be looked for that have not been so far.
func (r *recorder) retrace() error {
	b, wanted := &r.bookmark, toCompare(r.policy, r.learner.Lineage)
	if b.Compared == wanted {
		return nil
	}
	b.Compared, r.values = wanted, (&lineage.Values{})
	if wanted > 0 {
		b.Traced, b.TracedTo = false, r.History.Archive.State().Start()
	}
	r.compare()
	return r.Trail.DropHashes(math.MaxUint64)
}

// compare has the learner look for masked values from where it has come.
func (r *recorder) compare() {
	switch b := r.bookmark; {
	case b.Compared == 0:
		r.learner.Compare(nil, nil, b.Audited)
	case b.Traced:
		r.learner.Compare(r.values, r.masker, b.Audited)
	default:
		r.learner.Compare(r.values, r.masker, b.TracedTo)
	}
}

// beginTracing has the archive read for the lineage of a trail that was recorded without one.
func (r *recorder) beginTracing(isNew bool) {
	if b := &r.bookmark; isNew {
		b.Traced = true
	} else if !b.Traced && !b.beingTraced() {
		b.TracedTo = r.History.Archive.State().Start()
		// Its backfills went by logged times alone.
		ruleHistory, _ := r.Rules.WatchRules()
		if since := ruleHistory.Policy(r.Name, r.ID, r.History.Engine.SQL()).After(0).Since; !since.IsZero() {
			r.beginBackfill(since)
		}
	} else if b.Facts != len(r.learner.Entries) { // A crash came between their commit and the bookmark's.
		r.purgeFrom(trail.Place{})
	}
	r.learner.Read(r.History.Archive.State().Readings)
	// A trail that has recorded and traced those files has learned all that their DDL shows.
	if isNew || !r.bookmark.Traced || r.bookmark.Audited.Before(r.History.Archive.State().Trimmed.Last) {
		r.reader.TeachDropped(r.learner)
	}
}

func (r *recorder) loadLineage() error {
	view := r.Trail.View()
	defer view.Close()
	known, err := lineage.Load(view)
	if err != nil {
		return err
	}
	r.learner = known.NewLearner(r.History.Engine)
	r.values, err = lineage.LoadValues(view)
	return err
}

func (r *recorder) beginLearning(txn stream.Transaction) {
	if r.bookmark.Traced {
		r.learner.Begin(r.reader.Dictionary(txn.Begin), txn)
	}
}

// learn stores what a record shows with the record itself, so that no reader has one without the other.
func (r *recorder) learn(record *change.Record) error {
	if r.bookmark.Traced { // Otherwise the tracing will get here, in the log's order.
		r.learner.Learn(record)
	}
	return r.learner.Store(r.Trail)
}

// storeLineage has what is stored masked anew, from where a mask has widened.
func (r *recorder) storeLineage() error {
	r.bookmark.Facts = len(r.learner.Entries)
	if r.masker != nil {
		if from := r.masker.Widened(); from != trail.End {
			r.purgeFrom(from)
		}
		if err := r.retrace(); err != nil {
			return err
		}
	}
	if err := r.learner.Store(r.Trail); err != nil {
		return err
	}
	return r.values.Store(r.Trail)
}

func (r *recorder) purgeFrom(from trail.Place) {
	b, cursor := &r.bookmark, trail.Cursor(from[:])
	b.StaleAlerts = true
	if b.Purge == nil || bytes.Compare(cursor, *b.Purge) < 0 {
		b.Purge = &cursor
	}
}

// trace does a slice of learning the lineage of what has been recorded.
func (r *recorder) trace(ctx context.Context) error {
	b := &r.bookmark
	txns, err := r.History.Queue.Transactions(b.TracedTo, 2*history.TransactionsPerRead) // It must gain on recordNew.
	if err != nil {
		return err
	}
	for _, txn := range txns {
		if b.Audited.Before(txn.End()) {
			break
		}
		if can, err := r.canRead(ctx, txn, true); !can {
			return err
		}
		if err := r.reader.Teach(ctx, r.learner, txn); err != nil {
			return err
		}
		b.TracedTo = txn.End()
	}
	if len(txns) > 0 && b.TracedTo == txns[len(txns)-1].End() && b.TracedTo.Before(b.Audited) {
		return nil
	}
	b.Traced, b.TracedTo = true, stream.Position{}
	if r.policy.Masks() {
		r.purgeFrom(trail.Place{})
	}
	return nil
}

func (r *recorder) maskAlerts() error {
	return r.Trail.ReviseAlerts(func(body []byte) ([]byte, error) { return alert.Mask(body, r.masker) })
}
