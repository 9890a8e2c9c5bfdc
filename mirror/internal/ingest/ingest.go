// Package ingest takes the log that agents send into their sources' archives, and carries requests back to them.
//
// Invariant: an archive has one writer, and an agent is told of a block only once that is durable.
package ingest

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// OldPrimaries serves the agents of the servers that failovers have replaced.
type OldPrimaries interface {
	ServeOldPrimary(conn wire.Link, f control.Failover) error
}

// Ingest takes one source's log from its agent into the archive.
type Ingest struct {
	Source  *source.Source
	Link    *Link
	Servers *Servers
	Outages *Outages
	Sync    *Sync
	// OldPrimaries must be set before a source that has had a failover is served.
	OldPrimaries OldPrimaries
	// OnShipping is called when an agent begins to ship.
	OnShipping func()
	// TakenIn counts bytes of log.
	TakenIn atomic.Int64
	Early   watch.Value[EarlyCalls]

	// addresses are where agents have shown the source's servers to be.
	addresses watch.Value[[]string]
	blind     *blindSpots
}

// New returns an Ingest to which no agent has connected yet.
func New(s *source.Source) *Ingest {
	link := &Link{seat: make(chan struct{}, 1), streams: map[string]awaitedStream{}}
	link.State.Set(LinkState{Left: time.Now()})
	blind := &blindSpots{source: s}
	return &Ingest{Source: s, blind: blind, Link: link, OnShipping: func() {}, Sync: newSync(s, link),
		Servers: &Servers{source: s, link: link}, Outages: &Outages{source: s, link: link, blind: blind}}
}

// serveWhileAdmitted hangs up when the agent's token is replaced. The agent is told why when it calls again.
func (g *Ingest) serveWhileAdmitted(ctx context.Context, link wire.Link, hello *wire.Hello) error {
	serving, done := context.WithCancel(ctx)
	defer done()
	go func() {
		if _, err := g.Source.Settings.Wait(serving, func(settings control.Source) bool {
			return !settings.Admits(hello.Secret)
		}); err == nil {
			link.Close()
		}
	}()
	if err := g.Servers.identify(ctx, link, hello); err != nil {
		return err
	}
	g.noteAddress(link.Peer(), hello)
	return g.serve(ctx, link, hello)
}

// serve stores what an agent sends, until the connection ends. It returns an error
// only if the agent was not let in.
func (g *Ingest) serve(ctx context.Context, conn wire.Link, hello *wire.Hello) error {
	ctx, release, err := g.Source.Use(ctx)
	if err != nil {
		return err
	}
	defer release()
	defer context.AfterFunc(ctx, conn.Close)()
	if f, demoted := g.Source.Control.State().Demotion(g.Source.Name, hello.Server); demoted {
		return g.OldPrimaries.ServeOldPrimary(conn, f)
	}
	state := g.Source.Archive.State()
	if hello.StandsBy && !state.IsSource(hello.Server) && len(state.Epochs) > 0 || g.isEarly(ctx, hello) {
		return standBy(conn)
	}
	v, err := g.Link.enter(ctx, conn, hello)
	if err != nil {
		return err
	}
	if err := g.checkAdmission(hello); err != nil {
		g.Link.leave(v, nil)
		return err
	}
	in := &session{ingest: g, source: g.Source, Connection: v}
	err = stage.Guarded(g.Source.Log, func() error { return in.run(ctx) })
	why := wire.FailureOf(err)
	if errors.Is(err, io.EOF) {
		why.Message = "it closed the connection"
	} else if errors.Is(err, net.ErrClosed) {
		why.Message = "the mirror closed the connection"
	}
	if ctx.Err() == nil {
		g.Source.Log.Warn("the agent has left", "peer", conn.Peer(), "cause", why.Message)
	}
	g.Link.leave(v, why)
	if _, agentsWord := errors.AsType[*wire.Failure](err); !agentsWord || in.refused {
		conn.Fail(why)
	}
	return nil
}

// standBy has the agent of a standby call again, until its server is promoted.
func standBy(conn wire.Link) error {
	err := conn.Send(wire.Message{Welcome: &wire.Welcome{OldPrimary: &wire.OldPrimary{}}})
	for m := (wire.Message{}); err == nil && m.OrphanReport == nil; {
		m, err = conn.Receive()
	}
	return err
}

// checkAdmission keeps the old source's bytes out of the new primary's epoch.
func (g *Ingest) checkAdmission(hello *wire.Hello) error {
	state, controlled := g.Source.Archive.State(), g.Source.Control.State()
	epoch := state.Epoch(state.Received)
	isPromoted := hello.Server == epoch.Server || hello.ServerID != 0 && hello.ServerID == epoch.ServerID
	switch _, demoted := controlled.Demotion(g.Source.Name, hello.Server); {
	case demoted || controlled.Failover(g.Source.Name).At(control.StepPrepare, control.StepBegin):
		return errors.New("a failover is changing the source's server")
	case controlled.Failover(g.Source.Name).At(control.StepOpen) && g.Source.Settings.Get().Sync.On():
		return errors.New("the new primary is being set up for --sync")
	case epoch.Promoted && !isPromoted && state.Received.Before(epoch.Start):
		return errors.New("the standby has been promoted, and only an agent that reaches that server, " +
			"or reads its log, can go on with the source")
	}
	return nil
}
