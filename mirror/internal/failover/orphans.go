package failover

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/afterimage-db/afterimage/internal/audit/history"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// orphans reads the transactions that only an old primary has.
type orphans struct {
	source       *source.Source
	oldPrimaries *OldPrimaries
	reader       OrphanReader
	masker       func(context.Context) *pipeline.Masker
}

// orphaned is one transaction, with what it takes to read it.
type orphaned struct {
	txn         stream.Transaction
	decoder     engine.Decoder
	definitions engine.Dictionary
	// read must be given each of its records once, in order.
	read func(change.Record) orphanedChange
}

// orphanedChange is a record with its true values, and as the trail would have it.
type orphanedChange struct{ plain, shown change.Record }

// askedFor returns the failovers whose orphans are asked for: the one that has ended an epoch, or with zero
// those of all old sources that have any, or else the last.
func (o *orphans) askedFor(epoch uint32) ([]control.Failover, error) {
	if f, promoted := o.source.PromotionOf(epoch + 1); epoch > 0 && promoted {
		return []control.Failover{f}, nil
	}
	if epoch > 0 {
		return nil, fmt.Errorf("no failover has ended epoch %d of %s, so it has no orphaned transactions", epoch,
			o.source.Name)
	}
	found := slices.DeleteFunc(o.oldPrimaries.unrejoined(), func(f control.Failover) bool {
		return o.oldPrimaries.orphanCount(f) == 0
	})
	if last := o.source.LastPromotion(); !last.Promoted() {
		return nil, fmt.Errorf("%s has had no failover, so it has no orphaned transactions", o.source.Name)
	} else if len(found) == 0 {
		return []control.Failover{last}, nil
	}
	return found, nil
}

// each visits the transactions that an old source has, and its successor lacks.
func (o *orphans) each(ctx context.Context, f control.Failover, visit func(orphaned) error) error {
	// The request to fence the old source waits for this lock, so it is given up before the client is written to.
	o.oldPrimaries.logs.Lock()
	unlock := sync.OnceFunc(o.oldPrimaries.logs.Unlock)
	defer unlock()
	stored := o.oldPrimaries.orphanLog(f)
	if count := o.oldPrimaries.orphanCount(f); !stored.Exists() && f.Rejoin == "" && !f.Planned {
		return refusal.Conflict.Errorf("the old source's log has not been read since the promotion; start its agent, "+
			"with the same join token, "+
			"or read its files after %s with `afterimage inspect`", f.Epoch.Fork.Short())
	} else if count > 0 && stored.Empty() {
		return refusal.Conflict.Errorf("the old source has %d orphaned transactions, "+
			"which its agent's filter keeps on its host; "+
			"read its files after %s there, with `afterimage inspect`", count, f.Epoch.Fork.Short())
	}
	live := o.masker(ctx)
	if err := o.teachMasker(ctx, f, live); err != nil { // Here, retention is still kept off.
		return err
	}
	definitions, err := o.definitionsAtFork(ctx, f)
	if err != nil {
		return err
	}
	archived := o.source.History().NewReader()
	defer archived.Close()
	return o.reader.Each(stored, definitions, func(decoder engine.Decoder, txn stream.Transaction) error {
		unlock()
		if err := context.Cause(ctx); err != nil {
			return err
		}
		masker, err := live.Current()
		if err != nil {
			return err
		}
		live.Learner.Begin(definitions, txn)
		actor, named := o.actorOf(archived, f, txn)
		return visit(orphaned{txn, decoder, definitions, func(record change.Record) orphanedChange {
			record.Source, record.OtherEpochs = o.source.Name, true
			if named {
				record.Actor = actor
			}
			live.Learner.Learn(&record)
			shown := record
			masker.Mask(&shown)
			if shown.Erased == change.ErasedRow { // Not even an admin looks through that.
				record = shown
			}
			return orphanedChange{record, shown}
		}})
	})
}

// actorOf knows only those that had reached the archive, as under --until, and that retention has left there.
func (o *orphans) actorOf(archived *history.Reader, f control.Failover, txn stream.Transaction) (change.Actor, bool) {
	if f.Epoch.Ends.Before(txn.End()) || txn.Begin.Before(o.source.Archive.State().Trimmed.Before) {
		return change.Actor{}, false
	}
	stamp, err := archived.Stamp(txn)
	return stamp.Actor, err == nil
}

func (o *orphans) definitionsAtFork(ctx context.Context, f control.Failover) (engine.Dictionary, error) {
	reader := o.source.History().NewReader()
	defer reader.Close()
	err := reader.CatchUpTo(ctx, o.source.Archive.State().Readings, f.Epoch.Fork)
	return reader.Dictionary(f.Epoch.Fork), err
}

// teachMasker reads them ahead of a listing, as a rename bears on the rows before it.
func (o *orphans) teachMasker(ctx context.Context, f control.Failover, live *pipeline.Masker) error {
	if masker, err := live.Current(); err != nil || !masker.Masks() {
		return err
	}
	definitions, err := o.definitionsAtFork(ctx, f)
	if err != nil {
		return err
	}
	return o.reader.Each(o.oldPrimaries.orphanLog(f), definitions,
		func(decoder engine.Decoder, txn stream.Transaction) error {
			live.Learner.Begin(definitions, txn)
			_, err := decoder.Decode(txn, func(record change.Record) error {
				live.Learner.Learn(&record)
				return context.Cause(ctx)
			})
			return err
		})
}

// EachOrphan visits the records of all old sources' logs that can be read, with their true values.
func (m *Service) EachOrphan(ctx context.Context, name string, visit func(*change.Record)) error {
	s, ctx, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	for epoch := range uint32(len(s.source.Archive.State().Epochs)) {
		if f, promoted := s.source.PromotionOf(epoch + 1); promoted {
			if err := s.orphans.eachRecord(ctx, f, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *orphans) eachRecord(ctx context.Context, f control.Failover, visit func(*change.Record)) error {
	o.oldPrimaries.logs.Lock()
	defer o.oldPrimaries.logs.Unlock()
	stored := o.oldPrimaries.orphanLog(f)
	if !stored.Exists() || stored.Empty() {
		return nil
	}
	definitions, err := o.definitionsAtFork(ctx, f)
	if err != nil {
		return err
	}
	return o.reader.Each(stored, definitions, func(decoder engine.Decoder, txn stream.Transaction) error {
		_, err := decoder.Decode(txn, func(record change.Record) error {
			visit(&record)
			return context.Cause(ctx)
		})
		return err
	})
}
