package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/audit/attribution"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
	"github.com/afterimage-db/afterimage/snapshot"
)

// OpenStores opens them all. On a follower, they only read what the leader writes.
func (s *Source) OpenStores() (err error) {
	// Each node of a cluster has its own.
	checkpoint := archive.Checkpoint{
		Files: s.Volume.Files(func(string) disk.Share { return disk.NoShare }), Path: s.Folders.Checkpoint,
	}
	follows, openArchive := s.Role.Name() == Follower, checkpoint.Open
	if follows {
		openArchive = checkpoint.OpenToRead
	}
	if s.Archive, err = openArchive(s.Files, s.Folders.Archive, s.Engine.Format()); err != nil {
		return err
	}
	if s.Queue, err = queue.Open(s.Volume.Stores, s.Folders.Queue, s.Archive, s.Log); err != nil {
		s.OwnErr = err
		return err
	}
	context.AfterFunc(s.Life, s.Queue.Interrupt)
	s.Facts, err = attribution.Open(attribution.Config{
		Files: s.Files, Facts: s.Folders.Facts, IndexFiles: s.Volume.Stores, Index: s.Folders.FactsIndex,
		ReadOnly: follows, Archive: s.Archive, Queue: s.Queue, Log: s.Log,
	})
	if err != nil {
		return err
	}
	s.Trail, s.OwnErr = s.openTrail()
	if s.OwnErr != nil || follows {
		return s.OwnErr
	}
	if s.Snapshots, err = snapshot.Open(s.Files, s.Folders.Snapshots); err != nil {
		return err
	}
	if s.Role.Name() == Single { // A node's manifest does this, and a peer makes up for the loss.
		s.expectSnapshots()
	}
	return nil
}

func (s *Source) openTrail() (*trail.Trail, error) {
	trimmed := func() stream.Position { return s.Archive.State().Trimmed.Last }
	return trail.Open(trail.Config{Files: s.Volume.Stores, Folder: s.Folders.Trail, Source: s.Name, Log: s.Log,
		Irreplaceable: func() bool { return !trimmed().IsZero() },
		CheckBookmark: func(stored []byte) error {
			b, err := recorder.ParseBookmark(stored)
			if err == nil && b.Audited.Before(trimmed()) { // Retention makes the trail durable first.
				return fmt.Errorf("its manifest is unreadable before %s", trimmed())
			}
			return err
		}})
}

// CloseStores closes those that are open.
func (s *Source) CloseStores() (err error) {
	if s.Trail != nil {
		err = s.Trail.Close()
	}
	if s.Facts != nil {
		err = errors.Join(err, s.Facts.Close())
	}
	if s.Queue != nil {
		err = errors.Join(err, s.Queue.Close())
	}
	if s.Archive != nil {
		err = errors.Join(err, s.Archive.Close())
	}
	return err
}
