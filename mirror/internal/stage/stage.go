// Package stage runs the background work of a source, and ends it in order.
package stage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
)

// Stage runs one part of a pipeline in the background, and keeps the error that stopped it.
type Stage struct {
	Name string
	log  *slog.Logger
	work func(context.Context) error

	Failure  watch.Value[error]
	Failures atomic.Int64

	mu     sync.Mutex
	cancel context.CancelFunc
	done   chan struct{}
}

// Init says what a stage is called, and what it does.
func (s *Stage) Init(name string, log *slog.Logger, work func(context.Context) error) {
	s.Name, s.log, s.work = name, log, work
}

// Start does nothing to a stage that is running.
func (s *Stage) Start(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done != nil {
		if s.Failure.Get() == nil {
			return
		}
		s.cancel()
		<-s.done
	}
	s.Failure.Set(nil)
	ctx, s.cancel = context.WithCancel(ctx)
	done := make(chan struct{})
	s.done = done
	go func() {
		defer close(done)
		if err := Guarded(s.log, func() error { return s.persist(ctx) }); err != nil && ctx.Err() == nil {
			s.log.Error("stopped", "stage", s.Name, "cause", err)
			s.Failures.Add(1)
			s.Failure.Set(err)
		}
	}()
}

// persist begins the work anew for as long as it only lacks a file that a bucket cannot give now.
func (s *Stage) persist(ctx context.Context) error {
	warning := rate.Sometimes{Interval: time.Minute}
	for delay := retry.NewDelay(); ; delay.Wait(ctx) {
		err := s.work(ctx)
		if !errors.Is(err, disk.ErrAway) || ctx.Err() != nil {
			return err
		}
		warning.Do(func() { s.log.Warn("waiting for the bucket", "stage", s.Name, "cause", err) })
	}
}

// Stop returns once the stage has ended, and forgets its failure.
func (s *Stage) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done != nil {
		s.cancel()
		<-s.done
		s.done = nil
		s.Failure.Set(nil)
	}
}

// Guarded turns a panic into an error, so that a bug which one source's log
// brings out does not take the other sources down.
func Guarded(log *slog.Logger, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			log.Error("internal error", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v; please report it, with the mirror's log", cause)
		}
	}()
	return work()
}
