package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/semisync"
)

func (s session) Empty(ctx context.Context) (bool, error) {
	var databases int
	query := "SELECT COUNT(*) FROM information_schema.schemata WHERE " + extract.UsersSchema("schema_name")
	err := s.conn.Scan(ctx, query, &databases)
	return databases == 0, err
}

func (s session) CheckRejoin(ctx context.Context, fork stream.Position, history engine.GTIDs) error {
	if err := set(ctx, s.conn, "read_only", true); err != nil {
		return err
	}
	if prepared, err := PreparedXA(ctx, s.conn); err != nil {
		return err
	} else if len(prepared) > 0 {
		return fmt.Errorf("%w: the XA transactions %s are prepared there; roll them back with sql_log_bin = 0",
			engine.ErrDiverged, strings.Join(prepared, ", "))
	}
	if s.conn.Dialect.MariaDB {
		// Its log may have a torn transaction that cannot be listed past, but each whole one has a GTID.
		var state string
		if err := s.conn.Scan(ctx, "SELECT @@gtid_binlog_state", &state); err != nil {
			return err
		}
		sorted := func(list string) []string { return slices.Sorted(strings.SplitSeq(list, ",")) }
		if !slices.Equal(sorted(state), sorted(history.Set)) {
			return fmt.Errorf("%w: its GTIDs reach %s, and not %s", engine.ErrDiverged, state, history.Set)
		}
		return nil
	}
	return checkLogEnds(ctx, s.conn, fork)
}

func checkLogEnds(ctx context.Context, conn *dbconn.Conn, fork stream.Position) error {
	files, err := conn.Rows(ctx, "SHOW BINARY LOGS")
	if err != nil {
		return err
	}
	i := slices.IndexFunc(files, func(file []string) bool { return file[0] == fork.FileName() })
	if i < 0 {
		return fmt.Errorf("%w, as far as can be told: it no longer has %s", engine.ErrDiverged, fork.FileName())
	}
	if size, _ := strconv.ParseInt(files[i][1], 10, 64); size < fork.Offset {
		return fmt.Errorf("%w: it has lost the transactions from %s to %s", engine.ErrDiverged, fork.At(size), fork)
	}
	for from := max(fork.Offset, binlog.FirstEvent); i < len(files); i, from = i+1, binlog.FirstEvent {
		events, err := conn.Rows(ctx,
			fmt.Sprintf("SHOW BINLOG EVENTS IN %s FROM %d LIMIT 5", dbconn.Quote(files[i][0]), from))
		if err != nil {
			return err
		}
		for _, event := range events {
			if !slices.Contains([]string{"Format_desc", "Previous_gtids", "Rotate", "Stop"}, event[2]) {
				return fmt.Errorf("%w: it has transactions from %s:%s on", engine.ErrDiverged, event[0], event[1])
			}
		}
	}
	return nil
}

func (s session) Demote(ctx context.Context, scheduler bool) error {
	if err := s.conn.StopLogging(ctx); err != nil {
		return err
	}
	if err := set(ctx, s.conn, "read_only", true); err != nil {
		return err
	}
	if err := set(ctx, s.conn, strictVariable(s.conn), false); err != nil {
		return err
	}
	// Also if an admin has lifted the fence: an application's pool would bring them into the next promotion.
	if err := endReadOnlySessions(ctx, s.conn); err != nil {
		return err
	}
	// The applier's commits would wait for an agent that stands by. If this is denied, the applier says so.
	if err := semisync.TurnOff(ctx, s.conn); err != nil && !dbconn.Denied(err) {
		return err
	}
	resting := "DISABLE ON SLAVE"
	if s.conn.Dialect.MySQLSince(80200) {
		resting = "DISABLE ON REPLICA"
	}
	if _, failures, err := switchEvents(ctx, s.conn, "= 'ENABLED'", resting); err != nil || len(failures) > 0 {
		return errors.Join(append(failures, err)...)
	}
	return setScheduler(ctx, s.conn, scheduler)
}
