package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/snapshot"
)

func (p *Pipeline) Timeline() source.Timeline {
	committed := p.Source.Progress().Committed
	state := p.Source.Archive.State()
	return source.Timeline{
		State: state, Engine: p.Source.Engine, Archive: p.Source.Archive, Queue: p.Source.Queue,
		Trail: p.Source.Trail,
		End:   source.Latest(committed, state.Epoch(state.Received).Start), Shipping: p.Link.State.Get().Agent != nil,
	}
}

// Moment turns a time, a position or a GTID into a position. With none, it is the end of the archive.
// A time is no earlier than the last snapshot.
func (p *Pipeline) Moment(text string, snapshots []snapshot.Info) (stream.Position, error) {
	return p.moment("--until", text, snapshots)
}

func (p *Pipeline) moment(flag, text string, snapshots []snapshot.Info) (stream.Position, error) {
	line := p.Timeline()
	text = strings.TrimSpace(text)
	if text == "" {
		return line.End, nil
	}
	if t, err := when.ParsePeriod(text, time.Now()); err == nil {
		return line.AtTime(t.Start, snapshots[len(snapshots)-1].Position)
	}
	at, err := line.Named(flag, text)
	if err == nil && line.Dropped(at) {
		err = fmt.Errorf("%s %s lies outside the archive, as retention has dropped it; it can be restored from %s on",
			flag, line.Spell(at), line.Spell(snapshots[0].Position))
	}
	return at, err
}

// Goal returns the position of a moment, and the last snapshot from which the archive leads there. The flag is the one
// that the moment was given with.
func (p *Pipeline) Goal(ctx context.Context, flag, text string) (from snapshot.Info, at stream.Position, err error) {
	// If the source is there, its last transactions may still be on their way.
	patient, cancel := context.WithTimeout(ctx, ingest.AgentTimeout)
	defer cancel()
	_, _ = p.Ingest.CatchUp(patient)
	s, list := p.Source, p.Source.Snapshots.List()
	if len(list) == 0 {
		return from, at, fmt.Errorf("%s has no snapshot to restore from; take one with "+
			"`afterimage snapshot create %[1]s`", s.Name)
	}
	if list[0].Damage != "" {
		return from, at, errors.New(list[0].Damage)
	}
	tooEarly := fmt.Errorf("no snapshot leads to %q; the oldest is at %s, of %s", text, s.Spell(list[0].Position),
		list[0].Time.Format(source.TimeLayout))
	if t, err := when.ParsePeriod(text, time.Now()); err == nil {
		// A later one could hold what was written without the log.
		list = slices.DeleteFunc(slices.Clone(list), func(info snapshot.Info) bool { return info.Time.After(t.Start) })
		if len(list) == 0 {
			return from, at, tooEarly
		}
	}
	if at, err = p.moment(flag, text, list); err != nil {
		return from, at, err
	}
	state := s.Archive.State()
	for _, info := range slices.Backward(list) {
		if !at.Before(info.Position) && state.Leads(info.Position, at) {
			return info, at, nil
		}
	}
	return from, at, tooEarly
}
