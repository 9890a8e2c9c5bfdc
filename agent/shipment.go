package agent

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
)

// shipment is one link to the mirror.
type shipment struct {
	*agent
	link    wire.Link
	welcome wire.Welcome
	// start is where the epoch's consumers begin.
	start stream.Position
	// began is when the shipping did.
	began time.Time

	acked watch.Value[wire.Ack]
	// held is the answer to the one Check that may be open.
	held       watch.Value[*bool]
	tailed     watch.Value[tailed]
	heldBack   watch.Value[heldBack]
	schemaSent atomic.Bool
	// wake makes the tail look for new bytes and files at once.
	wake chan struct{}
	// factsHeld answers the one message of findings that may be open.
	factsHeld  chan struct{}
	leadership watch.Value[wire.Leadership]
	settings   settingsReport
	syncLink   syncLink
}

// tailed is the file that is being shipped, and how much of it has been.
type tailed struct {
	at   stream.Position
	info os.FileInfo
}

// heldBack says that when the log had come to size, a filter had whole transactions only up to whole.
type heldBack struct{ size, whole stream.Position }

func (s *shipment) run(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.link.Close)()
	defer s.need.Update(func(need *capture.Need) { need.Shipping = false })
	s.acked.Set(s.welcome.Ack)
	linked, cut := context.WithCancelCause(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		cut(fmt.Errorf("mirror %s: %w", s.link.Peer(), s.listen(linked, &listening)))
		s.link.Close()
	})
	listening.Go(func() {
		cut(s.watchLeader(linked))
		s.link.Close()
	})
	err := s.ship(linked)
	if err != nil && s.unreadable != nil && wire.IsFinal(err) {
		err = fmt.Errorf("%w (the replication protocol was used because: %w)", err, s.unreadable)
	}
	// The mirror hangs up once it has stored all that came before.
	hangUp := time.AfterFunc(wire.Silence, s.link.Close)
	defer hangUp.Stop()
	stillLinked := linked.Err() == nil && s.link.Send(wire.Message{Failure: wire.FailureOf(err)}) == nil
	listening.Wait()
	if cause := context.Cause(linked); !wire.IsFinal(err) && (!stillLinked || wire.IsFinal(cause)) {
		return cause
	}
	return err
}

// ship returns only with an error.
func (s *shipment) ship(ctx context.Context) error {
	if err := s.learnReach(ctx); err != nil {
		return err
	}
	resets, counted := s.countResets(ctx)
	from, err := s.findStart(ctx)
	// Only a log that continues the archive shows that the server is the source.
	if err == nil && s.welcome.Received.IsZero() {
		err = s.fencer.forget()
	} else if err == nil && !s.welcome.Fenced {
		err = s.fencer.withdraw()
	}
	if err != nil {
		return err
	}
	s.tailed.Set(tailed{at: from.next})
	defer s.attachSync(from.next.Epoch)()
	if _, err := s.endSoon(ctx); err == nil && counted {
		if err := s.memory.noteResets(resets); err != nil {
			return err
		}
	}
	// They go first, so that no statement is applied without them.
	if err := s.checkSettings(ctx); err != nil {
		return err
	}
	s.need.Update(func(need *capture.Need) { need.Shipping = true })
	s.began = time.Now()
	if err := s.link.Send(wire.Message{
		Shipping: &wire.Shipping{
			Filter: s.filter(), Facts: s.witnesses(), Pulses: true, Syncs: s.witnesses(), Lapse: s.memory.lapse(),
			Watched: s.watched(),
		},
	}); err != nil {
		return err
	}
	s.Log.Info("shipping", "source", s.dialer.Token.Source, "mirror", s.link.Peer(), "from", from.next)
	group, ctx := errgroup.WithContext(ctx)
	if s.witnesses() {
		s.startFacts(ctx, group)
	}
	group.Go(func() error { return s.tail(ctx, from) })
	group.Go(func() error { return s.readAcks(ctx) })
	group.Go(func() error { return s.watchSource(ctx) })
	group.Go(func() error { return every(ctx, siteCheck, s.checkSettings) })
	group.Go(func() error { return every(ctx, pulseEvery, s.pulse) })
	if s.PurgeShipped > 0 {
		group.Go(func() error { return s.purge(ctx) })
	}
	return group.Wait()
}

// witnesses reports whether there is a server to learn facts from.
func (s *shipment) witnesses() bool { return s.witness != nil && s.memory.Site.Server != "" }

func every(ctx context.Context, interval time.Duration, work func(context.Context) error) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(interval):
		}
		if err := work(ctx); err != nil {
			return err
		}
	}
}

// listen takes the mirror's messages. Requests run beside it, so that none delays another.
func (s *shipment) listen(ctx context.Context, requests *sync.WaitGroup) error {
	for {
		m, err := s.link.Receive()
		switch {
		case err != nil:
			return err
		case m.Ack != nil:
			s.sync.confirm(&s.syncLink, *m.Ack)
			s.acked.Set(*m.Ack)
		case m.SyncOrder != nil:
			s.syncLink.order.Set(*m.SyncOrder)
			s.sync.hurry()
		case m.Leadership != nil:
			s.locator.members.Set(m.Leadership.Members)
			s.leadership.Set(*m.Leadership)
		case m.Held != nil:
			s.held.Set(m.Held)
		case m.FactsHeld:
			select {
			case s.factsHeld <- struct{}{}:
			default:
			}
		case m.Request != nil:
			if s.witness != nil {
				s.witness.Hurry()
			}
			// If the link has broken, the next Receive says so.
			requests.Go(func() { _ = s.link.Send(wire.Message{Answer: s.answer(ctx, *m.Request)}) })
		}
	}
}

func (s *shipment) readAcks(ctx context.Context) error {
	for {
		// A new epoch is for the next link to enter, which empties the spool first.
		ack, err := s.acked.Wait(ctx, func(ack wire.Ack) bool {
			return ack.Committed.Epoch == s.memory.Needed.Epoch && ack.Committed.File > s.memory.Needed.File
		})
		if err == nil {
			err = s.setNeeded(ack.Committed)
		}
		if err != nil {
			return err
		}
	}
}

// awaitAck returns once the mirror holds all up to at.
func (s *shipment) awaitAck(ctx context.Context, at stream.Position) (wire.Ack, error) {
	return s.acked.Wait(ctx, func(ack wire.Ack) bool { return ack.Received == at })
}

func (s *shipment) hurry() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}
