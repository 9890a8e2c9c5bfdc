package mirror

import (
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/mysql/binlogserver"
	"github.com/afterimage-db/afterimage/mirror/internal/failover"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/monitor"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/recovery"
	"github.com/afterimage-db/afterimage/mirror/internal/search"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// parts are all that works on one source.
type parts struct {
	source   *source.Source
	pipeline *pipeline.Pipeline
	recovery *recovery.Recovery
	failover *failover.Failover
	monitor  *monitor.Monitor
	served   *binlogserver.Source
}

// openParts wires those of a source together, and opens its stores.
func (m *mirror) openParts(settings control.Source) *parts {
	s := source.New(m.shared, settings)
	in := ingest.New(s)
	p := pipeline.New(in, m.sealer, m.role.PeersOf)
	r := recovery.New(p, mysqlServers{in})
	f := failover.New(p, r, mysqlFailovers, m.config.FailoverHook)
	status := monitor.New(p, r, f)
	in.OldPrimaries, r.Loader.OldPrimaries = f.OldPrimaries, f.Rejoiner
	r.Verifier.DrillIfDue, f.Drills.State = f.Drills.DrillIfDue, status.StateFor
	p.Add(&in.Sync.Stage, &f.Automatic.Stage, &f.Stage, &r.Verifier.Stage, &search.NewCopyChecker(p).Stage)
	p.Open()
	served := servedLog(in)
	status.Replicas = served.Replicas
	return &parts{source: s, pipeline: p, recovery: r, failover: f, monitor: status, served: served}
}
