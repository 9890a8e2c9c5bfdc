package console

import (
	"net"
	"net/url"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// sourcePages add and remove a source, and change its schedules, its retention and its join token.
type sourcePages struct{ *visit }

func sourceRoutes() []Route {
	return []Route{
		{"POST /admin/sources", access.AddSource, on(sourcePages.add)},
		{"GET /recovery/{source}/settings", page(access.Watch, "see a source's settings"), on(sourcePages.settings)},
		{"POST /recovery/{source}/settings", access.SetSource, on(sourcePages.save)},
		{"POST /recovery/{source}/settings/token", access.RotateToken, on(sourcePages.replaceToken)},
		{"POST /recovery/{source}/settings/remove", access.RemoveSource, on(sourcePages.remove)},
	}
}

type joinPage struct {
	api.Added
	Mirror string
	// Local says that only an agent on the mirror's own host can connect, and Replaced that one has had another token.
	Local, Replaced bool
}

func (v sourcePages) joinPage(added api.Added) joinPage {
	host, port, _ := net.SplitHostPort(added.Listen) // The listener has given it.
	local := net.ParseIP(host).IsLoopback()
	if net.ParseIP(host).IsUnspecified() {
		host = (&url.URL{Host: v.r.Host}).Hostname()
	}
	return joinPage{Added: added, Mirror: net.JoinHostPort(host, port), Local: local}
}

func (v sourcePages) add() error {
	source := api.NewSource{Name: v.typed("source-name")}
	if standby := v.typed("standby"); standby != "" {
		source.Standby = &standby
	}
	if v.r.PostForm.Has("scheduled") {
		source.Upkeep = api.Upkeep{SnapshotEvery: new("1d"), Retain: new("14d")}
		if source.Standby != nil {
			source.VerifyEvery, source.DrillEvery = new("1d"), new("1d")
		}
	}
	added, err := v.mirror.AddSource(v.ctx, source)
	if err != nil {
		return v.conclude(err, adminPages(v).admin, "")
	}
	return render(v.visit, "join", "Connect "+added.Name, v.joinPage(added))
}

func (v sourcePages) replaceToken() error {
	added, err := v.mirror.RotateToken(v.shown(v.ctx), v.r.PathValue("source"))
	if err != nil {
		return v.conclude(err, v.settings, "")
	}
	p := v.joinPage(added)
	p.Replaced = true
	return render(v.visit, "join", "A new join token for "+added.Name, p)
}

func (v sourcePages) remove() error {
	name := v.r.PathValue("source")
	if v.typed("confirm") != name {
		return v.conclude(refusal.Invalid.Errorf("nothing was done; type %s to confirm", name), v.settings, "")
	}
	return v.conclude(v.mirror.RemoveSource(v.shown(v.ctx), name), v.settings, "/admin",
		"The source "+name+" is removed. Stop its agent; its standbys are left as they are.")
}

type settingsPage struct {
	Source api.SourceStatus
	Upkeep upkeepForm
}

func (v sourcePages) settings() error {
	source, err := v.source()
	if err != nil {
		return err
	}
	form := upkeepFormOf(source.Upkeep, v.r.PostForm, v.caller)
	return render(v.visit, "settings", "Settings of "+source.Name, settingsPage{source, form})
}

func (v sourcePages) save() error {
	source, err := v.source()
	if err != nil {
		return err
	}
	address := pageOf(source.Name, "settings", "")
	changes, err := upkeepFormOf(source.Upkeep, v.r.PostForm, v.caller).changes()
	if err != nil || changes == (api.Upkeep{}) {
		return v.conclude(err, v.settings, address, "Nothing was changed.")
	}
	q := question{
		Title: "Keep less of " + source.Name + "?", Effects: losses(source.Upkeep, changes),
		Button: "Save, and let it drop them", Back: address,
	}
	if q.isOpen(v.r.PostForm) && v.caller.May(access.Administer) { // Anyone else is refused.
		return q.ask(v.visit)
	}
	_, err = v.mirror.SetSource(v.shown(v.ctx), source.Name, api.SourceSettings{Upkeep: changes})
	return v.conclude(err, v.settings, address, "The settings are saved.")
}
