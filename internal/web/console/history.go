package console

import (
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
)

type historyPage struct {
	search
	Records []record
	// First and Last are their numbers in the row's life.
	First, Last int
	// Older and Newer lead to the pages beside it, if there are any.
	Older, Newer string
}

// AsOf leads to the row, for any moment to be given.
func (p historyPage) AsOf() string {
	source := url.Values{"source": p.Sources}.Get("source")
	if len(p.Records) > 0 {
		source = p.Records[0].Source
	}
	return asOfLink(source, strings.Join(p.Tables, ","), p.Keys, "")
}

// CameFromSearch reports whether Back leads to one.
func (p historyPage) CameFromSearch() bool { return p.back != "" }

func (v trailPages) rowHistory() (err error) {
	if v.settle() {
		return nil
	}
	var p historyPage
	if p.search, err = v.search(); err != nil {
		return err
	}
	end, _ := strconv.Atoi(v.r.Form.Get("end")) // Anything else is the newest page.
	slice := historySlice{around: v.r.Form.Get("around"), end: max(end, 0)}
	if err := v.mirror.History(v.ctx, p.Query, &slice); err != nil && !errors.Is(err, trail.ErrEnough) {
		return err
	}
	p.Records, p.First, p.Last = linker{v.sql, p.back}.records(slice.records), slice.skipped()+1, slice.seen
	for i, r := range slice.records {
		p.Coverage.Count(r)
		p.Records[i].Here = p.First+i == slice.here
	}
	if slice.skipped() > 0 {
		p.Older = p.Link("/trail/row", "end", strconv.Itoa(slice.skipped()))
	}
	if slice.more {
		p.Newer = p.Link("/trail/row", "end", strconv.Itoa(slice.seen+historyPerPage))
	}
	return render(v.visit, "history", "Row history", p)
}
