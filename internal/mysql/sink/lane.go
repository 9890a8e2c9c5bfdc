package sink

import (
	"context"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/globals"
)

// lane is one more connection to the standby, which replays batches that have only rows. It shares what the session
// knows of the standby, so all but writeEarly runs on the session's goroutine.
type lane struct {
	*target
	checkpoints *checkpoints
	settings    *sourceSettings
	rows        *rowPath
	player      *player
	used        time.Time
}

// openLane gives one the parts of the main connection's player, and its own of those that belong to a connection.
func openLane(ctx context.Context, main *player) (*lane, error) {
	conn, err := main.Standby.Together().Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn.WatchLink(main.Standby)
	t, rows, player := new(*main.target), new(*main.rows), new(*main)
	t.conn, t.context = conn, &sessionContext{conn: conn}
	rows.target, player.target, player.rows = t, t, rows
	player.replace = &replacement{target: t, rows: rows}
	player.limit = &packetLimit{target: t, rows: rows, onLane: true}
	l := &lane{
		target: t, checkpoints: &checkpoints{target: t}, settings: &sourceSettings{target: t}, rows: rows,
		player: player,
	}
	err = l.register(ctx, main.conn.ID)
	for _, step := range []func(context.Context) error{
		t.readAccount, t.context.prepare, t.context.findRefused, l.settings.prepare, l.limitWaits, l.lockNoGaps,
	} {
		if err == nil {
			err = step(ctx)
		}
	}
	if err == nil {
		rows.router, err = newRouter(ctx, rows, true)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return l, nil
}

// register lets a successor find the lane. That one takes the main lock first and then looks, so no lane escapes.
func (l *lane) register(ctx context.Context, mainID uint64) error {
	var marked, current bool
	err := l.conn.Scan(ctx, fmt.Sprintf("SELECT GET_LOCK(%s, 0) <=> 1", change.LaneLock("CONNECTION_ID()")), &marked)
	if err == nil {
		err = l.conn.Scan(ctx, fmt.Sprintf("SELECT IS_USED_LOCK(%s) <=> %d", change.ApplierLock, mainID), &current)
	}
	if err == nil && (!marked || !current) {
		err = applier.ErrFenced
	}
	return err
}

// limitWaits is needed because the server cannot see that a lane which holds a lock may be waiting for its turn.
func (l *lane) limitWaits(ctx context.Context) error {
	err := l.conn.Exec(ctx, "SET innodb_lock_wait_timeout = 1, lock_wait_timeout = 1")
	if err != nil || !l.conn.Dialect.MariaDB {
		return err
	}
	// Its late rows are just those that another transaction has changed since this one began.
	const errUnknownVariable = 1193
	if err := l.conn.Exec(ctx, "SET innodb_snapshot_isolation = OFF"); dbconn.Code(err) != errUnknownVariable {
		return err
	}
	return nil
}

// lockNoGaps is for when a page splits, and InnoDB would turn the lock on a row into one on the gap beside it.
// A server that logs statements can write no InnoDB table at that level.
func (l *lane) lockNoGaps(ctx context.Context) error {
	var logsStatements bool
	err := l.conn.Scan(ctx, "SELECT @@log_bin AND @@binlog_format = 'STATEMENT'", &logsStatements)
	if err != nil || logsStatements {
		return err
	}
	return l.conn.Exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
}

// prepare precedes each batch.
func (l *lane) prepare(ctx context.Context, format *binlog.Format, source *engine.Globals) error {
	l.used, l.settings.source = time.Now(), source
	if source != nil {
		if err := l.settings.adopt(ctx, globals.ForValues); err != nil {
			return err
		}
	}
	if err := l.rows.replay.announce(ctx, format); err != nil {
		return err
	}
	l.conn.BeginLater()
	return nil
}

func (l *lane) writeEarly(ctx context.Context, p *plan) error {
	return l.rows.replay.sendNets(ctx, p, earlyRows)
}

// finish writes what is left of a batch, whose turn has come, and commits it. The plan may be nil.
func (l *lane) finish(
	ctx context.Context, batch []stream.Transaction, p *plan, merged bool, from checkpoint,
) (next checkpoint, err error) {
	recheck, end := l.rows.recheck, batch[len(batch)-1].End()
	recheck.begin()
	l.rows.merge(merged)
	if err := l.player.playPlanned(ctx, batch, p); err != nil {
		return next, err
	}
	if l.rows.fitsOneStatement() && !recheck.relied() && l.conn.CancelBegin() {
		next = checkpoint{revision: from.revision + 1, position: end, pending: from.pending}
		return next, l.rows.replay.sendWithCheckpoint(ctx, next)
	}
	if err := l.rows.flush(ctx); err != nil {
		return next, err
	}
	if err := recheck.confirm(ctx, merged); err != nil {
		return next, err
	}
	l.checkpoints.current = from
	if next, err = l.checkpoints.write(ctx, end, from.pending); err != nil {
		return next, err
	}
	return next, l.conn.Exec(ctx, "COMMIT")
}

// close rolls back first, so that its locks are gone when it returns.
func (l *lane) close(ctx context.Context) {
	l.conn.CancelBegin()
	_ = l.conn.Exec(ctx, "ROLLBACK") // The end of the connection does the same.
	l.drop()
}

func (l *lane) drop() {
	l.rows.release()
	l.conn.Close()
}
