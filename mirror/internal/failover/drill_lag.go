package failover

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// lagCheck measures how far the archive and the standby are behind the source.
type lagCheck struct {
	source *source.Source
	agent  agent
}

// check gives archive and standby some time to get what the source has now. It also counts what the archive lacked of
// that.
func (l lagCheck) check(
	ctx context.Context, standby standby, maxLag time.Duration,
) (lost *int, checks []checkup.Check) {
	patient, cancel := context.WithTimeoutCause(ctx, maxLag, fmt.Errorf("it takes over %s", maxLag))
	defer cancel()
	began, archived := time.Now(), l.source.Progress().Committed
	lag := checkup.Check{Name: "lag"}
	end, err := l.agent.catchUp(patient)
	if err != nil {
		lag.Finding = "the archive does not reach the end of the source's log: " + err.Error()
		lag.Remedy = "check the agent and its link, and --max-rate and --channels"
		end = l.source.Progress().Committed
	} else {
		lost = new(l.countBetween(ctx, archived, end))
		lag.Finding = fmt.Sprintf("the archive lacked %s, and caught up after %s",
			english.Plural(*lost, "transaction", ""), time.Since(began).Round(time.Millisecond))
	}
	if !standby.Exists() {
		return lost, []checkup.Check{lag}
	}
	unapplied := checkup.Check{
		Name: "unapplied", Finding: "the standby has all that the source had when the drill began",
	}
	delay := standby.Settings().Delay
	drained := delay == 0 && !standby.Paused.Get() && standby.awaitDrained(patient, end) == nil
	unconfirmed := standby.pipeline.ConfirmStandby(ctx, standby.Standby)
	if !drained || unconfirmed != nil {
		applied := standby.status().Applied
		if count := l.countBetween(ctx, applied, end); count > 0 {
			unapplied.Finding = fmt.Sprintf("the standby has yet to apply %s, the oldest %s old",
				english.Plural(count, "transaction", ""), standby.pipeline.AgeAfter(applied).Round(time.Second))
			held := standby.status().HeldUntil
			if !held.IsZero() && !standby.Paused.Get() && standby.status().Connected() {
				unapplied.Finding += ", as its --delay says; a promotion applies them first"
			} else {
				unapplied.Remedy = "see `afterimage status` for what holds it up, and let it catch up"
			}
		}
	}
	if unconfirmed != nil && !unapplied.Failed() {
		unapplied.Finding = "the standby has not confirmed its position: " + unconfirmed.Error()
		unapplied.Remedy = "see `afterimage status` for what holds it up"
	}
	return lost, []checkup.Check{lag, unapplied}
}

func (l lagCheck) countBetween(ctx context.Context, after, upTo stream.Position) int {
	after = source.Latest(after, l.source.Archive.State().Start())
	count, _ := countTransactions(ctx, l.source, after, upTo) // A stage reports a queue that fails.
	return count
}
