package capture

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// Acknowledger is a semi-sync replica that only tells its server how far the mirror has the log. The library's
// replica cannot serve, since it acknowledges each event as it arrives.
//
// Invariant: the server hears of no position that the caller has not given. A dump's start counts as one.
type Acknowledger struct {
	conn   net.Conn
	life   context.Context
	hangUp context.CancelCauseFunc

	mu   sync.Mutex
	sent stream.Position
}

const (
	semiSyncMark = 0xEF
	// ackTimeout is for a server that has stopped reading.
	ackTimeout = 5 * time.Second
)

// Acknowledge connects, and acknowledges an event's boundary. The id tells this agent from other replicas.
func (s *Source) Acknowledge(ctx context.Context, id string, upTo stream.Position) (*Acknowledger, error) {
	a := &Acknowledger{}
	a.life, a.hangUp = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, a.Close)()
	if err := a.begin(s, id, upTo); err != nil {
		a.Close()
		if refusal, refused := errors.AsType[*mysql.MyError](err); refused {
			err = &dbconn.ServerError{Code: refusal.Code, Message: refusal.Message}
		}
		return nil, err
	}
	a.Acknowledge(upTo)
	return a, nil
}

func (a *Acknowledger) begin(s *Source, id string, from stream.Position) error {
	config, err := s.replicaConfig(a.life, id+" acknowledges")
	if err != nil {
		return err
	}
	conn, err := logInAsReplica(a.life, config)
	if err != nil {
		return err
	}
	// While a replica has no UUID, MySQL 5.7 answers SHOW SLAVE HOSTS with a row that no client can read.
	named := "SET @slave_uuid = UUID()"
	for _, statement := range []string{dbconn.PlainSession, named, fmt.Sprintf("SET @rpl_semi_sync_slave = 1, "+
		"@rpl_semi_sync_replica = 1, @mariadb_slave_capability = 4, "+
		"@master_binlog_checksum = @@global.binlog_checksum, "+
		"@source_binlog_checksum = @@global.binlog_checksum, @master_heartbeat_period = %d, "+
		"@source_heartbeat_period = %[1]d", dumpHeartbeat)} {
		if _, err := conn.Execute(statement); err != nil {
			return err
		}
	}
	order := binary.LittleEndian
	// It registers under the agent's host name, so that a failover does not take it for a replica.
	const userPasswordPortRankAndSource = 1 + 1 + 2 + 4 + 4
	register := pack.String(order.AppendUint32([]byte{mysql.COM_REGISTER_SLAVE}, config.ServerID), config.Localhost)
	if err := command(conn, append(register, make([]byte, userPasswordPortRankAndSource)...)); err != nil {
		return err
	}
	if _, err := conn.ReadOKPacket(); err != nil {
		return err
	}
	if from.Offset > math.MaxUint32 || from.Offset < binlog.FirstEvent {
		from.Offset = binlog.FirstEvent
	}
	dump := order.AppendUint16(order.AppendUint32([]byte{mysql.COM_BINLOG_DUMP}, uint32(from.Offset)), 0)
	if err := command(conn, append(order.AppendUint32(dump, config.ServerID), from.FileName()...)); err != nil {
		return err
	}
	a.conn = conn.Conn.Conn
	in := bufio.NewReaderSize(a.conn, 64<<10)
	if err := a.skipEvent(in); err != nil {
		return err
	}
	go func() {
		for a.life.Err() == nil {
			if err := a.skipEvent(in); err != nil {
				a.hangUp(err)
			}
		}
	}()
	return nil
}

func command(conn *client.Conn, payload []byte) error {
	conn.ResetSequence()
	return conn.WritePacket(append(make([]byte, packetHeader), payload...))
}

// skipEvent reads one and drops it, as a server hangs up on a replica that does not read.
func (a *Acknowledger) skipEvent(in *bufio.Reader) error {
	if err := a.conn.SetReadDeadline(time.Now().Add(dumpSilence)); err != nil {
		return err
	}
	for first, size := true, mysql.MaxPayloadLen; size == mysql.MaxPayloadLen; first = false {
		var header [packetHeader]byte
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return err
		}
		size = int(binary.LittleEndian.Uint32(header[:]) & (1<<24 - 1))
		if first {
			if err := checkEvent(in, size); err != nil {
				return err
			}
		}
		if _, err := in.Discard(size); err != nil {
			return err
		}
	}
	return nil
}

func checkEvent(in *bufio.Reader, size int) error {
	const codeAndState, longestRefusal = 1 + 2 + 6, 600
	start, err := in.Peek(min(size, longestRefusal))
	switch {
	case err != nil:
		return err
	case len(start) > codeAndState && start[0] == mysql.ERR_HEADER:
		return &mysql.MyError{Code: binary.LittleEndian.Uint16(start[1:]), Message: string(start[codeAndState:])}
	case len(start) < 2 || start[0] != mysql.OK_HEADER:
		return errors.New("the server has ended its dump")
	}
	return nil
}

// Acknowledge releases the commits up to a position. If that fails, the connection ends.
func (a *Acknowledger) Acknowledge(upTo stream.Position) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.sent.Before(upTo) {
		return
	}
	a.sent = upTo
	payload := append(binary.LittleEndian.AppendUint64([]byte{semiSyncMark}, uint64(upTo.Offset)), upTo.FileName()...)
	err := a.conn.SetWriteDeadline(time.Now().Add(ackTimeout))
	if err == nil {
		_, err = a.conn.Write(framed(payload, 0))
	}
	if err != nil {
		a.hangUp(err)
	}
}

// Ended is closed when the connection has.
func (a *Acknowledger) Ended() <-chan struct{} { return a.life.Done() }

// Connected is false for a nil one too.
func (a *Acknowledger) Connected() bool { return a != nil && a.life.Err() == nil }

// Close ends the connection. Commits go on waiting.
func (a *Acknowledger) Close() { a.hangUp(net.ErrClosed) }
