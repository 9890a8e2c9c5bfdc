package bucket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/afterimage-db/afterimage/internal/base/scratch"

	"github.com/afterimage-db/afterimage/internal/base/disk"

	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/store/object"
)

// Fetch serves disk.Fetch.
func (c *Cache) Fetch(ctx context.Context, path string) (release func(), err error) {
	if !c.isLocal(path + StubSuffix) {
		path += frames.Suffix
	}
	o, err := c.stub(path)
	if errors.Is(err, fs.ErrNotExist) { // Retention has dropped it.
		return func() {}, nil
	}
	if err != nil {
		return nil, err
	}
	t, err := readTie(c.FS, c.bucket.Folder)
	if err != nil {
		return nil, err
	}
	from := *c.bucket
	if from.Objects, err = from.Objects.At(o.Address); err != nil {
		return nil, err
	}
	local, err := scratch.NewFile()
	if err != nil {
		return nil, err
	}
	if err := from.download(ctx, t.Keys.with(from.Key), o.Object, local); err != nil {
		return nil, errors.Join(away(err), local.Close())
	}
	c.fetched.Store(path, local)
	return func() {
		c.fetched.CompareAndDelete(path, local)
		_ = local.Close() // It was only a copy.
	}, nil
}

// away marks an error that says nothing of what the bucket holds.
func away(err error) error {
	if errors.Is(err, object.ErrFailed) || errors.Is(err, object.ErrRefused) {
		return fmt.Errorf("%w: %w", disk.ErrAway, err)
	}
	return err
}
