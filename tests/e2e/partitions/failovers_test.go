package partitions

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

// loss is one way in which a site loses its primary.
type loss struct {
	name   string
	strike func(*site)
}

func (s *site) isolatePrimary() {
	s.cut(s.primary.agentHost, s.nodeHosts()...)
	s.cut(s.primary.host, s.nodeHosts()...)
}

func (s *site) killHost() {
	s.isolatePrimary()
	s.primary.agent.Kill()
	s.primary.Kill()
}

var losses = []loss{
	{"the primary is cut off, and goes on serving its clients", (*site).isolatePrimary},
	{"the link dies, and then the host", func(s *site) {
		s.cut(s.primary.agentHost, s.nodeHosts()...)
		s.lasts(2 * time.Second)
		s.killHost()
	}},
	{"the server is killed", func(s *site) { s.primary.Kill() }},
	{"the server hangs", func(s *site) { s.primary.Pause() }},
	{"the host dies", (*site).killHost},
	{"only its clients reach the server", func(s *site) {
		s.cut(s.primary.host, append(s.nodeHosts(), s.primary.agentHost)...)
	}},
	{"the host dies with the leader", func(s *site) {
		s.killHost()
		s.lasts(2 * time.Second)
		s.leader.Kill()
	}},
	{"the primary is cut off, and is back in the middle of the failover", func(s *site) {
		leader, begun := s.leader, ": fence"
		count := strings.Count(leader.Log(), begun)
		s.isolatePrimary()
		for deadline := time.Now().Add(10 * time.Second); strings.Count(leader.Log(), begun) == count; {
			if time.Now().After(deadline) { // Another node leads.
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
		s.heal()
	}},
}

func TestAutomaticFailoversLoseNothing(t *testing.T) {
	if noNamespaces != nil {
		t.Skip(noNamespaces)
	}
	rounds := 2
	if sandbox.Long() {
		rounds = 3 * len(losses)
	}
	if setting := os.Getenv("AFTERIMAGE_TEST_FAILOVERS"); setting != "" {
		var err error
		rounds, err = strconv.Atoi(setting)
		e2e.Check(t, err)
	}
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		for _, capture := range []string{"file", "protocol"} {
			t.Run(capture, func(t *testing.T) {
				if capture == "protocol" {
					e2e.LongOnly(t)
				}
				t.Parallel()
				s := newSite(t, flavor, capture)
				// The numbers of losses and pairs share no factor, so each meets each in the end.
				for round, first := 0, s.random.IntN(1000); round < rounds; round++ {
					s.failOver(losses[round%len(losses)], first+round)
				}
				s.clerks.Stop()
				s.Converge()
				s.clerks.WantNoneLost(s.Source, time.Time{})
				e2e.AwaitReplicated(t, s.replica, s.Source, "SELECT COUNT(*), BIT_XOR(CRC32(id)) FROM office.entries")
				t.Logf("%d failovers lost none of %d confirmed commits", rounds, len(s.clerks.Since(time.Time{})))
			})
		}
	})
}

// failOver has a loss strike during the partition of some pair, and then makes the site whole again.
func (s *site) failOver(l loss, pairNumber int) {
	began, old := time.Now(), s.primary
	e2e.WantVerified(s.t, s.Pipeline)
	s.clerks.Await(old.Addr(), time.Now())
	s.leader = s.cluster.Leader()
	pairs, names := s.pairs()
	pair := pairs[pairNumber%len(pairs)]
	s.Mirror.Must("source", "set", s.Name, "--auto-failover")
	s.t.Logf("%s %s, with a partition between %s", began.Format("15:04:05"), l.name, names[pairNumber%len(pairs)])

	s.network.Cut(pair[0], pair[1])
	s.lasts(time.Second)
	l.strike(s)
	s.lasts(2 * time.Second)
	if !among(s.cuts, pair) { // The loss may have cut the same pair.
		s.network.Join(pair[0], pair[1])
	}
	first := s.clerks.Await(s.standby.Addr(), began)
	s.lasts(time.Second)

	s.revive(old)
	s.primary, s.standby = s.standby, old
	s.Source, s.Standby = s.Standby, s.Source
	s.Wait()
	rig.Eventually(s.t, func() error {
		if tellers.Writable(old.Server) {
			return errors.New("the old primary has not been fenced")
		}
		return nil
	})
	s.clerks.WantNoneLost(s.Source, began.Add(-time.Minute))
	s.clerks.WantOneWriter(old.Addr(), first)
	s.awaitOrphansRead()
	e2e.Rejoin(s.t, s.Pipeline, "office")
}

// awaitOrphansRead also means that the fence is complete.
func (s *site) awaitOrphansRead() {
	rig.Eventually(s.t, func() error {
		if result := s.Mirror.Run("orphans", s.Name); result.Status != 0 {
			return errors.New(result.Stderr)
		}
		return nil
	})
}
