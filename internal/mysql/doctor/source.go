package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/server"
)

// Agent is how an agent is set up, or will be. The fields are as in its Config.
type Agent struct {
	Source                            *capture.Source
	Capture, Dir, ConnectionLog, From string
	// Sync is the source's setting on the mirror.
	Sync engine.Sync
	// Elsewhere says that the agent's host and account are not those at hand, so that its files are not looked for.
	Elsewhere bool
}

// Source looks at a source as its agent would. It must run on the agent's host, as the agent's user.
func Source(ctx context.Context, a Agent) *Server {
	return examine(ctx, "source", a.Source.DSN, a.Source.Connect, func(ctx context.Context, s *Server) error {
		if s.settings["log_bin"] != "ON" {
			s.Add(checkup.Fault, "log", "the server writes no binary log", "set log_bin and a server_id"+afterRestart)
		} else if err := s.checkCapture(ctx, a); err != nil {
			return err
		} else if err := s.checkLogFilter(ctx); err != nil {
			return err
		} else if err := s.checkReplica(ctx); err != nil {
			return err
		}
		s.checkLogSettings()
		s.checkLogEncryption()
		if err := s.checkProvidersRetention(ctx); err != nil {
			return err
		}
		s.checkSnapshots(a)
		s.need(checkup.Advice, "purge", "delete shipped files, for --purge-shipped",
			s.byVersion("BINLOG ADMIN", "BINLOG_ADMIN"))
		s.checkNaming()
		if a.Elsewhere {
			s.checkLogOutput()
		} else {
			s.checkConnectionLog(a.ConnectionLog)
		}
		s.need(checkup.Advice, "failover", "fence the server in a failover",
			server.Lacking(s.conn, s.grants, server.Fencing)...)
		s.checkKeys(ctx)
		return s.checkSync(ctx, a.Sync)
	})
}

func (s *Server) checkCapture(ctx context.Context, a Agent) error {
	if a.Elsewhere {
		return nil
	}
	site, err := a.Source.Site(ctx)
	if err != nil {
		return err
	}
	privileges := []string{"SELECT", "REPLICATION CLIENT"}
	site = site.SeenAt(a.Dir)
	unreadable, readFiles := (&capture.Files{Source: a.Source, Site: site}).Check(ctx), adviseOnFolder(site.Folder)
	if errors.Is(unreadable, binlog.ErrEncrypted) {
		readFiles = "give the agent --capture protocol and no --dir, as only the server can read an encrypted log"
	}
	switch {
	case a.Capture == "protocol":
		privileges = append(privileges, "REPLICATION SLAVE")
	case unreadable == nil:
		s.Pass("capture", "the log's files can be read here, even after the server has died")
		s.need(checkup.Advice, "protocol", "fetch the log over the replication protocol, should they become unreadable",
			"REPLICATION SLAVE")
	case a.Capture == "file" || a.Dir != "":
		s.Add(checkup.Fault, "capture", unreadable.Error(), readFiles)
	default:
		privileges = append(privileges, "REPLICATION SLAVE")
		s.Add(checkup.Advice, "capture", fmt.Sprintf("the log will come over the replication protocol, "+
			"which ends when the server dies: %v", unreadable), readFiles)
	}
	s.need(checkup.Fault, "capture", "ship the log, and read table definitions", privileges...)
	if !slices.Contains(privileges, "REPLICATION SLAVE") {
		return nil
	}
	err = a.Source.TryReplicaLogin(ctx)
	if errors.Is(err, capture.ErrReplicaLogin) {
		s.Add(checkup.Fault, "capture", "the account cannot fetch the log: "+err.Error(), capture.ReplicaLoginRemedy)
		return nil
	}
	return err
}

func (s *Server) checkLogFilter(ctx context.Context) error {
	rows, err := s.conn.LogStatus(ctx)
	if len(rows) > 0 && rows[0][2]+rows[0][3] != "" {
		s.Add(checkup.Advice, "log",
			"the server leaves some databases out of its log, so their changes reach neither standby nor trail",
			"remove binlog_do_db and binlog_ignore_db"+afterRestart)
	}
	if dbconn.Denied(err) {
		return nil // The privilege has been asked for.
	}
	return err
}

func (s *Server) checkReplica(ctx context.Context) error {
	// MariaDB takes a privilege of its own to show its replication, and none to count it.
	setting, query := "log_slave_updates", "SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0"
	if s.conn.Dialect.MySQLSince(80026) {
		setting, query = "log_replica_updates", "SHOW REPLICA STATUS"
	} else if !s.conn.Dialect.MariaDB {
		query = "SHOW SLAVE STATUS"
	}
	if s.settings[setting] == "ON" {
		return nil
	}
	rows, err := s.conn.Rows(ctx, query)
	if len(rows) > 0 {
		s.Add(checkup.Fault, "log", "the server is a replica, and does not log what it receives, "+
			"so those changes reach neither standby nor trail",
			"set "+setting+" = ON"+afterRestart)
	}
	if dbconn.Denied(err) {
		return nil // The privilege has been asked for.
	}
	return err
}

func (s *Server) checkLogSettings() {
	s.prefer("log", "binlog_format", "ROW", "the trail has statements in place of rows, and those cannot be undone")
	s.prefer("log", "binlog_row_image", "FULL", "the trail lacks columns, and changes cannot be undone")
	for _, setting := range []string{"binlog_rows_query_log_events", "binlog_annotate_row_events"} {
		s.prefer("log", setting, "ON", "the trail lacks the SQL behind each row")
	}
	for _, setting := range []string{"sync_binlog", "innodb_flush_log_at_trx_commit"} {
		s.prefer("durability", setting, "1", "after a power cut the server's data and its log may differ")
	}
	const day = 24 * 60 * 60
	if kept := s.number("binlog_expire_logs_seconds"); kept > 0 && kept < day {
		s.Add(checkup.Advice, "log",
			fmt.Sprintf("the server keeps its log for %.0f s, so an agent that is down for longer leaves a gap", kept),
			s.set("binlog_expire_logs_seconds", fmt.Sprint(7*day)))
	}
}

func (s *Server) checkSnapshots(a Agent) {
	needed, gentler := []string{"SHOW VIEW", "TRIGGER", "EVENT", "LOCK TABLES", "PROCESS"}, []string{"RELOAD"}
	if s.conn.Dialect.MariaDBSince(100500) {
		gentler = append(gentler, "BINLOG ADMIN")
	} else if s.conn.Dialect.MySQLSince(80000) {
		gentler = append(gentler, "BACKUP_ADMIN")
		s.need(checkup.Advice, "snapshots", "take snapshots of a source that uses XA", "XA_RECOVER_ADMIN")
	}
	level := checkup.Fault
	if a.From != "" { // The standby is there already.
		level = checkup.Advice
	}
	s.need(level, "snapshots", "take snapshots, and verify", needed...)
	s.need(checkup.Advice, "snapshots", "use the locks that disturb writers least", gentler...)
}

// checkNaming says which connections polling will name.
func (s *Server) checkNaming() {
	switch dialect := s.conn.Dialect; {
	case dialect.MariaDB:
		s.need(checkup.Advice, naming, "see sessions, which names those that stay open and pause between statements, "+
			"such as a person's", "PROCESS")
	case s.settings["performance_schema"] != "ON":
		s.Add(checkup.Advice, naming, "performance_schema is off, so polling names no connection",
			"set performance_schema = ON"+afterRestart)
	case dialect.MySQLSince(80000):
		s.need(checkup.Advice, naming, "see sessions, which names any that stays open for a quarter of a second",
			"SELECT")
	default:
		s.need(checkup.Advice, naming, "see sessions, which names those that stay open, if few run SET", "SELECT")
	}
}
