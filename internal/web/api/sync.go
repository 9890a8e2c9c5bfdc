package api

import (
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// Protection is the settings by which a failover loses nothing, and needs nobody.
type Protection struct {
	// Sync is "off", "strict", or how long a commit waits for the mirror, such as "5s".
	Sync         *string `json:"sync,omitempty"`
	AutoFailover *bool   `json:"auto_failover,omitempty"`
	// FailoverGrace is how long the source may be gone before that happens. "0" is the default.
	FailoverGrace *string `json:"failover_grace,omitempty"`
}

// SyncStatus says how a source's commits are protected.
type SyncStatus struct {
	// Mode is as in Protection.Sync.
	Mode    string `json:"mode"`
	InForce bool   `json:"in_force"`
	// Lapse is the last unprotected stretch, and Lapses counts all.
	Lapse  *engine.Lapse `json:"lapse,omitempty"`
	Lapses int           `json:"lapses"`
	// AutoFailover says that it is armed.
	AutoFailover bool    `json:"auto_failover"`
	GraceSeconds float64 `json:"failover_grace_seconds"`
	// Spent is when it has failed over by itself, until it is armed again.
	Spent time.Time `json:"spent,omitzero"`
}

// String words it for a person.
func (s SyncStatus) String() string {
	text := "sync " + s.Mode
	if !s.InForce {
		text += ", NOT in force"
	}
	if s.Lapse != nil && !s.Lapse.To.IsZero() {
		text += fmt.Sprintf("; last unprotected from %s to %s UTC", s.Lapse.From.UTC().Format(time.DateTime),
			s.Lapse.To.UTC().Format(time.DateTime))
	}
	if s.AutoFailover {
		text += fmt.Sprintf("; fails over by itself after %g s", s.GraceSeconds)
	} else if !s.Spent.IsZero() {
		text += fmt.Sprintf("; it failed over by itself at %s UTC, and is not armed again",
			s.Spent.UTC().Format(time.DateTime))
	}
	return text
}

// StrictCost is what a user must know before choosing --sync strict.
const StrictCost = "With --sync strict, every commit on the source waits for the mirror's disk, and ALL WRITES STOP " +
	"while the agent, the link or the mirror is down, or its disk is full. If the mirror is gone for good, stop the " +
	"agent and run on the source: SET GLOBAL rpl_semi_sync_master_enabled = OFF " +
	"(MySQL 8 and later: SET PERSIST rpl_semi_sync_source_enabled = OFF; SET GLOBAL offline_mode = OFF)"
