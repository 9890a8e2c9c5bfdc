package archive

import "github.com/afterimage-db/afterimage/internal/core/engine"

// SyncState is what is on record of how long the source's commits wait for the mirror.
type SyncState struct {
	// Mode is what agents are told. Number counts its changes, so it is zero for a source that has never had any.
	Mode   engine.Sync `json:"mode"`
	Number int         `json:"number"`
	// InForce says that the archive has all that the source has confirmed, as far as an agent has last said.
	InForce bool `json:"in_force,omitempty"`
	// Lasting says that the source has the mode after a restart too.
	Lasting bool `json:"lasting,omitempty"`
	// Lapse is the last, or zero.
	Lapse engine.Lapse `json:"lapse,omitzero"`
}

// Lapsed reports whether a lapse has begun, and not ended.
func (s SyncState) Lapsed() bool { return !s.Lapse.From.IsZero() && s.Lapse.To.IsZero() }
