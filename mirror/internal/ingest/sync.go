package ingest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// Sync keeps the record of how long a source's commits wait for the mirror, and of each lapse in that.
//
// Invariant: an agent is told only what is on record, so no mode counts as in force after another has been ordered.
type Sync struct {
	Stage stage.Stage
	// Report is the last that an agent has sent since the source was opened.
	Report watch.Value[SyncReport]

	source *source.Source
	link   *Link
	// recording makes the reading of the state and its change one step.
	recording sync.Mutex
	changes   watch.Value[struct{}]
}

// SyncReport is an agent's, with the time at which it has come.
type SyncReport struct {
	wire.SyncReport
	Time time.Time
}

func newSync(s *source.Source, link *Link) *Sync {
	y := &Sync{source: s, link: link}
	y.Stage.Init("sync", s.Log, y.run)
	return y
}

// State returns what is on record.
func (y *Sync) State() archive.SyncState { return y.source.Archive.State().Noted.Sync }

// InForce reports whether the mode in the settings is.
func (y *Sync) InForce() bool {
	state := y.State()
	return state.Mode == y.source.Settings.Get().Sync && (state.InForce || state.Number == 0)
}

// Heard returns when the source has last answered its agent, or else when this process opened it.
func (y *Sync) Heard() time.Time {
	if heard := y.Report.Get().Time; !heard.IsZero() {
		return heard
	}
	return y.source.Opened
}

// processStart tells a mirror that has been down from a node that has only taken the lead.
var processStart = time.Now()

// Seen returns when an agent is last known to have looked after the source, or zero.
func (y *Sync) Seen() time.Time {
	if heard := y.Report.Get().Time; !heard.IsZero() {
		return heard
	}
	read, err := y.source.Archive.ReadAt(y.source.Progress().Committed)
	if err != nil || read.Before(processStart) {
		return time.Time{}
	}
	return read
}

// unseenLimit is how long a source still counts as strict without an agent, past its grace. It outlasts an election.
// By then its writes have stood still for so long that someone may have turned semi-sync off.
const unseenLimit = 20 * time.Second

// Protects reports whether the archive has every commit that the source had confirmed by some time, or has since.
func (y *Sync) Protects(at time.Time) bool {
	return y.State().Mode.Strict && y.InForce() && at.Sub(y.Seen()) < unseenLimit+y.source.Settings.Get().Grace()
}

func (y *Sync) order() wire.SyncOrder {
	state := y.State()
	return wire.SyncOrder{
		Mode: state.Mode, Number: state.Number, InForce: state.InForce, Armed: y.source.Settings.Get().AutoFailover,
	}
}

// update records the state that a function returns, unless its text is empty.
func (y *Sync) update(next func(*archive.SyncState) (text string)) error {
	y.recording.Lock()
	defer y.recording.Unlock()
	before := y.State()
	state := before
	text := next(&state)
	if text == "" {
		return nil
	}
	note := archive.Note{Text: text, Sync: &state, Alert: state.Lapsed() != before.Lapsed()}
	if note.Alert {
		y.source.Log.Warn(text)
	} else {
		y.source.Log.Info(text)
	}
	defer y.changes.Set(struct{}{})
	return y.source.Note(y.source.Life, note)
}

// NoteLapse puts on record that commits may be confirmed without the mirror from some time on.
func (y *Sync) NoteLapse(lapse engine.Lapse) error {
	return y.update(func(state *archive.SyncState) string { return beginLapse(state, lapse) })
}

const lapseTime = "2006-01-02 15:04:05 UTC"

func beginLapse(state *archive.SyncState, lapse engine.Lapse) string {
	if !state.InForce || !state.Mode.On() {
		return ""
	}
	lapse.From = lapse.From.UTC()
	state.InForce, state.Lapse = false, lapse
	return fmt.Sprintf("commits are unprotected since %s, as %s", lapse.From.Format(lapseTime), lapse.Cause)
}

func endLapse(state *archive.SyncState) string {
	if !state.Lapsed() {
		return ""
	}
	state.Lapse.To = time.Now().UTC()
	return "; " + DescribeLapse(state.Lapse)
}

// DescribeLapse words one that has ended.
func DescribeLapse(lapse engine.Lapse) string {
	return fmt.Sprintf("commits were unprotected from %s to %s, as %s", lapse.From.Format(lapseTime),
		lapse.To.Format(lapseTime), lapse.Cause)
}

// take puts on record what is news in an agent's report.
func (y *Sync) take(report wire.SyncReport) error {
	err := y.update(func(state *archive.SyncState) string {
		switch {
		case report.Number != state.Number || state.Number == 0:
		case report.Lapse != nil:
			return beginLapse(state, *report.Lapse)
		case report.InForce && (!state.InForce || state.Lasting != report.Lasting):
			state.InForce, state.Lasting = true, report.Lasting
			return fmt.Sprintf("--sync %s is in force%s", state.Mode, endLapse(state))
		}
		return ""
	})
	if err == nil {
		y.Report.Set(SyncReport{report, time.Now()})
	}
	return err
}

// adopt orders the mode that is in the settings.
func (y *Sync) adopt() error {
	return y.update(func(state *archive.SyncState) string {
		mode := y.source.Settings.Get().Sync
		if mode == state.Mode {
			return ""
		}
		state.Mode, state.Number, state.InForce = mode, state.Number+1, false
		text := fmt.Sprintf("the agent is to put --sync %s in force", mode)
		if !mode.On() {
			text += endLapse(state)
		}
		return text
	})
}

// run follows the settings. It also speaks for an agent that is away, which cannot say that commits have timed out.
func (y *Sync) run(ctx context.Context) error {
	const transit = 2 * time.Second
	for tick := time.Tick(time.Second / 4); ctx.Err() == nil; {
		_, changed := y.source.Settings.Watch()
		err := y.adopt()
		mode, heard := y.State().Mode, y.link.Heard()
		if heard.IsZero() {
			heard = y.Heard()
		}
		if err == nil && mode.Timeout > 0 && time.Since(heard) > max(mode.Timeout, transit) &&
			!y.source.Failover().Running() {
			err = y.NoteLapse(engine.Lapse{From: heard, Cause: "no agent was connected for longer than commits wait"})
		}
		if err != nil { // As on a full disk. A stage that stopped would need an operator.
			y.source.Log.Debug("cannot put --sync on record yet", "cause", err)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-tick:
		}
	}
	return nil
}

var errCannotSync = errors.New("the agent cannot carry out --sync, as it is of an earlier release or has no --dsn; " +
	"run one that can, or set --sync off")

// Obstacle returns what keeps a connected agent from carrying out the order, or nil.
func (y *Sync) Obstacle() error {
	link, report := y.link.State.Get(), y.Report.Get()
	switch {
	case link.Agent == nil:
	case !link.Agent.syncs && y.source.Settings.Get().Sync.On():
		return errCannotSync
	case report.Obstacle != "" && report.Number == y.State().Number:
		return errors.New(report.Obstacle)
	}
	return nil
}

// Await returns once the agent has found the mode in force, at a look after this call.
func (y *Sync) Await(ctx context.Context) error {
	// A report that is on its way may be of an earlier look.
	for fresh, mode := -1, y.source.Settings.Get().Sync; ; {
		_, reported := y.Report.Watch()
		link, linked := y.link.State.Watch()
		obstacle := y.Obstacle()
		switch {
		case y.InForce() && (!mode.On() || fresh > 0 && obstacle == nil):
			return nil
		case !mode.On() && link.Agent != nil && !link.Agent.syncs:
			return nil
		case errors.Is(obstacle, errCannotSync), obstacle != nil && fresh > 0:
			return obstacle
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-linked:
		case <-reported:
			fresh++
		}
	}
}

// tell keeps an agent's order up to date, until the link ends.
func (in *session) tell(ctx context.Context, told wire.SyncOrder) {
	y := in.ingest.Sync
	for {
		_, recorded := y.changes.Watch()
		_, set := in.source.Settings.Watch()
		_, stepped := in.source.Control.Watch()
		if order := y.order(); order != told {
			told = order
			_ = in.Conn.Send(wire.Message{SyncOrder: &order}) // As with an ack.
		}
		if in.source.Failover().At(control.StepRollBack, control.StepRolledBack) {
			in.acks.send(in.Conn, true, in.ack) // The commits that a promotion has kept waiting can go on.
		}
		select {
		case <-ctx.Done():
			return
		case <-recorded:
		case <-set:
		case <-stepped:
		}
	}
}
