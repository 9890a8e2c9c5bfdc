package failover

import "time"

// knockAfter is how long a source may go unheard before the mirror calls its port. Its agent reports twice as often.
const knockAfter = time.Second

// lossWatch tells when a source is lost. It has no socket or clock.
//
// Invariant: silence alone is no loss. So neither a dead agent nor a mirror that has been stalled makes one.
type lossWatch struct {
	// seen is the last sign of life.
	seen time.Time
	// unanswered counts the knocks since then.
	unanswered int
}

// sees takes a sign of life, and reports whether that ends a run of unanswered knocks.
func (w *lossWatch) sees(at time.Time) (back bool) {
	if !at.After(w.seen) {
		return false
	}
	back = w.unanswered > 0
	w.seen, w.unanswered = at, 0
	return back
}

func (w *lossWatch) wantsKnock(now time.Time) bool { return now.Sub(w.seen) >= knockAfter }

// lost takes a knock that has had no answer. One may have failed only because the mirror was stalled during it.
func (w *lossWatch) lost(now time.Time, grace time.Duration) bool {
	w.unanswered++
	return w.unanswered >= 2 && now.Sub(w.seen) >= grace
}
