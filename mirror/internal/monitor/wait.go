package monitor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

// Wait implements api.Mirror.
func (m *Service) Wait(ctx context.Context, name, target string, timeout time.Duration) (api.SourceStatus, error) {
	s, ctx, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return api.SourceStatus{}, err
	}
	defer release()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, pipeline.ErrTimeout)
	defer cancel()
	standbys, err := s.Pipeline.Standbys.Select(target)
	if err != nil {
		return api.SourceStatus{}, err
	}
	w := s.Pipeline.NewWaiter(standbys...)
	for _, standby := range standbys {
		err = errors.Join(err, standby.Label().Wrap(standby.InterruptedRepair()))
	}
	if err == nil {
		err = w.Wait(ctx)
	}
	if errors.Is(err, pipeline.ErrTimeout) {
		err = fmt.Errorf("timed out after %s, waiting for %s", timeout, w.Awaiting)
		if cause := s.explainWait(standbys); cause != "" {
			err = fmt.Errorf("%w: %s", err, cause)
		}
	}
	return s.Status(ctx), s.Source.Refuse(err)
}

func (s *Monitor) explainWait(standbys []*pipeline.Standby) string {
	state, cause := s.StateFor(standbys...)
	if cause = s.advise(state, cause, standbys...); cause != "" || len(standbys) > 1 {
		return cause
	}
	if held := standbys[0].Status.Get().HeldUntil; !held.IsZero() {
		return fmt.Sprintf("its --delay of %s holds the next transaction until %s", standbys[0].Settings().Delay,
			held.UTC().Format(time.RFC3339))
	}
	return ""
}
