// Package pipelinetest runs a pipeline with no agent, no snapshots and no failovers.
package pipelinetest

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

// NewSealer returns one for a mirror's data folder, which seals only when it is asked to.
func NewSealer(t testing.TB, shared source.Shared) *sealing.Sealer {
	t.Helper()
	seals, err := seal.Open(seal.Config{
		Files: shared.Files, Folder: shared.Data, KeyPath: filepath.Join(shared.Data, "seal.key"), Alone: true,
	})
	sourcetest.Check(t, err)
	sourcetest.Check(t, seals.Resume())
	return sealing.New(seals, shared)
}

// Start runs the only source of a mirror, called shop, under a profile that keeps everything. Each wire may
// add a part before the stores are opened.
func Start(t testing.TB, wires ...func(*pipeline.Pipeline)) *pipeline.Pipeline {
	t.Helper()
	shared, now := sourcetest.NewShared(t), time.Now().UTC()
	everything := rules.Version{Profile: rules.Everything(0), Time: now}
	sourcetest.Check(t, shared.Control.Apply(control.Command{Time: now, Profile: &everything, Note: "applied"}))
	s := sourcetest.Add(t, shared, control.Source{Name: "shop"})
	p := pipeline.New(ingest.New(s), NewSealer(t, shared), pipeline.NoPeers)
	p.Snapshotter.Init("snapshots", s.Log, func(context.Context) error { return nil })
	for _, wire := range wires {
		wire(p)
	}
	p.Open()
	sourcetest.Check(t, s.OpenErr)
	p.Start()
	t.Cleanup(func() {
		if s.Life.Err() == nil { // Or the test has closed it.
			p.Close()
		}
	})
	return p
}

// Shop returns a log that makes shop.t, and inserts each id in a transaction of its own.
func Shop(ids ...uint32) *binlogtest.Log {
	log := binlogtest.New(true).GTID().Query("CREATE TABLE t (id INT PRIMARY KEY)")
	for _, id := range ids {
		log.Insert(id)
	}
	return log
}

// Record ships a log, and returns once the trail has all of it.
func Record(t testing.TB, p *pipeline.Pipeline, log *binlogtest.Log) {
	t.Helper()
	sourcetest.Ship(t, p.Source, log)
	_, err := p.Recorder.Status.Wait(t.Context(), func(status recorder.Status) bool {
		return !status.Final.Before(p.Source.Archive.State().Received) && !status.Revising()
	})
	sourcetest.Check(t, err)
}
