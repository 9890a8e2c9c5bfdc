package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// GrantService is the part of api.Mirror that lets an operator read and recover rows for a while.
type GrantService struct {
	source.Shared
	Sources pipeline.Set
}

const (
	longestGrant  = 24 * time.Hour
	longestReason = 300
	mostGrants    = 20
)

func describeGrant(user string, g access.Grant) api.Grant {
	return api.Grant{
		ID: g.ID, User: user, Sources: append([]string{}, g.Sources...), Reason: g.Reason, By: g.By,
		Since: g.Since, Until: g.Until,
	}
}

// seenBy describes a grant without the sources that do not exist for a caller.
func seenBy(caller access.Caller, user string, g access.Grant) (_ api.Grant, seen bool) {
	shown := describeGrant(user, g)
	shown.Sources = slices.DeleteFunc(shown.Sources, func(name string) bool { return !caller.Sees(name) })
	return shown, len(g.Sources) == 0 || len(shown.Sources) > 0
}

// Grants implements api.Mirror.
func (m *GrantService) Grants(ctx context.Context) (api.GrantList, error) {
	list := api.GrantList{Grants: []api.Grant{}}
	for _, g := range m.Control.State().Grants(time.Now()) {
		if shown, seen := seenBy(access.Of(ctx), g.User, g.Grant); seen {
			list.Grants = append(list.Grants, shown)
		}
	}
	return list, nil
}

// GiveGrant implements api.Mirror. The alerts are queued first, so that no crash leaves a grant without them.
func (m *GrantService) GiveGrant(ctx context.Context, name string, request api.GrantRequest) (api.GivenGrant, error) {
	user, err := m.grantee(ctx, name)
	if err != nil {
		return api.GivenGrant{}, err
	}
	grant, err := m.draft(access.Of(ctx), request)
	if err != nil {
		return api.GivenGrant{}, err
	}
	given := api.GivenGrant{Grant: describeGrant(user.Name, grant), Warnings: []string{}}
	for _, s := range m.covered(grant) {
		if s.Source.OpenErr == nil {
			if err := announce(ctx, s, control.UserGrant{User: user.Name, Grant: grant}.String()); err != nil {
				return api.GivenGrant{}, fmt.Errorf("the grant's alert for %s cannot be stored, so it is not given: %w",
					s.Source.Name, err)
			}
		}
		if why := whyUnheard(s); why != "" {
			given.Warnings = append(given.Warnings, why)
		}
	}
	return given, m.store(ctx, control.GrantChange{User: user.Name, Give: &grant},
		fmt.Sprintf("the grant %s was given to %s, for %s, until %s: %s", grant.ID, user.Name,
			cmp.Or(strings.Join(grant.Sources, ", "), "all sources"), trail.Instant(grant.Until), grant.Reason))
}

// find takes a name in any letter case, as no two users' differ only in that.
func (m *GrantService) find(name string) (access.User, error) {
	for _, user := range m.Control.State().Users {
		if strings.EqualFold(user.Name, strings.TrimSpace(name)) {
			return user, nil
		}
	}
	return access.User{}, noUser(m.Control.State().Users, name, "`afterimage user me` shows each their name")
}

func (m *GrantService) grantee(ctx context.Context, name string) (access.User, error) {
	user, err := m.find(name)
	switch {
	case strings.EqualFold(strings.TrimSpace(name), access.Of(ctx).Name):
		return user, refusal.Conflict.Errorf("nobody can give a grant to themselves; name the operator who needs it")
	case err != nil:
		return user, err
	case !user.NeedsGrant():
		return user, refusal.Conflict.Errorf("%s has the role %s, and a grant is only for an operator; name one, "+
			"or have an admin change the role with `afterimage user set`", user.Name, user.Role)
	case len(user.Grants.At(time.Now())) >= mostGrants:
		return user, refusal.Conflict.Errorf("%s has %d grants; end one first, with `afterimage user ungrant`",
			user.Name, mostGrants)
	}
	return user, nil
}

// draft checks a request, and returns its grant.
func (m *GrantService) draft(giver access.Caller, request api.GrantRequest) (access.Grant, error) {
	length, err := when.Age(strings.ToLower(strings.TrimSpace(request.For)))
	reason, now := strings.Join(strings.Fields(request.Reason), " "), time.Now().UTC()
	grant := access.Grant{
		ID: strings.ToLower(rand.Text()[:8]), Reason: reason, By: giver.Name,
		Since: now.Truncate(time.Second), Until: now.Add(length).Round(time.Second),
	}
	switch {
	case err != nil:
		return grant, refusal.Invalid.Errorf("--for: %q is not a length of time, such as 30m or 2h", request.For)
	case length < time.Second || length > longestGrant:
		return grant, refusal.Invalid.Errorf("--for %s: a grant lasts from 1s to 24h; give another when it has expired",
			request.For)
	case reason == "":
		return grant, refusal.Invalid.Errorf("--reason: say what the grant is for, such as the incident's number")
	case utf8.RuneCountInString(reason) > longestReason || strings.ContainsFunc(reason, trail.IsUnprintable):
		return grant, refusal.Invalid.Errorf("--reason: write up to %d characters, all of them printable",
			longestReason)
	}
	for _, name := range request.Sources {
		name = strings.TrimSpace(name)
		if _, err := m.Sources.Find(name); err != nil || !giver.Sees(name) {
			return grant, refusal.NotFound.Wrap(control.NoSource(name))
		}
		grant.Sources = append(grant.Sources, name)
	}
	if len(request.Sources) == 0 && len(giver.Sources) > 0 {
		for _, s := range m.Sources.All() {
			if giver.Sees(s.Source.Name) {
				grant.Sources = append(grant.Sources, s.Source.Name)
			}
		}
		if len(grant.Sources) == 0 {
			return grant, refusal.Conflict.Errorf("none of the sources of %s is left; ask an admin", giver.Name)
		}
	}
	grant.Sources = slices.Compact(slices.Sorted(slices.Values(grant.Sources)))
	return grant, nil
}

func (m *GrantService) covered(grant access.Grant) []*pipeline.Pipeline {
	return slices.DeleteFunc(m.Sources.All(), func(s *pipeline.Pipeline) bool { return !grant.Covers(s.Source.Name) })
}

// announce puts a note into a source's trail, from where it goes to each receiver of its alerts.
func announce(ctx context.Context, s *pipeline.Pipeline, text string) error {
	ctx, release, err := s.Source.Use(ctx)
	if err != nil {
		return err
	}
	defer release()
	return s.Source.Note(ctx, archive.Note{Text: text, Alert: true})
}

// whyUnheard is empty if a source's alerts are going out.
func whyUnheard(s *pipeline.Pipeline) string {
	switch name := s.Source.Name; {
	case s.Source.OpenErr != nil:
		return "no alert is sent for " + name + ", whose data cannot be opened; see `afterimage status`"
	case len(s.Source.Policy(s.Source.Control.State().Profiles).Receivers()) == 0:
		return "no rule names a receiver of alerts for " + name +
			", so the grant shows only in `afterimage status`, the console, the metrics and the trail"
	case s.Recorder.Stage.Failure.Get() != nil || len(s.Alerts.Undelivered.Get()) > 0:
		return "the alert for " + name + " has to wait; `afterimage status` says why"
	}
	return ""
}

func (m *GrantService) store(ctx context.Context, change control.GrantChange, note string) error {
	return m.Control.Apply(control.Command{
		Time: time.Now().UTC(), By: access.Of(ctx).Actor(), Grant: &change, About: change.User, Note: note,
	})
}

// EndGrants implements api.Mirror. They end first, so that no source can hold that up.
func (m *GrantService) EndGrants(ctx context.Context, name, id string) (api.EndedGrants, error) {
	user, grants, err := m.toEnd(access.Of(ctx), name, strings.ToLower(strings.TrimSpace(id)))
	if err != nil {
		return api.EndedGrants{}, err
	}
	ended, change := api.EndedGrants{Warnings: []string{}}, control.GrantChange{User: user}
	var notes []string
	for _, g := range grants {
		ended.Ended, change.End = append(ended.Ended, describeGrant(user, g)), append(change.End, g.ID)
		notes = append(notes, fmt.Sprintf("the grant %s to %s was ended early", g.ID, user))
	}
	if err := m.store(ctx, change, strings.Join(notes, "; ")); err != nil {
		return api.EndedGrants{}, err
	}
	for _, g := range grants {
		for _, s := range m.covered(g) {
			text := fmt.Sprintf("the grant %s, which let %s read and recover rows, has been ended early", g.ID, user)
			if err := announce(context.WithoutCancel(ctx), s, text); err != nil {
				ended.Warnings = append(ended.Warnings,
					fmt.Sprintf("no alert of its end is sent for %s; see `afterimage status`", s.Source.Name))
			}
		}
	}
	return ended, nil
}

// toEnd returns the grants that are meant, if the caller may end all of them: they are their own, or theirs to give.
func (m *GrantService) toEnd(caller access.Caller, name, id string) (string, access.Grants, error) {
	own := strings.EqualFold(strings.TrimSpace(name), caller.Name)
	if !own {
		if err := m.Gate.Demand(caller, access.Audit, "end another user's grant"); err != nil {
			return "", nil, err
		}
	}
	user, err := m.find(name)
	if err != nil {
		return "", nil, err
	}
	grants := slices.DeleteFunc(user.Grants.At(time.Now()), func(g access.Grant) bool {
		_, seen := seenBy(caller, user.Name, g)
		return !seen || id != "" && g.ID != id
	})
	if len(grants) == 0 {
		return "", nil, refusal.NotFound.Errorf("%s has no %s in force; `afterimage user grants` shows those that are",
			user.Name, strings.TrimSpace("grant "+id))
	}
	for _, g := range grants {
		if !own && !caller.MayGrant(g) {
			return "", nil, m.Gate.Demand(caller, access.Administer,
				fmt.Sprintf("end the grant %s, which is for more than their sources", g.ID))
		}
	}
	return user.Name, grants, nil
}
