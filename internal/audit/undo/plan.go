package undo

import (
	"context"
	"io"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Planner writes scripts in one engine's SQL.
type Planner interface {
	// NewUndo returns an empty plan, which the caller must close.
	NewUndo(Options) (Plan, error)
}

// Options are what a plan must know of its request.
type Options struct {
	Accepted      []Risk
	SkipConflicts bool
	// Tables narrows what is restored of DDL that has destroyed several.
	Tables change.Selection
	// Unmasked lets the script have values that a rule hides.
	Unmasked bool
}

// Past is what a plan may read of its source, beyond the changes that match.
type Past struct {
	// Until is how far it looks for later changes.
	Until stream.Position
	// Open returns the log up to there from the last snapshot at or before a position. If there is none, it is from the
	// first after it, or else the whole log without one.
	Open  func(at stream.Position) (asof.Source, error)
	Masks Masks
}

// Masks knows what the rules hide.
type Masks interface {
	Hides(table change.TableName, column string) bool
	// Mask hides values in a record, and reports whether that changed it.
	Mask(*change.Record) bool
	// Omits reports whether a row, as a table with some primary key had it at a position, has been erased. None has
	// unless MayOmit says so.
	Omits(table change.TableName, key []string, row change.Row, at stream.Position) bool
	MayOmit(table change.TableName) bool
}

// Plan gathers the changes of one source, and writes the script that reverses them.
type Plan interface {
	// SetSource must come before the first transaction. The dictionary has followed the log up to end.
	SetSource(name string, present engine.Dictionary, end stream.Position)
	// Add takes the next transaction. Wanted picks its records, and returns each as the trail has it.
	// A change that cannot be reversed is a refusal.Conflict.
	Add(decoder engine.Decoder, txn stream.Transaction, wanted func(change.Record) (change.Record, bool)) error
	// Follow comes after the last transaction. It finds what the log lacks, and what has happened since.
	Follow(context.Context, Past) error
	// WithoutReads returns a statement's record with only the tables that it writes.
	WithoutReads(change.Record) change.Record
	// Warn adds a comment to the head of the script.
	Warn(text string)
	// PassOver takes a match that changes no rows.
	PassOver(change.Record)
	// NoteUnnamed takes a change that only the lack of an account may keep from matching.
	NoteUnnamed(change.Record)
	// NotePresumed takes a change that matches a filter which excepts some accounts.
	NotePresumed(change.Record)
	// WarnOfRowless takes a change that a filter on rows cannot match, because the log has none.
	WarnOfRowless(change.Record)
	// Judge ends the plan. The error is a *NotWhole if it has a risk that has not been accepted.
	Judge() error
	// Unmasked names the masked columns and definitions that the script shows.
	Unmasked() []string
	WriteSQL(out io.Writer) error
	Close() error
}
