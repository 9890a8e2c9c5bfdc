package source

import (
	"context"
	"slices"

	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/snapshot"
)

func (s *Source) SnapshotBytes() (size int64) {
	for _, info := range s.Snapshots.List() {
		size += info.Bytes
	}
	return size
}

// expectSnapshots holds the store against the journal, so that none goes missing unnoticed.
func (s *Source) expectSnapshots() {
	for _, id := range s.Archive.State().Noted.Snapshots {
		s.Snapshots.Expect(id)
	}
}

func (s *Source) DeleteSnapshot(ctx context.Context, id, who string) error {
	note := archive.Note{Text: who + " deleted the snapshot " + id, DeletedSnapshot: id}
	if err := s.Note(ctx, note); err != nil {
		return err
	}
	return s.Snapshots.Delete(id)
}

// NewestSnapshot returns the last one from which the archive leads to the present.
func (s *Source) NewestSnapshot() (snapshot.Info, bool) {
	state := s.Archive.State()
	for _, info := range slices.Backward(s.Snapshots.List()) {
		if info.Damage == "" && state.Leads(info.Position, state.Received) {
			return info, true
		}
	}
	return snapshot.Info{}, false
}

// IsCopied reports whether the bucket has all of a snapshot that it can get, or there is no bucket.
func (s *Source) IsCopied(info snapshot.Info) bool {
	return s.Copier == nil || info.Damage != "" ||
		!slices.ContainsFunc(s.Snapshots.Paths(info), func(path string) bool { return !s.Copier.Has(path) })
}
