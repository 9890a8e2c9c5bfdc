package engine

import (
	"io"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Pick sees each record once, in order. It returns those that are wanted, with nothing masked.
type Pick func(change.Record) (_ change.Record, wanted bool, err error)

// Redo is a script that makes the transactions of an old primary again on the new one.
type Redo interface {
	// SetSource must come before each transaction. The dictionary has followed the log up to end.
	SetSource(name string, tables Dictionary, end stream.Position)
	// Add takes the next transaction. A change that cannot be made again is a refusal.Conflict.
	Add(decoder Decoder, txn stream.Transaction, pick Pick) error
	LeaveOut(txn stream.Transaction, why string)
	// Warn takes one line, for the head of the script.
	Warn(text string)
	WriteSQL(out io.Writer) error
	Close() error
}
