package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
)

// Granting is the part of a Mirror that lets an operator read and recover rows for a while.
type Granting interface {
	// Grants returns those in force on the sources that the caller sees.
	Grants(ctx context.Context) (GrantList, error)
	GiveGrant(ctx context.Context, name string, request GrantRequest) (GivenGrant, error)
	// EndGrants ends one of an operator's, or with no id all that the caller sees.
	EndGrants(ctx context.Context, name, id string) (EndedGrants, error)
}

// GrantRequest asks for one.
type GrantRequest struct {
	// For is a length of time such as "1h", of up to a day.
	For    string `json:"for"`
	Reason string `json:"reason"`
	// Sources limits it. Without any, it is for all that its giver sees.
	Sources []string `json:"sources,omitempty"`
}

// Grant describes one.
type Grant struct {
	ID   string `json:"id"`
	User string `json:"user"`
	// Sources is empty if it is for all that the caller sees.
	Sources []string  `json:"sources"`
	Reason  string    `json:"reason"`
	By      string    `json:"by"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`
}

// GrantList has them by user, and then oldest first.
type GrantList struct {
	Grants []Grant `json:"grants"`
}

// GivenGrant is a new one. Warnings names the sources for which its alert does not go out.
type GivenGrant struct {
	Grant
	Warnings []string `json:"warnings"`
}

// EndedGrants were in force until now. Warnings names the sources for which that could not be announced.
type EndedGrants struct {
	Ended    []Grant  `json:"ended"`
	Warnings []string `json:"warnings"`
}

func grantRoutes(m Mirror) []route {
	end := look(func(r *http.Request) (EndedGrants, error) {
		return m.EndGrants(r.Context(), name(r), r.PathValue("id"))
	})
	return []route{
		{"GET /grants", access.ListGrants,
			look(func(r *http.Request) (GrantList, error) { return m.Grants(r.Context()) })},
		{"POST /users/{name}/grants", access.GiveGrant,
			answer(func(r *http.Request, in GrantRequest) (GivenGrant, error) {
				return m.GiveGrant(r.Context(), name(r), in)
			})},
		{"DELETE /users/{name}/grants", access.EndGrants, end},
		{"DELETE /users/{name}/grants/{id}", access.EndGrants, end},
	}
}

// Grants lists those in force.
func (c Client) Grants(ctx context.Context) (GrantList, error) {
	return call[GrantList](ctx, c, http.MethodGet, "/grants", none{})
}

// GiveGrant gives an operator one more.
func (c Client) GiveGrant(ctx context.Context, name string, request GrantRequest) (GivenGrant, error) {
	return call[GivenGrant](ctx, c, http.MethodPost, userPath(name)+"/grants", request)
}

// EndGrants ends one of an operator's, or with no id all of them.
func (c Client) EndGrants(ctx context.Context, name, id string) (EndedGrants, error) {
	path := userPath(name) + "/grants"
	if id != "" {
		path += "/" + url.PathEscape(id)
	}
	return call[EndedGrants](ctx, c, http.MethodDelete, path, none{})
}
