// Package server holds what a failover does to one server, and what a drill asks of two.
// The mirror decides when; this package knows only how.
//
// Invariant: each operation can be run again after it was cut short, and none writes to the binary log.
package server

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/identity"
	"github.com/afterimage-db/afterimage/internal/mysql/semisync"
)

// Dialer reaches servers by their DSNs.
type Dialer struct{}

func connect(ctx context.Context, text string) (*dbconn.Conn, error) {
	dsn, err := dbconn.ParseDSN(text)
	if err != nil {
		return nil, err
	}
	return dsn.Connect(ctx)
}

// Connect returns a server that the caller must close.
func (Dialer) Connect(ctx context.Context, dsn string) (engine.Server, error) {
	conn, err := connect(ctx, dsn)
	if err != nil {
		return nil, err
	}
	return session{conn, dsn}, nil
}

// Inspect reads a standby. It tries again if its session is ended, as all are on an old primary that is rejoining.
func (Dialer) Inspect(ctx context.Context, dsn, agentUser string) (settings engine.ServerSettings, err error) {
	for attempt := 1; ; attempt++ {
		conn, err := connect(ctx, dsn)
		if err == nil {
			settings, err = Inspect(ctx, conn, Inquiry{Role: Promoting, Successor: agentUser})
			conn.Close()
		}
		if attempt == 2 || !dbconn.Transient(err) {
			return settings, err
		}
	}
}

// Knock returns the address at which a server has answered, or "".
func (Dialer) Knock(ctx context.Context, address string) string { return dbconn.Knock(ctx, address) }

// session implements engine.Server.
type session struct {
	conn *dbconn.Conn
	dsn  string
}

func (s session) Close()           { s.conn.Close() }
func (s session) Identity() string { return s.conn.Identity }

func (s session) Fence(ctx context.Context) error {
	return Fence(ctx, s.conn, func(ctx context.Context) (*dbconn.Conn, error) { return connect(ctx, s.dsn) })
}

func (s session) SetUpSync(ctx context.Context, mode engine.Sync) error {
	return semisync.SetUp(ctx, s.conn, mode)
}

func (s session) ListLog(ctx context.Context, probes []stream.Position) (engine.LogListing, error) {
	return identity.Look(ctx, s.conn, probes)
}

func (s session) ReadOnlyState(ctx context.Context) (engine.ReadOnlyState, error) {
	return readOnlyState(ctx, s.conn)
}

func (s session) MakeReadOnly(ctx context.Context) error {
	return setReadOnlyState(ctx, s.conn, engine.ReadOnlyState{ReadOnly: true})
}

func (s session) Executed(ctx context.Context) (engine.GTIDs, error) {
	return executedGTIDs(ctx, s.conn)
}
