package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/snapshot"
)

// load is where the loading of a snapshot into the standby stands.
type load struct {
	step loadStep
	// oldestEpoch is the oldest that the snapshot may be of.
	oldestEpoch uint32
}

type loadStep uint8

const (
	noLoad loadStep = iota
	awaitingSnapshot
	loading
)

// BeginLoad is for the Loader, which must call end whatever becomes of the load.
func (s *Standby) BeginLoad() (end func()) {
	// An old source has kept its accounts, and would stop at the statements that made them.
	demotion, _ := s.source.Control.State().Demotion(s.source.Name, s.Status.Get().Server)
	s.load.Set(load{step: loading, oldestEpoch: demotion.Epoch.Start.Epoch})
	return func() { s.load.Set(load{}) }
}

// LoadRuns reports whether a load has begun, even if that still waits for its snapshot.
func (s *Standby) LoadRuns() bool { return s.load.Get().step != noLoad }

// StartsAtArchive reports whether the agent's --from has said that the standby stands at the archive's start.
func (s *Standby) StartsAtArchive() bool {
	state := s.source.Archive.State()
	return !s.loadIsDue() && state.Start() == state.Epochs[0].Start && !s.source.LastPromotion().Promoted()
}

// loadIsDue is false only for the standby that an agent's --from speaks of, which is that of `source --standby`.
// Any other may have been added long after, and be empty.
func (s *Standby) loadIsDue() bool {
	return s.Name != control.DefaultStandby || s.source.Archive.State().Epoch(stream.Position{Epoch: 1}).Unloaded
}

// AwaitSnapshot returns the snapshot for a load that has begun, once there is one.
func (s *Standby) AwaitSnapshot(ctx context.Context) (snapshot.Info, error) {
	s.load.Update(func(l *load) { l.step = awaitingSnapshot })
	s.all.wanted.Set(struct{}{})
	defer s.load.Update(func(l *load) { l.step = loading })
	for {
		list, changed := s.source.Snapshots.Watch()
		if info, has := s.source.NewestSnapshot(); has && info.Position.Epoch >= s.load.Get().oldestEpoch {
			return info, nil
		} else if i := slices.IndexFunc(list, func(info snapshot.Info) bool { return info.Damage != "" }); i >= 0 {
			return info, errors.New(list[i].Damage)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return snapshot.Info{}, context.Cause(ctx)
		}
	}
}

// NeedsSnapshot reports whether a standby is waiting for one, a new source has not had its first, or
// a promotion has left a hole after the last.
func (s *Standby) NeedsSnapshot() bool {
	state := s.source.Archive.State()
	if len(state.Epochs) == 0 {
		return false
	}
	if info, has := s.source.NewestSnapshot(); has && info.Position.Epoch >= s.load.Get().oldestEpoch {
		return false
	}
	return s.load.Get().step == awaitingSnapshot || state.Epochs[0].Unloaded && !state.Noted.EverSnapshot ||
		!state.Epoch(state.Received).Beyond.IsZero() && state.Noted.EverSnapshot
}
