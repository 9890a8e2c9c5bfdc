package wire

import (
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// ServerRequest is a Request that is about the server more than its log. With no field set, it only asks for its
// ServerState.
type ServerRequest struct {
	// Look asks only where the log ends, and nothing of a server that may hang or refuse.
	Look    bool `json:"look,omitempty"`
	Portray bool `json:"portray,omitempty"`
	// Successor is the user whose account the report of settings is to show, as the applier's after a switchover.
	Successor string `json:"successor,omitempty"`
	// Replicas asks for Unsent.
	Replicas bool `json:"replicas,omitempty"`
	// Fence holds from now on, also for a server that is down, and after its restarts.
	Fence bool `json:"fence,omitempty"`
	// Lift ends the fence, and gives the server this read-only state as soon as it is up.
	Lift *engine.ReadOnlyState `json:"lift,omitempty"`
}

// ServerState answers a ServerRequest.
type ServerState struct {
	// Down says why the server does not answer. If it is empty, the rest is set.
	Down string `json:"down,omitempty"`
	// Dead says that nothing listens at its address. One that is only Down may be taking writes.
	Dead          bool                   `json:"dead,omitempty"`
	ReadOnlyState engine.ReadOnlyState   `json:"posture"`
	Prepared      []string               `json:"prepared,omitempty"`
	Settings      *engine.ServerSettings `json:"portrait,omitempty"`
	// CutShort says that the host of a server that is down has been restarted, with the log left open.
	CutShort bool `json:"cut_short,omitempty"`
	// Purged is MySQL's gtid_purged, as it was before the answer's End.
	Purged string `json:"purged,omitempty"`
	// Unsent names the replicas' connections to which the server has yet to send some of its log. It is nil from an
	// agent of an earlier release.
	Unsent *[]string `json:"unsent,omitempty"`
}

// OldPrimary tells an agent that its server is not the source. The agent answers with OrphanReport, and hangs up.
type OldPrimary struct {
	// Fence is false once the server is the standby.
	Fence bool `json:"fence,omitempty"`
	// Synced says that the server's semi-sync is the mirror's, and is to be turned off behind the fence.
	Synced bool `json:"synced,omitempty"`
	// Fork is where the new primary parted from its log. The mirror has what follows, up to Known.
	Fork  stream.Position `json:"fork"`
	Known stream.Position `json:"known,omitzero"`
}

// OrphanReport follows the blocks of an old source's log after the fork, each file with its beginning too.
type OrphanReport struct {
	// End is that of the log. It is zero if there is nothing new, and no block has been sent.
	End          stream.Position `json:"end,omitzero"`
	Transactions int             `json:"transactions"`
	// Fenced says that the agent has logged in to the server and fenced it.
	Fenced bool `json:"fenced,omitempty"`
	// Lapse is one in which the server may have confirmed some of them.
	Lapse *engine.Lapse `json:"lapse,omitempty"`
	// Problem says why the server is not fenced, or its log not read.
	Problem string `json:"problem,omitempty"`
}
