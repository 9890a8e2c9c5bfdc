package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
)

// Users is the part of a Mirror that holds them. Anyone may manage their own tokens, and an admin everyone's.
type Users interface {
	Users(ctx context.Context) (UserList, error)
	Me(ctx context.Context) User
	// AddUser returns the user's first token.
	AddUser(ctx context.Context, user NewUser) (IssuedToken, error)
	SetUser(ctx context.Context, name string, settings UserSettings) (ChangedUser, error)
	RemoveUser(ctx context.Context, name string) (RemovedUser, error)
	ChangePassword(ctx context.Context, change PasswordChange) error
	IssueToken(ctx context.Context, name string, request TokenRequest) (IssuedToken, error)
	RevokeToken(ctx context.Context, name, id string) error
	ReplicationCertificate(ctx context.Context) (Certificate, error)
}

// Certificate is the one that replicas are shown, with its chain.
type Certificate struct {
	PEM string `json:"pem"`
}

// User describes one, with no secret.
type User struct {
	Name string      `json:"name"`
	Role access.Role `json:"role"`
	// Sources is empty unless the user is limited to some.
	Sources     []string `json:"sources"`
	HasPassword bool     `json:"has_password"`
	Tokens      []Token  `json:"tokens"`
	// Identity is that of a user who comes through single sign-on.
	Identity *access.Identity `json:"identity,omitempty"`
	// Grants are an operator's that are in force.
	Grants []Grant `json:"grants,omitempty"`
	// Revision changes with the role, the sources and the tokens. An action can carry it in If-Match.
	Revision Revision `json:"revision"`
}

// ChangedUser is one after a change. Warnings names the alerts that it has stopped.
type ChangedUser struct {
	User
	Warnings []string `json:"warnings"`
}

// RemovedUser names one. Warnings names the alerts that have stopped with them.
type RemovedUser struct {
	Removed  string   `json:"removed"`
	Warnings []string `json:"warnings"`
}

// UserList has them by name.
type UserList struct {
	Users []User `json:"users"`
}

// Token describes an API token.
type Token struct {
	ID      string    `json:"id"`
	Label   string    `json:"label,omitempty"`
	Created time.Time `json:"created"`
}

// IssuedToken has a token's secret, which cannot be had again.
type IssuedToken struct {
	User   string `json:"user"`
	ID     string `json:"id"`
	Secret string `json:"token"`
	// Replica says that the secret is a replica's password, and no API token.
	Replica bool `json:"replica,omitempty"`
}

// TokenRequest says what a token is for.
type TokenRequest struct {
	Label string `json:"label,omitempty"`
}

// UserSettings changes a user. A nil field is left as it is.
type UserSettings struct {
	Role *access.Role `json:"role,omitempty"`
	// Sources limits an auditor, or names the one that a replica reads. An empty list lifts the limit.
	Sources *[]string `json:"sources,omitempty"`
	// Password is for the console. An empty one takes it away.
	Password *string `json:"password,omitempty"`
}

// NewUser adds one. It needs a role.
type NewUser struct {
	Name string `json:"name"`
	UserSettings
}

// PasswordChange is for one's own. Current may be empty if there is none.
type PasswordChange struct {
	Current string `json:"current,omitempty"`
	New     string `json:"new"`
}

// Link signs its caller in to the console, once.
type Link struct {
	Path    string    `json:"path"`
	Expires time.Time `json:"expires"`
}

func userRoutes(m Mirror, gate *access.Gate) []route {
	return []route{
		{"GET /users", access.ListUsers, look(func(r *http.Request) (UserList, error) { return m.Users(r.Context()) })},
		{
			"POST /users", access.AddUser, answer(func(r *http.Request, u NewUser) (IssuedToken, error) {
				return m.AddUser(r.Context(), u)
			}),
		},
		{"PATCH /users/{name}", access.SetUser,
			answer(func(r *http.Request, s UserSettings) (ChangedUser, error) {
				return m.SetUser(r.Context(), name(r), s)
			})},
		{"DELETE /users/{name}", access.RemoveUser,
			look(func(r *http.Request) (RemovedUser, error) { return m.RemoveUser(r.Context(), name(r)) })},
		{"POST /users/{name}/tokens", access.IssueToken,
			answer(func(r *http.Request, in TokenRequest) (IssuedToken, error) {
				return m.IssueToken(r.Context(), name(r), in)
			})},
		{"DELETE /users/{name}/tokens/{id}", access.RevokeToken,
			act(func(r *http.Request) error { return m.RevokeToken(r.Context(), name(r), r.PathValue("id")) })},
		{"GET /replication/certificate", access.GetCertificate,
			look(func(r *http.Request) (Certificate, error) { return m.ReplicationCertificate(r.Context()) })},
		{"GET /me", access.SeeOwnAccount, look(func(r *http.Request) (User, error) { return m.Me(r.Context()), nil })},
		{"PUT /me/password", access.ChangePassword,
			answer(func(r *http.Request, in PasswordChange) (none, error) {
				return none{}, m.ChangePassword(r.Context(), in)
			})},
		{"POST /me/links", access.GetSignInLink, look(func(r *http.Request) (Link, error) {
			code, err := gate.NewLink(access.Of(r.Context()))
			return Link{Path: "/link/" + code, Expires: time.Now().UTC().Add(access.LinkLife)}, err
		})},
	}
}

func userPath(name string) string { return "/users/" + url.PathEscape(name) }

// Users lists them.
func (c Client) Users(ctx context.Context) (UserList, error) {
	return call[UserList](ctx, c, http.MethodGet, "/users", none{})
}

// Me describes the holder of the client's token.
func (c Client) Me(ctx context.Context) (User, error) {
	return call[User](ctx, c, http.MethodGet, "/me", none{})
}

// AddUser returns the user's first token.
func (c Client) AddUser(ctx context.Context, user NewUser) (IssuedToken, error) {
	return call[IssuedToken](ctx, c, http.MethodPost, "/users", user)
}

// SetUser changes a user.
func (c Client) SetUser(ctx context.Context, name string, settings UserSettings) (ChangedUser, error) {
	return call[ChangedUser](ctx, c, http.MethodPatch, userPath(name), settings)
}

// RemoveUser ends a user's tokens, sessions and alerts. Their profiles stay in force, and pass to the admins.
func (c Client) RemoveUser(ctx context.Context, name string) (RemovedUser, error) {
	return call[RemovedUser](ctx, c, http.MethodDelete, userPath(name), none{})
}

// IssueToken gives a user one more.
func (c Client) IssueToken(ctx context.Context, name string, request TokenRequest) (IssuedToken, error) {
	return call[IssuedToken](ctx, c, http.MethodPost, userPath(name)+"/tokens", request)
}

// RevokeToken ends one.
func (c Client) RevokeToken(ctx context.Context, name, id string) error {
	_, err := call[none](ctx, c, http.MethodDelete, userPath(name)+"/tokens/"+url.PathEscape(id), none{})
	return err
}

// Link returns one that signs the holder of the client's token in.
func (c Client) Link(ctx context.Context) (Link, error) {
	return call[Link](ctx, c, http.MethodPost, "/me/links", none{})
}

// ReplicationCertificate returns the one that replicas are shown.
func (c Client) ReplicationCertificate(ctx context.Context) (Certificate, error) {
	return call[Certificate](ctx, c, http.MethodGet, "/replication/certificate", none{})
}
