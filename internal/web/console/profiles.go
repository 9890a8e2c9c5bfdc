package console

import (
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// profilePages list the rules, and the places that may receive alerts.
type profilePages struct{ *visit }

func profileRoutes() []Route {
	return []Route{
		{"GET /profiles", access.ListProfiles, on(profilePages.profiles)},
		{"POST /profiles/rule/remove", access.RemoveRule, on(profilePages.removeRule)},
		{"POST /profiles/receivers", access.AllowReceiver, on(profilePages.allowReceiver)},
		{"POST /profiles/receivers/revoke", access.RevokeReceiver, on(profilePages.revokeReceiver)},
	}
}

type profilesPage struct {
	Profiles  []listedProfile
	Revisions []revision
	// Allowed has where alerts may go, and Administers says that the caller may change that.
	Allowed     []api.AllowedReceiver
	Administers bool
}

type listedProfile struct {
	api.Profile
	// Removals has what removing each rule would end. It is nil unless the caller may change the profile.
	Removals []api.ProfileChange
}

// revision is work that brings a trail into line with the rules.
type revision struct {
	Source string
	progress.Report
}

func (v profilePages) profiles() error {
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
			ends, err := rulePages(v).previewRule(profile, i+1)
			if err != nil {
				return err
			}
			listed.Removals = append(listed.Removals, ends)
		}
		p.Profiles = append(p.Profiles, listed)
	}
	for _, status := range v.mirror.Status(v.ctx).Sources {
		for _, task := range status.Tasks {
			if task.Kind == recorder.BackfillTask || task.Kind == api.PurgeTask {
				p.Revisions = append(p.Revisions, revision{status.Name, task})
			}
		}
	}
	return render(v.visit, "profiles", "Profiles", p)
}

func (v profilePages) removeRule() error {
	name, number, applied := rulePages(v).namedRule()
	notices := []string{"The rule is removed. Records that no other rule wants are being purged."}
	if profile, err := v.mirror.Profile(v.ctx, name); err == nil && profile.Changeable {
		ends, _ := rulePages(v).previewRule(profile, number) // The removal fails for the same cause.
		notices = append(notices, ends.Warnings()...)
	}
	return v.conclude(v.mirror.RemoveRule(v.shown(v.ctx), name, number, applied), v.profiles, "/profiles", notices...)
}

func (v profilePages) allowReceiver() error {
	allowed, err := v.mirror.AllowReceiver(v.ctx, receiver.Allowance{
		Place:     strings.TrimSpace(v.r.PostForm.Get("place")),
		Authority: strings.TrimSpace(v.r.PostForm.Get("authority")),
	})
	return v.conclude(err, v.profiles, "/profiles", "Rules may now send rows to "+allowed.Place+".")
}

func (v profilePages) revokeReceiver() error {
	revoked, err := v.mirror.RevokeReceiver(v.ctx, v.r.PostForm.Get("revoke"))
	notices := append([]string{"The entry " + revoked.Revoked + " is revoked."}, revoked.Warnings...)
	return v.conclude(err, v.profiles, "/profiles", notices...)
}
