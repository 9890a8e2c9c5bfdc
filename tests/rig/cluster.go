package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/proxy"
)

// Cluster is some mirrors under Raft.
type Cluster struct {
	Nodes []*Node
	// Proxied puts a proxy before the Raft port of each node that is added.
	Proxied bool
	// PeerFaults are those of that proxy.
	PeerFaults proxy.Faults
	// DiskBytes puts each on a Disk.
	DiskBytes int
	// Replication gives each an address for replicas.
	Replication bool
	// Patience is for nodes that have much to copy.
	Patience time.Duration
	// Place, if it is set, gives each its host, and flags for that.
	Place func() (child.Host, []string)

	t     T
	added int
}

// Node is one of them.
type Node struct {
	*Mirror
	ID string
	// PeerLink is nil unless the cluster is Proxied.
	PeerLink *proxy.Proxy
	// Replication is its address for replicas, if it has one.
	Replication string
}

// ClusterStatus is what `cluster status --json` prints.
type ClusterStatus struct {
	Leader  string
	Members []Member
}

// Member is a line of it.
type Member struct {
	ID, Problem             string
	Voter, Reachable, Whole bool
	LogBytes                int64 `json:"log_bytes"`
	Scrub                   struct {
		Mended  int
		Damaged []string
	}
}

// NewCluster has no node yet.
func NewCluster(t T) *Cluster { return &Cluster{t: t} }

// StartCluster returns once three nodes vote.
func StartCluster(t T) *Cluster {
	t.Helper()
	return NewCluster(t).Grow(3)
}

// Grow starts more nodes, and returns once all vote.
func (c *Cluster) Grow(more int) *Cluster {
	c.t.Helper()
	for range more {
		var host child.Host
		var own []string
		if c.Place != nil {
			host, own = c.Place()
		}
		node, flags := c.enlist(host)
		flags = append(flags, own...)
		if first := c.Nodes[0]; first == node {
			node.Mirror = startMirror(c.t, host, c.DiskBytes, flags)
		} else {
			node.Mirror = launchMirror(c.t, host, c.DiskBytes, append(flags, first.JoinFlags()...))
			node.Token = first.Token
		}
	}
	c.AwaitFit()
	return c
}

// Found restarts a single mirror as the first node.
func (c *Cluster) Found(m *Mirror) *Cluster {
	c.t.Helper()
	node, flags := c.enlist(child.Host{})
	node.Mirror, m.Args = m, append(m.Args, flags...)
	m.Restart()
	return c
}

func (c *Cluster) enlist(host child.Host) (*Node, []string) {
	c.added++
	node, address := &Node{ID: fmt.Sprint("n", c.added)}, FreeAddrOn(c.t, host)
	flags := []string{"--node", node.ID, "--raft", address}
	c.Nodes = append(c.Nodes, node)
	if c.Replication {
		node.Replication = FreeAddrOn(c.t, host)
		flags = append(flags, "--replication", node.Replication)
	}
	if c.Proxied {
		node.PeerLink = StartProxy(c.t, address, c.PeerFaults)
		flags = append(flags, "--raft-advertise", node.PeerLink.Addr())
	}
	return node, flags
}

// StartProxy starts one that is closed when the test ends.
func StartProxy(t T, target string, faults proxy.Faults) *proxy.Proxy {
	t.Helper()
	p, err := proxy.Start(target, faults)
	check(t, err)
	t.Cleanup(p.Close)
	return p
}

// JoinFlags have another node join through this one.
func (n *Node) JoinFlags() []string {
	return []string{"--cluster-join", n.URL, "--cluster-token", n.Token}
}

// View is the cluster's status, as this node gives it.
func (n *Node) View() (status ClusterStatus, err error) {
	if body, answered := n.poll("/cluster"); answered {
		return status, json.Unmarshal([]byte(body), &status)
	}
	result := n.Run("cluster", "status", "--json")
	if result.Status != 0 {
		return status, fmt.Errorf("cluster status: %s", result)
	}
	return status, json.Unmarshal([]byte(result.Stdout), &status)
}

// Await asks a node that is running until the cluster's status is as wanted.
func (c *Cluster) Await(wanted func(ClusterStatus) bool) (status ClusterStatus) {
	c.t.Helper()
	eventuallyWithin(c.t, max(c.Patience, Patience), func() (err error) {
		asked := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Running() && !n.Paused() })
		status, err = c.Nodes[asked].View()
		if err == nil && !wanted(status) {
			err = fmt.Errorf("the cluster is %+v", status)
		}
		return err
	})
	return status
}

// AwaitFit returns once each node votes, and could take over.
func (c *Cluster) AwaitFit() {
	c.t.Helper()
	c.Await(func(status ClusterStatus) bool {
		unfit := func(m Member) bool { return !m.Voter || !m.Reachable || m.Problem != "" }
		return status.Leader != "" && len(status.Members) == len(c.Nodes) && !slices.ContainsFunc(status.Members, unfit)
	})
}

// Leader waits for one that is running.
func (c *Cluster) Leader() (leader *Node) {
	c.t.Helper()
	c.Await(func(status ClusterStatus) bool {
		i := slices.IndexFunc(c.Nodes, func(n *Node) bool {
			return n.ID == status.Leader && n.Running() && !n.Paused()
		})
		if i >= 0 {
			leader = c.Nodes[i]
		}
		return i >= 0
	})
	return leader
}

// Others returns all nodes but one.
func (c *Cluster) Others(node *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n == node })
}

// LoseDisk kills a node, and empties its data folder. Its next start joins again, through another.
func (c *Cluster) LoseDisk(node *Node) {
	c.t.Helper()
	node.Kill()
	check(c.t, os.RemoveAll(node.DataDir))
	node.Args = append(node.Args, c.Others(node)[0].JoinFlags()...)
}

// Isolate has all that goes between a node and its peers vanish, until heal is called.
func (c *Cluster) Isolate(node *Node) (heal func()) {
	heals := []func(){node.PeerLink.Swallow(0)}
	for _, other := range c.Others(node) {
		heals = append(heals, other.PeerLink.Swallow(node.PID()))
	}
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}
