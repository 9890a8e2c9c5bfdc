package undosql

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
)

// follower reads the log from the first wanted change to the end.
type follower struct {
	*Plan
	undo.Past
	ctx    context.Context
	source asof.Source
	rows   *rowStates
	claims *claims
	// held is what the source has at the end, apart from rows.
	held *inventory.Inventory
	// covered says that a snapshot leads to the changes.
	covered bool
	// reached says that a cascade has gone to a table of the plan whose rows were not at hand.
	reached bool
	// cause is the logged change whose cascades are coming in, and derived counts those.
	cause   place
	derived uint32
	// unadopted counts down needs.adopted.
	unadopted map[change.TableName]int
}

// Follow implements undo.Plan.
func (p *Plan) Follow(ctx context.Context, history undo.Past) error {
	if p.needs.first.IsZero() {
		return nil
	}
	f := &follower{Plan: p, Past: history, ctx: ctx}
	state, err := f.read()
	if err != nil {
		return err
	}
	defer state.Close()
	for _, next := range []func(*past.State) error{f.warnOfUnadopted, f.learnTriggers, f.write, f.warnOfLaterDDL} {
		if err := next(state); err != nil {
			return p.refusal(err)
		}
	}
	f.holdTriggers()
	return p.store.Err()
}

// read begins at a snapshot only if it has to, as that may be much older than the changes.
func (f *follower) read() (state *past.State, err error) {
	if f.source, err = f.Open(f.needs.first); err != nil {
		return nil, err
	}
	f.covered = f.source.Snapshot != nil && !f.needs.first.Before(f.source.From)
	if !f.covered && (f.source.Snapshot == nil || f.needs.last.Before(f.source.From)) {
		f.warnOfNoSnapshot(f.end)
		if f.source.Snapshot != nil {
			f.source.Snapshot, f.source.From = nil, f.needs.first
		}
		return f.fold()
	}
	f.warnOfNoSnapshot(f.source.From)
	if f.needs.last.IsZero() && !f.needs.keyless {
		whole := f.source
		f.source.Snapshot = nil // Its rows are not read, and nor is the log before the first change.
		state, err = f.fold()
		if err != nil || !f.reached {
			return state, err
		}
		if err := state.Close(); err != nil {
			return nil, err
		}
		f.source = whole
	}
	return f.fold()
}

const noSnapshot = "no snapshot leads to that change; `afterimage snapshot create` covers later ones"

// warnOfNoSnapshot is for the changes before a position.
func (f *follower) warnOfNoSnapshot(from stream.Position) {
	for _, c := range f.needs.cascades {
		if c.first.Before(from) {
			f.warnOfCascade(c.parent, c.child, noSnapshot)
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(f.needs.destructions), stream.Position.Compare) {
		if !from.Before(at) {
			f.warnOfLoss(f.needs.destructions[at], noSnapshot)
		}
	}
}

func (f *follower) warnOfCascade(parent, child change.TableName, why string) {
	f.warnings.add(undo.Cascades, fmt.Sprintf("changes to %s may have cascaded, unlogged, to %s, "+
		"and what a cascade deleted or set to NULL is not restored (%s)", parent, child, why))
}

func (f *follower) fold() (*past.State, error) {
	f.rows, f.unadopted = newRowStates(f.store), maps.Clone(f.needs.adopted)
	f.claims = newClaims(f.store, f.needs.references)
	request := past.Request{
		Until: f.Until, Salvage: map[stream.Position]bool{},
		Observer: past.Observer{
			From: f.needs.first, Watches: map[change.TableName]bool{}, Changed: f.changed, Unseen: f.unseen,
			Truncated: f.truncated,
		},
	}
	for _, t := range f.sorted {
		request.Observer.Watches[t.name] = true
		request.Tables = append(request.Tables, past.Want{Name: t.name, At: f.Until, Rows: f.source.Snapshot != nil})
	}
	for parent := range f.needs.references {
		request.Observer.Watches[parent] = true
	}
	if f.source.Snapshot != nil {
		for _, want := range f.needs.rows {
			request.Observer.Watches[want.Name], request.Tables = true, append(request.Tables, want)
		}
		for at := range f.needs.destructions {
			request.Salvage[at] = true
		}
	}
	return past.Fold(f.ctx, f.source, request)
}

func placeOf(c *past.Change) place { return place{c.Transaction.End(), c.Event, c.Row} }

// wanted returns the entry of a logged change, or nil.
func (f *follower) wanted(c *past.Change) *entry {
	if in := f.entries.Get(placeOf(c).key(loggedRow)); in != nil {
		return f.readEntry(in)
	}
	return nil
}

func (f *follower) unseen(cause *past.Change, child change.TableName, why *asof.Inexact) {
	f.reached = true
	if e := f.wanted(cause); e != nil && e.is(needsChildren) && f.source.Snapshot != nil {
		why = cmp.Or(why, &asof.Inexact{At: "that point", Cause: "its rows are not known"})
		f.warnOfCascade(cause.Name, child, why.Error())
	}
}

func (f *follower) truncated(txn stream.Transaction, name change.TableName) {
	_, wanted := f.needs.destructions[txn.End()]
	if t := f.tables[name]; t != nil && (!wanted || f.source.Snapshot == nil) {
		f.rows.truncations[t.number] = append(f.rows.truncations[t.number], placeAndTime(txn, f.source.Spell))
	}
}

func (f *follower) changed(c *past.Change) error {
	cause, parent := f.wanted(cmp.Or(c.Cause, c)), f.adopter(c)
	switch {
	case parent != nil && (cause == nil || cause.is(adopted)):
		return f.refusal(f.adopt(c, parent))
	case cause == nil:
		f.claims.noteParent(c)
		if t := f.tables[c.Name]; t != nil {
			f.rows.noteOther(f.shapeOf(t, c.Definition), c, f.source.Spell)
			f.claims.noteOther(f.shapeOf(t, c.Definition), c)
		}
	case c.Cause == nil:
		f.noteWanted(cause)
	case cause.is(needsChildren) && !c.Follows:
		return f.refusal(f.derive(c, cause))
	}
	return nil
}

func (f *follower) noteWanted(e *entry) {
	f.rows.noteWanted(e)
	f.claims.noteWanted(e)
}

// childOf returns the entry for what a foreign key did for a wanted change, or nil if that cannot be reversed.
func (f *follower) childOf(c *past.Change, cause *entry) (*entry, error) {
	if f.omits(c.Name, c.Definition, c.Before, c.Transaction.Begin) {
		return nil, nil
	}
	parent := cause.shape.table.name
	op, count := change.Delete, len(c.Definition.Columns)
	e := entry{before: c.Before[:count], flags: cause.flags & attributed}
	if c.After != nil {
		op, e.after = change.Update, c.After[:count]
	}
	e.about = fmt.Sprintf("the %s on %s by a foreign key, in %s", op, c.Name, cause.about)
	if masked := maskedIn(f.Masks, c.Definition, c.Name); !f.reveal(c.Name, masked) {
		return nil, &Refusal{what: e.about, cause: masks(masked), remedy: askAnAdmin}
	}
	e.shape = f.enter(c.Name, c.Transaction, c.Definition)
	if f.admit(&e, c.Transaction) == nil {
		return &e, nil
	}
	f.warnOfCascade(parent, c.Name, "not every value of its rows is known, or means the same today")
	return nil, nil
}

// derive adds such a change that the log lacks.
func (f *follower) derive(c *past.Change, cause *entry) error {
	e, err := f.childOf(c, cause)
	if e == nil {
		return err
	}
	if at := placeOf(c); at != f.cause {
		f.cause, f.derived = at, markBefore
		// Rows that went together may refer to each other in any way, so they come back with the keys off.
		if cause.after == nil {
			cause.set(inCascade, true)
			f.keep(at, markBefore, entry{mark: endOfCascade})
			f.keep(at, loggedRow, *cause)
			f.keep(at, markAfter, entry{mark: startOfCascade, flags: keysWereOff})
		}
	}
	f.derived++
	e.set(inCascade, cause.after == nil)
	f.keep(f.cause, f.derived, *e)
	f.noteWanted(e)
	return nil
}

// write judges each entry by what has become of its row, and then writes the steps.
func (f *follower) write(state *past.State) error {
	trial := f.tryAll()
	f.conflicts, f.undone = trial.conflicts, trial.undone
	if err := f.restoreAll(state, trial); err != nil {
		return err
	}
	pending := slices.Clone(f.restorations)
	restoreBefore := func(key []byte) {
		for len(pending) > 0 {
			last := pending[len(pending)-1]
			if key != nil && bytes.Compare(key, last.at.AppendKey(nil)) < 0 {
				return
			}
			for _, s := range slices.Backward(last.fill) {
				f.steps.push(s)
			}
			pending = pending[:len(pending)-1]
		}
	}
	for key, value := range f.entries.Each(nil) {
		restoreBefore(key)
		v, why := trial.verdictOn(key)
		if v == reverseIt || v == keepStamps || v == conflicting && !f.SkipConflicts {
			if err := cmp.Or(f.reverse(f.readEntry(pack.NewReader(value)), v), context.Cause(f.ctx)); err != nil {
				return err
			}
		}
		if v == conflicting {
			f.steps.push(step{Kind: remark, About: undo.Mark(f.SkipConflicts) + why})
		}
	}
	restoreBefore(nil)
	return f.checkTwins(state)
}
