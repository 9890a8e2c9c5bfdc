package console

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

type profilesPage struct {
	Profiles  []listedProfile
	Backfills []backfill
	// Allowed has where alerts may go, and Administers says that the caller may change that.
	Allowed     []api.AllowedReceiver
	Administers bool
}

type listedProfile struct {
	api.Profile
	// Removals has what removing each rule would end. It is nil unless the caller may change the profile.
	Removals []api.ProfileChange
}

type backfill struct {
	Source string
	progress.Report
}

func (v *visit) profiles() error {
	all, err := v.mirror.Profiles(v.ctx)
	if err != nil {
		return err
	}
	receivers, err := v.mirror.AllowedReceivers(v.ctx)
	if err != nil {
		return err
	}
	p := profilesPage{Allowed: receivers.Allowed, Administers: v.caller.May(access.Administer)}
	for _, profile := range all.Profiles {
		listed := listedProfile{Profile: profile}
		for i := 0; i < len(profile.Rules) && profile.Changeable; i++ {
			ends, err := v.previewRule(profile, i+1)
			if err != nil {
				return err
			}
			listed.Removals = append(listed.Removals, ends)
		}
		p.Profiles = append(p.Profiles, listed)
	}
	for _, status := range v.mirror.Status(v.ctx).Sources {
		for _, task := range status.Tasks {
			if task.Kind == recorder.BackfillTask {
				p.Backfills = append(p.Backfills, backfill{status.Name, task})
			}
		}
	}
	return render(v, "profiles", "Profiles", p)
}

type rulePage struct {
	Sources, Profiles []string
	Databases         []database
	Operations        []change.Op
	// Patterns are those of the rule that name no known table or database.
	Patterns []string
	// Editing says that the rule takes the place of another. Ends is what the reader is asked to agree to.
	Editing bool
	Ends    api.ProfileChange
	// Receivers has no secret. HeldReceivers is the id under which the session has those that were typed.
	Receivers, HeldReceivers string
}

func (v *visit) ruleForm() error {
	if v.r.Form.Has("number") {
		return v.editForm()
	}
	return render(v, "rule", "New rule", v.rulePage())
}

func (v *visit) rulePage() rulePage {
	p := rulePage{
		Operations: []change.Op{
			change.Insert, change.Update, change.Delete, change.Statement, change.DDL, change.Account,
		},
	}
	var tables []api.Table
	for _, status := range v.mirror.Status(v.ctx).Sources {
		more, _ := v.mirror.Tables(v.ctx, status.Name) // Those of a source that cannot be opened can be typed.
		p.Sources, tables = append(p.Sources, status.Name), append(tables, more...)
	}
	p.Databases = byDatabase(tables)
	suggested, _ := v.mirror.Profiles(v.ctx) // A name can be typed.
	for _, profile := range suggested.Profiles {
		if profile.Owner == v.caller.Name && profile.Changeable {
			p.Profiles = append(p.Profiles, profile.Name)
		}
	}
	p.offer(v.r.Form)
	p.Receivers, p.HeldReceivers = v.holdReceivers()
	return p
}

// typedRule reads the form.
func (v *visit) typedRule() (rule rules.Rule, err error) {
	form := filled(v.r.PostForm)
	for _, key := range []string{
		"source", "tables", "ops", "accounts", "except_accounts", "mask", "alert_per", "since", "keep",
	} {
		if text := strings.TrimSpace(form.Get(key)); text != "" {
			form[key][0] = text
			if failure := rule.Set(key, form[key], time.Now()); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", key, failure))
			}
		}
	}
	rule.Alert = v.typedReceivers()
	rule.Tables = append(form["table"], rule.Tables...) // One that was picked may have a comma in its name.
	return rule, refusal.Invalid.Wrap(err)
}

func (v *visit) addRule() error {
	if v.r.Form.Has("number") {
		return v.editRule()
	}
	var applied api.AppliedProfile
	rule, err := v.typedRule()
	if err == nil {
		applied, err = v.mirror.AddRule(v.ctx, strings.TrimSpace(v.r.PostForm.Get("profile")), rule)
	}
	return v.conclude(err, v.ruleForm, "/profiles", slices.Concat([]string{
		"The rule is in force, in the profile " + applied.Name + ".",
	}, applied.Notes, applied.Warnings)...)
}

func (v *visit) removeRule() error {
	name, number, applied := v.namedRule()
	notices := []string{"The rule is removed. Records that no other rule wants are being purged."}
	if profile, err := v.mirror.Profile(v.ctx, name); err == nil && profile.Changeable {
		ends, _ := v.previewRule(profile, number) // The removal fails for the same cause.
		notices = append(notices, ends.Warnings()...)
	}
	return v.conclude(v.mirror.RemoveRule(v.shown(v.ctx), name, number, applied), v.profiles, "/profiles", notices...)
}
