// Package asof is what a user asks of a table as it was, and what an engine needs to answer.
//
// Invariant: an answer rests on a snapshot and the archive, and is exact. Otherwise there is an *Inexact, and no row.
package asof

import (
	"context"
	"fmt"
	"io"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/snapshot"
)

// Transactions visits those that end after one position, and no later than another.
type Transactions func(after, upTo stream.Position, visit func(stream.Transaction) error) error

// Source is a snapshot and the log that follows it.
type Source struct {
	// Snapshot lies at From. Without one no rows are known, and Dictionary has the definitions.
	Snapshot   *snapshot.Reader
	Dictionary engine.Dictionary
	From       stream.Position
	// Readings may settle what the DDL leaves open, and Horizon is how far the log must be followed for them.
	Readings []engine.SchemaReading
	Horizon  stream.Position

	Files stream.Files
	// Both lists leave out what the source lost in a fork. Definitions has only DDL and restarts.
	Transactions, Definitions Transactions
	// Unshipped says, of a table that the agent has left out since From, where and how.
	Unshipped func(change.TableName) *Inexact
	// Spell words a position for a person.
	Spell func(stream.Position) string
}

// Inexact says why rows cannot be known.
type Inexact struct {
	// At is the position of the cause, as a person would write it.
	At, Cause string
}

func (e *Inexact) Error() string { return fmt.Sprintf("at %s, %s", e.At, e.Cause) }

// Absent says that there was no such table.
type Absent struct {
	Table change.TableName
	At    string
}

func (e *Absent) Error() string { return fmt.Sprintf("there was no table %s at %s", e.Table, e.At) }

// Question asks for one table at one position.
type Question struct {
	Table change.TableName
	At    stream.Position
	Key   *Key
	// Omit, unless it is nil, leaves rows out of the answer. It is told the columns of their primary key.
	Omit func(key []string, row change.Row) bool
	// Derived, unless it is nil, gets what foreign keys did to the rows without the log.
	Derived func(txn stream.Transaction, record change.Record) error
}

// Key picks rows.
type Key struct {
	// Typed has the columns, with the values as the user gave them.
	Typed change.Row
	// Holds takes those columns of a row, by their definition.
	Holds func(*engine.Table, change.Row) bool
	// Transactions, unless it is nil, leaves out those that have only rows, and none of the table's with the key.
	Transactions Transactions
}

// Table is the answer, whose rows have yet to be read. The caller must close it.
type Table interface {
	// Columns are those of each row. LeftOut are the generated ones, of which not every value is known.
	Columns() (shown []engine.Column, leftOut []string)
	PrimaryKey() []string
	// Default returns what one of the columns holds in a row that gives it no value, and whether that is certain.
	Default(column int) (value change.Field, certain bool)
	// Each visits the rows. Each holds until the next.
	Each(ctx context.Context, visit func(change.Row) error) error
	// WriteSQL writes INSERT statements for at most so many rows, or with zero for all.
	WriteSQL(ctx context.Context, out io.Writer, limit int) (rows int, err error)
	Close() error
}

// Engine reads tables as they were.
type Engine interface {
	// TableAt fails with an *Inexact, or with a refusal if there was no such table or column.
	TableAt(ctx context.Context, source Source, question Question) (Table, error)
}
