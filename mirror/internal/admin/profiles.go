package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// ProfileService is the part of api.Mirror that keeps the profiles.
type ProfileService struct {
	source.Shared
	Sources pipeline.Set
	// changing makes the check of a profile and its change one step.
	changing sync.Mutex
}

const firstKeep = 30 * 24 * time.Hour

// AddFirstProfile gives a mirror its first profile.
func (m *ProfileService) AddFirstProfile() error {
	if len(m.Control.State().Profiles) > 0 {
		return nil
	}
	now, profile := time.Now().UTC(), rules.Everything(firstKeep)
	return m.Control.Apply(control.Command{
		Time: now, Note: "the mirror began with the profile everything: " + profile.String(),
		Profile: &rules.Version{Profile: profile, Time: now},
	})
}

func NoProfile(name string) error {
	return refusal.NotFound.Errorf("there is no profile %q; `afterimage profile list` shows those that there are", name)
}

// edit runs a change to a profile that the caller may change. Earlier has no rules if there is no such profile yet.
func (m *ProfileService) edit(ctx context.Context, name string, change func(earlier rules.Version) error) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	earlier, exists := m.Control.State().Profiles.Find(name)
	// A change that has waited its turn must not bring back what the end of its caller's rights has just stopped.
	if caller := access.Of(ctx); !m.Gate.Holds(caller) {
		return refusal.Unauthenticated.Wrap(access.ErrRevoked)
	} else if !exists {
		earlier.Owner = caller.Name
	} else if err := m.demandOwner(caller, earlier); err != nil {
		return err
	}
	return change(earlier)
}

// ApplyProfile implements api.Mirror.
func (m *ProfileService) ApplyProfile(
	ctx context.Context, profile rules.Profile,
) (applied api.AppliedProfile, err error) {
	err = m.edit(ctx, profile.Name, func(earlier rules.Version) error {
		profile.Rules = m.Control.State().Profiles.Reveal(profile.Name, profile.Rules...)
		if profile, err = profile.Succeed(earlier.Profile); err != nil {
			return refusal.Invalid.Wrap(err)
		}
		applied, err = m.apply(ctx, profile, earlier)
		return err
	})
	return applied, err
}

// AddRule implements api.Mirror.
func (m *ProfileService) AddRule(
	ctx context.Context, name string, rule rules.Rule,
) (applied api.AppliedProfile, err error) {
	err = m.edit(ctx, name, func(earlier rules.Version) error {
		rule = m.Control.State().Profiles.Reveal(name, rule)[0]
		if rule, err = rule.Succeed(); err != nil {
			return refusal.Invalid.Wrap(err)
		}
		applied, err = m.apply(ctx, rules.Profile{Name: name, Rules: append(slices.Clone(earlier.Profile.Rules), rule)},
			earlier)
		return err
	})
	return applied, err
}

// editRule is edit for a profile that is still as it was applied at some time. Change gets a copy of its rules.
func (m *ProfileService) editRule(ctx context.Context, name string, number int, applied time.Time,
	change func(all []rules.Rule, earlier rules.Version) error) error {
	return m.edit(ctx, name, func(earlier rules.Version) error {
		if !earlier.Time.Equal(applied) || number < 1 || number > len(earlier.Profile.Rules) {
			return refusal.Conflict.Errorf("nothing was done, as the profile %s has been changed meanwhile; "+
				"look at it again", name)
		}
		return change(slices.Clone(earlier.Profile.Rules), earlier)
	})
}

// RemoveRule implements api.Mirror.
func (m *ProfileService) RemoveRule(ctx context.Context, name string, number int, applied time.Time) error {
	return m.editRule(ctx, name, number, applied, func(all []rules.Rule, earlier rules.Version) error {
		all = slices.Delete(all, number-1, number)
		if len(all) == 0 {
			return m.deleteProfile(ctx, name)
		}
		_, err := m.apply(ctx, rules.Profile{Name: name, Rules: all}, earlier)
		return err
	})
}

// ReplaceRule implements api.Mirror.
func (m *ProfileService) ReplaceRule(ctx context.Context, name string, number int, applied time.Time,
	rule rules.Rule) (result api.AppliedProfile, err error) {
	err = m.editRule(ctx, name, number, applied, func(all []rules.Rule, earlier rules.Version) error {
		rule = m.Control.State().Profiles.Reveal(name, rule)[0]
		if all[number-1], err = rule.Succeed(all[number-1]); err != nil {
			return refusal.Invalid.Wrap(err)
		}
		result, err = m.apply(ctx, rules.Profile{Name: name, Rules: all}, earlier)
		return err
	})
	return result, err
}

func (m *ProfileService) apply(
	ctx context.Context, profile rules.Profile, earlier rules.Version,
) (api.AppliedProfile, error) {
	applied := api.AppliedProfile{Name: profile.Name, Outcome: "created", Warnings: []string{}, Notes: []string{}}
	if err := profile.Check(); err != nil {
		return applied, refusal.Invalid.Wrap(err)
	}
	if err := confine(profile.Rules, access.Of(ctx)); err != nil {
		m.Gate.NoteRefusal(access.Of(ctx), "apply the profile "+profile.Name+
			", which names a source that is not theirs")
		return applied, refusal.Forbidden.Wrap(err)
	}
	if len(earlier.Profile.Rules) > 0 {
		applied.Outcome = "changed"
	}
	profile, notes := m.Control.State().Profiles.SettleKeeps(profile)
	ends, err := m.confirmChange(ctx, profile)
	if err != nil {
		return applied, err
	}
	allowed, err := ReceiverService{m.Shared}.admit(ctx, profile, earlier.Profile)
	if err != nil {
		return applied, err
	}
	notes = append(notes, allowed...)
	if earlier.Profile.YAML() == profile.YAML() && len(earlier.Stopped) == 0 {
		applied.Outcome = "unchanged"
	} else if err := m.publish(ctx, profile, earlier.Owner,
		fmt.Sprintf("the profile %s was %s: %s", profile.Name, applied.Outcome, profile)); err != nil {
		return applied, err
	}
	applied.Warnings, applied.Notes = append(applied.Warnings, ends.Warnings()...), append(applied.Notes, notes...)
	m.advise(profile, &applied)
	return applied, nil
}

// confine has the rules of an auditor who is limited to some sources name those.
func confine(all []rules.Rule, caller access.Caller) error {
	for i, rule := range all {
		if len(caller.Sources) > 0 && (len(rule.Sources) == 0 || slices.Contains(rule.Sources, "*")) {
			all[i].Sources = caller.Sources
		} else if other := slices.IndexFunc(rule.Sources, func(name string) bool {
			return !caller.Sees(name)
		}); other >= 0 {
			return fmt.Errorf("rule %d: %s may not audit the source %s; name only %s", i+1, caller.Name,
				rule.Sources[other], strings.Join(caller.Sources, ", "))
		}
	}
	return nil
}

// publish makes a new version, which holds from where each source's archive ends now.
func (m *ProfileService) publish(ctx context.Context, profile rules.Profile, owner, note string) error {
	version := rules.Version{Profile: profile, Owner: owner, Time: time.Now().UTC(), From: map[string]trail.Place{}}
	for _, s := range m.Sources.All() {
		if s.Source.OpenErr != nil && !access.Of(ctx).Sees(s.Source.Name) {
			return refusal.Conflict.Errorf("rules cannot change while some data cannot be opened; ask an admin")
		}
		if s.Source.OpenErr != nil {
			return refusal.Conflict.Errorf("rules cannot change while a source's data cannot be opened: %w",
				s.Source.OpenErr)
		}
		s.Source.RetentionLock.RLock() // Retention must not take what a backfill is about to need.
		defer s.Source.RetentionLock.RUnlock()
		version.From[s.Source.Settings.Get().ID] = recorder.PlaceOf(s.Source.Progress().Committed)
	}
	return m.Control.Apply(control.Command{
		Time: version.Time, Note: note, By: access.Of(ctx).Actor(), Profile: &version,
	})
}

// advise says what a profile's author would want to know.
func (m *ProfileService) advise(profile rules.Profile, applied *api.AppliedProfile) {
	for _, place := range notAllowed(m.Control.State().Allowlist, profile.Receivers()) {
		applied.Warnings = append(applied.Warnings, "alerts wait, as "+receiver.NotAllowedError{Place: place}.Error())
	}
	for i, rule := range profile.Rules {
		known, prefix := map[change.TableName][]string{}, fmt.Sprintf("rule %d: ", i+1)
		for _, name := range rule.Sources {
			if _, err := m.Sources.Find(name); err != nil && name != "*" {
				applied.Warnings = append(applied.Warnings, prefix+"there is no source "+name+" so far")
			}
		}
		for _, s := range m.Sources.All() {
			if !rule.Covers(s.Source.Name) || s.Source.OpenErr != nil {
				continue
			}
			if d := s.Recorder.Status.Get().Dictionary; d != nil {
				for name, columns := range d.Known() {
					known[name] = append(known[name], columns...)
				}
			}
			if len(rule.Mask) > 0 && s.Recorder.LacksStatements() {
				applied.Notes = append(applied.Notes,
					prefix+s.Source.Name+" has logged rows without their statements, "+
						"where a mask knows a copy only by its values or its name; "+
						"turn on binlog_rows_query_log_events (MySQL) or binlog_annotate_row_events")
			}
			began := s.Source.LogBegan()
			if !rule.Since.IsZero() && rule.Since.Before(began) && !s.Source.Archive.State().Received.IsZero() {
				applied.Notes = append(applied.Notes,
					fmt.Sprintf("%sthe archive of %s reaches back only to %s (%s), and not to %s",
						prefix, s.Source.Name, trail.Minute(began), s.Source.Archive.State().Start(),
						trail.Minute(rule.Since)))
			}
		}
		if warning := rule.KeepWarning(); warning != "" {
			applied.Warnings = append(applied.Warnings, prefix+warning)
		} else if rule.Keep == rules.KeepNone && len(rule.Alert) == 0 {
			applied.Notes = append(applied.Notes, prefix+"it only masks, and keeps no record")
		}
		for _, warning := range rule.Misses(known) {
			applied.Warnings = append(applied.Warnings, prefix+warning)
		}
	}
}

// DeleteProfile implements api.Mirror.
func (m *ProfileService) DeleteProfile(ctx context.Context, name string) error {
	if _, err := m.Profile(ctx, name); err != nil {
		return err
	}
	return m.edit(ctx, name, func(earlier rules.Version) error {
		if len(earlier.Profile.Rules) == 0 {
			return NoProfile(name)
		}
		return m.deleteProfile(ctx, name)
	})
}

func (m *ProfileService) deleteProfile(ctx context.Context, name string) error {
	if _, err := m.confirmChange(ctx, rules.Profile{Name: name}); err != nil {
		return err
	}
	return m.publish(ctx, rules.Profile{Name: name}, "", "the profile "+name+" was deleted")
}

// Profiles implements api.Mirror.
func (m *ProfileService) Profiles(ctx context.Context) (api.Profiles, error) {
	list := api.Profiles{Profiles: []api.Profile{}}
	for _, name := range m.Control.State().Profiles.Names() {
		if profile, err := m.Profile(ctx, name); err == nil {
			list.Profiles = append(list.Profiles, profile)
		}
	}
	return list, nil
}

// Profile implements api.Mirror.
func (m *ProfileService) Profile(ctx context.Context, name string) (api.Profile, error) {
	caller := access.Of(ctx)
	ruleHistory := m.Control.State().Profiles
	version, _ := ruleHistory.Find(name)
	visible, changeable := pipeline.Visible(m.Sources, caller, version), mayChange(caller, version)
	if !visible.Named {
		return api.Profile{}, NoProfile(name)
	}
	profile, concealed := rules.Profile{Name: name, Rules: visible.Rules}, ruleHistory.Concealed(name)
	for i, rule := range profile.Rules {
		profile.Rules[i].Alert = nil
		for _, text := range rule.Alert {
			shown := rules.ReceiverName(text)
			if changeable {
				shown = concealed[text]
			}
			profile.Rules[i].Alert = append(profile.Rules[i].Alert, shown)
		}
	}
	shown := api.Profile{Profile: profile, Applied: version.Time, Owner: version.Owner, Changeable: changeable}
	if changeable {
		shown.Warnings = version.Warnings()
	}
	shown.Undelivered = m.undelivered(ctx, version.Profile)
	return shown, nil
}

func (m *ProfileService) undelivered(ctx context.Context, profile rules.Profile) (failures []string) {
	for _, s := range m.Sources.Visible(ctx) {
		for text, err := range s.Alerts.Undelivered.Get() {
			sends := func(r rules.Rule) bool { return r.Covers(s.Source.Name) && slices.Contains(r.Alert, text) }
			if slices.ContainsFunc(profile.Rules, sends) {
				failures = append(failures, access.Of(ctx).Discreet(fmt.Sprintf(
					"the alerts of %s are waiting for %s, which is not taking them: %v", s.Source.Name,
					rules.ReceiverName(text), err)))
			}
		}
	}
	slices.Sort(failures)
	return failures
}
