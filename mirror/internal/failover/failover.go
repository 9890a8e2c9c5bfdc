// Package failover makes a standby the primary, and a standby of the old primary.
//
// The planner refuses what is sure to go wrong, and puts the rest on record. From there the driver does what
// package procedure decides. The other types look after old primaries, their orphans and their rejoin, and run drills.
package failover

import (
	"context"
	"sync"

	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/recovery"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// Failover wires together the types that work on the failovers of one source.
type Failover struct {
	Stage        stage.Stage
	OldPrimaries *OldPrimaries
	Rejoiner     *Rejoiner
	Drills       *Drills
	Automatic    *Automatic

	source  *source.Source
	ingest  *ingest.Ingest
	records *records
	planner *planner
	driver  *driver
	orphans *orphans
}

// New gives a source its failovers. The hook is the user's program, or empty.
func New(p *pipeline.Pipeline, r *recovery.Recovery, e Engine, hook string) *Failover {
	s := p.Source
	agent, standby := linkedAgent{p}, standby{pipeline: p, servers: e.Servers}
	records, old := &records{source: s}, &OldPrimaries{source: s}
	history := &gtidHistory{source: s, agent: agent, sets: e.GTIDs}
	tasks := &tasks{
		source: s, pipeline: p, agent: agent, standby: standby, servers: e.Servers, history: history,
		oldPrimaries: old, hook: hook, fenced: s.Opened,
	}
	f := &Failover{
		OldPrimaries: old, source: s, ingest: p.Ingest, records: records,
		driver: &driver{source: s, records: records, perform: tasks.perform, protects: p.Ingest.Sync.Protects},
		planner: &planner{
			source: s, agent: agent, standby: standby, servers: e.Servers, checks: e.Checks, history: history,
		},
		orphans: &orphans{source: s, oldPrimaries: old, reader: e.Orphans, masker: p.Recorder.ArchiveMasker},
		Rejoiner: &Rejoiner{
			source: s, records: records, oldPrimaries: old, servers: e.Servers,
			recognise: func(ctx context.Context, of *pipeline.Standby, dsn string) (string, error) {
				return standby.as(of).recognise(ctx, dsn)
			},
		},
		Drills: &Drills{
			source: s, standbys: standby, sealer: p.Sealer,
			lag: lagCheck{source: s, agent: agent},
			comparison: comparison{
				source: s, agent: agent, servers: e.Servers, checks: e.Checks, hook: hook,
			},
			rehearsal: rehearsal{source: s, servers: e.Servers, history: history, restore: r.Restorer.Restore},
		},
	}
	f.Automatic = newAutomatic(f, p, e.Servers)
	f.Drills.automatic = f.Automatic
	f.Stage.Init("failover", s.Log, func(ctx context.Context) error {
		var learning sync.WaitGroup
		defer learning.Wait()
		learning.Go(func() {
			_ = stage.Guarded(s.Log, func() error { return history.keepLearning(ctx, p.Link) }) // It ends with ctx.
		})
		f.driver.run(ctx)
		return nil
	})
	return f
}

// Warnings are for the status.
func (f *Failover) Warnings() []string {
	return f.OldPrimaries.warnings()
}
