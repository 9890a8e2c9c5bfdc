// Package monitor says how the sources are doing.
//
// Invariant: it only reads the other parts, and changes none of them.
package monitor

import (
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/failover"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/recovery"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Monitor reports on one source.
type Monitor struct {
	Source   *source.Source
	link     *ingest.Link
	recorder *pipeline.Recorder
	Pipeline *pipeline.Pipeline
	recovery *recovery.Recovery
	failover *failover.Failover
	samples  watch.Value[[]api.Sample]
	// Replicas lists those that fetch the log from the mirror. It may be nil.
	Replicas func() []engine.Replica
}

// New returns a Monitor that has no samples yet.
func New(p *pipeline.Pipeline, r *recovery.Recovery, f *failover.Failover) *Monitor {
	return &Monitor{
		Source: p.Source, link: p.Link, recorder: p.Recorder, Pipeline: p, recovery: r, failover: f,
	}
}

// Service is the part of api.Mirror for the status, the metrics, wait and doctor.
type Service struct {
	source.Shared
	Sources source.Set[*Monitor]
	// Sealer is nil on a follower, which passes these requests on to the leader.
	Sealer *sealing.Sealer
	// Listen is the address for agents.
	Listen string
}
