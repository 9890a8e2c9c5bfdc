package fact

import (
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// BlindKind is what has kept the audit from seeing.
type BlindKind string

// The kinds of blind spot.
const (
	// ConnectionLogOff is a connection log that is off or leaves something out, for all sessions or for some.
	ConnectionLogOff BlindKind = "connection_log"
	// UnloggedSession is one with sql_log_bin off.
	UnloggedSession BlindKind = "unlogged_session"
	// PartialRows is a binlog_format other than ROW, or a binlog_row_image other than FULL.
	PartialRows BlindKind = "partial_rows"
	// LoginRefused is the agent's.
	LoginRefused BlindKind = "login_refused"
)

// AuditPlugin is the Setting of a blind spot in which MariaDB has lost that plugin.
const AuditPlugin = "server_audit"

// BlindSpot is a stretch of time in which the audit could not see all that it otherwise does.
type BlindSpot struct {
	Kind BlindKind `json:"kind"`
	// Setting is the server's variable, if one is the cause. Value is empty if it was computed.
	Setting string `json:"setting,omitempty"`
	Value   string `json:"value,omitempty"`
	// Session says that it holds for sessions of the Actor, and not for the whole server.
	Session bool         `json:"session,omitempty"`
	Actor   change.Actor `json:"actor,omitzero"`
	// AgentStopped says that the agent has turned its own log off.
	AgentStopped bool `json:"agent_stopped,omitempty"`
	// AgentLate says that the agent was started only after its server had been promoted.
	AgentLate bool `json:"agent_late,omitempty"`
	// LinesLost says that some went before the agent had read them, and Unread that it could not read the log's file.
	LinesLost bool `json:"lines_lost,omitempty"`
	Unread    bool `json:"unread,omitempty"`
	// ClaimsMirror says that the session called itself a mirror's, which only the mirror can judge.
	ClaimsMirror bool      `json:"claims_mirror,omitempty"`
	From         time.Time `json:"from"`
	// Until is zero while it lasts.
	Until time.Time `json:"until,omitzero"`
}

// BlindCause is what the blind spots that follow one another have in common.
type BlindCause struct {
	Kind             BlindKind
	Setting, Account string
	Session          bool
}

// Cause returns b's. Whoever has changed a setting of the whole server, there is only one such setting.
func (b BlindSpot) Cause() BlindCause {
	switch {
	case b.Session:
		return BlindCause{b.Kind, b.Setting, b.Actor.Account, true}
	case b.Kind == ConnectionLogOff:
		return BlindCause{Kind: b.Kind}
	}
	return BlindCause{Kind: b.Kind, Setting: b.Setting}
}

// Open reports whether it still lasts.
func (b BlindSpot) Open() bool { return b.Until.IsZero() }

// What words the cause.
func (b BlindSpot) What() string {
	who, what := b.Actor.Account, b.Setting+" = "+b.Value
	if who == "" {
		who = "an unknown account"
	}
	if b.Value == "" {
		what = b.Setting
	}
	switch {
	case b.Kind == LoginRefused:
		return "the source refused the agent's login"
	case b.AgentStopped:
		return "the agent stopped, and turned its connection log off"
	case b.AgentLate:
		return "no agent ran on the promoted server"
	case b.LinesLost:
		return "lines of the connection log were lost before the agent had read them"
	case b.Unread:
		return "the connection log went to a file that the agent did not read"
	case b.Setting == "":
		return "the connection log was turned off or cut down"
	case b.Setting == AuditPlugin:
		return who + " uninstalled " + AuditPlugin
	case b.Session:
		return fmt.Sprintf("a session of %s set %s", who, what)
	}
	return fmt.Sprintf("%s set the global %s", who, what)
}

// Effect words what the audit may lack.
func (b BlindSpot) Effect() string {
	switch b.Kind {
	case UnloggedSession:
		return "what it wrote is in neither trail nor standby"
	case PartialRows:
		return "the trail may lack rows or columns"
	}
	return "changes may have no account, and unlogged sessions go unseen"
}
