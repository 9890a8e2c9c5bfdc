package rights

import (
	"context"
	"io"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func (g guard) FailOver(ctx context.Context, name string, request api.FailoverRequest) (checkup.Receipt, error) {
	action := access.Promote
	if request.Planned {
		action = access.SwitchOver
	}
	if err := g.gate.Allow(ctx, action); err != nil {
		return checkup.Receipt{}, err
	}
	return g.next.FailOver(ctx, name, request)
}

func (g guard) Drill(ctx context.Context, name string, request api.DrillRequest) (checkup.Drill, error) {
	if err := g.gate.Allow(ctx, access.RunDrill); err != nil {
		return checkup.Drill{}, err
	}
	return g.next.Drill(ctx, name, request)
}

func (g guard) Drills(ctx context.Context, name string) ([]checkup.Drill, error) {
	if err := g.gate.Allow(ctx, access.ReadDrills); err != nil {
		return nil, err
	}
	return g.next.Drills(ctx, name)
}

func (g guard) Failovers(ctx context.Context, name string) ([]api.PastFailover, error) {
	if err := g.gate.Allow(ctx, access.ListFailovers); err != nil {
		return nil, err
	}
	return g.next.Failovers(ctx, name)
}

func (g guard) CheckPrimary(ctx context.Context, name, address string) error {
	if err := g.gate.Allow(ctx, access.CheckPrimary); err != nil {
		return err
	}
	return g.next.CheckPrimary(ctx, name, address)
}

func (g guard) Orphans(ctx context.Context, name string, asked api.OrphanQuery, printer trail.Printer) error {
	if err := g.gate.AllowOn(ctx, access.ReadOrphans, name); err != nil {
		return err
	}
	return g.next.Orphans(ctx, name, asked, printer)
}

func (g guard) RedoOrphans(ctx context.Context, name string, asked api.OrphanQuery, out io.Writer) error {
	if err := g.gate.AllowOn(ctx, access.RedoOrphans, name); err != nil {
		return err
	}
	return g.next.RedoOrphans(ctx, name, asked, out)
}

func (g guard) WriteMetrics(ctx context.Context, out io.Writer) error {
	if err := g.gate.Allow(ctx, access.ReadMetrics); err != nil {
		return err
	}
	return g.next.WriteMetrics(ctx, out)
}

func (g guard) Checkup(ctx context.Context) (checkup.Report, error) {
	if err := g.gate.Allow(ctx, access.RunDoctor); err != nil {
		return checkup.Report{}, err
	}
	return g.next.Checkup(ctx)
}

func (g guard) CreateSnapshot(ctx context.Context, name string) (api.Snapshot, error) {
	if err := g.gate.Allow(ctx, access.CreateSnapshot); err != nil {
		return api.Snapshot{}, err
	}
	return g.next.CreateSnapshot(ctx, name)
}

func (g guard) Snapshots(ctx context.Context, name string) ([]api.Snapshot, error) {
	if err := g.gate.Allow(ctx, access.ListSnapshots); err != nil {
		return nil, err
	}
	return g.next.Snapshots(ctx, name)
}

func (g guard) DeleteSnapshot(ctx context.Context, name, id string) error {
	if err := g.gate.Allow(ctx, access.DeleteSnapshot); err != nil {
		return err
	}
	return g.next.DeleteSnapshot(ctx, name, id)
}

func (g guard) Verifications(ctx context.Context, name string) ([]api.PastVerification, error) {
	if err := g.gate.Allow(ctx, access.ListVerifications); err != nil {
		return nil, err
	}
	return g.next.Verifications(ctx, name)
}

func (g guard) Differences(ctx context.Context, name, target string) (api.Verification, error) {
	if err := g.gate.Allow(ctx, access.ReadDifferences); err != nil {
		return api.Verification{}, err
	}
	return g.next.Differences(ctx, name, target)
}

func (g guard) Restore(ctx context.Context, name string, request api.RestoreRequest) (api.Restored, error) {
	if err := g.gate.AllowOn(ctx, access.Restore, name); err != nil {
		return api.Restored{}, err
	}
	return g.next.Restore(ctx, name, request)
}

func (g guard) Verify(ctx context.Context, name string, request api.VerifyRequest) (api.Verification, error) {
	if err := g.gate.Allow(ctx, access.VerifyStandby); err != nil {
		return api.Verification{}, err
	}
	return g.next.Verify(ctx, name, request)
}

func (g guard) Status(ctx context.Context) api.Status {
	return g.next.Status(ctx) // Every role may.
}

func (g guard) Samples(ctx context.Context, name string) ([]api.Sample, error) {
	if err := g.gate.Allow(ctx, access.SeeSamples); err != nil {
		return nil, err
	}
	return g.next.Samples(ctx, name)
}

func (g guard) AddSource(ctx context.Context, source api.NewSource) (api.Added, error) {
	if err := g.gate.Allow(ctx, access.AddSource); err != nil {
		return api.Added{}, err
	}
	return g.next.AddSource(ctx, source)
}

func (g guard) SetSource(ctx context.Context, name string, settings api.SourceSettings) (api.SourceStatus, error) {
	if err := g.gate.Allow(ctx, access.SetSource); err != nil {
		return api.SourceStatus{}, err
	}
	return g.next.SetSource(ctx, name, settings)
}

func (g guard) RemoveSource(ctx context.Context, name string) error {
	if err := g.gate.Allow(ctx, access.RemoveSource); err != nil {
		return err
	}
	return g.next.RemoveSource(ctx, name)
}

func (g guard) RotateToken(ctx context.Context, name string) (api.Added, error) {
	if err := g.gate.Allow(ctx, access.RotateToken); err != nil {
		return api.Added{}, err
	}
	return g.next.RotateToken(ctx, name)
}

func (g guard) Pause(ctx context.Context, name, target string) (api.SourceStatus, error) {
	if err := g.gate.Allow(ctx, access.PauseStandby); err != nil {
		return api.SourceStatus{}, err
	}
	return g.next.Pause(ctx, name, target)
}

func (g guard) Resume(ctx context.Context, name, target string) (api.SourceStatus, error) {
	if err := g.gate.Allow(ctx, access.ResumeSource); err != nil {
		return api.SourceStatus{}, err
	}
	return g.next.Resume(ctx, name, target)
}

func (g guard) Decide(ctx context.Context, name string, decision api.Decision) (api.SourceStatus, error) {
	if err := g.gate.Allow(ctx, access.RetryOrSkip); err != nil {
		return api.SourceStatus{}, err
	}
	return g.next.Decide(ctx, name, decision)
}

func (g guard) Wait(ctx context.Context, name, target string, timeout time.Duration) (api.SourceStatus, error) {
	if err := g.gate.Allow(ctx, access.Wait); err != nil {
		return api.SourceStatus{}, err
	}
	return g.next.Wait(ctx, name, target, timeout)
}

func (g guard) ArchivedFiles(ctx context.Context, name string) ([]api.ArchivedFile, error) {
	if err := g.gate.Allow(ctx, access.ListArchive); err != nil {
		return nil, err
	}
	return g.next.ArchivedFiles(ctx, name)
}

func (g guard) ExportFile(ctx context.Context, name string, file api.ArchivedFile, out io.Writer) error {
	if err := g.gate.Allow(ctx, access.ExportFile); err != nil {
		return err
	}
	return g.next.ExportFile(ctx, name, file, out)
}
