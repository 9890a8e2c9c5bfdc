package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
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

// fencer carries out a mirror's orders on the server, and upholds a fence when there is no mirror.
type fencer struct {
	// source is nil for a folder of archived logs.
	source *capture.Source
	memory *memory
	sync   *syncKeeper
	log    *slog.Logger
	// orders is held while one is carried out.
	orders sync.Mutex
}

func (g *fencer) current() *fence { return g.memory.now().Fence }

func (g *fencer) orderUnlessFenced() error {
	g.orders.Lock()
	defer g.orders.Unlock()
	if f := g.current(); f == nil || f.Withdrawn {
		return g.order()
	}
	return nil
}

// order has the server fenced anew, and keeps what it was like before any earlier fence.
func (g *fencer) order() error {
	var ordered fence
	if f := g.current(); f != nil {
		ordered.Before = f.Before
	}
	return g.memory.setFence(&ordered)
}

// visit returns why the server is down, or else what work returned.
func (g *fencer) visit(ctx context.Context, work func(context.Context, *dbconn.Conn) error) (down, err error) {
	if g.source == nil {
		return errors.New("the agent has no --dsn"), nil
	}
	if outage := g.source.Outage.Get(); outage.Kind == wire.Silent {
		return errors.New(outage.Cause), nil
	}
	patient, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := g.source.DSN.Connect(patient)
	if dbconn.Code(err) != 0 {
		return nil, fmt.Errorf("the source is up, and refuses the agent: %w", err)
	}
	if err != nil {
		return err, nil
	}
	defer conn.Close()
	if g.source.Opened != nil {
		g.source.Opened(conn)
	}
	if server := g.memory.now().Site.Server; conn.Identity != server && server != "" {
		return errors.New("another server answers at its address"), nil
	}
	ctx, stop := context.WithTimeout(ctx, visitTimeout)
	defer stop()
	return nil, work(ctx, conn)
}

func (g *fencer) obey(ctx context.Context, order wire.ServerRequest) (*wire.ServerState, error) {
	var c wire.ServerState
	if order.Look {
		return &c, nil
	}
	g.orders.Lock()
	defer g.orders.Unlock()
	if order.Fence {
		if err := g.order(); err != nil {
			return nil, err
		}
	}
	down, err := g.visit(ctx, func(ctx context.Context, conn *dbconn.Conn) (err error) {
		switch {
		case order.Fence:
			g.rotateLog(ctx, conn)
			err = g.fenceRun(ctx, conn)
		case order.Lift != nil:
			err = server.Lift(ctx, conn, *order.Lift)
		case order.Portray:
			inquiry := server.Inquiry{Role: server.Fencing, Successor: order.Successor}
			if g.memory.now().Relayed {
				inquiry.Agents++
			}
			if g.sync.acknowledger.Get().Connected() {
				inquiry.Agents++
			}
			inquiry.Synced = g.sync.on.Get()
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
		err = g.memory.setFence(&fence{Before: order.Lift, Withdrawn: true})
	} else if order.Lift != nil && err == nil {
		err = g.memory.setFence(nil)
	}
	return &c, err
}

// rotateLog only spares the mirror reading a long file, so it may fail. It would wait for as long as a commit does.
func (g *fencer) rotateLog(ctx context.Context, conn *dbconn.Conn) {
	replication, err := server.ReadReplication(ctx, conn)
	if err == nil && (replication.SemiSync == "" || g.sync.acknowledger.Get().Connected()) {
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

func (g *fencer) fenceRun(ctx context.Context, conn *dbconn.Conn) error {
	before := g.current().Before
	started, err := startOf(ctx, conn)
	if err == nil && before == nil {
		before = new(engine.ReadOnlyState)
		*before, err = server.Observe(ctx, conn)
		if err == nil {
			err = g.memory.setFence(&fence{Before: before})
		}
	}
	if err == nil {
		err = server.Fence(ctx, conn, g.source.Connect)
	}
	if err != nil {
		return fmt.Errorf("fence the source: %w; `afterimage drill` names the privileges that this takes", err)
	}
	g.log.Warn("fenced the source, which now refuses writes", "source", g.source.DSN)
	return g.memory.setFence(&fence{Started: started, Connection: conn.ID, Before: before})
}

// uphold fences a server that has come back, or lifts a fence that has been withdrawn. It returns no error for
// one that is down.
func (g *fencer) uphold(ctx context.Context) error {
	g.orders.Lock()
	defer g.orders.Unlock()
	f := g.current()
	if f == nil {
		return nil
	}
	_, err := g.visit(ctx, func(ctx context.Context, conn *dbconn.Conn) error {
		if f.Withdrawn {
			if err := server.Lift(ctx, conn, *f.Before); err != nil {
				return fmt.Errorf("lift a fence that no longer holds: %w", err)
			}
			return g.memory.setFence(nil)
		}
		started, err := startOf(ctx, conn)
		if err != nil || f.isOfRun(started, conn) {
			return err
		}
		if checkpoint, _ := conn.Rows(ctx, "SELECT 1 FROM "+change.OwnDatabase+".checkpoint"); len(checkpoint) > 0 {
			return g.memory.setFence(nil) // It has become a standby meanwhile.
		}
		return g.fenceRun(ctx, conn)
	})
	return err
}

// guard upholds the fence with or without a mirror, until ctx ends.
func (g *fencer) guard(ctx context.Context) {
	lastProblem := ""
	_ = every(ctx, guardEvery, func(ctx context.Context) error {
		if err := g.uphold(ctx); err != nil && ctx.Err() == nil && err.Error() != lastProblem {
			lastProblem = err.Error()
			g.log.Error("cannot uphold or lift the fence", "cause", err)
		}
		return nil
	})
}

// forget leaves the server as it is, and fences it no more.
func (g *fencer) forget() error {
	g.orders.Lock()
	defer g.orders.Unlock()
	if g.current() == nil {
		return nil
	}
	return g.memory.setFence(nil)
}

// withdraw is for a server that is the source after all. The guard gives it its writes back.
func (g *fencer) withdraw() error {
	if g.current() == nil {
		return nil // Without waiting for an order that is being carried out.
	}
	g.orders.Lock()
	defer g.orders.Unlock()
	if f := g.current(); f != nil && f.Before != nil {
		return g.memory.setFence(&fence{Before: f.Before, Withdrawn: true})
	}
	return g.memory.setFence(nil)
}
