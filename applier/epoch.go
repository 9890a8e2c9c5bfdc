package applier

import (
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// withinEpoch returns those of the waiting transactions that the source still has and
// that lie in the standby's epoch. If there are none, it moves the standby on to the
// next epoch, and reports that it has.
func (a *Applier) withinEpoch(
	ctx context.Context, waiting []stream.Transaction,
) (_ []stream.Transaction, moved bool, err error) {
	at, epochs := a.position(), a.config.Archive.State().Epochs
	if int(at.Epoch) >= len(epochs) {
		return waiting, false, nil
	}
	next := epochs[at.Epoch]
	limit := next.Fork
	if limit.IsZero() {
		limit = next.Ends
	}
	// Read again, as the queue may have been behind the archive when the caller did.
	if progress, _ := a.config.Queue.Watch(); progress.Scanned.Before(next.Ends) {
		return nil, false, nil
	}
	if waiting, err = a.config.Queue.Transactions(at, max(len(waiting), 1)); err != nil {
		return nil, false, err
	}
	if i := slices.IndexFunc(waiting, func(txn stream.Transaction) bool { return limit.Before(txn.End()) }); i >= 0 {
		waiting = waiting[:i]
	}
	if len(waiting) > 0 {
		return waiting, false, nil
	}
	if !a.config.DecisionAt(next.Ends).Made() {
		if err := a.checkFork(next); err != nil {
			return nil, false, err
		}
	}
	return nil, true, a.advance(ctx, next.Start)
}

// checkFork stops a standby that may not be what the source was when the next epoch began.
func (a *Applier) checkFork(next archive.Begin) error {
	stop := func(format string, args ...any) *StopError {
		return &StopError{
			Transaction: next.Ends, Message: fmt.Sprintf("the standby stopped at %s: %s. %s", a.position().Long(),
				next.Describe(), fmt.Sprintf(format, args...)),
		}
	}
	switch at := a.position(); {
	case at == next.Beyond:
		return nil
	case !next.Beyond.IsZero(), next.Ends.Before(at) && a.config.Archive.State().Epoch(at).Start.Before(at):
		differs := stop("The archive does not reach from where it stands to where the source went on. Drop its "+
			"databases, afterimage too, and run `afterimage source resume %s`, so that a snapshot is loaded",
			a.config.Label().Target())
		differs.Differs = true
		return differs
	}
	// Without the transactions after the fork, there is no telling whether the standby has any.
	if next.Fork.IsZero() || next.Fork.Before(a.config.Archive.State().Trimmed.Last) {
		return stop("It holds all up to there. If it equals the source as of %s, "+
			"go on with `afterimage source retry %s`; "+
			"if not, make it the new source, or load it anew from the source", next.Start, a.config.Label().Target())
	}
	count, first, last := 0, stream.Transaction{}, stream.Transaction{}
	for after := next.Fork; after.Before(a.position()); {
		txns, err := a.config.Queue.Transactions(after, fewTransactions)
		if err != nil {
			return err
		}
		after = a.position()
		for _, txn := range txns {
			after = txn.End()
			if txn.Ending == stream.Restarted || a.position().Before(after) {
				continue
			}
			count, last = count+1, txn
			if count == 1 {
				first = txn
			}
		}
	}
	switch {
	case count == 0 && next.Presumed:
		return stop("It holds nothing from after %s, but the two logs could not be compared byte for byte. "+
			"If that is the state that "+
			"the source went back to, go on with `afterimage source retry %s`", next.Fork.Long(),
			a.config.Label().Target())
	case count == 0 && (!a.conn.Info().InDoubt || a.position().Before(next.Fork)):
		return nil
	case count == 0:
		return stop("It was interrupted in a transaction that the source no longer has. Undo what it has of that, "+
			"and go on with `afterimage source retry %s`", a.config.Label().Target())
	case next.Promoted:
		ahead := stop("It is ahead of the new primary: it holds %s that the promotion left out, from %s (%s) to %s "+
			"(%s). Drop its databases, afterimage too, and run `afterimage source resume %s`, so that a snapshot is "+
			"loaded; or undo those changes on it, and run `afterimage source retry %[6]s`",
			english.Plural(count, "transaction", ""), first.Begin.Long(), first.Time.Format(timeLayout),
			last.End().Long(), last.Time.Format(timeLayout), a.config.Label().Target())
		ahead.Differs = true
		return ahead
	}
	return stop("The standby is ahead of its source: it holds %d transactions that the source has lost, "+
		"from %s (%s) to %s (%s), "+
		"which the trail shows. Make the standby the new source, "+
		"or repeat them on the source with sql_log_bin = 0 or undo them on "+
		"the standby, and then go on with `afterimage source retry %s`", count, first.Begin.Long(),
		first.Time.Format(timeLayout),
		last.End().Long(), last.Time.Format(timeLayout), a.config.Label().Target())
}

const timeLayout = "2006-01-02 15:04:05 UTC"
