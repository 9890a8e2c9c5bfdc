package witness

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

// watchedSetting is one that can blind the audit.
type watchedSetting struct {
	kind fact.BlindKind
	// sound holds the values that do not.
	sound []string
}

var (
	switchedOn  = []string{"ON", "1", "TRUE"}
	switchedOff = []string{"OFF", "0", "FALSE"}

	watchedSettings = map[string]watchedSetting{
		"sql_log_bin":          {fact.UnloggedSession, append([]string{"DEFAULT"}, switchedOn...)},
		"binlog_format":        {fact.PartialRows, []string{"ROW", "2"}},
		"binlog_row_image":     {fact.PartialRows, []string{"FULL", "FULL_NODUP", "2"}},
		"sql_log_off":          {fact.ConnectionLogOff, append([]string{"DEFAULT"}, switchedOff...)},
		"general_log":          {fact.ConnectionLogOff, switchedOn},
		"log_output":           {fact.ConnectionLogOff, []string{"FILE", "FILE,TABLE", "TABLE,FILE"}},
		"server_audit_logging": {fact.ConnectionLogOff, switchedOn},
		fact.AuditPlugin:       {fact.ConnectionLogOff, nil},
		// Two changes between two polls leave these as they were, and only the second may be in the log.
		"general_log_file":             {fact.ConnectionLogOff, nil},
		"server_audit_file_path":       {fact.ConnectionLogOff, nil},
		"server_audit_output_type":     {fact.ConnectionLogOff, nil},
		"server_audit_events":          {fact.ConnectionLogOff, nil},
		"server_audit_excl_users":      {fact.ConnectionLogOff, nil},
		"server_audit_incl_users":      {fact.ConnectionLogOff, nil},
		"server_audit_query_log_limit": {fact.ConnectionLogOff, nil},
	}
	// toldValues are all that may leave the host of a statement's text.
	toldValues = slices.Concat(switchedOn, switchedOff,
		[]string{"STATEMENT", "MIXED", "MINIMAL", "NOBLOB", "TABLE", "NONE", "SYSLOG"})

	mayAssign    = regexp.MustCompile(`(?i)sql_log_|binlog_(?:format|row_image)|general_log|log_output|server_audit`)
	setStatement = regexp.MustCompile(`(?i)\bset\s+statement\b`)
)

// assignment is a session's change of a watched setting.
type assignment struct {
	setting, value string
	global, sound  bool
	by             login
	time           int64
	claimsMirror   bool
}

// assignments finds them in the statements of a connection log.
type assignments struct {
	signer  dbconn.Signer
	dialect sqltext.Dialect
	// notBefore is the time before which the log is history, and none of the agent's business.
	notBefore int64
	found     []assignment

	// text is the statement so far, if it may be a SET.
	text    []byte
	pending *assignment
}

// begin takes the first line of a statement.
func (a *assignments) begin(by *login, time int64, text []byte) {
	a.finish()
	if time >= a.notBefore && mayBeSet(text) {
		a.text, a.pending = append(a.text[:0], text...), &assignment{by: *by, time: time}
	}
}

func mayBeSet(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) == 0 || strings.IndexByte(`/#-\`, text[0]) >= 0 || hasPrefixFold(text, "set") ||
		hasPrefixFold(text, "execute") || hasPrefixFold(text, "prepare") || hasPrefixFold(text, "uninstall")
}

func (a *assignments) more(text []byte) {
	if a.pending != nil && len(a.text) < longestPiece {
		a.text = append(append(a.text, '\n'), text...)
	}
}

// finish is called when the statement is known to be whole.
func (a *assignments) finish() {
	base := a.pending
	a.pending = nil
	if base == nil || !mentionsWatched(a.text) {
		return
	}
	base.claimsMirror = dbconn.Signer("").HasSigned(base.by.ID, a.text)
	a.parse(*base, string(a.text))
}

// mentionsWatched spares most statements the regular expression.
func mentionsWatched(text []byte) bool {
	for at := 0; ; at++ {
		next := bytes.IndexByte(text[at:], '_')
		if next < 0 {
			return false
		}
		at += next
		if (hasPrefixFold(text[at:], "_log") || hasPrefixFold(text[max(at-3, 0):], "log_") ||
			hasPrefixFold(text[at:], "_audit")) && mayAssign.Match(text[max(at-8, 0):min(at+12, len(text))]) {
			return true
		}
	}
}

func (a *assignments) parse(base assignment, text string) {
	p := sqltext.NewParser(setStatement.ReplaceAllString(text, "SET"), a.dialect)
	if p.Accept("EXECUTE", "IMMEDIATE") || p.Accept("PREPARE") && p.SkipTo("FROM") && p.Accept("FROM") {
		if inner, quoted := p.Value(); quoted {
			a.parse(base, inner)
		}
		return
	}
	if p.Accept("UNINSTALL") {
		base.setting, base.global = fact.AuditPlugin, true
		a.add(base)
		return
	}
	// A scope holds for the assignments after it too, but not one that is part of a name.
	scope := ""
	for more := p.Accept("SET"); more; more = p.SkipTo(",", "FOR") && p.Accept(",") {
		if p.IsAny("GLOBAL", "SESSION", "LOCAL", "PERSIST", "PERSIST_ONLY") {
			scope = strings.ToLower(p.Text)
			p.Next()
		}
		var target strings.Builder
		for ; !p.Done() && !p.IsAny("=", ":", ","); p.Next() {
			target.WriteString(strings.ToLower(strings.Trim(p.Text, "`\"")))
		}
		name, system := strings.CutPrefix(target.String(), "@@")
		own := scope
		if qualifier, rest, qualified := strings.Cut(name, "."); qualified {
			own, name = qualifier, rest
		} else if system {
			own = ""
		}
		p.Accept(":")
		setting, watched := watchedSettings[name]
		if !p.Accept("=") || !watched || own == "persist_only" ||
			setting.kind == fact.ConnectionLogOff && a.dialect.MariaDB != strings.HasPrefix(name, "server_audit") {
			continue
		}
		found, value := base, readValue(p)
		found.setting, found.global = name, own == "global" || own == "persist"
		// A session's default is the server's, which is watched by itself.
		found.sound = slices.Contains(setting.sound, value) || value == "DEFAULT" && !found.global
		if slices.Contains(toldValues, value) {
			found.value = value
		}
		a.add(found)
	}
}

func (a *assignments) add(found assignment) {
	if len(a.found) < generation {
		a.found = append(a.found, found)
	}
}

// readValue returns "?" for anything but a plain word, number or string.
func readValue(p sqltext.Parser) string {
	value, kind := strings.ToUpper(strings.Trim(p.Text, "'\"`")), p.Kind
	p.Next()
	if kind == sqltext.AtName || !p.Done() && !p.IsAny(",", "FOR") {
		return "?"
	}
	return value
}

// take returns what has been found since the last time.
func (a *assignments) take() []assignment {
	found := a.found
	a.found = nil
	return found
}
