package agent

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/semisync"
)

// syncEvery is how often the server's semi-sync is looked at. Each report also shows the mirror that it is alive.
const syncEvery = 500 * time.Millisecond

// syncMemory is what an agent keeps of --sync between runs.
type syncMemory struct {
	Mode  engine.Sync `json:"mode,omitzero"`
	Armed bool        `json:"armed,omitempty"`
	// Started is when the run of the server began in which the mode was last seen to hold.
	Started time.Time `json:"started,omitzero"`
	// Unacknowledged is the server's count, as last seen.
	Unacknowledged uint64 `json:"unacknowledged,omitempty"`
	// Lapse lasts until the mirror has it on record, and has all that was committed meanwhile.
	Lapse engine.Lapse `json:"lapse,omitzero"`
	// Offline says that the agent has turned offline_mode on.
	Offline bool `json:"offline,omitempty"`
	// Leftover says that the mode is off, and that the server's settings file may still have it.
	Leftover bool `json:"leftover,omitempty"`
}

// syncLink is what the keeper has of a link over which the log continues the archive.
type syncLink struct {
	wire.Link
	order watch.Value[wire.SyncOrder]
	// confirmable is the end of what the mirror has on disk, and will give to a standby that takes over.
	confirmable watch.Value[stream.Position]
	// end returns where the server's log ends.
	end func(context.Context) (stream.Position, error)
}

// syncKeeper has the server's commits wait for the mirror, with or without a link.
//
// Invariant: it reports a mode as in force only if the mirror has every commit that the server has confirmed.
type syncKeeper struct {
	source *capture.Source
	log    *slog.Logger
	// id is the agent's. Store keeps memory on disk.
	id    string
	store func(syncMemory) error
	// mayTouch is false for a server that is fenced, or is another.
	mayTouch func(*dbconn.Conn) bool
	// orders keeps the keeper and a fence apart, and guards round.
	orders *sync.Mutex
	round  syncRound

	link watch.Value[*syncLink]
	// acknowledger outlasts a link: by the time that the next is up, waiting commits may have taken all connections.
	acknowledger watch.Value[*capture.Acknowledger]
	// on says that commits wait, or are about to.
	on watch.Value[bool]
	// leftover is as in round.
	leftover watch.Value[bool]
	wake     chan struct{}
}

// syncRound is what one look at the server leaves for the next.
type syncRound struct {
	syncMemory
	conn *dbconn.Conn
	// epoch is that of the positions which the server has been given.
	epoch uint32
	// goal is where the log ended when the server was found sound again.
	goal stream.Position
	// heard is when a mirror last was, and rivalled since when another replica acknowledges too.
	heard, rivalled time.Time
	lasting         bool
	problem         string
}

// attach hands the keeper a link, until detach is called.
func (k *syncKeeper) attach(link *syncLink) (detach func()) {
	k.on.Update(func(on *bool) { *on = *on || link.order.Get().Mode.On() })
	k.link.Set(link)
	if acknowledger := k.acknowledger.Get(); acknowledger != nil && link.confirmable.Get().File != 0 {
		acknowledger.Acknowledge(link.confirmable.Get())
	}
	k.hurry()
	return func() { k.link.Set(nil) }
}

func (k *syncKeeper) hurry() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// confirm passes an ack on to the server. It is on the path of every commit.
func (k *syncKeeper) confirm(link *syncLink, ack wire.Ack) {
	// After a reset, the end of the old file would be a position in the new log's future. After a rotation, the next
	// file is acknowledged at once.
	if ack.Withheld || ack.FileEnded || ack.Committed.Epoch != link.confirmable.Get().Epoch {
		return
	}
	link.confirmable.Set(ack.Committed)
	if acknowledger := k.acknowledger.Get(); acknowledger != nil && k.link.Get() == link {
		acknowledger.Acknowledge(ack.Committed)
	}
}

// run looks at the server until ctx ends.
func (k *syncKeeper) run(ctx context.Context) {
	defer k.hangUp()
	k.round.heard = time.Now()
	for ctx.Err() == nil {
		pause := syncEvery
		if settled := k.look(ctx); !settled {
			pause = guardEvery
		}
		var ended <-chan struct{}
		if acknowledger := k.acknowledger.Get(); acknowledger.Connected() {
			ended = acknowledger.Ended()
		}
		select {
		case <-ctx.Done():
		case <-k.wake:
		case <-ended:
		case <-time.After(pause):
		}
	}
}

// look reports whether the next can wait.
func (k *syncKeeper) look(ctx context.Context) (settled bool) {
	link, r := k.link.Get(), &k.round
	var order wire.SyncOrder
	if link != nil {
		order = link.order.Get()
	}
	if !k.on.Get() && !k.leftover.Get() && isOff(order) {
		return true
	}
	report, err := k.visit(ctx, link, order)
	switch {
	case err != nil && !k.on.Get() && isOff(order):
		return true // It has only looked for a leftover.
	case errors.Is(err, errNotNow):
		return false
	case err != nil:
		if err.Error() != r.problem && ctx.Err() == nil {
			r.problem = err.Error()
			k.log.Warn("cannot look after --sync; will keep trying", "cause", err)
		}
		return false
	case link == nil:
		return true
	}
	if report.InForce && !order.InForce { // The next lapse needs a new word that it is on record.
		link.order.Update(func(now *wire.SyncOrder) { now.InForce = now.InForce || now.Number == order.Number })
	}
	_ = link.Send(wire.Message{SyncReport: &report}) // A link that has broken ends by itself.
	return report.InForce || report.Obstacle != ""
}

// isOff reports whether an order leaves nothing to do. The zero one, as without a link, does.
func isOff(order wire.SyncOrder) bool {
	return !order.Mode.On() && (order.Number == 0 || order.InForce)
}

// errNotNow ends a round that has to wait for something else, such as the end of a fence.
var errNotNow = errors.New("it is too early")

// visit does one round on the server, and stores what has come of it before the mirror hears of that.
func (k *syncKeeper) visit(ctx context.Context, link *syncLink, order wire.SyncOrder) (_ wire.SyncReport, err error) {
	r := &k.round
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// A server that hangs must not hold up a fence.
	if r.conn == nil {
		if r.conn, err = k.source.Connect(ctx); err != nil {
			return wire.SyncReport{}, err
		}
	}
	err = r.conn.Scan(ctx, "SELECT 1", new(int))
	var report wire.SyncReport
	if err == nil {
		report, err = k.visitAlone(ctx, link, order)
	}
	if err != nil && !errors.Is(err, errNotNow) {
		r.conn.Close()
		r.conn = nil
	}
	return report, err
}

func (k *syncKeeper) visitAlone(ctx context.Context, link *syncLink, order wire.SyncOrder) (wire.SyncReport, error) {
	k.orders.Lock()
	defer k.orders.Unlock()
	r := &k.round
	if link != k.link.Get() {
		return wire.SyncReport{}, errNotNow
	}
	before := r.syncMemory
	report, err := k.uphold(ctx, link, order)
	k.on.Set(r.Mode.On() || order.Mode.On())
	k.leftover.Set(r.Leftover)
	if r.syncMemory != before {
		err = errors.Join(err, k.store(r.syncMemory))
	}
	return report, err
}

func (k *syncKeeper) dropAcknowledger() {
	if acknowledger := k.acknowledger.Get(); acknowledger != nil {
		acknowledger.Close()
		k.acknowledger.Set(nil)
	}
}

func (k *syncKeeper) hangUp() {
	k.dropAcknowledger()
	if k.round.conn != nil {
		k.round.conn.Close()
	}
}

// retire is for a server that is not the source. Its commits get no more acknowledgements. The caller holds orders.
func (k *syncKeeper) retire(ctx context.Context, conn *dbconn.Conn) error {
	r := &k.round
	status, err := semisync.Read(ctx, conn)
	if err == nil {
		err = k.bringOnline(ctx, conn)
	}
	if err != nil {
		return err
	}
	r.syncMemory, r.epoch = syncMemory{Unacknowledged: status.Unacknowledged}, 0
	k.on.Set(false)
	k.leftover.Set(false)
	return k.store(r.syncMemory)
}
