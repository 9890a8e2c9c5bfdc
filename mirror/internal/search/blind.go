package search

import (
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

// describeBlindSpots words those that touch the span between two times, either of which may be zero.
// Those that would read alike get one line.
func describeBlindSpots(spots []fact.BlindSpot, since, until time.Time) (lines []string) {
	var order []string
	alike := map[string][]fact.BlindSpot{}
	for _, spot := range spots {
		// Their times are in whole seconds.
		if (spot.Open() || since.Before(spot.Until.Add(time.Second))) && (until.IsZero() || !until.Before(spot.From)) {
			what := spot.What()
			if alike[what] == nil {
				order = append(order, what)
			}
			alike[what] = append(alike[what], spot)
		}
	}
	for _, what := range order {
		group := alike[what]
		first, last := group[0], group[len(group)-1]
		when := "since " + trail.Minute(first.From)
		if !last.Open() {
			when = fmt.Sprintf("from %s to %s", trail.Minute(first.From), trail.Minute(last.Until))
		}
		if len(group) > 1 {
			when = fmt.Sprintf("%d times %s", len(group), when)
		}
		lines = append(lines, fmt.Sprintf("blind spot %s: %s, so %s", when, what, first.Effect()))
	}
	return lines
}
