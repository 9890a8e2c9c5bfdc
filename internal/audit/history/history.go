// Package history reads a source's archive as change records, with the table
// definitions, the accounts and the read times that belong to them.
//
// Invariant: a record depends on the archive alone, so whoever reads it again, to
// fill in the trail or to check it, gets the same.
package history

import (
	"context"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/attribution"
	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
)

// TransactionsPerRead is how many entries of the queue are worth taking at once.
const TransactionsPerRead = 1000

// Engine is what decodes a source's log.
type Engine interface {
	lineage.Engine
	SQL() engine.SQL
	Format() engine.Format
	NewDictionary() engine.Dictionary
	// DefinesTables reports whether a statement bears on a dictionary.
	DefinesTables(engine.Statement) bool
	// SQLType spells a column's whole type as the server does.
	SQLType(engine.Column) string
	NewEventReader(stream.Files) engine.EventReader
}

// Source is the stores of one, and its engine.
type Source struct {
	Engine  Engine
	Archive *archive.Archive
	Queue   *queue.Queue
	Facts   *attribution.Store
}

// Reader is for one goroutine. Its dictionaries are built in memory, and run ahead of what it decodes.
type Reader struct {
	Source
	events engine.EventReader
	clock  *archive.Clock
	namer  *attribution.Namer

	lines map[uint32]line // by their first epoch
	// dropped is the DDL of the files that the archive has dropped, until the dictionaries have had it.
	dropped  []engine.Statement
	applied  stream.Position
	learned  int
	trusting bool
}

// line is a run of epochs over which DDL builds on DDL. A source that has gone back
// starts a new one, as the DDL before that may never have happened to it.
type line struct {
	dictionary engine.Dictionary
	decoder    engine.Decoder
}

// NewReader returns a Reader that knows only the DDL of the files that the archive has dropped.
func (s Source) NewReader() *Reader { return s.newReader(false) }

// NewTrustingReader is NewReader with dictionaries that Trust, as those did that wrote the oldest trails.
func (s Source) NewTrustingReader() *Reader { return s.newReader(true) }

func (s Source) newReader(trusting bool) *Reader {
	r := &Reader{
		Source: s, trusting: trusting, events: s.Engine.NewEventReader(s.Queue), clock: s.Archive.NewClock(),
		lines: map[uint32]line{},
	}
	r.namer = s.Facts.NewNamer(r.events)
	trimmed := s.Archive.State().Trimmed
	r.dropped, r.applied = trimmed.Definitions, trimmed.Before
	return r
}

// Close releases the file that was read last.
func (r *Reader) Close() { r.events.Close() }

func (r *Reader) lineOf(at stream.Position) line {
	for state := r.Archive.State(); state.Epoch(at).Continues(); {
		at.Epoch--
	}
	if _, known := r.lines[at.Epoch]; !known {
		d := r.Engine.NewDictionary()
		if r.trusting {
			d.Trust()
		}
		r.lines[at.Epoch] = line{d, r.events.NewDecoder(d)}
	}
	return r.lines[at.Epoch]
}

// Dictionary returns the one that knows the tables at a position.
func (r *Reader) Dictionary(at stream.Position) engine.Dictionary {
	r.applyDropped(func(stream.Position) {})
	return r.lineOf(at).dictionary
}

// Decoder returns the one for a transaction at a position.
func (r *Reader) Decoder(at stream.Position) engine.Decoder {
	r.applyDropped(func(stream.Position) {})
	return r.lineOf(at).decoder
}

// applyDropped says before each statement how far the dictionaries have come.
func (r *Reader) applyDropped(reached func(stream.Position)) {
	dropped := r.dropped
	r.dropped = nil
	for _, statement := range dropped {
		reached(statement.At.At(statement.At.Offset - 1))
		r.lineOf(statement.At).dictionary.Apply(statement)
	}
}

// Learned counts the readings that the dictionaries have taken in.
func (r *Reader) Learned() int { return r.learned }

// CatchUp takes in all the DDL that the queue has, and those of the readings that the log has reached.
func (r *Reader) CatchUp(ctx context.Context, readings []engine.SchemaReading) error {
	return r.CatchUpTo(ctx, readings, stream.Position{Epoch: math.MaxUint32})
}

// CatchUpTo is CatchUp for a log that ends at a position.
func (r *Reader) CatchUpTo(ctx context.Context, readings []engine.SchemaReading, end stream.Position) error {
	progress, _ := r.Queue.Watch()
	learnUpTo := func(at stream.Position) {
		r.learn(readings, slices.MinFunc([]stream.Position{at, end, progress.Scanned}, stream.Position.Compare))
	}
	// A reading has the DDL after it applied again, and at worst all of it. Learning them each time that the count
	// has doubled keeps both costs small.
	count := uint(0)
	reached := func(at stream.Position) {
		if count++; bits.OnesCount(count) == 1 {
			learnUpTo(at)
		}
	}
	r.applyDropped(reached)
	err := r.Queue.EachDDL(r.applied, end, r.events.DDL,
		func(txn stream.Transaction, statements []engine.Statement) error {
			reached(txn.Begin)
			for _, statement := range statements {
				r.Dictionary(txn.Begin).Apply(statement)
			}
			r.applied = txn.End()
			return context.Cause(ctx)
		})
	if err == nil {
		learnUpTo(end)
	}
	return err
}

// learn takes in the readings that ended by a position, up to which the dictionaries have had the DDL.
func (r *Reader) learn(readings []engine.SchemaReading, upTo stream.Position) {
	reached := func() bool { return r.learned < len(readings) && !upTo.Before(readings[r.learned].To) }
	for reached() {
		from, to := r.learned, readings[r.learned].To
		for reached() && readings[r.learned].To.Epoch == to.Epoch {
			r.learned++
		}
		r.Dictionary(to).Learn(readings[from:r.learned]...)
	}
}

// Each visits the transactions that end after one position, and no later than another.
func (s Source) Each(ctx context.Context, after, upTo stream.Position, visit func(stream.Transaction) error) error {
	for ctx.Err() == nil {
		txns, err := s.Queue.Transactions(after, TransactionsPerRead)
		if err != nil || len(txns) == 0 {
			return err
		}
		for _, txn := range txns {
			after = txn.End()
			if upTo.Before(after) {
				return nil
			}
			if err := visit(txn); err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}

// Stamp is what the mirror knows of a transaction, beyond its events.
type Stamp struct {
	ReadAt time.Time
	Actor  change.Actor
}

// Apply puts the stamp on one of the transaction's records.
func (s Stamp) Apply(record *change.Record) {
	record.Actor = s.Actor
	record.SetReadAt(s.ReadAt)
}

// Stamp returns when a transaction was read, and who made it.
func (r *Reader) Stamp(txn stream.Transaction) (stamp Stamp, err error) {
	progress, _ := r.Queue.Watch()
	stamp.ReadAt, err = r.clock.ReadAt(txn.End(), progress.Committed)
	if err == nil {
		stamp.Actor, err = r.namer.Name(txn)
	}
	return stamp, err
}

// Records calls emit with each change of a transaction, in order, and returns the tables that it
// had no definition for. The records lack a source.
func (r *Reader) Records(
	ctx context.Context, txn stream.Transaction, emit func(change.Record) error,
) ([]engine.Gap, error) {
	stamp, err := r.Stamp(txn)
	if err != nil {
		return nil, err
	}
	return r.Decoder(txn.Begin).Decode(txn, func(record change.Record) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		stamp.Apply(&record)
		return emit(record)
	})
}
