package recorder

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/archive"
	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/decode"
	"github.com/afterimage-db/afterimage/internal/dictionary"
)

const (
	askAgainAfter = 5 * time.Second
	// With more gaps than this, the whole catalog is read, and old ones are forgotten.
	mostGaps = 1000
)

// definitions is the dictionary, and the state of keeping it complete.
type definitions struct {
	lines    map[uint32]line // by their first epoch
	epoch    uint32
	followed binlog.Position
	learned  int

	// asked keeps a table that no reading can resolve from being asked for again and again.
	asked     map[decode.Gap]bool
	wanted    map[change.TableName]bool
	wantAll   bool
	notBefore time.Time
}

// reminder marks a transaction that was recorded without some definitions.
type reminder struct {
	Transaction binlog.Transaction `json:"transaction"`
	Tables      []change.TableName `json:"tables"`
}

// line is a run of epochs over which DDL builds on DDL. A source that has gone back
// starts a new one, as what was followed before may never have happened to it.
type line struct {
	dictionary *dictionary.Dictionary
	decoder    *decode.Decoder
}

func newDefinitions() definitions {
	return definitions{lines: map[uint32]line{}, asked: map[decode.Gap]bool{}, wanted: map[change.TableName]bool{}}
}

func (r *recorder) lineOf(at binlog.Position) line {
	for state := r.Archive.State(); state.Epoch(at).Reset; {
		at.Epoch--
	}
	if _, known := r.lines[at.Epoch]; !known {
		d := dictionary.New()
		r.lines[at.Epoch] = line{d, decode.New(r.reader, d)}
	}
	return r.lines[at.Epoch]
}

// noticeEpoch wants every definition once in each epoch.
func (d *definitions) noticeEpoch(state archive.State) {
	if d.epoch != state.Received.Epoch {
		d.epoch = state.Received.Epoch
		d.wantAll = len(state.Readings) == 0 || state.Readings[len(state.Readings)-1].To.Epoch != d.epoch
		clear(d.asked)
	}
}

func (d *definitions) want(gap decode.Gap) {
	if len(d.asked) > mostGaps {
		clear(d.asked)
		d.wantAll = true
	}
	if !d.asked[gap] {
		d.asked[gap], d.wanted[gap.Name] = true, true
	}
}

func (d *definitions) wantsAny() bool { return d.wantAll || len(d.wanted) > 0 }
func (d *definitions) mustAsk() bool  { return d.wantsAny() && time.Now().After(d.notBefore) }

// retryAsk fires when a request that failed is due again.
func (d *definitions) retryAsk() <-chan time.Time {
	if !d.wantsAny() || d.mustAsk() {
		return nil
	}
	return time.After(time.Until(d.notBefore))
}

func (r *recorder) ask(ctx context.Context) {
	var tables []change.TableName
	if !r.wantAll {
		tables = slices.Collect(maps.Keys(r.wanted))
	}
	if err := r.Agent.ReadDefinitions(ctx, tables); err != nil {
		if r.notBefore.IsZero() && ctx.Err() == nil {
			r.Log.Warn("cannot read table definitions from the source yet", "cause", err)
		}
		// A lost link is no reason to wait: the next agent can be asked at once.
		if connected, _ := r.Agent.Connected(); connected {
			r.notBefore = time.Now().Add(askAgainAfter)
		}
		return
	}
	clear(r.wanted)
	r.wantAll, r.notBefore = false, time.Time{}
}

// recall takes in the DDL of the files that the archive has dropped.
func (r *recorder) recall(trimmed archive.Trim) {
	for _, statement := range trimmed.Definitions {
		r.lineOf(statement.At).dictionary.Follow(statement)
	}
	r.followed = trimmed.Before
}

// follow takes in all the DDL that the queue has.
func (r *recorder) follow(ctx context.Context) error {
	for ctx.Err() == nil {
		txns, err := r.Queue.Definitions(r.followed, transactionsPerRead)
		if err != nil {
			return err
		}
		for _, txn := range txns {
			if err := r.lineOf(txn.Begin).decoder.Follow(txn); err != nil {
				return err
			}
			r.followed = txn.End()
		}
		if len(txns) < transactionsPerRead {
			return nil
		}
	}
	return ctx.Err()
}

// learn takes in the readings that the log has reached, and reports whether there were any.
func (r *recorder) learn(readings []dictionary.Reading, followedTo binlog.Position) bool {
	before := r.learned
	for r.learned < len(readings) && !followedTo.Before(readings[r.learned].To) {
		from, to := r.learned, readings[r.learned].To
		for r.learned < len(readings) && readings[r.learned].To.Epoch == to.Epoch && !followedTo.Before(readings[r.learned].To) {
			r.learned++
		}
		r.lineOf(to).dictionary.Learn(readings[from:r.learned]...)
	}
	return r.learned > before
}

// revisit records anew the transactions whose tables may now be known.
func (r *recorder) revisit(ctx context.Context) error {
	err := r.Trail.Revisits(func(stored []byte) error {
		var note reminder
		if err := json.Unmarshal(stored, &note); err != nil {
			return err
		}
		txn := note.Transaction
		if txn.Changes().Begin.Before(r.Archive.State().Trimmed.Before) {
			return nil // Its bytes are gone, so its records stay as they are.
		}
		known := r.lineOf(txn.Begin).dictionary
		if !slices.ContainsFunc(note.Tables, func(name change.TableName) bool { return known.Describe(name, txn.End()).Table != nil }) {
			for _, name := range note.Tables {
				r.want(decode.Gap{Name: name}) // The request may have been lost in a restart.
			}
			return ctx.Err()
		}
		if err := r.Trail.Replace(transactionKey(txn)); err != nil {
			return err
		}
		if err := r.recordTransaction(ctx, txn); err != nil || !r.Trail.Full() {
			return err
		}
		return r.Trail.Commit()
	})
	if err != nil {
		return err
	}
	return r.Trail.Commit()
}
