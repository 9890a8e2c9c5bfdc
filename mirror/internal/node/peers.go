package node

import (
	"context"
	"io"
	"net/http"

	"github.com/afterimage-db/afterimage/internal/base/stall"
	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// ServeHTTP implements cluster.Mirror.
func (n *Member) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == replicaPath {
		n.serveForwardedReplica(w, r)
		return
	}
	stall.Watch(n.peers).ServeHTTP(w, r)
}

func (n *Member) routePeers() {
	n.peers = http.NewServeMux()
	n.peers.HandleFunc("/client", n.serveForwarded)
	n.peers.Handle("/access", cluster.Answer(func(ctx context.Context, entry access.Entry) (struct{}, error) {
		return struct{}{}, within(ctx, n.leading(), func(_ context.Context, m Mirror) error {
			return m.Shared().Gate.Log.Keep(entry)
		})
	}))
	n.peers.Handle("/seal", cluster.Answer(func(ctx context.Context, _ struct{}) (struct{}, error) {
		return struct{}{}, within(ctx, n.leading(), func(_ context.Context, m Mirror) error { return m.Seal() })
	}))
	n.peers.Handle("/bookmarks",
		cluster.Answer(func(ctx context.Context, asked bookmarksRequest) (marks bookmarks, err error) {
			err = within(ctx, n.active.Get(), func(ctx context.Context, m Mirror) error {
				marks, err = bookmarksOf(ctx, m, asked)
				return err
			})
			return marks, err
		}))
	n.peers.Handle("/trail", cluster.Pour(func(ctx context.Context, id string, out io.Writer) error {
		return within(ctx, n.active.Get(), func(ctx context.Context, m Mirror) error {
			return exportTrail(ctx, m, id, out)
		})
	}))
}

func within(ctx context.Context, o *activeMirror, work func(context.Context, Mirror) error) error {
	if o == nil {
		return source.ErrRoleChanged
	}
	ctx, release, err := o.Hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	return work(ctx, o.Mirror)
}
