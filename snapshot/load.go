package snapshot

import (
	"context"
	"errors"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/progress"
)

// ErrNotEmpty means that a server was not loaded, because it holds something.
var ErrNotEmpty = errors.New("is not empty")

// Loading tells an engine what to load into a server.
type Loading struct {
	Store *Store
	// Owner ties a load to those who may resume it.
	Owner string
	// Choose returns the snapshot for a load that is new. It is called only once the target is known to be empty.
	Choose func(context.Context) (Info, error)
	// Scope is what the target keeps.
	Scope change.Scope
	// WithoutAccounts leaves the target's accounts as they are.
	WithoutAccounts bool
	Progress        *progress.Task
}

// Loaded says what a server now holds.
type Loaded struct {
	Info
	// Omissions are what was of no use on the source either, or has no meaning on the target: a broken view, a grant
	// on a dropped table.
	Omissions []error
	// Replaced are the accounts that the target had with another password than the source's.
	Replaced []string
}
