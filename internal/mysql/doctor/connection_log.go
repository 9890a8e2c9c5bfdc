package doctor

import (
	"os"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/mysql/connlog"
)

const (
	naming  = "naming"
	unnamed = "short connections, such as those of `mysql -e`, will mostly have no account"
)

// checkConnectionLog says whether short connections will be named, under some --connection-log.
func (s *Server) checkConnectionLog(flag string) {
	state := connlog.State{MariaDB: s.conn.Dialect.MariaDB, Settings: s.settings}
	file := flag
	switch {
	case flag == "":
		s.Add(checkup.Advice, naming, unnamed, "give the agent, and doctor, --connection-log auto")
		return
	case connlog.IsAuto(flag) && !state.Foreign():
		s.checkOwnLog(state)
		return
	case connlog.IsAuto(flag):
		file = state.File()
	}
	if !state.Complete() {
		remedy := "set general_log = ON and log_output = FILE"
		if state.MariaDB {
			remedy = "set plugin_load_add = server_audit, server_audit_logging = ON, server_audit_output_type = file " +
				"and server_audit_events = CONNECT,QUERY,TABLE" + afterRestart
		}
		s.Add(checkup.Advice, naming, "the server writes no full connection log, so "+unnamed,
			remedy+"; or leave the log off, and give the agent --connection-log auto")
	} else if opened, err := os.Open(file); err != nil {
		s.Add(checkup.Advice, naming, unnamed+": "+err.Error(),
			"let the agent's user read that file; the server writes "+state.File())
	} else {
		_ = opened.Close() // It was only opened.
		s.Pass(naming, "the connection log "+file+" names short connections too; the agent only reads it")
	}
}

func (s *Server) checkOwnLog(state connlog.State) {
	privilege := "SUPER"
	if s.conn.Dialect.MySQLSince(80000) && !s.has(privilege) {
		privilege = "SYSTEM_VARIABLES_ADMIN"
	}
	s.need(checkup.Fault, naming, "turn the connection log on and off", privilege)
	if !state.Installed() && !s.has("INSERT") {
		s.Findings = append(s.Findings, checkup.Finding{
			Check: naming, Level: checkup.Fault, Text: "the server lacks its audit plugin",
			Grant: connlog.InstallPlugin + ";",
		})
	}
	if file, err := state.Place(); err != nil {
		s.Add(checkup.Fault, naming, unnamed, err.Error())
	} else {
		s.Pass(naming, "the agent names short connections from "+file+", and discards what it has read")
	}
}

// checkLogOutput is what can be known of --connection-log auto away from the server's host.
func (s *Server) checkLogOutput() {
	if output := s.settings["log_output"]; !s.conn.Dialect.MariaDB && output != "FILE" {
		s.Add(checkup.Advice, naming, "log_output is "+output+", so "+unnamed, s.set("log_output", "'FILE'"))
	}
}
