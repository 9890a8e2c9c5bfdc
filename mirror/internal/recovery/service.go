package recovery

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Service is the part of api.Mirror for snapshots, restores and verifications.
type Service struct {
	Sources source.Set[*Recovery]
}

// CreateSnapshot implements api.Mirror.
func (m *Service) CreateSnapshot(ctx context.Context, name string) (api.Snapshot, error) {
	r, ctx, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return api.Snapshot{}, err
	}
	defer release()
	info, err := r.Snapshots.create(ctx)
	return r.Snapshots.describe(info), refusal.Conflict.Wrap(err)
}

// Snapshots implements api.Mirror.
func (m *Service) Snapshots(ctx context.Context, name string) ([]api.Snapshot, error) {
	r, _, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return nil, err
	}
	defer release()
	return r.Snapshots.list(), nil
}

// DeleteSnapshot implements api.Mirror.
func (m *Service) DeleteSnapshot(ctx context.Context, name, id string) error {
	return m.Sources.Change(ctx, name, func(r *Recovery) error { return r.Snapshots.remove(ctx, id) })
}

// Restore implements api.Mirror.
func (m *Service) Restore(ctx context.Context, name string, request api.RestoreRequest) (api.Restored, error) {
	r, ctx, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return api.Restored{}, err
	}
	defer release()
	return r.Restorer.Restore(ctx, request)
}

// Verifications implements api.Mirror.
func (m *Service) Verifications(ctx context.Context, name string) ([]api.PastVerification, error) {
	r, _, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return nil, err
	}
	defer release()
	return r.Verifier.past()
}

// Verify implements api.Mirror.
func (m *Service) Verify(ctx context.Context, name string, request api.VerifyRequest) (api.Verification, error) {
	r, ctx, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return api.Verification{}, err
	}
	defer release()
	standby, err := r.Verifier.pipeline.Standbys.Pick(request.Target)
	if err != nil {
		return api.Verification{}, err
	}
	result, err := r.Verifier.of(standby).verify(ctx, request)
	return result, refusal.Conflict.Wrap(err)
}

// Differences implements api.Mirror.
func (m *Service) Differences(ctx context.Context, name, target string) (api.Verification, error) {
	r, ctx, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return api.Verification{}, err
	}
	defer release()
	standby, err := r.Verifier.pipeline.Standbys.Pick(target)
	if err != nil {
		return api.Verification{}, err
	}
	return r.Verifier.of(standby).differences(ctx)
}
