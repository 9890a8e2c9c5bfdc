package engine

import "github.com/afterimage-db/afterimage/internal/core/stream"

// Holder is a user or a role of a server, with what it has been granted. It has no secret.
type Holder struct {
	Account string `json:"account"`
	Role    bool   `json:"role,omitempty"`
	Locked  bool   `json:"locked,omitempty"`
	// Grants are such as "INSERT, SELECT ON `shop`.*".
	Grants []string `json:"grants"`
	// Unsettled has the positions of the statements whose effect on it is not known. With any, the rest may be wrong.
	Unsettled []string `json:"unsettled,omitempty"`
}

// Accounts are those of a server, from a snapshot on.
type Accounts interface {
	// Read returns the positions, without their epoch, between which the snapshot has read them.
	Read() (from, to stream.Position)
	// Apply takes the next transaction with DDL or an account statement.
	Apply(stream.Transaction) error
	// Unsettle takes one that may or may not have had its effect.
	Unsettle(stream.Transaction) error
	// Holders returns them by name. Doubts word what may bear on any of them.
	Holders() (holders []Holder, doubts []string)
}
