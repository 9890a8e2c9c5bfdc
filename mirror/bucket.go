package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/mysql"
	"github.com/afterimage-db/afterimage/internal/store/bucket"
	"github.com/afterimage-db/afterimage/internal/store/object"
	"github.com/afterimage-db/afterimage/mirror/internal/offsite"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

const (
	// firstLookTimeout is how long a first start waits to hear that a prefix is taken.
	firstLookTimeout = 3 * time.Second
	// lastCopyTimeout is how long a stop waits for the bucket.
	lastCopyTimeout = 5 * time.Second
)

// offsiteStart is what a start has to do about the bucket. It begins before the data folder is changed at all.
type offsiteStart struct {
	config *Config
	bucket *bucket.Bucket
	// recovery is nil unless the folder is to be filled.
	recovery *bucket.Recovery
}

func (c *Config) lookAtBucket(ctx context.Context) (o offsiteStart, err error) {
	o.config = c
	switch {
	case c.Bucket == "" && (c.BucketEndpoint != "" || c.BucketLock != 0 || c.CacheSize != 0 || c.Recover):
		return o, errors.New("--bucket-endpoint, --bucket-lock, --cache-size and --recover need --bucket")
	case !c.Recover && !c.RecoverAsOf.IsZero():
		return o, errors.New("--recover-as-of needs --recover")
	case c.Recover && c.ClusterJoin != "":
		return o, errors.New("--recover is for a cluster's first node; the others get their files from that one")
	case offsite.Recovering(c.Data) && !c.Recover:
		return o, fmt.Errorf("%s has only a part of a recovery; start again with --recover, or empty it", c.Data)
	case c.Bucket == "":
		return o, nil
	}
	c.objects, err = object.Connect(object.Config{Address: c.Bucket, Endpoint: c.BucketEndpoint, Lock: c.BucketLock})
	if err != nil {
		return o, err
	}
	o.bucket = c.bucketOn(vfs.Default)
	names, err := vfs.Default.List(c.Data)
	empty := !slices.ContainsFunc(names, isRecovered) && !cluster.IsMember(c.Data)
	switch {
	case err != nil:
	case c.Recover && (empty || offsite.Recovering(c.Data)):
		err = o.find(ctx)
	case c.Recover && !slices.Contains(names, bucket.TieName):
		err = fmt.Errorf("--recover: %s holds a mirror's data; give --data an empty folder", c.Data)
	case empty && c.ClusterJoin == "":
		err = firstLook(ctx, o.bucket.CheckUnused)
	}
	return o, err
}

// isRecovered reports whether a name at the top of a data folder is one that comes back from a bucket.
func isRecovered(name string) bool { return isStored(name) || name == access.BuiltIn }

func (o *offsiteStart) find(ctx context.Context) (err error) {
	if path := o.config.DataKey; path != "" {
		key, err := crypt.ReadKey(path)
		if err != nil {
			return fmt.Errorf("--recover: %w; name the key that the lost mirror had", err)
		}
		o.bucket.Key = key.Identity()
	}
	if err := o.bucket.Objects.CheckLock(ctx); err != nil {
		return err
	}
	o.recovery, err = o.bucket.Find(ctx, o.config.RecoverAsOf)
	return err
}

// firstLook refuses what no waiting would mend. A bucket that is down or refusing shows in the status.
func firstLook(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, firstLookTimeout)
	defer cancel()
	if err := check(ctx); errors.Is(err, bucket.ErrForeign) || errors.Is(err, object.ErrNoLock) {
		return err
	}
	return nil
}

// finish is given the data folder once that can be read.
func (o offsiteStart) finish(ctx context.Context, files vfs.FS) error {
	c := o.config
	if o.bucket == nil {
		return bucket.CheckWithout(files, c.Data)
	}
	*o.bucket = *c.bucketOn(files)
	if usage, err := files.GetDiskUsage(c.Data); err == nil {
		c.CacheSize = cmp.Or(c.CacheSize, int64(usage.TotalBytes/2))
	}
	if o.recovery != nil {
		return offsite.Recovery{Recovery: o.recovery, Bucket: o.bucket, CacheSize: c.CacheSize,
			Format: mysql.Engine{}.Format(), Stored: isRecovered, Log: c.Log}.Run(ctx)
	}
	address, err := bucket.Address(files, c.Data)
	// A node's files may be behind the bucket, until it has caught up.
	if _, missing := files.Stat(control.Path(c.Data)); err != nil || address == c.objects.Address() || missing != nil ||
		cluster.IsMember(c.Data) {
		return err
	}
	return firstLook(ctx, o.bucket.Check)
}

func (c *Config) bucketOn(files vfs.FS) *bucket.Bucket {
	b := &bucket.Bucket{Objects: c.objects, Files: files, Folder: c.Data}
	if c.key != nil {
		b.Key = c.key.Identity()
	}
	return b
}

// openBucket lets the mirror read the files that are only there.
func (m *mirror) openBucket() error {
	s := &m.shared
	if m.config.objects == nil {
		// A node may learn only from its peers that the cluster has one.
		return bucket.CheckWithout(s.Files, s.Data)
	}
	var life context.Context
	life, m.leaveBucket = context.WithCancel(context.Background())
	s.Bucket = m.config.bucketOn(s.Files)
	cache := s.Bucket.NewCache(life)
	s.Files = cache
	if m.role.Name() != source.Follower {
		s.Copier = cache.NewCopier(m.config.CacheSize, func(ctx context.Context) (bucket.Cut, error) {
			return offsite.Cutter{Shared: m.shared, Sealer: m.sealer, Pipelines: m.Pipelines()}.Take(ctx)
		}, s.Log)
	}
	return nil
}

// keepCopying runs until ctx ends. A single mirror then copies its last changes; in a cluster, the next leader does.
func (m *mirror) keepCopying(ctx context.Context) {
	copier := m.shared.Copier
	if copier == nil {
		return
	}
	copier.Run(ctx)
	if m.role.Name() != source.Single || copier.Status().Failure != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastCopyTimeout)
	defer cancel()
	if err := copier.Finish(ctx); err != nil {
		m.shared.Log.Warn("the bucket lacks the last changes, until the next start", "cause", err)
	}
}
