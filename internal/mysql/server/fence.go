package server

import (
	"context"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

func strictVariable(conn *dbconn.Conn) string {
	if conn.Dialect.MariaDB {
		return "tx_read_only"
	}
	return "super_read_only"
}

func readOnlyState(ctx context.Context, conn *dbconn.Conn) (p engine.ReadOnlyState, err error) {
	on := func(name string) string { return "CONCAT(@@global." + name + ") NOT IN ('0', 'OFF', 'DISABLED')" }
	err = conn.Scan(ctx, "SELECT "+on("read_only")+", "+on(strictVariable(conn))+", "+on("event_scheduler"),
		&p.ReadOnly, &p.Strict, &p.Scheduler)
	return p, err
}

// Observe returns all that a fence changes.
func Observe(ctx context.Context, conn *dbconn.Conn) (engine.ReadOnlyState, error) {
	p, err := readOnlyState(ctx, conn)
	if err == nil {
		p.Replication, err = ReadReplication(ctx, conn)
	}
	return p, err
}

// set changes a setting, so that it outlasts a restart where the server can do that.
func set(ctx context.Context, conn *dbconn.Conn, name string, on bool) error {
	assignment := name + " = " + map[bool]string{true: "ON", false: "OFF"}[on]
	if conn.Dialect.MySQLSince(80000) {
		return conn.Exec(ctx, "SET PERSIST "+assignment)
	}
	return conn.Exec(ctx, "SET GLOBAL "+assignment)
}

func setScheduler(ctx context.Context, conn *dbconn.Conn, on bool) error {
	if now, err := readOnlyState(ctx, conn); err != nil || now.Scheduler == on {
		return err
	}
	return conn.Exec(ctx, fmt.Sprintf("SET GLOBAL event_scheduler = %t", on))
}

func setStrict(ctx context.Context, conn *dbconn.Conn, on bool) error {
	was, err := readOnlyState(ctx, conn)
	if err == nil {
		err = set(ctx, conn, strictVariable(conn), on)
	}
	if err == nil && was.Strict && !on {
		err = endReadOnlySessions(ctx, conn)
	}
	return err
}

// endReadOnlySessions is for MariaDB, where a session that began under tx_read_only keeps it. The applier's have
// switched that off for themselves.
func endReadOnlySessions(ctx context.Context, conn *dbconn.Conn) error {
	if !conn.Dialect.MariaDB {
		return nil
	}
	return endSessions(ctx, conn, "NOT id <=> IS_USED_LOCK("+change.ApplierLock+") "+
		"AND IS_FREE_LOCK("+change.LaneLock("id")+")")
}

// setReadOnlyState lets read_only be the last to give way, whichever way it goes.
func setReadOnlyState(ctx context.Context, conn *dbconn.Conn, p engine.ReadOnlyState) error {
	err := setStrict(ctx, conn, p.Strict)
	if err == nil {
		err = set(ctx, conn, "read_only", p.ReadOnly)
	}
	if err == nil {
		err = setScheduler(ctx, conn, p.Scheduler)
	}
	return err
}

// Lift gives a server back what Observe found before a fence.
func Lift(ctx context.Context, conn *dbconn.Conn, before engine.ReadOnlyState) error {
	was := before.Replication
	now, err := ReadReplication(ctx, conn)
	if err == nil && was.SemiSync != "" && now.SemiSync == "" {
		err = conn.Exec(ctx, "SET GLOBAL "+dbconn.Qualified(was.SemiSync)+" = ON")
	}
	if err == nil {
		err = rejoinCluster(ctx, conn, was, now) // First, as its cluster would never get what it committed outside.
	}
	if err == nil && was.Group != nil && !was.Group.Alone {
		// The group may have another primary by now, and sets read_only as it sees fit.
		err = setScheduler(ctx, conn, before.Scheduler)
	} else if err == nil {
		err = setReadOnlyState(ctx, conn, before)
	}
	if err != nil {
		return err
	}
	return switchChannels(ctx, conn, "START", stoppedSince(was.Channels, now.Channels))
}

// connector opens one more connection to the same server.
type connector func(context.Context) (*dbconn.Conn, error)

// Fence makes a server refuse all writes, and ends the sessions and the replication that could still make one.
// It tells no client that a commit has succeeded which was waiting for an acknowledgement.
func Fence(ctx context.Context, conn *dbconn.Conn, connect connector) error {
	if err := conn.Exec(ctx, "SET lock_wait_timeout = 1"); err != nil {
		return err
	}
	replication, err := ReadReplication(ctx, conn)
	if err != nil {
		return err
	}
	if err := refuseClients(ctx, conn, connect, replication.SemiSync); err != nil {
		return err
	}
	if err := switchChannels(ctx, conn, "STOP", replication.Channels); err != nil {
		return err
	}
	return leaveCluster(ctx, conn, replication)
}

// PreparedXA returns the ids of the XA transactions that await their second phase.
func PreparedXA(ctx context.Context, conn *dbconn.Conn) (ids []string, err error) {
	const errMayNotSee = 1401 // What MySQL 8 says without XA_RECOVER_ADMIN.
	rows, err := conn.Rows(ctx, "XA RECOVER")
	for _, row := range rows {
		ids = append(ids, fmt.Sprintf("%q", row[3]))
	}
	if dbconn.Code(err) == errMayNotSee {
		err = fmt.Errorf("XA RECOVER: %w; grant the account XA_RECOVER_ADMIN ON *.*", err)
	}
	return ids, err
}
