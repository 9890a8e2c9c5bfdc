package faults

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/proxy"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// fault strikes, and returns once it is over.
type fault struct {
	name string
	// weight is how often it is drawn. Those of weight 1 take a timeout to notice, and the short form leaves them out.
	weight int
	strike func(*siege)
}

type victim interface {
	Kill()
	Restart()
	Pause()
	Resume()
}

// restarting is a server as a victim.
type restarting struct{ *sandbox.Server }

func (r restarting) Restart() { r.Server.Restart() }

func (s *siege) kill(v victim, meanwhile func()) {
	v.Kill()
	meanwhile()
	v.Restart()
}

func (s *siege) pause(v victim, meanwhile func()) {
	v.Pause()
	defer v.Resume()
	meanwhile()
}

func (s *siege) sourceGoesOn() { s.Await(&s.Committed, s.random.IntN(100)) }

func (s *siege) standbyGoesOn() { s.awaitApplied(s.Committed.Load() + 1) }

// whileLoaded is for a fault under which nothing can be waited for. Its length is part of the fault, and no test
// rests on it.
func (s *siege) whileLoaded() { time.Sleep(time.Duration(s.random.IntN(500)) * time.Millisecond) }

func (s *siege) anyMirror() *rig.Mirror { return s.mirrors[s.random.IntN(len(s.mirrors))] }

// commitRequest is a COMMIT, or a small batch, which commits in one statement.
var commitRequest = regexp.MustCompile(`\x03COMMIT$|@afterimage_fenced.*; BINLOG '[^']*'$`)

var commonFaults = []fault{
	{"kill the agent", 8, func(s *siege) { s.kill(s.P.Agent, s.sourceGoesOn) }},
	{"pause the agent", 4, func(s *siege) { s.pause(s.P.Agent, s.sourceGoesOn) }},
	{"kill a mirror", 8, func(s *siege) { s.kill(s.anyMirror(), s.sourceGoesOn) }},
	{"pause a mirror", 4, func(s *siege) { s.pause(s.anyMirror(), s.sourceGoesOn) }},
	{"kill the source", 3, func(s *siege) { s.kill(restarting{s.P.Source}, func() {}) }},
	{"pause the source", 4, func(s *siege) { s.pause(restarting{s.P.Source}, s.whileLoaded) }},
	{"kill the standby", 3, func(s *siege) { s.kill(restarting{s.P.Standby}, s.sourceGoesOn) }},
	{"pause the standby", 4, func(s *siege) { s.pause(restarting{s.P.Standby}, s.sourceGoesOn) }},
	{"cut the agent's link", 5, func(s *siege) {
		for _, link := range s.agentLinks {
			link.CutAll()
		}
	}},
	{"stall the agent's link", 4, func(s *siege) {
		for _, link := range s.agentLinks {
			defer link.Swallow(0)()
		}
		s.sourceGoesOn()
	}},
	{"leave the agent's link half open", 1, func(s *siege) { s.leaveHalfOpen(s.agentLinks...) }},
	{"cut the standby's link", 5, func(s *siege) { s.standbyLink.CutAll() }},
	{"stall the standby's link", 4, func(s *siege) {
		defer s.standbyLink.Swallow(0)()
		s.sourceGoesOn()
	}},
	{"leave the standby's link half open", 1, func(s *siege) { s.leaveHalfOpen(s.standbyLink) }},
	{"lose the reply to a commit", 8, func(s *siege) {
		select {
		case <-s.standbyLink.LoseReply(commitRequest):
		case <-time.After(rig.Patience):
			s.T.Fatal("the applier has not committed")
		}
	}},
	{"delete a store", 3, func(s *siege) {
		m := s.anyMirror()
		s.kill(m, func() {
			stores, err := filepath.Glob(filepath.Join(m.DataDir, "sources", "*",
				[]string{"queue", "trail", "facts"}[s.random.IntN(3)]))
			e2e.Check(s.T, err)
			for _, store := range stores {
				e2e.Check(s.T, os.RemoveAll(store))
			}
		})
	}},
}

// The cluster must go on under each of these but the last.
var clusterFaults = []fault{
	{"kill the leader", 8, func(s *siege) { s.kill(s.fitLeader(), s.standbyGoesOn) }},
	{"pause the leader", 6, func(s *siege) { s.pause(s.fitLeader(), s.standbyGoesOn) }},
	{"stop the leader", 3, func(s *siege) { s.fitLeader().Restart() }},
	{"partition the leader", 6, func(s *siege) {
		defer s.cluster.Isolate(s.fitLeader())()
		s.Await(&s.Committed, 20)
		s.standbyGoesOn()
	}},
	{"cut the links between nodes", 4, func(s *siege) {
		for _, node := range s.cluster.Nodes {
			node.PeerLink.CutAll()
		}
	}},
	{"lose a disk", 4, func(s *siege) {
		s.cluster.AwaitFit()
		node := s.cluster.Nodes[s.random.IntN(len(s.cluster.Nodes))]
		s.cluster.LoseDisk(node)
		s.standbyGoesOn()
		node.Restart()
	}},
	{"kill all nodes", 3, func(s *siege) {
		for _, m := range s.mirrors {
			m.Kill()
		}
		for _, m := range s.mirrors {
			m.Process.Restart()
		}
		s.cluster.Leader()
	}},
}

func (s *siege) fitLeader() *rig.Node {
	s.cluster.Await(func(status rig.ClusterStatus) bool {
		return !slices.ContainsFunc(status.Members, func(m rig.Member) bool { return !m.Voter || !m.Whole })
	})
	return s.cluster.Leader()
}

// leaveHalfOpen never tells either end, so the product must find out by itself.
func (s *siege) leaveHalfOpen(links ...*proxy.Proxy) {
	s.standbyGoesOn()
	for _, link := range links {
		for _, conn := range link.Connections() {
			conn.Stall()
		}
	}
	s.Await(&s.Committed, 20)
	s.standbyGoesOn()
}

func (s *siege) awaitApplied(transfers int64) {
	s.T.Helper()
	s.Await(&s.Applied, int(transfers-s.Applied.Load()))
}
