package mirror

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/afterimage-db/afterimage/internal/base/connlimit"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlogserver"
	"github.com/afterimage-db/afterimage/internal/web/listener"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/node"
)

// listenForReplicas returns nil if there is no address for them.
func (c Config) listenForReplicas() (net.Listener, error) {
	// A follower reads the files only once it leads, which is too late to find them wrong.
	if _, err := c.ownCertificate(); err != nil {
		return nil, err
	}
	if c.Replication == "" {
		return nil, nil
	}
	replicas, err := net.Listen("tcp", c.Replication)
	if err != nil {
		return nil, fmt.Errorf("listen for replicas: %w; choose another address with --replication", err)
	}
	c.Log.Info("listening for replicas", "address", replicas.Addr())
	return replicas, nil
}

// ownCertificate returns nil unless one has been given for replicas.
func (c Config) ownCertificate() (func() (*tls.Certificate, error), error) {
	if c.ReplicationCert+c.ReplicationKey == "" {
		return nil, nil
	}
	certificate, err := listener.Renewing(c.ReplicationCert, c.ReplicationKey)
	if err != nil {
		return nil, fmt.Errorf("--replication-cert and --replication-key must name a certificate and its key, "+
			"in PEM: %w", err)
	}
	return certificate, nil
}

// openReplication is for a mirror that writes. A follower passes its replicas on to the leader.
func (m *mirror) openReplication() error {
	certificate, err := m.config.ownCertificate()
	if err != nil {
		return err
	}
	if certificate == nil {
		certificate = sync.OnceValues(m.authority.ReplicationCertificate)
	}
	m.replication.Gate, m.replication.Log, m.replication.Certificate = m.shared.Gate, m.shared.Log, certificate
	m.replication.Use = setOf(&m.sources, func(p *parts) *binlogserver.Source { return p.served }).Use
	return nil
}

func (m *mirror) ServeReplica(ctx context.Context, conn net.Conn, host string) {
	m.replication.Serve(ctx, conn, host)
}

// acceptReplicas serves them until ctx ends.
func acceptReplicas(ctx context.Context, replicas net.Listener, serve node.ServeReplica) {
	if replicas == nil {
		return
	}
	connlimit.Accept(ctx, replicas, func(conn net.Conn) {
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String()) // It is TCP's.
		serve(ctx, conn, host)
	})
}

// servedLog returns a source as replicas get it. Its stores have been opened.
func servedLog(in *ingest.Ingest) *binlogserver.Source {
	s := in.Source
	return &binlogserver.Source{
		Name: s.Name, ID: s.Settings.Get().ID, Archive: s.Archive, Queue: s.Queue,
		Promotion: func(epoch uint32) (history, inherited engine.GTIDs) {
			f, _ := s.PromotionOf(epoch)
			return f.History, f.Inherited
		},
		Settings: func(ctx context.Context) (engine.ServerSettings, error) {
			answer, err := in.Link.Request(ctx, wire.Request{Order: &wire.ServerRequest{Portray: true}})
			if err != nil || answer.Condition == nil || answer.Condition.Settings == nil {
				return engine.ServerSettings{}, errors.Join(errors.New("the agent has not read the server"), err)
			}
			return *answer.Condition.Settings, nil
		},
	}
}
