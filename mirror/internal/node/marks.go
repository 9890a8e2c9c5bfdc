package node

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

// markEvery is how much a new leader may send again to the receivers of alerts.
const markEvery = time.Second

// marks is what a leader's own stores know, and the next leader could not find in the archive.
type marks struct {
	// Applied is the default standby's position, and Standbys has the others' by name.
	Applied   stream.Position            `json:"applied,omitzero"`
	Standbys  map[string]stream.Position `json:"standbys,omitempty"`
	Delivered pipeline.Deliveries        `json:"delivered,omitzero"`
}

func (r trailPeers) storedMarks() (stored marks, exists bool, err error) {
	if text := r.node.Folder.Mark(r.source.Folders.Marks); text != nil {
		return stored, true, json.Unmarshal(text, &stored)
	}
	return stored, false, nil
}

// leadersPeers implements pipeline.Peers for a leader, which writes the marks.
type leadersPeers struct {
	trailPeers
	term *cluster.Term
}

// followersPeers implements pipeline.Peers for a follower, which reads them.
type followersPeers struct{ trailPeers }

func (followersPeers) Inherit() error { return nil }

func (r leadersPeers) Inherit() error {
	stored, exists, err := r.storedMarks()
	if !exists || err != nil {
		return err
	}
	r.recorder.Alerts.Delivered.Set(stored.Delivered)
	positions := map[string]stream.Position{control.DefaultStandby: stored.Applied}
	maps.Copy(positions, stored.Standbys)
	for _, standby := range r.source.Settings.Get().AllStandbys() {
		if err := r.source.Queue.StandbyCursor(standby.Name).Move(positions[standby.Name]); err != nil {
			return err
		}
	}
	return nil
}

func (r leadersPeers) marks() marks {
	positions := map[string]stream.Position{}
	for _, name := range r.source.StandbyNames() {
		positions[name] = r.source.Queue.StandbyCursor(name).Position()
	}
	applied := positions[control.DefaultStandby]
	delete(positions, control.DefaultStandby)
	return marks{applied, positions, r.recorder.Alerts.Delivered.Get()}
}

func (r leadersPeers) Share(ctx context.Context) error {
	for more := true; more; {
		more = retry.Pause(ctx, markEvery) // A clean stop passes on the last of them.
		text, err := json.Marshal(r.marks())
		if err == nil && !bytes.Equal(text, r.node.Folder.Mark(r.source.Folders.Marks)) {
			err = r.term.Files.SetMark(r.source.Folders.Marks, text)
		}
		if err != nil && !r.source.Role.Deposed() {
			return err
		}
	}
	return nil
}

// Share rids a follower's trail of what the leader has delivered.
func (r followersPeers) Share(ctx context.Context) error {
	for retry.Pause(ctx, markEvery) {
		stored, _, err := r.storedMarks()
		for receiver, key := range stored.Delivered.Under(r.recorder.Status.Get().Revision) {
			if err == nil {
				err = r.source.Trail.DeliveredUpTo(receiver, key)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
