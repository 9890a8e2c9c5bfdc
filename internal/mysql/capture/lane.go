package capture

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// ErrLogBusy means that the server has not said in time where its log ends.
var ErrLogBusy = errors.New("the server's log is locked, as by a commit that waits")

// Briefly is for a question about the log on the way to shipping it. A commit that holds the log's lock goes on only
// once that has been done.
func Briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, time.Second/2, ErrLogBusy)
}

// lane is one connection, which takes one question at a time.
type lane struct {
	prepare sync.Once
	turn    chan struct{}
	// life ends a question that nobody waits for any more.
	life context.Context
	end  context.CancelFunc
	conn *dbconn.Conn
}

func (l *lane) init() {
	l.prepare.Do(func() {
		l.turn = make(chan struct{}, 1)
		l.life, l.end = context.WithCancel(context.Background())
	})
}

func (l *lane) enter(ctx context.Context) error {
	l.init()
	select {
	case l.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return &dbconn.LinkError{Err: context.Cause(ctx)}
	}
}

// ask runs a question in its turn, and once more on a new connection if the old one had died.
func (l *lane) ask(ctx context.Context, s *Source, question func(context.Context, *dbconn.Conn) error) (err error) {
	defer func() { <-l.turn }()
	ctx, stop := s.untilSilent(ctx)
	defer stop()
	for range 2 {
		if l.conn == nil {
			if l.conn, err = s.Connect(ctx); err != nil {
				return err
			}
		}
		err = question(ctx, l.conn)
		// A session keeps the privileges that it began with.
		if dbconn.Transient(err) || dbconn.Denied(err) {
			l.conn.Close()
			l.conn = nil
		}
		if !dbconn.Transient(err) {
			return err
		}
	}
	return s.explainFailure(err)
}

func (l *lane) close() {
	l.init()
	l.end()
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if l.conn != nil {
		l.conn.Close()
		l.conn = nil
	}
}

func (s *Source) ask(ctx context.Context, question func(context.Context, *dbconn.Conn) error) error {
	if err := s.general.enter(ctx); err != nil {
		return s.explainFailure(err)
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return s.general.ask(ctx, s, question)
}

// askOfLog leaves a question running when its caller gives up. The server cannot end one that waits for the lock, so
// each new try would take one more of its connections.
func askOfLog[T any](
	ctx context.Context, s *Source, question func(context.Context, *dbconn.Conn) (T, error),
) (none T, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, queryTimeout, ErrLogBusy)
	defer cancel()
	if err := s.log.enter(ctx); err != nil {
		return none, s.explainFailure(err)
	}
	var answer T
	done := make(chan error, 1)
	go func() {
		done <- s.log.ask(s.log.life, s, func(ctx context.Context, conn *dbconn.Conn) (err error) {
			answer, err = question(ctx, conn)
			return err
		})
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return none, s.explainFailure(&dbconn.LinkError{Err: context.Cause(ctx)})
	}
}

// Close closes the connections for good.
func (s *Source) Close() {
	s.general.close()
	s.log.close()
}
