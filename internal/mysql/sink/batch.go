package sink

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// A batch is whatever is waiting, up to these limits, so an idle system commits at once. The rows of a transaction
// that is larger than a batch are not held in memory.
const (
	batchTransactions = 4000
	batchBytes        = 8 << 20
)

// firstBatch ends with the transaction that reaches a size.
func firstBatch(waiting []stream.Transaction, size int64) []stream.Transaction {
	waiting = waiting[:min(len(waiting), batchTransactions)]
	for i := range waiting {
		if size <= 0 {
			return waiting[:i]
		}
		size -= waiting[i].Changes().Size
	}
	return waiting
}

// plannable counts the transactions at the start that a plan can take.
func plannable(txns []stream.Transaction) int {
	for i, txn := range txns {
		if !onlyRows(txn) || txn.Changes().Size > batchBytes {
			return i
		}
	}
	return len(txns)
}

// batches commits as many of the source's transactions together as one rollback would undo.
type batches struct {
	*target
	checkpoints *checkpoints
	settings    *sourceSettings
	player      *player
	statements  *statements
	rows        *rowPath
	keys        *keys
	recheck     *recheck
	engines     *engines
	cascades    *cascades
	triggers    *triggerGuard
	caches      *caches
	nonAtomic   *nonAtomic
	dbaTables   *dbaTables
	planner     *planner
	lanes       *lanes
	// unmergedUntil ends a batch that met another definition than it had relied on.
	unmergedUntil stream.Position
	// onMainUntil ends one that has failed on a lane.
	onMainUntil stream.Position
}

// apply is applier.Conn's Apply.
func (b *batches) apply(ctx context.Context, offered applier.Batch) (applied int, err error) {
	first := offered.Transactions[0]
	batch, merged, err := b.prepare(ctx, offered)
	switch {
	case err != nil:
		return 0, explain(&b.Job, first, err)
	case len(batch) == 0:
		err := b.nonAtomic.apply(ctx, first)
		if errors.Is(err, errUndone) {
			return 0, nil
		}
		if err != nil {
			return 0, explain(&b.Job, first, err)
		}
		return 1, nil
	}
	if some := b.forLanes(batch); len(some) > 0 && !offered.Retry {
		return b.applyOnLanes(ctx, some, merged && b.keys.allowPlans())
	}
	batch = firstBatch(batch, batchBytes)
	end := batch[len(batch)-1].End()
	err = b.commit(ctx, batch, merged)
	if dbconn.Code(err) == dbconn.ErrPacketTooLarge { // A document can be far longer as SQL than in the log.
		err = cmp.Or(b.player.limit.raise(ctx), err)
	}
	switch {
	case err == nil:
		return len(batch), nil
	case errors.Is(err, errRedefined):
		b.Log.Info("a batch is applied again", "from", first.Begin, "cause", err)
		b.unmergedUntil = end // So that DDL which keeps coming cannot hold it up.
		return 0, b.startOver(ctx)
	case dbconn.Transient(err) || errors.Is(err, applier.ErrFenced):
		return 0, explain(&b.Job, first, err)
	case offered.Retry:
		return 0, b.giveUp(ctx, first, err)
	}
	failed := &applier.BatchError{End: end, Code: int(dbconn.Code(err))}
	if err := b.startOver(ctx); err != nil {
		return 0, err
	}
	return 0, failed
}

// forLanes returns none where a statement would cut a batch short.
func (b *batches) forLanes(waiting []stream.Transaction) []stream.Transaction {
	some := waiting[:plannable(waiting)]
	if !b.lanes.ready() || b.checkpoints.current.position.Before(b.onMainUntil) ||
		len(some) < len(firstBatch(waiting, batchBytes)) {
		return nil
	}
	return some
}

func (b *batches) applyOnLanes(ctx context.Context, waiting []stream.Transaction, merged bool) (int, error) {
	applied, err := b.lanes.apply(ctx, waiting, merged)
	if err == nil || isLost(err) {
		return applied, err
	}
	failed := firstBatch(waiting[applied:], batchBytes)
	// The server's message may quote a row.
	b.Log.Info("a batch is applied again, on one connection", "from", failed[0].Begin, "code", dbconn.Code(err))
	b.onMainUntil = failed[len(failed)-1].End()
	b.caches.forgetAll()
	return applied, nil
}

// giveUp stops the standby at a transaction that has failed by itself, unless it can be applied without a DBA's table.
func (b *batches) giveUp(ctx context.Context, txn stream.Transaction, failure error) error {
	again, err := b.dbaTables.afterRows(ctx, txn, failure)
	if err != nil || !again {
		return explain(&b.Job, txn, cmp.Or(err, failure))
	}
	return b.startOver(ctx)
}

// prepare readies the connection for the transactions that it returns, or else for the first one by itself.
func (b *batches) prepare(ctx context.Context, offered applier.Batch) (_ []stream.Transaction, merged bool, _ error) {
	if err := b.rows.announceFormat(ctx, offered.Transactions[0]); err != nil {
		return nil, false, err
	}
	waiting, err := b.settings.underOneSetting(ctx, offered.Transactions)
	if err != nil {
		return nil, false, err
	}
	batch, err := b.batchOf(ctx, waiting)
	if err != nil {
		return nil, false, err
	}
	if err := b.readyForRows(ctx, waiting[:max(len(batch), 1)]); err != nil {
		return nil, false, err
	}
	merged = !offered.Retry && !b.checkpoints.current.position.Before(b.unmergedUntil) &&
		b.keys.pays(bytesOfRows(firstBatch(batch, batchBytes)), b.roundTrip)
	if merged {
		if err := b.keys.load(ctx); err != nil {
			return nil, false, err
		}
	}
	b.rows.pinpoint(offered.Retry || len(batch) == 0)
	b.rows.merge(merged)
	return batch, merged, nil
}

// startOver undoes a batch, which may have failed because the standby is not as it was known.
func (b *batches) startOver(ctx context.Context) error {
	if err := b.player.rollBack(ctx); err != nil {
		return err
	}
	b.caches.forgetAll()
	return nil
}

func bytesOfRows(batch []stream.Transaction) (size int64) {
	for _, txn := range batch {
		if txn.Holds.Any(stream.HoldsRows) {
			size += txn.Changes().Size
		}
	}
	return size
}

// readyForRows does what cannot be done inside the transaction that is about to begin.
func (b *batches) readyForRows(ctx context.Context, next []stream.Transaction) error {
	holds := func(content stream.Content) bool {
		return slices.ContainsFunc(next, func(txn stream.Transaction) bool { return txn.Holds.Any(content) })
	}
	if !holds(stream.HoldsRows | stream.HoldsStatements) {
		return nil
	}
	if err := b.cascades.check(ctx); err != nil || !holds(stream.HoldsRows) || b.rows.mode != applier.SQL {
		return err
	}
	return b.triggers.guardAll(ctx)
}

// batchOf returns as many of the waiting transactions as may share one on the standby.
func (b *batches) batchOf(ctx context.Context, waiting []stream.Transaction) ([]stream.Transaction, error) {
	if b.checkpoints.current.Intent != nil {
		return nil, nil
	}
	first := len(firstBatch(waiting, batchBytes))
	for i, txn := range waiting {
		if i >= first && !onlyRows(txn) {
			return waiting[:i], nil // Only lanes take more than a batch.
		}
		// One file means one format description.
		if !txn.Changes().Begin.SameFile(waiting[0].Changes().Begin) {
			return waiting[:i], nil
		}
		if atomic, err := b.isAtomic(ctx, txn); err != nil || !atomic {
			return waiting[:i], err
		}
	}
	return waiting, nil
}

// isAtomic reports whether a rollback on the standby would undo all of txn.
func (b *batches) isAtomic(ctx context.Context, txn stream.Transaction) (bool, error) {
	committed := txn.Ending == stream.Committed || txn.Ending == stream.XACommitted && txn.Prepared != nil
	if !committed || txn.Holds.Any(stream.HoldsDefinitions|stream.HoldsNonTransactional|stream.HoldsUnknown) {
		return false, nil
	}
	if !txn.Holds.Any(stream.HoldsStatements) {
		return true, nil // Rows of non-transactional tables are logged in groups of their own.
	}
	if len(b.checkpoints.current.Temporary) > 0 {
		return false, nil
	}
	if err := b.engines.load(ctx); err != nil || !b.engines.anyNonTransactional {
		return true, err
	}
	// Only MariaDB says whether a statement has reached such a table through a trigger or a function.
	if format, err := b.reader.Format(txn.Changes()); err != nil || !format.MariaDB {
		return false, err
	}
	content, err := b.player.examine(ctx, txn)
	return !b.engines.anyOf(content.tables), err
}

func (b *batches) commit(ctx context.Context, batch []stream.Transaction, merged bool) error {
	b.recheck.begin()
	if err := b.conn.Exec(ctx, "START TRANSACTION"); err != nil {
		return err
	}
	next, err := b.checkpoints.write(ctx, batch[len(batch)-1].End(), b.checkpoints.current.pending)
	if err != nil {
		return err
	}
	if err := b.play(ctx, batch, merged); err != nil {
		return err
	}
	if err := b.rows.flush(ctx); err != nil {
		return err
	}
	if err := b.recheck.confirm(ctx, merged); err != nil {
		return err
	}
	if err := b.player.dependencies.provider.confirm(ctx); err != nil {
		return err
	}
	if err := b.conn.Exec(ctx, "COMMIT"); err != nil {
		return err
	}
	b.checkpoints.current = next
	return nil
}

// play sends the net effect of each stretch between statements that is long enough.
func (b *batches) play(ctx context.Context, batch []stream.Transaction, merged bool) error {
	for len(batch) > 0 {
		stretch := batch[:max(plannable(batch), 1)]
		batch = batch[len(stretch):]
		if merged && b.rows.mode == applier.Replay && b.keys.allowPlans() && plannable(stretch) > 0 &&
			bytesOfRows(stretch) >= smallestMerged {
			if err := b.playMerged(ctx, stretch); err != nil {
				return err
			}
			continue
		}
		for _, txn := range stretch {
			if err := b.player.play(ctx, txn, b.statements.run); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *batches) playMerged(ctx context.Context, txns []stream.Transaction) error {
	p, err := b.planner.plan(ctx, txns)
	if err != nil {
		return err
	}
	p.split(nil, false)
	if err := b.rows.flush(ctx); err != nil {
		return err
	}
	if err := b.rows.replay.sendNets(ctx, p, earlyRows); err != nil {
		return err
	}
	if err := b.player.playPlanned(ctx, txns, p); err != nil {
		return err
	}
	return b.rows.flush(ctx) // The plan ends here, and with it what it has turned off.
}
