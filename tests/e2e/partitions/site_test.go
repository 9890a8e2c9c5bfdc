package partitions

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/netns"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

// database is a server and its agent, each on a host of its own.
type database struct {
	*sandbox.Server
	agent           *rig.Process
	host, agentHost child.Host
}

// site is two databases that take turns, three nodes, a native replica, and clerks who write to both databases.
type site struct {
	*rig.Pipeline
	t       *testing.T
	random  *rand.Rand
	network *netns.Network
	cluster *rig.Cluster
	// leader is that of the round's beginning.
	leader           *rig.Node
	primary, standby *database
	replica          *sandbox.Server
	clerks           *tellers.Clerks
	// cuts are the pairs of hosts that are partitioned.
	cuts [][2]child.Host
}

func newSite(t *testing.T, flavor sandbox.Flavor, capture string) *site {
	s := &site{t: t, random: rig.Random(t), network: netns.New(t), cluster: rig.NewCluster(t)}
	s.cluster.Place = func() (child.Host, []string) { return s.network.AddHost(), nil }
	s.cluster.Replication = true
	s.cluster.Grow(3)
	s.primary, s.standby = s.addDatabase(flavor), s.addDatabase(flavor)
	s.Pipeline = s.cluster.Nodes[0].Register("shop", s.primary.Server, s.standby.Server)
	s.startAgent(s.primary, "--capture", capture)
	s.Wait() // The archive has all that the replica lacks.
	s.clerks = tellers.NewClerks(t, s.primary.Server)
	s.Mirror.Must("source", "set", s.Name, "--sync", "strict", "--failover-grace", "1s")
	s.Wait()
	s.startAgent(s.standby, "--capture", capture)
	s.replica = sandbox.Start(t, flavor, e2e.WithGTIDs(flavor)...)
	e2e.AddReplicaLogin(s.Mirror, s.Name, s.cluster.Nodes[0].Replication).Follow(s.replica, "")
	for _, d := range []*database{s.primary, s.standby} {
		s.clerks.Start("clerk", d.Addr(), 4, 30*time.Millisecond)
	}
	return s
}

func (s *site) addDatabase(flavor sandbox.Flavor) *database {
	d := &database{
		Server: sandbox.Start(s.t, flavor, e2e.WithGTIDs(flavor)...),
		host:   s.network.AddHost(), agentHost: s.network.AddHost(),
	}
	d.SettingsFile = true
	e2e.Check(s.t, d.MoveTo(d.host))
	return d
}

func (s *site) startAgent(d *database, flags ...string) {
	for _, node := range s.cluster.Nodes[1:] {
		flags = append(flags, "--mirror", node.Listen)
	}
	command := s.Mirror.AgentCommand(s.JoinToken, d.DSN(), flags...)
	command.Host = d.agentHost
	d.agent = rig.Start(s.t, command)
}

func (s *site) nodeHosts() (hosts []child.Host) {
	for _, node := range s.cluster.Nodes {
		hosts = append(hosts, node.Host)
	}
	return hosts
}

// pairs lists every pair of hosts, with their roles as of now.
func (s *site) pairs() (pairs [][2]child.Host, names []string) {
	hosts := []child.Host{s.primary.host, s.primary.agentHost, s.standby.host, s.standby.agentHost}
	roles := []string{"source", "agent", "standby", "standby's agent", "leader", "follower", "other follower"}
	for _, node := range append([]*rig.Node{s.leader}, s.cluster.Others(s.leader)...) {
		hosts = append(hosts, node.Host)
	}
	for i := range hosts {
		for j := range i {
			pairs, names = append(pairs, [2]child.Host{hosts[j], hosts[i]}), append(names, roles[j]+" and "+roles[i])
		}
	}
	return pairs, names
}

func (s *site) cut(one child.Host, others ...child.Host) {
	s.network.Cut(one, others...)
	for _, other := range others {
		s.cuts = append(s.cuts, [2]child.Host{one, other})
	}
}

func among(pairs [][2]child.Host, pair [2]child.Host) bool {
	return slices.Contains(pairs, pair) || slices.Contains(pairs, [2]child.Host{pair[1], pair[0]})
}

func (s *site) heal() {
	for _, pair := range s.cuts {
		s.network.Join(pair[0], pair[1])
	}
	s.cuts = nil
}

// lasts lets a fault go on for up to some time.
func (s *site) lasts(longest time.Duration) {
	time.Sleep(time.Duration(s.random.Int64N(int64(longest))))
}

// revive starts all that has been stopped.
func (s *site) revive(old *database) {
	s.heal()
	for _, node := range s.cluster.Nodes {
		if !node.Running() {
			node.Process.Restart()
		}
	}
	if !old.agent.Running() {
		old.agent.Restart()
	}
	if old.Running() {
		old.Resume()
	} else {
		e2e.RestartStrictly(old.Server)
	}
	s.cluster.AwaitFit()
}
