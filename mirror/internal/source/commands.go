package source

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// Commands puts the operators' commands on one source in order.
type Commands struct {
	// Stuck is why the step of a failover has to be tried again, which keeps commands out.
	Stuck watch.Value[error]

	source *Source
	// turn is held for all of a command, which may be waiting for the standby.
	turn *semaphore.Weighted
	// storing is held only to write the settings, so a new join token waits for no other command.
	storing sync.Mutex
}

// InTurn runs a command alone. Of a failover and a removal, the one that comes second is refused here.
func (c *Commands) InTurn(ctx context.Context, command func() error) error {
	if c.turn.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer c.turn.Release(1)
	if err := context.Cause(c.source.Life); err != nil {
		return err
	}
	if err := c.checkSettled(); err != nil {
		return err
	}
	if err := c.source.CheckShown(ctx); err != nil {
		return err
	}
	return command()
}

// UpdateSettings changes the settings as they are at that moment, on the record.
func (c *Commands) UpdateSettings(ctx context.Context, update func(*control.Source)) error {
	c.storing.Lock()
	defer c.storing.Unlock()
	before := c.source.Settings.Get()
	settings := before
	update(&settings)
	for _, standby := range settings.AllStandbys() {
		if c.source.addressOf(standby.DSN) != c.source.addressOf(before.Standby(standby.Name).DSN) {
			standby.Named = time.Now().UTC()
			settings.SetStandby(standby)
		}
	}
	err := c.source.Control.Apply(control.Command{Time: time.Now().UTC(), By: access.Of(ctx).Actor(), Set: &settings,
		Note: "the source was changed" + c.source.DescribeChanges(before, settings)})
	if err != nil {
		return err
	}
	c.source.takeSettings(settings)
	return nil
}

// checkSettled refuses to change a source under a failover, unless that is only waiting to give the source back.
func (c *Commands) checkSettled() error {
	if f := c.source.Failover(); f.Running() && !f.At(control.StepRollBack) {
		return refusal.Conflict.Errorf("%s; wait for it to end", DescribeFailover(f, c.Stuck.Get()))
	}
	return nil
}

// StoreSettings leaves the join token as it is, since that may have been replaced meanwhile.
func (c *Commands) StoreSettings(ctx context.Context, settings control.Source) error {
	return c.UpdateSettings(ctx, func(stored *control.Source) {
		settings.SecretHash = stored.SecretHash
		*stored = settings
	})
}
