// Package witness finds out, beside a source, who made each transaction. It sets the
// ids in the binary log against polls of the server's sessions, and against a connection log.
//
// Invariant: a transaction is named only where the evidence leaves one account, and
// no text of the connection log is kept or sent.
package witness

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/mysql/connlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

// The times from one round to the next.
const (
	busyPace = 100 * time.Millisecond
	idlePace = 250 * time.Millisecond
	// loggedPace is for an idle source with a connection log, in which each poll leaves lines.
	loggedPace = time.Second
)

// grace is how long rounds may go on after the witness has been told to stop.
const grace = 500 * time.Millisecond

// Config says what to watch.
type Config struct {
	Source *capture.Source
	// Need says where a new source starts.
	Need *watch.Value[capture.Need]
	// ConnectionLog is a file, connlog.Auto or empty.
	ConnectionLog string
	// Secret is known to this agent alone, and outlasts a restart.
	Secret string
	// StandsBy reports whether the server is a standby.
	StandsBy func() bool
	// Folder is for the witness alone.
	Folder string
	Log    *slog.Logger
}

// Witness works in rounds. Each looks where the binary log ends, then polls, then reads
// the connection log, and then judges the transactions up to that end.
type Witness struct {
	Config
	// BlindSpots holds the latest, oldest first. It is replaced, and never changed.
	BlindSpots watch.Value[[]fact.BlindSpot]

	log    watch.Value[followed]
	rounds watch.Value[rounds]
	spool  *spool

	// The rest belongs to Run.
	problems problems
	poller   poller
	cursor   cursor
	accounts accounts
	// connLog is nil without a connection log.
	connLog *logReader
	keeper  keeper
	lookout lookout
	// heard is when the connection log was last seen to be written in full, and read.
	heard time.Time
	// runner is nil unless the agent is to run the connection log.
	runner *connlog.Runner
	// rotatedAt is how many statements had been read at the last rotations, the latest first.
	rotatedAt [connlog.MostFiles]int
}

// followed is a binary log, and the identity of the server that writes it.
type followed struct {
	capture.Binlog
	server string
}

type rounds struct {
	begun, done, wanted uint64
	// hurried is how many are to run with no pause before them.
	hurried int
}

// New opens the witness's folder. Call it before Source is used.
func New(config Config) (*Witness, error) {
	w := &Witness{Config: config, problems: problems{log: config.Log, said: map[string]bool{}}}
	w.cursor.starts = map[uint32]int64{}
	w.poller.source, w.poller.problems = config.Source, &w.problems
	config.Source.Opened = w.poller.noteOwn
	config.Source.DSN = config.Source.DSN.SignedBy(dbconn.Signer(config.Secret))
	w.lookout.path = filepath.Join(config.Folder, "blind-spots")
	err := disk.MakeFolder(vfs.Default, config.Folder)
	if err == nil {
		err = w.lookout.load()
		w.BlindSpots.Set(w.lookout.list())
	}
	if err == nil && config.ConnectionLog != "" {
		err = w.openConnectionLog()
	}
	if err == nil {
		w.spool, err = openSpool(config.Folder, config.Log)
	}
	return w, err
}

func (w *Witness) openConnectionLog() error {
	w.connLog = newLogbook(w.ConnectionLog, &w.problems)
	w.connLog.sets.signer, w.connLog.sets.notBefore = dbconn.Signer(w.Secret), math.MaxInt64
	if connlog.IsAuto(w.ConnectionLog) {
		w.Source.DSN, w.connLog.tail.path = w.Source.DSN.Quiet(), ""
		w.rotatedAt = [...]int{-1, -1, -1} // An earlier agent may have left some.
		w.runner = &connlog.Runner{
			Connect: w.Source.Connect, Lock: fmt.Sprintf("afterimage.%.16x", sha256.Sum256([]byte(w.Secret))),
			Earlier: w.lookout.Earlier,
			Keep: func(earlier map[string]string) error {
				w.lookout.Earlier = earlier
				return w.lookout.save()
			},
		}
	}
	return w.recall()
}

// SetLog says where the binary log is to be read from now on, and which server's it is.
func (w *Witness) SetLog(log capture.Binlog, server string) { w.log.Set(followed{log, server}) }

// Hurry lets the round that is wanted next, and one more, begin at once.
func (w *Witness) Hurry() { w.rounds.Update(func(r *rounds) { r.hurried = 2 }) }

// CatchUp returns once all that the log held when it was called has been judged.
func (w *Witness) CatchUp(ctx context.Context) error {
	var wanted uint64
	w.rounds.Update(func(r *rounds) { r.wanted = r.begun + 1; wanted = r.wanted })
	_, err := w.rounds.Wait(ctx, func(r rounds) bool { return r.done >= wanted })
	return err
}

// Deliver gives send the findings so far, in parts, and forgets them if it succeeds. It is for one goroutine.
func (w *Witness) Deliver(send func(findings []byte, last bool) error) error {
	return w.spool.deliver(send)
}

// Run works until ctx ends. What goes wrong costs names, and is logged.
func (w *Witness) Run(ctx context.Context) {
	defer w.close()
	if _, err := w.log.Wait(ctx, func(f followed) bool { return f.Binlog != nil }); err != nil {
		return
	}
	// A last round keeps what only the polls so far can tell.
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, stop) })()
	defer w.round(working)
	for ctx.Err() == nil {
		began := time.Now()
		w.rounds.Update(func(r *rounds) { r.begun++ })
		pace := idlePace
		if busy := w.round(working); busy {
			pace = busyPace
		} else if w.connLog != nil && w.runner == nil && w.connLog.entries > 0 && !w.connLog.dark {
			pace = loggedPace
		}
		if ctx.Err() != nil {
			return // The round may have been cut short.
		}
		w.rounds.Update(func(r *rounds) { r.done = r.begun })
		w.pause(ctx, began.Add(busyPace), func(r rounds) bool { return r.wanted > r.done && r.hurried > 0 })
		w.pause(ctx, began.Add(pace), func(r rounds) bool { return r.wanted > r.done })
		w.rounds.Update(func(r *rounds) {
			if r.wanted > r.done {
				r.hurried = max(r.hurried-1, 0)
			}
		})
	}
}

func (w *Witness) pause(ctx context.Context, until time.Time, over func(rounds) bool) {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	_, _ = w.rounds.Wait(ctx, over) // Either way, the pause is over.
}

func (w *Witness) close() {
	if w.runner != nil {
		w.stopLog()
	}
	w.poller.close()
	w.cursor.close()
	var err error
	if w.connLog != nil {
		err = w.remember()
		w.connLog.tail.close()
	}
	if err := errors.Join(err, w.spool.close()); err != nil {
		w.Log.Warn("cannot keep what is known of who made the last changes", "cause", err)
	}
}

// problems logs each kind of trouble once, until it has cleared.
type problems struct {
	log  *slog.Logger
	said map[string]bool
}

func (p *problems) warn(kind, effect string, cause error) {
	if !p.said[kind] {
		p.said[kind] = true
		p.log.Warn(effect, "cause", cause)
	}
}

func (p *problems) clear(kind string) { delete(p.said, kind) }
