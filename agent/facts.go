package agent

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/witness"
)

// headStart is how long a backlog waits for the facts about it, which spare the mirror recording it twice.
const headStart = time.Second

// startWitness begins finding out who makes the transactions, with or without a mirror.
func (a *agent) startWitness() (stop func(), err error) {
	if a.source == nil {
		return func() {}, nil
	}
	a.witness, err = witness.New(witness.Config{
		Source: a.source, Need: &a.need, ConnectionLog: a.ConnectionLog, Folder: filepath.Join(a.Data, "facts"),
		Log: a.Log, Secret: a.memory.Agent, StandsBy: a.memory.standsBy,
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { a.witness.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}, nil
}

// watched returns how long the agent has run with a connection log, or zero if it has none.
func (s *shipment) watched() time.Duration {
	if !s.witnesses() || s.ConnectionLog == "" {
		return 0
	}
	return time.Since(s.started)
}

// startFacts keeps the mirror's facts up to date, and returns once the first are on their way.
func (s *shipment) startFacts(ctx context.Context, group *errgroup.Group) {
	sent := make(chan struct{})
	group.Go(func() error { return s.shipFacts(ctx, sync.OnceFunc(func() { close(sent) })) })
	group.Go(func() error { return s.shipBlindSpots(ctx) })
	if s.sync.on.Get() { // Commits are waiting.
		return
	}
	select {
	case <-sent:
	case <-ctx.Done():
	case <-time.After(headStart):
	}
}

// shipFacts returns only with an error.
func (s *shipment) shipFacts(ctx context.Context, sent func()) error {
	s.witness.Hurry()
	for settled := (stream.Position{}); ; {
		_, moved := s.tailed.Watch()
		if end := s.readableEnd(); settled.Before(end) {
			if err := s.settle(ctx, end); err != nil {
				return err
			}
			settled = end
			sent()
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// shipBlindSpots returns only with an error.
func (s *shipment) shipBlindSpots(ctx context.Context) error {
	for {
		spots, changed := s.witness.BlindSpots.Watch()
		if err := s.link.Send(wire.Message{BlindSpots: &wire.BlindSpots{Latest: spots}}); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(time.Minute): // A cluster takes none while it is being upgraded.
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// readableEnd returns how far this host has the log that is being shipped. It asks nothing of the source.
func (s *shipment) readableEnd() stream.Position {
	shipped := s.tailed.Get()
	view, err := s.log.View()
	if err != nil || len(view.Files) == 0 || replaced(view, shipped) {
		return shipped.at
	}
	end, err := view.Files[len(view.Files)-1].End()
	end.Epoch = shipped.at.Epoch
	if err != nil || end.Base != shipped.at.Base || end.Before(shipped.at) {
		return shipped.at
	}
	return end
}

// settle sends all that can be known of the log up to end, and then says so.
func (s *shipment) settle(ctx context.Context, end stream.Position) error {
	if err := s.witness.CatchUp(ctx); err != nil {
		return err
	}
	said := false
	err := s.witness.Deliver(func(findings []byte, last bool) error {
		facts := wire.Facts{Findings: findings}
		said = last
		if last {
			facts.Settled = end
		}
		if err := s.link.Send(wire.Message{Facts: &facts}); err != nil {
			return err
		}
		select {
		case <-s.factsHeld:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	if err != nil || said {
		return err
	}
	return s.link.Send(wire.Message{Facts: &wire.Facts{Settled: end}})
}
