package engine

import (
	"context"
	"errors"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Server is what a failover does to one database, over one connection.
//
// Invariant: each method can be called again after it was cut short.
type Server interface {
	// Identity is what epochs and failovers know the server by.
	Identity() string
	// ListLog says what its log has at some positions, by which it can be known under another identity.
	ListLog(ctx context.Context, probes []stream.Position) (LogListing, error)
	ReadOnlyState(ctx context.Context) (ReadOnlyState, error)
	// MakeReadOnly keeps out all but admins, and stops scheduled events.
	MakeReadOnly(ctx context.Context) error
	// Fence makes it refuse all writes, and ends the sessions and the replication that could still make one.
	Fence(ctx context.Context) error
	// Prepare readies a standby that is still read-only.
	Prepare(ctx context.Context, in KnownGTIDs) (Prepared, error)
	// SetUpSync has its commits wait for the mirror.
	SetUpSync(ctx context.Context, mode Sync) error
	// Open makes a prepared standby a primary.
	Open(ctx context.Context, scheduler bool) (Opened, error)

	// Empty reports whether it has no database of a user's.
	Empty(ctx context.Context) (bool, error)
	// Executed returns all the GTIDs that it has.
	Executed(ctx context.Context) (GTIDs, error)
	// CheckRejoin makes an old primary read-only. The error wraps ErrDiverged unless its log ends at the fork,
	// which had the given history.
	CheckRejoin(ctx context.Context, fork stream.Position, history GTIDs) error
	// Demote turns a fenced old primary into a standby: the applier may write, others may not, and its events rest.
	Demote(ctx context.Context, scheduler bool) error
	Close()
}

// ErrDiverged means that an old primary does not hold just what the new one began with.
var ErrDiverged = errors.New("it does not hold just what the new primary began with")

// ErrNoHistory means that a file does not yet reach the event that says what came before it.
var ErrNoHistory = errors.New("the archive does not reach the list of GTIDs at the start of its newest file")

// KnownGTIDs is the GTIDs that a new primary must know of.
type KnownGTIDs struct {
	// History is the old primary's, up to the fork.
	History GTIDs
	// Spent has all that any server is known to have issued, orphans too. The new primary must not use its own again.
	Spent []GTIDs
	// Force accepts a server that cannot be given the history as a replica needs it.
	Force bool
}

// Prepared is a standby whose own log is about to become the source's.
type Prepared struct {
	// Start is where that log begins, or zero if it writes none. All before it is what the applier wrote.
	Start stream.Position
	// ServerID is the one that its log bears.
	ServerID uint32
	// Executed is the GTIDs that it begins with.
	Executed GTIDs
	// Notes say what could not be done.
	Notes []string
}

// Opened is a new primary.
type Opened struct {
	// Events counts the scheduled ones that have been enabled, and Failures say why the others have not.
	Events   int
	Failures []error
}
