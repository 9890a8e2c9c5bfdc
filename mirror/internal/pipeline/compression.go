package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// Compression compresses the closed files of a source's archive.
type Compression struct {
	source    *source.Source
	standbys  *Standbys
	recorder  *Recorder
	sealer    *sealing.Sealer
	stage     stage.Stage
	Scheduled stage.Scheduled
	// Facts is the upkeep of their closed segments.
	Facts stage.Scheduled
}

// retryCompression is how long a failure holds compression off.
const retryCompression = 10 * time.Second

// compressDue compresses each closed file once the trail has it.
func (c *Compression) compressDue(ctx context.Context) error {
	proceed := func() error {
		if c.source.Volume.Spare() < 0 {
			return errors.New("the disk is nearly full")
		}
		return context.Cause(ctx)
	}
	c.Scheduled.DoIfDue(time.Time{}, retryCompression, func() (failure error) {
		due := slices.DeleteFunc(c.source.Archive.State().Unsettled(), func(file archive.File) bool {
			return !c.mayCompress(file)
		})
		if len(due) == 0 || c.source.Volume.Spare() < 0 {
			return nil
		}
		if err := c.prepare(); err != nil {
			return fmt.Errorf("cannot compress the archive: %w", err)
		}
		for _, file := range due {
			if file.Compressed == 0 && file.End.Offset > c.source.Volume.Spare() {
				continue // For a while it would be there twice.
			}
			if err := c.source.Archive.Compress(file, proceed); proceed() != nil {
				break
			} else if err != nil && failure == nil {
				failure = fmt.Errorf("cannot compress %s: %w", file.End.FileName(), err)
			}
		}
		return failure
	})
	c.Facts.DoIfDue(time.Time{}, retryCompression, func() error { return c.tidyFacts(ctx) })
	return nil
}

// tidyFacts drops those about log that is gone, and compresses the rest. One goroutine does both, so they never meet.
func (c *Compression) tidyFacts(ctx context.Context) error {
	facts := c.source.Facts
	if err := facts.Trim(func(path string) error { return c.sealer.Seal(path) }); err != nil {
		return err
	}
	return errors.Join(facts.Prune(), c.sealer.Compress(ctx, facts.Series, facts.End()))
}

// prepare seals the files as they came, and sees to it that a power cut makes no store read them again.
func (c *Compression) prepare() error {
	if err := c.sealer.Seal(); err != nil {
		return err
	}
	if err := c.source.Queue.Sync(); err != nil || c.recorder.Stage.Failure.Get() != nil {
		return err
	}
	return c.source.Trail.Sync()
}

// mayCompress leaves the processor to a trail or a standby that is catching up.
func (c *Compression) mayCompress(file archive.File) bool {
	passed := func(at stream.Position) bool { return !at.Before(file.End) || !at.Before(c.source.Progress().Last) }
	catchesUp := func(s *Standby) bool {
		status := s.Status.Get()
		return !passed(status.Applied) && status.State == applier.Applying && s.Settings().Delay == 0
	}
	return (passed(c.recorder.Status.Get().Audited) || c.recorder.Stage.Failure.Get() != nil) &&
		!slices.ContainsFunc(c.standbys.List(), catchesUp)
}
