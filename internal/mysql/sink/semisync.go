package sink

import (
	"context"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/semisync"
)

// checkSemiSync keeps the applier from waiting for a replica that the standby does not have. The settings file of a
// server that takes turns as a source under --sync has that on at each start.
func (t *target) checkSemiSync(ctx context.Context) error {
	status, err := semisync.Read(ctx, t.conn)
	if err != nil || !status.Hangs() {
		return err
	}
	if t.Synced {
		if err = semisync.TurnOff(ctx, t.conn); err == nil || dbconn.Transient(err) {
			return err
		}
	}
	return fmt.Errorf("%w: its commits wait for a semi-sync replica, and it has none; start that replica, or run "+
		"there: %s", errNotReady, status.OffStatement())
}
