package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/base/connlimit"
	"github.com/afterimage-db/afterimage/internal/base/stall"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/bucket"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// Member is a cluster's node. It keeps the listeners, and opens a mirror anew each time that it begins to lead or to
// follow.
type Member struct {
	Config
	node   *cluster.Node
	peers  *http.ServeMux
	active watch.Value[*activeMirror]
	// lagging is why a follower could not take over at once, or why a leader had better hand over.
	lagging   watch.Value[error]
	authority atomic.Pointer[wire.Authority]
	// waitingReplicas are connections that no leader has taken yet.
	waitingReplicas connlimit.Pending
}

// activeMirror is a mirror that a member has open.
type activeMirror struct {
	Mirror
	stage.Lifetime
	role    source.Role
	handler http.Handler
	// follower is nil on the leader.
	follower *follower
}

// isShared reports whether a path in the data folder is the same on all nodes. The rest is each node's own, or not
// the mirror's.
func isShared(name string) bool {
	parts := strings.Split(name, "/")
	if parts[0] == "sources" {
		return len(parts) < 3 || slices.Contains([]string{"archive", "snapshots", "orphans", "marks"}, parts[2])
	}
	if journal, _, _ := strings.Cut(parts[0], "."); journal == "access" || journal == "seals" {
		return name != seal.WitnessName
	}
	return slices.Contains([]string{access.BuiltIn, wire.AuthorityFile, "control", "seal.key", bucket.TieName},
		strings.TrimSuffix(name, ".new"))
}

// Run serves agents and clients as a member of a cluster, until ctx ends.
func Run(ctx context.Context, config Config, agents, web net.Listener) (err error) {
	n := &Member{Config: config}
	settings := cluster.Config{
		ID: n.Node, Listen: n.Raft, Advertise: n.RaftAdvertise, Agents: agents.Addr().String(),
		HTTP: web.Addr().String(),
		Data: n.Data, Shared: isShared, Volume: n.Volume, Files: n.Files, Ring: n.Ring, DataKey: n.DataKey,
		FailoverHook: n.HasHook, Found: n.Host.Found, Log: n.Log,
	}
	if n.ClusterJoin != "" {
		settings.Join = n.join
	}
	if n.node, err = cluster.Open(ctx, settings); err != nil {
		return err
	}
	n.routePeers()
	n.lagging.Set(errCatchingUp)
	n.Log.Info("ready", "node", n.Node, "agents", agents.Addr(), "http", web.Addr(), "raft", n.node.Advertise)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.node.Run(ctx, n) })
	group.Go(func() error { return ingest.Accept(ctx, agents, n, n.Log) })
	group.Go(func() error {
		n.AcceptReplicas(ctx, n.serveReplica)
		return nil
	})
	group.Go(func() error {
		return n.Web.Serve(ctx, web, n.health, stall.Watch(http.HandlerFunc(n.serveClient)))
	})
	return group.Wait()
}

var sourceFolder = regexp.MustCompile(`sources/[^/\s]+`)

// health names no source, as anyone may ask for it.
func (n *Member) health() error {
	if err := n.node.Healthy(); err != nil {
		return errors.New(sourceFolder.ReplaceAllString(err.Error(), "sources/…"))
	}
	return nil
}

// Lead implements cluster.Mirror.
func (n *Member) Lead(ctx context.Context, term *cluster.Term) error {
	n.lagging.Set(nil)
	defer n.lagging.Set(errCatchingUp)
	role := leader{clustered{n.node}, term, n.Guard}
	m, err := n.Host.Lead(role, term.Files)
	if err != nil {
		return err
	}
	defer m.Close()
	for _, s := range m.Pipelines().All() {
		if s.Source.OwnErr != nil {
			n.lagging.Set(s.Source.OpenErr) // Another node's may be sound.
		}
	}
	ctx = role.Guard(ctx)
	handler, wait := m.Start(ctx)
	defer wait()
	defer n.activate(&activeMirror{Mirror: m, role: role, handler: handler})()
	<-ctx.Done()
	return nil
}

// Unfit implements cluster.Mirror.
func (n *Member) Unfit() error { return cmp.Or(n.Volume.Room(), n.lagging.Get()) }

// Problem implements cluster.Mirror. A leader whose trail has stopped goes on, as the others may meet the same fault.
func (n *Member) Problem() error {
	problem := n.Unfit()
	if o := n.leading(); o != nil {
		for _, s := range o.Pipelines().All() {
			problem = cmp.Or(problem, s.Source.OpenErr, s.OwnFailure())
			if s.Recorder.TrailLacksRecords() {
				problem = cmp.Or(problem, errCatchingUp)
			}
		}
	}
	return problem
}

func (n *Member) activate(o *activeMirror) (leave func()) {
	o.Begin(context.Background())
	n.active.Set(o)
	return func() {
		n.active.Set(nil)
		o.Finish(source.ErrRoleChanged)
	}
}

// leading returns the active mirror if it is the leader's.
func (n *Member) leading() *activeMirror {
	if o := n.active.Get(); o != nil && o.follower == nil {
		return o
	}
	return nil
}

func (n *Member) AgentTLS() (*tls.Config, error) {
	if n.authority.Load() == nil {
		authority, err := wire.OpenAuthority(n.node.Folder.Reader(), filepath.Join(n.Data, wire.AuthorityFile))
		if err != nil {
			return nil, err
		}
		n.authority.Store(authority)
	}
	return n.authority.Load().TLS(), nil
}

func (n *Member) Leadership() wire.Leadership {
	if o := n.leading(); o != nil {
		return o.role.Leadership()
	}
	return wire.Leadership{Members: n.node.AgentAddresses()}
}

func (n *Member) ServeAgent(ctx context.Context, conn *wire.Conn, hello *wire.Hello) {
	if o := n.leading(); o != nil {
		if ctx, release, err := o.Hold(ctx); err == nil {
			defer release()
			o.ServeAgent(ctx, conn, hello)
			return
		}
	}
	conn.Fail(&wire.Failure{
		Message: "the node " + n.Node + " does not lead its cluster", Members: n.node.AgentAddresses(),
	})
}
