// Package search answers questions to the trails and the archives.
//
// Invariant: a question is on the record before any of it is answered, and each answer is masked by the newest rules.
package search

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/admin"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Service is the part of api.Mirror that searches the trails.
type Service struct {
	source.Shared
	Sources pipeline.Set
}

// question is a query that has been checked, with its sources held open.
type question struct {
	trail.Query
	ctx    context.Context
	now    time.Time
	filter trail.Filter
	state  control.State
	// visible returns what the caller may know of a profile.
	visible func(rules.Version) rules.Visible
	// accesses is nil unless admin records are asked for by name, as each search makes one.
	accesses *access.Log
	sources  []*pipeline.Pipeline
	releases []func()
}

// ask is pose for a question that goes on the record, before any of it is answered.
func (m *Service) ask(ctx context.Context, query trail.Query, operation string) (*question, error) {
	return m.poseNoted(ctx, query, func(caller access.Caller) error {
		return m.Gate.Log.Add(caller, "", operation+" "+query.WithoutValues().String())
	})
}

func (m *Service) poseNoted(ctx context.Context, query trail.Query, note func(access.Caller) error) (*question, error) {
	q, err := m.pose(ctx, query, time.Now())
	if err != nil {
		return nil, err
	}
	if err := note(access.Of(ctx)); err != nil {
		q.release()
		return nil, err
	}
	return q, nil
}

func (m *Service) pose(ctx context.Context, query trail.Query, now time.Time) (q *question, err error) {
	caller := access.Of(ctx)
	q = &question{Query: query, ctx: ctx, now: now, state: m.Control.State()}
	if q.Sources, err = m.readable(ctx, query.Sources); err != nil {
		return nil, err
	}
	if query.Unreviewed && q.hidesReviews() {
		return nil, m.Gate.Demand(caller, access.Audit, "see what has been reviewed")
	}
	if caller.NeedsGrant() { // To this question, they are an auditor of those sources.
		caller.Sources = q.Sources
	}
	q.visible = func(version rules.Version) rules.Visible { return pipeline.Visible(m.Sources, caller, version) }
	// A grant is for rows, and does not show the audited what auditors have looked at.
	if slices.Contains(query.Ops, string(change.Admin)) && !caller.NeedsGrant() {
		q.accesses = m.Gate.Log
	}
	if q.filter, err = q.Compile(now, m.Engine.SQL()); err != nil {
		return nil, refusal.Invalid.Wrap(err)
	}
	for _, name := range query.Profiles {
		if version, exists := q.state.Profiles.Find(name); !exists || !q.visible(version).Named {
			return nil, admin.NoProfile(name)
		}
	}
	for _, name := range query.Sources {
		// What was done to a source that has been removed can still be asked for.
		if !caller.Sees(name) || !slices.ContainsFunc(q.state.Actions, func(action change.Record) bool {
			return action.Source == name
		}) {
			return nil, refusal.NotFound.Wrap(control.NoSource(name))
		}
	}
	for _, s := range m.Sources.Visible(ctx) {
		if len(q.Sources) == 0 || slices.Contains(q.Sources, s.Source.Name) {
			narrowed, release, err := s.Source.Use(q.ctx)
			if err != nil {
				q.release()
				return nil, err
			}
			q.ctx, q.sources, q.releases = narrowed, append(q.sources, s), append(q.releases, release)
		}
	}
	for _, s := range q.sources {
		if err := s.Recorder.Await(q.ctx); err != nil {
			q.release()
			return nil, err
		}
	}
	if err := q.findTransaction(); err != nil {
		q.release()
		return nil, refusal.Invalid.Errorf("--transaction: %w", err)
	}
	return q, nil
}

// readable spells out all sources for an operator, which leaves out the records about the mirror as a whole.
func (m *Service) readable(ctx context.Context, asked []string) ([]string, error) {
	names, err := m.Gate.Readable(ctx, asked)
	switch {
	case err != nil || !access.Of(ctx).NeedsGrant():
		return names, err
	case slices.Contains(names, ""): // Those records have that for a source.
		return nil, refusal.NotFound.Wrap(control.NoSource(""))
	case len(names) > 0:
		return names, nil
	}
	for _, s := range m.Sources.All() {
		names = append(names, s.Source.Name)
	}
	if len(names) == 0 {
		return nil, refusal.NotFound.Errorf("the mirror has no source yet; an admin adds one with " +
			"`afterimage source add`")
	}
	return names, nil
}

// findTransaction narrows the filter to the transaction at a position, if one has been asked for.
func (q *question) findTransaction() error {
	if q.Transaction != "" && len(q.sources) > 1 {
		return errors.New("a transaction belongs to one source; name that with --source")
	}
	if !q.ByPosition() || len(q.sources) == 0 {
		return nil
	}
	typed, err := stream.ParseTyped(q.Transaction)
	if err != nil {
		return err
	}
	at, err := q.sources[0].Timeline().Place(typed)
	q.filter = q.filter.At(recorder.PlaceOf(at))
	return err
}

func (q *question) release() {
	for _, release := range slices.Backward(q.releases) {
		release()
	}
}

// view returns a source's trail as it is now, and the filter for it.
func (q *question) view(s *pipeline.Pipeline) (*trail.View, trail.Filter) {
	view, filter := s.Recorder.View(), q.filter
	q.releases = append(q.releases, view.Close)
	filter = view.Doubting(filter).WithTypes(columnTypes(s.Recorder.Status.Get().Dictionary))
	filter = view.Cascading(q.ctx, filter, references(s.Recorder.Status.Get().Dictionary))
	filter = q.annotate(s, view, filter)
	if len(q.Profiles) > 0 {
		policy, now := s.Source.Policy(q.state.Profiles), time.Now()
		filter = filter.Where(func(r change.Record, at trail.Place) bool {
			return policy.KeepsFor(q.Profiles, &r, at, now)
		})
	}
	return view, filter
}

// admin returns those of some admin records that match.
func (q *question) admin(records trail.Records) trail.Records {
	if q.onlyChanges() {
		return trail.List(nil)
	}
	return trail.Select(records, q.filter)
}

// onlyChanges reports whether no admin record can match, as those belong to no profile and are not reviewed.
func (q *question) onlyChanges() bool { return len(q.Profiles) > 0 || q.Unreviewed }

// lists returns the admin records that lie in no source's trail, under names that no source can have.
func (q *question) lists(yield func(string, trail.Records) bool) {
	if !q.onlyChanges() && yield("/control", trail.List(q.state.Actions)) && q.accesses != nil {
		yield("/access", q.accesses.Records)
	}
}

func (q *question) search() trail.Records {
	var streams []trail.Records
	for _, list := range q.lists {
		streams = append(streams, q.admin(list))
	}
	for _, s := range q.sources {
		view, filter := q.view(s)
		streams = append(streams, view.Search(q.ctx, filter))
	}
	return trail.Merge(q.Limit, streams...)
}

func printAll(records trail.Records, printer trail.Printer) (count int, err error) {
	for record, err := range records {
		if err == nil {
			err = printer.Print(record)
		}
		count++
		if err != nil {
			return count, err
		}
	}
	return count, nil
}

// Search implements api.Mirror.
func (m *Service) Search(ctx context.Context, query trail.Query, forFormat string, printer trail.Printer) error {
	operation := "searched for"
	if api.ExportTypes[forFormat] != "" {
		operation = "exported, as " + forFormat + ","
	}
	q, err := m.ask(ctx, query, operation)
	if err != nil {
		return err
	}
	defer q.release()
	_, err = printAll(q.search(), printer)
	return err
}

// History implements api.Mirror.
func (m *Service) History(ctx context.Context, query trail.Query, printer trail.Printer) error {
	tables := trail.TableNames(strings.Join(query.Tables, ","))
	if len(tables) != 1 || strings.Contains(tables[0], "*") || len(query.Keys) == 0 {
		return refusal.Invalid.Errorf("name one row: give one --table without *, " +
			"and --key COLUMN=VALUE for each column of its key")
	}
	q, err := m.ask(ctx, query, "read a row's history in")
	if err != nil {
		return err
	}
	defer q.release()
	var streams []trail.Records
	for _, s := range q.sources {
		view, filter := q.view(s)
		history := view.History(q.ctx, tables[0], filter, references(s.Recorder.Status.Get().Dictionary))
		streams = append(streams, q.withDerived(s, view, filter, history))
	}
	_, err = printAll(trail.Merge(query.Limit, streams...), printer)
	return err
}

// Report implements api.Mirror.
func (m *Service) Report(ctx context.Context, query trail.Query, by []string) (trail.Report, error) {
	if err := trail.CheckGrouping(by); err != nil {
		return trail.Report{}, refusal.Invalid.Wrap(err)
	}
	if len(query.Ops) == 0 { // It is about changes to the sources, unless more is asked for.
		for _, op := range change.Ops {
			if op != change.Admin {
				query.Ops = append(query.Ops, string(op))
			}
		}
	}
	q, err := m.ask(ctx, query, "made a report of")
	if err != nil {
		return trail.Report{}, err
	}
	defer q.release()
	coverage := q.coverage()
	report, err := trail.Tally(q.search(), by)
	coverage.Share = report.Coverage.Share
	report.Coverage = coverage
	return report, err
}
