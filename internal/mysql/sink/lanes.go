package sink

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

const (
	// smallestShare is the least that is worth a lane of its own. Smaller batches would merge less.
	smallestShare = 2 << 20
	// Once the running batches hold so much memory, no other begins.
	lanesBytes = 128 << 20
	// laneIdle is how long a lane stays open without work. The first is kept, and pinged as often.
	laneIdle = 30 * time.Second
	// After a failure the lanes rest, for twice as long as before if that came within longestRest.
	shortestRest, longestRest = time.Second, 10 * time.Minute
)

var (
	errAbandoned   = errors.New("an earlier batch has failed")
	errNotForLanes = errors.New("only the main connection can apply it")
)

// lanes applies consecutive batches on several connections. Each writes at once those of its rows that no batch ahead
// of it touches, and the others in its turn. They commit in order, each with the checkpoint, so a reader sees only
// states that the source had. Whatever fails here is left to the main connection.
type lanes struct {
	*target
	player      *player
	planner     *planner
	checkpoints *checkpoints
	settings    *sourceSettings

	open    []*lane
	written applier.Shares
	// crowded says that batches have shared many rows, which whole ones would write only once.
	crowded bool

	rest                           time.Duration
	failedAt, restUntil, waryUntil time.Time
	// fullUntil is for a standby that has refused one more connection.
	fullUntil time.Time
}

// running is a batch on a lane.
type running struct {
	*lane
	batch []stream.Transaction
	// plan is nil if it is not merged, and then no other batch is running.
	plan  *plan
	early chan error
}

// ready reports whether they are worth a try.
func (l *lanes) ready() bool {
	current := &l.checkpoints.current
	return l.Lanes > 0 && l.player.rows.mode == applier.Replay && time.Now().After(l.restUntil) &&
		len(current.Temporary) == 0 && len(current.Triggers) == 0
}

// apply commits some of the waiting transactions, all of which have onlyRows and fit a batch. After an error nothing
// is open, and unless that isLost, the standby has just those that it counts.
func (l *lanes) apply(ctx context.Context, waiting []stream.Transaction, merged bool) (applied int, err error) {
	var abandoned atomic.Bool
	started, err := l.start(ctx, waiting, merged, &abandoned)
	for _, r := range started {
		abandoned.Store(err != nil)
		if early := <-r.early; err == nil {
			err = early
		}
		if err != nil {
			continue
		}
		var next checkpoint
		if next, err = r.finish(ctx, r.batch, r.plan, merged, l.checkpoints.current); err == nil {
			l.checkpoints.current, applied = next, applied+len(r.batch)
		}
	}
	if err != nil {
		l.fail(ctx, err)
	} else if merged {
		l.count(started)
	}
	return applied, err
}

// count takes the lane with the most early rows for the one that the others have run beside.
func (l *lanes) count(committed []running) {
	var allEarly, allLate, longest int64
	for _, r := range committed {
		early, late := r.plan.sizes()
		allEarly, allLate, longest = allEarly+early, allLate+late, max(longest, early)
	}
	l.written.Parallel, l.written.InTurn = l.written.Parallel+allEarly-longest, l.written.InTurn+allLate+longest
	if len(committed) > 1 {
		l.crowded = allLate > allEarly/3
	}
}

// isLost reports whether a lane's error leaves it unknown what the standby holds.
func isLost(err error) bool { return dbconn.Transient(err) && !isLockWait(err) }

func isLockWait(err error) bool {
	return dbconn.Code(err) == dbconn.ErrLockWaitTimeout || dbconn.Code(err) == dbconn.ErrDeadlock
}

func (l *lanes) start(
	ctx context.Context, waiting []stream.Transaction, merged bool, abandoned *atomic.Bool,
) (started []running, _ error) {
	format, err := l.reader.Format(waiting[0].Changes())
	if err != nil {
		return nil, err
	}
	share, most := int64(batchBytes), 1
	if merged {
		size, least := bytesOfRows(waiting), int64(smallestShare)
		if l.crowded {
			least = batchBytes
		}
		most = int(min(max(size/least, 1), int64(l.Lanes)))
		share = min(size/int64(most), batchBytes)
	}
	var ahead []*plan
	for memory := 0; len(waiting) > 0 && len(started) < most && memory < lanesBytes; {
		r := running{batch: firstBatch(waiting, share), early: make(chan error, 1)}
		if r.lane, err = l.lane(ctx, len(started)); r.lane == nil {
			return started, err
		}
		if err := r.prepare(ctx, format, l.settings.source); err != nil {
			return started, err
		}
		if !merged {
			r.early <- nil
			return []running{r}, nil
		}
		if r.plan, err = l.planner.plan(ctx, r.batch); err != nil {
			return started, err
		}
		memory += r.plan.memory
		r.plan.split(ahead, time.Now().Before(l.waryUntil))
		go func() { r.early <- r.writeEarly(unless(ctx, abandoned), r.plan) }()
		started, ahead, waiting = append(started, r), append(ahead, r.plan), waiting[len(r.batch):]
	}
	return started, nil
}

// unless stops between statements. To cancel one would leave it running on the server.
func unless(ctx context.Context, abandoned *atomic.Bool) context.Context {
	return dbconn.WithGuard(ctx, func() error {
		if abandoned.Load() {
			return errAbandoned
		}
		return dbconn.Allowed(ctx)
	})
}

// lane returns the one with a number, and opens it if need be. All but the first can be done without.
func (l *lanes) lane(ctx context.Context, number int) (*lane, error) {
	if number < len(l.open) {
		return l.open[number], nil
	}
	if number > 0 && time.Now().Before(l.fullUntil) {
		return nil, nil
	}
	opened, err := openLane(ctx, l.player)
	switch {
	case err == nil:
		l.open = append(l.open, opened)
	case number > 0:
		l.Log.Info("the standby takes no more connections", "open", number+1, "cause", err)
		l.fullUntil, err = time.Now().Add(longestRest), nil
	default:
		err = errors.New(err.Error()) // Nothing has been sent on it, so nothing is lost.
	}
	return opened, err
}

func (l *lanes) fail(ctx context.Context, cause error) {
	if isLost(cause) {
		l.drop()
		return
	}
	for _, lane := range l.open {
		lane.close(ctx)
	}
	l.open = nil
	now := time.Now()
	switch {
	case errors.Is(cause, errRedefined) || errors.Is(cause, errNotForLanes):
	case isLockWait(cause) && now.After(l.waryUntil):
		l.waryUntil = now.Add(longestRest)
	default:
		if now.Sub(l.failedAt) > l.rest+longestRest {
			l.rest = 0
		}
		l.rest = min(max(2*l.rest, shortestRest), longestRest)
		l.failedAt, l.restUntil = now, now.Add(l.rest)
	}
}

// tidy closes the lanes that have had no work, before some firewall does.
func (l *lanes) tidy(ctx context.Context) {
	l.open = slices.DeleteFunc(l.open, func(idle *lane) bool {
		if time.Since(idle.used) < laneIdle {
			return false
		}
		if idle == l.open[0] && idle.conn.Exec(ctx, "DO 0") == nil {
			idle.used = time.Now()
			return false
		}
		idle.drop()
		return true
	})
}

func (l *lanes) forgetDefinitions() {
	for _, lane := range l.open {
		lane.rows.forgetDefinitions()
	}
}

func (l *lanes) drop() {
	for _, lane := range l.open {
		lane.drop()
	}
	l.open = nil
}
