package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/mirror/internal/failover/procedure"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/queue"
)

const (
	// shortBacklog is what a standby may take to catch up, for the rest to be left until after the fence.
	shortBacklog  = 250 * time.Millisecond
	catchUpRounds = 10
)

// tasks does the I/O of a failover, for the driver's goroutine. Package procedure says what each is for.
type tasks struct {
	source       *source.Source
	pipeline     *pipeline.Pipeline
	agent        agent
	standby      standby
	servers      Servers
	history      *gtidHistory
	oldPrimaries *OldPrimaries
	hook         string
	// fenced is when the agent was told to fence, or else when the mirror started.
	fenced time.Time
}

func (t *tasks) perform(ctx context.Context, f control.Failover, task procedure.Task) (seen procedure.Observation) {
	t.standby = t.standby.target(f)
	switch task {
	case procedure.Disarm:
		seen.Err = disarm(ctx, t.source)
	case procedure.RestartStandby:
		t.standby.Restart()
	case procedure.LearnGTIDs:
		seen.Err = t.history.learnUnlogged(ctx)
	case procedure.RefreshGTIDs:
		if err := t.history.learnUnlogged(ctx); err != nil {
			t.source.Log.Warn("going by the GTIDs that the source was last seen to have", "cause", err)
		}
	case procedure.CatchUp:
		seen.Err = t.catchUp(ctx)
	case procedure.AwaitReplicas:
		seen.Err = t.awaitReplicas(ctx, f)
	case procedure.AwaitAgent:
		seen.Err = t.agent.await(ctx)
	case procedure.Fence:
		return t.fence(f)
	case procedure.FetchLog, procedure.FetchLateWrites:
		seen.Err = t.agent.fetchLog(ctx)
		seen.Position = t.source.Progress().Committed
	case procedure.FindFork:
		seen.Position, seen.Err = t.findFork(ctx, f.Until)
	case procedure.Drain:
		return t.drain(ctx, f.Epoch.Fork)
	case procedure.CheckFence:
		return t.ask(ctx, wire.ServerRequest{})
	case procedure.Detach:
		seen.Err = t.detach(ctx, f.Epoch.Fork)
	case procedure.CountLosses:
		seen.Losses, seen.Err = t.countLosses(ctx, f.Epoch.Fork)
	case procedure.ReadHistory:
		seen.History, seen.Orphaned, seen.Err = t.history.around(t.source.Within(f.Epoch.Fork), f.Receipt.LeftOut > 0)
	case procedure.Prepare:
		seen.Prepared, seen.Err = t.prepare(ctx, f)
	case procedure.BeginEpoch:
		seen.Err = t.beginEpoch(ctx, f)
	case procedure.FenceDirectly:
		seen.Err = t.fenceDirectly(ctx, f)
	case procedure.NoteFenced:
		seen.Err = t.oldPrimaries.noteFenced(f)
	case procedure.ReadScheduler:
		seen.Scheduler, seen.Err = t.readScheduler(ctx, f)
	case procedure.SetUpSync:
		seen.Fault, seen.Err = t.setUpSync(ctx, f)
	case procedure.MakeWritable:
		seen.Opened, seen.Err = t.makeWritable(ctx, f)
		seen.Pause = time.Since(cmp.Or(f.Since, t.fenced))
	case procedure.RunHook:
		return runHook(ctx, t.source, t.hook, f)
	case procedure.NameStandby:
		seen.Err = t.nameStandby(f.Standby)
	case procedure.AwaitStandby:
		return t.awaitStandby(ctx, f)
	case procedure.LiftFence:
		seen.Err = t.liftFence(ctx, f.ReadOnlyState)
	case procedure.WithdrawFence:
		seen.Err = t.pipeline.Link.Vacate(ctx)
	default:
		panic(fmt.Sprintf("there is no task %q", task))
	}
	return seen
}

func (t *tasks) catchUp(ctx context.Context) error {
	for range catchUpRounds {
		began := time.Now()
		end, err := t.agent.catchUp(ctx)
		if err == nil {
			err = t.standby.awaitDrained(ctx, end)
		}
		if err != nil || time.Since(began) < shortBacklog {
			return err
		}
	}
	return nil
}

func (t *tasks) ask(ctx context.Context, request wire.ServerRequest) procedure.Observation {
	answer, err := t.agent.ask(ctx, request)
	seen := procedure.Observation{Err: err, NoAgent: errors.Is(err, ingest.ErrNoAgent)}
	if answer.Condition != nil {
		seen.Condition = *answer.Condition
	}
	return seen
}

// fence is seen through even if the failover is cancelled, or it could overtake the request that lifts it.
func (t *tasks) fence(f control.Failover) procedure.Observation {
	if !t.source.Opened.After(f.Began) { // Otherwise an earlier request may hold.
		t.fenced = time.Now()
	}
	ctx, cancel := context.WithTimeoutCause(t.source.Life, procedure.FencedTimeout, errSilentAgent)
	defer cancel()
	return t.ask(ctx, wire.ServerRequest{Fence: true})
}

func (t *tasks) liftFence(ctx context.Context, before *engine.ReadOnlyState) error {
	ctx, cancel := context.WithTimeout(ctx, procedure.FencedTimeout)
	defer cancel()
	if err := t.agent.await(ctx); err != nil {
		return err
	}
	_, err := askLive(ctx, t.agent, wire.ServerRequest{Lift: before})
	return err
}

func (t *tasks) findFork(ctx context.Context, until stream.Position) (stream.Position, error) {
	// A new leader's queue may still lack what the last one has acknowledged.
	if err := t.source.Queue.CatchUp(ctx); err != nil && !queue.Unreadable(err) {
		return stream.Position{}, err
	}
	state := t.source.Archive.State()
	if until.IsZero() {
		return source.Latest(t.source.Progress().Committed, state.Epoch(state.Received).Start), nil
	}
	last, err := t.source.Queue.LastBy(until)
	return source.Latest(last.End(), state.Epoch(until).Start), err
}

func (t *tasks) drain(ctx context.Context, fork stream.Position) (seen procedure.Observation) {
	t.standby.DrainLimit.Set(fork)
	seen.Err = t.standby.awaitDrained(ctx, fork)
	seen.Position = t.standby.status().Applied
	seen.Beyond = t.source.IsBeyond(seen.Position)
	if stop, stopped := errors.AsType[*applier.StopError](seen.Err); stopped {
		seen.StoppedAt = &stop.Transaction
	}
	return seen
}

// detach returns once no agent adds to the archive, and the queue has all of it. None is let in during this step.
func (t *tasks) detach(ctx context.Context, fork stream.Position) error {
	t.standby.Stage.Stop()
	if err := t.pipeline.Link.Vacate(ctx); err != nil {
		return err
	}
	if err := t.source.Archive.Sync(); err != nil {
		return err
	}
	if err := t.source.Queue.CatchUp(ctx); err != nil {
		return err
	}
	return t.standby.checkNotPast(fork)
}

func (t *tasks) countLosses(ctx context.Context, fork stream.Position) (found procedure.Losses, err error) {
	timeline := t.pipeline.Timeline()
	found.Last, err = timeline.LastKept(fork)
	for err == nil && found.Last.Ending == stream.Restarted { // A start of the server is no transaction.
		found.Last, err = timeline.LastKept(found.Last.Begin)
	}
	if err != nil {
		return found, err
	}
	for _, check := range t.standby.completeness().shortfalls() {
		found.Lacks = append(found.Lacks, check.Finding)
	}
	for id, txn := range t.source.Queue.Prepared() {
		found.InDoubt = append(found.InDoubt, fmt.Sprintf("%s (prepared at %s)", id, txn.Begin.Long()))
	}
	slices.Sort(found.InDoubt)
	found.Ahead = t.standby.othersPast(fork)
	found.Lapse, found.Seen = t.pipeline.Ingest.Sync.State().Lapse, t.pipeline.Ingest.Sync.Seen()
	found.Received = t.source.Archive.State().Received
	found.LeftOut, err = countTransactions(ctx, t.source, fork, found.Received)
	return found, err
}

func countTransactions(ctx context.Context, s *source.Source, after, upTo stream.Position) (count int, err error) {
	err = s.History().Each(ctx, after, upTo, func(txn stream.Transaction) error {
		if txn.Ending != stream.Restarted {
			count++
		}
		return nil
	})
	return count, err
}
