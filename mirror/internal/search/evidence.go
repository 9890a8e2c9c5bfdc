package search

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/evidence"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
)

// Packs makes signed packs of evidence.
type Packs struct {
	Trails *Service
	// Sealer is nil on a follower, which passes the request on to the leader.
	Sealer *sealing.Sealer
}

// Evidence implements api.Mirror.
func (m *Packs) Evidence(ctx context.Context, query trail.Query, out io.Writer) error {
	if query.Limit != 0 {
		return refusal.Invalid.Errorf("--limit: a pack has all that matches; narrow it with other filters")
	}
	now := time.Now().UTC().Truncate(time.Microsecond)
	q, err := m.Trails.ask(ctx, query.Pinned(now), "exported, as a pack of evidence,")
	if err != nil {
		return err
	}
	defer q.release()
	pack := evidence.Pack{
		Manifest: evidence.Manifest{Question: q.Title(), Made: now, By: access.Of(ctx).Name},
		// The coverage is taken first, so that it claims no more than the answer has.
		Coverage: q.coverage(), Changes: q.search(), HidesReviews: q.hidesReviews(),
		Sign: m.Sealer.Seals.SignDocument,
		SealNow: func() (string, error) {
			made, err := (&Seals{Sealer: m.Sealer}).Seal(ctx)
			return made.Text, err
		},
	}
	if pack.Since, pack.Until = q.filter.Span(); pack.Until.After(now) {
		pack.Warnings = []string{"the period was to last until " + trail.Minute(pack.Until) + ", and has not ended"}
	}
	if pack.Until.IsZero() || pack.Until.After(now) {
		pack.Until = now
	}
	if pack.Since.After(now) {
		return refusal.Invalid.Errorf("--since: the period has not begun; it is now %s", trail.Minute(now))
	}
	pack.Findings = func(visit func(evidence.Finding) error) error { return q.findings(pack.Since, pack.Until, visit) }
	if err := m.addPeriod(q, &pack); err != nil {
		return err
	}
	return pack.Write(out)
}

// addPeriod adds what goes by the sources and the period alone, whatever the other filters are.
func (m *Packs) addPeriod(q *question, pack *evidence.Pack) (err error) {
	ask := func(query trail.Query) trail.Records {
		query.Sources, query.Since, query.Until, query.ByReadTime = q.Sources, q.Since, q.Until, q.ByReadTime
		return q.beside(query, m.Trails.Engine.SQL())
	}
	pack.AccountChanges = trail.Merge(0, ask(trail.Query{Ops: []string{string(change.Account)}}), ask(directGrants))
	pack.Actions = ask(trail.Query{Ops: []string{string(change.Admin)}})
	var end time.Time
	if pack.Until.Before(pack.Made) {
		end = pack.Until
	}
	for i, s := range q.sources {
		grants, err := q.grantsAt(s, end)
		if err != nil {
			return err
		}
		unkept, err := q.unkept(s, pack.Made)
		if err != nil {
			return err
		}
		pack.Coverage.Sources[i].Caveats = append(pack.Coverage.Sources[i].Caveats, unkept...)
		pack.Sources, pack.Grants.Servers = append(pack.Sources, s.Source.Name), append(pack.Grants.Servers, grants)
	}
	if caller := access.Of(q.ctx); len(caller.Sources) == 0 && !caller.NeedsGrant() {
		pack.Grants.Mirror, err = m.usersAt(pack.Until)
	}
	return err
}

func (m *Packs) usersAt(at time.Time) (*evidence.MirrorGrants, error) {
	state, err := control.ReadAt(m.Trails.Files, control.Path(m.Trails.Data), at)
	users := []evidence.User{{Name: access.BuiltIn, Role: string(access.Admin)}}
	for _, name := range slices.Sorted(maps.Keys(state.Users)) {
		user := evidence.User{Name: name, Role: string(state.Users[name].Role), Sources: state.Users[name].Sources}
		for _, grant := range state.Users[name].Grants.At(at) {
			text := control.UserGrant{User: name, Grant: grant}.String()
			if len(grant.Sources) > 0 {
				text += " (only " + strings.Join(grant.Sources, ", ") + ")"
			}
			user.Grants = append(user.Grants, text)
		}
		users = append(users, user)
	}
	return &evidence.MirrorGrants{Users: users}, err
}

// findings visits those of a period, one source after another.
func (q *question) findings(since, until time.Time, visit func(evidence.Finding) error) error {
	for _, s := range q.sources {
		if err := s.Source.Archive.EachNote(s.Source.Archive.State(), 0, func(note archive.Note) error {
			f := evidence.Finding{Source: s.Source.Name, Time: note.Time, Text: note.Text, Drill: note.Drill}
			switch {
			case note.Time.Before(since) || note.Time.After(until):
				return nil
			case note.Verification != nil:
				f.Kind, f.Passed = "verification", note.Verification.Differences == 0
			case note.Drill != nil:
				f.Kind, f.Passed = "drill", note.Drill.Ready
				for i, check := range f.Drill.Checks {
					f.Drill.Checks[i].Finding = change.Redact(check.Finding)
				}
			case note.Copy != nil:
				f.Kind, f.Passed = "copy", note.Copy.True
			default:
				return nil
			}
			return visit(f)
		}); err != nil {
			return err
		}
	}
	return nil
}

// beside answers another query about the same sources. It leaves out the record of sign-ins and searches.
func (q *question) beside(query trail.Query, sql engine.SQL) trail.Records {
	other := &question{Query: query, ctx: q.ctx, state: q.state, sources: q.sources}
	q.releases = append(q.releases, other.release)
	var err error
	if other.filter, err = query.Compile(time.Now(), sql); err != nil {
		return func(yield func(change.Record, error) bool) { yield(change.Record{}, err) }
	}
	return other.search()
}
