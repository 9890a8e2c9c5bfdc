package search

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

// unkept words what the rules keep out of a pack. A period is often longer than they keep records, and whoever
// is handed the pack cannot ask again.
func (q *question) unkept(s *pipeline.Pipeline, now time.Time) (caveats []string, err error) {
	since, until := q.filter.Span()
	state := s.Source.Archive.State()
	first := since
	if began := s.Source.LogBegan(); state.Trimmed.Before.IsZero() && first.Before(began) {
		first = began
	}
	for _, name := range q.state.Profiles.Names() {
		version, _ := q.state.Profiles.Find(name)
		for _, rule := range q.visible(version).Rules {
			oldest := now.Add(-time.Duration(rule.KeepSeconds * float64(time.Second)))
			if rule.KeepSeconds > 0 && rule.Covers(s.Source.Name) && first.Before(oldest) {
				caveats = append(caveats, fmt.Sprintf("a rule keeps its records for %s, so those from before %s have "+
					"expired, unless another keeps them", rule.Keeping(), trail.Minute(oldest)))
			}
		}
	}
	slices.Sort(caveats)
	caveats = slices.Compact(caveats)

	s.Source.RetentionLock.RLock()
	defer s.Source.RetentionLock.RUnlock()
	policy, count := s.Source.Policy(q.state.Profiles), 0
	within := func(txn stream.Transaction) bool {
		return !txn.Time.Before(since) && (until.IsZero() || !txn.Time.After(until))
	}
	log := newPast(q.ctx, s.Source, s.Source.Progress().Committed)
	err = log.eachDefinition(log.state.Start(), within, func(txn stream.Transaction, record change.Record) {
		if record.Op == change.Account && !policy.Keeps(&record, recorder.PlaceOf(txn.Begin), now) {
			count++
		}
	})
	if count > 0 {
		caveats = append(caveats, "no rule keeps "+english.Plural(count, "account statement", "")+" of the period "+
			"that the archive has; a rule for `ops: [account]` with an early `since` brings them into the trail")
	}
	return caveats, err
}
