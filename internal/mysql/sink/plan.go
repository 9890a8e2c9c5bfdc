package sink

import (
	"context"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
	"github.com/afterimage-db/afterimage/internal/mysql/rowmerge"
)

const (
	// netEventBytes caps an event that is merged, and one that is made of the rows of others.
	netEventBytes = 256 << 10
	// planBytes is the memory of one plan, beyond which further tables go in order.
	planBytes = 48 << 20
)

// plan says how the rows of some transactions that have nothing else get to the standby. Of the tables in nets it
// sends only the net effect, with foreign keys off: the source has checked those, and nothing cascades. The player
// sends the rest, in order.
type plan struct {
	nets []*tableRows
	// merged has the same by folded name, and inOrder all other tables that may change.
	merged  map[change.TableName]*tableRows
	inOrder map[change.TableName]bool
	// rest says that the player has something to do. With unchecked, it too leaves foreign keys alone, whose other
	// ends are then out of step.
	rest, unchecked bool
	memory          int
	inOrderBytes    int64
}

// tableRows is what the transactions do to one table.
type tableRows struct {
	*mergeTable
	relative *relative
	changes  []rowsEvent
	bytes    int64
	// unfit says that some event cannot be merged.
	unfit bool
	// deletes and updates say that it has such events with foreign keys on.
	deletes, updates bool
	// header is that of its last event, and flags has those of all.
	header binlog.Header
	flags  uint16

	net         *rowmerge.Net
	early, late *rowmerge.Changes
}

type rowsEvent struct {
	kind   rowimage.Kind
	images []byte
}

// planner reads transactions ahead of the player.
type planner struct {
	*target
	tables *mergeTables
	keys   *keys
	own    *ownObjects
}

func onlyRows(txn stream.Transaction) bool {
	return !txn.Holds.Any(stream.HoldsStatements | stream.HoldsRollbackTo)
}

// plan takes transactions that have onlyRows, and holds all of those in memory. The foreign keys must have been loaded.
func (p *planner) plan(ctx context.Context, txns []stream.Transaction) (*plan, error) {
	found := &gathering{planner: p, byTable: map[*mergeTable]*tableRows{}}
	p.tables.renew(p.keys.digest)
	if err := p.selection.remote.load(ctx, p.target); err != nil {
		return nil, err
	}
	for _, txn := range txns {
		if err := p.reader.Walk(txn.Changes(), found.add); err != nil {
			return nil, err
		}
	}
	for _, table := range found.tables {
		if err := p.tables.ask(ctx, table.mergeTable, table.relative); err != nil {
			return nil, err
		}
		if found.memory < planBytes {
			found.memory += table.merge()
		}
	}
	planned := newPlan(found.tables, found.others, len(p.keys.related) > 0)
	planned.memory = found.memory
	return planned, nil
}

func (t *tableRows) merge() (memory int) {
	if t.unfit || t.rule == nil {
		return 0
	}
	net := rowmerge.New(t.rule, int(t.bytes))
	if slices.ContainsFunc(t.changes, func(e rowsEvent) bool { return !net.Add(e.kind, e.images) }) {
		return 0
	}
	t.net = net
	return net.Memory()
}

func (t *tableRows) mayCascade() bool {
	return t.relative != nil && (t.deletes && t.relative.deletesCascade ||
		t.updates && len(t.relative.updatesCascade) > 0 && (t.net == nil || t.net.Cascades))
}

func newPlan(tables []*tableRows, others, anyForeignKeys bool) *plan {
	p := &plan{merged: map[change.TableName]*tableRows{}, inOrder: map[change.TableName]bool{}, rest: others}
	seen := map[change.TableName]bool{}
	for _, table := range tables { // A table has two maps if the source's settings have changed.
		if table.net == nil || seen[table.folded] {
			p.inOrder[table.folded] = true
		}
		seen[table.folded] = true
	}
	// A cascade needs foreign keys on, and so its whole family in order. The server reads that setting once for each
	// statement, so the other tables that go in order then keep theirs too.
	cascades := slices.ContainsFunc(tables, (*tableRows).mayCascade)
	families := map[*family]bool{}
	for _, table := range tables {
		if cascades && table.relative != nil && (p.inOrder[table.folded] || table.mayCascade()) {
			families[table.relative.family] = true
		}
	}
	for family := range families {
		for _, name := range family.tables {
			p.inOrder[name] = true
		}
	}
	for _, table := range tables {
		if !p.inOrder[table.folded] {
			p.nets, p.merged[table.folded] = append(p.nets, table), table
		} else {
			p.inOrderBytes += table.bytes
		}
	}
	p.rest, p.unchecked = p.rest || len(p.inOrder) > 0, anyForeignKeys && !cascades
	return p
}

// split says which rows can be written before the plans ahead have committed.
func (p *plan) split(ahead []*plan, wary bool) {
	for _, table := range p.nets {
		before := rowmerge.Ahead{Wary: wary}
		for _, other := range ahead {
			theirs := other.merged[table.folded]
			if theirs != nil && theirs.mergeTable == table.mergeTable {
				before.Nets = append(before.Nets, theirs.net)
			} else if theirs != nil || other.inOrder[table.folded] {
				before.Unknown = true
			}
		}
		table.early, table.late = table.net.Split(before)
	}
}

// sizes counts the bytes of rows that are written early, and of those that wait their turn.
func (p *plan) sizes() (early, late int64) {
	late = p.inOrderBytes
	for _, table := range p.nets {
		early, late = early+table.early.Size(), late+table.late.Size()
	}
	return early, late
}

// relyOn has the open transaction's recheck cover what the plan takes for granted.
func (p *plan) relyOn(recheck *recheck) {
	for _, table := range p.nets {
		recheck.rely(table.watched)
	}
	recheck.keysRelied = recheck.keysRelied || p.unchecked
}
