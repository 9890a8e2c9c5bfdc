package console

import (
	"net/url"
	"strings"
	"time"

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
		p.Grace = time.Duration(now.GraceSeconds * float64(time.Second)).String()
	}
	return render(v.visit, "protection", "Protection of "+c.Source.Name, p)
}

func (v protectionPages) setProtection() error {
	name, form := v.r.PathValue("source"), v.r.PostForm
	settings := api.Protection{Sync: new(form.Get("sync")), AutoFailover: new(form.Has("armed"))}
	if grace := strings.TrimSpace(form.Get("grace")); grace != "" {
		settings.FailoverGrace = &grace
	}
	_, err := v.mirror.SetSource(v.shown(v.ctx), name, api.SourceSettings{Protection: settings})
	return v.conclude(err, v.protection, "/recovery/"+url.PathEscape(name)+"/protection", "The settings are saved.")
}
