package ingest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/afterimage-db/afterimage/internal/base/connlimit"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Host is a single mirror, or a cluster's member.
type Host interface {
	AgentTLS() (*tls.Config, error)
	Leadership() wire.Leadership
	ServeAgent(context.Context, *wire.Conn, *wire.Hello)
}

// Accept serves the agents that call a listener, until ctx ends.
func Accept(ctx context.Context, listener net.Listener, host Host, log *slog.Logger) error {
	var pending connlimit.Pending
	warning := rate.Sometimes{First: 20, Interval: time.Second} // Strangers must not fill the log.
	connlimit.Accept(ctx, listener, func(plain net.Conn) {
		settings, err := host.AgentTLS()
		if err != nil {
			_ = plain.Close() // A node that has yet to copy the authority. The agent tries the others.
			return
		}
		conn := wire.NewConn(tls.Server(plain, settings))
		pending.Add(plain)
		hello, err := receiveHello(ctx, conn)
		pending.Remove(plain)
		switch {
		case err == nil && hello.Asks:
			_ = conn.Send(wire.Message{Leadership: new(host.Leadership())}) // The agent asks again.
			conn.Close()
		case err == nil:
			host.ServeAgent(ctx, conn, hello)
		// An agent asks all nodes who leads, and hangs up at the first answer.
		case ctx.Err() != nil, errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
			conn.Close()
		default:
			warning.Do(func() { log.Warn("refused a connection", "peer", conn.Peer(), "cause", err) })
			conn.Fail(wire.FailureOf(err))
		}
	})
	return nil
}

func receiveHello(ctx context.Context, conn *wire.Conn) (*wire.Hello, error) {
	defer context.AfterFunc(ctx, conn.Close)()
	// A stranger gets a fixed time, however steadily it trickles.
	defer time.AfterFunc(wire.Silence, conn.Close).Stop()
	hello, err := conn.ReceiveHello()
	if err != nil {
		return nil, fmt.Errorf("before its hello: %w", err)
	}
	if hello.Version != wire.Version {
		return nil, wire.Finalf("the agent speaks protocol version %d, and the mirror %d; upgrade the older of the two",
			hello.Version, wire.Version)
	}
	return hello, nil
}

// Router leads each agent to its source.
type Router struct {
	source.Shared
	Sources source.Set[*Ingest]
}

// ServeAgent serves one connection, until it ends.
func (m Router) ServeAgent(ctx context.Context, conn *wire.Conn, hello *wire.Hello) {
	var link wire.Link = conn
	s, err := m.Sources.Find(hello.Source)
	if err != nil || !s.Source.Settings.Get().Admits(hello.Secret) {
		err = wire.Finalf("the join token is wrong or has been replaced, or its source has been removed; " +
			"use the one that `afterimage source add` or `source token` last printed")
		// A leader that has been replaced may not know the source.
		if deposed := m.Role.Confirm(); deposed != nil {
			err = deposed
		}
	} else {
		conn.KeepAlive()
		switch {
		case hello.Stream == wire.OutageStream:
			s.Outages.serve(ctx, conn, hello)
			return
		case hello.Stream != "":
			s.Link.deliver(conn, hello.Stream)
			return
		case hello.Joins:
			s.Link.join(conn, hello.Bundle)
			return
		case hello.Bundle != "":
			link = wire.NewBundle(conn)
		}
		err = s.serveWhileAdmitted(ctx, link, hello)
	}
	if err != nil && ctx.Err() == nil {
		m.Log.Warn("refused a connection", "peer", conn.Peer(), "cause", err)
		link.Fail(wire.FailureOf(err))
	}
	link.Close()
}
