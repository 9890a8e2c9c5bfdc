package pipeline

import (
	"github.com/afterimage-db/afterimage/internal/control"
)

// StandbyState is how far a standby has come in its life. Whether it can be reached now is an applier.State.
type StandbyState uint8

// The states.
const (
	// Absent means that it has no server.
	Absent StandbyState = iota
	// Unloaded has no known position, and could get one only from a new snapshot, which takes a source that is up.
	Unloaded
	// Joining has no known position, and needs nothing of the source: it stands at the archive's start,
	// is an old source that may rejoin, or can be loaded from a snapshot that is there.
	Joining
	// Loading is being filled from a snapshot.
	Loading
	// Following has a position in the log.
	Following
)

// State returns the standby's.
func (s *Standby) State() StandbyState {
	loads := s.LoadRuns()
	switch {
	case !s.Exists():
		return Absent
	case !loads && !s.Status.Get().Applied.IsZero():
		return Following
	case s.NeedsSnapshot() || !s.canJoin():
		return Unloaded
	case loads:
		return Loading
	}
	return Joining
}

// canJoin reports whether the mirror has all that it takes to give the standby a position.
func (s *Standby) canJoin() bool {
	if len(s.source.Archive.State().Epochs) == 0 {
		return false
	}
	_, hasSnapshot := s.source.NewestSnapshot()
	f, demoted := s.source.Control.State().Demotion(s.source.Name, s.Status.Get().Server)
	mayRejoin := demoted && f.Rejoin != control.Emptied && f.Rejoin != control.Rejoined
	return hasSnapshot || mayRejoin || s.StartsAtArchive()
}

// ShowsAsLoading is also true before the load, where the source began without a standby in place.
func (s *Standby) ShowsAsLoading() bool {
	state := s.State()
	return s.LoadRuns() || s.loadIsDue() && (state == Unloaded || state == Joining)
}
