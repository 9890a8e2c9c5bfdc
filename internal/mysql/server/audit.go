package server

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/connlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// auditSettings decide what the trail gets from a server, besides those that must be alike in any case.
var auditSettings = []string{"binlog_row_metadata", "binlog_row_value_options", "binlog_rows_query_log_events",
	"binlog_annotate_row_events", "performance_schema", "general_log", "log_output", "server_audit_logging",
	"server_audit_events", "server_audit_output_type", "server_audit_incl_users", "server_audit_excl_users",
	"general_log_file", "server_audit_file_path"}

// consumers are those of performance_schema from which sessions are named.
var consumers = []string{"global_instrumentation", "thread_instrumentation", "events_statements_current"}

// readAuditScope returns the settings that are no variables. It leaves out what the account may not see.
func readAuditScope(ctx context.Context, conn *dbconn.Conn, instrumented bool) (settings []engine.Item, err error) {
	rows, err := conn.LogStatus(ctx)
	if err != nil && !dbconn.Denied(err) {
		return nil, err
	}
	if len(rows) > 0 {
		settings = []engine.Item{
			{Name: "binlog_do_db", State: rows[0][2]}, {Name: "binlog_ignore_db", State: rows[0][3]},
		}
	}
	if conn.Dialect.MariaDB || !instrumented {
		return settings, nil
	}
	rows, err = conn.Rows(ctx, "SELECT name, enabled FROM performance_schema.setup_consumers WHERE name IN ('"+
		strings.Join(consumers, "', '")+"')")
	if err != nil && !dbconn.Denied(err) {
		return nil, err
	}
	for _, row := range rows {
		settings = append(settings, engine.Item{Name: row[0], State: row[1]})
	}
	return settings, nil
}

// auditGaps collects what a standby lacks of its source's settings.
type auditGaps struct {
	source, standby engine.ServerSettings
	checks          []checkup.Check
}

func (g *auditGaps) add(name, want, loss string) {
	now, has := g.standby.Settings.Find(name)
	state := fmt.Sprintf("%s is %q on the standby", name, now)
	remedy := fmt.Sprintf("set %s = %q on the standby, in its settings file too", name, want)
	if !has {
		state, remedy = "the standby has no "+name, "give it the source's release and plugins, and "+remedy
	}
	g.checks = append(g.checks, checkup.Failed("audit", state+", so after a failover "+loss+", unlike now", remedy))
}

// require asks for a value if the source has it.
func (g *auditGaps) require(name, value, loss string) {
	if g.source.Setting(name) == value && g.standby.Setting(name) != value {
		g.add(name, value, loss)
	}
}

// restrict is for a setting that leaves things out unless it is empty. The standby may have the source's, or none.
func (g *auditGaps) restrict(name, loss string) {
	want, known := g.source.Settings.Find(name)
	if known && !slices.Contains([]string{"", want}, g.standby.Setting(name)) {
		g.add(name, want, loss)
	}
}

// statementText is the setting by which a server logs the SQL behind its rows.
func statementText(p engine.ServerSettings) string {
	if p.MariaDB {
		return "binlog_annotate_row_events"
	}
	return "binlog_rows_query_log_events"
}

// connectionLog is the setting by which it writes one that an agent can read.
func connectionLog(p engine.ServerSettings) string {
	if p.MariaDB {
		return "server_audit_logging"
	}
	return "general_log"
}

func runByAgent(p engine.ServerSettings) bool {
	if p.MariaDB {
		return connlog.IsOwn(p.Setting("server_audit_file_path"))
	}
	return connlog.IsOwn(p.Setting("general_log_file"))
}

// CompareAudit says whether the trail would get all from the standby that it gets from the source. More is no fault.
func (Checks) CompareAudit(source, standby engine.ServerSettings) []checkup.Check {
	const unnamed = "changes could have no account"
	g := auditGaps{source: source, standby: standby}
	if source.Setting(statementText(source)) == "ON" && standby.Setting(statementText(standby)) != "ON" {
		g.add(statementText(standby), "ON", "the trail would lack the SQL behind each row")
	}
	const metadata = "binlog_row_metadata"
	levels := []string{"MINIMAL", "FULL"}
	if slices.Index(levels, standby.Setting(metadata)) < slices.Index(levels, source.Setting(metadata)) &&
		(source.MariaDB == standby.MariaDB || source.Setting(metadata) == "FULL") {
		g.add(metadata, source.Setting(metadata), "the log would say less of each row's columns")
	}
	g.restrict("binlog_row_value_options", "the log would have only parts of JSON values")
	g.restrict("binlog_do_db", "some databases would not be logged")
	g.restrict("binlog_ignore_db", "some databases would not be logged")
	if !standby.MariaDB || source.MariaDB {
		g.require("performance_schema", "ON", "changes could have no account or program")
	}
	for _, name := range consumers {
		if source.Setting(name) == "YES" && standby.Setting(name) == "NO" {
			g.checks = append(g.checks,
				checkup.Failed("audit", "the standby has the consumer "+name+" off, so after a failover "+unnamed,
					"enable it in performance_schema.setup_consumers, and in the standby's settings file"))
		}
	}
	switch {
	case source.Setting(connectionLog(source)) != "ON":
	case runByAgent(source) && standby.Setting(connectionLog(standby)) != "ON": // Its agent will turn it on.
		if _, has := standby.Settings.Find(connectionLog(standby)); !has {
			g.checks = append(g.checks, checkup.Failed("audit",
				"the standby lacks the audit plugin, so after a failover "+unnamed,
				"run "+connlog.InstallPlugin+" there"))
		} else if !standby.MariaDB && standby.Setting("log_output") != "FILE" {
			g.add("log_output", "FILE", "its agent could run no connection log, and "+unnamed)
		}
	case runByAgent(source) && runByAgent(standby):
	case standby.Setting(connectionLog(standby)) != "ON":
		g.add(connectionLog(standby), "ON", "there would be no connection log, and "+unnamed)
	case standby.MariaDB:
		g.require("server_audit_output_type", "file", unnamed)
		g.restrict("server_audit_incl_users", unnamed)
		g.restrict("server_audit_excl_users", unnamed)
		logs := func(p engine.ServerSettings, event string) bool {
			events := p.Setting("server_audit_events")
			return events == "" || slices.Contains(strings.Split(events, ","), event)
		}
		if slices.ContainsFunc([]string{"CONNECT", "QUERY", "TABLE"}, func(e string) bool {
			return logs(source, e) && !logs(standby, e)
		}) {
			g.add("server_audit_events", source.Setting("server_audit_events"), unnamed)
		}
	case strings.Contains(source.Setting("log_output"), "FILE") &&
		!strings.Contains(standby.Setting("log_output"), "FILE"):
		g.add("log_output", source.Setting("log_output"), unnamed)
	}
	if len(g.checks) == 0 {
		return []checkup.Check{{Name: "audit", Finding: "the standby would give the trail all that the source does"}}
	}
	return g.checks
}
