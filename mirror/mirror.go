// Package mirror accepts agents, and runs one pipeline for each source: archive, queue, standby and trail.
// It only wires the parts together, and gives them what they need to know of MySQL.
//
// Invariant: sources share nothing but the process, so none of them waits for another.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control/sso"
	"github.com/afterimage-db/afterimage/internal/store/object"
)

// Config says where a mirror keeps its data, and where it listens.
type Config struct {
	// Data is a folder for this mirror alone. The first start writes admin.token there.
	Data string
	// DataKey is the file of a key with which Data is encrypted. The first start makes it, and converts a plain folder.
	// OldDataKey is the file of the key that it replaces.
	DataKey, OldDataKey string
	// Listen is the address for agents. It defaults to 127.0.0.1:7070.
	Listen string
	// HTTP is the address of the console and the API. It defaults to 127.0.0.1:7080. One off loopback needs TLS, or
	// BehindProxy.
	HTTP string
	// HTTPCert and HTTPKey are PEM files, with which HTTP is served over TLS. They are read again when they change.
	HTTPCert, HTTPKey string
	// BehindProxy says that clients reach HTTP only through a proxy that ends TLS and sets X-Forwarded-For.
	BehindProxy bool
	// SSO lets people sign in to the console through an OpenID Connect provider.
	SSO SSO
	// Replication is the address at which replicas get the archives. Without one, none is opened.
	Replication string
	// ReplicationCert and ReplicationKey are PEM files, as for HTTP. Without them, replicas see a self-signed one.
	ReplicationCert, ReplicationKey string
	// SealKey is the file of the key that signs seals. The first start makes it. It defaults to seal.key in Data.
	SealKey string
	// Bucket is s3://BUCKET/PREFIX, where a copy of all is kept, with the usual AWS_* credentials.
	// BucketEndpoint is the URL of its server, and BucketLock how long nobody can delete what has gone there.
	Bucket, BucketEndpoint string
	BucketLock             time.Duration
	// CacheSize is the bytes of log, snapshots and journals that stay on the disk too. It defaults to half of that.
	CacheSize int64
	// Recover fills an empty Data from the Bucket, as that is now or, under a lock, as it was at RecoverAsOf.
	Recover     bool
	RecoverAsOf time.Time
	// ApplyConnections is how many batches may be written to a standby at once. It defaults to 8.
	ApplyConnections int
	// FailoverHook is a program that is run once a standby has become a primary, to move the traffic.
	FailoverHook string
	// Node makes the mirror a member of a cluster, under that name. Raft is its address for the other nodes, and
	// RaftAdvertise the one at which they reach that, if it is another.
	Node, Raft, RaftAdvertise string
	// ClusterJoin is the HTTP address of a node, and ClusterToken an admin's token. They matter at a node's first start
	// only, which without them founds a cluster. ClusterCACert is a PEM file of the authorities to trust for that
	// address.
	ClusterJoin, ClusterToken, ClusterCACert string
	// Log defaults to slog.Default().
	Log *slog.Logger

	// key and ring are nil without a DataKey.
	key  *crypt.Key
	ring *crypt.Ring
	// objects is nil without a Bucket.
	objects *object.Store
	// provider is nil without SSO.
	provider *sso.Provider
}

// DefaultApplyConnections is that of Config.ApplyConnections.
const DefaultApplyConnections = 8

const mostApplyConnections = 64

// CheckApplyConnections is for a number that someone has given, where 0 does not stand for the default.
func CheckApplyConnections(number int) error {
	if number < 1 || number > mostApplyConnections {
		return fmt.Errorf("--apply-connections is %d; give a number from 1 to %d", number, mostApplyConnections)
	}
	return nil
}

// SSO has the settings of single sign-on.
type SSO = sso.Config

// Run serves until ctx ends, lets work in flight finish, and returns nil.
func Run(ctx context.Context, config Config) error {
	if config.Data == "" {
		return errors.New("a mirror needs a data folder")
	}
	config.Listen, config.HTTP = cmp.Or(config.Listen, "127.0.0.1:7070"), cmp.Or(config.HTTP, "127.0.0.1:7080")
	config.Log, config.SealKey = cmp.Or(config.Log, slog.Default()), cmp.Or(config.SealKey,
		filepath.Join(config.Data, "seal.key"))
	config.ApplyConnections = cmp.Or(config.ApplyConnections, DefaultApplyConnections)
	if err := CheckApplyConnections(config.ApplyConnections); err != nil {
		return err
	}
	if config.FailoverHook != "" {
		if _, err := exec.LookPath(config.FailoverHook); err != nil {
			return fmt.Errorf("--failover-hook: %w; name one program, with no arguments", err)
		}
	}
	switch {
	case (config.Node == "") != (config.Raft == "") || config.Node == "" && config.ClusterJoin != "":
		return errors.New("a cluster's node needs both a name and an address for the other nodes")
	case config.Node == "" && cluster.IsMember(config.Data):
		return fmt.Errorf("%s is the data folder of a cluster's node; pass its --node and --raft. "+
			"If the other nodes are lost for good, "+
			"delete %s to go on as a single mirror", config.Data, cluster.FolderIn(config.Data))
	}
	var err error
	if config.provider, err = sso.NewProvider(config.SSO); err != nil {
		return err
	}
	lock, err := disk.Lock(vfs.Default, config.Data, "mirror")
	if err != nil {
		return err
	}
	files, err := config.prepare(ctx)
	if err != nil && ctx.Err() != nil { // The next start goes on with the conversion, or the recovery.
		return lock.Close()
	}
	if err != nil {
		return errors.Join(err, lock.Close())
	}
	scratch.Sweep()
	run, volume, ended := runSingle, disk.NewVolumeOn(files, config.Data, config.Log), make(chan error, 1)
	if config.Node != "" {
		run = runNode
	}
	stopKeeping := volume.KeepReserve()
	go func() {
		err := run(ctx, config, volume)
		stopKeeping()
		ended <- errors.Join(err, lock.Close())
	}()
	for stopping, recheck := ctx.Done(), (<-chan time.Time)(nil); ; {
		select {
		case err := <-ended:
			return err
		case <-stopping:
			stopping, recheck = nil, time.Tick(3*time.Second)
		case <-recheck:
			if volume.Waiting() {
				return errors.New("the disk is full, so the mirror stops as in a crash; " +
					"nothing that it has acknowledged is lost")
			}
		}
	}
}

// prepare returns the disk as the mirror must see it, once the data folder is as the settings want it.
func (c *Config) prepare(ctx context.Context) (vfs.FS, error) {
	offsite, err := c.lookAtBucket(ctx)
	if err != nil {
		return nil, err
	}
	files, err := c.unlock(ctx)
	if err != nil {
		return nil, err
	}
	return files, offsite.finish(ctx, files)
}
