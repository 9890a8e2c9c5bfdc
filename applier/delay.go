package applier

import (
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/binlog"
)

// arrivals remembers by when the queue had reached which position. A commit cannot
// be later than its arrival, whatever time SET TIMESTAMP has put in the log.
type arrivals []arrival

type arrival struct {
	upTo binlog.Position
	by   time.Time
}

// note records the queue's end. Times are rounded up by a share of the delay, which bounds the list.
func (a *arrivals) note(end binlog.Position, now time.Time, delay time.Duration) {
	const steps = 1000
	list := *a
	// Of those that have waited long enough, the newest speaks for all.
	for len(list) > 1 && now.Sub(list[1].by) > delay {
		list = list[1:]
	}
	switch last := len(list) - 1; {
	case last >= 0 && !list[last].upTo.Before(end):
	case last >= 0 && now.Before(list[last].by):
		list[last].upTo = end
	default:
		list = append(list, arrival{upTo: end, by: now.Add(delay / steps)})
	}
	*a = list
}

// committed returns a time no earlier than txn's commit, unless the log has been backdated.
func (a arrivals) committed(txn binlog.Transaction) time.Time {
	logged := txn.Time
	if logged.Nanosecond() == 0 {
		logged = logged.Add(time.Second) // Only whole seconds were logged.
	}
	i, _ := slices.BinarySearchFunc(a, txn.End(), func(x arrival, at binlog.Position) int { return x.upTo.Compare(at) })
	if i < len(a) && a[i].by.Before(logged) {
		return a[i].by
	}
	return logged
}

// due returns those of the waiting transactions that the delay no longer holds back.
func (s *session) due(waiting []binlog.Transaction) []binlog.Transaction {
	if s.Delay == 0 {
		return waiting
	}
	progress, _ := s.Queue.Watch()
	now := time.Now()
	s.arrivals.note(progress.Last, now, s.Delay)
	var heldUntil time.Time
	for i, txn := range waiting {
		// What was begun must be finished.
		if at := s.arrivals.committed(txn).Add(s.Delay); at.After(now) && (i > 0 || s.checkpoint.Intent == nil) {
			waiting, heldUntil = waiting[:i], at
			break
		}
	}
	if !heldUntil.Equal(s.Status.Get().HeldUntil) {
		s.Status.Update(func(status *Status) { status.HeldUntil = heldUntil })
	}
	return waiting
}
