package mirror

import (
	"context"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/stall"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/web/listener"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/node"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// runSingle serves as a mirror that belongs to no cluster.
func runSingle(ctx context.Context, config Config, volume *disk.Volume) error {
	m, err := host{config, volume}.openSingle()
	if err != nil {
		return err
	}
	defer m.Close()
	agents, web, err := m.config.listen()
	if err != nil {
		return err
	}
	replicas, err := config.listenForReplicas()
	if err != nil {
		return errors.Join(err, agents.Close(), web.Close())
	}
	group, ctx := errgroup.WithContext(ctx)
	handler, wait := m.Start(ctx)
	defer wait()
	config.Log.Info("ready", "agents", agents.Addr(), "http", web.Addr(), "sources", len(m.Pipelines().All()))
	group.Go(func() error { return ingest.Accept(ctx, agents, m, config.Log) })
	group.Go(func() error {
		acceptReplicas(ctx, replicas, m.ServeReplica)
		return nil
	})
	// The server does not wait for its handlers, and none may write after the last seal.
	var requests stage.Lifetime
	requests.Begin(context.Background())
	defer requests.Finish(errors.New("the mirror is stopping"))
	handler = stall.Watch(requests.During(handler))
	group.Go(func() error { return config.web().Serve(ctx, web, func() error { return nil }, handler) })
	return group.Wait()
}

// runNode serves as a member of a cluster.
func runNode(ctx context.Context, c Config, volume *disk.Volume) error {
	agents, web, err := c.listen()
	if err != nil {
		return err
	}
	defer agents.Close()
	defer web.Close()
	replicas, err := c.listenForReplicas()
	if err != nil {
		return err
	}
	if replicas != nil {
		defer replicas.Close()
	}
	return node.Run(ctx, node.Config{
		AcceptReplicas: func(ctx context.Context, serve node.ServeReplica) { acceptReplicas(ctx, replicas, serve) },
		Node:           c.Node, Raft: c.Raft, RaftAdvertise: c.RaftAdvertise,
		ClusterJoin: c.ClusterJoin, ClusterToken: c.ClusterToken, ClusterCACert: c.ClusterCACert,
		Data: c.Data, SealKey: c.SealKey, HasHook: c.FailoverHook != "", Web: c.web(),
		Volume: volume, Files: source.DataFiles(volume, c.Data), Host: host{c, volume}, Guard: dbconn.AsLeader,
		Ring: c.ring, DataKey: c.publicKey(), Log: c.Log,
	}, agents, web)
}

// listen sets Listen to the address that it has got.
func (c *Config) listen() (agents, web net.Listener, err error) {
	if agents, err = net.Listen("tcp", c.Listen); err != nil {
		return nil, nil, fmt.Errorf("listen for agents: %w; choose another address with --listen", err)
	}
	c.Listen = agents.Addr().String()
	if web, err = c.web().Listen(); err != nil {
		return nil, nil, errors.Join(err, agents.Close())
	}
	return agents, web, nil
}

func (c *Config) web() listener.Config {
	return listener.Config{Address: c.HTTP, Cert: c.HTTPCert, Key: c.HTTPKey, BehindProxy: c.BehindProxy, Log: c.Log}
}
