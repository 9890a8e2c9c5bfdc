package recorder

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/alert"
	"github.com/afterimage-db/afterimage/internal/audit/history"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// awaitName is how long a transaction is held for the facts that name its account. After that it is recorded twice.
const awaitName = time.Second

// factWait is the state of waiting for facts.
type factWait struct {
	// released is how far nothing is held any longer. At the deadline it moves on to next.
	released, next stream.Position
	deadline       time.Time
	// holding says that the next transaction is waiting.
	holding bool
}

// holds reports whether a transaction that is not settled is to wait. The newest one ends at last.
func (p *factWait) holds(txn stream.Transaction, last stream.Position) bool {
	if !p.deadline.IsZero() && (p.next.Before(txn.End()) || time.Now().After(p.deadline)) {
		p.released, p.deadline = p.next, time.Time{}
	}
	held := p.released.Before(txn.End())
	if held && p.deadline.IsZero() {
		p.next, p.deadline = last, time.Now().Add(awaitName)
	}
	return held
}

func (p *factWait) over() <-chan time.Time {
	if left := time.Until(p.deadline); p.holding || left > -awaitName {
		return time.After(max(left, awaitName/100))
	}
	return nil
}

func (r *recorder) recordNote(note archive.Note) error {
	r.Trail.Begin(trail.NoteKey(PlaceOf(note.At), r.bookmark.Notes))
	if err := r.Trail.Add(NoteRecord(note)); err != nil {
		return err
	}
	if err := r.Trail.End(nil); err != nil {
		return err
	}
	if err := r.alertOfNote(note); err != nil {
		return err
	}
	r.bookmark.Notes++
	return nil
}

// recordNew records notes, and transactions that follow the bookmark.
func (r *recorder) recordNew(
	ctx context.Context, txns []stream.Transaction, state archive.State, connected bool,
) (did bool, err error) {
	did = r.bookmark.Notes < state.NoteCount()
	if err := r.History.Archive.EachNote(state, r.bookmark.Notes, r.recordNote); err != nil {
		return false, err
	}
	settled, _ := r.History.Facts.Watch()
	progress, _ := r.History.Queue.Watch()
	for _, txn := range txns {
		isSettled := !settled.Before(txn.End())
		r.factWait.holding = !isSettled && connected && r.factWait.holds(txn, progress.Last)
		if r.factWait.holding || r.Trail.Full() {
			return did, nil
		}
		final := isSettled && r.bookmark.Final == r.bookmark.Audited
		r.Trail.Begin(transactionKey(txn))
		if err := r.write(ctx, txn, final); err != nil {
			return false, err
		}
		r.recorded++
		did, r.bookmark.Audited = true, txn.End()
		if final {
			r.bookmark.Final = txn.End()
		}
	}
	if len(txns) == 0 {
		r.factWait.deadline, r.factWait.holding = time.Time{}, false
	}
	return did, nil
}

// finalize records anew what was recorded before its facts had come, or under rules that had just been replaced.
func (r *recorder) finalize(ctx context.Context) (did bool, err error) {
	if r.bookmark.Final == r.bookmark.Audited {
		return false, nil
	}
	settled, _ := r.History.Facts.Watch()
	// It must gain on recordNew.
	txns, err := r.History.Queue.Transactions(r.bookmark.Final, 2*history.TransactionsPerRead)
	for _, txn := range txns {
		if err != nil || settled.Before(txn.End()) || r.bookmark.Audited.Before(txn.End()) {
			break
		}
		err = r.rewrite(ctx, txn, true)
		if err == nil && r.Trail.Full() {
			err = r.commit()
		}
		did, r.bookmark.Final = true, txn.End()
	}
	r.expiryKnown = r.expiryKnown && !did
	return did, err
}

func (r *recorder) rewrite(ctx context.Context, txn stream.Transaction, alerts bool) error {
	if err := r.Trail.Replace(transactionKey(txn)); err != nil {
		return err
	}
	return r.write(ctx, txn, alerts)
}

// write fills the group that has been begun with what the rules want of a transaction.
func (r *recorder) write(ctx context.Context, txn stream.Transaction, alerts bool) error {
	at, now, number, counted := PlaceOf(txn.Begin), time.Now(), 0, tallies{}
	r.beginLearning(txn)
	gaps, err := r.reader.Records(ctx, txn, func(record change.Record) error {
		if err := r.learn(&record); err != nil {
			return err
		}
		kept := r.policy.Keeps(&record, at, now)
		number++
		if !kept && (!alerts || len(r.receivers) == 0) {
			return nil
		}
		r.masker.Mask(&record)
		if kept {
			r.noteKept(record.ReadAt)
			if err := r.Trail.Add(record); err != nil {
				return err
			}
		}
		if alerts {
			return r.queueAlerts(record, at, number, counted)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := r.queueTallies(counted, at); err != nil {
		return err
	}
	if len(gaps) == 0 {
		return r.Trail.End(nil)
	}
	note := reminder{Transaction: txn}
	for _, gap := range gaps {
		r.want(gap)
		note.Tables = append(note.Tables, gap.Name)
	}
	encoded, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return r.Trail.End(encoded)
}

// tallies has the one alert for a transaction, by receiver.
type tallies map[string]*alert.Tally

func (r *recorder) queueAlerts(record change.Record, at trail.Place, number int, counted tallies) error {
	record.Source = r.Name
	for _, receiver := range r.receivers {
		sending, counting := r.policy.Alerting(receiver, &record, at)
		if len(counting) > 0 {
			if counted[receiver] == nil {
				counted[receiver] = &alert.Tally{}
			}
			counted[receiver].Add(&record, counting)
		}
		if len(sending) == 0 {
			continue
		}
		body, err := alert.Compose(record, sending, stream.PositionOfKey(at).Epoch, number)
		if err != nil {
			return err
		}
		if err := r.Trail.AddAlert(receiver, number, body); err != nil {
			return err
		}
	}
	return nil
}

// queueTallies puts each after the alerts for the transaction's single changes.
func (r *recorder) queueTallies(counted tallies, at trail.Place) error {
	for receiver, tally := range counted {
		body, err := tally.Compose(r.Name, stream.PositionOfKey(at).Epoch)
		if err != nil {
			return err
		}
		if err := r.Trail.AddAlert(receiver, math.MaxInt, body); err != nil {
			return err
		}
	}
	return nil
}

// alertOfNote sends a note that asks for it to every receiver. It takes its turn where the trail is, and not where the
// log was, as a receiver's progress is one key.
func (r *recorder) alertOfNote(note archive.Note) error {
	if !note.Alert {
		return nil
	}
	record := NoteRecord(note)
	record.Source = r.Name
	body, err := alert.ComposeNote(record, r.bookmark.Notes)
	key := trail.NoteKey(PlaceOf(r.bookmark.Final), r.bookmark.Notes)
	for i := 0; i < len(r.receivers) && err == nil; i++ {
		err = r.Trail.AddAlertAt(r.receivers[i], key, 0, body)
	}
	return err
}

// NoteRecord returns a note as the trail has it.
func NoteRecord(note archive.Note) change.Record {
	return change.Record{Position: note.At.Short(), Epoch: note.At.Epoch, Time: note.Time.Truncate(time.Microsecond),
		Op: change.Admin, Note: note.Text, Actor: note.By.OrNobody()}
}

func transactionKey(txn stream.Transaction) trail.Key {
	return trail.TransactionKey(PlaceOf(txn.Begin))
}
