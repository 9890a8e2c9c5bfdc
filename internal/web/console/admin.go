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

// adminPages add sources, and manage users.
type adminPages struct{ *visit }

func adminRoutes() []Route {
	return []Route{
		{"GET /admin", page(access.Administer, "manage sources and users"), on(adminPages.admin)},
		{"POST /admin/sources", access.AddSource, on(adminPages.addSource)},
		{"POST /admin/users", access.AddUser, on(adminPages.addUser)},
		{"GET /admin/users/{user}", page(access.Administer, "manage users"), on(adminPages.userForm)},
		{"POST /admin/users/{user}", access.SetUser, on(adminPages.setUser)},
		{"POST /admin/users/{user}/remove", access.RemoveUser, on(adminPages.removeUser)},
	}
}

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

func (v adminPages) adminPage() adminPage {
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

func (v adminPages) admin() error { return render(v.visit, "admin", "Administration", v.adminPage()) }

type joinPage struct {
	api.Added
	Mirror string
	// Local says that only an agent on the mirror's own host can connect.
	Local bool
}

func (v adminPages) addSource() error {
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
	return render(v.visit, "join", "Connect "+added.Name, joinPage{added, net.JoinHostPort(host, port), local})
}

// newPassword returns the one that was typed, now or before the form was refused.
func (v adminPages) newPassword() (string, error) {
	typed, id := v.r.PostForm.Get("password"), v.r.PostForm.Get("held-password")
	if typed != "" || id == "" {
		return typed, nil
	}
	if held := v.session.password.Load(); held != nil && held.id == id {
		return held.text, nil
	}
	return "", refusal.Invalid.Wrap(errors.New("the password that you typed is no longer held; type it again"))
}

func (v adminPages) userSettings() (api.UserSettings, error) {
	form := v.r.PostForm
	settings := api.UserSettings{Role: new(access.Role(form.Get("role"))), Sources: new(form["source"])}
	password, err := v.newPassword()
	if password != "" {
		settings.Password = &password
	}
	return settings, err
}

func (v adminPages) addUser() error {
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
	return accountPages(v).showToken("The user "+token.User+" is added", token)
}

func (v adminPages) userForm() error {
	p, name := v.adminPage(), v.r.PathValue("user")
	i := slices.IndexFunc(p.Users, func(u api.User) bool { return u.Name == name })
	if i < 0 {
		return refusal.NotFound.Errorf("there is no user %q", name)
	}
	p.User = p.Users[i]
	if p.Role == "" {
		p.Role, p.Limit = p.User.Role, p.User.Sources
	}
	return render(v.visit, "user", name, p)
}

func (v adminPages) setUser() error {
	var changed api.ChangedUser
	settings, err := v.userSettings()
	if err == nil {
		changed, err = v.mirror.SetUser(v.shown(v.ctx), v.r.PathValue("user"), settings)
	}
	notices := append([]string{"The user " + changed.Name + " is changed."}, changed.Warnings...)
	return v.conclude(err, v.userForm, "/admin", notices...)
}

func (v adminPages) removeUser() error {
	removed, err := v.mirror.RemoveUser(v.shown(v.ctx), v.r.PathValue("user"))
	notice := "The user " + removed.Removed +
		" is removed. Their profiles stay in force, and only an admin can change them."
	return v.conclude(err, v.userForm, "/admin", append([]string{notice}, removed.Warnings...)...)
}
