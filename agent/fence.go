package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/server"
)

const (
	// guardEvery is how long a fenced server may be writable after a restart, where it cannot keep the setting.
	guardEvery = 100 * time.Millisecond
	// probeTimeout is how long a server may hang before it counts as down.
	probeTimeout = 5 * time.Second
	// visitTimeout keeps a server that answers and then hangs, as on a full disk, from holding up all later orders.
	visitTimeout = 30 * time.Second
)

// fence is an order to keep the server from taking writes.
type fence struct {
	// Started is when the run of the server began that has been fenced, in Unix seconds. Each run is
	// fenced once, so that an operator, or the mirror, can lift that.
	Started int64 `json:"started"`
	// Connection is the id of the one that fenced it. Ids begin again in each run, which tells two short runs apart.
	Connection uint64 `json:"connection"`
	// Before is the read-only state that the server had, once it has been fenced.
	Before *engine.ReadOnlyState `json:"before,omitempty"`
	// Withdrawn says that the server is to get that back, as soon as it is up. An agent that
	// restarts must hear that anew, since the standby may have been promoted meanwhile.
	Withdrawn bool `json:"-"`
}

func (f fence) isOfRun(started int64, conn *dbconn.Conn) bool {
	return max(started-f.Started, f.Started-started) <= 1 && conn.ID > f.Connection
}

func (a *agent) setFence(f *fence) error {
	a.remembering.Lock()
	defer a.remembering.Unlock()
	a.memory.Fence = f
	return a.remember()
}

func (a *agent) currentFence() *fence {
	a.remembering.Lock()
	defer a.remembering.Unlock()
	return a.memory.Fence
}

// orderFence has the server fenced anew, and keeps what it was like before any earlier fence.
func (a *agent) orderFence() error {
	var ordered fence
	if f := a.currentFence(); f != nil {
		ordered.Before = f.Before
	}
	return a.setFence(&ordered)
}

// visit returns why the server is down, or else what work returned.
func (a *agent) visit(ctx context.Context, work func(context.Context, *dbconn.Conn) error) (down, err error) {
	if a.source == nil {
		return errors.New("the agent has no --dsn"), nil
	}
	if outage := a.source.Outage.Get(); outage.Kind == wire.Silent {
		return errors.New(outage.Cause), nil
	}
	patient, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := a.source.DSN.Connect(patient)
	if dbconn.Code(err) != 0 {
		return nil, fmt.Errorf("the source is up, and refuses the agent: %w", err)
	}
	if err != nil {
		return err, nil
	}
	defer conn.Close()
	if a.source.Opened != nil {
		a.source.Opened(conn)
	}
	if server := a.server.Get(); conn.Identity != server && server != "" {
		return errors.New("another server answers at its address"), nil
	}
	ctx, stop := context.WithTimeout(ctx, visitTimeout)
	defer stop()
	return nil, work(ctx, conn)
}

func (a *agent) obey(ctx context.Context, order wire.ServerRequest) (*wire.ServerState, error) {
	var c wire.ServerState
	if order.Look {
		return &c, nil
	}
	a.warden.Lock()
	defer a.warden.Unlock()
	if order.Fence {
		if err := a.orderFence(); err != nil {
			return nil, err
		}
	}
	down, err := a.visit(ctx, func(ctx context.Context, conn *dbconn.Conn) (err error) {
		switch {
		case order.Fence:
			a.rotateLog(ctx, conn)
			err = a.fenceRun(ctx, conn)
		case order.Lift != nil:
			err = server.Lift(ctx, conn, *order.Lift)
		case order.Portray:
			inquiry := server.Inquiry{Role: server.Fencing, Successor: order.Successor}
			if a.relayed() {
				inquiry.Agents++
			}
			if a.sync.acknowledger.Get().Connected() {
				inquiry.Agents++
			}
			inquiry.Synced = a.sync.on.Get()
			c.Settings = new(engine.ServerSettings)
			*c.Settings, err = server.Inspect(ctx, conn, inquiry)
		}
		if err != nil {
			return err
		}
		if order.Replicas {
			unsent, err := server.Unsent(ctx, conn)
			if err != nil {
				return err
			}
			c.Unsent = new(append([]string{}, unsent...))
		}
		return readCondition(ctx, conn, &c)
	})
	if down != nil {
		c.Down, c.Dead = down.Error(), errors.Is(down, syscall.ECONNREFUSED) || errors.Is(down, fs.ErrNotExist)
	}
	if order.Lift != nil && down != nil {
		err = a.setFence(&fence{Before: order.Lift, Withdrawn: true})
	} else if order.Lift != nil && err == nil {
		err = a.setFence(nil)
	}
	return &c, err
}

func (a *agent) relayed() bool {
	a.remembering.Lock()
	defer a.remembering.Unlock()
	return a.memory.Relayed
}

// rotateLog only spares the mirror reading a long file, so it may fail. It would wait for as long as a commit does.
func (a *agent) rotateLog(ctx context.Context, conn *dbconn.Conn) {
	replication, err := server.ReadReplication(ctx, conn)
	if err == nil && (replication.SemiSync == "" || a.sync.acknowledger.Get().Connected()) {
		_ = conn.Exec(ctx, "FLUSH LOCAL BINARY LOGS")
	}
}

func readCondition(ctx context.Context, conn *dbconn.Conn, c *wire.ServerState) (err error) {
	if c.ReadOnlyState, err = server.Observe(ctx, conn); err != nil {
		return err
	}
	// If the server refuses, the log shows them too.
	c.Prepared, err = server.PreparedXA(ctx, conn)
	if dbconn.Transient(err) {
		return err
	}
	if conn.Dialect.MariaDB {
		return nil
	}
	return conn.Scan(ctx, "SELECT @@global.gtid_purged", &c.Purged)
}

func startOf(ctx context.Context, conn *dbconn.Conn) (int64, error) {
	var name string
	var uptime int64
	err := conn.Scan(ctx, "SHOW GLOBAL STATUS LIKE 'Uptime'", &name, &uptime)
	return time.Now().Unix() - uptime, err
}

func (a *agent) fenceRun(ctx context.Context, conn *dbconn.Conn) error {
	before := a.currentFence().Before
	started, err := startOf(ctx, conn)
	if err == nil && before == nil {
		before = new(engine.ReadOnlyState)
		*before, err = server.Observe(ctx, conn)
		if err == nil {
			err = a.setFence(&fence{Before: before})
		}
	}
	if err == nil {
		err = server.Fence(ctx, conn, a.source.Connect)
	}
	if err != nil {
		return fmt.Errorf("fence the source: %w; `afterimage drill` names the privileges that this takes", err)
	}
	a.Log.Warn("fenced the source, which now refuses writes", "source", a.source.DSN)
	return a.setFence(&fence{Started: started, Connection: conn.ID, Before: before})
}

// upholdFence fences a server that has come back, or lifts a fence that has been withdrawn. It returns no error for
// one that is down.
func (a *agent) upholdFence(ctx context.Context) error {
	a.warden.Lock()
	defer a.warden.Unlock()
	f := a.currentFence()
	if f == nil {
		return nil
	}
	_, err := a.visit(ctx, func(ctx context.Context, conn *dbconn.Conn) error {
		if f.Withdrawn {
			if err := server.Lift(ctx, conn, *f.Before); err != nil {
				return fmt.Errorf("lift a fence that no longer holds: %w", err)
			}
			return a.setFence(nil)
		}
		started, err := startOf(ctx, conn)
		if err != nil || f.isOfRun(started, conn) {
			return err
		}
		if checkpoint, _ := conn.Rows(ctx, "SELECT 1 FROM "+change.OwnDatabase+".checkpoint"); len(checkpoint) > 0 {
			return a.setFence(nil) // It has become a standby meanwhile.
		}
		return a.fenceRun(ctx, conn)
	})
	return err
}

// guard upholds the fence with or without a mirror, until ctx ends.
func (a *agent) guard(ctx context.Context) {
	lastProblem := ""
	_ = every(ctx, guardEvery, func(ctx context.Context) error {
		if err := a.upholdFence(ctx); err != nil && ctx.Err() == nil && err.Error() != lastProblem {
			lastProblem = err.Error()
			a.Log.Error("cannot uphold or lift the fence", "cause", err)
		}
		return nil
	})
}

// forgetFence leaves the server as it is, and fences it no more.
func (a *agent) forgetFence() error {
	a.warden.Lock()
	defer a.warden.Unlock()
	if a.currentFence() == nil {
		return nil
	}
	return a.setFence(nil)
}

// withdrawFence is for a server that is the source after all. The guard gives it its writes back.
func (a *agent) withdrawFence() error {
	if a.currentFence() == nil {
		return nil // Without waiting for an order that is being carried out.
	}
	a.warden.Lock()
	defer a.warden.Unlock()
	if f := a.currentFence(); f != nil && f.Before != nil {
		return a.setFence(&fence{Before: f.Before, Withdrawn: true})
	}
	return a.setFence(nil)
}
