package bucket

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/base/journal"
)

// StubSuffix ends the name of the few bytes that stand for a file which is only in the bucket.
const StubSuffix = ".in-bucket"

// Cache is the data folder's file system with the files that have left it. It is safe for concurrent use.
type Cache struct {
	vfs.FS
	bucket *Bucket
	// life ends every read from the bucket.
	life   context.Context
	blocks *lru.Cache[blockID, []byte]
	// naming keeps a file from being deleted while it leaves, which would leave its stub behind.
	naming sync.Mutex
	// fetched has the temporary copies that Fetch has made, by path.
	fetched sync.Map
}

// NewCache returns one that reads the bucket until ctx ends.
func (b *Bucket) NewCache(ctx context.Context) *Cache {
	blocks, _ := lru.New[blockID, []byte](cachedBlocks) // It refuses only a size of zero.
	return &Cache{FS: b.Files, bucket: b, life: ctx, blocks: blocks}
}

// Unwrap implements vfs.FS.
func (c *Cache) Unwrap() vfs.FS { return c.FS }

// Truncate implements disk.Truncater.
func (c *Cache) Truncate(path string, size int64) error { return disk.Truncate(c.FS, path, size) }

func (c *Cache) isLocal(path string) bool {
	_, err := c.FS.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// IsAway serves disk.IsAway.
func (c *Cache) IsAway(path string) bool {
	for _, form := range []string{path, path + frames.Suffix} {
		if c.isLocal(form) {
			return false
		}
		if c.isLocal(form + StubSuffix) {
			return true
		}
	}
	return false
}

// stub says where a file is. That may be under an earlier prefix, until it has been copied from there.
type stub struct {
	Object
	Address string `json:"address"`
}

func (b *Bucket) writeStub(path string, o Object) error {
	return journal.Write(b.Files, path+StubSuffix, format, stub{o, b.Objects.Address()})
}

func (c *Cache) stub(path string) (s stub, err error) {
	err = readRecord(c.FS, path+StubSuffix, &s)
	return s, err
}

// standIn returns the stub of a file that is missing, or else the error that the file gave.
func (c *Cache) standIn(path string, missing error) (stub, error) {
	if !errors.Is(missing, fs.ErrNotExist) || !c.isLocal(path+StubSuffix) {
		return stub{}, missing
	}
	return c.stub(path)
}

// Open implements vfs.FS. It asks the bucket nothing.
func (c *Cache) Open(path string, options ...vfs.OpenOption) (vfs.File, error) {
	local, err := c.FS.Open(path, options...)
	if err == nil {
		return local, nil
	}
	o, err := c.standIn(path, err)
	if err != nil {
		return nil, err
	}
	return c.openRemote(path, o), nil
}

// Stat implements vfs.FS.
func (c *Cache) Stat(path string) (vfs.FileInfo, error) {
	info, err := c.FS.Stat(path)
	if err == nil {
		return info, nil
	}
	o, err := c.standIn(path, err)
	if err != nil {
		return nil, err
	}
	return c.infoOf(path, o)
}

func (c *Cache) infoOf(path string, o stub) (vfs.FileInfo, error) {
	info, err := c.FS.Stat(path + StubSuffix)
	return remoteInfo{info, o.Size}, err
}

type remoteInfo struct {
	vfs.FileInfo
	size int64
}

func (i remoteInfo) Name() string { return strings.TrimSuffix(i.FileInfo.Name(), StubSuffix) }
func (i remoteInfo) Size() int64  { return i.size }

// List implements vfs.FS.
func (c *Cache) List(folder string) ([]string, error) {
	names, err := c.FS.List(folder)
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, StubSuffix)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Remove implements vfs.FS. The object goes once no commit names it.
func (c *Cache) Remove(path string) error {
	c.naming.Lock()
	defer c.naming.Unlock()
	if !c.isLocal(path + StubSuffix) {
		return c.FS.Remove(path)
	}
	if err := c.FS.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return c.FS.Remove(path + StubSuffix)
}

// RemoveAll implements vfs.FS.
func (c *Cache) RemoveAll(path string) error {
	c.naming.Lock()
	defer c.naming.Unlock()
	return c.FS.RemoveAll(path)
}

// Rename implements vfs.FS. A folder is renamed to be deleted.
func (c *Cache) Rename(from, to string) error {
	if info, err := c.FS.Stat(from); err == nil && info.IsDir() {
		c.naming.Lock()
		defer c.naming.Unlock()
	}
	return c.FS.Rename(from, to)
}

// evict puts a stub in the place of a file, unless that has been deleted.
func (c *Cache) evict(path string, o Object) error {
	c.naming.Lock()
	defer c.naming.Unlock()
	local := c.isLocal(path)
	if !local && !c.isLocal(path+StubSuffix) {
		return nil
	}
	err := c.bucket.writeStub(path, o)
	if err == nil && local {
		err = c.FS.Remove(path)
	}
	return err
}
