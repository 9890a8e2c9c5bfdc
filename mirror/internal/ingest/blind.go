package ingest

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/fact"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// blindSpots puts on record, and alerts of, whatever keeps the audit from seeing.
type blindSpots struct {
	source *source.Source
	mu     sync.Mutex
}

// take records what is news in an agent's list, and ends the blind spots that the agent does not know of.
func (b *blindSpots) take(reported []fact.BlindSpot) error {
	if b.mustWait() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, known := range b.known() {
		if known.Open() && known.Kind != fact.LoginRefused && !slices.ContainsFunc(reported, sameAs(known)) {
			if err := b.end(known, time.Now().UTC()); err != nil {
				return err
			}
		}
	}
	for _, spot := range reported {
		var err error
		known := b.known()
		switch i := slices.IndexFunc(known, sameAs(spot)); {
		case i < 0 && !b.isMirrors(spot):
			err = b.begin(spot)
		case i >= 0 && known[i].Open() && !spot.Open():
			err = b.end(spot, spot.Until)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mustWait reports whether a node of an earlier release would stop at such a note. The agent sends its list again.
func (b *blindSpots) mustWait() bool { return disk.Upgrading(b.source.Files) }

func sameAs(spot fact.BlindSpot) func(fact.BlindSpot) bool {
	return func(other fact.BlindSpot) bool { return other.From.Equal(spot.From) && other.Cause() == spot.Cause() }
}

// isMirrors believes a session's claim if it was made while the server was a standby, or being promoted.
func (b *blindSpots) isMirrors(spot fact.BlindSpot) bool {
	f, state := b.source.Failover(), b.source.Archive.State()
	if !spot.ClaimsMirror || f.Running() {
		return spot.ClaimsMirror
	}
	pause := time.Duration(f.Receipt.PauseSeconds * float64(time.Second))
	return slices.ContainsFunc(state.Epochs, func(epoch archive.Begin) bool {
		return epoch.Promoted && spot.From.Before(state.Noticed(epoch).Add(pause+ClockTolerance))
	})
}

// noteLateAgent records the time from a promotion until now, if the first agent to ship the new primary's log has
// run for less than that. Only the mirror knows when the server became the source.
func (b *blindSpots) noteLateAgent(watched time.Duration) error {
	state, now := b.source.Archive.State(), time.Now().UTC()
	epoch := state.Epoch(state.Received)
	if watched == 0 || !epoch.Promoted || !state.Received.Before(epoch.Start) || b.mustWait() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	spot := fact.BlindSpot{Kind: fact.ConnectionLogOff, AgentLate: true, From: state.Noticed(epoch), Until: now}
	if watched >= now.Sub(spot.From) || slices.ContainsFunc(b.known(), sameAs(spot)) {
		return nil
	}
	return b.begin(spot)
}

// noteLogin records whether the source refuses the agent's, if that is news.
func (b *blindSpots) noteLogin(refused bool) error {
	if b.mustWait() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	known := b.known()
	i := slices.IndexFunc(known, func(s fact.BlindSpot) bool { return s.Kind == fact.LoginRefused && s.Open() })
	switch {
	case refused && i < 0:
		return b.begin(fact.BlindSpot{Kind: fact.LoginRefused, From: time.Now().UTC()})
	case !refused && i >= 0:
		return b.end(known[i], time.Now().UTC())
	}
	return nil
}

func (b *blindSpots) known() []fact.BlindSpot { return b.source.Archive.State().Noted.BlindSpots }

func (b *blindSpots) begin(spot fact.BlindSpot) error {
	text := fmt.Sprintf("blind spot: %s at %s, so %s", spot.What(), second(spot.From), spot.Effect())
	if !spot.Open() {
		text += "; that ended at " + second(spot.Until)
	}
	b.source.Log.Warn(text)
	return b.note(archive.Note{Text: text, BlindSpot: &spot, By: spot.Actor, Alert: true})
}

func (b *blindSpots) end(spot fact.BlindSpot, until time.Time) error {
	spot.Until = until
	text := fmt.Sprintf("a blind spot ended at %s: %s at %s", second(until), spot.What(), second(spot.From))
	b.source.Log.Info(text)
	return b.note(archive.Note{Text: text, BlindSpot: &spot, By: spot.Actor})
}

func (b *blindSpots) note(note archive.Note) error {
	note.At, note.Time = b.source.Progress().Committed, time.Now().UTC()
	return b.source.Archive.Apply(archive.Command{Note: &note})
}

func second(t time.Time) string { return t.UTC().Format(time.DateTime + " MST") }
