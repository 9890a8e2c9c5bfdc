package search

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/proof"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

const (
	// settleTimeout is how long a check waits for a change of the rules to reach all of a trail.
	settleTimeout = time.Minute
	mostChecks    = 5
)

// Seals makes and checks seals for an auditor.
type Seals struct {
	source.Shared
	Sources pipeline.Set
	// Sealer is nil on a follower, which passes a request for a seal on to the leader.
	Sealer *sealing.Sealer
	// SealNow returns once all that has been accepted is sealed.
	SealNow func() error
}

// Seal implements api.Mirror.
func (m *Seals) Seal(ctx context.Context) (api.Seal, error) {
	err := errors.Join(m.Sealer.Seal(), m.Sealer.Failure.Get())
	if err != nil && len(access.Of(ctx).Sources) > 0 { // It may name another source.
		return api.Seal{}, errors.New("not everything is being sealed; ask an admin")
	}
	if err != nil {
		return api.Seal{}, err
	}
	return api.Seal{Text: m.Sealer.Seals.Newest()}, nil
}

// CheckSeals implements api.Mirror.
func (m *Seals) CheckSeals(ctx context.Context, kept api.Seal) (_ proof.Result, err error) {
	files := m.Volume.Stores
	config := proof.Config{
		Files: files, Folder: m.Data, Control: control.Folder{Files: files, Data: m.Data}, Engine: m.Engine,
	}
	if kept.Text != "" {
		if config.Kept, err = seal.ParseKept(kept.Text); err != nil {
			return proof.Result{}, refusal.Invalid.Errorf("--seal: %w", err)
		}
	}
	if m.Bucket != nil {
		copied := *m.Bucket
		copied.Files = files
		config.Files, config.Anchors = copied.NewCache(ctx), copied.Anchors(ctx)
	}
	if caller := access.Of(ctx); len(caller.Sources) > 0 {
		m.Gate.NoteRefusal(caller, "check the seals")
		return proof.Result{}, refusal.Forbidden.Errorf("the seals cover all sources, and %s is limited to some; "+
			"ask an auditor who is not", caller.Name)
	}
	for try := 1; ; try++ {
		before := m.extentOfCheck()
		result, err := m.checkFolder(ctx, config)
		switch {
		case err == nil && result.Faults == 0, ctx.Err() != nil, maps.Equal(before, m.extentOfCheck()):
			return result, err
		case try == mostChecks:
			return proof.Result{},
				refusal.Conflict.Errorf("sources or their files keep being removed during the check; run it again")
		}
	}
}

// extentOfCheck returns where each source's archive begins, by id. If that changes during a check, as when a source
// is removed or a follower's leader runs retention, then what has just gone counts as missing.
func (m *Seals) extentOfCheck() map[string]stream.Position {
	begins := map[string]stream.Position{}
	for _, settings := range m.Control.State().Sources {
		begins[settings.ID] = stream.Position{}
		s, err := m.Sources.Find(settings.Name)
		if err == nil && s.Source.OpenErr == nil && m.Role.Name() == source.Follower {
			begins[settings.ID] = s.Source.Archive.State().Trimmed.Before
		}
	}
	return begins
}

func (m *Seals) checkFolder(ctx context.Context, config proof.Config) (proof.Result, error) {
	config.Views = map[string]*trail.View{}
	settling, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	for _, s := range m.Sources.All() {
		narrowed, release, err := s.Source.Use(ctx)
		if err != nil {
			continue // The check finds what is wrong with its data.
		}
		defer release()
		s.Source.RetentionLock.RLock()
		defer s.Source.RetentionLock.RUnlock()
		if s.Recorder.Stage.Failure.Get() == nil && !s.Source.Archive.State().Received.IsZero() {
			revision, erasures := len(m.Control.State().Profiles), s.Source.Erasures().Count()
			// If it takes too long, the result says what could not be checked.
			_, _ = s.Recorder.Status.Wait(settling, func(status recorder.Status) bool {
				return status.Revision >= revision && status.Erasures >= erasures && !status.Revising()
			})
		}
		view := s.Source.Trail.View()
		defer view.Close()
		ctx, config.Views[s.Source.Settings.Get().ID] = narrowed, view
	}
	if err := m.SealNow(); err != nil {
		return proof.Result{}, err
	}
	result, err := proof.Check(ctx, config)
	if err == nil && m.Role.Name() == source.Follower {
		err = m.SealNow() // This also takes in what the leader has dropped meanwhile.
	}
	return result, err
}
