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
	// cascades are those that wanted changes may have had, each with the first such change.
	cascades []cascade
	// last is where the last transaction begins whose effects the log lacks.
	last stream.Position
	// destructions are the wanted DDL that may have destroyed data, by the ends of their transactions.
	destructions map[stream.Position]change.Record
	// adopted counts the logged rows that are reversed only as the children of wanted ones.
	adopted map[change.TableName]int
	// references are the foreign keys of the rows that may come back, by their parents.
	references map[change.TableName][]engine.ForeignKey
	keyless    bool
}

type cascade struct {
	parent, child change.TableName
	first         stream.Position
}

func newNeeds() needs {
	return needs{
		rows: map[past.Want]past.Want{}, destructions: map[stream.Position]change.Record{},
		adopted: map[change.TableName]int{}, references: map[change.TableName][]engine.ForeignKey{},
	}
}

// refer takes a definition, which may be nil.
func (n *needs) refer(t *engine.Table) {
	for i := 0; t != nil && i < len(t.ForeignKeys); i++ {
		key := t.ForeignKeys[i]
		same := func(other engine.ForeignKey) bool { return slices.Equal(other.ParentColumns, key.ParentColumns) }
		if !slices.ContainsFunc(n.references[key.Parent], same) {
			n.references[key.Parent] = append(n.references[key.Parent], key)
		}
	}
}

func (n *needs) salvage(txn stream.Transaction, r change.Record, present engine.Dictionary) {
	for _, name := range r.Tables {
		n.refer(present.Describe(name, txn.Begin).Table)
	}
	n.first, n.last = cmp.Or(n.first, txn.Begin), txn.Begin
	n.destructions[txn.End()] = r
}

func (n *needs) add(txn stream.Transaction, r change.Record, e *entry, present engine.Dictionary) {
	n.first, n.keyless = cmp.Or(n.first, txn.Begin), n.keyless || e.shape.identity == nil
	if !e.is(needsChildren) {
		return
	}
	n.last = txn.Begin
	for _, child := range r.Cascades {
		version := past.Want{Name: child, At: present.Describe(child, txn.Begin).Since}
		n.refer(present.Describe(child, txn.Begin).Table)
		n.rows[version] = past.Want{Name: child, At: txn.Begin, Rows: true}
		same := func(c cascade) bool { return c.parent == tableOf(r) && c.child == child }
		if !slices.ContainsFunc(n.cascades, same) {
			n.cascades = append(n.cascades, cascade{tableOf(r), child, txn.Begin})
		}
	}
}
