package pipeline

import (
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// WindowTimeout bounds the wait for the archive to reach the end of a window.
const WindowTimeout = time.Minute

// Retention drops a source's old log and snapshots.
type Retention struct {
	source    *source.Source
	standbys  *Standbys
	recorder  *Recorder
	sealer    *sealing.Sealer
	Scheduled stage.Scheduled
	peers     Peers
}

// open gives the queue a cursor for each reader of the log that keeps its own position.
func (r *Retention) open() {
	s := r.source
	s.Queue.Track("trail", func() stream.Position { return Needs(r.recorder.Status.Get().Bookmark, s.Control.State()) })
	s.Queue.Track("windows", func() stream.Position {
		at := s.Archive.State().Received
		for _, window := range s.Control.State().Windows {
			// One that has just been closed is about to be read.
			unread := window.To.IsZero() || time.Since(window.Closed) < WindowTimeout
			if window.Source == s.Name && unread && window.From.Before(at) {
				at = window.From
			}
		}
		return at
	})
	if s.Copier != nil {
		s.Queue.Track("bucket", s.InBucket.Get)
	}
	s.Queue.Track("snapshots", func() stream.Position {
		if list := s.Snapshots.List(); len(list) > 0 {
			return list[0].Position
		}
		return s.Archive.State().Received
	})
}

// Drop drops the oldest snapshots and log files, for as long as they are past the age or the whole is
// over the size. It keeps the newest snapshot, and all that a kept one, a standby or the trail needs.
func (r *Retention) Drop(age time.Duration, size int64) error {
	if age == 0 && size == 0 || !r.source.RetentionLock.TryLock() {
		return nil
	}
	defer r.source.RetentionLock.Unlock()
	// A standby that has yet to be reached may need anything.
	if slices.ContainsFunc(r.standbys.List(), func(s *Standby) bool { return s.State() != Following }) {
		return nil
	}
	expired := func(t time.Time) bool { return age > 0 && time.Since(t) > age }
	for {
		over := int64(0)
		if size > 0 {
			over = r.source.Archive.State().Stored() + r.source.SnapshotBytes() - size
		}
		if trimmed, err := r.trimArchive(expired, over); err != nil {
			return fmt.Errorf("retention failed: %w", err)
		} else if trimmed {
			continue
		}
		// By age, one goes only when the next covers all of that time.
		list := r.source.Snapshots.List()
		newest, has := r.source.NewestSnapshot()
		if len(list) < 2 || list[0].ID == newest.ID || over <= 0 && !expired(list[1].Stored) {
			return nil
		}
		if !r.source.IsCopied(list[0]) || has && !r.source.IsCopied(newest) {
			return nil
		}
		// The last sound one must not go in favour of one that has rotted.
		if has {
			if err := r.source.Snapshots.Check(r.source.Life, newest); err != nil {
				return fmt.Errorf("retention keeps the older snapshots, since %w", err)
			}
		}
		if err := r.source.DeleteSnapshot(r.source.Life, list[0].ID, "retention"); err != nil {
			return fmt.Errorf("retention failed: %w", err)
		}
	}
}

func (r *Retention) trimArchive(expired func(time.Time) bool, over int64) (bool, error) {
	state := r.source.Archive.State()
	files := state.Closed
	needed, err := r.source.Queue.Needed(r.source.Queue.Oldest())
	count := 0
	for ; err == nil && count < len(files) && files[count].End.Before(needed.At(0)); count++ {
		var closed time.Time
		if files[count].End.Offset > 0 {
			closed, err = r.source.Archive.ReadAt(files[count].End)
		}
		if over <= 0 && !expired(closed) {
			break
		}
		over -= files[count].Stored()
	}
	// A queue that is rebuilt must find the start of each XA transaction that is kept.
	var kept stream.Position
	for ; err == nil && count > 0; count-- {
		kept = state.Received.At(0)
		if count < len(files) {
			kept = files[count].End.At(0)
		}
		needed, err = r.source.Queue.Needed(kept)
		if !needed.Before(kept) {
			break
		}
	}
	if err != nil || count == 0 {
		return false, err
	}
	last, err := r.source.Queue.LastBy(kept)
	if err != nil || !r.peers.RecordedByMajority(last.End()) {
		return false, err
	}
	return true, r.trimBefore(kept, last.End())
}

func (r *Retention) trimBefore(before, last stream.Position) error {
	defer r.source.Volume.Favor(r.source.Folders.All)() // This is what makes room.
	trim, reader := archive.Trim{Before: before, Last: last}, r.source.Events()
	defer reader.Close()
	err := r.source.Queue.EachDDL(r.source.Archive.State().Trimmed.Before, before, reader.DDL,
		func(_ stream.Transaction, statements []engine.Statement) error {
			for _, statement := range statements {
				if statement.Restart || r.source.Engine.DefinesTables(statement) {
					trim.Definitions = append(trim.Definitions, statement)
				}
			}
			return nil
		})
	// What a crash took from these could no longer be found again.
	if err != nil {
		return err
	}
	if err := r.source.Queue.Sync(); err != nil {
		return err
	}
	if err := r.source.Trail.Sync(); err != nil {
		return err
	}
	if err := r.source.Note(r.source.Life, archive.Note{
		Text: "retention dropped the archive's files before " + before.FileName(),
	}); err != nil {
		return err
	}
	if err := r.sealer.Seal(r.source.Archive.PathsBefore(before)...); err != nil {
		return err
	}
	if err := r.source.Archive.Apply(archive.Command{Trim: &trim}); err != nil {
		return err
	}
	return r.source.Queue.Trim(before)
}
