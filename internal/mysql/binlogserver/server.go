// Package binlogserver serves archives over the replication protocol, as a primary serves its binary log.
//
// Invariant: a replica gets whole transactions of the history that leads to the present, each once and in order, or
// else error 1236 with the reason. It only reads the archive, at its own pace, and holds nothing back.
package binlogserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/afterimage-db/afterimage/internal/base/connlimit"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

const (
	loginTimeout = 10 * time.Second
	// unknownVersion is announced until a source has a log.
	unknownVersion = "8.4.0"
)

// Server is safe for concurrent use.
type Server struct {
	Gate        *access.Gate
	Certificate func() (*tls.Certificate, error)
	// Use keeps a source open until release is called. The context ends when it is to close.
	Use func(ctx context.Context, name string) (_ *Source, _ context.Context, release func(), err error)
	Log *slog.Logger

	pending     connlimit.Pending
	connections atomic.Uint32
}

// Serve takes one connection from a host, and closes it.
func (s *Server) Serve(ctx context.Context, conn net.Conn, host string) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	defer func() { // Whatever a client sends, the other replicas and the sources go on.
		if cause := recover(); cause != nil {
			s.Log.Error("a bug has ended a replica's connection", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	p := newPackets(conn)
	err := s.serve(ctx, p, host)
	_ = p.tell(err) // It is closed in any case.
	s.Log.Debug("a replica's connection has ended", "host", host, "cause", err)
}

func (s *Server) serve(ctx context.Context, p *packets, host string) error {
	conn := p.conn
	certificate, err := s.Certificate()
	if err != nil {
		s.Log.Error("cannot serve replicas", "cause", err)
		return err
	}
	s.pending.Add(conn)
	overdue := time.AfterFunc(loginTimeout, func() { _ = conn.Close() })
	l, err := greet(p, s.version(ctx), s.connections.Add(1), certificate)
	overdue.Stop()
	s.pending.Remove(conn)
	if errors.Is(err, errPlain) {
		s.Gate.NoteRefusal(access.Caller{Via: "unknown", Address: host}, "log in as a replica without TLS")
	}
	if err != nil {
		return err
	}
	caller, token, err := s.Gate.LogInReplica(l.user, host, l.proves)
	if errors.Is(err, access.ErrPassword) || errors.Is(err, access.ErrThrottled) {
		return failf(mysql.ER_ACCESS_DENIED_ERROR, "Access denied for user %.64q: %v", l.user, err)
	}
	if err != nil {
		return err
	}
	ctx, leave := s.Gate.Attend(ctx, caller)
	defer leave()
	source, ctx, release, err := s.Use(ctx, caller.Sources[0])
	if err != nil {
		return failf(mysql.ER_SERVER_SHUTDOWN, "the mirror cannot serve %s now; see `afterimage status`",
			caller.Sources[0])
	}
	defer release()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	defer source.connections.Add(-1)
	if source.connections.Add(1) > mostConnections {
		return failf(mysql.ER_CON_COUNT_ERROR, "%s has %d replicas' connections, which is the most", source.Name,
			mostConnections)
	}
	if err := l.welcome(p, token, certificate); err != nil {
		return err
	}
	return (&session{packets: p, source: source, caller: caller, gate: s.Gate, log: s.Log}).run(ctx)
}

// version is said before the client has named itself, so it must suit every source that has a login for replicas.
// MySQL leaves tagged GTIDs out of what it asks of an older server, while MariaDB does not look.
func (s *Server) version(ctx context.Context) string {
	best, rank, seen := unknownVersion, 0, map[string]bool{}
	users, _ := s.Gate.Users()
	for _, user := range users {
		if user.Role != access.Replica || seen[user.Sources[0]] {
			continue
		}
		seen[user.Sources[0]] = true
		source, _, release, err := s.Use(ctx, user.Sources[0])
		if err != nil {
			continue
		}
		if format := source.format(); format != nil && rankOf(format) > rank {
			best, rank = versionOf(format), rankOf(format)
		}
		release()
	}
	return best
}

func rankOf(format *binlog.Format) int {
	if format.MariaDB {
		return format.Version
	}
	return format.Version + 1e6
}

func versionOf(format *binlog.Format) string {
	if format == nil {
		return unknownVersion
	}
	version := fmt.Sprintf("%d.%d.%d", format.Version/10000, format.Version/100%100, format.Version%100)
	if format.MariaDB {
		version += "-MariaDB"
	}
	return version + "-afterimage-log"
}
