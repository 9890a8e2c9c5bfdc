package recovery

import (
	"context"
	"slices"
	"sync"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// findings has each standby's last verification. The keys of rows are never stored, as no mask would reach them.
type findings struct {
	mu        sync.Mutex
	byStandby map[string]api.Verification
}

func (f *findings) keep(result api.Verification) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byStandby == nil {
		f.byStandby = map[string]api.Verification{}
	}
	result.Differences = slices.Clone(result.Differences)
	f.byStandby[result.Standby] = result
}

func (f *findings) of(standby string) (_ api.Verification, kept bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	result, kept := f.byStandby[standby]
	return result, kept
}

// differences returns the last verification. Whoever is shown the keys of rows goes on the record.
func (v verification) differences(ctx context.Context) (api.Verification, error) {
	result, kept := v.findings.of(v.standby.Name)
	if !kept || v.standby.CurrentVerification() == nil {
		return api.Verification{}, refusal.NotFound.Errorf("%s has not been verified since it was named or the mirror "+
			"started, and which rows differ is never stored; run `afterimage verify %s`", v.standby.Label(),
			v.standby.Label().Target())
	}
	result.Differences = v.discreet(ctx, result.Differences)
	caller, name := access.Of(ctx), v.source.Name
	reads := caller.MayOn(access.Read, name)
	for i, d := range result.Differences {
		result.Differences[i].Detail = caller.Discreet(d.Detail)
		if d.Key != "" && !reads {
			result.Differences[i].Key = checkup.HiddenKey
		}
	}
	if !slices.ContainsFunc(result.Differences, checkup.Difference.NamesRow) {
		return result, nil
	}
	return result, v.source.Gate.Log.Add(caller, name, "read which rows differ on "+v.standby.Label().String())
}

// discreet returns a copy without the keys that a rule masks or that have been erased. Only an admin gets those that
// are whole rows.
func (v verification) discreet(ctx context.Context, differences []checkup.Difference) []checkup.Difference {
	differences = slices.Clone(differences)
	if !slices.ContainsFunc(differences, checkup.Difference.NamesRow) {
		return differences
	}
	isMasked := v.maskedKeys(ctx)
	for i, d := range differences {
		switch {
		case d.Key == "":
		case v.isErased(d):
			differences[i].Key = erasure.Placeholder
		case d.WholeRow && !access.Of(ctx).May(access.Administer), isMasked(d):
			differences[i].Key = checkup.HiddenKey
		}
	}
	return differences
}

// isErased allows for a row that the source has deleted since, and that only the standby can still have.
func (v verification) isErased(d checkup.Difference) bool {
	return slices.ContainsFunc(v.source.Erasures().WithKey(d.TableName, erasure.RowNamed(d.Key)),
		func(e archive.NotedErasure) bool { return len(e.Living) > 0 || d.Problem == checkup.Extra })
}

// maskedKeys returns a test for a key with a masked column. If the masks cannot be known, any key may have one.
func (v verification) maskedKeys(ctx context.Context) func(checkup.Difference) bool {
	if !v.source.Policy(v.source.Control.State().Profiles).Masks() {
		return func(checkup.Difference) bool { return false }
	}
	masker, err := v.pipeline.Recorder.ArchiveMasker(ctx).Current()
	return func(d checkup.Difference) bool {
		return err != nil || slices.ContainsFunc(d.KeyColumns.Names(), func(column string) bool {
			return masker.Hides(d.TableName, column)
		})
	}
}
