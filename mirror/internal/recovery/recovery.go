// Package recovery decides when a source gets a snapshot, and loads, restores and verifies from those.
// It knows no engine.
//
// Invariant: retention takes nothing away while a snapshot, a load, a restore or a verification runs.
package recovery

import (
	"context"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/snapshot"
)

// Engine reaches the servers of one source. The root of the mirror hands in its own.
type Engine interface {
	Dumper
	Target(dsn string) (Target, error)
	Comparer(standbyDSN string) (Comparer, error)
}

// Dumper reads a source through its agent.
type Dumper interface {
	// Dump makes one attempt at a snapshot. After an *engine.BusyError, another may succeed.
	Dump(ctx context.Context, earlier engine.FailedAttempts, task *progress.Task) (snapshot.Info, error)
}

// Target is a server that is built from a snapshot: a standby, or that of a restore.
type Target interface {
	// String names it without a password.
	fmt.Stringer
	// Identity tells it from every other server.
	Identity(ctx context.Context) (string, error)
	// Load fills it, or goes on with a load that was interrupted. The error may wrap snapshot.ErrNotEmpty.
	Load(ctx context.Context, loading snapshot.Loading) (snapshot.Loaded, error)
	// Transient reports whether another attempt may get past an error.
	Transient(err error) bool
	// Drop takes away what a restore of some tables has put there.
	Drop(ctx context.Context, scope change.Scope) error
	// Count says what a restore has put there.
	Count(ctx context.Context) (tables, disabledEvents int, err error)
	// Finish removes what a restore has kept there for itself.
	Finish(ctx context.Context) error
}

// Comparer compares one standby with its source.
type Comparer interface {
	// String names the standby without a password.
	fmt.Stringer
	// Compare changes nothing.
	Compare(ctx context.Context, how engine.Comparison) (checkup.Verification, error)
	// Repair corrects on the standby what Compare has found.
	Repair(ctx context.Context, how engine.Comparison, found []checkup.Difference) error
}

// Recovery is the parts for one source. They share only their turn at reading it.
type Recovery struct {
	Snapshots *Snapshots
	Loader    *Loader
	Restorer  *Restorer
	Verifier  *Verifier
}

// New gives a pipeline its snapshots and the loading of its standby.
func New(p *pipeline.Pipeline, servers Engine) *Recovery {
	s := p.Source
	reading := newTurn(s)
	r := &Recovery{
		Snapshots: &Snapshots{source: s, pipeline: p, dumper: servers, reading: reading},
		Loader:    &Loader{source: s, targetOf: servers.Target},
		Restorer:  &Restorer{source: s, pipeline: p, targetOf: servers.Target},
		Verifier: &Verifier{
			source: s, pipeline: p, comparerOf: servers.Comparer, reading: reading,
			align: func(standby *pipeline.Standby) catchingAligner { return aligner{p, standby} },
		},
	}
	r.Snapshots.restorer = r.Restorer
	p.Snapshotter.Init("snapshots", s.Log, r.Snapshots.run)
	p.Standbys.Loader = r.Loader
	r.Verifier.Stage.Init("verification", s.Log, r.Verifier.run)
	return r
}

// turn lets one snapshot or verification at a time read the source.
type turn struct {
	source *source.Source
	taken  chan struct{}
}

func newTurn(s *source.Source) turn { return turn{source: s, taken: make(chan struct{}, 1)} }

// take waits for the turn, and keeps retention off until release.
func (t turn) take(ctx context.Context) (release func(), err error) {
	select {
	case t.taken <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	t.source.RetentionLock.RLock()
	return func() {
		t.source.RetentionLock.RUnlock()
		<-t.taken
	}, nil
}
