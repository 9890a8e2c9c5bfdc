package console

import (
	"cmp"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// standbyPages add, change and remove a source's standbys.
type standbyPages struct{ *visit }

func standbyRoutes() []Route {
	return []Route{
		{"GET /recovery/{source}/standbys", access.ListStandbys, on(standbyPages.standbys)},
		{"POST /recovery/{source}/standbys", access.AddStandby, on(standbyPages.addStandby)},
		{"POST /recovery/{source}/standbys/{standby}", access.SetStandby, on(standbyPages.setStandby)},
		{"POST /recovery/{source}/standbys/{standby}/remove", access.RemoveStandby, on(standbyPages.removeStandby)},
	}
}

// focus is a source's status as it bears on one standby, for the pages that act on one.
type focus struct {
	api.SourceStatus
	// Target is empty while the default is the only standby.
	Target string
}

// focusOn takes the first standby if the source has none of that name, as after its promotion.
func focusOn(s api.SourceStatus, target string) focus {
	if !s.NamesStandbys() {
		return focus{SourceStatus: s}
	}
	standby := s.StandbyCalled(target)
	if standby.Name == "" {
		standby = s.Standbys[0]
	}
	s = s.About(standby)
	s.LagSeconds = standby.LagSeconds
	return focus{s, standby.Name}
}

// standbyForm has a standby's settings as its form spells them.
type standbyForm struct {
	api.StandbyStatus
	Delay, Include, Exclude string
	// DSN and Mode are empty, unless the form has been refused.
	DSN, Mode string
}

type standbysPage struct {
	Source api.SourceStatus
	Forms  []standbyForm
}

func standbyFormOf(standby api.StandbyStatus) standbyForm {
	form := standbyForm{
		StandbyStatus: standby, Delay: "0",
		Include: strings.Join(standby.Include, "\n"), Exclude: strings.Join(standby.Exclude, "\n"),
	}
	if standby.DelaySeconds > 0 {
		form.Delay = time.Duration(standby.DelaySeconds * float64(time.Second)).String()
	}
	return form
}

func (v standbyPages) standbys() error {
	c, err := v.choose(v.r.PathValue("source"))
	if err != nil {
		return err
	}
	p := standbysPage{Source: *c.Source}
	for _, standby := range c.Source.Standbys {
		form, typed := standbyFormOf(standby), v.session.secrets.conceal(v.r.PostForm)
		if standby.Name == v.r.PathValue("standby") && typed.Has("delay") { // It has been refused.
			form.Delay, form.Include, form.Exclude = typed.Get("delay"), typed.Get("include"), typed.Get("exclude")
			form.DSN, form.Mode = typed.Get("dsn"), typed.Get("apply")
		}
		p.Forms = append(p.Forms, form)
	}
	return render(v.visit, "standbys", "Standbys of "+c.Source.Name, p)
}

// standbySettings leaves the server and the mode as they are, unless the form has others.
func (v standbyPages) standbySettings() api.StandbySettings {
	form := v.r.PostForm
	settings := api.StandbySettings{
		Delay:   new(cmp.Or(strings.TrimSpace(form.Get("delay")), "0")),
		Include: new(v.typedLines("include")), Exclude: new(v.typedLines("exclude")),
	}
	if dsn := strings.TrimSpace(form.Get("dsn")); dsn != "" {
		settings.DSN = &dsn
	}
	if mode := form.Get("apply"); mode != "" {
		settings.Apply = &mode
	}
	return settings
}

func (v standbyPages) concludeStandby(err error, standby api.StandbyStatus, what string) error {
	notices := append([]string{"The standby " + standby.Name + " is " + what + "."}, standby.Warnings...)
	return v.conclude(err, v.standbys, pageOf(v.r.PathValue("source"), "standbys", ""), notices...)
}

func (v standbyPages) addStandby() error {
	standby := api.NewStandby{Name: v.r.PostForm.Get("name"), StandbySettings: v.standbySettings()}
	added, err := v.mirror.AddStandby(v.ctx, v.r.PathValue("source"), standby)
	return v.concludeStandby(err, added, "added")
}

func (v standbyPages) setStandby() error {
	name := v.r.PathValue("standby")
	changed, err := v.mirror.SetStandby(v.shown(v.ctx), v.r.PathValue("source"), name, v.standbySettings())
	return v.concludeStandby(err, changed, "changed")
}

func (v standbyPages) removeStandby() error {
	name := v.r.PathValue("standby")
	err := v.mirror.RemoveStandby(v.shown(v.ctx), v.r.PathValue("source"), name)
	return v.concludeStandby(err, api.StandbyStatus{Name: name}, "removed")
}
