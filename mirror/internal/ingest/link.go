package ingest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/lag"
	"github.com/afterimage-db/afterimage/internal/link/wire"
)

var ErrNoAgent = errors.New("no agent is connected")

// Link is a source's seat for one agent.
type Link struct {
	State watch.Value[LinkState]
	// seat is held while an agent is served, so that the archive has one writer.
	seat       chan struct{}
	Departures atomic.Int64
	// Gauge has what the agent has said of where the log ends.
	Gauge watch.Value[lag.Gauge]

	mu       sync.Mutex
	occupant *Connection
	lastID   uint64
	// streams are those that have been asked for, by name.
	streams map[string]awaitedStream
}

type LinkState struct {
	// Agent is nil unless an agent is connected and its log continues the archive.
	Agent *Connection
	// Left is when the last agent did, and why is the reason. Both are zero while one is connected.
	Left time.Time
	Why  *wire.Failure
	// Gap says which file the agent is waiting for.
	Gap string
}

// Connection is one connection of an agent.
type Connection struct {
	Conn  wire.Link
	Hello *wire.Hello
	ended chan struct{}
	// syncs says that it can carry out a SyncOrder.
	syncs bool

	mu      sync.Mutex
	answers map[uint64]chan wire.Answer
}

// enter seats an agent. It displaces an earlier connection of the same agent, which
// may have died unnoticed, but never a rival.
func (l *Link) enter(ctx context.Context, conn wire.Link, hello *wire.Hello) (*Connection, error) {
	v := &Connection{Conn: conn, Hello: hello, ended: make(chan struct{}), answers: map[uint64]chan wire.Answer{}}
	l.mu.Lock()
	if earlier := l.occupant; earlier != nil && earlier.Hello.Agent != hello.Agent {
		l.mu.Unlock()
		return nil, fmt.Errorf("another agent, at %s, is shipping this source; stop one of the two",
			earlier.Conn.Peer())
	} else if earlier != nil {
		earlier.Conn.Close()
	}
	l.occupant = v
	l.mu.Unlock()
	select {
	case l.seat <- struct{}{}:
		return v, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Vacate returns once no agent is being served.
func (l *Link) Vacate(ctx context.Context) error {
	l.mu.Lock()
	if l.occupant != nil {
		l.occupant.Conn.Close()
	}
	l.mu.Unlock()
	select {
	case l.seat <- struct{}{}:
		<-l.seat
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Heard returns when the agent that is being served has last sent a byte, or zero if there is none.
func (l *Link) Heard() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.occupant == nil {
		return time.Time{}
	}
	return l.occupant.Conn.Heard()
}

// agentSilence is three missed pulses.
const agentSilence = 3 * time.Second

// DropIfSilent returns once the agent has been heard, or has been given up. A link to a host that has died would
// otherwise pass for alive until it times out.
func (l *Link) DropIfSilent(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	first := l.Heard()
	// Any byte of the answer will do.
	go func() { _, _ = l.Request(ctx, wire.Request{Order: &wire.ServerRequest{Look: true}}) }()
	for ; ctx.Err() == nil; retry.Pause(ctx, 5*time.Millisecond) {
		switch heard := l.Heard(); {
		case heard.IsZero() || heard.After(first):
			return nil
		case time.Since(heard) > agentSilence:
			return l.Vacate(ctx)
		}
	}
	return context.Cause(ctx)
}

// join adds a channel to the seated agent's link. If that link has ended, the agent will open another.
func (l *Link) join(conn *wire.Conn, bundleID string) {
	l.mu.Lock()
	v := l.occupant
	l.mu.Unlock()
	if v != nil && v.Hello.Bundle == bundleID {
		if bundle, ok := v.Conn.(*wire.Bundle); ok && conn.Send(wire.Message{}) == nil {
			bundle.Add(conn)
			return
		}
	}
	conn.Close()
}

func (l *Link) leave(v *Connection, why *wire.Failure) {
	l.State.Update(func(state *LinkState) {
		if state.Agent != nil {
			state.Left = time.Now()
		}
		state.Agent, state.Why, state.Gap = nil, why, ""
	})
	l.Departures.Add(1)
	close(v.ended)
	l.mu.Lock()
	if l.occupant == v {
		l.occupant = nil
	}
	l.mu.Unlock()
	<-l.seat
}

// Request returns the agent's answer. All that the agent sent before it is durable by then.
func (l *Link) Request(ctx context.Context, request wire.Request) (wire.Answer, error) {
	v := l.State.Get().Agent
	if v == nil {
		return wire.Answer{}, ErrNoAgent
	}
	l.mu.Lock()
	l.lastID++
	request.ID = l.lastID
	l.mu.Unlock()
	answered := make(chan wire.Answer, 1)
	v.mu.Lock()
	v.answers[request.ID] = answered
	v.mu.Unlock()
	defer v.claim(request.ID)
	if v.Conn.Send(wire.Message{Request: &request}) != nil {
		v.Conn.Close()
	}
	select {
	case answer := <-answered:
		if answer.Error != "" {
			return answer, errors.New(answer.Error)
		}
		return answer, nil
	case <-v.ended:
		return wire.Answer{}, ErrNoAgent
	case <-ctx.Done():
		return wire.Answer{}, context.Cause(ctx)
	}
}

// claim returns where an answer is awaited, once.
func (v *Connection) claim(id uint64) chan wire.Answer {
	v.mu.Lock()
	defer v.mu.Unlock()
	defer delete(v.answers, id)
	return v.answers[id]
}

// Connected implements recorder.Agent.
func (l *Link) Connected() (bool, <-chan struct{}) {
	state, changed := l.State.Watch()
	return state.Agent != nil, changed
}

// ReadDefinitions implements recorder.Agent.
func (l *Link) ReadDefinitions(ctx context.Context, tables []change.TableName) error {
	_, err := l.Request(ctx, wire.Request{Definitions: &wire.DefinitionsRequest{Tables: tables}})
	return err
}
