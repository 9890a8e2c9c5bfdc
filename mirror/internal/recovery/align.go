package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

// standStill is a limit that every transaction lies beyond.
var standStill = stream.Position{Offset: 1}

// aligner implements engine.Aligner, with the limit of one standby.
type aligner struct {
	pipeline *pipeline.Pipeline
	standby  *pipeline.Standby
}

// CatchUp returns once the standby has what the source has now.
func (a aligner) CatchUp(ctx context.Context) error {
	if err := a.pipeline.Ingest.AwaitAgent(ctx); err != nil {
		return err
	}
	end, err := a.pipeline.Ingest.CatchUp(ctx)
	if err != nil {
		return err
	}
	return a.awaitApplied(ctx, end)
}

// obstacle says why the standby is not worth waiting for. Snapshots and other verifications wait meanwhile.
func (a aligner) obstacle(status applier.Status) error {
	if settings := a.standby.Settings(); settings.DSN == "" || settings.Delay > 0 {
		return errors.New("the standby has been removed or delayed meanwhile")
	}
	return status.Problem()
}

func (a aligner) awaitApplied(ctx context.Context, at stream.Position) error {
	s, standby := a.pipeline.Source, a.standby
	err := a.pipeline.NewWaiter(standby).Until(ctx, func() (bool, error) {
		status := standby.Status.Get()
		if err := cmp.Or(a.obstacle(status), standby.CheckUnpaused()); err != nil {
			return false, err
		}
		reached, err := s.SameState(status.Applied, at)
		return reached && status.Connected() && err == nil, err
	})
	if err != nil && standby.Stage.Failure.Get() != nil {
		return fmt.Errorf("only a standby that is following can be compared, and %w; after a skip, "+
			"`afterimage verify %s --repair` mends it", err, standby.Label().Target())
	}
	return err
}

func (a aligner) Hold(ctx context.Context) (release func(), err error) {
	if err := a.CatchUp(ctx); err != nil {
		return nil, err
	}
	limit := &a.standby.Limit
	limit.Set(standStill)
	return sync.OnceFunc(func() { limit.Set(stream.Position{}) }), nil
}

func (a aligner) Advance(ctx context.Context, to stream.Position) error {
	standby := a.standby
	standby.Limit.Set(to)
	if _, err := a.pipeline.Ingest.CatchUp(ctx); err != nil {
		return err
	}
	if err := a.awaitApplied(ctx, to); err != nil {
		return err
	}
	// Until the applier has seen the limit, a batch from before it may still be running.
	err := a.pipeline.NewWaiter(standby).Until(ctx, func() (bool, error) {
		status := standby.Status.Get()
		if err := a.obstacle(status); err != nil {
			return false, err
		}
		return status.Limit == to, nil
	})
	if err != nil {
		return err
	}
	same, err := a.pipeline.Source.SameState(to, standby.Status.Get().Applied)
	if err == nil && !same {
		return engine.Busy(errors.New("the standby had a transaction that the source did not show yet"))
	}
	return err
}
