package console

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// search is the question that a page of the trail answers.
type search struct {
	trail.Query
	Coverage trail.Coverage
	// back is the address of the search that the reader has come from, or empty.
	back string
}

// Link leads to a page with the same filters. Each pair of a parameter and a value takes its place, or if empty
// removes it.
func (s search) Link(path string, pairs ...string) string {
	values := api.EncodeQuery(s.Query)
	if s.back != "" && slices.Contains([]string{"/trail/changes", "/trail/row", "/trail/undo", "/trail/review"}, path) {
		values.Set("back", s.back)
	}
	for i := 0; i < len(pairs); i += 2 {
		values.Set(pairs[i], pairs[i+1])
		if pairs[i+1] == "" {
			values.Del(pairs[i])
		}
	}
	return address(path, values)
}

// Back leads to the search that the reader has come from, or else to one with these filters.
func (s search) Back() string { return cmp.Or(s.back, s.Link("/trail", "transaction", "")) }

func (v *visit) searchBefore() string {
	if back := v.r.Form.Get("back"); back == "/trail" || strings.HasPrefix(back, "/trail?") {
		return back
	}
	return ""
}

// RuleLink leads to the form for a rule on the same sources.
func (s search) RuleLink() string { return address("/profiles/rule", url.Values{"source": s.Sources}) }

// Filtered reports whether there is any filter.
func (s search) Filtered() bool { return len(api.EncodeQuery(s.Query)) > 0 }

// Sound reports whether the coverage has nothing to warn of.
func (s search) Sound() bool {
	return len(s.Coverage.Hints) == 0 &&
		!slices.ContainsFunc(s.Coverage.Sources, func(c trail.SourceCoverage) bool {
			return !c.Continuous || len(c.Caveats) > 0 || c.Differences > 0
		})
}

func (v *visit) search() (s search, err error) {
	s.back = v.searchBefore()
	s.Query, err = api.ParseQuery(filled(v.r.Form))
	if err == nil {
		s.Query, s.Limit = s.Pinned(time.Now()), 0
		s.Coverage, err = v.mirror.Coverage(v.ctx, s.Query) // First, so that it claims no more than the answer has.
	}
	return s, err
}
