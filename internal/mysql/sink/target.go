package sink

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// target is what the parts of a session share: the connections, and what holds for as long as those last.
type target struct {
	*Config
	conn      *dbconn.Conn
	context   *sessionContext
	aux       *auxConn
	reader    *binlog.SpanReader
	selection selection
	account   sqltext.AccountName
	maxPacket int
	// roundTrip is the least time that an answer has taken.
	roundTrip time.Duration
}

func connect(ctx context.Context, config *Config) (*target, error) {
	selected, err := newSelection(config.Include, config.Exclude)
	if err != nil {
		return nil, err
	}
	selected.restoring, selected.remote = config.Restoring, &remoteTables{}
	conn, err := config.Standby.Connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	conn.WatchLink(config.Standby)
	return &target{
		Config: config, conn: conn, context: &sessionContext{conn: conn}, aux: &auxConn{standby: config.Standby},
		reader: binlog.NewSpanReader(config.Queue), selection: selected,
	}, nil
}

func (t *target) readAccount(ctx context.Context) error {
	var account string
	if err := t.conn.Scan(ctx, "SELECT CURRENT_USER(), @@max_allowed_packet", &account, &t.maxPacket); err != nil {
		return err
	}
	at := strings.LastIndexByte(account, '@')
	t.account = sqltext.AccountName{User: account[:max(at, 0)], Host: account[at+1:]}
	return nil
}

func (t *target) timeRoundTrip(ctx context.Context) error {
	t.roundTrip = time.Hour
	for tries := 0; tries < 5 && t.roundTrip > quickLink; tries++ {
		began := time.Now()
		if err := t.conn.Exec(ctx, "DO 0"); err != nil {
			return err
		}
		t.roundTrip = min(t.roundTrip, time.Since(began))
	}
	return nil
}

func (t *target) close() {
	t.reader.Close()
	t.aux.close()
	t.conn.Close()
}
