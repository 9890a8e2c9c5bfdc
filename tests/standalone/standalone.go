// Package standalone lets a program, such as the demo, use the helpers made for tests.
package standalone

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
)

// T stands in for a *testing.T. What it is told goes to standard error.
type T struct {
	ctx      context.Context
	cleanups []func()
	failed   atomic.Bool
}

// Run calls body and then its cleanups, and reports whether nothing failed.
// A signal cancels the context of t, so that the cleanups still run.
func Run(body func(t *T)) bool {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	t := &T{ctx: ctx}
	untilFatal(func() { body(t) })
	for i := len(t.cleanups) - 1; i >= 0; i-- {
		untilFatal(t.cleanups[i])
	}
	return !t.failed.Load()
}

// untilFatal gives f a goroutine of its own for Fatalf to end.
func untilFatal(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

// Context is canceled by Ctrl-C.
func (t *T) Context() context.Context { return t.ctx }

// Cleanup registers f to run at the end, before those registered earlier.
func (t *T) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// Helper does nothing, as no line numbers are printed.
func (t *T) Helper() {}

// Logf prints a line, unless the user has interrupted and knows why things fail.
func (t *T) Logf(format string, args ...any) {
	if t.ctx.Err() == nil {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
}

// Errorf prints a line and marks the run as failed.
func (t *T) Errorf(format string, args ...any) {
	t.failed.Store(true)
	t.Logf(format, args...)
}

// Fatalf is Errorf, and then goes straight to the cleanups.
func (t *T) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

// Failed reports whether Errorf or Fatalf was called.
func (t *T) Failed() bool { return t.failed.Load() }
