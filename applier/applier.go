// Package applier brings a Sink up to date with a queue, exactly once and in commit order. It decides
// what is applied when: batches, pause, delay, limit, retry and skip. It knows no engine.
// The package serves package mirror; other programs have no use for it.
//
// Invariant: the sink's checkpoint is the truth, and each connection goes on from there. The cursor
// and the status only report it, so a crash between a commit and the report loses nothing.
package applier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Config says what to apply, where, and when.
type Config struct {
	Job
	Sink    Sink
	Monitor *Monitor
	// Delay is how long after its commit a transaction may be applied.
	Delay time.Duration
	// Paused holds the applier between transactions, with its connection open. It may be nil.
	Paused *watch.Value[bool]
	// Limit, unless it is zero, holds back the transactions that end after it. It may be nil.
	Limit *watch.Value[stream.Position]
	// Ceiling returns a second limit, of which the status says nothing, and whose end is noticed within a second.
	// It may be nil.
	Ceiling func() stream.Position
	// Admit may refuse a server before anything is done to it. It may be nil.
	Admit func(ctx context.Context, server string) error
	// Asked is when someone last wanted the sink to confirm its position; see Status.Confirmed. It may be nil.
	Asked *watch.Value[time.Time]
}

// Applier runs one Sink, for one goroutine. Each connection goes through Open, Init if the sink is
// empty, Run and Disconnect. Between those the caller holds the sink's lock, and may load it.
type Applier struct {
	config  Config
	backoff retry.Delay
	// tookMany is of the last batch.
	tookMany bool

	// conn is nil between Disconnect and Open.
	conn Conn
	// retryUntil ends a batch that has failed on this connection.
	retryUntil stream.Position
}

// New returns an Applier that has yet to connect. The archive must have begun.
func New(config Config) *Applier {
	config.Paused = cmp.Or(config.Paused, new(watch.Value[bool]))
	config.Limit = cmp.Or(config.Limit, new(watch.Value[stream.Position]))
	config.Asked = cmp.Or(config.Asked, new(watch.Value[time.Time]))
	return &Applier{config: config, backoff: retry.NewDelay()}
}

// Open connects, fences earlier writers, and reads the checkpoint. It returns ErrEmpty if there is none.
func (a *Applier) Open(ctx context.Context) error {
	err := a.timed(func() (err error) {
		a.conn, err = a.config.Sink.Connect(ctx)
		return err
	})
	if err != nil {
		a.conn = nil
		return err
	}
	server, epochs := a.conn.Info().Server, a.config.Archive.State().Epochs
	if server == epochs[len(epochs)-1].Server {
		return fmt.Errorf("the standby %s is the source itself; name another server with: %s", a.config.Sink,
			a.config.Label().SetServer())
	}
	if a.config.Admit != nil {
		if err := a.config.Admit(ctx, server); err != nil {
			return err
		}
	}
	a.config.Monitor.SetServer(server)
	for {
		err := a.conn.Lock(ctx)
		busy, isBusy := errors.AsType[*BusyError](err)
		switch {
		case isBusy:
			a.config.Monitor.enter(Locked, busy)
		case errors.Is(err, ErrEmpty):
			a.config.Monitor.enter(Empty, nil)
			return err
		case err != nil:
			return err
		default:
			return a.adoptCheckpoint()
		}
	}
}

// Init gives an empty sink its first checkpoint: the position that the caller has loaded it as of,
// or zero if it stands at the archive's start.
func (a *Applier) Init(ctx context.Context, at stream.Position) error {
	if at.IsZero() {
		at = a.config.Archive.State().Start()
		if reached := a.config.Monitor.cursor().Position(); at.Before(reached) {
			return fmt.Errorf("the standby %s had reached %s, and now has no checkpoint: it was replaced, or its "+
				"afterimage database was dropped; empty it, and run `afterimage snapshot create %s` and "+
				"`afterimage source resume %s`, or load it as of %s and run: %s",
				a.config.Sink, reached, a.config.Source, a.config.Label().Target(), at, a.config.Label().SetServer())
		}
	}
	if err := a.conn.Init(ctx, at); err != nil {
		return err
	}
	return a.adoptCheckpoint()
}

func (a *Applier) adoptCheckpoint() error {
	if start := a.config.Archive.State().Trimmed.Last; a.position().Before(start) {
		return fmt.Errorf("the standby %s is at %s, and retention has dropped the log up to %s; drop its databases, "+
			"afterimage too, so that a snapshot is loaded, and run: afterimage source resume %s",
			a.config.Sink, a.position(), start, a.config.Label().Target())
	}
	return a.config.Monitor.advance(a.position(), 0)
}

// Disconnect ends the connection, for the error that Open, Init, Run or the caller's own work has met.
// It returns only what an operator must mend. Anything else it shows in the status, and waits a while.
func (a *Applier) Disconnect(ctx context.Context, cause error) error {
	sink, monitor := a.config.Sink, a.config.Monitor
	if a.conn != nil {
		a.conn.Close()
	}
	a.conn, a.retryUntil = nil, stream.Position{}
	last := monitor.Get()
	switch {
	case ctx.Err() != nil:
		monitor.rest()
		return nil //nolint:nilerr // It was told to stop.
	case errors.Is(cause, ErrReconnect):
		monitor.enter(Disconnected, nil)
		a.backoff.Wait(ctx)
		return nil
	case !sink.Transient(cause) && !errors.Is(cause, ErrFenced) && !errors.Is(cause, errRestored):
		monitor.enter(Disconnected, nil)
		if !last.Connected() {
			return sink.Explain(cause)
		}
		return cause
	}
	problem := fmt.Errorf("standby %s: %w", sink, cause)
	if last.Cause == nil || last.Cause.Error() != problem.Error() {
		a.config.Log.Warn("waiting for the standby", "cause", problem.Error())
	}
	monitor.update(func(status *Status) { status.FailedAttempts++ })
	monitor.enter(Down, problem)
	a.backoff.Wait(ctx)
	return nil
}

func (a *Applier) position() stream.Position { return a.conn.Info().Checkpoint }
