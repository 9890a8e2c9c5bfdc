package alert

import (
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// mostCounts bounds a summary.
const mostCounts = 100

// summary has names and numbers, and no value or statement. So no mask or erasure has anything to take out of it.
type summary struct {
	Changes int     `json:"changes"`
	Counts  []count `json:"counts,omitempty"`
	// Unlisted is the number of changes that Counts had no room for.
	Unlisted int `json:"unlisted,omitempty"`
}

type count struct {
	Op       change.Op `json:"op"`
	Database string    `json:"database,omitempty"`
	Table    string    `json:"table,omitempty"`
	Changes  int       `json:"changes"`
}

// Tally makes one alert of a transaction's changes.
type Tally struct {
	head     change.Record
	profiles []string
	summary  summary
}

// Add counts a change that some profiles send.
func (t *Tally) Add(r *change.Record, profiles []string) {
	if t.summary.Changes == 0 {
		t.head = change.Record{Position: r.Position, Epoch: r.Epoch, GTID: r.GTID, Time: r.Time, ReadAt: r.ReadAt,
			Skewed: r.Skewed, Op: "transaction", Actor: r.Actor}
	}
	for _, profile := range profiles {
		if !slices.Contains(t.profiles, profile) {
			t.profiles = append(t.profiles, profile)
		}
	}
	s := &t.summary
	s.Changes++
	same := func(c count) bool { return c.Op == r.Op && c.Table == r.Table && c.Database == r.Database }
	if i := slices.IndexFunc(s.Counts, same); i >= 0 {
		s.Counts[i].Changes++
	} else if len(s.Counts) < mostCounts {
		s.Counts = append(s.Counts, count{r.Op, r.Database, r.Table, 1})
	} else {
		s.Unlisted++
	}
}

// Compose returns the alert.
func (t *Tally) Compose(source string, epoch uint32) ([]byte, error) {
	m := message{ID: fmt.Sprintf("%s/%d/%s/transaction", source, epoch, t.head.Position),
		Profiles: slices.Sorted(slices.Values(t.profiles)), Summary: &t.summary, Record: t.head}
	m.Source = source
	return encode(m)
}
