package applier

import (
	"context"
	"errors"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Sink is a standby or a restore's target. It keeps its own checkpoint. The suite in tests/contract
// holds a Sink to what is said here.
type Sink interface {
	// String names it in messages, without a password.
	fmt.Stringer
	// Connect changes nothing in the sink.
	Connect(ctx context.Context) (Conn, error)
	// Transient reports whether another connection may get past an error, its own or a loader's.
	Transient(err error) bool
	// Explain adds the remedy, if it knows one, to an error that has kept a connection from getting ready.
	Explain(err error) error
}

// Conn is one connection to a Sink. It is ready after Lock, Init if needed, and Resume.
//
// Whatever moves the checkpoint returns ErrFenced, and changes nothing, if that is no longer
// as this connection has left it.
type Conn interface {
	// Info asks the sink nothing.
	Info() Info
	// Lock fences earlier writers, and reads the checkpoint. It returns ErrEmpty if there is none, and holds
	// the lock then too. After a *BusyError, which takes its time, it is to be called again.
	Lock(ctx context.Context) error
	// Init creates the checkpoint.
	Init(ctx context.Context, at stream.Position) error
	// Resume finishes what an earlier writer was interrupted in.
	Resume(ctx context.Context) error

	// Apply commits a prefix of the batch, in steps that each move the checkpoint, and returns its length. That may be
	// zero, if the next call can do better. The error is a *BatchError if some transaction in the prefix has
	// failed, and a *StopError if the first has, and an operator must decide.
	Apply(ctx context.Context, batch Batch) (int, error)
	// Advance moves the checkpoint, and applies nothing.
	Advance(ctx context.Context, to stream.Position) error

	// Confirm reads the checkpoint again. It returns ErrFenced if another writer has moved it on,
	// and a *SetBackError if it has changed otherwise.
	Confirm(ctx context.Context) error
	// Quiet reports whether nobody has written to the sink since the last call.
	Quiet(ctx context.Context) (bool, error)
	// KeepReadOnly makes a standby read-only for others, if it is not.
	KeepReadOnly(ctx context.Context) error
	// Forget drops what is cached of the sink's definitions, which may have been changed by hand.
	Forget()

	Close()
}

// Batch is the transactions that follow the checkpoint. There is at least one.
type Batch struct {
	Transactions []stream.Transaction
	// Retry says that it is one transaction of a batch that has failed. An exact error then counts for more than speed.
	Retry bool
}

// Info is what a connection knows of its sink.
type Info struct {
	// Server tells the sink from other servers.
	Server string
	// Checkpoint is the end of the last transaction that it holds.
	Checkpoint stream.Position
	// InDoubt says that the transaction after the checkpoint was begun, and that no rollback has undone it.
	InDoubt bool
	// Mode is Automatic until Resume has chosen one.
	Mode Mode
	// Writable says why it could not be made read-only.
	Writable string
	// Stranded warns of replicas that hang on it, and get none of what is applied.
	Stranded string
	// Written is for this connection.
	Written Shares
}

// Shares divides the bytes of the rows in merged batches into those that were written one after another, and those
// that other connections wrote meanwhile.
type Shares struct{ InTurn, Parallel int64 }

// Mode is the way in which rows reach a sink.
type Mode string

// The modes.
const (
	// Automatic is Replay where that works, and otherwise SQL.
	Automatic Mode = ""
	// Replay hands the server the rows as they were logged.
	Replay Mode = "replay"
	// SQL writes rows with INSERT, UPDATE and DELETE.
	SQL Mode = "sql"
)

var (
	// ErrEmpty means that a sink has no checkpoint, and must be loaded first.
	ErrEmpty = errors.New("it has no checkpoint")
	// ErrFenced means that a write was refused, because the checkpoint is no longer this writer's.
	ErrFenced = errors.New("another applier has moved the checkpoint")
	// ErrReconnect means that nothing is wrong, and that a sink can go on only with a new connection.
	ErrReconnect = errors.New("a new connection is needed")
)

// BusyError means that an earlier writer must be left to finish its statement.
type BusyError struct{ Connection int64 }

func (e *BusyError) Error() string {
	return fmt.Sprintf("waiting for connection %d, an earlier applier's, to finish its statement", e.Connection)
}

// BatchError means that several transactions have been rolled back together, and which is at fault is not known.
type BatchError struct {
	// End is where the last of them ends.
	End stream.Position
	// Code is the server's. Its message is left out, as that may quote a row.
	Code int
}

func (e *BatchError) Error() string {
	return fmt.Sprintf("the batch up to %s has failed (code %d)", e.End, e.Code)
}

// SetBackError means that someone has replaced the checkpoint, as the import of a dump does.
type SetBackError struct {
	// To is zero if the checkpoint has been dropped.
	To stream.Position
}

func (e *SetBackError) Error() string {
	return "its checkpoint has been set back or dropped, as by a restore"
}

// StopError says at which transaction the standby has stopped, why, and what to do.
type StopError struct {
	// Transaction is where it begins. The standby holds all that precedes it.
	Transaction stream.Position
	Message     string
	// Differs says that the standby is known not to equal its source, and that a retry does not find out whether it
	// has been mended.
	Differs bool
}

func (e *StopError) Error() string { return e.Message }
