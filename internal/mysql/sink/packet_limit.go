package sink

import (
	"context"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/packet"
)

// errRaised ends a connection, as max_allowed_packet counts only for new ones.
var errRaised = &dbconn.LinkError{Err: applier.ErrReconnect}

// packetLimit gets the applier what a native replica has: packets of any size. It raises the standby's global
// setting, and the next connection sets that back once it has taken it.
type packetLimit struct {
	*target
	overrides   *overrides
	checkpoints *checkpoints
	rows        *rowPath
	// refused says that the account may not.
	refused bool
	// onLane leaves it to the main connection.
	onLane bool
}

// roomForMaps is set aside for the table maps that precede a row event.
const roomForMaps = 16 << 10

// packetFor returns a max_allowed_packet under which an event can be replayed.
func packetFor(e binlog.Event) int { return ((len(e.Body)+roomForMaps)/3*4/1024 + 1) * 1024 }

// exceededBy reports whether an event is too large to go as it is.
func (l *packetLimit) exceededBy(e binlog.Event) bool {
	switch {
	case e.Type.IsRows() && l.rows.mode == applier.Replay:
		return len(e.Body) > roomForMaps && packetFor(e) > l.maxPacket
	case e.Type.IsRows(), e.Type.IsVariable(), e.Type == binlog.QueryEvent:
		return len(e.Body) > l.maxPacket
	}
	return false
}

// raise returns errRaised, or else nil if this connection has to do.
func (l *packetLimit) raise(ctx context.Context) error {
	if l.onLane {
		return errNotForLanes
	}
	live := func(t temporary) bool { return !t.Lost } // It would end with the connection.
	if l.refused || l.maxPacket >= packet.Largest || slices.ContainsFunc(l.checkpoints.current.Temporary, live) {
		return nil
	}
	usual, err := l.aux.rows(ctx, "SELECT @@global.max_allowed_packet")
	if err != nil {
		return err
	}
	err = l.overrides.set(ctx, overridePacket, usual[0][0],
		fmt.Sprint("SET GLOBAL max_allowed_packet = ", packet.Largest))
	switch {
	case err == nil:
		l.Log.Info("raised the standby's max_allowed_packet, for as long as it takes to connect again")
		return errRaised
	case dbconn.Transient(err):
		return err
	}
	l.refused = true
	return l.overrides.undo(ctx)
}
