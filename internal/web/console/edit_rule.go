package console

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// namedRule reads which rule a request is about. What cannot be read matches no rule.
func (v rulePages) namedRule() (profile string, number int, applied time.Time) {
	number, _ = strconv.Atoi(v.r.Form.Get("number"))
	applied, _ = time.Parse(time.RFC3339Nano, v.r.Form.Get("applied"))
	return v.r.Form.Get("profile"), number, applied
}

// editedProfile returns the profile of the named rule, if it is as it was when the rule was listed.
func (v rulePages) editedProfile() (profile api.Profile, number int, err error) {
	name, number, applied := v.namedRule()
	if profile, err = v.mirror.Profile(v.ctx, name); err != nil {
		return profile, 0, err
	}
	if !profile.Applied.Equal(applied) || number < 1 || number > len(profile.Rules) {
		return profile, 0, refusal.Conflict.Errorf(
			"nothing was done, as the profile %s has been changed meanwhile; open its rule again from Profiles", name)
	}
	return profile, number, nil
}

// previewRule says what would end if some rules, or none, took the place of one.
func (v rulePages) previewRule(profile api.Profile, number int, others ...rules.Rule) (api.ProfileChange, error) {
	next := rules.Profile{Name: profile.Name, Rules: slices.Clone(profile.Rules)}
	if number >= 1 && number <= len(next.Rules) {
		next.Rules = slices.Replace(next.Rules, number-1, number, others...)
	}
	return v.mirror.PreviewProfile(v.ctx, next)
}

// formOf fills the form so that saving it gives the same rule.
func formOf(r rules.Rule) url.Values {
	list := func(values []string) []string { return []string{strings.Join(values, ", ")} }
	form := url.Values{"table": r.Tables, "source": r.Sources, "ops": r.Ops, "accounts": list(r.Accounts),
		"except_accounts": list(r.ExceptAccounts), "mask": list(r.Mask), "alert": list(r.Alert), "keep": {r.Keeping()}}
	form.Set("alert_per", string(r.AlertPer))
	if !r.Since.IsZero() {
		form.Set("since", r.Since.Format(time.RFC3339Nano))
	}
	return form
}

// offer gives each choice in a form its box. Without one, saving would drop it and so change the rule.
func (p *rulePage) offer(form url.Values) {
	for _, source := range form["source"] {
		if source != "" && !slices.Contains(p.Sources, source) {
			p.Sources = append(p.Sources, source)
		}
	}
	for _, op := range form["ops"] {
		if op != "" && !slices.Contains(p.Operations, change.Op(op)) {
			p.Operations = append(p.Operations, change.Op(op))
		}
	}
	listed := map[string]bool{"": true}
	for _, database := range p.Databases {
		listed[database.Name+".*"] = true
		for _, table := range database.Tables {
			listed[table.String()] = true
		}
	}
	p.Patterns = slices.DeleteFunc(slices.Clone(form["table"]), func(pattern string) bool { return listed[pattern] })
}

func (v rulePages) editForm() error {
	profile, number, err := v.editedProfile()
	if err != nil {
		return err
	}
	maps.Copy(v.r.Form, formOf(profile.Rules[number-1]))
	return v.showEdit(api.ProfileChange{})
}

func (v rulePages) showEdit(ends api.ProfileChange) error {
	p := v.rulePage()
	p.Editing, p.Ends = true, ends
	return render(v.visit, "rule", "Edit a rule", p)
}

// editRule asks first if the edit ends a mask or drops alerts.
func (v rulePages) editRule() error {
	again := func() error { return v.showEdit(api.ProfileChange{}) }
	profile, number, err := v.editedProfile()
	if err != nil {
		return v.conclude(err, again, "")
	}
	rule, err := v.typedRule()
	if err != nil {
		return v.conclude(err, again, "")
	}
	if earlier := profile.Rules[number-1]; rule.Since.Equal(earlier.Since) {
		rule.SinceAge = earlier.SinceAge
	}
	ends, err := v.previewRule(profile, number, rule)
	if err != nil {
		return v.conclude(err, again, "")
	}
	if len(ends.Warnings()) > 0 && string(ends.Revision) != v.r.PostForm.Get("shown") {
		v.repeatable = true
		return v.showEdit(ends)
	}
	applied, err := v.mirror.ReplaceRule(api.WithShown(v.ctx, ends.Revision), profile.Name, number, profile.Applied,
		rule)
	notices := slices.Concat([]string{"The rule is saved, in the profile " + profile.Name + "."}, applied.Notes,
		applied.Warnings)
	return v.conclude(err, again, "/profiles", notices...)
}
