// Package agent ships a source's binary log to a mirror. It runs beside the source,
// only dials out, and decodes nothing.
//
// Invariant: it keeps no position of its own. The mirror says which byte it needs
// next, and the agent sends from there or stops; it never skips.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/dbconn"
	"github.com/afterimage-db/afterimage/internal/disk"
	"github.com/afterimage-db/afterimage/internal/retry"
	"github.com/afterimage-db/afterimage/internal/wire"
)

// Config says which log to ship, and where to.
type Config struct {
	// Mirrors are addresses, as host:port. They are tried in turn.
	Mirrors []string
	// Join is the token that `afterimage source add` printed.
	Join string
	// DSN reaches the source.
	DSN string
	// Data is a folder for this agent alone.
	Data string
	// From is where a new source starts: "oldest", "now", or a position such as
	// "binlog.000007:4711". Once the mirror holds any of the log, it has no effect.
	From string
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// Validate reports what is wrong with the settings themselves, without using them.
func (c Config) Validate() error {
	_, err := newAgent(c)
	return err
}

type agent struct {
	Config
	token  wire.Token
	source dbconn.DSN
	from   start
	memory memory
}

func newAgent(config Config) (*agent, error) {
	if len(config.Mirrors) == 0 || config.Data == "" {
		return nil, errors.New("an agent needs a mirror's address and a data folder")
	}
	for _, address := range config.Mirrors {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, fmt.Errorf("the mirror's address %q is not host:port, such as mirror.example.com:7070", address)
		}
	}
	config.Log = cmp.Or(config.Log, slog.Default())
	a := &agent{Config: config}
	var tokenErr, dsnErr, fromErr error
	a.token, tokenErr = wire.ParseToken(config.Join)
	a.source, dsnErr = dbconn.ParseDSN(config.DSN)
	a.from, fromErr = parseStart(config.From)
	return a, errors.Join(tokenErr, dsnErr, fromErr)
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
	if err := a.memory.load(a.Data); err != nil {
		return err
	}
	delay, lastProblem := retry.NewDelay(), ""
	for attempt := 0; ; attempt++ {
		err := a.connect(ctx, a.Mirrors[attempt%len(a.Mirrors)], func() {
			delay.Reset()
			lastProblem = ""
		})
		if ctx.Err() != nil {
			return nil
		}
		if isFinal(err) {
			return err
		}
		if err.Error() != lastProblem {
			lastProblem = err.Error()
			a.Log.Warn("not shipping; will keep trying", "cause", err)
		}
		delay.Wait(ctx)
	}
}

func isFinal(err error) bool {
	failure, ok := errors.AsType[*wire.Failure](err)
	return ok && failure.Final
}

// connect runs one connection to its end. It calls working at each sign that the mirror accepts data.
func (a *agent) connect(ctx context.Context, address string, working func()) error {
	folder, sourceErr := a.findLog(ctx)
	if sourceErr != nil && !isFinal(sourceErr) {
		return sourceErr
	}
	// Even a fault that ends the agent is worth a call, so that the mirror's status shows it.
	conn, welcome, err := a.dial(ctx, address)
	if err != nil {
		return cmp.Or(sourceErr, fmt.Errorf("mirror %s: %w", address, err))
	}
	defer conn.Close()
	if sourceErr != nil {
		conn.Fail(&wire.Failure{Message: sourceErr.Error(), Final: true})
		return sourceErr
	}
	s := &shipment{agent: a, conn: conn, folder: folder, working: working}
	return s.run(ctx, *welcome)
}

func (a *agent) dial(ctx context.Context, address string) (*wire.Conn, *wire.Welcome, error) {
	conn, err := wire.Dial(ctx, address, a.token, a.memory.Agent)
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, conn.Close)()
	conn.KeepAlive()
	for {
		m, err := conn.Receive(wire.MaxFrame)
		if err != nil {
			conn.Close()
			return nil, nil, err
		}
		if m.Welcome != nil {
			return conn, m.Welcome, nil
		}
	}
}
