// Package pipeline runs the outputs of one source, and drops or compresses the log that they have passed.
//
// Invariant: the outputs share nothing but the queue, so none of them waits for another.
package pipeline

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// Set is the pipelines of a mirror.
type Set = source.Set[*Pipeline]

// Pipeline runs the outputs of one source.
type Pipeline struct {
	Source *source.Source
	Ingest *ingest.Ingest
	Link   *ingest.Link
	// Sealer is nil on a follower.
	Sealer *sealing.Sealer

	Standbys    *Standbys
	Recorder    *Recorder
	Alerts      *Alerts
	Retention   *Retention
	Compression *Compression
	// Snapshotter has its work set by whoever takes snapshots. A wait ends when it fails.
	Snapshotter stage.Stage

	peers                         Peers
	indexer, sharing, checkpoints stage.Stage
	// added are the stages of other parts, which are stopped first.
	added []*stage.Stage
}

// New returns a pipeline that has yet to be opened.
func New(in *ingest.Ingest, sealer *sealing.Sealer, peersOf func(*Recorder) Peers) *Pipeline {
	s := in.Source
	p := &Pipeline{Source: s, Ingest: in, Link: in.Link, Sealer: sealer}
	p.Standbys = &Standbys{source: s, link: in.Link, byName: map[string]*Standby{}}
	p.Recorder = &Recorder{Source: s, link: in.Link}
	p.Alerts = &Alerts{source: s, recorder: p.Recorder}
	p.Recorder.Alerts = p.Alerts
	p.peers = peersOf(p.Recorder)
	p.Recorder.peers = p.peers
	p.Retention = &Retention{source: s, standbys: p.Standbys, recorder: p.Recorder, sealer: sealer, peers: p.peers}
	p.Compression = &Compression{source: s, standbys: p.Standbys, recorder: p.Recorder, sealer: sealer}

	p.Recorder.Stage.Init("trail", s.Log, p.Recorder.run)
	p.Alerts.stage.Init("alerts", s.Log, p.Alerts.run)
	p.Compression.stage.Init("compression", s.Log, func(ctx context.Context) error {
		return p.Repeat(ctx, func(bool) error { return p.Compression.compressDue(ctx) })
	})
	p.indexer.Init("queue", s.Log, p.index)
	p.checkpoints.Init("checkpoint", s.Log, p.keepCheckpoint)
	p.sharing.Init("marks", s.Log, p.peers.Share)
	// The next agent may be allowed what the last was not.
	in.OnShipping = func() { p.Snapshotter.Start(s.Life) }
	return p
}

// Add has a stage run beside the pipeline's own, except on a follower.
func (p *Pipeline) Add(stages ...*stage.Stage) { p.added = append(p.added, stages...) }

// Open opens the source's stores. If that fails, the source's OpenErr says why.
func (p *Pipeline) Open() {
	s := p.Source
	defer s.Volume.Favor(s.Folders.All)()
	if err := p.open(); err != nil {
		s.OpenErr = fmt.Errorf("source %s: %w, and then restart the mirror", s.Name, err)
		s.Log.Error("cannot open the source's data", "cause", err)
		s.Role.Doubt()
	}
}

func (p *Pipeline) open() error {
	s := p.Source
	if err := s.OpenStores(); err != nil {
		return err
	}
	p.Recorder.goal.Set(trailGoal{known: len(s.Archive.State().Epochs) == 0})
	if s.Role.Name() == source.Follower {
		return nil
	}
	if err := p.peers.Inherit(); err != nil {
		return err
	}
	p.Standbys.open()
	p.Retention.open()
	p.Sealer.Add(s)
	return nil
}

// Start starts the stages that are not running.
func (p *Pipeline) Start() {
	switch {
	case p.Source.OpenErr != nil:
	case p.Source.Role.Name() == source.Follower:
		p.StartWith()
	default:
		p.StartWith(p.Standbys.List()...)
	}
}

// StartWith is Start, but leaves all standbys except some as they are. The stores must be open.
func (p *Pipeline) StartWith(standbys ...*Standby) {
	s := p.Source
	p.indexer.Start(s.Life)
	p.sharing.Start(s.Life)
	p.checkpoints.Start(s.Life)
	if s.Role.Name() != source.Follower {
		for _, each := range p.upkeep() {
			each.Start(s.Life)
		}
	}
	for _, each := range slices.Backward(p.outputs(standbys)) {
		if each.wanted() {
			each.runner().Start(s.Life)
		}
	}
}

// Stages lists them in the order in which they are stopped.
func (p *Pipeline) Stages() []*stage.Stage {
	stages := p.upkeep()
	for _, each := range p.outputs(p.Standbys.Known()) {
		stages = append(stages, each.runner())
	}
	// The other nodes hear where the outputs have stopped.
	return append(stages, &p.sharing, &p.indexer, &p.checkpoints)
}

// outputs lists them in the order in which they are stopped.
func (p *Pipeline) outputs(standbys []*Standby) (outputs []output) {
	for _, standby := range standbys {
		outputs = append(outputs, standby)
	}
	return append(outputs, p.Alerts, p.Recorder)
}

// upkeep returns the stages that only a mirror that writes has, beside its outputs.
func (p *Pipeline) upkeep() []*stage.Stage {
	return append(slices.Clip(p.added), &p.Compression.stage, &p.Snapshotter)
}

// Close waits for those who use the source, stops its stages and closes its stores.
func (p *Pipeline) Close() {
	s := p.Source
	s.Finish(fmt.Errorf("the source %s is closing", s.Name)) // First, as one of its users may start a stage.
	for _, each := range p.Stages() {
		each.Stop()
	}
	if s.OpenErr == nil && s.Role.Name() != source.Follower {
		p.Sealer.Remove(s)
	}
	if err := s.CloseStores(); err != nil && !s.Role.Deposed() {
		s.Log.Error("cannot close the source's data", "cause", err)
	}
}

// keepCheckpoint keeps the next start short, on a follower too.
func (p *Pipeline) keepCheckpoint(ctx context.Context) error {
	for ticks := time.Tick(ScheduleTick); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-ticks:
		}
		// A failure only costs time, and a full disk shows by itself.
		if err := p.Source.Archive.SaveCheckpoint(); err != nil {
			p.Source.Log.Debug("cannot write the archive's checkpoint", "cause", err)
		}
	}
	return nil
}

// index brings the queue up to the archive. From then on, ingest does that, except on a follower.
func (p *Pipeline) index(ctx context.Context) error {
	s := p.Source
	if s.Role.Name() != source.Follower {
		return s.Queue.CatchUp(ctx)
	}
	if err := s.Queue.Trim(s.Archive.State().Trimmed.Before); err != nil {
		return err
	}
	for ctx.Err() == nil {
		_, changed := s.Archive.Watch()
		if err := s.Queue.CatchUp(ctx); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil
}
