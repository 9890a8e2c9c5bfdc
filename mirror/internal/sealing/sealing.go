// Package sealing seals all that a mirror has accepted, about once a second.
package sealing

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// New returns a Sealer that has no sources yet.
func New(seals *seal.Sealer, shared source.Shared) *Sealer {
	return &Sealer{Seals: seals, control: shared.Control, access: shared.Gate.Log, Data: shared.Data,
		volume: shared.Volume,
		sealed: map[*source.Source]stream.Position{}}
}

const (
	sealEvery = 800 * time.Millisecond
)

// Sealer seals the control journal, the access log and every open source.
type Sealer struct {
	mu      sync.Mutex
	Seals   *seal.Sealer
	control *control.Store
	access  *access.Log
	volume  *disk.Volume
	Data    string
	// sealed has the sources, each with a position before whose file all is sealed.
	sealed  map[*source.Source]stream.Position
	Failure watch.Value[error]
	// Compression is that of the mirror's own journals.
	Compression stage.Scheduled
	// unread has the parts of that failure, by the path that each is about. The map is replaced, and never changed.
	unread watch.Value[map[string]error]
}

func (l *Sealer) Add(s *source.Source) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealed[s] = l.Seals.Reached(s.Folders.All)
}

// Remove seals a source for the last time.
func (l *Sealer) Remove(s *source.Source) {
	_ = l.Seal() // The status of the others shows a failure, and the next start makes up for it.
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.sealed, s)
}

// Seal seals all that has been accepted, and that some paths are about to be deleted. A
// file that cannot be read is left out, and shows in the status.
func (l *Sealer) Seal(dropped ...string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.round(dropped)
}

// Settle is Seal, and returns how far each file is sealed by just that round, and by changes of the control journal.
func (l *Sealer) Settle() (seal.Sealed, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.round(nil)
	return l.Seals.Sealed(), err
}

func (l *Sealer) round(dropped []string) error {
	unlisted := map[string]error{}
	batch := seal.Batch{Dropped: dropped, Reached: map[string]stream.Position{}, Extents: append(
		l.access.Series.Extents(l.access.End()), disk.Extent{Path: control.Path(l.Data), Size: l.control.Size()})}
	reached := map[*source.Source]stream.Position{}
	for s, from := range l.sealed {
		batch.Reached[s.Folders.All], reached[s] = from, s.Progress().Committed
		more, err := s.Archive.Extents(from, reached[s])
		batch.Extents = slices.Concat(batch.Extents, more, s.Facts.Series.Extents(s.Facts.End()))
		if err != nil {
			unlisted[s.Folders.Archive] = err
		}
	}
	unread, err := l.Seals.Round(batch)
	maps.Copy(unread, unlisted)
	if err != nil {
		unread[l.Data] = err
	}
	l.unread.Set(unread)
	l.Failure.Set(firstOf(unread, func(string) bool { return true }))
	for s, at := range reached {
		if l.FailureOf(s) == nil {
			l.sealed[s] = at
		}
	}
	return err
}

// FailureOf leaves out what is wrong with other sources.
func (l *Sealer) FailureOf(s *source.Source) error { return firstOf(l.unread.Get(), s.Concerns) }

func firstOf(failures map[string]error, wanted func(path string) bool) error {
	for _, path := range slices.Sorted(maps.Keys(failures)) {
		if wanted(path) {
			return failures[path]
		}
	}
	return nil
}

// SealControl seals a change before it is acknowledged, so that no damage can undo it unnoticed. It waits for no
// source.
func (l *Sealer) SealControl(size int64) {
	// The change holds without it. The next round tries again, and the status shows its failure.
	_, _ = l.Seals.Round(seal.Batch{Extents: []disk.Extent{{Path: control.Path(l.Data), Size: size}}})
}

func (l *Sealer) Run(ctx context.Context) {
	for ticks := time.Tick(sealEvery); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-ticks:
			_ = l.Seal() // The status shows a failure.
		}
	}
}
