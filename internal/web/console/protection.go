package console

import (
	"strings"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// protectionPages set whether commits wait for the mirror, and whether it fails over by itself.
type protectionPages struct{ *visit }

func protectionRoutes() []Route {
	return []Route{
		{"GET /recovery/{source}/protection", page(access.Watch, "see how commits are protected"),
			on(protectionPages.protection)},
		{"POST /recovery/{source}/protection", access.SetSource, on(protectionPages.setProtection)},
	}
}

// protectionPage has the settings by which a failover loses nothing, as their form spells them.
type protectionPage struct {
	Source            api.SourceStatus
	Sync, Grace, Cost string
	Armed             bool
}

func (v protectionPages) protection() error {
	c, err := v.choose(v.r.PathValue("source"))
	if err != nil {
		return err
	}
	p := protectionPage{Source: *c.Source, Sync: "off", Cost: api.StrictCost}
	if typed := v.r.PostForm; typed.Has("sync") { // It has been refused.
		p.Sync, p.Grace, p.Armed = typed.Get("sync"), typed.Get("grace"), typed.Has("armed")
	} else if now := c.Source.Sync; now != nil {
		p.Sync, p.Armed = now.Mode, now.AutoFailover
		p.Grace = spellSeconds(now.GraceSeconds)
	}
	return render(v.visit, "protection", "Protection of "+c.Source.Name, p)
}

func (v protectionPages) setProtection() error {
	name, form := v.r.PathValue("source"), v.r.PostForm
	settings := api.Protection{Sync: new(form.Get("sync")), AutoFailover: new(form.Has("armed"))}
	if grace := strings.TrimSpace(form.Get("grace")); grace != "" {
		settings.FailoverGrace = &grace
	}
	q := question{Title: "Let commits of " + name + " wait without limit?", Button: "Make it strict",
		Back: pageOf(name, "protection", "")}
	if source, err := v.source(); err == nil && (source.Sync == nil || source.Sync.Mode != "strict") &&
		strings.EqualFold(v.typed("sync"), "strict") {
		q.Effects = []string{api.StrictCost}
	}
	if q.isOpen(form) {
		return q.ask(v.visit)
	}
	_, err := v.mirror.SetSource(v.shown(v.ctx), name, api.SourceSettings{Protection: settings})
	return v.conclude(err, v.protection, q.Back, "The settings are saved.")
}
