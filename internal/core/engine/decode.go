package engine

import (
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// EventReader reads the events of transactions, in any order, for one goroutine.
type EventReader interface {
	// EndsWithMark reports whether a span begins with an event, and its last one is the one with a finding's mark.
	EndsWithMark(span stream.Span, mark uint32) (bool, error)
	// Invoker returns the account that the log itself names for a statement, if that is beyond doubt.
	Invoker(span stream.Span) (account string, err error)
	// DDL returns a transaction's DDL of every kind. Its secrets are not masked.
	DDL(stream.Transaction) ([]Statement, error)
	// NewDecoder returns one that reads through this reader.
	NewDecoder(Dictionary) Decoder
	// ReadAccounts returns those in a snapshot's catalog, or nil if that has none. They read through this reader.
	ReadAccounts(catalog []byte, tables Dictionary) (Accounts, error)
	Close()
}

// Decoder turns transactions into records. Its dictionary must have had their DDL, and may be ahead.
type Decoder interface {
	// Decode calls emit with each change of a transaction, in order. The records lack a source.
	Decode(txn stream.Transaction, emit func(change.Record) error) ([]Gap, error)
}

// Gap is a table whose rows were decoded without its definition.
type Gap struct {
	Name change.TableName
	// Since and Shape tell apart the versions of one name.
	Since stream.Position
	Shape string
}
