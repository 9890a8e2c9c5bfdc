package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/semisync"
)

const (
	// lease is how long an armed source stays open to applications with no word from a mirror. It outlasts an election.
	lease = 5 * time.Second
	// rivalGrace is how long a server may count an acknowledger that has hung up.
	rivalGrace = 2 * time.Second
)

// uphold keeps the server as the order says, or without a link as the last one did.
func (k *syncKeeper) uphold(ctx context.Context, link *syncLink, order wire.SyncOrder) (wire.SyncReport, error) {
	r, report := &k.round, wire.SyncReport{Number: order.Number}
	if !k.mayTouch(r.conn) {
		return report, errNotNow
	}
	status, err := semisync.Read(ctx, r.conn)
	if err != nil {
		return report, err
	}
	if r.Leftover && isOff(order) {
		report.InForce, report.Lasting = true, r.lasting
		return report, k.undoLeftover(ctx, status)
	}
	if link != nil {
		r.heard, r.Armed = link.Heard(), order.Armed
	}
	// An account that may not do this may not fence either, which doctor and drill say.
	if err := k.keepLease(ctx, status); err != nil && !dbconn.Denied(err) {
		return report, err
	}
	if link == nil {
		return report, k.upholdAlone(ctx, status)
	}
	var obstacle error
	if order.Mode.On() {
		report.InForce, obstacle = k.enforce(ctx, link, order, status)
	} else {
		obstacle = k.turnOff(ctx, status)
		report.InForce = obstacle == nil
	}
	if dbconn.Transient(obstacle) || errors.Is(obstacle, errNotNow) {
		return report, obstacle
	}
	if obstacle != nil {
		report.Obstacle = obstacle.Error()
	}
	if !r.Lapse.From.IsZero() {
		report.Lapse = new(r.Lapse)
	}
	report.Lasting = r.lasting
	return report, nil
}

func (k *syncKeeper) noteLapse(cause string) {
	r := &k.round
	r.goal = stream.Position{}
	if r.Lapse.From.IsZero() {
		r.Lapse = engine.Lapse{From: time.Now().UTC(), Cause: cause}
	}
}

// judge notes whatever has let a commit through, and reports whether the next could get through too.
func (k *syncKeeper) judge(status semisync.Status, mode engine.Sync) (open bool) {
	r := &k.round
	unacknowledged := status.Unacknowledged != r.Unacknowledged && status.Unacknowledged > 0
	r.Unacknowledged = status.Unacknowledged
	switch deviation := status.Deviation(mode); {
	case deviation != "" && k.restarted(status):
		k.noteLapse("the source was restarted, and its settings file does not set up semi-sync")
		r.Lapse.From = earlier(r.Lapse.From, status.Started.UTC())
	case deviation != "":
		k.noteLapse(deviation)
	case !status.Active:
		k.noteLapse(fmt.Sprintf("a commit waited %s for the mirror in vain", mode))
	case k.rivalled(status):
		k.noteLapse("another semi-sync replica acknowledges commits too")
	case unacknowledged:
		k.noteLapse("commits went on without an acknowledgement, after a timeout or a KILL")
		return false
	default:
		return false
	}
	return true
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func (k *syncKeeper) restarted(status semisync.Status) bool {
	const precision = 2 * time.Second
	return !k.round.Started.IsZero() && status.Started.Sub(k.round.Started) > precision
}

func (k *syncKeeper) otherClients(status semisync.Status) int {
	if k.acknowledger.Get().Connected() {
		return status.Clients - 1
	}
	return status.Clients
}

func (k *syncKeeper) rivalled(status semisync.Status) bool {
	r := &k.round
	if k.otherClients(status) <= 0 {
		r.rivalled = time.Time{}
	} else if r.rivalled.IsZero() {
		r.rivalled = time.Now()
	}
	return !r.rivalled.IsZero() && time.Since(r.rivalled) > rivalGrace
}

// upholdAlone sets up only a server that has been restarted, so that an admin can let commits go on without a mirror.
func (k *syncKeeper) upholdAlone(ctx context.Context, status semisync.Status) error {
	r := &k.round
	if !r.Mode.On() {
		return nil
	}
	open := k.judge(status, r.Mode)
	if !k.restarted(status) {
		return nil
	}
	if !open { // Its settings file has set it up.
		r.Started = status.Started
		return nil
	}
	if checkpoint, _ := r.conn.Rows(ctx, "SELECT 1 FROM "+change.OwnDatabase+".checkpoint"); len(checkpoint) > 0 {
		return k.retire(ctx, r.conn) // It has become a standby meanwhile.
	}
	err := semisync.SetUp(ctx, r.conn, r.Mode)
	if err == nil {
		r.Started = status.Started
	}
	return err
}

// enforce reports whether the order's mode is in force.
func (k *syncKeeper) enforce(
	ctx context.Context, link *syncLink, order wire.SyncOrder, status semisync.Status,
) (inForce bool, obstacle error) {
	r := &k.round
	open := k.judge(status, order.Mode)
	obstacle = k.prepare(ctx, link, order.Mode, status)
	switch {
	case order.InForce || open || obstacle != nil:
		return order.InForce && r.Lapse.From.IsZero(), obstacle
	case r.goal.IsZero():
		// An acknowledgement covers all before it, but one may never come.
		if r.goal, obstacle = link.end(ctx); obstacle != nil {
			r.goal = stream.Position{}
			return false, errNotNow
		}
	}
	if link.confirmable.Get().Before(r.goal) || !r.rivalled.IsZero() {
		return false, nil
	}
	r.Lapse, r.goal = engine.Lapse{}, stream.Position{}
	return true, nil
}

// prepare connects the acknowledger before it has any commit wait for that.
func (k *syncKeeper) prepare(ctx context.Context, link *syncLink, mode engine.Sync, status semisync.Status) error {
	r := &k.round
	if k.rivalled(status) {
		return errors.New("the source has another semi-sync replica, whose acknowledgement confirms a commit that " +
			"the mirror lacks; turn semi-sync off on that replica, and restart its replication")
	}
	epoch := link.confirmable.Get().Epoch
	if r.epoch != 0 && r.epoch != epoch && status.Enabled {
		// Only this makes a server forget a position of its earlier log.
		k.noteLapse("the source's log began anew")
		if err := semisync.TurnOff(ctx, r.conn); err != nil {
			return adviseOnSync(err, status.OffStatement())
		}
		status.Enabled = false
	}
	r.epoch = epoch
	unset := !status.Enabled || status.Deviation(mode) != ""
	if !unset && k.acknowledger.Get().Connected() && r.Mode == mode {
		return nil
	}
	if unset && !r.rivalled.IsZero() {
		return nil // Its settings may be a DBA's own.
	}
	if _, err := semisync.Install(ctx, r.conn); err != nil {
		return adviseOnSync(err, status.Statements(mode)...)
	}
	if err := k.connect(ctx, link); err != nil {
		return err
	}
	r.Mode, r.Leftover = mode, false
	if unset {
		if err := k.store(r.syncMemory); err != nil { // Or an agent that dies here would never turn it off.
			return err
		}
		if err := semisync.SetUp(ctx, r.conn, mode); err != nil {
			return adviseOnSync(err, status.Statements(mode)...)
		}
	}
	r.Started = status.Started // A restart that was too quick to tell must not be noticed later.
	status, err := semisync.Read(ctx, r.conn)
	if err == nil {
		r.lasting, err = semisync.Lasts(ctx, r.conn, status)
	}
	return err
}

func (k *syncKeeper) connect(ctx context.Context, link *syncLink) error {
	if k.acknowledger.Get().Connected() {
		return nil
	}
	from := link.confirmable.Get()
	if from.File == 0 {
		return errNotNow // The mirror has withheld all so far.
	}
	acknowledger, err := k.source.Acknowledge(ctx, k.id, from)
	if dbconn.Denied(err) {
		return fmt.Errorf("the agent may not acknowledge commits (%w); grant its account REPLICATION SLAVE", err)
	}
	if dbconn.Code(err) != 0 {
		return fmt.Errorf("the agent cannot acknowledge commits: %w", err)
	}
	if err != nil {
		return &dbconn.LinkError{Err: err}
	}
	k.acknowledger.Set(acknowledger)
	acknowledger.Acknowledge(link.confirmable.Get())
	return nil
}

func adviseOnSync(refusal error, statements ...string) error {
	return fmt.Errorf("the agent cannot set the source up (%w); as an admin, run there: %s", refusal,
		strings.Join(statements, "; "))
}

// turnOff leaves semi-sync on for a DBA's own replicas.
func (k *syncKeeper) turnOff(ctx context.Context, status semisync.Status) error {
	r := &k.round
	if !k.rivalled(status) {
		if !r.rivalled.IsZero() {
			return errNotNow
		}
		if err := semisync.TurnOff(ctx, r.conn); err != nil {
			return adviseOnSync(err, status.OffStatement())
		}
	}
	k.dropAcknowledger()
	r.syncMemory, r.epoch = syncMemory{Unacknowledged: status.Unacknowledged, Started: status.Started}, 0
	r.Leftover = r.rivalled.IsZero()
	return nil
}

// undoLeftover keeps a server from waiting for ever after each restart, until one shows that its settings are gone.
func (k *syncKeeper) undoLeftover(ctx context.Context, status semisync.Status) error {
	r := &k.round
	if !k.restarted(status) {
		return nil
	}
	if r.Leftover = status.Hangs(); r.Leftover {
		k.log.Warn("--sync is off, and the source has started with semi-sync on; take that out of its settings file")
		if err := semisync.TurnOff(ctx, r.conn); err != nil {
			return err
		}
	}
	r.Started = status.Started
	return nil
}

// keepLease cuts applications off from a MySQL source whose commits wait for a mirror that may have replaced it. A
// clean shutdown would tell each of them that its commit has succeeded.
func (k *syncKeeper) keepLease(ctx context.Context, status semisync.Status) error {
	r := &k.round
	if !r.Armed || !status.Enabled || time.Since(r.heard) < lease {
		return k.bringOnline(ctx, r.conn)
	}
	if r.conn.Dialect.MariaDB || status.Waiting == 0 {
		return nil
	}
	var offline bool
	if err := r.conn.Scan(ctx, "SELECT @@global.offline_mode", &offline); err != nil || offline {
		return err
	}
	r.Offline = true
	if err := k.store(r.syncMemory); err != nil {
		return err
	}
	k.log.Warn("no mirror answers, and the standby may have taken over; the source is offline for applications")
	return r.conn.Exec(ctx, "SET GLOBAL offline_mode = ON")
}

func (k *syncKeeper) bringOnline(ctx context.Context, conn *dbconn.Conn) error {
	if !k.round.Offline {
		return nil
	}
	err := conn.Exec(ctx, "SET GLOBAL offline_mode = OFF")
	k.round.Offline = err != nil
	return err
}
