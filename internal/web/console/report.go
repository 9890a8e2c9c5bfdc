package console

import (
	"net/url"
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

type reportPage struct {
	search
	Report trail.Report
}

// Groupings are what the changes can be counted by.
func (reportPage) Groupings() []string { return []string{"source", "table", "account", "day"} }

// Ops are those that some line counts.
func (p reportPage) Ops() []change.Op {
	return slices.DeleteFunc(slices.Clone(change.Ops), func(op change.Op) bool {
		return !slices.ContainsFunc(p.Report.Lines, func(line trail.ReportLine) bool { return line.Counts[op] > 0 })
	})
}

// Filters are those that the form must carry.
func (p reportPage) Filters() url.Values { return api.EncodeQuery(p.Query) }

func (v trailPages) report() (err error) {
	if v.settle() {
		return nil
	}
	var p reportPage
	if p.search, err = v.search(); err != nil {
		return err
	}
	by := v.r.Form["by"]
	if len(by) == 0 {
		by = []string{"table", "account"}
	}
	p.Report, v.problem = v.mirror.Report(v.ctx, p.Query, by)
	p.Report.By, p.Coverage = by, p.Report.Coverage
	return render(v.visit, "report", "Report", p)
}
