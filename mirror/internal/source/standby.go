package source

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// Standby is the settings and the record of whichever server has one name among a source's standbys.
// There is one for each name, for as long as the source is open, and it may have no server.
type Standby struct {
	Name   string
	Paused watch.Value[bool]
	Log    *slog.Logger

	source *Source
}

// standbys are those that have been asked for.
type standbys struct {
	mu     sync.Mutex
	byName map[string]*Standby
}

// Standby returns the one with a name. For a name that a user has typed, see PickStandby.
func (s *Source) Standby(name string) *Standby {
	s.standbys.mu.Lock()
	defer s.standbys.mu.Unlock()
	if b := s.standbys.byName[name]; b != nil {
		return b
	}
	b := &Standby{Name: name, Log: s.Log, source: s}
	if archive.StoredStandby(name) != "" {
		b.Log = s.Log.With("target", name)
	}
	b.Paused.Set(b.Settings().Paused)
	if s.standbys.byName == nil {
		s.standbys.byName = map[string]*Standby{}
	}
	s.standbys.byName[name] = b
	return b
}

func (s *Source) takeSettings(settings control.Source) {
	s.standbys.mu.Lock()
	defer s.standbys.mu.Unlock()
	s.Settings.Set(settings)
	for name, b := range s.standbys.byName {
		b.Paused.Set(settings.Standby(name).Paused)
	}
}

// StandbyNames lists those that have a server.
func (s *Source) StandbyNames() (names []string) {
	for _, standby := range s.Settings.Get().Standbys() {
		names = append(names, standby.Name)
	}
	return names
}

// HasStandby reports whether any has a server.
func (s *Source) HasStandby() bool { return len(s.StandbyNames()) > 0 }

// PickStandby returns the one that a --target names, or with none the only one. A source that has no standby at all
// gives the default, which has no server.
func (s *Source) PickStandby(target string) (*Standby, error) {
	target, names := strings.TrimSpace(target), s.StandbyNames()
	switch {
	case slices.Contains(names, target):
		return s.Standby(target), nil
	case target != "":
		return nil, s.NoStandby(target)
	case len(names) > 1:
		return nil, refusal.Invalid.Errorf("%s has %d standbys; say which, with --target %s", s.Name, len(names),
			strings.Join(names, " or --target "))
	case len(names) == 1:
		return s.Standby(names[0]), nil
	}
	return s.Standby(control.DefaultStandby), nil
}

// NoStandby returns the error for a name that no standby has.
func (s *Source) NoStandby(name string) error {
	has := fmt.Sprintf("add one with `afterimage standby add %s NAME --dsn DSN`", s.Name)
	if names := s.StandbyNames(); len(names) > 0 {
		has = "it has " + strings.Join(names, ", ")
	}
	return refusal.NotFound.Errorf("%s has no standby called %q; %s", s.Name, name, has)
}

// Settings returns the standby's, as they are now.
func (b *Standby) Settings() control.Standby { return b.source.Settings.Get().Standby(b.Name) }

// Exists reports whether it has a server.
func (b *Standby) Exists() bool { return b.Settings().DSN != "" }

// HasOthers reports whether the source has another standby.
func (b *Standby) HasOthers() bool {
	return slices.ContainsFunc(b.source.StandbyNames(), func(name string) bool { return name != b.Name })
}

// Label returns how messages name it.
func (b *Standby) Label() applier.Label {
	if b.HasOthers() {
		return applier.Label{Source: b.source.Name, Name: b.Name}
	}
	return applier.Label{Source: b.source.Name, Name: archive.StoredStandby(b.Name)}
}

// CheckAddress refuses a DSN for it that has the address of another standby.
func (b *Standby) CheckAddress(dsn string) error {
	if other := b.source.StandbyAt(dsn, b.Name); other != "" {
		return b.source.SameServer(dsn, other)
	}
	return nil
}

// StandbyAt returns the name of the one that has a DSN's address, or "". It passes over one name.
func (s *Source) StandbyAt(dsn, except string) string {
	for _, other := range s.Settings.Get().Standbys() {
		if dsn != "" && other.Name != except && strings.EqualFold(s.addressOf(other.DSN), s.addressOf(dsn)) {
			return other.Name
		}
	}
	return ""
}

// SameServer returns the error for a DSN that leads to the server of another standby.
func (s *Source) SameServer(dsn, other string) error {
	return refusal.Conflict.Errorf("%s is the server of the standby %s already, and two standbys cannot share one; "+
		"name another server", s.DescribeDSN(dsn), other)
}

// LastPromotion returns the newest failover that has promoted a server of its name.
func (b *Standby) LastPromotion() (last control.Failover) {
	for _, f := range b.source.Control.State().Failovers {
		if f.Source == b.source.Name && f.Promoted() && f.TargetName() == b.Name {
			last = f
		}
	}
	return last
}
