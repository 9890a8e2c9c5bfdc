package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Servers knows the servers of a source again, under whatever identity an agent or a login shows.
type Servers struct {
	source    *source.Source
	link      *Link
	sightings sightings
}

const (
	// twinTimeout is how long an old source counts as running after its agent has last reached it.
	twinTimeout = 3 * time.Second
	// tracedFiles bounds the search back through a server's files for one with a transaction.
	tracedFiles = 16
)

// sightings is what agents have said of their servers since the mirror started.
type sightings struct {
	mu sync.Mutex
	// last is by the identity under which failovers know a server.
	last map[string]sighting
}

// sighting is an agent's word that its server answers.
type sighting struct {
	agent, identity string
	epochs          int
	time            time.Time
	// follows says that it is a standby, and no old source that is known by its log.
	follows bool
}

func (s *sightings) of(server string) sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last[server]
}

func (s *sightings) note(server string, seen sighting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil {
		s.last = map[string]sighting{}
	}
	s.last[server] = seen
}

// runsBeside reports whether the server that was seen is another one than an identity's, and still there.
func (s sighting) runsBeside(identity string) bool {
	return s.identity != identity && time.Since(s.time) < twinTimeout
}

// identify replaces the identity in an agent's hello with the one under which epochs and failovers know its server.
// It also marks the hello of a standby's agent.
func (s *Servers) identify(ctx context.Context, conn wire.Link, hello *wire.Hello) error {
	ctx, release, err := s.source.Use(ctx)
	if err != nil {
		return err
	}
	defer release()
	defer context.AfterFunc(ctx, conn.Close)()
	hello.Server, err = s.recognise(ctx, conn, hello)
	return err
}

// recognise returns the identity under which epochs and failovers know an agent's server.
// If that may be another than the agent has said, it has the agent look at the server's log.
func (s *Servers) recognise(ctx context.Context, conn wire.Link, hello *wire.Hello) (string, error) {
	state := s.source.Archive.State()
	server := state.Server(hello.Server)
	if !hello.Looks || state.Received.IsZero() || state.IsSource(hello.Server) {
		return server, nil
	}
	now := sighting{agent: hello.Agent, identity: hello.Server, epochs: len(state.Epochs), time: time.Now()}
	before := s.sightings.of(server)
	known := before.identity == now.identity && before.epochs == now.epochs
	if known && before.follows && time.Since(before.time) < twinTimeout {
		hello.StandsBy = true
		return server, nil
	}
	if known && !before.follows {
		s.sightings.note(server, now)
		return server, nil
	}
	all, err := s.writers()
	if err != nil {
		s.source.Log.Warn("cannot hold a server's log against the archive", "cause", err)
		return server, nil
	}
	seen, err := askToLook(conn, all.probes())
	if err != nil {
		return "", err
	}
	found := all.likely(seen)
	if s.source.IsOldPrimary(server) {
		found = all.sure(seen)
	}
	if err := s.adoptIdentity(ctx, now, found); err != nil {
		return "", err
	}
	server = s.source.Archive.State().Server(hello.Server)
	switch {
	case s.source.IsOldPrimary(server):
		s.sightings.note(server, now)
	case found == "" && seen.Follows == s.source.Settings.Get().ID:
		now.follows, hello.StandsBy = true, true
		s.sightings.note(server, now)
	}
	return server, nil
}

// HasAgent reports whether one beside a server that is not the source has just called.
func (s *Servers) HasAgent(server string) bool {
	return time.Since(s.sightings.of(server).time) < 2*twinTimeout
}

func askToLook(conn wire.Link, probes []stream.Position) (engine.LogListing, error) {
	err := conn.Send(wire.Message{Look: &wire.Look{Probes: probes}})
	for err == nil {
		var m wire.Message
		m, err = conn.Receive()
		if m.Sighting != nil {
			return *m.Sighting, err
		}
	}
	return engine.LogListing{}, fmt.Errorf("tell which server the agent has: %w", err)
}

// adoptIdentity puts on record that an identity is a known server's, unless that one runs too.
func (s *Servers) adoptIdentity(ctx context.Context, seen sighting, server string) error {
	state := s.source.Archive.State()
	if server == "" || server == state.Server(seen.identity) {
		return nil
	}
	who, other := "an old source", s.sightings.of(server)
	if server == state.Epoch(state.Received).Server {
		who = "the source"
		if v := s.link.State.Get().Agent; v != nil && v.Hello.Agent != seen.agent {
			return fmt.Errorf("another agent, at %s, is shipping this source; stop one of the two", v.Conn.Peer())
		}
	} else if other.agent != seen.agent && other.runsBeside(seen.identity) {
		return errors.New("this server has the log of an old source that is running too, so it is a copy; stop " +
			"one of the two, or its agent")
	}
	text := who + " has another host name, port, data folder or server id, and has been recognised by its log"
	s.source.Log.Info(text)
	return s.source.Note(ctx, archive.Note{Text: text, Alias: &archive.Alias{Identity: seen.identity, Server: server,
		Epochs: len(state.Epochs)}})
}

// IsPromoted reports whether a server is the one that a failover has prepared, under whatever identity.
func (s *Servers) IsPromoted(ctx context.Context, server engine.Server, f control.Failover) (bool, error) {
	if slices.Contains([]string{"", server.Identity(), s.source.Archive.State().Server(server.Identity())},
		f.Epoch.Server) {
		return true, nil
	}
	old, err := s.writerOf(f.OldServer, f.Epoch.Fork.Epoch)
	if err != nil {
		return false, err
	}
	all := writers{
		firstEvent: s.source.Engine.Format().FirstEvent(), source: writer{promotion: s.promotedLog(f, time.Now())},
		demoted: []writer{old},
	}
	seen, err := server.ListLog(ctx, all.probes())
	return all.source.wasPromoted(seen) && old.trace.Match(seen) == engine.NoMatch, err
}

// Dialer logs in to a server that is not the source.
type Dialer interface {
	Connect(ctx context.Context, dsn string) (engine.Server, error)
}

// RecogniseStandby finds out whether a standby without a checkpoint is an old source under a new identity.
// It returns the identity under which failovers know it.
func (s *Servers) RecogniseStandby(
	ctx context.Context, dialer Dialer, standby *source.Standby, dsn, claimed string,
) (known string, err error) {
	state := s.source.Archive.State()
	known = state.Server(claimed)
	if state.IsSource(known) {
		return known, fmt.Errorf("the standby %s is the source itself; name another server with: %s",
			s.source.DescribeDSN(dsn), standby.Label().SetServer())
	}
	if s.source.IsOldPrimary(known) || !s.source.LastPromotion().Promoted() {
		return known, nil
	}
	all, err := s.writers()
	if err != nil {
		s.source.Log.Warn("cannot hold a server's log against the archive", "cause", err)
		return known, nil
	}
	conn, err := dialer.Connect(ctx, dsn)
	if err != nil {
		return known, err
	}
	defer conn.Close()
	seen, err := conn.ListLog(ctx, all.probes())
	server := all.sure(seen)
	if err != nil || !s.source.IsOldPrimary(server) {
		return known, err
	}
	// Its agent may have reached it under the old identity just before.
	if s.sightings.of(server).runsBeside(conn.Identity()) {
		select {
		case <-time.After(twinTimeout):
		case <-ctx.Done():
			return known, context.Cause(ctx)
		}
	}
	if s.sightings.of(server).runsBeside(conn.Identity()) {
		return known, nil
	}
	if err := s.adoptIdentity(ctx, sighting{identity: conn.Identity()}, server); err != nil {
		return known, err
	}
	return server, nil
}
