package agent

import (
	"context"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/link/wire"
)

// outageRedial is short, since a mirror that has not been told takes the source to be up.
const outageRedial = time.Second

// startMonitor begins watching whether the source is up, and telling the mirror when it is not.
func (a *agent) startMonitor(ctx context.Context) (stop func()) {
	if a.source == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { a.monitor.Run(ctx) })
	running.Go(func() { a.reportOutages(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (a *agent) reportOutages(ctx context.Context) {
	for ctx.Err() == nil {
		if _, err := a.source.Outage.Wait(ctx, wire.Outage.Down); err != nil {
			return
		}
		if err := a.reportOutage(ctx); err != nil {
			a.Log.Debug("cannot tell the mirror that the source is down", "cause", err)
			retry.Pause(ctx, outageRedial)
		}
	}
}

// reportOutage returns nil once the source is back, or another node has to be told.
func (a *agent) reportOutage(ctx context.Context) error {
	address, err := a.locator.find(ctx)
	if err != nil {
		return err
	}
	dialer := a.dialer
	dialer.Server, dialer.StandsBy = a.memory.now().Site.Server, a.memory.standsBy()
	conn, err := dialer.DialOutage(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cut := context.WithCancelCause(ctx)
	defer cut(nil)
	go func() {
		for ctx.Err() == nil {
			if _, err := conn.Receive(); err != nil {
				cut(err)
			}
		}
	}()
	for {
		outage, changed := a.source.Outage.Watch()
		leader, moved := a.locator.leader.Watch()
		if !outage.Down() || leader != address {
			return nil
		}
		if err := conn.Send(wire.Message{Outage: &outage}); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-moved:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
