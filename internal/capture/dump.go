package capture

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/dbconn"
	"github.com/afterimage-db/afterimage/internal/wire"
)

const (
	dumpHeartbeat = 500 * time.Millisecond
	// dumpSilence is generous, because it must also cover the largest event.
	dumpSilence = time.Minute
)

var errTorn = errors.New("the file ends inside an event")

// dump is one connection's stream of events.
type dump struct {
	*Relay
	ctx    context.Context
	copied *logCopy
	// next is the offset of the next event in the stream. Below the copy's end, it is one that we have.
	next int64
	// preamble is true until a stream that starts inside a file gets to that place.
	preamble bool
	// behind counts the heartbeats in a row at which the source was somewhere else.
	behind int
}

// dump fetches events until the connection ends. It always returns an error.
func (r *Relay) dump(ctx context.Context, copied *logCopy) error {
	d := &dump{Relay: r, ctx: ctx, copied: copied, next: copied.lastEvent}
	// The protocol's positions have 32 bits, and a file's first events are sent in any case.
	if d.next > math.MaxUint32 || d.next < 1024 {
		d.next = binlog.FirstEvent
	}
	d.preamble = d.next > binlog.FirstEvent
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	config, err := r.replicaConfig(ctx)
	if err != nil {
		return err
	}
	config.SynchronousEventHandler = d
	syncer := replication.NewBinlogSyncer(config)
	stream, err := syncer.StartSync(mysql.Position{Name: copied.end.FileName(), Pos: uint32(d.next)})
	if err == nil {
		_, err = stream.GetEvent(ctx) // Events go to the handler, so this returns only an error.
	}
	syncer.Close()
	if d.flush() != nil {
		err = errors.Join(err, copied.reopen(copied.end.At(0)))
	}
	refusal, refused := errors.AsType[*mysql.MyError](err)
	switch {
	case refused && dbconn.Denied(&dbconn.ServerError{Code: refusal.Code}):
		return wire.Finalf("the source %s refuses to send its log (%s); grant that account REPLICATION SLAVE and REPLICATION CLIENT",
			r.Source.DSN, refusal.Message)
	case refused && strings.Contains(refusal.Message, "truncated in the middle of event") && d.next == copied.end.Offset:
		return errors.Join(errTorn, err)
	}
	return err
}

func (r *Relay) replicaConfig(ctx context.Context) (replication.BinlogSyncerConfig, error) {
	login, flavor := r.Source.DSN.Login(), mysql.MySQLFlavor
	var flags uint16
	err := r.Source.ask(ctx, func(ctx context.Context, conn *dbconn.Conn) error {
		if conn.Dialect.MariaDB {
			flavor, flags = mysql.MariaDBFlavor, replication.BINLOG_SEND_ANNOTATE_ROWS_EVENT
		}
		cipher, err := conn.Rows(ctx, "SHOW SESSION STATUS LIKE 'Ssl_cipher'")
		if login.TLSOptional && (len(cipher) == 0 || cipher[0][1] == "") {
			login.TLS = nil
		}
		return err
	})
	var dialed atomic.Bool
	return replication.BinlogSyncerConfig{
		// A server drops a replica when another comes with its id, so ours is unlikely to be anyone's.
		ServerID: crc32.ChecksumIEEE([]byte(r.ID)) | 1<<31,
		Flavor:   flavor, DumpCommandFlag: flags,
		Host: login.Addr, User: login.User, Password: login.Password, TLSConfig: login.TLS, Localhost: "afterimage",
		RawModeEnabled: true, DisableRetrySync: true, DiscardGTIDSet: true, EventCacheCount: 1,
		HeartbeatPeriod: dumpHeartbeat, ReadTimeout: dumpSilence,
		Logger: slog.New(slog.DiscardHandler),
		// On closing, the library would dial again to KILL its connection id, which
		// after a restart of the server is someone else's.
		Dialer: func(dialCtx context.Context, _, _ string) (net.Conn, error) {
			if dialed.Swap(true) {
				return nil, net.ErrClosed
			}
			conn, err := new(net.Dialer).DialContext(dialCtx, login.Net, login.Addr)
			if err == nil {
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		},
	}, err
}

// HandleEvent implements replication.EventHandler.
func (d *dump) HandleEvent(e *replication.BinlogEvent) error {
	header := binlog.ParseHeader(e.RawData)
	if rotate, ok := e.Event.(*replication.RotateEvent); ok && header.MadeUp() {
		return d.enter(string(rotate.NextLogName))
	}
	switch {
	case header.MadeUp():
		return d.idle()
	case d.preamble && header.Type == binlog.FormatEvent:
		const timeTypeServerAndSize = 13 // The rest differs when a dump starts inside the file.
		return d.expect(e.RawData[:timeTypeServerAndSize], binlog.FirstEvent)
	case d.preamble && header.Type == binlog.StartEncryptionEvent:
		return nil
	}
	d.preamble, d.behind = false, 0
	offset := d.next
	d.next += int64(len(e.RawData))
	if offset < d.copied.end.Offset {
		return d.expect(e.RawData, offset)
	}
	if e.Header.LogPos != 0 && e.Header.LogPos != uint32(d.next) {
		return fmt.Errorf("the server left something out: the event for offset %d says that it ends at %d", offset, e.Header.LogPos)
	}
	if err := d.copied.append(e.RawData); err != nil {
		return err
	}
	if header.Type.IsRows() || header.Type.IsGTID() || header.Type == binlog.TableMapEvent {
		return nil // More of its transaction follows at once.
	}
	return d.flush()
}

func (d *dump) expect(data []byte, offset int64) error {
	same, err := d.copied.holds(data, offset)
	if err == nil && !same {
		return errLeft
	}
	return err
}

func (d *dump) flush() error {
	if err := d.copied.out.Flush(); err != nil {
		return err
	}
	d.state.Update(func(s *relayState) { s.end = d.copied.end })
	return nil
}

// enter follows the server into a file. The first of a stream is the one that was asked for.
func (d *dump) enter(fileName string) error {
	name, err := binlog.ParseFileName(fileName)
	switch {
	case err != nil || name == d.copied.end.At(0):
		return err
	case d.next != d.copied.end.Offset || name.Base != d.copied.end.Base || name.File < d.copied.end.File:
		return errLeft
	}
	// The mirror can be told of a file as soon as it exists, so the state must have it by then.
	d.state.Update(func(s *relayState) { s.end = name })
	if err := d.copied.begin(name); err != nil {
		return err
	}
	d.next, d.preamble = binlog.FirstEvent, false
	return errors.Join(d.flush(), d.awaitRoom())
}

// awaitRoom holds back the next file while the closed ones exceed the spool's limit.
func (d *dump) awaitRoom() error {
	for {
		state, changed := d.state.Watch()
		files, err := d.Spool.list()
		var closed int64
		for _, file := range files {
			if end, err := file.end(); err == nil && file.Name.File >= state.first.File && file.Name.File < state.end.File {
				closed += end.Offset
			}
		}
		if d.Spool.report(closed); err != nil || closed <= max(d.Spool.Limit, 0) {
			return err
		}
		select {
		case <-changed:
		case <-d.ctx.Done():
			return d.ctx.Err()
		}
	}
}

// idle checks that silence means that there is nothing to send. After a reset, a
// server can go on sending heartbeats for a file that it has deleted.
func (d *dump) idle() error {
	if err := d.flush(); err != nil {
		return err
	}
	if end, err := d.Source.Position(d.ctx); err != nil || end == d.copied.end.At(d.next) && d.next == d.copied.end.Offset {
		d.behind = 0
		return err
	}
	if d.behind++; d.behind >= 2 {
		return errors.New("the server has stopped sending its log")
	}
	return nil
}
