// Package semisync reads and sets a server's semi-synchronous replication, by which commits wait for the mirror.
//
// Invariant: nothing here writes to the binary log, or waits behind a commit.
package semisync

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// Status is a server's semi-sync at one moment.
type Status struct {
	names
	// Installed is false for a MySQL server that lacks the plugin. Then only Started is set.
	Installed bool
	Enabled   bool
	// Active turns false when a commit has timed out, until the acknowledgements have caught up.
	Active bool
	// Clients counts the connections whose acknowledgements release a commit, and Waiting the commits that need one.
	Clients, Waiting int
	// Unacknowledged counts the commits that have gone on without one.
	Unacknowledged uint64
	// Started is when this run of the server began, to within a second.
	Started time.Time

	values dbconn.Record
}

// names are how one server spells the settings.
type names struct {
	mariaDB, persists bool
	// role and follower are "source" and "replica", or the older words.
	role, follower string
}

func (n names) of(setting string) string { return "rpl_semi_sync_" + n.role + "_" + setting }

// setting is a variable with its value.
type setting struct{ name, value string }

// forever is the longest timeout that a server takes.
const forever uint64 = math.MaxUint64

// wanted lists what a mode takes. The switch comes last, so that no commit waits under the other settings' old values.
func (n names) wanted(mode engine.Sync) []setting {
	timeout := forever
	if !mode.Strict {
		timeout = uint64(mode.Timeout.Milliseconds())
	}
	all := []setting{
		// Without it, a server that restarts after a power cut drops commits that it has confirmed.
		{"sync_binlog", "1"},
		{n.of("timeout"), fmt.Sprint(timeout)}, {n.of("wait_point"), "AFTER_SYNC"},
		{n.of("wait_no_" + n.follower), "ON"},
	}
	if !n.mariaDB {
		all = append(all, setting{n.of("wait_for_" + n.follower + "_count"), "1"})
	}
	return append(all, setting{n.of("enabled"), "ON"})
}

// Read needs no privilege.
func Read(ctx context.Context, conn *dbconn.Conn) (Status, error) {
	s, err := read(ctx, conn)
	if err == nil && s.Enabled && !s.Active { // It may have been turned on between the two questions.
		return read(ctx, conn)
	}
	return s, err
}

func read(ctx context.Context, conn *dbconn.Conn) (Status, error) {
	counters, err := readCounters(ctx, conn)
	if err != nil {
		return Status{}, err
	}
	s := Status{names: names{conn.Dialect.MariaDB, conn.Dialect.MySQLSince(80000), "master", "slave"}}
	number := func(name string) uint64 {
		value, _ := strconv.ParseUint(counters[name], 10, 64) // One that the server lacks is zero.
		return value
	}
	s.Started = time.Now().Add(-time.Duration(number("uptime")) * time.Second)
	if counters[s.of("status")] == "" && conn.Dialect.MySQLSince(80026) {
		s.role, s.follower = "source", "replica"
	}
	s.Installed, s.Active = counters[s.of("status")] != "", counters[s.of("status")] == "ON"
	if !s.Installed {
		return s, nil
	}
	s.Clients, s.Waiting = int(number(s.of("clients"))), int(number(s.of("wait_sessions")))
	s.Unacknowledged = number(s.of("no_tx"))
	var columns []string
	for _, each := range s.wanted(engine.Sync{}) {
		columns = append(columns, "@@global."+each.name+" AS "+each.name)
	}
	records, err := conn.Records(ctx, "SELECT "+strings.Join(columns, ", "))
	if err != nil {
		return s, err
	}
	s.values = records[0]
	s.Enabled = s.has(setting{s.of("enabled"), "ON"})
	return s, nil
}

func readCounters(ctx context.Context, conn *dbconn.Conn) (dbconn.Record, error) {
	query := "SHOW GLOBAL STATUS"
	if conn.Dialect.MariaDB { // There SHOW STATUS is counted with a command that attribution must watch for.
		query = "SELECT variable_name, variable_value FROM information_schema.global_status"
	}
	rows, err := conn.Rows(ctx, query+" WHERE variable_name LIKE 'Rpl_semi_sync%' OR variable_name = 'Uptime'")
	counters := dbconn.Record{}
	for _, row := range rows {
		counters[strings.ToLower(row[0])] = row[1]
	}
	return counters, err
}

func (s Status) has(wanted setting) bool {
	value := s.values[wanted.name]
	return value == wanted.value || wanted.value == "ON" && value == "1"
}

func (s Status) lacking(mode engine.Sync) (lacks []setting) {
	for _, each := range s.wanted(mode) {
		if !s.has(each) {
			lacks = append(lacks, each)
		}
	}
	return lacks
}

// Deviation says how the server is not set up for a mode, or is empty.
func (s Status) Deviation(mode engine.Sync) string {
	lacks := s.lacking(mode)
	switch {
	case !s.Enabled:
		return "semi-sync was off on the source"
	case len(lacks) > 0:
		return fmt.Sprintf("%s was %s on the source", lacks[0].name, s.values[lacks[0].name])
	}
	return ""
}

// Hangs reports whether a commit would wait for minutes, for a replica that is not there.
func (s Status) Hangs() bool {
	timeout, _ := strconv.ParseUint(s.values[s.of("timeout")], 10, 64) // It is a number.
	return s.Enabled && s.Active && s.Clients == 0 && timeout > uint64(time.Minute.Milliseconds()) &&
		s.has(setting{s.of("wait_no_" + s.follower), "ON"})
}
