package agent

import (
	"context"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/globals"
)

// settingsTimeout bounds how long a source that hangs can hold up its last bytes.
const settingsTimeout = 5 * time.Second

// settingsReport is what one link has told the mirror of the source's unlogged settings.
type settingsReport struct {
	mu     sync.Mutex
	reader globals.Reader
	sent   engine.Globals
	// heldAt is where the log ended before they were last found unchanged.
	heldAt stream.Position
}

// reportSettings sends the settings if they are news. The log must have reached end already.
// A source that does not answer is no error, since its last bytes must still ship.
func (s *shipment) reportSettings(ctx context.Context, end stream.Position) error {
	if s.source == nil {
		return nil
	}
	report := &s.settings
	report.mu.Lock()
	defer report.mu.Unlock()
	now, err := s.source.Settings(ctx, &report.reader)
	if err != nil {
		s.Log.Debug("cannot read the source's settings", "cause", err)
		return nil
	}
	now.From = report.heldAt
	if report.heldAt.Before(end) {
		report.heldAt = end
	}
	if now.Same(report.sent) {
		return nil
	}
	report.sent = now
	return s.link.Send(wire.Message{Settings: &now})
}

// checkSettings is reportSettings as of now.
func (s *shipment) checkSettings(ctx context.Context) error {
	if s.source == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, settingsTimeout)
	defer cancel()
	end, err := s.endSoon(ctx)
	if err != nil {
		end = stream.Position{}
	}
	return s.reportSettings(ctx, end)
}
