package sink

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// writerLock takes the standby from whichever applier had it. A dead mirror's connection
// can live on, and so can its ALTER.
type writerLock struct {
	*target
	checkpoints *checkpoints
	// waitSeconds is how many seconds to wait for it: none before the first eviction.
	waitSeconds int
}

func (l *writerLock) take(ctx context.Context) error {
	for {
		// Read first: another source's applier must be left alone.
		stored, _, err := l.checkpoints.read(ctx)
		if err != nil {
			return err
		}
		var taken sql.NullBool
		var holder sql.NullInt64
		query := fmt.Sprintf("SELECT GET_LOCK(%s, %d), IS_USED_LOCK(%[1]s)", change.ApplierLock, l.waitSeconds)
		if err := l.conn.Scan(ctx, query, &taken, &holder); err != nil {
			return err
		}
		if taken.Bool {
			return l.evictLanes(ctx)
		}
		l.waitSeconds = 1
		if holder.Valid {
			if err := l.evict(ctx, holder.Int64, stored.Intent != nil); err != nil {
				return err
			}
		}
	}
}

// evict ends a predecessor's connection, but lets it finish a statement that it
// ran under an intent: cut short, that one could be left half done.
func (l *writerLock) evict(ctx context.Context, holder int64, underIntent bool) error {
	var busy bool
	query := fmt.Sprintf("SELECT COUNT(*) > 0 FROM information_schema.processlist WHERE id = %d AND command = 'Query'",
		holder)
	if err := l.conn.Scan(ctx, query, &busy); err != nil {
		return err
	}
	if busy && underIntent {
		return &applier.BusyError{Connection: holder}
	}
	return l.kill(ctx, fmt.Sprint(holder))
}

// evictLanes returns once no lane of a predecessor can commit any more, or holds a row.
func (l *writerLock) evictLanes(ctx context.Context) error {
	for {
		ids, err := l.conn.Rows(ctx, fmt.Sprintf(
			"SELECT id FROM information_schema.processlist WHERE IS_USED_LOCK(%s) = id", change.LaneLock("id")))
		if err != nil || len(ids) == 0 {
			return err
		}
		for _, id := range ids {
			if err := l.kill(ctx, id[0]); err != nil {
				return err
			}
		}
		wait := fmt.Sprintf("SELECT GET_LOCK(%s, 1), RELEASE_LOCK(%[1]s)", change.LaneLock(ids[0][0]))
		if _, err := l.conn.Rows(ctx, wait); err != nil {
			return err
		}
	}
}

func (l *writerLock) kill(ctx context.Context, id string) error {
	if err := l.conn.Exec(ctx, "KILL "+id); dbconn.Code(err) != dbconn.ErrUnknownThread {
		return err
	}
	return nil
}
