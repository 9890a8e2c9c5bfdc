package fold

import (
	"database/sql"
	"database/sql/driver"
	"strings"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// Session runs statements on one connection, and watches one database from another.
// Nothing else may write to the server meanwhile.
type Session struct {
	// Pipeline, unless it is nil, is the one that mirrors the server.
	Pipeline *rig.Pipeline

	t                sandbox.T
	server           *sandbox.Server
	database         string
	writer, observer *sql.Conn
	history          History
	// Whether the log leaves out columns now, and whether it did since the last snapshot.
	partialNow, partialSince bool
}

// Open starts a session, with a first snapshot of the database.
func Open(t sandbox.T, server *sandbox.Server, database string) *Session {
	t.Helper()
	s := &Session{t: t, server: server, database: database}
	for _, conn := range []**sql.Conn{&s.writer, &s.observer} {
		var err error
		*conn, err = server.DB().Conn(t.Context())
		s.check(err)
	}
	t.Cleanup(s.disconnect)
	_, err := s.observer.ExecContext(t.Context(), `SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = ''
		/*!80030 , show_gipk_in_create_table_and_information_schema = ON */`)
	s.check(err)
	s.Snapshot()
	return s
}

// Exec runs a statement.
func (s *Session) Exec(statement string) error {
	if _, err := s.writer.ExecContext(s.t.Context(), statement); err != nil || !strings.Contains(statement, "binlog_") {
		return err
	}
	// When MIXED turns an upsert into rows, MariaDB logs only the columns that it wrote, even under FULL.
	const partial = "SELECT @@binlog_row_image <> 'FULL' /*M! OR @@binlog_format = 'MIXED' */"
	err := s.writer.QueryRowContext(s.t.Context(), partial).Scan(&s.partialNow)
	s.partialSince = s.partialSince || s.partialNow
	return err
}

// Snapshot ends a stretch of the log. One before and one after DDL, or a change that
// is logged as SQL, keep it from hiding the rows around it from the check.
func (s *Session) Snapshot() {
	s.t.Helper()
	at, err := rig.ParsePosition(s.server.Position())
	s.check(err)
	if len(s.history) == 0 || at != s.history[len(s.history)-1].at {
		s.snapshotAt(at)
	}
}

func (s *Session) snapshotAt(at rig.Position) {
	s.t.Helper()
	tables, err := reader{s.t.Context(), s.observer, s.database}.tables()
	s.check(err)
	s.history = append(s.history, snapshot{at: at, tables: tables, partialImages: s.partialSince})
	s.partialSince = s.partialNow
}

// Settle waits for the pipeline, if there is one.
func (s *Session) Settle() {
	if s.Pipeline != nil {
		s.Pipeline.Wait()
	}
}

// Close takes a last snapshot and disconnects.
func (s *Session) Close() History {
	s.t.Helper()
	at, err := rig.ParsePosition(s.server.Position())
	s.check(err)
	s.snapshotAt(at) // Even if the log has not grown: the tables may have changed without it.
	s.disconnect()
	return s.history
}

// disconnect keeps the changed sessions out of the server's pool.
func (s *Session) disconnect() {
	for _, conn := range []*sql.Conn{s.writer, s.observer} {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
	}
}

func (s *Session) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("watch %s: %v", s.database, err)
	}
}
