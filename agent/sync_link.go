package agent

import (
	"context"
	"errors"
	"sync"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/semisync"
	"github.com/afterimage-db/afterimage/internal/mysql/server"
)

// startSync takes up the mode that the agent remembers.
func (a *agent) startSync(ctx context.Context) (stop func()) {
	a.sync = &syncKeeper{
		source: a.source, log: a.Log, id: a.memory.Agent, orders: &a.fencer.orders, wake: make(chan struct{}, 1),
		round: syncRound{syncMemory: a.memory.Sync},
		store: func(now syncMemory) error { return a.memory.store(func() { a.memory.Sync = now }) },
		mayTouch: func(conn *dbconn.Conn) bool {
			now := a.memory.now()
			return now.Fence == nil && conn.Identity == now.Site.Server
		},
	}
	a.fencer.sync = a.sync
	if a.source == nil {
		return func() {}
	}
	a.sync.on.Set(a.memory.Sync.Mode.On())
	a.sync.leftover.Set(a.memory.Sync.Leftover)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { a.sync.run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// retireSync is tried again at each call of the mirror, until the server has answered. Behind a fence it also turns
// semi-sync off, after each restart too, or the admin who empties the server would wait for ever.
func (a *agent) retireSync(ctx context.Context, fenced bool) error {
	if !fenced && !a.sync.on.Get() {
		return nil
	}
	a.fencer.orders.Lock()
	defer a.fencer.orders.Unlock()
	a.sync.dropAcknowledger()
	down, err := a.fencer.visit(ctx, func(ctx context.Context, conn *dbconn.Conn) error {
		if fenced {
			// It may have been restarted since the fence.
			if state, err := server.Observe(ctx, conn); err != nil || !state.ReadOnly {
				return err
			}
			if err := semisync.TurnOff(ctx, conn); err != nil {
				return err
			}
		}
		if !a.sync.on.Get() {
			return nil
		}
		return a.sync.retire(ctx, conn)
	})
	if down != nil || dbconn.Transient(err) {
		return nil
	}
	return err
}

// attachSync must follow the check that the log continues the archive, in some epoch.
func (s *shipment) attachSync(epoch uint32) (detach func()) {
	s.syncLink.confirmable.Set(stream.Position{Epoch: epoch})
	if ack := s.acked.Get(); !ack.Withheld && ack.Committed.Epoch == epoch {
		s.syncLink.confirmable.Set(ack.Committed)
	}
	return s.sync.attach(&s.syncLink)
}

// endSoon is end for the way to the first block, which a commit that holds the log's lock may be waiting for.
func (s *shipment) endSoon(ctx context.Context) (stream.Position, error) {
	if !s.sync.on.Get() {
		return s.end(ctx)
	}
	ctx, cancel := capture.Briefly(ctx)
	defer cancel()
	return s.end(ctx)
}

// logIsLocked reports whether a commit that waits keeps the server from listing its log.
func (a *agent) logIsLocked(ctx context.Context) bool {
	if !a.sync.on.Get() {
		return false
	}
	ctx, cancel := capture.Briefly(ctx)
	defer cancel()
	_, err := a.source.Position(ctx)
	return errors.Is(err, capture.ErrLogBusy)
}
