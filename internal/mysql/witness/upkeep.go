package witness

import (
	"context"
	"math"
	"os"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/connlog"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

// nobody is the id of no connection. While it is hiding, no thread id is believed.
const nobody = 0

// readSettings returns those that bear on the audit, or nil. The poller must be connected.
func (w *Witness) readSettings(ctx context.Context) *connlog.State {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	read := connlog.Read
	if w.connLog == nil {
		read = connlog.ReadVariables
	}
	state, err := read(ctx, w.poller.conn, rowSettings...)
	if err != nil {
		return nil // The next poll finds a dead connection.
	}
	return &state
}

// tendLog keeps the log of --connection-log auto running while the server is a source. It reports whether it has
// just turned it on.
func (w *Witness) tendLog(ctx context.Context, state connlog.State) (started bool) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	var err error
	if w.StandsBy() || w.cursor.At.IsZero() && w.Need.Get().From.IsZero() {
		_, err = w.runner.Stop(ctx)
	} else {
		started, err = w.runner.Tend(ctx, state)
	}
	if err == nil {
		w.problems.clear("auto")
	} else if ctx.Err() == nil {
		w.problems.warn("auto", "cannot run the connection log, so short connections have no account; will keep trying",
			err)
	}
	path := w.runner.File()
	if state.Foreign() {
		path = state.File()
	}
	w.connLog.mariaDB, w.connLog.sets.dialect = state.MariaDB, w.poller.conn.Dialect
	moved := path != "" && path != w.connLog.tail.path
	if moved {
		w.Log.Info("reading the connection log", "file", path, "run_by_agent", !state.Foreign())
		w.connLog.follow(path)
	}
	if started {
		w.connLog.readPast(math.MaxInt64)
		if w.connLog.tail.left() { // MariaDB's new file is empty so far, and what lies between is no further loss.
			w.connLog.follow(path)
		}
		w.connLog.gap()
	}
	if started || moved {
		// While no log was read, any session may have taken any thread id.
		w.connLog.hide(&login{ID: nobody})
		w.keeper = keeper{}
	}
	return started || moved
}

// markLog returns the connection whose line the general log must show now, or zero if nothing depends on that.
func (w *Witness) markLog(ctx context.Context, end stream.Position) uint64 {
	switch {
	case w.runner == nil || w.connLog.mariaDB:
		return w.poller.conn.ID
	case !w.cursor.At.Before(end):
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	id, err := w.runner.Mark(ctx)
	if err != nil {
		return w.poller.conn.ID // It will not be heard.
	}
	return id
}

// discardRead rotates the agent's own log, once a restarted agent would need nothing of the file before.
func (w *Witness) discardRead(ctx context.Context) {
	info, err := os.Stat(w.runner.File())
	if err != nil || inode(info) != w.keeper.olderMark.Inode || !w.holdsText() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	if err := w.runner.Rotate(ctx); err != nil {
		w.problems.warn("rotate", "cannot discard the connection log; will keep trying", err)
		return
	}
	w.problems.clear("rotate")
	copy(w.rotatedAt[1:], w.rotatedAt[:])
	w.rotatedAt[0] = w.connLog.statements
}

// holdsText reports whether the files of the agent's own log may have somebody's statement in them.
func (w *Witness) holdsText() bool {
	return w.runner != nil && w.runner.File() != "" && w.rotatedAt[connlog.MostFiles-1] != w.connLog.statements
}

// stopLog is for when the agent stops.
func (w *Witness) stopLog() {
	ctx, cancel := context.WithTimeout(context.Background(), pollTimeout)
	defer cancel()
	now := time.Now().UTC()
	stopped, err := w.runner.Stop(ctx)
	if err != nil {
		w.Log.Warn("cannot turn the connection log off", "cause", err)
	}
	if stopped {
		w.lookout.open(fact.BlindSpot{Kind: fact.ConnectionLogOff, AgentStopped: true, From: now})
		w.publishBlindSpots()
	}
}

// lastHeard returns until when the connection log is known to have been whole, or zero. It must be asked before the
// log is turned on again, which writes to its file.
func (w *Witness) lastHeard(state *connlog.State) time.Time {
	if w.connLog == nil {
		return time.Time{}
	}
	written := w.connLog.tail.at.Time
	if state != nil && !state.On() {
		if info, err := os.Stat(w.connLog.tail.path); err == nil && inode(info) == w.connLog.tail.at.Inode {
			written = info.ModTime().Unix()
		}
	}
	if written == 0 || written <= w.heard.Unix() {
		return w.heard
	}
	return time.Unix(written, 0).UTC()
}

// watchLog opens or ends the blind spot of the connection log. State is nil if the server has not answered.
func (w *Witness) watchLog(now, lastHeard time.Time, state *connlog.State, restarted bool) {
	off := fact.BlindSpot{Kind: fact.ConnectionLogOff, From: now}
	if !lastHeard.IsZero() && lastHeard.Before(now) {
		off.From = lastHeard
	}
	if restarted {
		w.lookout.lostLog(off)
	}
	if b := w.connLog; b != nil && !b.lostSince.IsZero() {
		w.lookout.lostLog(fact.BlindSpot{Kind: fact.ConnectionLogOff, LinesLost: true, From: b.lostSince})
		b.lostSince = time.Time{}
	}
	switch {
	case state == nil:
	case w.connLog == nil || !state.Complete():
		w.lookout.lostLog(off)
	case w.connLog.unreadable || !w.connLog.tail.follows(state.File()):
		off.Unread = true
		w.lookout.lostLog(off)
	default:
		w.heard = now
		w.lookout.sawLog(now)
	}
}

// lookOut brings the blind spots up to date. State is nil if the server has not answered, and restarted says that the
// connection log had to be turned on.
func (w *Witness) lookOut(ctx context.Context, state *connlog.State, lastHeard time.Time, restarted bool) {
	defer w.publishBlindSpots()
	var found []assignment
	if w.connLog != nil {
		found = w.connLog.sets.take()
	}
	if w.StandsBy() {
		w.lookout.forget()
		return
	}
	now, latest := time.Now().UTC(), w.poller.history.back(0)
	for _, a := range found {
		w.lookout.assigned(a, w.actorOf(ctx, a.by, latest))
	}
	w.watchLog(now, lastHeard, state, restarted)
	if state != nil {
		w.lookout.sawSettings(now, *state)
	}
	w.lookout.endSessions(now, func(id uint64) (time.Time, bool) {
		if w.connLog == nil {
			return now, true
		}
		if in := w.connLog.logins.get(id); in != nil && in.Ended {
			return time.Unix(w.connLog.reached, 0).UTC(), true
		}
		// A session that has only now been read of may be younger than the poll.
		_, present := latest.find(id)
		return now, state != nil && len(found) == 0 && w.connLog.ended && latest.sessions != nil && !present
	})
}

func (w *Witness) actorOf(ctx context.Context, in login, latest *poll) change.Actor {
	seen, _ := latest.find(in.ID)
	v := verdict{seen.client, fact.Observed}
	if in.User != "" && !in.Presumed {
		v = verdict{&client{user: in.User, host: in.Host}, fact.Logged}
	}
	if v.client == nil {
		return change.Actor{}
	}
	w.accounts.refresh(ctx, w.poller.conn)
	return w.accounts.actor(v)
}

func (w *Witness) publishBlindSpots() {
	if !w.lookout.changed {
		return
	}
	w.lookout.changed = false
	if err := w.lookout.save(); err != nil {
		w.problems.warn("lookout", "cannot keep the blind spots, so a restart of the agent may lose some", err)
	}
	w.BlindSpots.Set(w.lookout.list())
}
