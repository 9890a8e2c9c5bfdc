package undosql

import (
	"cmp"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
)

// needs is what the wanted changes ask of the snapshot and of the rest of the log.
type needs struct {
	// first is where the first wanted transaction begins.
	first stream.Position
	// rows has the tables whose rows must be known, by the start of their definitions.
	rows map[past.Want]past.Want
	// children has, for a table, those that its wanted changes may have cascaded to.
	children map[change.TableName][]change.TableName
	// destructions are the wanted DDL that may have destroyed data, by the ends of their transactions.
	destructions map[stream.Position]change.Record
	keyless      bool
}

func newNeeds() needs {
	return needs{
		rows: map[past.Want]past.Want{}, children: map[change.TableName][]change.TableName{},
		destructions: map[stream.Position]change.Record{},
	}
}

func (n *needs) salvage(txn stream.Transaction, r change.Record) {
	n.first = cmp.Or(n.first, txn.Begin)
	n.destructions[txn.End()] = r
}

func (n *needs) add(txn stream.Transaction, r change.Record, e *entry, present engine.Dictionary) {
	n.first, n.keyless = cmp.Or(n.first, txn.Begin), n.keyless || e.shape.identity == nil
	if !e.is(needsChildren) {
		return
	}
	for _, child := range r.Cascades {
		version := past.Want{Name: child, At: present.Describe(child, txn.Begin).Since}
		n.rows[version] = past.Want{Name: child, At: txn.Begin, Rows: true}
		if !slices.Contains(n.children[tableOf(r)], child) {
			n.children[tableOf(r)] = append(n.children[tableOf(r)], child)
		}
	}
}
