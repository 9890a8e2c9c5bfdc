// Package connlog runs a server's connection log: MySQL's general log, or MariaDB's server_audit. MariaDB's general
// log would not do, as it lacks the query ids by which a transaction is found.
//
// Invariant: it changes and deletes only a log that it has turned on itself, which it knows by the file's name.
package connlog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// Auto is the value of --connection-log with which the agent runs the log.
const Auto = "auto"

// IsAuto takes any letter case, since no log is named so.
func IsAuto(value string) bool { return strings.EqualFold(strings.TrimSpace(value), Auto) }

// SharedFolder is where MySQL writes the log if the agent may not delete files in its usual place.
const SharedFolder = "/var/log/mysql-afterimage"

// InstallPlugin is what MariaDB needs once.
const InstallPlugin = "INSTALL SONAME 'server_audit'"

const (
	generalSwitch = "general_log"
	generalFile   = "general_log_file"
	auditSwitch   = "server_audit_logging"
	auditFile     = "server_audit_file_path"
	auditSize     = "server_audit_file_rotate_size"
	auditEvents   = "server_audit_events"
	auditExcluded = "server_audit_excl_users"
)

var (
	generalSettings = []string{generalSwitch, generalFile, "log_output"}
	auditSettings   = []string{
		auditSwitch, auditFile, auditEvents, auditExcluded, "server_audit_incl_users", "server_audit_output_type",
		auditSize, "server_audit_file_rotations", "server_audit_query_log_limit",
	}
	ownName = regexp.MustCompile(`^afterimage-\d+\.log$`)
)

// IsOwn reports whether a file is that of a log which an agent runs.
func IsOwn(path string) bool { return ownName.MatchString(filepath.Base(path)) }

// State is how a server's connection log is set up.
type State struct {
	MariaDB bool
	// Settings holds global variables by name.
	Settings map[string]string
}

// Read asks for the state, and for some more variables. It is cheap enough for each poll.
func Read(ctx context.Context, conn *dbconn.Conn, more ...string) (State, error) {
	const unknownVariable = 1193
	always, own := append([]string{"datadir", "port"}, more...), generalSettings
	if conn.Dialect.MariaDB {
		own = auditSettings
	}
	state, err := ReadVariables(ctx, conn, slices.Concat(always, own)...)
	if dbconn.Code(err) == unknownVariable {
		return ReadVariables(ctx, conn, always...)
	}
	return state, err
}

// ReadVariables asks for just some variables.
func ReadVariables(ctx context.Context, conn *dbconn.Conn, names ...string) (State, error) {
	state := State{MariaDB: conn.Dialect.MariaDB, Settings: map[string]string{}}
	rows, err := conn.Rows(ctx, "SELECT @@global."+strings.Join(names, ", @@global."))
	for _, row := range rows {
		for i, value := range row {
			state.Settings[names[i]] = value
		}
	}
	return state, err
}

func (s State) byFlavor(mariaDB, mySQL string) string {
	if s.MariaDB {
		return mariaDB
	}
	return mySQL
}

// Installed is false for a MariaDB without the plugin.
func (s State) Installed() bool {
	_, has := s.Settings[s.byFlavor(auditSwitch, generalSwitch)]
	return has
}

// On reports whether the log is switched on, whatever it holds and wherever it goes.
func (s State) On() bool {
	value := s.Settings[s.byFlavor(auditSwitch, generalSwitch)]
	return value == "1" || value == "ON"
}

// Complete reports whether the server writes a file with all that naming needs.
func (s State) Complete() bool {
	if !s.MariaDB {
		output := s.Settings["log_output"]
		return s.On() && strings.Contains(output, "FILE") && !strings.Contains(output, "NONE")
	}
	events := s.Settings[auditEvents]
	lacks := func(event string) bool { return events != "" && !slices.Contains(strings.Split(events, ","), event) }
	return s.On() && s.Settings["server_audit_output_type"] == "file" &&
		!slices.ContainsFunc([]string{"CONNECT", "QUERY", "TABLE"}, lacks)
}

// File returns where the log is written, or would be.
func (s State) File() string {
	path := s.Settings[s.byFlavor(auditFile, generalFile)]
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Settings["datadir"], path)
	}
	if info, err := os.Stat(path); s.MariaDB && err == nil && info.IsDir() {
		return filepath.Join(path, "server_audit.log")
	}
	return path
}

// Foreign reports whether someone else runs the log.
func (s State) Foreign() bool { return s.On() && !IsOwn(s.File()) }

// Place returns the file for a log of the agent's own, or what keeps it from having one.
func (s State) Place() (string, error) {
	name := "afterimage-" + s.Settings["port"] + ".log"
	if s.MariaDB { // It deletes its old files itself.
		folder := s.Settings["datadir"]
		if err := unix.Access(folder, unix.R_OK|unix.X_OK); err != nil {
			return "", fmt.Errorf("cannot read %s: %w; run the agent on the server's host, as a user in the group "+
				"mysql, and let that group read the folder", folder, err)
		}
		return filepath.Join(folder, name), nil
	}
	if s.Settings["log_output"] != "FILE" {
		return "", errors.New("log_output is not FILE alone, and the agent can discard only a file; " +
			"set log_output = FILE")
	}
	usual := filepath.Dir(s.File())
	for _, folder := range []string{usual, SharedFolder} {
		if unix.Access(folder, unix.R_OK|unix.W_OK|unix.X_OK) == nil {
			return filepath.Join(folder, name), nil
		}
	}
	return "", fmt.Errorf("the agent may not delete files in %s or %s; on the server's host, run "+
		"`install -d -m 2770 -g mysql %[2]s`, and restart the agent as a user in the group mysql", usual, SharedFolder)
}
