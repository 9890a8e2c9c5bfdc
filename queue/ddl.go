package queue

import (
	"cmp"
	"errors"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

const definitionsPerRead = 256

// EachDDL visits the Definitions that end after one position and no later than another, each with its DDL of every
// kind. A restart of the source has one statement that says so.
//
// Only the first to ask has a transaction read from the archive. The queue then keeps its DDL, since each start needs
// all of that, and old files may be far away. The trail asks before it passes a file.
func (q *Queue) EachDDL(
	after, upTo stream.Position, read func(stream.Transaction) ([]engine.Statement, error),
	visit func(stream.Transaction, []engine.Statement) error,
) error {
	for {
		txns, err := q.Definitions(after, definitionsPerRead)
		if err != nil || len(txns) == 0 {
			return err
		}
		kept, err := q.keptDDL(txns)
		if err != nil {
			return err
		}
		for _, txn := range txns {
			if after = txn.End(); upTo.Before(after) {
				return nil
			}
			statements, known := kept[keyOf(after)]
			if !known {
				if statements, err = q.readDDL(txn, read); err != nil {
					return err
				}
			}
			if err := visit(txn, statements); err != nil {
				return err
			}
		}
		if len(txns) < definitionsPerRead {
			return nil
		}
	}
}

func keyOf(end stream.Position) string { return string(end.AppendKey([]byte{statementsPrefix})) }

func (q *Queue) keptDDL(txns []stream.Transaction) (kept map[string][]engine.Statement, err error) {
	err = q.store.Use(func(store *disk.Store) error {
		entries, err := store.Range([]byte(keyOf(txns[0].End())), []byte(keyOf(txns[len(txns)-1].End())+"\x00"))
		if err != nil {
			return err
		}
		kept = make(map[string][]engine.Statement, len(txns))
		for more := entries.First(); more && err == nil; more = entries.Next() {
			in := pack.NewReader(entries.Value())
			if kept[string(entries.Key())] = archive.ReadStatements(in); in.Failed() {
				err = store.Damaged(errors.New("the DDL of an entry is malformed"))
			}
		}
		return cmp.Or(entries.Close(), err)
	})
	return kept, err
}

func (q *Queue) readDDL(
	txn stream.Transaction, read func(stream.Transaction) ([]engine.Statement, error),
) ([]engine.Statement, error) {
	if txn.Ending == stream.Restarted {
		return []engine.Statement{{At: txn.End(), Restart: true}}, nil
	}
	statements, err := read(txn)
	if err != nil {
		return nil, err
	}
	return statements, q.store.Use(func(store *disk.Store) error {
		return store.Set([]byte(keyOf(txn.End())), archive.AppendStatements(nil, statements))
	})
}
