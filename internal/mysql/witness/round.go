package witness

import (
	"context"
	"sync"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/mysql/connlog"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

// round reports whether the next should follow soon.
func (w *Witness) round(ctx context.Context) (busy bool) {
	log := w.log.Get()
	view, end, readable := look(log)
	polled := w.poller.poll(ctx)
	if polled && w.poller.conn.Identity != log.server { // Another server answers at the address.
		w.poller.history.forget()
		w.poller.close()
		w.poller.forgetOwn()
		polled = false
	}
	var state *connlog.State
	if polled {
		state = w.readSettings(ctx)
	}
	lastHeard := w.lastHeard(state)
	restarted := state != nil && w.runner != nil && w.tendLog(ctx, *state)
	if restarted {
		polled = w.poller.poll(ctx) // It tells from where on the connection log is whole.
	}
	defer w.lookOut(ctx, state, lastHeard, restarted)
	if !polled {
		// These polls still serve the last transactions of a server that has died, but not what follows.
		defer w.poller.history.forget()
	}
	// A round that is cut short has lost its poll, and a later agent may do better.
	if !readable || ctx.Err() != nil || !w.aim(view, end) {
		return false
	}
	j := &judge{polls: &w.poller.history, accounts: &w.accounts, setTime: w.poller.can.setTime}
	j.owners = sync.OnceValue(func() map[uint64]uint64 { return w.poller.statementOwners(ctx) })
	if view.Final {
		j.polls = nil
	}
	if w.connLog != nil {
		if w.cursor.open(view) != nil {
			return false // Advancing would fail too. The log tells the flavor, and so how to read the lines.
		}
		j.connLog = w.connLog
		w.listen(ctx, polled, end)
		if len(w.connLog.Unwatched) > 0 {
			w.accounts.refresh(ctx, w.poller.conn)
		}
	}
	from := w.cursor.At
	w.judgeUpTo(ctx, j, view, end)
	if w.runner != nil && polled {
		w.discardRead(ctx)
	}
	return from != w.cursor.At || w.connLog != nil && (!w.connLog.ended || len(w.connLog.Hiding) > 0)
}

// look returns the files of the log, and where they end. Whoever ships them reports why it cannot.
func look(log capture.Binlog) (view capture.View, end stream.Position, readable bool) {
	view, err := log.View()
	if err != nil || len(view.Files) == 0 {
		return view, end, false
	}
	end, err = view.Files[len(view.Files)-1].End()
	return view, end, err == nil
}

// aim puts the cursor where there may be something to name, and reports whether there is such a place.
func (w *Witness) aim(view capture.View, end stream.Position) bool {
	c, polls := &w.cursor, w.poller.history.polls
	// Without a connection log, the cursor can be ahead of a copy that is still being fetched.
	if !c.At.IsZero() && c.Opened != 0 && c.strayed(view, end) {
		c.close()
		c.place = place{At: view.Files[0].Name}
		clear(c.starts)
		if w.connLog != nil {
			w.connLog.Blind = stream.Position{}
		}
	}
	switch {
	case w.connLog != nil && c.At.IsZero():
		c.At = w.Need.Get().From
	case w.connLog != nil:
	case len(polls) == 0 || view.Final:
		return false
	case c.At.Before(polls[0].logEnd) || c.Opened == 0:
		c.jump(polls[0].logEnd)
	}
	return !c.At.IsZero()
}

func (w *Witness) listen(ctx context.Context, polled bool, end stream.Position) {
	w.connLog.mariaDB, w.connLog.audit.ports = w.cursor.format.MariaDB, w.cursor.format.Dialect().MariaDBSince(120000)
	w.connLog.sets.dialect = w.cursor.format.Dialect()
	if zone := w.poller.zone; zone != nil {
		w.connLog.audit.zone = *zone
	}
	_ = w.connLog.tail.open(w.connLog) // So that even the first page has a bookmark. Reading reports the error.
	if err := w.turnPage(); err != nil {
		w.problems.warn("memory",
			"cannot save the place in the connection log, so a restart of the agent may lose names", err)
	}
	var own uint64
	latest := &poll{}
	if polled {
		own, latest = w.markLog(ctx, end), w.poller.history.back(0)
		end = latest.logEnd
	}
	w.connLog.release(latest, end)
	w.connLog.listen(own)
}

func (w *Witness) judgeUpTo(ctx context.Context, j *judge, view capture.View, end stream.Position) {
	var findings []fact.Finding
	var verdicts []verdict
	flush := func() {
		if len(findings) == 0 {
			return
		}
		w.accounts.refresh(ctx, w.poller.conn)
		for i, v := range verdicts {
			findings[i].Actor = w.accounts.actor(v)
		}
		if err := w.spool.add(findings); err != nil {
			w.problems.warn("spool", "cannot keep who made the changes, so they will have no account", err)
		} else {
			w.problems.clear("spool")
		}
		findings, verdicts = findings[:0], verdicts[:0]
	}
	err := w.cursor.advance(view, end, w.poller.started, func() bool { return ctx.Err() != nil }, func(o origin) {
		w.accounts.stale = w.accounts.stale || o.defines
		if v := j.decide(o); v.client != nil {
			findings, verdicts = append(findings, o.Finding), append(verdicts, v)
			if len(findings) == 10*findingsPerBatch {
				flush()
			}
		}
	})
	flush()
	if err != nil {
		w.Log.Debug("cannot read the log for attribution", "cause", err)
		w.cursor.jump(w.cursor.At)
	}
}
