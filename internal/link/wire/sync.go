package wire

import "github.com/afterimage-db/afterimage/internal/core/engine"

// SyncOrder tells an agent how long its server's commits are to wait, and what the mirror has on record of that.
type SyncOrder struct {
	Mode engine.Sync `json:"mode"`
	// Number changes with each new mode.
	Number int `json:"number"`
	// InForce says that the mirror takes the mode to be. An agent forgets no lapse until that is false.
	InForce bool `json:"in_force,omitempty"`
	// Armed says that the standby takes over by itself if the source is cut off.
	Armed bool `json:"armed,omitempty"`
}

// SyncReport follows each look at a server that has answered, for as long as there is an order to carry out.
type SyncReport struct {
	// Number is the order's.
	Number int `json:"number"`
	// InForce says that the mirror has all that the server has confirmed, and will have. For the mode off, it says that
	// commits no longer wait.
	InForce bool          `json:"in_force,omitempty"`
	Lapse   *engine.Lapse `json:"lapse,omitempty"`
	// Obstacle is what an operator must mend before the agent can carry out the order, with the remedy.
	Obstacle string `json:"obstacle,omitempty"`
	// Lasting says that the server has the mode after a restart too.
	Lasting bool `json:"lasting,omitempty"`
}
