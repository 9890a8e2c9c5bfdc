package search

import (
	"errors"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// mostHits bounds the transactions that a shortcut holds in memory.
const mostHits = 100_000

// shortcut has the trail's index say which transactions have the rows with a key, so that no other's events are read.
// It returns nil unless the trail is sure to have every change of the table.
func (s *showing) shortcut(opened asof.Source) (asof.Transactions, error) {
	// The index has no key of an erased change, and one that came after the erasure may have left a row that is shown.
	if s.masker.MayOmit(s.table) || !s.trailHasAll() {
		return nil, nil
	}
	view := s.source.Recorder.View()
	defer view.Close()
	filter, err := trail.Query{Tables: []string{trail.TableFor(s.table)}, Keys: s.Keys}.Compile(time.Now(),
		s.source.Source.Engine.SQL())
	if err != nil {
		return nil, err
	}
	filter = filter.WithTypes(columnTypes(s.source.Recorder.Status.Get().Dictionary)).
		Within(recorder.PlaceOf(s.from.Position), recorder.PlaceOf(s.past.until))
	hits := map[trail.Place]bool{}
	// A minimal image has only the part of a key that has changed.
	for _, one := range filter.ByEachKey() {
		err := view.Visit(s.ctx, one, func(hit trail.Hit) error {
			hits[hit.Group.Place()] = true
			if len(hits) > mostHits {
				return trail.ErrEnough
			}
			return nil
		})
		if errors.Is(err, trail.ErrEnough) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return func(after, upTo stream.Position, visit func(stream.Transaction) error) error {
		return opened.Transactions(after, upTo, func(txn stream.Transaction) error {
			onlyRows := txn.Holds&^(stream.HoldsRollbackTo|stream.HoldsNonTransactional) == stream.HoldsRows
			if onlyRows && !s.recorded.Before(txn.End()) && !hits[recorder.PlaceOf(txn.Begin)] {
				return nil
			}
			return visit(txn)
		})
	}, nil
}

// trailHasAll also notes how far it has come.
func (s *showing) trailHasAll() bool {
	source, status := s.source.Source, s.source.Recorder.Status.Get()
	s.recorded = status.Audited
	if status.Dictionary == nil || !status.Settled || status.Revising() || status.Loss != nil ||
		status.Revision != len(s.state.Profiles) || s.from.Position.Epoch != source.Progress().Committed.Epoch {
		return false
	}
	// Rows that were recorded without their definition have no keys.
	if versions := status.Dictionary.Versions(s.table); len(versions) == 0 ||
		slices.ContainsFunc(versions, func(v engine.Version) bool {
			return v.Exists && (v.Table == nil || v.Table.Presumed != "")
		}) {
		return false
	}
	first, err := source.Queue.Transactions(s.from.Position, 1)
	if err != nil || len(first) == 0 {
		return false
	}
	read, err := source.Archive.ReadAt(first[0].End())
	policy := source.Policy(s.state.Profiles)
	// The margin keeps a record from expiring meanwhile.
	soon := time.Now().Add(time.Minute)
	return err == nil && policy.KeepsAllRows(s.table, recorder.PlaceOf(first[0].Begin), read, soon)
}
