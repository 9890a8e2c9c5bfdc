package agent

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/doctor"
)

func (s *shipment) answer(ctx context.Context, request wire.Request) *wire.Answer {
	answer := &wire.Answer{ID: request.ID}
	defer s.hurry()
	if request.Order != nil {
		return s.answerOrder(ctx, request)
	}
	if request.Checkup && s.source != nil {
		answer.Checkup = &doctor.Source(ctx, doctor.Agent{
			Source: s.source, Capture: s.Capture, Dir: s.Dir, ConnectionLog: s.ConnectionLog, From: s.From,
			Sync: s.syncLink.order.Get().Mode,
		}).Part
		return answer
	}
	answer.SourceDown = s.monitor != nil && s.monitor.Recheck(ctx).Down()
	err := s.checkSite(ctx)
	if err == nil && request.Definitions != nil {
		err = s.sendDefinitions(ctx, request.Definitions.Tables)
	}
	if err == nil && request.View != "" {
		err = s.serveView(ctx, request.View)
	} else if err == nil {
		answer.End, err = s.end(ctx)
	}
	if err == nil && request.View == "" {
		err = s.reportSettings(ctx, answer.End)
	}
	if err != nil {
		answer.Error = err.Error()
	}
	return answer
}

// answerOrder does not wait for a server that is down or hangs.
func (s *shipment) answerOrder(ctx context.Context, request wire.Request) *wire.Answer {
	condition, err := s.fencer.obey(ctx, *request.Order)
	if err != nil {
		return &wire.Answer{ID: request.ID, Error: err.Error()}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	answer := &wire.Answer{ID: request.ID, Condition: condition}
	if condition.Down != "" && s.memory.Relayed {
		return answer // Only the server could say where its log ends.
	}
	if end, err := s.end(ctx); err == nil {
		answer.End = end
	}
	if view, err := s.log.View(); err == nil && condition.Down != "" {
		condition.CutShort = view.CutShort()
	}
	return answer
}
