package binlogserver

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

const (
	// settingsLife is how long the source's settings are believed, before its agent is asked again.
	settingsLife    = time.Minute
	settingsTimeout = 5 * time.Second
)

// fixed are the variables of a session, which drivers read when they connect.
var fixed = map[string]string{
	"auto_increment_increment": "1", "autocommit": "1", "character_set_client": "utf8mb4",
	"character_set_connection": "utf8mb4", "character_set_results": "utf8mb4",
	"collation_connection": "utf8mb4_general_ci", "init_connect": "", "interactive_timeout": "28800", "license": "",
	"log_bin": "ON", "max_allowed_packet": "1073741824", "net_buffer_length": "16384", "net_write_timeout": "600",
	"performance_schema": "0", "query_cache_size": "0", "query_cache_type": "OFF", "read_only": "1",
	"transaction_isolation": "REPEATABLE-READ", "transaction_read_only": "1", "tx_isolation": "REPEATABLE-READ",
	"tx_read_only": "1", "version_comment": "afterimage mirror", "wait_timeout": "28800",
}

// ofServer are those that only the source can say. No native replica of MySQL 5.7 or later needs one.
var ofServer = []string{
	"binlog_format", "binlog_row_image", "binlog_row_metadata", "binlog_row_value_options", "character_set_server",
	"collation_server", "lower_case_table_names", "sql_mode", "system_time_zone", "time_zone",
}

// ofLog are those that follow from the archive.
var ofLog = []string{
	"binlog_checksum", "gtid_binlog_pos", "gtid_current_pos", "gtid_domain_id", "gtid_executed", "gtid_mode",
	"gtid_purged", "server_id", "server_uuid", "version",
}

func variableNames() []string {
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(fixed)), ofServer, ofLog)))
}

func errUnknownVariable(name string) error {
	return mysql.NewDefaultError(mysql.ER_UNKNOWN_SYSTEM_VARIABLE, name)
}

func isUnknownVariable(err error) bool {
	told, is := errors.AsType[*mysql.MyError](err)
	return is && told.Code == mysql.ER_UNKNOWN_SYSTEM_VARIABLE
}

func (s *Source) variable(ctx context.Context, name string) (string, error) {
	if value, has := fixed[name]; has {
		return value, nil
	}
	if slices.Contains(ofServer, name) {
		return s.setting(ctx, name)
	}
	log, _ := s.watch()
	format := s.format()
	mariaDB, mySQL := format == nil || format.MariaDB, format == nil || !format.MariaDB
	switch {
	case name == "server_id":
		return strconv.FormatUint(uint64(s.serverID()), 10), nil
	case name == "server_uuid":
		return s.serverUUID(), nil
	case name == "version":
		return versionOf(format), nil
	case name == "binlog_checksum" && format != nil && !format.Checksums:
		return "NONE", nil
	case name == "binlog_checksum":
		return "CRC32", nil
	case name == "gtid_domain_id" && mariaDB:
		return "0", nil
	case name == "gtid_mode" && mySQL:
		return s.gtidMode(ctx, log)
	case format == nil:
	case name == "gtid_executed" && mySQL:
		executed, err := s.executed(ctx, log, log.committed)
		return executed.String(), err
	case (name == "gtid_binlog_pos" || name == "gtid_current_pos") && mariaDB:
		executed, err := s.executed(ctx, log, log.committed)
		return executed.position().String(), err
	case name == "gtid_purged" && mySQL:
		oldest := log.committed
		for oldest = range log.backward() {
		}
		purged, _, err := s.before(log, oldest)
		return purged.String(), err
	}
	return "", errUnknownVariable(name)
}

// gtidMode goes by the last transaction, since a replica must be able to connect while the source is down.
func (s *Source) gtidMode(ctx context.Context, log history) (string, error) {
	for end := range log.backward() {
		switch t, err := s.tallyUpTo(ctx, end); {
		case err != nil:
			return "", err
		case t.last == binlog.AnonymousGTIDEvent:
			return s.gtidModeOr(ctx, "OFF"), nil // It may have been turned on since.
		case t.last != 0:
			return "ON", nil
		}
	}
	if mode := s.gtidModeOr(ctx, ""); mode != "" {
		return mode, nil
	}
	// Any answer could stop the replica for good, while a lost connection has it try again.
	return "", errors.New("the source's gtid_mode is not known yet")
}

func (s *Source) gtidModeOr(ctx context.Context, otherwise string) string {
	if mode, err := s.setting(ctx, "gtid_mode"); err == nil {
		return mode
	}
	return otherwise
}

type knownSettings struct {
	engine.Items
	asked time.Time
}

// setting gives what the agent last said, if it cannot be asked now.
func (s *Source) setting(ctx context.Context, name string) (string, error) {
	known := s.settings.Load()
	if known == nil || time.Since(known.asked) > settingsLife {
		ctx, cancel := context.WithTimeout(ctx, settingsTimeout)
		defer cancel()
		settings, err := s.Settings(ctx)
		switch {
		case err == nil:
			known = &knownSettings{settings.Settings, time.Now()}
		case known != nil:
			known = &knownSettings{known.Items, time.Now()}
		default:
			return "", failf(mysql.ER_UNKNOWN_ERROR, "only the source knows its %s, and it cannot be asked now; "+
				"see `afterimage status`", name)
		}
		s.settings.Store(known)
	}
	if value, has := known.Find(name); has {
		return value, nil
	}
	return "", errUnknownVariable(name)
}
