package admin

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// UserService is the part of api.Mirror that keeps the users and their tokens.
type UserService struct {
	source.Shared
	Sources        pipeline.Set
	ProfileService *ProfileService
	// Certificate returns the one that replicas are shown.
	Certificate func() (*tls.Certificate, error)
	// changing makes the check of a user and their change one step. A revocation takes no other lock.
	changing sync.Mutex
}

const (
	mostTokens   = 20
	longestLabel = 100
)

func describeUser(u access.User) api.User {
	user := api.User{
		Name: u.Name, Role: u.Role, Sources: append([]string{}, u.Sources...), HasPassword: u.PasswordHash != "",
		Tokens: []api.Token{}, Identity: u.Identity,
	}
	shown := []string{u.Rights()}
	for _, token := range u.Tokens {
		user.Tokens = append(user.Tokens, api.Token{ID: token.ID, Label: token.Label, Created: token.Created})
		shown = append(shown, token.ID) // These tell the user from an earlier one of that name.
	}
	for _, grant := range u.Grants.At(time.Now()) {
		user.Grants = append(user.Grants, describeGrant(u.Name, grant))
	}
	user.Revision = api.RevisionOf(shown...)
	return user
}

// Users implements api.Mirror.
func (m *UserService) Users(context.Context) (api.UserList, error) {
	users, list := m.Control.State().Users, api.UserList{Users: []api.User{}}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		list.Users = append(list.Users, describeUser(users[name]))
	}
	return list, nil
}

// Me implements api.Mirror.
func (m *UserService) Me(ctx context.Context) api.User {
	if user, stored := m.Control.State().Users[access.Of(ctx).Name]; stored {
		return describeUser(user)
	}
	return describeUser(access.Of(ctx).User)
}

// adjustUser returns what it has changed, in words.
func (m *UserService) adjustUser(user *access.User, given api.UserSettings) (_ string, err error) {
	var changes []string
	if user.Identity != nil {
		return "", refusal.Conflict.Errorf("%s comes through single sign-on, so has no password, and the role of "+
			"their groups; change those at the provider, or change --sso-group", user.Name)
	}
	if m.Gate.SSOOnly && given.Password != nil && *given.Password != "" {
		return "", access.ErrSSOOnly
	}
	// Its secrets are of another kind than a user's, and its replicas' data is one source's.
	if user.Role == access.Replica || user.Role != "" && given.Role != nil && *given.Role == access.Replica {
		return "", refusal.Conflict.Errorf("a replica's login cannot be changed, and no user can become one; " +
			"add another with `afterimage user add`, or get it a new password with `afterimage user token`")
	}
	if given.Role != nil {
		user.Role, changes = *given.Role, append(changes, "role "+string(*given.Role))
		if user.Role != access.Auditor {
			user.Sources = nil
		}
	}
	if given.Sources != nil {
		user.Sources = slices.Compact(slices.Sorted(slices.Values(*given.Sources)))
		for _, name := range user.Sources {
			if _, err := m.Sources.Find(name); err != nil {
				return "", err
			}
		}
		if len(user.Sources) == 0 {
			changes = append(changes, "all sources")
		} else {
			changes = append(changes, "only the sources "+strings.Join(user.Sources, " "))
		}
	}
	if given.Password != nil && *given.Password == "" {
		user.SetPassword("")
		changes = append(changes, "no password")
	} else if given.Password != nil {
		var hash string
		hash, err = access.HashPassword(*given.Password)
		user.SetPassword(hash)
		changes = append(changes, "a new password")
	}
	return strings.Join(changes, ", "), refusal.Invalid.Wrap(errors.Join(err, user.Check()))
}

func (m *UserService) storeUser(ctx context.Context, user access.User, note string) error {
	return m.Control.Apply(control.Command{Time: time.Now().UTC(), By: access.Of(ctx).Actor(), User: &user, Note: note})
}

// Amend implements sso.Users.
func (m *UserService) Amend(change func(map[string]access.User) (access.User, string)) (err error) {
	m.changing.Lock()
	user, note := change(m.Control.State().Users)
	if note != "" {
		err = m.storeUser(context.Background(), user, note)
	}
	m.changing.Unlock()
	// Most changes stop none, and then no sign-in has to wait for a profile that is being applied.
	if err == nil && len(m.Control.State().StopLapsedAlerts(time.Now(), access.Caller{}.Actor())) > 0 {
		_, err = m.ProfileService.StopLapsedAlerts(context.Background())
	}
	return err
}

// issue gives a user one more token.
func issue(user *access.User, label string) api.IssuedToken {
	secret, token := user.NewCredential(label)
	user.Tokens = append(user.Tokens, token)
	return api.IssuedToken{User: user.Name, ID: token.ID, Secret: secret, Replica: user.Role == access.Replica}
}

// AddUser implements api.Mirror.
func (m *UserService) AddUser(ctx context.Context, request api.NewUser) (api.IssuedToken, error) {
	user := access.User{Name: request.Name}
	changes, err := m.adjustUser(&user, request.UserSettings)
	if err != nil {
		return api.IssuedToken{}, err
	}
	token := issue(&user, "")
	m.changing.Lock()
	defer m.changing.Unlock()
	for name := range m.Control.State().Users {
		if strings.EqualFold(name, user.Name) {
			return api.IssuedToken{}, refusal.Conflict.Errorf("the user %s exists; choose another name, "+
				"or change them with `afterimage user set`", name)
		}
	}
	return token,
		m.storeUser(ctx, user, fmt.Sprintf("the user %s was added: %s, the token %s", user.Name, changes, token.ID))
}

// changeUser stores a user that change has altered, with the note that it returns.
func (m *UserService) changeUser(
	ctx context.Context, name string, change func(*access.User) (note string, err error),
) error {
	if name != access.Of(ctx).Name {
		if err := m.Gate.DemandAdmin(ctx, "change another user"); err != nil {
			return err
		}
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	user, err := m.user(ctx, name)
	if err != nil {
		return err
	}
	user.Tokens = slices.Clone(user.Tokens)
	note, err := change(&user)
	if err != nil {
		return err
	}
	return m.storeUser(ctx, user, note)
}

// user refuses one who is not as the caller was shown.
func (m *UserService) user(ctx context.Context, name string) (access.User, error) {
	user, exists := m.Control.State().Users[name]
	if name == access.BuiltIn {
		return user, refusal.Conflict.Errorf("admin.token is a file, with no password and no other token; " +
			"add a user with `afterimage user add`")
	}
	if !exists {
		return user, noUser(m.Control.State().Users, name, "`afterimage user list` shows those that there are")
	}
	now := fmt.Sprintf("they have %s, and %s", user.Rights(), english.Plural(len(user.Tokens), "token", ""))
	return user, describeUser(user).Revision.Check(ctx, "the user "+name, now)
}

// noUser names those of a provider who may be meant, or else gives some advice.
func noUser(users map[string]access.User, name, advice string) error {
	var meant []string
	typed := strings.TrimSpace(name)
	for _, known := range slices.Sorted(maps.Keys(users)) {
		plain, provided := strings.CutPrefix(known, access.ProviderPrefix)
		local, _, _ := strings.Cut(plain, "@")
		if provided && (strings.EqualFold(plain, typed) || strings.EqualFold(local, typed)) {
			meant = append(meant, known)
		}
	}
	if len(meant) > 0 {
		advice = "did you mean " + strings.Join(meant, " or ") + "?"
	}
	return refusal.NotFound.Errorf("there is no user %q; %s", name, advice)
}

// noAdminLeft has a warning if a change has taken the last one away.
func (m *UserService) noAdminLeft(before map[string]access.User) []string {
	hasAdmin := func(users map[string]access.User) bool {
		isAdmin := func(u access.User) bool { return u.Role == access.Admin }
		return slices.ContainsFunc(slices.Collect(maps.Values(users)), isAdmin)
	}
	if !hasAdmin(before) || hasAdmin(m.Control.State().Users) {
		return nil
	}
	return []string{"no user is an admin now; to make one, use admin.token in the mirror's data folder"}
}

// SetUser implements api.Mirror.
func (m *UserService) SetUser(
	ctx context.Context, name string, settings api.UserSettings,
) (changed api.ChangedUser, err error) {
	before := m.Control.State().Users
	err = m.changeUser(ctx, name, func(user *access.User) (string, error) {
		changes, err := m.adjustUser(user, settings)
		if !user.NeedsGrant() { // They end with the role.
			user.Grants = nil
		}
		changed.User = describeUser(*user)
		return "the user " + name + " was changed: " + changes, err
	})
	if err == nil {
		changed.Warnings, err = m.ProfileService.StopLapsedAlerts(ctx)
		changed.Warnings = append(changed.Warnings, m.noAdminLeft(before)...)
	}
	return changed, err
}

// RemoveUser implements api.Mirror.
func (m *UserService) RemoveUser(ctx context.Context, name string) (api.RemovedUser, error) {
	before := m.Control.State().Users
	if err := m.removeUser(ctx, name); err != nil {
		return api.RemovedUser{}, err
	}
	stopped, err := m.ProfileService.StopLapsedAlerts(ctx)
	return api.RemovedUser{Removed: name, Warnings: append(stopped, m.noAdminLeft(before)...)}, err
}

func (m *UserService) removeUser(ctx context.Context, name string) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	if _, err := m.user(ctx, name); err != nil {
		return err
	}
	return m.Control.Apply(control.Command{
		Time: time.Now().UTC(), By: access.Of(ctx).Actor(), RemoveUser: name, Note: "the user " + name + " was removed",
	})
}

// ChangePassword implements api.Mirror.
func (m *UserService) ChangePassword(ctx context.Context, change api.PasswordChange) error {
	caller := access.Of(ctx)
	if caller.Identity != nil {
		return refusal.Conflict.Errorf("you come through single sign-on; change your password at the provider")
	}
	if m.Gate.SSOOnly {
		return access.ErrSSOOnly
	}
	if caller.PasswordHash != "" {
		if err := m.Gate.CheckPassword(caller, caller.Name, change.Current); err != nil {
			return refusal.Forbidden.Wrap(err)
		}
	}
	hash, err := access.HashPassword(change.New)
	if err != nil {
		return refusal.Invalid.Wrap(err)
	}
	return m.changeUser(ctx, caller.Name, func(user *access.User) (string, error) {
		user.SetPassword(hash)
		return "the user " + user.Name + " was changed: a new password", nil
	})
}

// IssueToken implements api.Mirror.
func (m *UserService) IssueToken(ctx context.Context, name string, request api.TokenRequest) (api.IssuedToken, error) {
	if name == access.BuiltIn {
		return m.replaceAdminToken(ctx)
	}
	var token api.IssuedToken
	err := m.changeUser(ctx, name, func(user *access.User) (string, error) {
		if utf8.RuneCountInString(request.Label) > longestLabel || !utf8.ValidString(request.Label) {
			return "", refusal.Invalid.Errorf("a label has at most %d characters, in UTF-8", longestLabel)
		}
		if len(user.Tokens) >= mostTokens {
			return "", refusal.Conflict.Errorf("%s has %d tokens; revoke one first", name, mostTokens)
		}
		caller := access.Of(ctx)
		if user.Identity != nil && caller.Name != name {
			return "", refusal.Conflict.Errorf("a token of %s ends with their session, so only they can make one, "+
				"on their page in the console; for a program, add a user with `afterimage user add`", name)
		}
		token = issue(user, request.Label)
		if user.Identity != nil {
			user.Tokens[len(user.Tokens)-1].SignIn = caller.SignIn()
		}
		return fmt.Sprintf("the token %s was issued to %s", token.ID, name), nil
	})
	return token, err
}

func (m *UserService) replaceAdminToken(ctx context.Context) (api.IssuedToken, error) {
	if err := m.Gate.DemandAdmin(ctx, "replace admin.token"); err != nil {
		return api.IssuedToken{}, err
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	if err := makeAdminToken(m.Shared); err != nil {
		return api.IssuedToken{}, err
	}
	return api.IssuedToken{User: access.BuiltIn, Secret: m.Gate.AdminToken.Get()},
		m.Control.Apply(control.Command{
			Time: time.Now().UTC(), By: access.Of(ctx).Actor(), About: access.BuiltIn, Note: "admin.token was replaced",
		})
}

// RevokeToken implements api.Mirror.
func (m *UserService) RevokeToken(ctx context.Context, name, id string) error {
	return m.changeUser(ctx, name, func(user *access.User) (string, error) {
		i := slices.IndexFunc(user.Tokens, func(token access.Token) bool { return token.ID == id })
		if i < 0 {
			return "", refusal.NotFound.Errorf("%s has no token %q; `afterimage user list` shows their ids", name, id)
		}
		user.Tokens = slices.Delete(user.Tokens, i, i+1)
		return fmt.Sprintf("the token %s of %s was revoked", id, name), nil
	})
}

// ReplicationCertificate implements api.Mirror.
func (m *UserService) ReplicationCertificate(context.Context) (shown api.Certificate, err error) {
	certificate, err := m.Certificate()
	if err != nil {
		return shown, err
	}
	for _, link := range certificate.Certificate {
		shown.PEM += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: link}))
	}
	return shown, nil
}
