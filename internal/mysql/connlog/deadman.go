package connlog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

const (
	// silence is how long the server waits for a word from an agent that hangs.
	silence = time.Minute
	// grace leaves a service manager time to start the agent again. It is slept in naps, since the server ends a
	// SLEEP once it has looked for the client, which it does every five seconds.
	grace = 20 * time.Second
	nap   = 4 * time.Second
)

// WaitingStatement begins the one that an agent keeps running on MySQL. It has no table open.
const WaitingStatement = "SET GLOBAL general_log = IF("

// deadman has MySQL turn its log off when the agent has died, as nothing else bounds that file. One connection holds
// a lock, and on another a SET waits for it. A statement that has begun runs to its end without its client.
type deadman struct {
	held bool
	// waiter is the connection of the SET, and done is closed when that has ended. It is nil before the first.
	waiter uint64
	done   chan struct{}
	armed  time.Time
}

func (d *deadman) waiting() bool {
	select {
	case <-d.done:
		return false
	default:
		return d.done != nil
	}
}

func (d *deadman) hold(ctx context.Context, conn *dbconn.Conn, lock string) error {
	if d.held {
		return nil
	}
	if err := conn.ExecSigned(ctx, fmt.Sprintf("SET wait_timeout = %.0f", silence.Seconds())); err != nil {
		return err
	}
	if err := conn.Scan(ctx, "SELECT GET_LOCK("+lock+", 1) <=> 1", &d.held); err != nil || d.held {
		return err
	}
	return errors.New("another session holds the lock " + lock + "; if it is that of an agent that hangs, end it")
}

func (d *deadman) arm(ctx context.Context, r *Runner) error {
	lock := dbconn.Quote(r.Lock)
	if !d.waiting() && d.held && d.done != nil { // The server may have restarted, and the lock gone.
		if err := r.conn.ExecSigned(ctx, "DO 0"); err != nil {
			return err
		}
	}
	if err := d.hold(ctx, r.conn, lock); err != nil || d.waiting() || time.Since(d.armed) < time.Second {
		return err
	}
	conn, err := r.Connect(ctx)
	if err != nil {
		return err
	}
	// 2 is no value for the setting, so then the statement fails and changes nothing; NULL would count as 0. So it does
	// if it is killed, as by a fence, which makes SLEEP return 1.
	statement := WaitingStatement + fmt.Sprintf("CONCAT_WS('', GET_LOCK(%[1]s, -1), RELEASE_LOCK(%[1]s)) "+
		"IS NOT NULL%[2]s AND IS_FREE_LOCK(%[1]s) AND @@global.general_log_file = %[3]s, 0, 2)",
		lock, strings.Repeat(fmt.Sprintf(" AND SLEEP(%.0f) = 0", nap.Seconds()), int(grace/nap)), dbconn.Quote(r.file))
	done := make(chan struct{})
	d.waiter, d.done, d.armed = conn.ID, done, time.Now()
	go func() {
		defer close(done)
		defer conn.Close()
		_ = conn.ExecSigned(context.WithoutCancel(ctx), statement) // However it ends, the next is armed.
	}()
	return nil
}

// disarm ends the SET with no effect.
func (d *deadman) disarm(ctx context.Context, conn *dbconn.Conn) error {
	if !d.waiting() {
		return nil
	}
	err := conn.ExecSigned(ctx, fmt.Sprint("KILL ", d.waiter))
	if err != nil && dbconn.Code(err) != dbconn.ErrUnknownThread {
		return err
	}
	select {
	case <-d.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
