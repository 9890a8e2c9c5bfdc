package agent

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/wire"
)

// shipment is one connection to the mirror.
type shipment struct {
	*agent
	conn    *wire.Conn
	folder  logFolder
	working func()

	epoch uint32
	// wake makes the tail look for new bytes and files at once.
	wake chan struct{}
}

func (s *shipment) run(ctx context.Context, welcome wire.Welcome) error {
	defer context.AfterFunc(ctx, s.conn.Close)()
	var at binlog.Position
	var err error
	if welcome.Received.IsZero() {
		at, err = s.begin(ctx)
	} else {
		at, err = s.resume(welcome)
	}
	if err == nil {
		err = s.conn.Send(wire.Message{Shipping: true})
	}
	if err != nil {
		s.conn.Fail(&wire.Failure{Message: err.Error(), Final: isFinal(err)})
		return err
	}
	s.Log.Info("shipping", "source", s.token.Source, "mirror", s.conn.Peer(), "from", at)
	s.epoch, s.wake = at.Epoch, make(chan struct{}, 1)

	group, groupCtx := errgroup.WithContext(ctx)
	var tailErr error
	group.Go(func() error {
		// The mirror closes the connection when it has stored all before the failure.
		if tailErr = s.tail(groupCtx, at); groupCtx.Err() == nil {
			_ = s.conn.Send(wire.Message{Failure: &wire.Failure{Message: tailErr.Error(), Final: isFinal(tailErr)}})
		} else {
			tailErr = nil
		}
		return nil
	})
	group.Go(func() error {
		err := s.listen(groupCtx, group)
		if !errors.Is(err, context.Canceled) {
			err = fmt.Errorf("mirror %s: %w", s.conn.Peer(), err)
		}
		return err
	})
	defer context.AfterFunc(groupCtx, s.conn.Close)()
	err = group.Wait()
	if _, told := errors.AsType[*wire.Failure](err); tailErr != nil && !told {
		return tailErr
	}
	return err
}

// listen takes the mirror's messages. Requests run beside it, so that none delays another.
func (s *shipment) listen(ctx context.Context, group *errgroup.Group) error {
	for {
		m, err := s.conn.Receive(wire.MaxFrame)
		switch {
		case err != nil:
			return err
		case m.Ack != nil:
			s.working()
		case m.Request != nil:
			group.Go(func() error { return s.conn.Send(wire.Message{Answer: s.answer(ctx, *m.Request)}) })
		}
	}
}

func (s *shipment) answer(ctx context.Context, request wire.Request) *wire.Answer {
	answer := &wire.Answer{ID: request.ID}
	var err error
	if request.Definitions != nil {
		err = s.readDefinitions(ctx, request.Definitions.Tables)
	}
	if err == nil {
		answer.End, err = s.end()
	}
	if err != nil {
		answer.Error = err.Error()
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return answer
}

func (s *shipment) end() (binlog.Position, error) {
	at, err := s.folder.end()
	at.Epoch = s.epoch
	return at, err
}
