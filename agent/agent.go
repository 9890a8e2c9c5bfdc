// Package agent ships a source's binary log to a mirror. It runs beside the source,
// only dials out, and decodes no row.
//
// Invariant: the mirror says which byte it needs next, and the agent sends from there
// or stops; it never skips.
package agent

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/mysql/filter"
	"github.com/afterimage-db/afterimage/internal/mysql/witness"
)

type agent struct {
	Config
	started time.Time
	dialer  wire.Dialer
	locator locator
	fencer  fencer
	from    start
	rules   filter.Rules
	// reachKnown says that rules has the source's views and triggers.
	reachKnown bool
	memory     memory
	schema     engine.SchemaReading

	// source and monitor are nil for a folder of archived logs.
	source  *capture.Source
	monitor *capture.Monitor
	log     capture.Binlog
	// stopKeeping ends what log does in the background.
	stopKeeping func()
	// unreadable says why the agent chose the replication protocol by itself.
	unreadable error
	need       watch.Value[capture.Need]
	// reached says that the source answered when the log was last opened.
	reached bool
	// resting says that the server is a standby, whose log is not kept.
	resting bool
	sync    *syncKeeper
	// witness is nil without a source.
	witness *witness.Witness
}

// Run ships the log until ctx ends, and then returns nil. It waits out a mirror or
// a source that is down, and returns an error only for what an operator must mend.
func Run(ctx context.Context, config Config) error {
	a, err := newAgent(config)
	if err != nil {
		return err
	}
	lock, err := disk.Lock(vfs.Default, a.Data, "agent")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := a.memory.recall(a.dialer.Token.Source); err != nil {
		return err
	}
	a.dialer.Agent = a.memory.Agent
	a.publishNeed(false)
	defer a.closeLog()
	stopWitness, err := a.startWitness()
	if err != nil {
		return err
	}
	defer stopWitness()
	stopMonitor := a.startMonitor(ctx)
	defer stopMonitor()
	stopSync := a.startSync(ctx)
	defer stopSync()
	guarding, stopGuard := context.WithCancel(ctx)
	var guard sync.WaitGroup
	guard.Go(func() { a.fencer.guard(guarding) })
	defer guard.Wait()
	defer stopGuard()
	delay, lastProblem := retry.NewDelay(), ""
	for {
		began := time.Now()
		shipped, err := a.connect(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if wire.IsFinal(err) {
			return err
		}
		if shipped || errors.Is(err, errOldPrimary) || time.Since(began) > wire.Silence {
			delay.Reset()
		}
		if shipped || err.Error() != lastProblem {
			lastProblem = err.Error()
			a.Log.Warn("not shipping; will keep trying", "cause", err)
		}
		delay.Wait(ctx)
	}
}

// connect runs one link to its end, and reports whether the mirror accepted any data over it.
func (a *agent) connect(ctx context.Context) (shipped bool, err error) {
	sourceErr := a.openLog(ctx)
	if sourceErr != nil && !wire.IsFinal(sourceErr) {
		return false, sourceErr
	}
	// "now" must not drift while the mirror is away, and the spool must know what to keep.
	var guess stream.Position
	if sourceErr == nil && a.memory.Needed.IsZero() {
		guess, _ = a.resolveStart(ctx) // An error matters only if the source turns out to be new.
	}
	// Even a fault that ends the agent is worth a call, so that the mirror's status shows it.
	dialer := a.dialer
	dialer.Server, dialer.ServerID = a.memory.Site.Server, a.folderServerID()
	dialer.StandsBy = a.memory.standsBy()
	if a.source != nil {
		host, port, _ := net.SplitHostPort(a.source.DSN.Login().Addr) // A socket has neither.
		dialer.Port = cmp.Or(port, a.memory.Site.Port)
		if host != "localhost" && !net.ParseIP(host).IsLoopback() {
			dialer.Host = host
		}
	}
	if a.reached && sourceErr == nil && !a.logIsLocked(ctx) {
		dialer.Look = a.look
	}
	link, welcome, err := a.locator.dial(ctx, dialer)
	if err != nil {
		if !guess.IsZero() {
			a.need.Set(capture.Need{From: guess.At(0)})
		}
		return false, cmp.Or(sourceErr, err)
	}
	defer link.Close()
	if sourceErr != nil {
		link.Fail(wire.FailureOf(sourceErr))
		return false, sourceErr
	}
	if welcome.OldPrimary != nil {
		return false, a.standBy(ctx, link, *welcome.OldPrimary)
	}
	s := &shipment{
		agent: a, link: link, welcome: welcome, wake: make(chan struct{}, 1), factsHeld: make(chan struct{}, 1),
	}
	s.syncLink.Link, s.syncLink.end = link, s.endSoon
	s.syncLink.order.Set(welcome.Sync)
	err = s.run(ctx)
	return s.acked.Get().Received != welcome.Received, err
}
