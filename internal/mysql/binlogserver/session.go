package binlogserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

const (
	largestCommand = 1 << 20
	idleTimeout    = 8 * time.Hour
	// shortestHeartbeat keeps a client from making the mirror spin.
	shortestHeartbeat = 10 * time.Millisecond
)

// Flags of a dump command.
const (
	dumpNonBlocking = 0x01
	// dumpAnnotations is MariaDB's.
	dumpAnnotations = 0x02
)

// session is a client that has logged in.
type session struct {
	packets *packets
	source  *Source
	caller  access.Caller
	gate    *access.Gate
	log     *slog.Logger
	// variables are those that it has set, by their lower-case names without the @.
	variables  map[string]string
	registered bool
}

func (s *session) run(ctx context.Context) error {
	s.variables = map[string]string{}
	for {
		_ = s.packets.conn.SetReadDeadline(time.Now().Add(idleTimeout)) // If it is closed, the read says so.
		command, err := s.packets.read(largestCommand)
		if err != nil || len(command) == 0 || command[0] == mysql.COM_QUIT {
			return err
		}
		switch command[0] {
		case mysql.COM_REGISTER_SLAVE:
			s.registered = true
			fallthrough
		case mysql.COM_PING:
			err = s.packets.writeOK("")
		case mysql.COM_QUERY:
			err = s.answer(ctx, string(command[1:]))
		case mysql.COM_BINLOG_DUMP, mysql.COM_BINLOG_DUMP_GTID:
			err = s.dump(ctx, command)
		default:
			err = mysql.NewDefaultError(mysql.ER_UNKNOWN_COM_ERROR)
		}
		if err := s.packets.tell(err); err != nil {
			return err
		}
	}
}

// request is what a replica has asked for.
type request struct {
	serverID uint32
	// registered tells a replica from mysqlbinlog, whose id means nothing.
	registered bool
	file       string
	offset     int64
	// gtids is nil if it goes by position.
	gtids *gtidSet
	// mariaDB says that gtids is MariaDB's, and knowsMariaDB that the client can read such a log.
	mariaDB, knowsMariaDB bool
	// checksum is the algorithm that it expects until a file says otherwise. It is empty if it knows of none.
	checksum    string
	heartbeat   time.Duration
	follows     bool
	annotations bool
}

func (s *session) parseDump(command []byte) (r request, err error) {
	c := binlog.Cursor{Rest: command[1:]}
	var flags uint64
	if command[0] == mysql.COM_BINLOG_DUMP {
		r.offset, flags, r.serverID = int64(c.Uint(4)), c.Uint(2), uint32(c.Uint(4))
		r.file = string(c.Rest)
	} else {
		flags, r.serverID = c.Uint(2), uint32(c.Uint(4))
		c.Take(c.Int(4) + 8) // A file and an offset, which a server finds for itself too.
		r.gtids, err = decodeGTIDs(c.Take(c.Int(4)))
	}
	if state, given := s.variables["slave_connect_state"]; given && r.gtids == nil {
		r.gtids, r.mariaDB = &gtidSet{}, true
		err = r.gtids.addAll(engine.GTIDs{Set: state, MariaDB: true})
	}
	if err := errors.Join(err, c.Err); err != nil {
		return r, stopf("the request for the log cannot be read: %.200v", err)
	}
	if s.variables["slave_until_gtid"] != "" {
		return r, stopf("the mirror does not stop at a GTID; use START SLAVE UNTIL with a file and a position")
	}
	r.follows, r.annotations = flags&dumpNonBlocking == 0 && r.serverID != 0, flags&dumpAnnotations != 0
	r.registered = s.registered
	r.checksum = strings.ToUpper(s.either("binlog_checksum"))
	capability, _ := strconv.Atoi(s.variables["mariadb_slave_capability"]) // Without one, it has none.
	r.knowsMariaDB = capability >= 4
	if period, err := strconv.ParseFloat(s.either("heartbeat_period"), 64); err == nil && period > 0 {
		r.heartbeat = max(time.Duration(min(period, float64(idleTimeout))), shortestHeartbeat)
	}
	return r, nil
}

// either returns a variable that newer clients begin with source_, and older ones with master_.
func (s *session) either(name string) string {
	if value, has := s.variables["source_"+name]; has {
		return value
	}
	return s.variables["master_"+name]
}

func (r request) String() string {
	if r.gtids != nil {
		return fmt.Sprintf("after the GTIDs %.2000q", r.gtids)
	}
	return fmt.Sprintf("from %.200q at %d", r.file, r.offset)
}

func (s *session) dump(ctx context.Context, command []byte) error {
	r, err := s.parseDump(command)
	entry := s.source.replicas.enter(engine.Replica{
		User: s.caller.Name, Host: s.caller.Address, ServerID: r.serverID, ByGTID: r.gtids != nil,
	})
	if err == nil {
		err = s.gate.Log.Add(s.caller, s.source.Name, "asked for the binary log "+r.String())
	}
	if err == nil && r.follows {
		var cancel func()
		ctx, cancel = context.WithCancel(ctx)
		go func() { // A replica sends nothing more, but its hanging up must be noticed.
			_ = s.packets.conn.SetReadDeadline(time.Time{})
			_, _ = io.Copy(io.Discard, s.packets.conn)
			cancel()
		}()
	}
	if err == nil {
		err = (&sender{source: s.source, packets: s.packets, request: r, entry: entry}).run(ctx)
	}
	refused, is := errors.AsType[*mysql.MyError](err)
	if !is {
		entry.leave("")
		return err
	}
	entry.leave(refused.Message)
	s.log.Warn("a replica is refused", "source", s.source.Name, "user", s.caller.Name, "host", s.caller.Address,
		"server_id", r.serverID, "cause", refused.Message)
	_ = s.gate.Log.Add(s.caller, s.source.Name, "was refused the binary log: "+refused.Message) // It is in any case.
	if err := s.packets.tell(err); err != nil {
		return err
	}
	return io.EOF
}
