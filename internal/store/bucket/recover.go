package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/store/object"
)

// silence is how long a mirror that has not said that it stops must have written nothing, to count as lost.
const silence = heartbeat + 2*passEvery

// Recovery brings a data folder back from its copy.
type Recovery struct {
	bucket *Bucket
	// last is the commit that it goes by, and newest the one that the bucket ends with.
	last   *commit
	newest object.Listed
	files  catalog
	// quiet is when the mirror that wrote the copy will have been silent for long enough.
	quiet time.Time
}

// Find reads what the prefix holds now, or what it held at a time by the server's clock. It touches no disk.
func (b *Bucket) Find(ctx context.Context, asOf time.Time) (*Recovery, error) {
	newest, err := b.newest(ctx, false)
	if err != nil {
		return nil, err
	}
	if newest.Key == "" {
		return nil, fmt.Errorf("--recover: %s holds no copy of a mirror; check the prefix in --bucket",
			b.Objects.Address())
	}
	r, chosen := &Recovery{bucket: b, newest: newest}, newest
	if !asOf.IsZero() {
		if chosen, err = b.newestBy(ctx, asOf); err != nil {
			return nil, err
		}
	}
	if r.last, err = b.readCommit(ctx, keys{}.with(b.Key), chosen.Ref); errors.Is(err, errKey) {
		return nil, fmt.Errorf("--recover: %w; pass --data-key with the key that the lost mirror had then", err)
	} else if err != nil {
		return nil, err
	}
	if r.last.Cut.IsZero() {
		return nil, fmt.Errorf("--recover: the first copy to %s was never finished, so no mirror can start from it",
			b.Objects.Address())
	}
	if !r.last.Stopped || chosen != newest {
		r.quiet = time.Now().Add(silence - max(time.Since(newest.Written), 0))
	}
	r.files, err = b.readCatalog(ctx, r.last)
	return r, err
}

// newestBy returns the first version of the last commit that had been written by a time.
func (b *Bucket) newestBy(ctx context.Context, at time.Time) (found object.Listed, _ error) {
	for listed, err := range b.Objects.List(ctx, object.Listing{Folder: commitsFolder}) {
		if err != nil || found.Key != "" && listed.Key != found.Key {
			return found, err
		}
		if commitNumber(listed.Key) > 0 && !listed.Written.After(at) {
			found = listed
		}
	}
	if found.Key == "" {
		return found, fmt.Errorf("--recover-as-of: %s has nothing of %s or before; only --bucket-lock keeps earlier "+
			"states, and only for as long as it lasts", b.Objects.Address(), at.UTC().Format(time.RFC3339))
	}
	return found, nil
}

// Cut returns the moment that the folder comes back as of.
func (r *Recovery) Cut() time.Time { return r.last.Cut }

// AwaitSilence returns an error if the mirror that wrote the copy is still running.
func (r *Recovery) AwaitSilence(ctx context.Context) error {
	for {
		quiet := time.Now().After(r.quiet)
		if err := r.checkUnchanged(ctx); err != nil || quiet {
			return err
		}
		if !retry.Pause(ctx, time.Second) {
			return context.Cause(ctx)
		}
	}
}

func (r *Recovery) checkUnchanged(ctx context.Context) error {
	newest, err := r.bucket.newest(ctx, false)
	if err == nil && newest.Key != r.newest.Key {
		return fmt.Errorf("--recover: a mirror is still writing to %s, and %w; stop that one, and start this one again",
			r.bucket.Objects.Address(), ErrForeign)
	}
	return err
}

// Fill writes the files. Of those that may be only in the bucket, it fetches the newest that fit a cache's size.
func (r *Recovery) Fill(ctx context.Context, cacheSize int64, task *progress.Task) error {
	names := slices.SortedFunc(maps.Keys(r.files), func(a, b string) int {
		return r.files[b].Uploaded.Compare(r.files[a].Uploaded)
	})
	var bytes int64
	for _, g := range r.last.Growing {
		bytes += g.Sum.Size
	}
	fetched := map[string]bool{}
	for _, name := range names {
		if f := r.files[name]; !f.Ahead && (f.Stays || bytes+f.Size <= cacheSize) {
			fetched[name], bytes = true, bytes+f.Size
		}
	}
	task.Begin("fetching files", bytes)
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(2 * uploads)
	for _, name := range names {
		if f := r.files[name]; !f.Ahead {
			group.Go(func() error { return r.fillFinal(running, name, f, fetched[name], task) })
		}
	}
	for name, g := range r.last.Growing {
		group.Go(func() error {
			defer task.Add(g.Sum.Size)
			return r.write(name, func(out io.Writer) (err error) {
				for i := 0; i < len(g.Parts) && err == nil; i++ {
					err = r.bucket.download(running, r.last.Keys, g.Parts[i].Object, out)
				}
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := r.addPieces(ctx); err != nil {
		return err
	}
	return r.checkGrowing()
}

func (r *Recovery) fillFinal(ctx context.Context, name string, f *file, fetch bool, task *progress.Task) error {
	b := r.bucket
	if fetch {
		defer task.Add(f.Size)
		return r.write(name, func(out io.Writer) error { return b.download(ctx, r.last.Keys, f.Object, out) })
	}
	folder := b.Files.PathDir(b.pathOf(name))
	if err := cmp.Or(b.Objects.Confirm(ctx, f.Ref), disk.MakeFolder(b.Files, folder)); err != nil {
		return err
	}
	return b.writeStub(b.pathOf(name), f.Object)
}

func (r *Recovery) write(name string, fill func(io.Writer) error) error {
	files, path := r.bucket.Files, r.bucket.pathOf(name)
	if err := disk.MakeFolder(files, files.PathDir(path)); err != nil {
		return err
	}
	out, err := disk.Create(files, path)
	if err != nil {
		return err
	}
	return errors.Join(fill(io.NewOffsetWriter(out, 0)), out.Sync(), out.Close(),
		disk.SyncFolder(files, files.PathDir(path)))
}

// addPieces goes back through the commits, each of which names the version of the one before it.
func (r *Recovery) addPieces(ctx context.Context) (err error) {
	for c := r.last; err == nil; c, err = r.bucket.readCommit(ctx, r.last.Keys, c.Previous) {
		for _, p := range c.Pieces {
			g, kept := r.last.Growing[p.Name]
			if !kept || p.Edition != g.Edition || p.From < g.inParts().Size || p.From+int64(p.Size) > g.Sum.Size {
				continue
			}
			out, err := r.bucket.Files.OpenReadWrite(r.bucket.pathOf(p.Name), vfs.WriteCategoryUnspecified)
			if err != nil {
				return err
			}
			_, err = out.WriteAt(p.data, p.From)
			if err := errors.Join(err, out.Close()); err != nil {
				return err
			}
		}
		if c.Number <= r.last.Since {
			return nil
		}
	}
	return err
}

// checkGrowing holds each file that was put together against its sum, and makes it durable.
func (r *Recovery) checkGrowing() error {
	for name, g := range r.last.Growing {
		local, err := r.bucket.Files.OpenReadWrite(r.bucket.pathOf(name), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		var sum disk.Sum
		_, err = io.Copy(&sum, io.NewSectionReader(local, 0, g.Sum.Size))
		if err := errors.Join(err, local.Sync(), local.Close()); err != nil {
			return err
		}
		if sum != g.Sum {
			return fmt.Errorf("the pieces of %s in %s do not add up to that file", name, r.bucket.Objects.Address())
		}
	}
	return nil
}

// Claim makes the prefix this folder's. The mirror that wrote it can never write there again.
func (r *Recovery) Claim(ctx context.Context) error {
	b, next := r.bucket, r.last.successor()
	next.Number = commitNumber(r.newest.Key) + 1
	next.Owner, next.Keys, next.Stopped = rand.Text(), next.Keys.with(b.Key), true
	for name, f := range r.files {
		if f.Ahead { // The folder may come to have another file of that name.
			next.Changed[name] = nil
		}
	}
	if err := r.checkUnchanged(ctx); err != nil {
		return err
	}
	if err := b.writeTie(tie{Address: b.Objects.Address(), Owner: next.Owner, Keys: next.Keys}); err != nil {
		return err
	}
	return b.put(ctx, next)
}
