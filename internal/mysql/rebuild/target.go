// Package rebuild creates on a server what package extract has read from another.
//
// Invariant: creating something that is there already is no error, so that work can be resumed.
package rebuild

import (
	"context"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// plainSession keeps the server from altering or refusing a value that the source holds.
const plainSession = "sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', " +
	"time_zone = '+00:00'"

// Target is one connection to the server that is being built.
type Target struct {
	*dbconn.Conn
	source    sqltext.Dialect
	maxPacket int
	text      []byte
	sessions  sessions
	// zone is the server's SYSTEM. It has no periods until it has been read.
	zone engine.Zone
}

// Connect opens a connection on which foreign keys are neither checked nor followed.
func Connect(ctx context.Context, dsn dbconn.DSN, source sqltext.Dialect) (*Target, error) {
	conn, err := dsn.Connect(ctx)
	if err != nil {
		return nil, err
	}
	t := &Target{Conn: conn, source: source}
	wishes := []string{
		"innodb_strict_mode = OFF", "explicit_defaults_for_timestamp = ON", "sql_require_primary_key = OFF",
		"sql_generate_invisible_primary_key = OFF",
		"check_constraint_checks = OFF", "system_versioning_insert_history = ON", "max_statement_time = 0",
		"max_error_count = 65535", "restrict_fk_on_non_standard_key = OFF", "alter_algorithm = 'DEFAULT'",
	}
	if !source.MySQLSince(80000) {
		wishes = append(wishes, "default_collation_for_utf8mb4 = utf8mb4_general_ci")
	}
	if !source.MariaDBSince(110200) { // From there on, a character set alone can mean another collation.
		wishes = append(wishes, "character_set_collations = ''")
	}
	err = t.Wish(ctx, wishes...)
	if err == nil {
		err = t.Exec(ctx, "SET foreign_key_checks = OFF, sql_safe_updates = OFF, wait_timeout = 604800, "+plainSession)
	}
	if err == nil {
		err = t.Scan(ctx, "SELECT @@max_allowed_packet", &t.maxPacket)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return t, nil
}

// Wish makes those of the settings that the server knows, and that the account may make.
func (t *Target) Wish(ctx context.Context, settings ...string) error {
	for _, setting := range settings {
		if err := t.ExecSigned(ctx, "SET SESSION "+setting); dbconn.Transient(err) {
			return err
		}
	}
	return nil
}

// thereAlready are the errors for a database, table, index, routine, trigger, event or account that exists.
var thereAlready = []uint16{1007, 1050, 1061, 1304, 1359, 1537, 1396}

func (t *Target) create(ctx context.Context, statement string) error {
	if err := t.Exec(ctx, statement); !slices.Contains(thereAlready, dbconn.Code(err)) {
		return err
	}
	return nil
}

// Quoted spells a table's name.
func Quoted(name change.TableName) string { return dbconn.Qualified(name.Database, name.Table) }

// InAnyOrder runs steps that may depend on one another, again and again while that helps.
// It returns the errors of those that never succeed, or else one that trying again will not mend.
func InAnyOrder[T any](steps []T, run func(T) error) (failures []error, err error) {
	for {
		var failed []T
		failures = nil
		for _, step := range steps {
			if err := run(step); dbconn.Transient(err) || dbconn.Denied(err) {
				return nil, err
			} else if err != nil {
				failed, failures = append(failed, step), append(failures, err)
			}
		}
		if len(failed) == 0 || len(failed) == len(steps) {
			return failures, nil
		}
		steps = failed
	}
}
