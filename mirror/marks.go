package mirror

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/api"
	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/recorder"
	"github.com/afterimage-db/afterimage/internal/retry"
)

// markEvery is how much a new leader may send again to the receivers of alerts.
const markEvery = time.Second

// marks is what a leader's own stores know, and the next leader could not find in the archive.
type marks struct {
	Applied binlog.Position `json:"applied,omitzero"`
	// Audited is the furthest that a leader's trail has come.
	Audited   binlog.Position `json:"audited,omitzero"`
	Delivered deliveries      `json:"delivered,omitzero"`
}

// deliveries has the key up to which each receiver has taken all letters. Other rules may post earlier ones.
type deliveries struct {
	Revision int               `json:"revision"`
	Keys     map[string][]byte `json:"keys"`
}

func (d deliveries) under(revision int) map[string][]byte {
	if d.Revision != revision {
		return nil
	}
	return d.Keys
}

func (s *source) noteDelivery(revision int, receiver string, key []byte) {
	if bytes.Compare(key, s.delivered.Get().under(revision)[receiver]) <= 0 {
		return
	}
	s.delivered.Update(func(d *deliveries) {
		keys := map[string][]byte{}
		maps.Copy(keys, d.under(revision))
		keys[receiver], *d = key, deliveries{revision, keys}
	})
}

func (s *source) storedMarks() (stored marks, exists bool, err error) {
	if s.post == nil {
		return stored, false, nil
	} else if text := s.post.node.Folder.Mark(s.folders.Marks); text != nil {
		return stored, true, json.Unmarshal(text, &stored)
	}
	return stored, false, nil
}

// inheritMarks goes on from where the last leader was.
func (s *source) inheritMarks() error {
	stored, exists, err := s.storedMarks()
	if !exists || err != nil {
		return err
	}
	s.delivered.Set(stored.Delivered)
	return s.queue.SetApplied(stored.Applied)
}

func (s *source) keepMarking(ctx context.Context) error {
	for more := true; more; {
		more = retry.Pause(ctx, markEvery) // A clean stop passes on the last of them.
		applied, err := s.queue.Applied()
		if err != nil {
			return err
		}
		stored, _, err := s.storedMarks()
		if err != nil {
			return err
		}
		// A new trail begins at the archive's start, which an older one passes only with the next transaction.
		audited := slices.MinFunc([]binlog.Position{s.recorded.Get().Audited, s.progress().Last}, binlog.Position.Compare)
		text, err := json.Marshal(marks{applied, latest(stored.Audited, audited), s.delivered.Get()})
		if err == nil && !bytes.Equal(text, s.post.node.Folder.Mark(s.folders.Marks)) {
			err = s.post.tenure.Files.SetMark(s.folders.Marks, text)
		}
		if err != nil && !s.post.deposed() {
			return err
		}
	}
	return nil
}

// keepDroppingLetters rids a follower's trail of what the leader has delivered.
func (s *source) keepDroppingLetters(ctx context.Context) error {
	for retry.Pause(ctx, markEvery) {
		stored, _, err := s.storedMarks()
		for receiver, key := range stored.Delivered.under(s.recorded.Get().Revision) {
			if err == nil {
				err = s.trail.DeliveredUpTo(receiver, key)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitTrail returns once this node's trail holds all that the cluster has been able to answer with.
// A new leader may still be recording that, or copying what the archive has dropped.
func (s *source) awaitTrail(ctx context.Context) error {
	stored, _, err := s.storedMarks()
	if err != nil || s.post == nil {
		return err
	}
	goal := latest(stored.Audited, s.archive.State().Trimmed.Last)
	behind := api.Refuse(http.StatusServiceUnavailable, fmt.Errorf("the trail of %s on this node has yet to be copied or "+
		"recorded up to %s, so an answer would lack records; see `afterimage cluster status`, and ask again", s.name, goal))
	ctx, cancel := context.WithTimeoutCause(ctx, leaderPatience, behind)
	defer cancel()
	_, err = s.recorded.Wait(ctx, func(status recorder.Status) bool { return !status.Audited.Before(goal) })
	return err
}
