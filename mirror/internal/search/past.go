package search

import (
	"context"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/snapshot"
)

// past opens a source's snapshots and log for one request, which holds off retention. The caller must close it.
type past struct {
	ctx    context.Context
	source *source.Source
	state  archive.State
	// until is the position whose past it is: what a fork before that has left out is not part of it.
	until     stream.Position
	snapshots []*snapshot.Reader
}

func newPast(ctx context.Context, s *source.Source, until stream.Position) *past {
	return &past{ctx: ctx, source: s, state: s.Archive.State(), until: until}
}

func (p *past) close() {
	for _, reader := range p.snapshots {
		reader.Close()
	}
}

// breaks are the epochs that begin after one position, and no later than its own.
func (p *past) breaks(after stream.Position) []archive.Begin {
	last := min(int(p.until.Epoch), len(p.state.Epochs))
	return p.state.Epochs[min(int(after.Epoch), last):last]
}

// doubt says why the archive may not lead on from a snapshot, though it has no gap.
func (p *past) doubt(from stream.Position) *asof.Inexact {
	for _, begin := range p.breaks(from) {
		if begin.Presumed {
			return &asof.Inexact{At: p.source.Spell(begin.Ends), Cause: begin.Describe()}
		}
	}
	return nil
}

// by implements undo.Past.Open.
func (p *past) by(at stream.Position, tables engine.Dictionary) (opened asof.Source, err error) {
	usable := slices.DeleteFunc(slices.Clone(p.source.Snapshots.List()), func(info snapshot.Info) bool {
		return info.Damage != "" || !p.state.Leads(info.Position, p.until) || p.doubt(info.Position) != nil
	})
	for len(usable) > 1 && !at.Before(usable[1].Position) {
		usable = usable[1:]
	}
	if len(usable) > 0 && !source.Latest(at, p.until).Before(usable[0].Position) {
		opened, err = p.open(usable[0])
	} else {
		opened = p.log(p.state.Trimmed.Before)
	}
	opened.Dictionary = tables
	return opened, err
}

func (p *past) open(info snapshot.Info) (opened asof.Source, err error) {
	opened = p.log(info.Position)
	if opened.Snapshot, err = p.source.Snapshots.NewReader(info); err == nil {
		p.snapshots = append(p.snapshots, opened.Snapshot)
	}
	return opened, err
}

func (p *past) log(from stream.Position) asof.Source {
	horizon := p.source.Progress().Committed
	if int(p.until.Epoch) < len(p.state.Epochs) {
		horizon = p.state.Epochs[p.until.Epoch].Ends
	}
	return asof.Source{
		From: from, Horizon: horizon, Files: p.source.Queue, Spell: p.source.Spell,
		Readings: slices.DeleteFunc(slices.Clone(p.state.Readings), func(r engine.SchemaReading) bool {
			return p.abandoned(r.To)
		}),
		Transactions: p.kept(p.source.Queue.Transactions), Definitions: p.kept(p.source.Queue.Definitions),
		Unshipped: func(table change.TableName) *asof.Inexact { return p.unshipped(table, from) },
	}
}

func (p *past) abandoned(end stream.Position) bool {
	forksBefore := func(b archive.Begin) bool { return !b.Fork.IsZero() && b.Fork.Before(end) }
	return end.Epoch < p.until.Epoch && slices.ContainsFunc(p.breaks(end), forksBefore)
}

func (p *past) kept(list func(stream.Position, int) ([]stream.Transaction, error)) asof.Transactions {
	return func(after, upTo stream.Position, visit func(stream.Transaction) error) error {
		return source.EachOf(list, after, func(txn stream.Transaction) (bool, error) {
			switch {
			case upTo.Before(txn.End()), p.ctx.Err() != nil:
				return false, context.Cause(p.ctx)
			case p.abandoned(txn.End()):
				return true, nil
			}
			return true, visit(txn)
		})
	}
}

func (p *past) unshipped(table change.TableName, from stream.Position) *asof.Inexact {
	filters := p.state.Noted.Filters
	for i, note := range filters {
		if p.until.Before(note.At) || i+1 < len(filters) && filters[i+1].At.Before(from) {
			continue
		}
		scope, err := change.ParseScope(note.Filter.Include, note.Filter.Exclude)
		shipped := scope.Selection
		if slices.ContainsFunc(p.state.Readings, func(r engine.SchemaReading) bool { return r.LowerCaseNames != 0 }) {
			shipped = shipped.IgnoringCase()
		}
		if err != nil || !shipped.Keeps(table) {
			return &asof.Inexact{At: p.source.Spell(note.At),
				Cause: fmt.Sprintf("the agent began to leave out %s (%s)", table, note.Filter)}
		}
		for _, text := range note.Filter.Withhold {
			at, _ := stream.ParseTyped(text)
			at.Epoch = note.At.Epoch
			if !at.Before(from) && at.Before(p.until) {
				return &asof.Inexact{At: p.source.Spell(at), Cause: "the agent withheld a transaction"}
			}
		}
	}
	return nil
}
