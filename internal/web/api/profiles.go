package api

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/control/access"
)

// ProfileStore is the part of a Mirror that holds profiles.
type ProfileStore interface {
	ApplyProfile(ctx context.Context, profile rules.Profile) (AppliedProfile, error)
	// AddRule creates the profile if there is none. It and RemoveRule leave the secrets of other rules' receivers as
	// they are.
	AddRule(ctx context.Context, name string, rule rules.Rule) (AppliedProfile, error)
	// RemoveRule counts from 1, and refuses if the profile has changed since it was applied at that time. The last
	// rule takes the profile with it.
	RemoveRule(ctx context.Context, name string, number int, applied time.Time) error
	// ReplaceRule is as RemoveRule, and puts another in its place.
	ReplaceRule(
		ctx context.Context, name string, number int, applied time.Time, rule rules.Rule,
	) (AppliedProfile, error)
	// PreviewProfile changes nothing. A profile without rules stands for its deletion.
	PreviewProfile(ctx context.Context, profile rules.Profile) (ProfileChange, error)
	Profiles(ctx context.Context) (Profiles, error)
	Profile(ctx context.Context, name string) (Profile, error)
	DeleteProfile(ctx context.Context, name string) error
}

// Profile is one as it is in force. A receiver's secrets are left out.
type Profile struct {
	rules.Profile
	Applied time.Time `json:"applied"`
	// Owner may change it, as may an admin. Nobody owns a mirror's first profile, or that of a removed user.
	Owner string `json:"owner,omitempty"`
	// Changeable says that the caller may change it. Only then are there Warnings, of alerts that have been stopped.
	Changeable bool     `json:"changeable"`
	Warnings   []string `json:"warnings,omitempty"`
	// Undelivered says which of its receivers are not taking alerts, and why.
	Undelivered []string `json:"undelivered,omitempty"`
}

// Profiles lists them by name.
type Profiles struct {
	Profiles []Profile `json:"profiles"`
}

// ProfileChange is what a change of a profile ends, besides the keeping of records.
type ProfileChange struct {
	// Unmasks has the masks that end, and that no other rule stands in for.
	Unmasks []string `json:"unmasks"`
	// DropsAlerts has the receivers that are not taking alerts, and that no rule names or replaces.
	DropsAlerts []string `json:"drops_alerts"`
	// Revision is that of the profile and of these lists.
	Revision Revision `json:"revision"`
}

// Warnings words the change. It has none if it ends nothing.
func (c ProfileChange) Warnings() (warnings []string) {
	if len(c.Unmasks) > 0 {
		warnings = append(warnings, "this unmasks "+strings.Join(c.Unmasks, ", ")+
			" for every reader and receiver, also in past records")
	}
	if len(c.DropsAlerts) > 0 {
		warnings = append(warnings, "this drops the alerts that are waiting for "+strings.Join(c.DropsAlerts, ", "))
	}
	return warnings
}

// AppliedProfile is the outcome of applying one.
type AppliedProfile struct {
	Name string `json:"name"`
	// Outcome is created, changed or unchanged.
	Outcome  string   `json:"outcome"`
	Warnings []string `json:"warnings"`
	Notes    []string `json:"notes"`
}

func profileRoutes(m Mirror) []route {
	return []route{
		{
			"POST /profiles", access.ApplyProfile,
			answer(func(r *http.Request, p rules.Profile) (AppliedProfile, error) {
				return m.ApplyProfile(r.Context(), p)
			}),
		},
		{"POST /profiles/preview", access.PreviewProfile,
			answer(func(r *http.Request, p rules.Profile) (ProfileChange, error) {
				return m.PreviewProfile(r.Context(), p)
			})},
		{
			"GET /profiles", access.ListProfiles, look(func(r *http.Request) (Profiles, error) {
				return m.Profiles(r.Context())
			}),
		},
		{
			"GET /profiles/{name}", access.ReadProfile, look(func(r *http.Request) (Profile, error) {
				return m.Profile(r.Context(), name(r))
			}),
		},
		{
			"DELETE /profiles/{name}", access.DeleteProfile, act(func(r *http.Request) error {
				return m.DeleteProfile(r.Context(), name(r))
			}),
		},
	}
}

// ApplyProfile creates a profile, or replaces the one of its name.
func (c Client) ApplyProfile(ctx context.Context, profile rules.Profile) (AppliedProfile, error) {
	return call[AppliedProfile](ctx, c, http.MethodPost, "/profiles", profile)
}

// PreviewProfile says what applying a profile would end. One without rules stands for its deletion.
func (c Client) PreviewProfile(ctx context.Context, profile rules.Profile) (ProfileChange, error) {
	return call[ProfileChange](ctx, c, http.MethodPost, "/profiles/preview", profile)
}

// Profiles returns every profile.
func (c Client) Profiles(ctx context.Context) (Profiles, error) {
	return call[Profiles](ctx, c, http.MethodGet, "/profiles", none{})
}

// Profile returns one profile.
func (c Client) Profile(ctx context.Context, name string) (Profile, error) {
	return call[Profile](ctx, c, http.MethodGet, "/profiles/"+url.PathEscape(name), none{})
}

// DeleteProfile removes a profile, and with it the records that no other wants.
func (c Client) DeleteProfile(ctx context.Context, name string) error {
	_, err := call[none](ctx, c, http.MethodDelete, "/profiles/"+url.PathEscape(name), none{})
	return err
}
