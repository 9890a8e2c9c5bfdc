package console

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// rulePages add and edit one rule.
type rulePages struct{ *visit }

func ruleRoutes() []Route {
	return []Route{
		{"GET /profiles/rule", access.AddRule, on(rulePages.ruleForm)},
		{"POST /profiles/rule", access.AddRule, on(rulePages.addRule)},
	}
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

func (v rulePages) ruleForm() error {
	if v.r.Form.Has("number") {
		return v.editForm()
	}
	return render(v.visit, "rule", "New rule", v.rulePage())
}

func (v rulePages) rulePage() rulePage {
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
func (v rulePages) typedRule() (rule rules.Rule, err error) {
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

func (v rulePages) addRule() error {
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

// concealTyped returns the index'th URL of a form as a page repeats it.
func concealTyped(text string, index int) string {
	if receiver.HasPlaceholder(text) {
		return text
	}
	return receiver.Conceal(text, fmt.Sprint("new", index+1))
}

// typedReceivers returns those of the form, with the secrets that were typed before it was shown again.
func (v rulePages) typedReceivers() []string {
	typed := rules.SplitReceivers(v.r.Form["alert"])
	if earlier, held := v.session.secrets.find(v.r.PostForm.Get("held-receivers")); held {
		for i, whole := range strings.Split(earlier, "\n") {
			for j := range typed {
				if typed[j] == concealTyped(whole, i) {
					typed[j] = whole
				}
			}
		}
	}
	return typed
}

// holdReceivers lets a form that is shown again keep secrets that its page does not repeat.
func (v rulePages) holdReceivers() (shown, id string) {
	typed := v.typedReceivers()
	if v.r.PostForm.Has("alert") && len(typed) > 0 {
		id = v.session.secrets.hold(strings.Join(typed, "\n"))
	}
	return concealAll(typed), id
}

func concealAll(typed []string) string {
	shown := make([]string, len(typed))
	for i, text := range typed {
		shown[i] = concealTyped(text, i)
	}
	return strings.Join(shown, ", ")
}
