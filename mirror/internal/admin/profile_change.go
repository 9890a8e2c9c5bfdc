package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// PreviewProfile implements api.Mirror. It leaves what is wrong with a profile to ApplyProfile.
func (m *ProfileService) PreviewProfile(ctx context.Context, next rules.Profile) (ends api.ProfileChange, err error) {
	err = m.edit(ctx, next.Name, func(earlier rules.Version) error {
		next.Rules = m.Control.State().Profiles.Reveal(next.Name, next.Rules...)
		next, _ = next.Succeed(earlier.Profile)
		_ = confine(next.Rules, access.Of(ctx))
		ends = m.describeChange(ctx, next)
		return nil
	})
	return ends, err
}

func (m *ProfileService) describeChange(ctx context.Context, next rules.Profile) api.ProfileChange {
	ruleHistory := m.Control.State().Profiles
	ends := api.ProfileChange{Unmasks: ruleHistory.Unmasks(next), DropsAlerts: []string{}}
	for _, s := range m.Sources.Visible(ctx) {
		failing := s.Recorder.Alerts.Undelivered.Get()
		if len(failing) == 0 {
			continue
		}
		for _, receiver := range ruleHistory.Silences(next, s.Source.Name) {
			name := rules.ReceiverName(receiver)
			if failing[receiver] != nil && !slices.Contains(ends.DropsAlerts, name) {
				ends.DropsAlerts = append(ends.DropsAlerts, name)
			}
		}
	}
	earlier, _ := ruleHistory.Find(next.Name)
	ends.Revision = api.RevisionOf(append(ends.Warnings(), earlier.Time.UTC().Format(time.RFC3339Nano))...)
	return ends
}

// confirmChange refuses a change that would end other things than its caller was shown.
func (m *ProfileService) confirmChange(ctx context.Context, next rules.Profile) (api.ProfileChange, error) {
	ends, now := m.describeChange(ctx, next), "there is no such profile"
	if earlier, exists := m.Control.State().Profiles.Find(next.Name); exists {
		now = "it was last applied at " + trail.Minute(earlier.Time)
	}
	return ends, ends.Revision.Check(ctx, "the profile "+next.Name+", or what its change ends,",
		strings.Join(append([]string{now}, ends.Warnings()...), ", and "))
}
