package capture

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/server"
)

const (
	dumpHeartbeat = 500 * time.Millisecond
	// dumpSilence is generous, because it must also cover the largest event.
	dumpSilence = time.Minute
)

// stream hands the log from a position on to handler, until that or the connection fails.
func (r *Relay) stream(ctx context.Context, id string, from stream.Position, handler replication.EventHandler) error {
	streaming, hangUp := context.WithCancel(ctx)
	defer hangUp()
	config, err := r.Source.replicaConfig(streaming, id)
	if err != nil {
		return err
	}
	config.SynchronousEventHandler = handler
	syncer := replication.NewBinlogSyncer(config)
	defer syncer.Close()
	events, err := syncer.StartSync(mysql.Position{Name: from.FileName(), Pos: uint32(from.Offset)})
	if err == nil {
		_, err = events.GetEvent(streaming) // Events go to the handler, so this returns only an error.
	}
	hangUp()
	if unknownLogin(err) {
		return wire.Finalf("the account %s cannot fetch the log: %v (%v); %s", r.Source.DSN, ErrReplicaLogin, err,
			ReplicaLoginRemedy)
	}
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok && dbconn.Denied(&dbconn.ServerError{Code: refusal.Code}) {
		// A missing privilege has the same code as a password that has just been changed.
		trial, err := r.Source.Connect(ctx)
		if err != nil {
			return err
		}
		trial.Close()
		return r.Source.denial("the source %s refuses to send its log (%s); "+
			"grant that account REPLICATION SLAVE and REPLICATION CLIENT",
			r.Source.DSN, refusal.Message)
	}
	return err
}

// libraryRefusals are how the library says that it cannot log in as the server asks. They have no type.
var libraryRefusals = regexp.MustCompile(
	`auth plugin '.*' is not supported|can not switch auth plugin more than once|readAuthResult: invalid packet`)

func unknownLogin(err error) bool { return err != nil && libraryRefusals.MatchString(err.Error()) }

// ErrReplicaLogin means that an account can run statements, but not fetch the log.
var ErrReplicaLogin = errors.New("its authentication plugin does not work over the replication protocol")

// ReplicaLoginRemedy is what to do about ErrReplicaLogin.
const ReplicaLoginRemedy = "identify the account with caching_sha2_password, mysql_native_password, ed25519 or " +
	"parsec alone, or run the agent beside the server with --capture file"

// TryReplicaLogin logs in as protocol capture does, which is by another library than all else.
func (s *Source) TryReplicaLogin(ctx context.Context) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	config, err := s.replicaConfig(ctx, "")
	if err != nil {
		return err
	}
	conn, err := logInAsReplica(ctx, config)
	if unknownLogin(err) {
		return fmt.Errorf("%w (%w)", ErrReplicaLogin, err)
	}
	if err != nil {
		return err
	}
	return conn.Quit()
}

func logInAsReplica(ctx context.Context, config replication.BinlogSyncerConfig) (*client.Conn, error) {
	return client.ConnectWithDialer(ctx, "", config.Host, config.User, config.Password, "", config.Dialer,
		func(c *client.Conn) error {
			c.SetTLSConfig(config.TLSConfig)
			return nil
		})
}

func (s *Source) replicaConfig(ctx context.Context, id string) (replication.BinlogSyncerConfig, error) {
	// The library can neither fall back to clear nor reread a password, so a login of our own shows it the way.
	trial, err := s.Connect(ctx)
	if err != nil {
		return replication.BinlogSyncerConfig{}, err
	}
	trial.Close()
	login, flavor := trial.Login, mysql.MySQLFlavor
	var flags uint16
	if trial.Dialect.MariaDB {
		flavor, flags = mysql.MariaDBFlavor, replication.BINLOG_SEND_ANNOTATE_ROWS_EVENT
	}
	security, adapt := trial.TLS, func(conn net.Conn) net.Conn { return conn }
	if trial.Dialect.MariaDBSince(parsecSince) {
		security, adapt = nil, func(conn net.Conn) net.Conn {
			return &parsecConn{Conn: conn, password: login.Password, security: trial.TLS}
		}
	}
	var dialed atomic.Bool
	return replication.BinlogSyncerConfig{
		// A server drops a replica when another comes with its id, so ours is unlikely to be anyone's.
		ServerID: crc32.ChecksumIEEE([]byte(id)) | 1<<31,
		Flavor:   flavor, DumpCommandFlag: flags,
		Host: login.Addr, User: login.User, Password: login.Password, TLSConfig: security, Localhost: server.AgentHost,
		RawModeEnabled: true, DisableRetrySync: true, DiscardGTIDSet: true, EventCacheCount: 1,
		HeartbeatPeriod: dumpHeartbeat, ReadTimeout: dumpSilence,
		Logger: slog.New(slog.DiscardHandler),
		Option: func(conn *client.Conn) error {
			_, err := conn.Execute(dbconn.PlainSession)
			return err
		},
		// On closing, the library would dial again to KILL its connection id, which
		// after a restart of the server is someone else's.
		Dialer: func(dialCtx context.Context, _, _ string) (net.Conn, error) {
			if dialed.Swap(true) {
				return nil, net.ErrClosed
			}
			conn, err := new(net.Dialer).DialContext(dialCtx, login.Net, login.Addr)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			return adapt(conn), nil
		},
	}, nil
}

var errEnough = errors.New("the format description has arrived")

// formatTaker keeps a stream's format description, and then ends it.
type formatTaker struct{ format *binlog.Format }

// HandleEvent implements replication.EventHandler.
func (t *formatTaker) HandleEvent(e *replication.BinlogEvent) (err error) {
	if binlog.ParseHeader(e.RawData).Type != binlog.FormatEvent {
		return nil
	}
	t.format, err = binlog.ParseFormat(e.RawData)
	return errors.Join(err, errEnough)
}

func (r *Relay) fetchFormat(ctx context.Context, file stream.Position) (*binlog.Format, error) {
	var taker formatTaker
	if err := r.stream(ctx, r.ID+" survey", file.At(binlog.FirstEvent), &taker); taker.format == nil {
		return nil, err
	}
	return taker.format, nil
}
