package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

const (
	// killedGrace is how long killed sessions have to end.
	killedGrace = 200 * time.Millisecond
	// barrierSeconds bounds the wait for all of them.
	barrierSeconds = 10
)

func refuseClients(ctx context.Context, conn *dbconn.Conn, connect connector, semiSync string) error {
	mariaDB := conn.Dialect.MariaDB
	err := setScheduler(ctx, conn, false)
	if err == nil && mariaDB {
		err = set(ctx, conn, "tx_read_only", true)
	}
	if err == nil {
		err = makeReadOnly(ctx, conn)
	}
	if dbconn.Code(err) == dbconn.ErrLockWaitTimeout {
		var locking *dbconn.Conn
		if locking, err = connect(ctx); err != nil {
			return err
		}
		err = barrier{conn, locking, semiSync}.force(ctx)
		locking.Close()
	}
	if err != nil {
		return err
	}
	if mariaDB { // An admin's session that is open is bound by neither setting.
		return endSessions(ctx, conn, "TRUE")
	}
	return endSessions(ctx, conn, "id IN (SELECT trx_mysql_thread_id FROM information_schema.innodb_trx WHERE "+
		"trx_rows_modified > 0 OR trx_rows_locked > 0)")
}

// makeReadOnly waits for the statements that are writing, and for locked tables.
func makeReadOnly(ctx context.Context, conn *dbconn.Conn) error {
	if err := set(ctx, conn, "read_only", true); err != nil || conn.Dialect.MariaDB {
		return err
	}
	return set(ctx, conn, "super_read_only", true)
}

// barrier makes a server read-only whose writers do not end by themselves. The global read lock keeps new ones out
// from when it is asked for, while the others are ended. A pending read_only does not, on MySQL.
type barrier struct {
	conn, locking *dbconn.Conn
	// semiSync is the setting by which commits wait, if it is on.
	semiSync string
}

func (b barrier) force(ctx context.Context) error {
	if err := b.locking.Exec(ctx, fmt.Sprint("SET lock_wait_timeout = ", barrierSeconds)); err != nil {
		return err
	}
	released, err := b.lock(ctx)
	if err == nil {
		err = makeReadOnly(ctx, b.locking)
	}
	if released {
		err = errors.Join(err, b.conn.Exec(context.WithoutCancel(ctx), "SET GLOBAL "+b.semiSync+" = ON"))
	}
	return err
}

// lock also reports whether it has turned semi-sync off.
func (b barrier) lock(ctx context.Context) (released bool, err error) {
	locked := make(chan error, 1)
	go func() { locked <- b.locking.Exec(ctx, "FLUSH TABLES WITH READ LOCK") }()
	for killed := false; ; killed = true {
		select {
		case err := <-locked:
			return released, err
		case <-time.After(killedGrace):
		}
		// On MySQL, a commit that waits outlasts its session. It is in the log already, and nobody is left to tell.
		closed := false
		if killed && !released && b.semiSync != "" {
			closed, err = b.closedOnWaiters(ctx)
		}
		if err == nil {
			_, err = killSessions(ctx, b.conn, fmt.Sprint("id <> ", b.locking.ID))
		}
		if err == nil && closed {
			released, err = true, b.conn.Exec(ctx, "SET GLOBAL "+b.semiSync+" = OFF")
		}
		if err != nil {
			return released, errors.Join(err, <-locked)
		}
	}
}

// closedOnWaiters reports whether a commit is waiting, and the lock keeps new ones out.
func (b barrier) closedOnWaiters(ctx context.Context) (bool, error) {
	var waiting, pending int
	err := b.conn.Scan(ctx, fmt.Sprintf("SELECT COUNT(IF(%s, 1, NULL)), "+
		"COUNT(IF(id = %d AND state LIKE 'Waiting for%%', 1, NULL)) FROM information_schema.processlist",
		awaitsAck, b.locking.ID), &waiting, &pending)
	return err == nil && waiting > 0 && pending > 0, err
}

const awaitsAck = "IFNULL(state, '') LIKE '%semi-sync ACK%'"

// killSessions kills the clients that meet a condition, and returns their ids. Those that wait for an acknowledgement
// come last: on MariaDB such a one waits for its whole group, whose other commits succeed as soon as it is killed.
func killSessions(ctx context.Context, conn *dbconn.Conn, condition string) (killed []string, err error) {
	const mostRounds = 5
	for round := 1; ; round++ {
		sessions, err := conn.Rows(ctx, "SELECT id, "+awaitsAck+" FROM information_schema.processlist "+
			"WHERE id <> CONNECTION_ID() AND command NOT LIKE 'Binlog Dump%' "+
			"AND command NOT IN ('Daemon', 'Slave_IO', 'Slave_SQL', 'Slave_worker') "+
			"AND user NOT IN ('system user', 'event_scheduler') AND "+condition+" ORDER BY 2")
		if err != nil {
			return killed, err
		}
		sessions = slices.DeleteFunc(sessions, func(session []string) bool {
			return slices.Contains(killed, session[0])
		})
		waits := func(session []string) bool { return session[1] == "1" }
		// Whoever has come since the last list could be in the group that is released next.
		last := round == mostRounds || !slices.ContainsFunc(sessions, waits) || waits(sessions[0])
		for _, session := range sessions {
			if waits(session) && !last {
				break
			}
			if err := conn.Exec(ctx, "KILL "+session[0]); err != nil && dbconn.Code(err) != dbconn.ErrUnknownThread {
				return killed, err
			}
			killed = append(killed, session[0])
		}
		if last {
			return killed, nil
		}
	}
}

// endSessions is killSessions, and returns once none of them can commit any more.
func endSessions(ctx context.Context, conn *dbconn.Conn, condition string) error {
	ids, err := killSessions(ctx, conn, condition)
	// One that is still there after this long is rolling back.
	for deadline, left := time.Now().Add(2*time.Second), len(ids); err == nil && left > 0 &&
		time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		err = conn.Scan(ctx, "SELECT COUNT(*) FROM information_schema.processlist WHERE id IN ("+
			strings.Join(ids, ", ")+")", &left)
	}
	return err
}
