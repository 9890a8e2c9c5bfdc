// Package node runs a mirror as a member of a cluster: as its leader, or as a follower that can search and take over.
//
// Invariant: a mirror is opened for one role, and closed when that ends.
package node

import (
	"context"
	"log/slog"
	"net"
	"net/http"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/web/listener"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Config says who a node is, and what it runs.
type Config struct {
	// Node, Raft, RaftAdvertise, ClusterJoin, ClusterToken, ClusterCACert, Data and SealKey are the mirror's settings.
	Node, Raft, RaftAdvertise                string
	ClusterJoin, ClusterToken, ClusterCACert string
	Data, SealKey                            string
	// HasHook says that it has a failover hook.
	HasHook bool
	Web     listener.Config
	Volume  *disk.Volume
	// Files is the disk under the data folder.
	Files vfs.FS
	// Ring and DataKey are as in cluster.Config.
	Ring    *crypt.Ring
	DataKey string
	Host    Host
	Guard   Guard
	// AcceptReplicas hands each to serve until ctx ends, or returns at once if the node has no address for them.
	AcceptReplicas func(ctx context.Context, serve ServeReplica)
	Log            *slog.Logger
}

// Guard returns a context in which servers are written to only while confirm says that a term goes on.
type Guard func(ctx context.Context, clusterID string, term uint64, confirm func() error) context.Context

// Host opens the data folder for a role.
type Host interface {
	// Found opens it as a single mirror's, and returns the credential of a new cluster's first node.
	Found() ([]byte, error)
	Lead(role Role, files vfs.FS) (Mirror, error)
	Follow(role Role, files vfs.FS, leader Leader) (Mirror, error)
}

// Leader writes what a follower cannot. Each call returns once the follower can read the result.
type Leader interface {
	KeepAccess(access.Entry) error
	Seal() error
}

// Mirror is an open data folder.
type Mirror interface {
	Shared() source.Shared
	Pipelines() pipeline.Set
	// Start sets a leader to work until ctx ends. It returns the console and the API, and a wait for that end.
	Start(ctx context.Context) (_ http.Handler, wait func())
	ServeAgent(context.Context, *wire.Conn, *wire.Hello)
	ServeReplica(ctx context.Context, conn net.Conn, host string)
	Seal() error
	// API, Refresh and OpenSource are for a follower.
	API() http.Handler
	Refresh() error
	OpenSource(control.Source)
	Close()
}
