package applier

import (
	"cmp"
	"context"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/queue"
)

// State is where the connection to a sink stands.
type State uint8

// The states. Down, Locked and SetBack have a Cause.
const (
	// Disconnected has no applier, or one that has yet to get an answer.
	Disconnected State = iota
	// Down has lost its connection, and tries again.
	Down
	// Locked waits for an earlier writer.
	Locked
	// Empty holds the lock of a sink that has no checkpoint.
	Empty
	// SetBack waits for the end of someone else's restore.
	SetBack
	// Applying is connected, and applies whatever is due.
	Applying
	// Paused is connected, and a pause has taken effect.
	Paused
)

// Latency is how long a sink has left a login or a trivial question unanswered.
type Latency uint8

// The latencies.
const (
	Prompt Latency = iota
	// Slow shows as down, and need not end what waits for the sink.
	Slow
	// Hung is a Problem.
	Hung
)

// Status is what an applier says of itself.
type Status struct {
	State State
	Cause error
	// Latency may rise in any state.
	Latency Latency
	// Applied is the end of the last transaction that the sink holds. It is zero if that is not known.
	Applied stream.Position
	// Confirmed is the start of the last check that the sink answers, and holds the checkpoint.
	Confirmed time.Time
	// Limit is the one that has taken effect.
	Limit stream.Position
	// HeldUntil is when the delay lets the next transaction through, or zero if none waits for that.
	HeldUntil time.Time
	// Server, Mode, Writable and Stranded are as in the last connection's Info.
	Server   string
	Mode     Mode
	Writable string
	Stranded string
	// Transactions counts those that have been applied, and FailedAttempts the connections that have failed.
	Transactions, FailedAttempts int64

	// Written is as in the last connection's Info.
	Written Shares
	// timeout words a Latency other than Prompt.
	timeout error
	// dropped says that the sink has lost the checkpoint that the cursor remembers.
	dropped bool
}

// Connected reports whether the applier holds the lock of a sink that is ready.
func (s Status) Connected() bool { return s.State == Applying || s.State == Paused }

// Problem returns why a failover, a restore or a verification should give up on the sink, or nil.
func (s Status) Problem() error {
	if s.Latency == Hung {
		return s.Trouble()
	}
	return s.Cause
}

// Trouble returns why the sink shows as down, or nil.
func (s Status) Trouble() error {
	if s.Latency == Prompt {
		return s.Cause
	}
	return cmp.Or(s.Cause, s.timeout)
}

// Monitor shares the Status of one sink's appliers, one after another. The position is kept in a cursor,
// and nowhere else. The zero Monitor is ready, and has a cursor of its own that is not stored.
type Monitor struct {
	status watch.Value[Status]
	bound  *queue.Cursor
	own    queue.Cursor
}

// Bind has the position kept in a queue's cursor. It must precede any other use.
func (m *Monitor) Bind(cursor *queue.Cursor) { m.bound = cursor }

func (m *Monitor) cursor() *queue.Cursor { return cmp.Or(m.bound, &m.own) }

// Get returns the status.
func (m *Monitor) Get() Status { return m.withPosition(m.status.Get()) }

// Watch returns the status, and a channel that is closed at its next change.
func (m *Monitor) Watch() (Status, <-chan struct{}) {
	status, changed := m.status.Watch()
	return m.withPosition(status), changed
}

// Wait returns the status once it satisfies ready, or as it is when ctx ends.
func (m *Monitor) Wait(ctx context.Context, ready func(Status) bool) (Status, error) {
	status, err := m.status.Wait(ctx, func(status Status) bool { return ready(m.withPosition(status)) })
	return m.withPosition(status), err
}

func (m *Monitor) withPosition(status Status) Status {
	if !status.dropped {
		status.Applied = m.cursor().Position()
	}
	return status
}

// SetServer corrects the name of the sink's server, where the caller knows it by an earlier one.
func (m *Monitor) SetServer(server string) {
	m.update(func(status *Status) { status.Server = server })
}

// ForgetSettings drops what followed from the last applier's mode and delay. None may be running.
func (m *Monitor) ForgetSettings() {
	m.update(func(status *Status) { status.Mode, status.HeldUntil = Automatic, time.Time{} })
}

// Reset forgets all of a sink whose place another may take. No applier may be running.
func (m *Monitor) Reset() error {
	defer m.status.Set(Status{})
	return m.cursor().Move(stream.Position{})
}

func (m *Monitor) update(change func(*Status)) { m.status.Update(change) }

func (m *Monitor) enter(state State, cause error) {
	m.update(func(status *Status) { status.State, status.Cause, status.Latency = state, cause, Prompt })
}

// advance reports a checkpoint, and how many transactions have led to it.
func (m *Monitor) advance(to stream.Position, transactions int) error {
	err := m.cursor().Move(to)
	m.update(func(status *Status) {
		status.dropped = false
		status.Transactions += int64(transactions)
	})
	return err
}

// rest keeps showing a problem that the standby had when its applier was stopped.
func (m *Monitor) rest() {
	if problem := m.Get().Problem(); problem != nil {
		m.enter(Down, problem)
	} else {
		m.enter(Disconnected, nil)
	}
}
