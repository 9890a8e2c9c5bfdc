package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/lag"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
	"github.com/afterimage-db/afterimage/queue"
)

// ordersTimeout is how long an agent whose log finds no room stays for the orders of a failover.
const ordersTimeout = 3 * time.Second

// takeOrderAnswers drops all else that the agent sends, so that a failover can still fence the source or give it back.
func (in *session) takeOrderAnswers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, ordersTimeout)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return
		case m, open := <-in.inbox:
			if !open {
				return
			}
			if m.Answer != nil && m.Answer.Condition != nil {
				_ = in.take(ctx, m) // Passing on an answer cannot fail.
			}
		}
	}
}

// messagesInFlight bounds what is held in memory, and what one fsync covers.
const messagesInFlight = 32

// ClockTolerance is how far an agent's clock may be from the mirror's, and still be believed.
const ClockTolerance = time.Minute

// session is the state of one visit.
type session struct {
	ingest *Ingest
	source *source.Source
	*Connection
	inbox   chan wire.Message
	unacked bool
	// refused says that the mirror, and not the agent, gave up.
	refused bool
	// factless says that the agent will send no facts, so there are none to wait for.
	factless bool
	// quiet is the last time that the archive was told of, at which the log had not grown.
	quiet time.Time
	acks  acks
}

func (in *session) run(ctx context.Context) error {
	order := in.ingest.Sync.order()
	if err := in.welcome(ctx, order); err != nil {
		return err
	}
	announcing, stop := context.WithCancel(ctx)
	defer stop()
	go in.announce(announcing)
	go in.tell(announcing, order)
	in.inbox = make(chan wire.Message, messagesInFlight)
	var receiveErr error
	go func() {
		defer close(in.inbox)
		receiveErr = stage.Guarded(in.source.Log, in.receive)
	}()
	for first := range in.inbox {
		// All that has arrived while the last fsync ran shares the next.
		err := in.take(ctx, first)
		for waiting := len(in.inbox); waiting > 0 && err == nil; waiting-- {
			err = in.take(ctx, <-in.inbox)
		}
		err = errors.Join(err, in.acknowledge(ctx))
		if err != nil {
			in.refused = true
			if disk.Full(err) && in.source.FailingOver.Load() > 0 {
				in.takeOrderAnswers(ctx)
			}
			return err
		}
	}
	return receiveErr
}

func (in *session) receive() error {
	for {
		m, err := in.Conn.Receive()
		if err != nil {
			return err
		}
		// It is timed as it arrives, and not after the blocks before it.
		if m.Pulse != nil {
			in.ingest.Link.Gauge.Update(func(g *lag.Gauge) { g.Note(time.Now(), *m.Pulse) })
			continue
		}
		if m.Shipping != nil {
			in.ingest.Link.Gauge.Update(func(g *lag.Gauge) { g.Connect(time.Now()) })
		}
		select {
		case in.inbox <- m:
		case <-in.ended:
		}
	}
}

func (in *session) take(ctx context.Context, m wire.Message) error {
	switch {
	case m.Shipping != nil:
		return in.noteShipping(ctx, *m.Shipping)
	case m.Survey != nil:
		return in.beginEpoch(ctx, *m.Survey)
	case m.Check != nil:
		held, err := in.source.Archive.HoldsWhole(*m.Check)
		if err != nil {
			return err
		}
		return in.Conn.Send(wire.Message{Held: &held})
	case m.Gap != nil:
		in.ingest.Link.State.Update(func(state *LinkState) { state.Gap = *m.Gap })
	case m.SyncReport != nil:
		return in.ingest.Sync.take(*m.SyncReport)
	case m.Facts != nil:
		return in.takeFacts(*m.Facts)
	case m.BlindSpots != nil:
		in.ingest.Outages.noteLogin() // A refusal may have ended while the mirror was away.
		return in.ingest.blind.take(m.BlindSpots.Latest)
	case m.Block != nil:
		if err := in.source.RoomForBlock(len(m.Block.Data)); err != nil {
			return err
		}
		in.unacked = true
		// Records expire by this time, so it must not be the source's host that can set it.
		if now := time.Now(); now.Sub(m.Block.ReadAt).Abs() > ClockTolerance {
			m.Block.ReadAt = now
		}
		if err := in.notePause(*m.Block); err != nil {
			return err
		}
		in.ingest.TakenIn.Add(int64(len(m.Block.Data)))
		return in.source.Archive.Apply(archive.Command{Block: m.Block})
	case m.Begin != nil:
		in.unacked = true
		return in.source.Archive.Apply(archive.Command{
			Begin: &archive.Begin{Start: m.Begin.Start, Server: m.Begin.Server, Unloaded: m.Begin.Unloaded},
		})
	case m.Rotate != nil:
		// A file is closed only once it has been read through.
		if err := in.acknowledge(ctx); err != nil {
			return err
		}
		// MariaDB clears the bit only after it has opened the next file.
		m.Rotate.LeftInUse = m.Rotate.LeftInUse && !in.source.Progress().FileEnded
		in.unacked = true
		return in.source.Archive.Apply(archive.Command{Rotate: m.Rotate})
	case m.TakeBack:
		// The torn bytes need not read.
		if err := in.source.Archive.Sync(); err != nil {
			return err
		}
		in.unacked = true
		return in.source.Queue.TakeBack(ctx)
	case m.Reading != nil:
		return in.source.Archive.Apply(archive.Command{Reading: m.Reading})
	case m.Settings != nil:
		return in.takeSettings(*m.Settings)
	case m.Answer != nil:
		if awaited := in.claim(m.Answer.ID); awaited != nil {
			awaited <- *m.Answer
		}
	}
	return nil
}

// notePause keeps what the agent's pulses prove: that a block was written after some time, whatever its events say.
func (in *session) notePause(next archive.Block) error {
	const precision = time.Second / 2
	quiet := in.ingest.Link.Gauge.Get().QuietBefore(next.At)
	if quiet.IsZero() || quiet.Sub(in.quiet) < precision && next.At.Offset > 0 {
		return nil
	}
	in.quiet = quiet
	// The block's time may be of the agent's clock.
	empty := archive.Block{At: next.At, ReadAt: next.ReadAt.Add(-max(time.Since(quiet), 0))}
	return in.source.Archive.Apply(archive.Command{Block: &empty})
}

// acknowledge makes all so far durable, and only then tells the queue and the agent.
func (in *session) acknowledge(ctx context.Context) error {
	if !in.unacked {
		return nil
	}
	in.unacked = false
	if err := in.source.Archive.Sync(); err != nil {
		return err
	}
	err := in.source.Queue.CatchUp(ctx)
	if queue.Unreadable(err) {
		return wire.Finalf("%v; all before it is kept, and nothing after it can be: "+
			"restore that file on the source and restart the agent, "+
			"or add the source anew from a fresh copy", err)
	}
	if err != nil {
		return err
	}
	if err := in.settleUnaided(); err != nil {
		return err
	}
	in.acks.send(in.Conn, in.source.Settings.Get().Sync.On(), in.ack)
	return nil
}

func (in *session) takeFacts(facts wire.Facts) error {
	err := in.source.Facts.Accept(facts.Findings, facts.Settled)
	if err == nil && len(facts.Findings) > 0 {
		_ = in.Conn.Send(wire.Message{FactsHeld: true}) // As with an ack.
	}
	return err
}

func (in *session) settleUnaided() error {
	if !in.factless {
		return nil
	}
	return in.source.Facts.Accept(nil, in.source.Progress().Committed)
}

// ack reads the failover's step last. So what it lets the server confirm was in the queue before StepDrain was on
// record, and lies before any fork that is found from there on.
func (in *session) ack() wire.Ack {
	progress := in.source.Progress()
	ack := wire.Ack{
		Received: in.source.Archive.State().Received, Committed: progress.Committed, FileEnded: progress.FileEnded,
	}
	f := in.source.Failover()
	ack.Withheld = !f.Planned && f.At(control.StepDrain, control.StepPrepare, control.StepBegin)
	return ack
}

// announce tells an agent of the other nodes, and that this one is alive, until the link ends.
func (in *session) announce(ctx context.Context) {
	for role := in.source.Role; role.Name() == source.Leader; {
		if in.Conn.Send(wire.Message{Leadership: new(role.Leadership())}) != nil ||
			!retry.Pause(ctx, wire.LeadershipEvery) {
			return
		}
	}
}
