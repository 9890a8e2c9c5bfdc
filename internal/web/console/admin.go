package console

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// adminPages list the sources, and manage users.
type adminPages struct{ *visit }

func adminRoutes() []Route {
	return []Route{
		{"GET /admin", page(access.Administer, "manage sources and users"), on(adminPages.admin)},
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

func (v adminPages) adminPage() adminPage {
	users, _ := v.mirror.Users(v.ctx) // Only an admin gets to these pages.
	p := adminPage{Sources: v.mirror.Status(v.ctx).Sources, Users: users.Users,
		Roles: []access.Role{access.Auditor, access.Operator, access.Monitor, access.Admin, access.Replica},
		Role:  access.Role(v.r.PostForm.Get("role")), Limit: v.r.PostForm["source"]}
	if password, _ := v.newPassword(); password != "" { // The page says so if it has been lost.
		p.HeldPassword = v.session.secrets.hold(password)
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

// newPassword returns the one that was typed, now or before the form was refused.
func (v adminPages) newPassword() (string, error) {
	typed, id := v.r.PostForm.Get("password"), v.r.PostForm.Get("held-password")
	if typed != "" || id == "" {
		return typed, nil
	}
	if password, held := v.session.secrets.find(id); held {
		return password, nil
	}
	return "", errNotHeld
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

// demotion asks before the user in the path stops being an admin, if they are the caller or the last one.
func (v adminPages) demotion(button string) question {
	name := v.r.PathValue("user")
	q := question{Title: "Do without the admin " + name + "?", Button: button, Back: "/admin"}
	list, _ := v.mirror.Users(v.ctx) // Only an admin gets to these pages.
	admins := slices.DeleteFunc(list.Users, func(u api.User) bool { return u.Role != access.Admin })
	if name == v.caller.Name {
		q.Effects = append(q.Effects, "You lose Administration at once, and cannot give it back to yourself.")
	}
	if len(admins) == 1 && admins[0].Name == name {
		q.Effects = append(q.Effects,
			"No other user is an admin. Only whoever holds admin.token, in the mirror's data folder, could make one.")
	}
	return q
}

func (v adminPages) setUser() error {
	settings, err := v.userSettings()
	if err != nil {
		return v.conclude(err, v.userForm, "")
	}
	demoted, next := *settings.Role != access.Admin, "/admin"
	if q := v.demotion("Change the role"); demoted && q.isOpen(v.r.PostForm) {
		return q.ask(v.visit)
	}
	changed, err := v.mirror.SetUser(v.shown(v.ctx), v.r.PathValue("user"), settings)
	own := err == nil && changed.Name == v.caller.Name
	if own && settings.Password != nil {
		browser(v).staySignedIn(*settings.Password)
	}
	if own && demoted {
		next = "/account"
	}
	notices := append([]string{"The user " + changed.Name + " is changed."}, changed.Warnings...)
	return v.conclude(err, v.userForm, next, notices...)
}

func (v adminPages) removeUser() error {
	if q := v.demotion("Remove the user"); q.isOpen(v.r.PostForm) {
		return q.ask(v.visit)
	}
	removed, err := v.mirror.RemoveUser(v.shown(v.ctx), v.r.PathValue("user"))
	notice := "The user " + removed.Removed +
		" is removed. Their profiles stay in force, and only an admin can change them."
	return v.conclude(err, v.userForm, "/admin", append([]string{notice}, removed.Warnings...)...)
}
