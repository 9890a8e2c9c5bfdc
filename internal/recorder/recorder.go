// Package recorder keeps a source's trail up to date with its queue.
//
// The dictionary is not stored. It is rebuilt at each start from the queue's DDL and
// the archive's journal, and runs ahead of the trail. Rows that are recorded without
// a definition are recorded again once a reading proves one for their position.
package recorder

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"log/slog"

	"github.com/afterimage-db/afterimage/internal/archive"
	"github.com/afterimage-db/afterimage/internal/audit"
	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/dictionary"
	"github.com/afterimage-db/afterimage/internal/watch"
	"github.com/afterimage-db/afterimage/queue"
)

const transactionsPerRead = 1000

// Agent is what the recorder needs of the source's agent.
type Agent interface {
	// Connected returns a channel that is closed when the answer may have changed.
	Connected() (bool, <-chan struct{})
	// ReadDefinitions returns once readings of the tables, or of all, are in the archive.
	ReadDefinitions(ctx context.Context, tables []change.TableName) error
}

// Config is what a recorder works on.
type Config struct {
	Archive *archive.Archive
	Queue   *queue.Queue
	Trail   *audit.Trail
	Agent   Agent
	Status  *watch.Value[Status]
	Log     *slog.Logger
}

// Status is what a recorder says of itself.
type Status struct {
	Bookmark
	// Settled is false while definitions are on their way that may complete its records.
	Settled bool
	// Dictionary is that of the newest epoch. It has followed the log at least as far as the bookmark.
	Dictionary *dictionary.Dictionary
	// Readings counts those that the dictionary has taken in.
	Readings int
}

// Bookmark is how far the trail reaches. It is stored there.
type Bookmark struct {
	// Audited is the end of the last transaction.
	Audited binlog.Position `json:"audited"`
	Notes   int             `json:"notes"`
}

type recorder struct {
	Config
	bookmark Bookmark
	reader   *queue.Reader
	definitions
}

// Run records until ctx ends, or something fails. The archive must have begun.
func Run(ctx context.Context, config Config) error {
	reader := config.Queue.NewReader()
	defer reader.Close()
	r := &recorder{Config: config, reader: reader, definitions: newDefinitions()}
	if err := r.loadBookmark(); err != nil {
		return err
	}
	r.recall(r.Archive.State().Trimmed)
	for ctx.Err() == nil {
		progress, queued := r.Queue.Watch()
		state, archived := r.Archive.Watch()
		connected, linked := r.Agent.Connected()
		busy, err := r.step(ctx, state, progress, connected)
		if ctx.Err() != nil {
			break
		} else if err != nil {
			return err
		}
		r.Status.Set(Status{Bookmark: r.bookmark, Dictionary: r.lineOf(state.Received).dictionary, Readings: r.learned,
			Settled: !connected || r.learned == len(r.Archive.State().Readings) && !r.mustAsk()})
		if busy {
			continue
		}
		select {
		case <-ctx.Done():
		case <-queued:
		case <-archived:
		case <-linked:
		case <-r.retryAsk():
		}
	}
	return nil
}

// step does the next piece of work, and reports whether there may be more.
func (r *recorder) step(ctx context.Context, state archive.State, progress queue.Progress, connected bool) (bool, error) {
	r.noticeEpoch(state)
	if connected && r.mustAsk() {
		r.ask(ctx)
		return true, nil
	}
	// Read before following, so that the dictionary is ahead of every one of them.
	txns, err := r.Queue.Transactions(r.bookmark.Audited, transactionsPerRead)
	if err != nil {
		return false, err
	}
	if err := r.follow(ctx); err != nil {
		return false, err
	}
	if r.learn(state.Readings, progress.Scanned) {
		return true, r.revisit(ctx)
	}
	if connected && r.learned < len(state.Readings) {
		txns = nil // The log that will prove the next reading is on its way.
	}
	if len(txns) == 0 && r.bookmark.Notes == len(state.Notes) {
		return false, nil
	}
	return true, r.record(ctx, txns, state.Notes)
}

func (r *recorder) record(ctx context.Context, txns []binlog.Transaction, notes []archive.Note) error {
	for ; r.bookmark.Notes < len(notes); r.bookmark.Notes++ {
		if err := r.recordNote(notes[r.bookmark.Notes], r.bookmark.Notes); err != nil {
			return err
		}
	}
	for _, txn := range txns {
		r.Trail.Begin(transactionKey(txn))
		if err := r.recordTransaction(ctx, txn); err != nil {
			return err
		}
		if r.bookmark.Audited = txn.End(); r.Trail.Full() {
			break
		}
	}
	bookmark, err := json.Marshal(r.bookmark)
	if err == nil {
		err = r.Trail.Mark(bookmark)
	}
	if err != nil {
		return err
	}
	return r.Trail.Commit()
}

func (r *recorder) recordTransaction(ctx context.Context, txn binlog.Transaction) error {
	gaps, err := r.lineOf(txn.Begin).decoder.Decode(txn, func(record change.Record) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return r.Trail.Add(record)
	})
	if err != nil {
		return err
	} else if len(gaps) == 0 {
		return r.Trail.End(nil)
	}
	note := reminder{Transaction: txn}
	for _, gap := range gaps {
		r.want(gap)
		note.Tables = append(note.Tables, gap.Name)
	}
	encoded, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return r.Trail.End(encoded)
}

func (r *recorder) recordNote(note archive.Note, number int) error {
	r.Trail.Begin(binary.BigEndian.AppendUint32(append(note.At.AppendKey(nil), 0), uint32(number)))
	record := change.Record{Position: note.At.String(), Time: note.Time, Op: change.Admin, Note: note.Text, Actor: change.Nobody}
	if err := r.Trail.Add(record); err != nil {
		return err
	}
	return r.Trail.End(nil)
}

// transactionKey sorts after the notes at the same position.
func transactionKey(txn binlog.Transaction) audit.Key { return append(txn.Begin.AppendKey(nil), 1) }

func (r *recorder) loadBookmark() error {
	if err := r.Trail.Rollback(); err != nil {
		return err
	}
	r.bookmark.Audited = r.Archive.State().Start()
	stored, err := r.Trail.Bookmark()
	if err != nil || stored == nil {
		return err
	}
	return json.Unmarshal(stored, &r.bookmark)
}
