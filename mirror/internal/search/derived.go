package search

import (
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/snapshot"
)

// deriving works out what foreign keys did to one row without the log.
type deriving struct {
	*question
	source *pipeline.Pipeline
	view   *trail.View
	filter trail.Filter
	table  change.TableName
	found  []derived
}

type derived struct {
	txn    stream.Transaction
	record change.Record
}

// withDerived adds such changes to a row's history.
func (q *question) withDerived(
	s *pipeline.Pipeline, view *trail.View, filter trail.Filter, history trail.Records,
) trail.Records {
	return func(yield func(change.Record, error) bool) {
		d := &deriving{question: q, source: s, view: view, filter: filter}
		pending, err := d.records()
		if err != nil {
			yield(change.Record{}, err)
			return
		}
		flush := func(due func(at stream.Position) bool) bool {
			for ; len(pending) > 0 && due(pending[0].txn.Begin); pending = pending[1:] {
				if !yield(pending[0].record, nil) {
					return false
				}
			}
			return true
		}
		for record, err := range history {
			at, _ := stream.ParseTyped(record.LongPosition())
			earlier := func(other stream.Position) bool { return other.Before(at) }
			if !flush(earlier) || !yield(record, err) || err != nil {
				return
			}
			if len(record.Cascades) > 0 && !flush(func(other stream.Position) bool { return other == at }) {
				return
			}
		}
		flush(func(stream.Position) bool { return true })
	}
}

func (d *deriving) records() ([]derived, error) {
	s := d.source.Source
	s.RetentionLock.RLock()
	defer s.RetentionLock.RUnlock()
	damaged := func(info snapshot.Info) bool { return info.Damage != "" }
	list := slices.DeleteFunc(slices.Clone(s.Snapshots.List()), damaged)
	for i, info := range list {
		var next *snapshot.Info
		if i+1 < len(list) {
			next = &list[i+1]
		}
		if err := d.between(info, next); err != nil {
			return nil, err
		}
	}
	if d.found == nil {
		return nil, nil
	}
	return d.finish()
}

// rows is the filter for the question's rows, whatever else it asks for.
func (d *deriving) rows(from snapshot.Info, next *snapshot.Info) (trail.Filter, error) {
	end := trail.End
	if next != nil {
		end = recorder.PlaceOf(next.Position)
	}
	filter, err := trail.Query{Tables: d.Tables, Keys: d.Keys}.Compile(time.Now(), d.source.Source.Engine.SQL())
	filter = filter.WithTypes(columnTypes(d.source.Recorder.Status.Get().Dictionary))
	return filter.Within(recorder.PlaceOf(from.Position), end), err
}

// between folds the log from one snapshot up to its last cascade before the next, unless the row has plainly not
// changed in that time.
func (d *deriving) between(from snapshot.Info, next *snapshot.Info) error {
	rows, err := d.rows(from, next)
	if err != nil {
		return err
	}
	var last trail.Place
	if err := d.view.Visit(d.ctx, rows.OnlyCascades(), func(hit trail.Hit) error {
		last = hit.Group.Place()
		return nil
	}); err != nil || last == (trail.Place{}) {
		return err
	}
	if d.table, err = tableNamed(d.ctx, d.source, d.Tables[0]); err != nil {
		return err
	}
	if next != nil && d.view.Visit(d.ctx, rows, func(trail.Hit) error { return trail.ErrEnough }) == nil {
		if before, known := d.rowsIn(from); known {
			if after, known := d.rowsIn(*next); known && after == before {
				return nil
			}
		}
	}
	txns, err := d.source.Source.Queue.Transactions(stream.PositionOfKey(last), 1)
	if err != nil || len(txns) == 0 || !d.source.Source.Archive.State().Leads(from.Position, txns[0].End()) {
		return err
	}
	err = d.fold(from, asof.Question{At: txns[0].End(), Derived: func(txn stream.Transaction, r change.Record) error {
		d.found = append(d.found, derived{txn, r})
		return nil
	}}, func(asof.Table) error { return nil })
	// Then the parent's own record, which says that it may have cascaded, is all that is known.
	if isUnanswerable(err) {
		return nil
	}
	return err
}

func isUnanswerable(err error) bool {
	_, inexact := errors.AsType[*asof.Inexact](err)
	return inexact || refusal.KindOf(err) != ""
}

func (d *deriving) fold(from snapshot.Info, question asof.Question, read func(asof.Table) error) error {
	past := newPast(d.ctx, d.source.Source, question.At)
	defer past.close()
	if doubt := past.doubt(from.Position); doubt != nil {
		return doubt
	}
	opened, err := past.open(from)
	if err != nil {
		return err
	}
	question.Table, question.Key = d.table, d.key()
	table, err := d.source.Source.Engine.TableAt(d.ctx, opened, question)
	if err != nil {
		return err
	}
	defer table.Close()
	return read(table)
}

// rowsIn returns a digest of the rows with the key in a snapshot.
func (d *deriving) rowsIn(info snapshot.Info) (digest string, known bool) {
	hash := sha256.New()
	err := d.fold(info, asof.Question{At: info.Position}, func(table asof.Table) error {
		return table.Each(d.ctx, func(row change.Row) error {
			_, err := hash.Write(row.AppendJSON(nil))
			return err
		})
	})
	return string(hash.Sum(nil)), err == nil
}

// finish gives the records what their transactions have, and holds them against the rules and the other filters.
func (d *deriving) finish() (kept []derived, err error) {
	s := d.source.Source
	masker, err := d.source.Recorder.ArchiveMasker(d.ctx).Current()
	if err != nil || maskedKey(masker, d.table, d.key()) != "" {
		return nil, err
	}
	reader := s.History().NewReader()
	defer reader.Close()
	policy, others := s.Policy(d.state.Profiles), d.filter.AnyRow()
	for _, one := range d.found {
		stamp, err := reader.Stamp(one.txn)
		if err != nil {
			return nil, err
		}
		r, at := &one.record, recorder.PlaceOf(one.txn.Begin)
		r.Source, r.Position, r.Epoch, r.GTID = s.Name, one.txn.Begin.Short(), one.txn.Begin.Epoch, one.txn.GTID
		r.Time, r.OtherEpochs = one.txn.Time, len(s.Archive.State().Epochs) > 1
		stamp.Apply(r)
		wanted := policy.Keeps(r, at, time.Now())
		masker.Mask(r)
		if wanted && others.MatchesAt(*r, at) {
			kept = append(kept, one)
		}
	}
	return kept, nil
}
