package semisync

import (
	"context"
	"fmt"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

func (n names) library() string { return "semisync_" + n.role + ".so" }

func (n names) install() string {
	return fmt.Sprintf("INSTALL PLUGIN rpl_semi_sync_%s SONAME '%s'", n.role, n.library())
}

func (n names) set(s setting) string {
	if n.persists {
		return "SET PERSIST " + s.name + " = " + s.value
	}
	return "SET GLOBAL " + s.name + " = " + s.value
}

// Statements returns those that set the server up for a mode.
func (s Status) Statements(mode engine.Sync) (statements []string) {
	if !s.Installed {
		statements = append(statements, s.install())
	}
	settings := s.lacking(mode)
	if s.persists { // A value that is right may not have been persisted.
		settings = s.wanted(mode)
	}
	for _, each := range settings {
		statements = append(statements, s.set(each))
	}
	return statements
}

// OffStatement returns the one that lets commits go on at once.
func (s Status) OffStatement() string { return s.set(setting{s.of("enabled"), "OFF"}) }

// SettingsFile returns the lines with which a server has a mode from its first commit on.
func (s Status) SettingsFile(mode engine.Sync) (lines []string) {
	if !s.mariaDB && !s.persists { // An option of a plugin that is missing would keep the server from starting.
		lines = append(lines, "plugin_load_add = "+s.library())
	}
	for _, each := range s.wanted(mode) {
		lines = append(lines, each.name+" = "+each.value)
	}
	return lines
}

// Install loads the plugin if the server lacks it, and returns the status then. No commit waits yet.
func Install(ctx context.Context, conn *dbconn.Conn) (Status, error) {
	s, err := Read(ctx, conn)
	if err != nil || s.Installed {
		return s, err
	}
	if err := conn.Exec(ctx, s.install()); err != nil {
		return s, fmt.Errorf("%s: %w", s.install(), err)
	}
	return Read(ctx, conn)
}

// SetUp has commits wait as a mode says.
func SetUp(ctx context.Context, conn *dbconn.Conn, mode engine.Sync) error {
	s, err := Install(ctx, conn)
	if err != nil {
		return err
	}
	for _, statement := range s.Statements(mode) {
		if err := conn.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// TurnOff confirms the commits that are waiting, and has no more wait.
func TurnOff(ctx context.Context, conn *dbconn.Conn) error {
	s, err := Read(ctx, conn)
	if err != nil || !s.Enabled {
		return err
	}
	if err := conn.Exec(ctx, s.OffStatement()); err != nil {
		return fmt.Errorf("%s: %w", s.OffStatement(), err)
	}
	return nil
}

// Lasts reports whether semi-sync is known to be on after a restart. MySQL 5.7 does not say where a value is from.
func Lasts(ctx context.Context, conn *dbconn.Conn, s Status) (bool, error) {
	names := fmt.Sprintf("('%s', '%s')", s.of("enabled"), s.of("timeout"))
	query := "SELECT 1 FROM information_schema.system_variables WHERE global_value_origin IN ('CONFIG', " +
		"'COMMAND-LINE') AND variable_name IN " + strings.ToUpper(names)
	if s.persists {
		// Under --no-defaults it ignores what is persisted, and shows that only by having read no file.
		const loads = "@@persisted_globals_load AND EXISTS (SELECT 1 FROM performance_schema.variables_info WHERE " +
			"variable_source NOT IN ('COMPILED', 'DYNAMIC', 'COMMAND_LINE'))"
		query = "SELECT 1 FROM performance_schema.variables_info WHERE variable_name IN " + names + " AND " +
			"(variable_source NOT IN ('COMPILED', 'DYNAMIC') OR " + loads + " AND variable_name IN (SELECT " +
			"variable_name FROM performance_schema.persisted_variables WHERE variable_value NOT IN ('OFF', '0')))"
	} else if !s.mariaDB {
		return false, nil
	}
	rows, err := conn.Rows(ctx, query)
	if dbconn.Transient(err) {
		return false, err
	}
	return len(rows) == 2, nil // What the account may not see is not known.
}
