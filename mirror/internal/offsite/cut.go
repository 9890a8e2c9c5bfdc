// Package offsite says what of a data folder goes to a bucket, and readies a folder that has come back from there.
//
// Invariant: a cut has each journal and log as far as one round of seals covers it. So it is a state that a crash
// could have left, and no copy has a byte that may be taken back.
package offsite

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/bucket"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Cutter takes the cuts of a mirror that writes.
type Cutter struct {
	source.Shared
	Sealer    *sealing.Sealer
	Pipelines pipeline.Set
}

// cut is one that is being taken. What lists files is asked before the round of seals, which then covers all of them.
type cut struct {
	Cutter
	bucket.Cut
	sealed seal.Sealed
	// copied has how far it has each source's log.
	copied map[*source.Source]stream.Position
}

// Take returns the folder as it is now.
func (c Cutter) Take(ctx context.Context) (bucket.Cut, error) {
	const tries = 10
	for range tries {
		// A failover's record must not be ahead of what it has done to an archive, nor behind.
		size := c.Control.Size()
		taken, err := c.take(ctx)
		if err != nil || taken.sealed.Size(control.Path(c.Data)) == size {
			return taken.Cut, err
		}
	}
	return bucket.Cut{}, cmp.Or(c.Sealer.Failure.Get(), errors.New("the settings keep changing"))
}

func (c Cutter) take(ctx context.Context) (*cut, error) {
	t := &cut{Cutter: c, copied: map[*source.Source]stream.Position{}}
	afterSealing := []func(){t.listSeries(c.Gate.Log.Series, 0, c.Gate.Log.End(), bucket.Always)}
	for _, settings := range c.Control.State().SortedSources() {
		p, err := c.Pipelines.Find(settings.Name)
		var release func()
		if err == nil {
			_, release, err = p.Source.Use(ctx)
		}
		if err != nil {
			t.Unknown = append(t.Unknown, settings.Folders(c.Data).All)
			continue
		}
		defer release()
		rest, err := t.listSource(p)
		if err != nil {
			return t, err
		}
		afterSealing = append(afterSealing, rest)
	}
	var err error
	if t.sealed, err = c.Sealer.Settle(); err != nil {
		return t, err
	}
	t.Seal, t.Lacks = t.sealed.Newest, c.Sealer.Failure.Get()
	for _, list := range afterSealing {
		list()
	}
	t.addSealed(control.Path(c.Data), nil)
	t.listSeries(c.Sealer.Seals.Series, 0, t.sealed.End, bucket.Spare)
	t.Items = append(t.Items,
		bucket.Item{Path: c.Sealer.Seals.Series.Segment(t.sealed.End.Segment()), Size: t.sealed.End.Offset()})
	t.Copied = func() {
		for s, at := range t.copied {
			s.InBucket.Set(at)
		}
	}
	return t, t.addSecrets()
}

// addSealed adds a file that grows, and reports whether any of it is sealed.
func (t *cut) addSealed(path string, open func() (disk.Content, error)) bool {
	size := t.sealed.Size(path)
	if size > 0 {
		t.Items = append(t.Items, bucket.Item{Path: path, Size: size, Open: open})
	}
	return size > 0
}

// listSeries adds the closed segments of a journal, and returns what adds the rest.
func (t *cut) listSeries(series journal.Series, first int, end journal.Place, keep bucket.Keep) (rest func()) {
	plain := series.Extents(end)
	for number := first; number <= end.Segment()-len(plain); number++ {
		path := series.Segment(number)
		t.Items = append(t.Items, bucket.Item{Path: path, Size: bucket.All, Final: path + frames.Suffix, Keep: keep})
	}
	for _, closed := range plain[:len(plain)-1] {
		t.Items = append(t.Items, bucket.Item{Path: closed.Path, Size: closed.Size})
	}
	return func() {
		for number := end.Segment(); t.addSealed(series.Segment(number), nil); number++ {
		}
	}
}

// addSecrets adds the small files without which no agent, admin or auditor would know the mirror again.
func (t *cut) addSecrets() error {
	for _, name := range []string{wire.AuthorityFile, access.BuiltIn, "seal.key"} {
		path := filepath.Join(t.Data, name)
		content, err := disk.ReadFile(t.Files, path)
		if errors.Is(err, fs.ErrNotExist) { // The key of the seals may be kept elsewhere.
			continue
		}
		if err != nil {
			return err
		}
		t.Items = append(t.Items, bucket.Item{
			Path: path, Size: int64(len(content)), Edition: fmt.Sprintf("%.8x", sha256.Sum256(content)),
			Open: func() (disk.Content, error) { return vfs.NewMemFile(content), nil },
		})
	}
	return nil
}
