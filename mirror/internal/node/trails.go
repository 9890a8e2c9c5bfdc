package node

import (
	"context"
	"fmt"
	"io"
	"time"

	"golang.org/x/time/rate"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// trailPeers makes up for a trail from those of other nodes. Each records its own from the archive, but a trail
// can reach further back than the archive does.
type trailPeers struct {
	source   *source.Source
	recorder *pipeline.Recorder
	node     *cluster.Node
}

// bookmarks are by the ids of their sources.
type bookmarks map[string]recorder.Bookmark

type bookmarksRequest struct {
	// Durable is the id of the one source to answer for, once what its bookmark covers is on disk.
	Durable string `json:"durable,omitempty"`
}

func bookmarksOf(ctx context.Context, m Mirror, asked bookmarksRequest) (bookmarks, error) {
	marks := bookmarks{}
	for _, s := range m.Pipelines().All() {
		switch id := s.Source.Settings.Get().ID; asked.Durable {
		case "":
			marks[id] = s.Recorder.Status.Get().Bookmark
		case id:
			_, release, err := s.Source.Use(ctx)
			if err != nil {
				return nil, err
			}
			defer release()
			marks[id], err = s.Recorder.StoredBookmark()
			if err != nil {
				return marks, err
			}
			if err := s.Source.Queue.Sync(); err != nil {
				return marks, err
			}
			return marks, s.Source.Trail.Sync()
		}
	}
	if asked.Durable != "" {
		return nil, errCatchingUp
	}
	return marks, nil
}

// reach returns once each trail has come as far as another node's.
func (f *follower) reach(ctx context.Context, marks bookmarks) error {
	if err := f.unopened.Get(); err != nil {
		return err
	}
	for _, s := range f.Pipelines().All() {
		if s.Source.OpenErr != nil {
			return s.Source.OpenErr
		}
		goal := marks[s.Source.Settings.Get().ID]
		if _, err := s.Recorder.Status.Wait(ctx, func(own recorder.Status) bool {
			return !own.Audited.Before(goal.Audited) && !own.Final.Before(goal.Final) && own.Notes >= goal.Notes &&
				own.Readings >= goal.Readings && own.Erasures >= goal.Erasures &&
				own.Revision >= goal.Revision && (!own.Revising() || goal.Revising()) &&
				(own.NextExpiry.IsZero() || time.Since(own.NextExpiry) < levelTimeout)
		}); err != nil {
			return err
		}
	}
	return nil
}

// askTrails returns the peers whose trails have no need of the archive up to a position, once there are enough, and
// how many have answered.
func (r trailPeers) askTrails(
	ctx context.Context, upTo stream.Position, enough int,
) (holders []cluster.Peer, answers int) {
	ctx, cancel := context.WithTimeout(ctx, levelTimeout)
	defer cancel()
	type answer struct {
		peer  cluster.Peer
		marks bookmarks
		err   error
	}
	peers, id := r.node.Peers(), r.source.Settings.Get().ID
	answered := make(chan answer, len(peers))
	for _, peer := range peers {
		go func() {
			marks, err := cluster.Call[bookmarks](ctx, peer, "/bookmarks", bookmarksRequest{Durable: id})
			answered <- answer{peer, marks, err}
		}()
	}
	for i := 0; i < len(peers) && len(holders) < enough; i++ {
		if a := <-answered; a.err == nil {
			answers++
			if !pipeline.Needs(a.marks[id], r.source.Control.State()).Before(upTo) {
				holders = append(holders, a.peer)
			}
		}
	}
	return holders, answers
}

// RecordedByMajority reports whether enough other trails can do without the archive up to a position.
func (r trailPeers) RecordedByMajority(upTo stream.Position) bool {
	others := r.node.Majority() - 1
	holders, _ := r.askTrails(r.source.Life, upTo, others)
	return len(holders) >= others
}

// AdoptTrail takes a peer's trail if this node's has missed a part of the archive that is gone.
func (r trailPeers) AdoptTrail(ctx context.Context) error {
	r.recorder.Status.Set(recorder.Status{})
	waiting := rate.Sometimes{Interval: time.Hour}
	for delay := retry.NewDelay(); ctx.Err() == nil; delay.Wait(ctx) {
		own, err := r.recorder.StoredBookmark()
		trimmed := r.source.Archive.State().Trimmed.Last
		if err != nil {
			return err
		}
		if !pipeline.Needs(own, r.source.Control.State()).Before(trimmed) {
			return r.awaitBookmark(ctx, own)
		}
		switch holders, answers := r.askTrails(ctx, trimmed, 1); {
		case len(holders) > 0:
			r.source.Log.Info("copying the trail, since it reaches further back than the archive", "from",
				holders[0].ID)
			if err := r.importTrail(ctx, holders[0]); err != nil {
				r.source.Log.Warn("cannot copy the trail; will keep trying", "cause", err)
			} else {
				r.dropKeptTrails()
			}
		// Only a trail that has lost nothing goes on without the word of all.
		case answers == len(r.node.Peers()) || answers+1 >= r.node.Majority() && !own.Needs().Before(trimmed):
			return r.awaitBookmark(ctx, own)
		default:
			waiting.Do(func() {
				r.source.Log.Warn("the trail lacks what the archive has dropped, " +
					"and waits for a node that may have it; start the nodes that are down, or remove them")
			})
		}
	}
	return context.Cause(ctx)
}

// awaitBookmark waits for the queue and the rules to come as far as a trail has.
func (r trailPeers) awaitBookmark(ctx context.Context, b recorder.Bookmark) error {
	for {
		progress, queued := r.source.Queue.Watch()
		state, ruled := r.source.Control.Watch()
		if (!progress.Committed.Before(b.Audited) || b.Audited == r.source.Archive.State().Start()) &&
			len(state.Profiles) >= b.Revision {
			return nil
		}
		select {
		case <-queued:
		case <-ruled:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r trailPeers) importTrail(ctx context.Context, peer cluster.Peer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(leaderTimeout, cancel)
	defer silence.Stop()
	body, err := cluster.Stream(ctx, peer, "/trail", r.source.Settings.Get().ID)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := r.source.Trail.Import(resetting{body, silence}); err != nil || r.source.Erasures().Count() == 0 {
		return err
	}
	silence.Stop()
	return r.source.Trail.Scrub(ctx) // The files of the one that it replaces may be from before an erasure.
}

// dropKeptTrails deletes the damaged trails that a peer's has made up for.
func (r trailPeers) dropKeptTrails() {
	if b, err := r.recorder.StoredBookmark(); err != nil || b.Loss != nil {
		return
	}
	for _, folder := range r.source.Trail.Kept() {
		_ = r.source.Volume.Stores.RemoveAll(folder) // The status names one that is left.
	}
}

type resetting struct {
	io.Reader
	silence *time.Timer
}

func (r resetting) Read(p []byte) (int, error) {
	r.silence.Reset(leaderTimeout)
	defer r.silence.Stop()
	return r.Reader.Read(p)
}

func exportTrail(ctx context.Context, m Mirror, id string, out io.Writer) error {
	for _, s := range m.Pipelines().All() {
		if s.Source.Settings.Get().ID == id {
			_, release, err := s.Source.Use(ctx)
			if err != nil {
				return err
			}
			defer release()
			view := s.Source.Trail.View()
			defer view.Close()
			return view.Export(out)
		}
	}
	return fmt.Errorf("there is no source with the id %s", id)
}
