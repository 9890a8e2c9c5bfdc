package rights

import (
	"context"
	"io"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/proof"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func (g guard) Search(ctx context.Context, query trail.Query, forFormat string, printer trail.Printer) error {
	if err := g.gate.Allow(ctx, access.SearchTrail); err != nil {
		return err
	}
	return g.next.Search(ctx, query, forFormat, printer)
}

func (g guard) Records(ctx context.Context, query trail.Query, paging api.Paging) (trail.RecordPage, error) {
	if err := g.gate.Allow(ctx, access.PageRecords); err != nil {
		return trail.RecordPage{}, err
	}
	return g.next.Records(ctx, query, paging)
}

func (g guard) Transactions(ctx context.Context, query trail.Query, paging api.Paging) (trail.TransactionPage, error) {
	if err := g.gate.Allow(ctx, access.PageTransactions); err != nil {
		return trail.TransactionPage{}, err
	}
	return g.next.Transactions(ctx, query, paging)
}

func (g guard) Activity(ctx context.Context, query trail.Query) (trail.Activity, error) {
	if err := g.gate.Allow(ctx, access.CountActivity); err != nil {
		return trail.Activity{}, err
	}
	return g.next.Activity(ctx, query)
}

func (g guard) Export(ctx context.Context, query trail.Query, format string, out io.Writer) error {
	if err := g.gate.Allow(ctx, access.Export); err != nil {
		return err
	}
	return g.next.Export(ctx, query, format, out)
}

func (g guard) Follow(ctx context.Context, query trail.Query, printer trail.Printer) error {
	if err := g.gate.Allow(ctx, access.FollowTrail); err != nil {
		return err
	}
	return g.next.Follow(ctx, query, printer)
}

func (g guard) History(ctx context.Context, query trail.Query, printer trail.Printer) error {
	if err := g.gate.Allow(ctx, access.ReadRowHistory); err != nil {
		return err
	}
	return g.next.History(ctx, query, printer)
}

func (g guard) Report(ctx context.Context, query trail.Query, by []string) (trail.Report, error) {
	if err := g.gate.Allow(ctx, access.MakeReport); err != nil {
		return trail.Report{}, err
	}
	return g.next.Report(ctx, query, by)
}

func (g guard) Coverage(ctx context.Context, query trail.Query) (trail.Coverage, error) {
	if err := g.gate.Allow(ctx, access.ReadCoverage); err != nil {
		return trail.Coverage{}, err
	}
	return g.next.Coverage(ctx, query)
}

func (g guard) Seal(ctx context.Context) (api.Seal, error) {
	if err := g.gate.Allow(ctx, access.GetSeal); err != nil {
		return api.Seal{}, err
	}
	return g.next.Seal(ctx)
}

func (g guard) CheckSeals(ctx context.Context, kept api.Seal) (proof.Result, error) {
	if err := g.gate.Allow(ctx, access.CheckSeals); err != nil {
		return proof.Result{}, err
	}
	return g.next.CheckSeals(ctx, kept)
}

func (g guard) ApplyProfile(ctx context.Context, profile rules.Profile) (api.AppliedProfile, error) {
	if err := g.gate.Allow(ctx, access.ApplyProfile); err != nil {
		return api.AppliedProfile{}, err
	}
	return g.next.ApplyProfile(ctx, profile)
}

func (g guard) AddRule(ctx context.Context, name string, rule rules.Rule) (api.AppliedProfile, error) {
	if err := g.gate.Allow(ctx, access.AddRule); err != nil {
		return api.AppliedProfile{}, err
	}
	return g.next.AddRule(ctx, name, rule)
}

func (g guard) RemoveRule(ctx context.Context, name string, number int, applied time.Time) error {
	if err := g.gate.Allow(ctx, access.RemoveRule); err != nil {
		return err
	}
	return g.next.RemoveRule(ctx, name, number, applied)
}

func (g guard) ReplaceRule(
	ctx context.Context, name string, number int, applied time.Time, rule rules.Rule,
) (api.AppliedProfile, error) {
	if err := g.gate.Allow(ctx, access.AddRule); err != nil {
		return api.AppliedProfile{}, err
	}
	return g.next.ReplaceRule(ctx, name, number, applied, rule)
}

func (g guard) PreviewProfile(ctx context.Context, profile rules.Profile) (api.ProfileChange, error) {
	if err := g.gate.Allow(ctx, access.PreviewProfile); err != nil {
		return api.ProfileChange{}, err
	}
	return g.next.PreviewProfile(ctx, profile)
}

func (g guard) Profiles(ctx context.Context) (api.Profiles, error) {
	if err := g.gate.Allow(ctx, access.ListProfiles); err != nil {
		return api.Profiles{}, err
	}
	return g.next.Profiles(ctx)
}

func (g guard) Profile(ctx context.Context, name string) (api.Profile, error) {
	if err := g.gate.Allow(ctx, access.ReadProfile); err != nil {
		return api.Profile{}, err
	}
	return g.next.Profile(ctx, name)
}

func (g guard) DeleteProfile(ctx context.Context, name string) error {
	if err := g.gate.Allow(ctx, access.DeleteProfile); err != nil {
		return err
	}
	return g.next.DeleteProfile(ctx, name)
}

func (g guard) Tables(ctx context.Context, name string) ([]api.Table, error) {
	if err := g.gate.Allow(ctx, access.ListTables); err != nil {
		return nil, err
	}
	return g.next.Tables(ctx, name)
}

func (g guard) Describe(ctx context.Context, name, table, at string) (api.Definition, error) {
	if err := g.gate.Allow(ctx, access.ReadDefinition); err != nil {
		return api.Definition{}, err
	}
	return g.next.Describe(ctx, name, table, at)
}

func (g guard) Versions(ctx context.Context, name, table string) ([]api.Version, error) {
	if err := g.gate.Allow(ctx, access.ReadVersions); err != nil {
		return nil, err
	}
	return g.next.Versions(ctx, name, table)
}

func (g guard) Show(ctx context.Context, request asof.Request, begin func(asof.Heading), out io.Writer) error {
	if err := g.gate.Allow(ctx, access.ReadRowsAsOf); err != nil {
		return err
	}
	return g.next.Show(ctx, request, begin, out)
}

func (g guard) Undo(ctx context.Context, request undo.Request, out io.Writer) error {
	if err := g.gate.Allow(ctx, access.ReadUndo); err != nil {
		return err
	}
	return g.next.Undo(ctx, request, out)
}

func (g guard) Moment(ctx context.Context, query trail.Query) (undo.Moment, error) {
	if err := g.gate.Allow(ctx, access.ReadUndo); err != nil {
		return undo.Moment{}, err
	}
	return g.next.Moment(ctx, query)
}

func (g guard) OpenWindow(ctx context.Context, window api.NewWindow) (api.Window, error) {
	if err := g.gate.Allow(ctx, access.OpenWindow); err != nil {
		return api.Window{}, err
	}
	return g.next.OpenWindow(ctx, window)
}

func (g guard) CloseWindow(ctx context.Context, name string) (api.ClosedWindow, error) {
	if err := g.gate.Allow(ctx, access.CloseWindow); err != nil {
		return api.ClosedWindow{}, err
	}
	return g.next.CloseWindow(ctx, name)
}

func (g guard) Windows(ctx context.Context) (api.Windows, error) {
	if err := g.gate.Allow(ctx, access.ListWindows); err != nil {
		return api.Windows{}, err
	}
	return g.next.Windows(ctx)
}

func (g guard) WindowChanges(ctx context.Context, name string, part api.WindowPart, printer trail.Printer) error {
	action := access.ReadDuringWindow
	if part == api.After {
		action = access.ReadAfterWindow
	}
	if err := g.gate.Allow(ctx, action); err != nil {
		return err
	}
	return g.next.WindowChanges(ctx, name, part, printer)
}
