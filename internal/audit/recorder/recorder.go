// Package recorder keeps a source's trail equal to what the rules want of its archive.
//
// It is the trail's one writer. New transactions come first, and between them it does a
// slice of whatever else is due: naming, purging, backfilling, expiring. How far each has come
// is committed with its records, so all of them resume after a crash. Rows that are recorded
// without a definition are recorded again once a reading proves one for their position.
package recorder

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/history"
	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// Agent is what the recorder needs of the source's agent.
type Agent interface {
	// Connected returns a channel that is closed when the answer may have changed.
	Connected() (bool, <-chan struct{})
	// ReadDefinitions returns once readings of the tables, or of all, are in the archive.
	ReadDefinitions(ctx context.Context, tables []change.TableName) error
}

// Rules are the auditors' profiles.
type Rules interface {
	// WatchRules returns a channel that is closed when the answer may have changed.
	WatchRules() (rules.History, <-chan struct{})
}

// Config is what a recorder works on.
type Config struct {
	// Name and ID are the source's.
	Name, ID string
	History  history.Source
	Rules    Rules
	Trail    *trail.Trail
	// Reach is how far the trail may have come before. One that is empty is being rebuilt up to there.
	Reach  stream.Position
	Agent  Agent
	Status *watch.Value[Status]
	Tasks  *progress.Board
	Log    *slog.Logger
}

// Status is what a recorder says of itself.
type Status struct {
	Bookmark
	// Settled is false while definitions are on their way that may complete its records.
	Settled bool
	// Dictionary is that of the newest epoch. It has had the DDL at least as far as the bookmark.
	Dictionary engine.Dictionary
	// Policy is that of the bookmark's revision.
	Policy *rules.Policy
	// NextExpiry is when a record next has to go. It is zero if none ever has to.
	NextExpiry time.Time
	// Recorded counts new transactions since the recorder began.
	Recorded int64
}

// Bookmark is how far the trail reaches, and what is left to do to it. It is stored there.
type Bookmark struct {
	// Audited is the end of the last transaction. Those up to Final have their accounts and their alerts too.
	Audited stream.Position `json:"audited"`
	Final   stream.Position `json:"final"`
	// Notes and Readings count those of the archive that have been taken in.
	Notes    int `json:"notes"`
	Readings int `json:"readings"`
	// Revision is that of the rules. Once nothing below is pending, they hold for all of the trail.
	Revision int `json:"revision"`
	// Erasures counts those of the archive, and the same goes for them.
	Erasures int           `json:"erasures,omitempty"`
	Purge    *trail.Cursor `json:"purge,omitempty"`
	Backfill Backfill      `json:"backfill,omitzero"`
	// Reclaim says that the disk space of removed records is yet to be freed.
	Reclaim bool `json:"reclaim,omitempty"`
	// Scrub says that some of those have been erased, so that no file may keep them for a reader.
	Scrub bool `json:"scrub,omitempty"`
	// Expired is how far the records have been looked at that have reached each age.
	Expired map[time.Duration]trail.Cursor `json:"expired,omitempty"`
	// Rebuild is the Reach with which the trail began.
	Rebuild stream.Position `json:"rebuild,omitzero"`
	Loss    *Loss           `json:"loss,omitempty"`
	Tracing
	Survey Survey `json:"survey,omitzero"`
}

// ParseBookmark reads the one that a trail has stored.
func ParseBookmark(stored []byte) (b Bookmark, err error) {
	if stored != nil {
		err = json.Unmarshal(stored, &b)
	}
	return b, err
}

// Revising reports whether a change of the rules has yet to reach all of the trail.
func (b Bookmark) Revising() bool {
	return b.Purge != nil || b.Backfill.Pending() || b.beingTraced()
}

// Needs returns the position after which the recorder has yet to read the archive.
func (b Bookmark) Needs() stream.Position {
	needs := b.Final
	if b.Backfill.Pending() && b.Backfill.At.Before(needs) {
		needs = b.Backfill.At
	}
	if b.beingTraced() && b.TracedTo.Before(needs) {
		needs = b.TracedTo
	}
	return needs
}

// PlaceOf returns a position as the trail knows it.
func PlaceOf(at stream.Position) (place trail.Place) {
	at.AppendKey(place[:0])
	return place
}

type recorder struct {
	Config
	reader   *history.Reader
	bookmark Bookmark
	policy   *rules.Policy
	masker   *rules.Masker
	erasures *erasure.Set
	learner  *lineage.Learner
	values   *lineage.Values
	// receivers and ages are the policy's.
	receivers []string
	ages      []time.Duration
	definitions
	factWait factWait
	recorded int64
	surveyor surveyor
	fetcher  fetcher
	upkeep
}

// Run records until ctx ends, or something fails. The archive must have begun.
func Run(ctx context.Context, config Config) error {
	r := &recorder{Config: config, reader: config.History.NewReader(), definitions: newDefinitions()}
	r.erasures = erasure.SetOf(config.History.Archive.State())
	r.surveyor = newSurveyor(config.History, config.Trail)
	defer r.reader.Close()
	defer r.stopUpkeep()
	r.fetcher.files = config.History.Archive.Disk()
	defer r.fetcher.stop()
	if err := r.Trail.Rollback(); err != nil {
		return err
	}
	if err := r.loadLineage(); err != nil {
		return err
	}
	if err := r.loadBookmark(); err != nil {
		return err
	}
	for ctx.Err() == nil {
		_, queued := r.History.Queue.Watch()
		_, named := r.History.Facts.Watch()
		state, archived := r.History.Archive.Watch()
		ruleHistory, ruled := r.Rules.WatchRules()
		connected, linked := r.Agent.Connected()
		busy, err := r.step(ctx, state, ruleHistory, connected)
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
		r.publish(state, connected)
		if busy {
			continue
		}
		if r.factWait.holding {
			queued, archived = nil, nil // What arrives now waits behind that transaction.
		}
		select {
		case <-ctx.Done():
		case <-queued:
		case <-named:
		case <-archived:
		case <-ruled:
		case <-linked:
		case <-r.reclaiming.done:
		case <-r.fetcher.arrived:
		case <-r.retryAsk():
		case <-r.factWait.over():
		case <-r.expiryDue():
		}
	}
	return nil
}

func (r *recorder) publish(state archive.State, connected bool) {
	status := Status{
		Bookmark: r.bookmark, Dictionary: r.reader.Dictionary(state.Received), Policy: r.policy,
		NextExpiry: r.nextExpiry, Recorded: r.recorded,
		Settled: !connected || r.reader.Learned() == len(r.History.Archive.State().Readings) && !r.mustAsk(),
	}
	status.Expired = maps.Clone(status.Expired)
	r.Status.Set(status)
}

// step does the next pieces of work, and reports whether there may be more.
func (r *recorder) step(
	ctx context.Context, state archive.State, ruleHistory rules.History, connected bool,
) (busy bool, err error) {
	if err := r.adopt(ruleHistory); err != nil {
		return false, err
	}
	if err := r.adoptErasures(state); err != nil {
		return false, err
	}
	r.noticeEpoch(state)
	if connected && r.mustAsk() {
		r.ask(ctx)
		return true, nil
	}
	// Read before the DDL is, so that the dictionary is ahead of every one of them.
	txns, err := r.History.Queue.Transactions(r.bookmark.Audited, history.TransactionsPerRead)
	if err != nil {
		return false, err
	}
	learned := r.reader.Learned()
	if err := r.reader.CatchUp(ctx, state.Readings); err != nil {
		return false, err
	}
	if r.reader.Learned() > learned {
		r.learner.Read(state.Readings)
		return true, r.revisit(ctx)
	}
	if connected && r.reader.Learned() < len(state.Readings) {
		txns = nil // The log that will prove the next reading is on its way.
	}
	for _, work := range []func(context.Context) (bool, error){
		r.finalize,
		func(context.Context) (bool, error) { return r.surveyor.advance(&r.bookmark, txns) },
		func(ctx context.Context) (bool, error) { return r.recordNew(ctx, txns, state, connected) },
		r.revise, r.expire, r.reclaim,
	} {
		did, err := work(ctx)
		if did && err == nil {
			err = r.commit()
		}
		if err != nil {
			return false, err
		}
		busy = busy || did
	}
	return busy, nil
}

func (r *recorder) commit() error {
	if err := r.storeLineage(); err != nil {
		return err
	}
	bookmark, err := json.Marshal(r.bookmark)
	if err != nil {
		return err
	}
	if err := r.Trail.Mark(bookmark); err != nil {
		return err
	}
	return r.Trail.Commit()
}

func (r *recorder) loadBookmark() error {
	stored, err := r.Trail.Bookmark()
	if err != nil {
		return err
	}
	if r.bookmark, err = ParseBookmark(stored); err != nil {
		return err
	}
	r.beginTracing(stored == nil)
	if err := r.skipDropped(); err != nil || stored != nil {
		return err
	}
	b, start := &r.bookmark, r.History.Archive.State().Start()
	ruleHistory, _ := r.Rules.WatchRules()
	b.Audited, b.Final, b.Rebuild, b.Revision = start, start, r.Reach, len(ruleHistory)
	if err := r.commit(); err != nil {
		return err
	}
	return r.Trail.Sync() // Or a crash would leave what looks like another damaged trail.
}
