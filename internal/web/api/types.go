// Package api is the mirror's HTTP interface: its types, its server and its client.
//
// Invariant: every route needs a token, and no answer holds a password.
package api

import (
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/progress"
)

const prefix = "/api/v1"

// State is what a source is doing.
type State string

// The states. Where several hold, the first in this list is shown.
const (
	FailingOver     State = "failing_over"
	Stopped         State = "stopped"
	SourceDown      State = "source_down"
	Paused          State = "paused"
	StandbyDown     State = "standby_down"
	WaitingForAgent State = "waiting_for_agent"
	WaitingForLog   State = "waiting_for_log"
	Snapshotting    State = "snapshotting"
	Loading         State = "loading"
	Streaming       State = "streaming"
)

// PurgeTask is the kind of task that brings a trail into line with fewer rules, a new mask or an erasure.
const PurgeTask = "purge"

// States lists every State.
var States = []State{
	FailingOver, Stopped, SourceDown, Paused, StandbyDown, WaitingForAgent, WaitingForLog, Snapshotting, Loading,
	Streaming,
}

// Lag is the age in seconds of the oldest change that each stage lacks.
type Lag struct {
	Archive float64 `json:"archive"`
	Trail   float64 `json:"trail"`
	Standby float64 `json:"standby"`
}

// Worst returns the longest.
func (l Lag) Worst() float64 { return max(l.Archive, l.Trail, l.Standby) }

// Status is the state of a mirror.
type Status struct {
	Sources []SourceStatus `json:"sources"`
	// Bucket is nil without one.
	Bucket *BucketStatus `json:"bucket,omitempty"`
	// Encrypted says that the mirror has a data key.
	Encrypted bool `json:"encrypted"`
}

// SourceStatus is the state of one source. Its positions are empty until an agent has connected.
type SourceStatus struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Revision changes with the source's servers. An action can carry it in If-Match.
	Revision Revision `json:"revision"`
	// Error says why the state is not Streaming, and what to do.
	Error    string   `json:"error"`
	Warnings []string `json:"warnings"`
	// Notices say what a source that is well cannot do, and how to change that.
	Notices []string `json:"notices,omitempty"`
	// BlindSpots are those that still last.
	BlindSpots []string `json:"blind_spots,omitempty"`
	// LagSeconds is the worst of Lag.
	LagSeconds float64 `json:"lag_seconds"`
	Lag        Lag     `json:"lag"`
	Agent      string  `json:"agent"`
	// SourceDown and StandbyDown hold whichever state is shown.
	SourceDown  bool `json:"source_down,omitempty"`
	StandbyDown bool `json:"standby_down,omitempty"`
	// StoppedAt is the transaction at which the standby has stopped, if it has.
	StoppedAt    string `json:"stopped_at,omitempty"`
	TrailStopped bool   `json:"trail_stopped,omitempty"`
	// Standbys has all of them. The other fields that speak of a standby are those of the one called default.
	Standbys []StandbyStatus `json:"standbys"`
	// Standby is user@address, or empty.
	Standby         string `json:"standby"`
	StandbyReadOnly bool   `json:"standby_read_only"`
	Archived        string `json:"archived"`
	Applied         string `json:"applied"`
	Audited         string `json:"audited"`
	// These are their epochs. Like each epoch beside a position outside a record, they are left out while the source
	// has only one.
	ArchivedEpoch uint32 `json:"archived_epoch,omitempty"`
	AppliedEpoch  uint32 `json:"applied_epoch,omitempty"`
	AuditedEpoch  uint32 `json:"audited_epoch,omitempty"`
	// Apply is the mode in use, "replay" or "sql". It is empty while that is not known.
	Apply        string  `json:"apply"`
	DelaySeconds float64 `json:"delay_seconds"`
	// HeldUntil is when the delay lets the next transaction through, if one is waiting for that.
	HeldUntil time.Time `json:"held_until,omitzero"`
	Include   []string  `json:"include,omitempty"`
	Exclude   []string  `json:"exclude,omitempty"`

	// Replicas are those that fetch the log from the mirror, and those that it has stopped within an hour.
	Replicas []engine.Replica `json:"replicas,omitempty"`
	// Sync is nil for a source whose commits do not wait for the mirror.
	Sync *SyncStatus `json:"sync,omitempty"`

	Upkeep UpkeepStatus      `json:"upkeep"`
	Tasks  []progress.Report `json:"tasks,omitempty"`
	// Restorable is nil without a snapshot.
	Restorable *Span   `json:"restorable,omitempty"`
	Disk       DiskUse `json:"disk_bytes"`
	// Verified and Drilled are nil unless they were of this standby.
	Verified *LastVerification `json:"verified,omitempty"`
	Drilled  *LastDrill        `json:"drilled,omitempty"`
}

// UpkeepStatus is the Upkeep that is in force. Zero stands for never, or no limit.
type UpkeepStatus struct {
	SnapshotEverySeconds float64 `json:"snapshot_every_seconds"`
	VerifyEverySeconds   float64 `json:"verify_every_seconds"`
	DrillEverySeconds    float64 `json:"drill_every_seconds"`
	RetainSeconds        float64 `json:"retain_seconds"`
	VerifyRate           int64   `json:"verify_rate"`
	RetainSize           int64   `json:"retain_size"`
}

// SourceSettings changes a source. A nil field is left as it is.
type SourceSettings struct {
	// Standby is a DSN, or empty for none.
	Standby *string `json:"standby,omitempty"`
	// Apply is "replay", "sql" or "auto".
	Apply *string `json:"apply,omitempty"`
	// Delay is an age such as "1h", or "0" for none.
	Delay *string `json:"delay,omitempty"`
	// Include and Exclude are patterns of the tables that the standby keeps. Each replaces the old list.
	Include *[]string `json:"include,omitempty"`
	Exclude *[]string `json:"exclude,omitempty"`
	Upkeep
	Protection
}

// Upkeep is the settings of scheduled work. "0" and 0 stand for never, or no limit.
type Upkeep struct {
	// SnapshotEvery, VerifyEvery, DrillEvery and Retain are ages such as "1d".
	SnapshotEvery *string `json:"snapshot_every,omitempty"`
	VerifyEvery   *string `json:"verify_every,omitempty"`
	DrillEvery    *string `json:"drill_every,omitempty"`
	Retain        *string `json:"retain,omitempty"`
	// VerifyRate is in bytes per second, and RetainSize in bytes.
	VerifyRate *int64 `json:"verify_rate,omitempty"`
	RetainSize *int64 `json:"retain_size,omitempty"`
}

// NewSource registers a source.
type NewSource struct {
	Name string `json:"name"`
	// Address is its server's host:port, which an operator may then name as the standby after a failover.
	Address string `json:"address,omitempty"`
	SourceSettings
}

// Added is a source with a new join token. The token cannot be had again.
type Added struct {
	Name      string `json:"name"`
	JoinToken string `json:"join_token"`
	// Listen is where the mirror listens for agents.
	Listen string `json:"listen"`
	// Apply is the mode that probing the standby has picked, and ApplyReason says why.
	// Only the reason is set if the standby could not be asked, and neither if a mode was named.
	Apply       string `json:"apply,omitempty"`
	ApplyReason string `json:"apply_reason,omitempty"`
	// Warnings say what is wrong with the standby's server.
	Warnings []string `json:"warnings,omitempty"`
}

// Decision is an operator's word on the transaction at which a standby has stopped.
type Decision struct {
	Skip bool `json:"skip"`
	// Target names the standby. If only one has stopped, it may be empty.
	Target string `json:"target,omitempty"`
	// Position, if given, must be that transaction's.
	Position string `json:"position,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// ArchivedFile is one log file.
type ArchivedFile struct {
	Epoch uint32 `json:"epoch"`
	Name  string `json:"name"`
	// Size is where the last whole transaction ends, if the file is not closed.
	Size   int64 `json:"size"`
	Closed bool  `json:"closed"`
}

type waitRequest struct {
	// Target names the standby. If it is empty, all are waited for.
	Target         string  `json:"target,omitempty"`
	TimeoutSeconds float64 `json:"timeout_seconds"`
}

func (w waitRequest) timeout() time.Duration {
	return time.Duration(w.TimeoutSeconds * float64(time.Second))
}
