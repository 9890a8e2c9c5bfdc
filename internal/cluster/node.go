// Package cluster joins mirrors under Raft. The log carries the leader's writes to its data folder, as package
// replica makes and applies them, so a snapshot is only an index and the files travel apart from it.
//
// Invariant: what a Term has written is in the logs of a majority, and no entry of one
// term is applied after an entry of a later one. A node that lacks files does not serve or lead, and gets no vote.
// It keeps one that it has while it fetches a single file, since its log then holds all that it has yet to apply.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/cluster/replica"
	"github.com/afterimage-db/afterimage/internal/core/progress"
)

const (
	// electionAfter is the least silence after which a follower seeks another leader. Raft draws from up to three
	// times that.
	electionAfter = 750 * time.Millisecond
	// lease is how long a leader trusts a majority's word. The margin is for clocks that run at different rates.
	lease = electionAfter / 2
	// callTimeout bounds a call to a peer.
	callTimeout = 10 * time.Second
)

// Config describes one node.
type Config struct {
	ID string
	// Listen is the address for peers, and Advertise the one by which they know it. It defaults to Listen.
	Listen, Advertise string
	// Agents and HTTP are the node's other addresses, to be shown and passed on.
	Agents, HTTP string
	Data         string
	// FailoverHook says that the node has one, which its peers should know.
	FailoverHook bool
	// Ring encrypts the log, and DataKey is the public half of the key to it. A plain node has neither.
	Ring    *crypt.Ring
	DataKey string
	// Shared is as in replica.Config.
	Shared func(name string) bool
	// Files is the data folder on Volume.
	Volume *disk.Volume
	Files  vfs.FS
	// Found readies the data folder to be that of a new cluster, and Join asks a cluster to take the node in. Both
	// return the node's credential. One of them is called, if the folder is not a member's yet.
	Found func() ([]byte, error)
	Join  func(context.Context, Joiner) ([]byte, error)
	Log   *slog.Logger
}

// Mirror is what runs on a node.
type Mirror interface {
	// Lead and Follow each run until their context ends.
	Lead(context.Context, *Term) error
	Follow(context.Context) error
	// Unfit says why the node should not get a vote, or go on leading.
	Unfit() error
	// Problem is Unfit, or else what is wrong with a leader that goes on all the same.
	Problem() error
	// ServeHTTP answers peers, at the paths that Peer.Call is given.
	http.Handler
}

// Node is safe for concurrent use.
type Node struct {
	Config
	Folder *replica.Folder

	raft    *raft.Raft
	store   *logStore
	network *network
	machine *machine
	mirror  Mirror
	tasks   progress.Board

	role watch.Value[role]
	term watch.Value[*Term]
	// reports has the last word of each peer. The map is replaced, and never changed.
	reports watch.Value[map[string]heard]
	// caughtUp says that the folder has been level with a leader's since the process began.
	caughtUp watch.Value[bool]
	scrubbed watch.Value[Scrubbed]
	// trouble is why the node could not lead or follow, when it last tried.
	trouble watch.Value[error]
	// yielded is when playRoles last left the lead to a node of an earlier release.
	yielded time.Time
	// reforming makes the check of the members and their change one step.
	reforming sync.Mutex
	// succeeding keeps a term from beginning while handOverIfStuck hands over.
	succeeding sync.Mutex
}

// FolderIn returns where a member keeps what is its own.
func FolderIn(data string) string { return filepath.Join(data, "cluster") }

// Open founds or joins a cluster, or goes on as a member of one. Run must follow.
func Open(ctx context.Context, config Config) (_ *Node, err error) {
	n, began := &Node{Config: config}, time.Now()
	if n.network, err = listen(n.Listen); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			n.close()
		}
	}()
	if err := n.settleAddresses(); err != nil {
		return nil, err
	}
	if err := n.enrol(ctx); err != nil {
		return nil, err
	}
	if n.Folder, err = n.openFolder(); err != nil {
		return nil, err
	}
	n.machine = newMachine(n)
	elected := make(chan bool)
	settings := n.raftSettings()
	settings.NotifyCh = elected
	snapshots, err := n.openStores()
	if err != nil {
		return nil, err
	}
	// A node forgets its leader in a restart, and must not vote for another while that one still trusts its word.
	retry.Pause(ctx, lease-time.Since(began))
	logs, _ := raft.NewLogCache(cachedEntries, n.store) // It refuses only a size of zero.
	if err := survive(func() (err error) {
		n.raft, err = raft.NewRaft(settings, n.machine, logs, n.store, snapshots, n.transport())
		return err
	}); err != nil {
		return nil, n.unreadableLog(err)
	}
	go func() {
		for {
			select {
			case leads := <-elected:
				n.role.Update(func(r *role) { r.elected, r.turn = leads, r.turn+1 })
			case <-n.network.life.Done():
				return
			}
		}
	}()
	return n, nil
}

// cachedEntries spares the leader reading back what it has just written.
const cachedEntries = 64

func (n *Node) rejoinRemedy() string {
	return fmt.Sprintf("empty %s, and start the node with --cluster-join, so that it copies everything from its peers",
		n.Data)
}

func (n *Node) unreadableLog(cause error) error {
	return fmt.Errorf("read the cluster's log %s: %w; %s", n.own("log"), cause, n.rejoinRemedy())
}

// watchLog ends the node if its log is damaged, as Raft would try the same entry for good.
func (n *Node) watchLog(ctx context.Context) error {
	if damage, ended := n.store.damage.Wait(ctx, func(damage error) bool { return damage != nil }); ended == nil {
		return n.unreadableLog(damage)
	}
	return nil
}

func (n *Node) own(name string) string { return filepath.Join(FolderIn(n.Data), name) }

func (n *Node) openFolder() (*replica.Folder, error) {
	return replica.Open(replica.Config{
		Files: n.Files, Root: n.Data, Shared: n.Shared, ManifestPath: n.own("manifest"), StagingPath: n.own("staged"),
	})
}

func (n *Node) openStores() (snapshots raft.SnapshotStore, err error) {
	n.store, err = openLogStore(n.Volume, n.own("log"), n.Ring)
	if err == nil {
		snapshots, err = raft.NewFileSnapshotStoreWithLogger(FolderIn(n.Data), 1, raftLogger(n.Log))
	}
	if err != nil {
		return nil, fmt.Errorf("open the cluster's log %s: %w; if it is damaged, %s", n.own("log"), err,
			n.rejoinRemedy())
	}
	return snapshots, nil
}

func (n *Node) raftSettings() *raft.Config {
	settings := raft.DefaultConfig()
	settings.LocalID, settings.Logger = raft.ServerID(n.ID), raftLogger(n.Log)
	settings.HeartbeatTimeout = electionAfter
	settings.ElectionTimeout = electionAfter
	settings.LeaderLeaseTimeout = electionAfter
	settings.MaxAppendEntries, settings.BatchApplyCh, settings.ShutdownOnRemove = 16, true, false
	settings.SnapshotThreshold = 1 << 62 // Raft counts entries, and compact counts their bytes.
	return settings
}

func (n *Node) transport() raft.Transport {
	return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: raftStream{n.network.raft, n.network, n.Advertise}, MaxPool: 3, Timeout: callTimeout,
		// With more, Raft's pipeline can block for good once a follower has refused entries, as on a full disk.
		MaxRPCsInFlight: 1, Logger: raftLogger(n.Log)})
}

// Run takes part in the cluster until ctx ends, and then closes the node. A leader hands over first.
func (n *Node) Run(ctx context.Context, mirror Mirror) error {
	defer n.close()
	n.mirror = mirror
	// The node serves its peers for as long as the mirror is stopping.
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	var serving sync.WaitGroup
	for _, work := range []func(context.Context){n.network.accept, n.servePeers, n.compact} {
		serving.Go(func() { work(lasting) })
	}
	defer serving.Wait()
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	for _, work := range []func(context.Context) error{
		n.playRoles, n.handOverIfStuck, n.machine.keepWhole, n.survey, n.steward, n.keepScrubbing, n.watchLog,
		n.keepSweeping,
	} {
		group.Go(func() error { return work(ctx) })
	}
	err := group.Wait()
	n.handOver()
	return err
}

func (n *Node) close() {
	var stopped raft.Future
	if n.raft != nil {
		stopped = n.raft.Shutdown()
	}
	n.network.close() // Which ends the calls that Raft would wait for.
	if stopped != nil {
		if err := errors.Join(stopped.Error(), n.Folder.Checkpoint()); err != nil {
			n.Log.Error("cannot close the cluster's log", "cause", err)
		}
	}
	if n.store != nil {
		_ = n.store.Close() // Each write to it was synced.
	}
}

// members returns them by id, as this node's log has them.
func (n *Node) members() []raft.Server {
	servers := slices.Clone(n.raft.GetConfiguration().Configuration().Servers)
	slices.SortFunc(servers, func(a, b raft.Server) int { return cmp.Compare(a.ID, b.ID) })
	return servers
}

func (n *Node) member(id string) (raft.Server, bool) {
	members := n.members()
	if i := slices.IndexFunc(members, func(s raft.Server) bool { return string(s.ID) == id }); i >= 0 {
		return members[i], true
	}
	return raft.Server{}, false
}

func (n *Node) votes() bool {
	self, isMember := n.member(n.ID)
	return isMember && self.Suffrage == raft.Voter
}

// Healthy returns an error unless the node has all the files, a vote and a leader.
func (n *Node) Healthy() error {
	if !n.role.Get().whole {
		return errors.New(n.machine.lack())
	}
	if !n.votes() {
		return errors.New("it has no vote yet")
	}
	if _, leader := n.raft.LeaderWithID(); leader == "" {
		return ErrNoLeader
	}
	return nil
}
