package applier

import (
	"context"
	"errors"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// A sink is offered whatever is waiting, up to a limit. That is higher while it takes many, as one with several
// connections does.
const (
	fewTransactions  = 4000
	manyTransactions = 64_000
)

// applyNext applies one batch, or skips one transaction. It reports whether there was anything to do.
func (a *Applier) applyNext(ctx context.Context) (progressed bool, err error) {
	batch, count := Batch{Retry: a.position().Before(a.retryUntil)}, fewTransactions
	if batch.Retry {
		count = 1
	} else if a.tookMany {
		count = manyTransactions
	}
	var ceiling stream.Position
	if a.config.Ceiling != nil { // Read before the epochs, as it ends once a new one has taken its place.
		ceiling = a.config.Ceiling()
	}
	waiting, err := a.config.Queue.Transactions(a.position(), count)
	if err != nil {
		return false, err
	}
	if until := a.config.Limit.Get(); until.IsZero() || until.Epoch > a.position().Epoch {
		waiting, progressed, err = a.withinEpoch(ctx, waiting)
	}
	// Read after the queue, so that nothing gets past a limit that was set before it arrived.
	waiting = upTo(upTo(waiting, a.config.Limit.Get()), ceiling)
	if err == nil {
		waiting, err = a.due(waiting)
	}
	if err != nil || len(waiting) == 0 {
		return progressed, err
	}
	if first := waiting[0]; a.config.DecisionAt(first.Begin).Skip {
		a.config.Log.Warn("skipping a transaction, as an operator decided", "position", first.Begin)
		return true, a.advance(ctx, first.End())
	}
	batch.Transactions = waiting
	return true, a.apply(ctx, batch)
}

// upTo leaves out the transactions that end after a limit, unless that is zero.
func upTo(waiting []stream.Transaction, limit stream.Position) []stream.Transaction {
	if limit.IsZero() {
		return waiting
	}
	return slices.DeleteFunc(waiting, func(txn stream.Transaction) bool { return limit.Before(txn.End()) })
}

func (a *Applier) apply(ctx context.Context, batch Batch) error {
	applied, err := a.conn.Apply(ctx, batch)
	a.tookMany = applied >= fewTransactions/2
	a.reportInfo()
	if failed, ok := errors.AsType[*BatchError](err); ok {
		a.config.Log.Info("a batch failed, so its transactions are applied one by one",
			"from", batch.Transactions[0].Begin, "code", failed.Code)
		a.retryUntil = failed.End
		return nil
	}
	if err != nil {
		return err
	}
	return a.config.Monitor.advance(a.position(), applied)
}

// advance moves the checkpoint past what is not to be applied.
func (a *Applier) advance(ctx context.Context, to stream.Position) error {
	if err := a.conn.Advance(ctx, to); err != nil {
		return err
	}
	return a.config.Monitor.advance(to, 0)
}
