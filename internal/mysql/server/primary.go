package server

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// Prepare gives the server the GTID history of the old primary, if there is one.
func (s session) Prepare(ctx context.Context, in engine.KnownGTIDs) (p engine.Prepared, err error) {
	var logging bool
	if err := s.conn.Scan(ctx, "SELECT @@log_bin, @@global.server_id", &logging, &p.ServerID); err != nil {
		return p, err
	}
	if !logging {
		p.Notes = append(p.Notes,
			"it writes no binary log, so nothing that is done to it from now on can be mirrored or audited")
		return p, nil
	}
	if note, err := inherit(ctx, s.conn, in); err != nil {
		return p, err
	} else if note != "" {
		p.Notes = append(p.Notes, note)
	}
	if err := s.conn.Exec(ctx, "FLUSH LOCAL BINARY LOGS"); err != nil {
		return p, fmt.Errorf("begin a new log file: %w; grant its account RELOAD", err)
	}
	if p.Executed, err = executedGTIDs(ctx, s.conn); err != nil {
		return p, err
	}
	p.Start, err = s.conn.LogPosition(ctx)
	return p, err
}

// run stops at the first statement that fails.
func run(ctx context.Context, conn *dbconn.Conn, statements ...string) error {
	for _, statement := range statements {
		if err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (s session) Open(ctx context.Context, scheduler bool) (opened engine.Opened, err error) {
	if err := s.conn.StopLogging(ctx); err != nil {
		return opened, err
	}
	if err := setStrict(ctx, s.conn, false); err != nil {
		return opened, err
	}
	// With its checkpoint gone, no applier can write to it.
	err = s.conn.Exec(ctx, "DELETE FROM "+change.OwnDatabase+".checkpoint")
	if code := dbconn.Code(err); err != nil && code != dbconn.ErrNoSuchTable && code != dbconn.ErrUnknownDatabase {
		return opened, err
	}
	// Writable comes first: an event that runs once would fail, and be gone.
	if err := setReadOnlyState(ctx, s.conn, engine.ReadOnlyState{Scheduler: scheduler}); err != nil {
		return opened, err
	}
	// A backup that is running there can hold the table for hours. Empty, it does no harm.
	err = run(ctx, s.conn, "SET lock_wait_timeout = 1", "DROP DATABASE IF EXISTS "+change.OwnDatabase)
	if err != nil && dbconn.Code(err) != dbconn.ErrLockWaitTimeout {
		return opened, err
	}
	opened.Events, opened.Failures, err = switchEvents(ctx, s.conn, "LIKE '%SIDE_DISABLED'", "ENABLE")
	return opened, err
}

// switchEvents alters the status of events, and nothing else about them.
func switchEvents(ctx context.Context, conn *dbconn.Conn, from, to string) (switched int, failures []error, err error) {
	events, err := conn.Rows(ctx,
		"SELECT event_schema, event_name, definer, character_set_client, collation_connection, sql_mode "+
			"FROM information_schema.events WHERE status "+from)
	for _, event := range events {
		user, host := event[2], ""
		if at := strings.LastIndexByte(user, '@'); at >= 0 {
			user, host = user[:at], user[at+1:]
		}
		definer := dbconn.Qualified(user)
		if host != "" { // A MariaDB role has none.
			definer += "@" + dbconn.Qualified(host)
		}
		statement := "ALTER DEFINER = " + definer + " EVENT " + dbconn.Qualified(event[0], event[1]) + " " + to
		// The server stores the session's settings with the event.
		session := "SET sql_mode = " + dbconn.Quote(event[5]) + ", collation_connection = " + dbconn.Quote(event[4])
		if !strings.ContainsFunc(statement, func(r rune) bool { return r > unicode.MaxASCII }) {
			session += ", character_set_client = " + dbconn.Quote(event[3])
		}
		err := run(ctx, conn, session, statement)
		if err := conn.Exec(ctx, "SET NAMES utf8mb4, sql_mode = ''"); err != nil {
			return switched, nil, err
		}
		switch {
		case dbconn.Transient(err):
			return switched, nil, err
		case err != nil:
			failures = append(failures, fmt.Errorf("%s failed: %w", statement, err))
		default:
			switched++
		}
	}
	return switched, failures, err
}
