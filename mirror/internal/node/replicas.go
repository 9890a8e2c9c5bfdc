package node

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/cluster"
)

const (
	replicaPath = "/replica"
	// electionPatience is how long a replica's connection waits for a leader. A replica tries again at once when it
	// has lost one, and after a second failure only in a minute.
	electionPatience = 30 * time.Second
)

// ServeReplica takes one connection from a host, and closes it.
type ServeReplica func(ctx context.Context, conn net.Conn, host string)

// serveReplica has the leader serve it, which alone knows at once of a failover or a revoked login.
func (n *Member) serveReplica(ctx context.Context, conn net.Conn, host string) {
	defer conn.Close()
	n.waitingReplicas.Add(conn)
	defer n.waitingReplicas.Remove(conn)
	patient, cancel := context.WithTimeout(ctx, electionPatience)
	defer cancel()
	for ; patient.Err() == nil; retry.Pause(patient, 50*time.Millisecond) {
		served := within(ctx, n.leading(), func(ctx context.Context, m Mirror) error {
			n.waitingReplicas.Remove(conn)
			m.ServeReplica(ctx, conn, host)
			return nil
		})
		if served == nil {
			return
		}
		if leader, _, err := n.node.Leader(patient); err == nil && n.passOn(ctx, conn, host, leader) {
			return
		}
	}
}

// passOn joins a connection to the leader, TLS and all. It returns false, with nothing read, if that has not taken it.
func (n *Member) passOn(ctx context.Context, conn net.Conn, host string, leader cluster.Peer) bool {
	ctx, cancel := n.node.While(ctx, leader)
	defer cancel()
	far, err := cluster.Tunnel(ctx, leader, replicaPath, http.Header{clientHeader: {host}})
	if err != nil {
		return false
	}
	defer far.Close()
	n.waitingReplicas.Remove(conn)
	// Whichever side ends, the closing of both ends the other copy.
	go func() {
		_, _ = io.Copy(far, conn)
		cancel()
	}()
	go func() {
		_, _ = io.Copy(conn, far)
		cancel()
	}()
	<-ctx.Done()
	return true
}

func (n *Member) serveForwardedReplica(w http.ResponseWriter, r *http.Request) {
	// If it does not lead, the other node tries again.
	_ = within(r.Context(), n.leading(), func(ctx context.Context, m Mirror) error {
		conn, err := cluster.AcceptTunnel(w)
		if err == nil {
			m.ServeReplica(ctx, conn, r.Header.Get(clientHeader))
		}
		return err
	})
}
