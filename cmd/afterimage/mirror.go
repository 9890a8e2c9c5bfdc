package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/when"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/mirror"
)

func newMirrorCommand() *cobra.Command {
	var config mirror.Config
	var logger func() (*slog.Logger, error)
	command := action("mirror", "Run the mirror: archive each source's log, keep its standby, record its trail",
		func(ctx context.Context, _ []string) (err error) {
			if config.Log, err = logger(); err != nil {
				return err
			}
			return mirror.Run(ctx, config)
		})
	logger = logFlags(command)
	command.PreRunE = func(*cobra.Command, []string) error {
		if err := mirror.CheckApplyConnections(config.ApplyConnections); err != nil {
			return usageError(err)
		}
		switch {
		case config.ClusterJoin+config.ClusterToken != "":
			return required(command, "data", "node", "raft", "cluster-join", "cluster-token")
		case config.Node+config.Raft+config.RaftAdvertise != "":
			return required(command, "data", "node", "raft")
		}
		return required(command, "data")
	}
	flags := command.Flags()
	flags.StringVar(&config.Data, "data", "",
		"`folder` for archives, trails and settings; the first start writes admin.token there")
	flags.StringVar(&config.DataKey, "data-key", "",
		"`file` of a key, outside --data, that encrypts all that is stored; the first start makes it")
	flags.StringVar(&config.OldDataKey, "old-data-key", "", "`file` of the key that --data-key replaces")
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:7070", "`address` for agents")
	flags.StringVar(&config.HTTP, "http", "127.0.0.1:7080",
		"`address` for the console and the API; one off loopback needs --http-cert or --behind-proxy")
	flags.StringVar(&config.HTTPCert, "http-cert", "", "PEM `file` of the certificate with which to serve HTTPS")
	flags.StringVar(&config.HTTPKey, "http-key", "", "PEM `file` of its key")
	flags.BoolVar(&config.BehindProxy, "behind-proxy", false,
		"allow plain HTTP off loopback, as only a proxy that ends TLS can reach it, and trust X-Forwarded-For")
	ssoFlags(command, &config.SSO)
	flags.StringVar(&config.Replication, "replication", "",
		"`address` at which native replicas and other readers get the archives, over TLS")
	flags.StringVar(&config.ReplicationCert, "replication-cert", "",
		"PEM `file` of the certificate to show them (default: a self-signed one)")
	flags.StringVar(&config.ReplicationKey, "replication-key", "", "PEM `file` of its key")
	flags.StringVar(&config.SealKey, "seal-key", "",
		"`file` of the key that signs seals, made at the first start (default: seal.key in --data)")
	bucketFlags(flags, &config.Bucket, &config.BucketEndpoint,
		"keep a copy of all at this `s3://BUCKET/PREFIX`, with the usual AWS_* credentials")
	flags.Var((*ageFlag)(&config.BucketLock), "bucket-lock",
		"lock each object there for this long, such as 7y, so that nobody can delete or change it")
	flags.Var((*sizeFlag)(&config.CacheSize), "cache-size",
		"how much log and how many snapshots stay on this disk too, such as 200GB (default: half of the disk)")
	flags.BoolVar(&config.Recover, "recover", false, "fill an empty --data from the bucket, in place of a lost mirror")
	flags.Func("recover-as-of", "recover what a locked bucket held at this `time`, in UTC, and not what it holds now",
		func(text string) (err error) {
			config.RecoverAsOf, err = when.Parse(text, time.Now())
			return err
		})
	flags.IntVar(&config.ApplyConnections, "apply-connections", mirror.DefaultApplyConnections,
		"`number` of batches that may be written to a standby at once")
	flags.StringVar(&config.FailoverHook, "failover-hook", "",
		"`program` to run once a standby has become a primary, to move the traffic")
	flags.StringVar(&config.Node, "node", "",
		"`name` of this mirror in a cluster; with no --cluster-join, it is the first node")
	flags.StringVar(&config.Raft, "raft", "", "`address` for the cluster's other nodes")
	flags.StringVar(&config.RaftAdvertise, "raft-advertise", "",
		"`address` at which they reach that one, if it is another")
	flags.StringVar(&config.ClusterJoin, "cluster-join", "",
		"HTTP `address` of a node of the cluster to join; used at the first start only")
	secretFlag(command, &config.ClusterToken, "cluster-token", "an admin's API `token` there")
	flags.StringVar(&config.ClusterCACert, "cluster-ca-cert", "",
		"PEM `file` of the authority behind that node's HTTPS certificate, if the system does not know it")
	return command
}
