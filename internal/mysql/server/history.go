package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// mostEmptyTransactions bounds the GTIDs that are marked as used one by one, while nobody can write.
const mostEmptyTransactions = 1000

// historyObstacle says why the server's log cannot be replaced by the history of a source of some flavor.
func historyObstacle(mariaDB bool, server engine.ServerSettings) string {
	switch r := server.ReadOnlyState.Replication; {
	case mariaDB != server.MariaDB:
		return "it is of the other flavor"
	case len(server.Replicas) > 0:
		return "it has replicas of its own (" + strings.Join(server.Replicas, "; ") +
			"), which a reset of its log would break"
	case r.Galera != nil || r.Group != nil:
		return "it is in a cluster, where its log cannot be reset"
	}
	return ""
}

// CheckHistory says whether a standby could be given the GTIDs of a source of some flavor.
func (Checks) CheckHistory(mariaDB bool, standby engine.ServerSettings) checkup.Check {
	// Without a log it issues no GTID, and nothing can follow it.
	if why := historyObstacle(mariaDB, standby); why != "" && standby.Setting("log_bin") == "ON" {
		return checkup.Failed("history", "the standby could not be given the source's GTID history, as "+why,
			"move its replicas to the source or the mirror, or use a standby of the source's flavor, in no cluster")
	}
	return checkup.Passed("history", "the standby could be given the source's GTID history")
}

// inherit empties the server's own log, as a replica would take the applier's transactions in it for new ones, and
// records the history. Its note says what a forced promotion has had to do without.
func inherit(ctx context.Context, conn *dbconn.Conn, in engine.KnownGTIDs) (note string, err error) {
	if in.History.Set != "" {
		err = replaceHistory(ctx, conn, in.History)
	}
	if err != nil && (!in.Force || dbconn.Transient(err)) {
		return "", fmt.Errorf("give it the source's GTID history: %w; mend that, or pass --force", err)
	}
	if err != nil {
		note = fmt.Sprintf("its log has not been replaced by the old source's GTID history, "+
			"so other replicas must not follow it by GTID: %v", err)
	}
	if conn.Dialect.MariaDB {
		err = skipSequences(ctx, conn, in)
	} else {
		err = markUsed(ctx, conn, in)
	}
	if err != nil && (!in.Force || dbconn.Transient(err)) {
		return "", fmt.Errorf("keep it from issuing GTIDs that have been used: %w; mend that, or pass --force", err)
	}
	if err != nil {
		note = strings.TrimPrefix(fmt.Sprintf("%s; it lacks GTIDs that have been used: %v", note, err), "; ")
	}
	return note, nil
}

func replaceHistory(ctx context.Context, conn *dbconn.Conn, history engine.GTIDs) (err error) {
	server := engine.ServerSettings{MariaDB: conn.Dialect.MariaDB}
	if server.Replicas, err = readReplicas(ctx, conn, 0); err != nil {
		return err
	}
	if server.ReadOnlyState.Replication, err = ReadReplication(ctx, conn); err != nil {
		return err
	}
	if why := historyObstacle(history.MariaDB, server); why != "" {
		return errors.New(why)
	}
	set := dbconn.Quote(history.Set)
	if conn.Dialect.MariaDB {
		// Its reset waits for InnoDB to flush, which it would do only within a second.
		return run(ctx, conn, "FLUSH LOCAL ENGINE LOGS", "RESET MASTER", "SET GLOBAL gtid_binlog_state = "+set)
	}
	reset := "RESET MASTER"
	if conn.Dialect.MySQLSince(80200) {
		reset = "RESET BINARY LOGS AND GTIDS"
	}
	// A release that knows no tags must say so while it still has its own history.
	return run(ctx, conn, "DO GTID_SUBSET("+set+", '')", "FLUSH LOCAL ENGINE LOGS", reset,
		"SET GLOBAL gtid_purged = "+set)
}

func executedGTIDs(ctx context.Context, conn *dbconn.Conn) (engine.GTIDs, error) {
	all, variable := engine.GTIDs{MariaDB: conn.Dialect.MariaDB}, "gtid_executed"
	if all.MariaDB {
		variable = "gtid_binlog_state"
	}
	err := conn.Scan(ctx, "SELECT @@global."+variable, &all.Set)
	all.Set = strings.ReplaceAll(all.Set, "\n", "")
	return all, err
}

// markUsed adds what a MySQL server still lacks of the history, and of its own GTIDs that are spent.
func markUsed(ctx context.Context, conn *dbconn.Conn, in engine.KnownGTIDs) error {
	var uuid, mode string
	if err := conn.Scan(ctx, "SELECT @@server_uuid, @@gtid_mode", &uuid, &mode); err != nil {
		return err
	}
	executed, err := executedGTIDs(ctx, conn)
	if err != nil {
		return err
	}
	missing, err := union(in.Spent...)
	if err != nil {
		return err
	}
	for origin := range maps.Keys(missing) {
		if origin.String() != uuid {
			delete(missing, origin)
		}
	}
	if missing, err = union(in.History, engine.GTIDs{Set: missing.String()}); err != nil {
		return err
	}
	if err := subtract(missing, executed); err != nil {
		return err
	}
	// A replica that lacks an empty transaction fetches it. One that lacks a purged GTID stops.
	if ids := enumerate(missing, mostEmptyTransactions+1); len(ids) == 0 {
		return nil
	} else if len(ids) <= mostEmptyTransactions && strings.HasPrefix(mode, "ON") {
		for i := 0; i < len(ids) && err == nil; i++ {
			err = run(ctx, conn, "SET gtid_next = "+dbconn.Quote(ids[i]), "BEGIN", "COMMIT",
				"SET gtid_next = AUTOMATIC")
		}
		return err
	} else if conn.Dialect.MySQLSince(80000) {
		return conn.Exec(ctx, "SET GLOBAL gtid_purged = "+dbconn.Quote("+"+missing.String()))
	}
	all, err := (GTIDSets{}).Add(engine.GTIDs{Set: missing.String()}, executed)
	if err != nil {
		return err
	}
	return replaceHistory(ctx, conn, all) // MySQL 5.7 sets gtid_purged only from nothing.
}

// skipSequences moves a MariaDB server past the numbers that it has used, in each domain.
func skipSequences(ctx context.Context, conn *dbconn.Conn, in engine.KnownGTIDs) error {
	var id uint32
	if err := conn.Scan(ctx, "SELECT @@global.server_id", &id); err != nil {
		return err
	}
	executed, err := executedGTIDs(ctx, conn)
	if err != nil {
		return err
	}
	reached, err := lastSequences(func(*mysql.MariadbGTID) bool { return true }, executed)
	if err != nil {
		return err
	}
	used, err := lastSequences(func(g *mysql.MariadbGTID) bool { return g.ServerID == id },
		append(slices.Clip(in.Spent), in.History)...)
	if err != nil {
		return err
	}
	for domain, last := range used {
		if last <= reached[domain] {
			continue
		}
		// A statement that is logged, and changes nothing wherever it is replayed.
		if err := run(ctx, conn, fmt.Sprintf("SET gtid_domain_id = %d, gtid_seq_no = %d", domain, last+1),
			"DROP TABLE IF EXISTS "+change.OwnDatabase+".used_gtids"); err != nil {
			return err
		}
	}
	return nil
}
