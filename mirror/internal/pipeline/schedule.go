package pipeline

import (
	"context"
	"time"
)

// ScheduleTick is how often the schedules are looked at.
const ScheduleTick = time.Second

// Repeat runs step every second, and at once when a snapshot or an agent may be wanted or there.
func (p *Pipeline) Repeat(ctx context.Context, step func(agentIsThere bool) error) error {
	for p.Source.AwaitBeginning(ctx) && ctx.Err() == nil {
		_, wanted := p.Standbys.wanted.Watch()
		link, linked := p.Link.State.Watch()
		if err := step(link.Agent != nil); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-wanted:
		case <-linked:
		case <-time.After(ScheduleTick):
		}
	}
	return nil
}
