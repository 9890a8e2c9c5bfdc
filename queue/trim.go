package queue

import (
	"maps"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Needed returns the first byte that a consumer at a position has yet to read. For an XA
// transaction that is where it was prepared.
func (q *Queue) Needed(after stream.Position) (stream.Position, error) {
	needed := q.progress.Get().Committed
	lower := func(to stream.Position) {
		if to.Before(needed) {
			needed = to
		}
	}
	for _, prepared := range q.prepared.Get() {
		lower(prepared.Begin)
	}
	next, err := q.Transactions(after, 1)
	for ; err == nil && len(next) > 0; next, err = q.entries(preparedPrefix, after, entriesPerCommit) {
		for _, txn := range next {
			lower(txn.Changes().Begin)
			after = txn.End()
		}
	}
	return needed, err
}

// Prepared returns the XA transactions that await their second phase, by id.
func (q *Queue) Prepared() map[string]stream.Transaction {
	return maps.Clone(q.prepared.Get())
}

// Sync makes the queue durable, as it must be before the archive drops what it was read from.
func (q *Queue) Sync() error { return q.store.Use((*disk.Store).Sync) }

// Trim forgets the transactions before a position. It keeps the list of definitions, for their times.
func (q *Queue) Trim(before stream.Position) error {
	return q.store.Use(func(store *disk.Store) error {
		for _, prefix := range []byte{transactionPrefix, preparedPrefix, statementsPrefix} {
			if err := store.DeleteRange([]byte{prefix}, before.AppendKey([]byte{prefix})); err != nil {
				return err
			}
		}
		return nil
	})
}
