package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/lag"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
)

// siteCheck is how often the source is asked whether it is still the same server, and still logs.
const siteCheck = 2 * time.Second

const pulseEvery = time.Second

// watchSource checks the site, and keeps the count of resets up to date.
func (s *shipment) watchSource(ctx context.Context) error {
	before := -1
	return every(ctx, siteCheck, func(ctx context.Context) error {
		// A statement is counted before it has any effect, so a count must hold twice.
		resets, counted := s.countResets(ctx)
		steady := counted && resets == before
		before = resets
		if steady && s.memory.resetsSince(resets) != 0 {
			if _, err := s.end(ctx); err == nil {
				return s.memory.noteResets(resets)
			}
		}
		return s.checkSite(ctx)
	})
}

// pulse says nothing if the end cannot be known, which the mirror counts as lag.
func (s *shipment) pulse(ctx context.Context) error {
	if end, err := s.end(ctx); err == nil {
		return s.link.Send(wire.Message{Pulse: &lag.Pulse{End: end, Time: time.Now(), Elapsed: time.Since(s.began)}})
	}
	return nil
}

func (s *shipment) countResets(ctx context.Context) (count int, counted bool) {
	if s.source == nil {
		return 0, false
	}
	count, err := s.source.Resets(ctx)
	return count, err == nil
}

// checkSite fails if reading on would miss changes. A source that is down makes none.
func (s *shipment) checkSite(ctx context.Context) error {
	if s.source == nil {
		return nil
	}
	site, err := s.site(ctx)
	if errors.Is(err, capture.ErrLogOff) {
		return err
	}
	if err == nil && site != s.memory.Site {
		return fmt.Errorf("the server at %s has changed its identity or its log folder", s.source.DSN)
	}
	return nil
}

// end returns where the source's log ends, provided that it is still the log that is being shipped.
func (s *shipment) end(ctx context.Context) (stream.Position, error) {
	shipped := s.tailed.Get()
	end, err := s.log.End(ctx)
	if err != nil {
		return end, err
	}
	end.Epoch = shipped.at.Epoch
	view, err := s.log.View()
	if err == nil && (view.Final || end.Before(shipped.at) || end.Base != shipped.at.Base || replaced(view, shipped)) {
		err = errors.New("the source's log has been reset or replaced")
	}
	if torn := s.heldBack.Get(); torn.size == end && !torn.size.IsZero() {
		end = torn.whole
	}
	return end, err
}

// replaced reports whether the name of the file that is being shipped now means another.
func replaced(view capture.View, shipped tailed) bool {
	file, listed := view.Find(shipped.at)
	if !listed || shipped.info == nil {
		return false
	}
	named, err := os.Stat(file.Path)
	// A copy in the spool takes the place of a purged file.
	_, followed := view.After(shipped.at)
	return err == nil && !os.SameFile(named, shipped.info) && (!followed || !file.Spooled)
}
