package console

import (
	"crypto/rand"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

type adminPage struct {
	Sources []api.SourceStatus
	Users   []api.User
	Roles   []access.Role
	// User is the one that is being looked at.
	User api.User
	// Role and Limit are chosen in the form for a user.
	Role  access.Role
	Limit []string
	// HeldPassword is the id of the one that the form had when it was refused.
	HeldPassword string
}

// heldPassword lets a refused form keep a password that its page does not repeat.
type heldPassword struct{ id, text string }

func (v *visit) adminPage() adminPage {
	users, _ := v.mirror.Users(v.ctx) // Only an admin gets to these pages.
	p := adminPage{Sources: v.mirror.Status(v.ctx).Sources, Users: users.Users,
		Roles: []access.Role{access.Auditor, access.Operator, access.Monitor, access.Admin, access.Replica},
		Role:  access.Role(v.r.PostForm.Get("role")), Limit: v.r.PostForm["source"]}
	if password, _ := v.newPassword(); password != "" { // The page says so if it has been lost.
		p.HeldPassword = rand.Text()
		v.session.password.Store(&heldPassword{p.HeldPassword, password})
	}
	return p
}

// Boxes names the sources that can be ticked. One that is gone keeps its box, or else saving would lift the limit.
func (p adminPage) Boxes() []string {
	names := slices.Concat(p.Limit, p.User.Sources)
	for _, source := range p.Sources {
		names = append(names, source.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (v *visit) admin() error { return render(v, "admin", "Administration", v.adminPage()) }

type joinPage struct {
	api.Added
	Mirror string
	// Local says that only an agent on the mirror's own host can connect.
	Local bool
}

func (v *visit) addSource() error {
	source := api.NewSource{Name: strings.TrimSpace(v.r.PostForm.Get("source-name"))}
	if standby := strings.TrimSpace(v.r.PostForm.Get("standby")); standby != "" {
		source.Standby = &standby
	}
	added, err := v.mirror.AddSource(v.ctx, source)
	v.problem = err
	if err != nil {
		return v.admin()
	}
	host, port, _ := net.SplitHostPort(added.Listen) // The listener has given it.
	local := net.ParseIP(host).IsLoopback()
	if net.ParseIP(host).IsUnspecified() {
		host = (&url.URL{Host: v.r.Host}).Hostname()
	}
	return render(v, "join", "Connect "+added.Name, joinPage{added, net.JoinHostPort(host, port), local})
}

// newPassword returns the one that was typed, now or before the form was refused.
func (v *visit) newPassword() (string, error) {
	typed, id := v.r.PostForm.Get("password"), v.r.PostForm.Get("held-password")
	if typed != "" || id == "" {
		return typed, nil
	}
	if held := v.session.password.Load(); held != nil && held.id == id {
		return held.text, nil
	}
	return "", refusal.Invalid.Wrap(errors.New("the password that you typed is no longer held; type it again"))
}

func (v *visit) userSettings() (api.UserSettings, error) {
	form := v.r.PostForm
	settings := api.UserSettings{Role: new(access.Role(form.Get("role"))), Sources: new(form["source"])}
	password, err := v.newPassword()
	if password != "" {
		settings.Password = &password
	}
	return settings, err
}

func (v *visit) addUser() error {
	var token api.IssuedToken
	settings, err := v.userSettings()
	if err == nil {
		user := api.NewUser{Name: strings.TrimSpace(v.r.PostForm.Get("name")), UserSettings: settings}
		token, err = v.mirror.AddUser(v.ctx, user)
	}
	v.problem = err
	if err != nil {
		return v.admin()
	}
	return v.showToken("The user "+token.User+" is added", token)
}

type replicaPage struct {
	api.IssuedToken
	api.Certificate
}

func (v *visit) showToken(title string, token api.IssuedToken) error {
	if !token.Replica {
		return render(v, "token", title, token)
	}
	certificate, _ := v.mirror.ReplicationCertificate(v.ctx) // The password cannot be had again, and this can.
	return render(v, "replica password", title, replicaPage{token, certificate})
}

func (v *visit) userForm() error {
	p, name := v.adminPage(), v.r.PathValue("user")
	i := slices.IndexFunc(p.Users, func(u api.User) bool { return u.Name == name })
	if i < 0 {
		return refusal.NotFound.Errorf("there is no user %q", name)
	}
	p.User = p.Users[i]
	if p.Role == "" {
		p.Role, p.Limit = p.User.Role, p.User.Sources
	}
	return render(v, "user", name, p)
}

func (v *visit) setUser() error {
	var changed api.ChangedUser
	settings, err := v.userSettings()
	if err == nil {
		changed, err = v.mirror.SetUser(v.shown(v.ctx), v.r.PathValue("user"), settings)
	}
	notices := append([]string{"The user " + changed.Name + " is changed."}, changed.Warnings...)
	return v.conclude(err, v.userForm, "/admin", notices...)
}

func (v *visit) removeUser() error {
	removed, err := v.mirror.RemoveUser(v.shown(v.ctx), v.r.PathValue("user"))
	notice := "The user " + removed.Removed +
		" is removed. Their profiles stay in force, and only an admin can change them."
	return v.conclude(err, v.userForm, "/admin", append([]string{notice}, removed.Warnings...)...)
}

func (v *visit) account() error {
	return render(v, "account", "Your account", adminPage{User: v.mirror.Me(v.ctx)})
}

func (v *visit) changePassword() error {
	change := api.PasswordChange{Current: v.r.PostForm.Get("current"), New: v.r.PostForm.Get("new")}
	err := v.mirror.ChangePassword(v.ctx, change)
	if err == nil { // That has ended all of the user's sessions, and this browser knows the new password.
		caller, err := v.gate.SignIn(v.r, v.caller.Name, change.New)
		if err != nil {
			return v.askToSignIn()
		}
		v.session = v.replaceSession(caller, v.session.actions)
	}
	return v.conclude(err, v.account, "/account", "Your password is changed. Your other sessions and links have ended.")
}

// tokensPage returns the page that lists the tokens of the user in the path, and its address.
func (v *visit) tokensPage() (show func() error, address string) {
	if name := v.r.PathValue("user"); name != v.caller.Name && v.caller.May(access.Administer) {
		return v.userForm, "/admin/users/" + url.PathEscape(name)
	}
	return v.account, "/account"
}

func (v *visit) issueToken() error {
	token, err := v.mirror.IssueToken(v.ctx, v.r.PathValue("user"),
		api.TokenRequest{Label: strings.TrimSpace(v.r.PostForm.Get("label"))})
	v.problem = err
	if err != nil {
		show, _ := v.tokensPage()
		return show()
	}
	return v.showToken("A new token for "+token.User, token)
}

func (v *visit) revokeToken() error {
	show, address := v.tokensPage()
	err := v.mirror.RevokeToken(v.ctx, v.r.PathValue("user"), v.r.PathValue("id"))
	return v.conclude(err, show, address, "The token is revoked.")
}
