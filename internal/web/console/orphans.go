package console

import (
	"cmp"
	"io"
	"net/url"
	"slices"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// orphanPages show the changes that only an old source has, and the SQL that makes them again.
type orphanPages struct{ *visit }

func orphanRoutes() []Route {
	return []Route{
		{"GET /recovery/{source}/orphans", access.ReadOrphans, on(orphanPages.list)},
		{"GET /recovery/{source}/orphans/redo.sql", access.RedoOrphans, on(orphanPages.script)},
	}
}

type orphansPage struct {
	Source string
	// FailedOver says that there can be any.
	FailedOver bool
	Found      firstRecords
	Download   string
}

// filters are those that the page's form has.
func (v orphanPages) filters() url.Values {
	return filled(url.Values{
		"table": v.r.Form["table"], "transaction": v.r.Form["transaction"], "epoch": v.r.Form["epoch"],
	})
}

func (v orphanPages) list() error {
	p := orphansPage{Source: v.r.PathValue("source")}
	if err := v.gate.AllowOn(v.ctx, access.ReadOrphans, p.Source); err != nil {
		return err
	}
	failovers, err := v.mirror.Failovers(v.ctx, p.Source)
	if err != nil {
		return err
	}
	p.FailedOver = slices.ContainsFunc(failovers, func(f api.PastFailover) bool { return f.Step != "rolled back" })
	p.Download = address(pageOf(p.Source, "orphans/redo.sql", ""), v.filters())
	asked, err := api.ParseOrphanQuery(v.filters())
	if err == nil && p.FailedOver {
		err = v.mirror.Orphans(v.ctx, p.Source, asked, &p.Found)
	}
	v.problem = cmp.Or(v.problem, err)
	return render(v.visit, "orphans", "Orphans of "+p.Source, p)
}

// script shows the list, with the cause, if it cannot give the file.
func (v orphanPages) script() error {
	asked, err := api.ParseOrphanQuery(v.filters())
	if err != nil {
		return err
	}
	v.problem = v.download("redo.sql", "application/sql", func(out io.Writer) error {
		return v.mirror.RedoOrphans(v.ctx, v.r.PathValue("source"), asked, out)
	})
	if v.problem == nil {
		return nil
	}
	return v.list()
}
