package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/store/object"
)

const (
	// passEvery is how often the files that grow are copied.
	passEvery = 3 * time.Second
	// heartbeat is how long an idle mirror goes without a commit. Commits show a recovery that it is alive.
	heartbeat = 8 * time.Second
	// uploads is how many run at once for one cut.
	uploads = 4
)

// Copier keeps the bucket up with its folder. One lane copies what a mirror needs to start, every few seconds.
// The other copies large files, makes room on the disk, and deletes what the copy no longer needs.
type Copier struct {
	cache *Cache
	*Bucket
	cacheSize int64
	take      func(context.Context) (Cut, error)
	log       *slog.Logger

	status watch.Value[Status]
	// committed is the number of the newest commit, once this process has written one.
	committed watch.Value[int64]
	// passed changes with each cut that has been looked at.
	passed watch.Value[struct{}]
	// anchored is the last seal that has been locked.
	anchored string

	// mu guards the rest. Only the first lane changes last, files and keys, so it reads those without.
	mu sync.Mutex
	// last is nil until the bucket has been read.
	last  *commit
	files catalog
	keys  keys
	owner string
	// staged and stagedParts have been uploaded, and wait for a commit. uploading are the keys on their way there.
	staged      catalog
	stagedParts map[string]growing
	uploading   map[string]bool
	// lost are the keys that the bucket should have, and has not.
	lost map[string]bool
	// finals are the items of the last cut that have their last form, by its name.
	finals []final
	// litter says that a commit has let objects go since the last sweep. swept is for the next commit.
	litter bool
	swept  int64
	// wanted says that the sweep waits for a commit.
	wanted bool
}

// final is an Item in its last form.
type final struct {
	name string
	keep Keep
}

// Status is how far the copy has come.
type Status struct {
	// Copied is the last moment of which the bucket has all but the optional files. Until Known, it is the start.
	Copied time.Time
	Known  bool
	// Waiting is the bytes of the large files that have yet to go there.
	Waiting int64
	Stored  int64
	// Cached is what the files take on the local disk, and CacheSize what they may.
	Cached, CacheSize int64
	// Counted says that Stored and Cached are known, which takes a word from the bucket.
	Counted bool
	// Failure is why the copy does not move on, and Trouble why something else is not being done.
	Failure, Trouble error
}

// NewCopier returns one that asks take for each cut.
func (c *Cache) NewCopier(cacheSize int64, take func(context.Context) (Cut, error), log *slog.Logger) *Copier {
	copier := &Copier{cache: c, Bucket: c.bucket, cacheSize: cacheSize, take: take, log: log, litter: true,
		staged: catalog{}, stagedParts: map[string]growing{}, uploading: map[string]bool{}, lost: map[string]bool{}}
	copier.status.Set(Status{Copied: time.Now(), CacheSize: cacheSize})
	return copier
}

// Status never waits for the bucket.
func (c *Copier) Status() Status { return c.status.Get() }

// Has reports whether a commit has a file in its last form.
func (c *Copier) Has(path string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.files[c.nameOf(path)]
	return f != nil && !c.lost[f.Key]
}

// current reports whether a file's object is there, and as it should be.
func (c *Copier) current(f *file) bool { return f != nil && c.sound(f.Object) }

func (c *Copier) sound(o Object) bool { return !c.lost[o.Key] && o.Encrypted == (len(c.keys) > 0) }

// Run copies until ctx ends.
func (c *Copier) Run(ctx context.Context) {
	var lanes sync.WaitGroup
	defer lanes.Wait()
	lanes.Go(func() { c.keepUp(ctx) })
	for ticks := time.Tick(passEvery); ctx.Err() == nil; {
		err := c.Pass(ctx)
		if errors.Is(err, ErrForeign) { // That will hardly change.
			retry.Pause(ctx, time.Minute)
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
}

// Pass takes a cut, and commits it. It must not be called beside Run.
func (c *Copier) Pass(ctx context.Context) error { return c.report(ctx, c.pass(ctx, false)) }

// Finish is the last Pass of a mirror that stops.
func (c *Copier) Finish(ctx context.Context) error { return c.pass(ctx, true) }

func (c *Copier) report(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	switch failing := c.Status().Failure != nil; {
	case err != nil && !failing:
		c.log.Warn("the bucket is falling behind; will keep trying", "cause", err)
	case err == nil && failing:
		c.log.Info("the bucket has caught up")
	}
	c.status.Update(func(s *Status) { s.Failure = err })
	return err
}

// attach reads the bucket, and ties the folder to it.
func (c *Copier) attach(ctx context.Context) error {
	last, wanted, err := c.load(ctx, c.cache)
	if err != nil {
		return err
	}
	files, err := c.readCatalog(ctx, last)
	if errors.Is(err, object.ErrMissing) { // All is then copied anew.
		files, last.Catalog, err = catalog{}, Object{}, nil
		files.apply(last.Changed)
	}
	if err != nil {
		return err
	}
	// What an object is encrypted with must be on the disk before that object is the only copy of anything.
	stored, _ := readTie(c.Files, c.Folder) // It has just been read.
	if stored.Owner == "" && disk.Upgrading(c.Files) {
		return errors.New("the copy begins once every node is up and upgraded; see `afterimage cluster status`")
	}
	if stored.Address != "" && stored.Address != wanted.Address {
		c.log.Warn("the copy moves to another prefix; keep the old one until nothing is on its way", "from",
			stored.Address, "to", wanted.Address)
	}
	if stored.Address != wanted.Address || len(stored.Keys) != len(wanted.Keys) {
		if err := c.writeTie(wanted); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last, c.files, c.keys, c.owner, c.swept, c.litter = last, files, wanted.Keys, wanted.Owner, last.Swept, true
	clear(c.stagedParts)
	if !last.Cut.IsZero() && !c.Status().Known {
		c.status.Update(func(s *Status) { s.Copied, s.Known = last.Cut, true })
	}
	return nil
}

func (c *Copier) detach() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = nil
}

// hold keeps the sweep from a new key, until release is called. By then its object must be staged, or is given up.
func (c *Copier) hold(name string) (key string, k keys, release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key = newKey(name)
	c.uploading[key] = true
	return key, c.keys, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.uploading, key)
	}
}

// stage uploads a file in its last form.
func (c *Copier) stage(ctx context.Context, f final) error {
	path := c.pathOf(f.name)
	local, err := c.cache.Open(path)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnreadable, err)
	}
	defer local.Close()
	info, err := local.Stat()
	if err != nil {
		return fmt.Errorf("%w: %w", errUnreadable, err)
	}
	key, k, release := c.hold(f.name)
	defer release()
	var sum disk.Sum
	o, err := c.upload(ctx, k, key, io.TeeReader(io.NewSectionReader(local, 0, info.Size()), &sum), info.Size(), false)
	if err != nil {
		return err
	}
	// Damage on one node of a cluster must not take the place of the sound copies.
	if checker, knows := disk.Layer[frames.Checksummer](c.Files); knows && c.cache.isLocal(path) {
		if err := checker.CheckSum(path, sum); err != nil {
			return fmt.Errorf("%w: %w", errUnreadable, err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.staged[f.name] = &file{Object: o, Uploaded: time.Now().UTC(), Stays: f.keep == Always, Ahead: true}
	return nil
}

// uploaded returns a file's object if that is staged or committed, or else nil.
func (c *Copier) uploaded(name string) *file {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range []*file{c.staged[name], c.files[name]} {
		if c.current(f) {
			return f
		}
	}
	return nil
}
