package search

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// noticeableLag is how far the trail may be behind before an answer says so.
const noticeableLag = 5 * time.Second

// Coverage implements api.Mirror.
func (m *Service) Coverage(ctx context.Context, query trail.Query) (trail.Coverage, error) {
	q, err := m.pose(ctx, query, time.Now())
	if err != nil {
		return trail.Coverage{}, err
	}
	defer q.release()
	return q.coverage(), nil
}

func (q *question) coverage() trail.Coverage {
	coverage := trail.Coverage{Sources: []trail.SourceCoverage{}, Rules: []string{}, Hints: q.hints()}
	since, until := q.filter.Span()
	for _, s := range q.sources {
		covered := trailCoverage(s, since, until)
		if q.HidesUnnamed() && q.mayMatchUnnamed(s) {
			covered.Caveats = append(covered.Caveats, "changes with no known account are left out; "+
				"ask without an account, or for the account unknown, to see them")
		}
		coverage.Sources = append(coverage.Sources, covered)
	}
	for _, name := range q.state.Profiles.Names() {
		version, _ := q.state.Profiles.Find(name)
		visible := q.visible(version)
		profile := rules.Profile{Rules: slices.DeleteFunc(visible.Rules, func(r rules.Rule) bool {
			return len(q.sources) > 0 && !slices.ContainsFunc(q.sources, func(s *pipeline.Pipeline) bool {
				return r.Covers(s.Source.Name)
			})
		})}
		if len(profile.Rules) > 0 && (len(q.Profiles) == 0 || slices.Contains(q.Profiles, name)) {
			if !visible.Named {
				name = "a profile of other sources too"
			}
			coverage.Rules = append(coverage.Rules,
				fmt.Sprintf("%s %s %s", name, profile, describeVersions(q.state.Profiles, version)))
		}
	}
	return coverage
}

// mayMatchUnnamed is false if a trail has no change without an account that the other filters would let through.
func (q *question) mayMatchUnnamed(s *pipeline.Pipeline) bool {
	ctx, cancel := context.WithTimeout(q.ctx, hintTimeout)
	defer cancel()
	unnamed := *q
	unnamed.ctx, unnamed.releases, unnamed.Accounts = ctx, nil, []string{change.Nobody.Evidence}
	defer unnamed.release()
	var err error
	if unnamed.filter, err = unnamed.Compile(q.now, s.Source.Engine.SQL()); err != nil {
		return true
	}
	if unnamed.findTransaction() != nil {
		return true
	}
	view, filter := unnamed.view(s)
	found := view.Visit(ctx, filter, func(trail.Hit) error { return trail.ErrEnough })
	return found != nil || ctx.Err() != nil // Any other error leaves it open too.
}

func describeVersions(ruleHistory rules.History, newest rules.Version) string {
	first := newest
	for _, version := range slices.Backward(ruleHistory) {
		if version.Profile.Name == newest.Profile.Name {
			if len(version.Profile.Rules) == 0 {
				break
			}
			first = version
		}
	}
	if first.Time.Equal(newest.Time) {
		return "from " + trail.Minute(first.Time)
	}
	return fmt.Sprintf("from %s, with other rules from %s", trail.Minute(newest.Time), trail.Minute(first.Time))
}

// trailCoverage is for the span between two times, either of which may be zero.
func trailCoverage(s *pipeline.Pipeline, since, until time.Time) trail.SourceCoverage {
	state, recorded := s.Source.Archive.State(), s.Recorder.Status.Get()
	// A break lies between the last transaction before it and the moment at which it was noticed.
	coverage := logCoverage(s, state.Epoch(stream.Position{Epoch: 1}).Start, recorded.Audited,
		func(at stream.Position, noticed time.Time) bool {
			last, _ := s.Source.Queue.LastBy(at) // Without it, the break may be of any age.
			earliest, _ := s.Source.TimeOf(last)
			return !noticed.Before(since) && (until.IsZero() || !until.Before(earliest))
		})
	add := func(format string, args ...any) {
		coverage.Caveats = append(coverage.Caveats, fmt.Sprintf(format, args...))
	}
	coverage.Caveats = append(coverage.Caveats, describeBlindSpots(state.Noted.BlindSpots, since, until)...)
	began := s.Source.LogBegan()
	if first := cmp.Or(since, until); !first.IsZero() && first.Before(began) && state.Trimmed.Before.IsZero() {
		add("the log that the mirror has begins at %s", trail.Minute(began))
	} else if since.Before(began) && !state.Trimmed.Before.IsZero() {
		add("retention has dropped the log before %s, so of that time the trail has only what a rule wanted before "+
			"the drop", trail.Minute(began))
	}
	if loss := recorded.Loss; loss != nil && since.Before(loss.Resumed) {
		coverage.Continuous = false
		add("%s", loss)
	}
	if recorded.Revising() || recorded.Revision < len(s.Source.Control.State().Profiles) && !recorded.Audited.IsZero() {
		add("a change of the rules has yet to reach all of the trail; `afterimage wait %s` returns once it has",
			s.Source.Name)
	}
	behind := s.AgeAfter(recorded.Audited)
	if link := s.Link.State.Get(); link.Agent == nil && !state.Received.IsZero() {
		add("no agent is connected, so what the source has done since is not here")
	}
	if err := s.Recorder.Stage.Failure.Get(); err != nil {
		add("the trail has stopped: %v", err)
	} else if behind > noticeableLag && (until.IsZero() || time.Since(until) < behind) {
		add("the trail is %s behind the archive", behind.Round(time.Second))
	}
	return coverage
}

// logCoverage is for the log between two positions. Only those breaks and filters count that matter.
func logCoverage(
	s *pipeline.Pipeline, from, to stream.Position, matters func(at stream.Position, noticed time.Time) bool,
) trail.SourceCoverage {
	state := s.Source.Archive.State()
	to = s.Source.Reach(to)
	coverage := trail.SourceCoverage{
		Name: s.Source.Name, From: source.Describe(from), To: source.Describe(to), Continuous: true,
		Caveats:   []string{},
		FromEpoch: state.NamedEpoch(from), ToEpoch: state.NamedEpoch(to),
	}
	if v := s.Source.LastVerification(); v != nil {
		coverage.Verified, coverage.Differences = v.Time, v.Differences
	}
	for _, begin := range state.Epochs[min(1, len(state.Epochs)):] {
		if !begin.Continues() && matters(begin.Ends, state.Noticed(begin)) {
			coverage.Continuous, coverage.Caveats = false, append(coverage.Caveats, begin.Describe())
		}
	}
	filters := state.Noted.Filters
	for i, note := range filters {
		lifted := time.Now()
		if i+1 < len(filters) {
			lifted = filters[i+1].Time
		}
		if note.Filter.String() != "" && matters(note.At, lifted) {
			coverage.Caveats = append(coverage.Caveats,
				fmt.Sprintf("from %s on, the agent left changes out: %s", state.Spell(note.At), note.Filter))
		}
	}
	return coverage
}
