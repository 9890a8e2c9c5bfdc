package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/store/object"
	"github.com/afterimage-db/afterimage/internal/store/seal"
)

// ErrForeign means that a prefix holds the copy of another data folder than this one, or of a later state of it.
var ErrForeign = errors.New("two mirrors never write one prefix")

func (b *Bucket) foreign(why string) error {
	return fmt.Errorf("%s %s, and %w; to go on with this one, give --bucket an empty prefix, or to go on with what "+
		"is there, start on an empty --data with --recover", b.Objects.Address(), why, ErrForeign)
}

// CheckUnused is Check for a mirror that has no data yet.
func (b *Bucket) CheckUnused(ctx context.Context) error {
	if err := b.Objects.CheckLock(ctx); err != nil {
		return err
	}
	newest, err := b.newest(ctx, false)
	if err == nil && newest.Key != "" {
		return fmt.Errorf("%s holds the copy of a mirror, and %w; to bring that one back, add --recover, "+
			"or else choose another prefix", b.Objects.Address(), ErrForeign)
	}
	if err != nil {
		return err
	}
	return b.checkEmpty(ctx)
}

// checkEmpty refuses a prefix that has anything, or that lies in one of another mirror's folders.
func (b *Bucket) checkEmpty(ctx context.Context) error {
	address := b.Objects.Address()
	for listed, err := range b.Objects.List(ctx, object.Listing{Page: 1, Current: true}) {
		if err != nil {
			return err
		}
		return fmt.Errorf("%s is not empty, as it has %s, and %w or share one with anything else; "+
			"give --bucket an empty prefix", address, listed.Key, ErrForeign)
	}
	parts := strings.Split(address, "/")
	const firstOfPrefix = 3 // After "s3:", "" and the bucket.
	for i := firstOfPrefix; i < len(parts); i++ {
		if !slices.Contains([]string{commitsFolder, filesFolder, sealsFolder}, parts[i]+"/") {
			continue
		}
		outer, err := b.Objects.At(strings.Join(parts[:i], "/"))
		if err != nil {
			return err
		}
		// The credentials may be for this prefix alone.
		if newest, _ := (&Bucket{Objects: outer}).newest(ctx, true); newest.Key != "" {
			return fmt.Errorf("%s lies within the copy of a mirror, in %s, and %w; give --bucket another prefix",
				address, outer.Address(), ErrForeign)
		}
	}
	return nil
}

// Check changes nothing, and says whether the folder could be copied to the prefix.
func (b *Bucket) Check(ctx context.Context) error {
	_, _, err := b.load(ctx, b.NewCache(ctx))
	return err
}

// load returns the newest commit if it is this folder's, and the tie that the folder should have.
func (b *Bucket) load(ctx context.Context, files vfs.FS) (*commit, tie, error) {
	t, err := readTie(b.Files, b.Folder)
	if err == nil {
		err = b.Objects.CheckLock(ctx)
	}
	if err != nil {
		return nil, t, err
	}
	isNew := t.Address != b.Objects.Address()
	t.Address, t.Keys = b.Objects.Address(), t.Keys.with(b.Key)
	newest, err := b.newest(ctx, false)
	if err == nil && newest.Key == "" && isNew {
		err = b.checkEmpty(ctx)
	}
	if err != nil || newest.Key == "" {
		t.Owner = cmp.Or(t.Owner, rand.Text())
		return &commit{}, t, err
	}
	c, err := b.readCommit(ctx, t.Keys, newest.Ref)
	switch {
	case errors.Is(err, errKey):
		return nil, t, b.foreign("is encrypted with another key")
	case err != nil:
		return nil, t, err
	case t.Owner == "" && c.Cut.IsZero():
		return nil, t, b.foreign("is being filled by another mirror")
	case t.Owner != "" && t.Owner != c.Owner:
		return nil, t, b.foreign("belongs to another mirror, which may have been recovered from it")
	case t.Owner == "":
		t.Owner, t.Keys = c.Owner, c.Keys.with(b.Key)
	}
	return c, t, b.checkContinues(c, files)
}

// checkContinues holds the folder against the copy. The seals are among the files that grow, and vouch for the rest.
func (b *Bucket) checkContinues(c *commit, files vfs.FS) error {
	for _, name := range slices.Sorted(maps.Keys(c.Growing)) {
		g := c.Growing[name]
		if !strings.HasPrefix(name, seal.FileName) {
			continue
		}
		var sum disk.Sum
		local, err := frames.Open(files, b.pathOf(name))
		if err == nil {
			_, err = io.Copy(&sum, io.NewSectionReader(local, 0, g.Sum.Size))
			err = errors.Join(err, local.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if sum != g.Sum {
			return b.foreign("has seals that this data folder lacks, so another mirror has written it, " +
				"or this folder is a backup from before")
		}
	}
	return nil
}
