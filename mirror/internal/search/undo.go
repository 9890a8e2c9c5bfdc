package search

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

// reversal is the work on one request to undo.
type reversal struct {
	service *Service
	undo.Request
	asOf undo.Moment
	plan undo.Plan
	// source is the one that has matches.
	source string
	// tables is the request's filter on those alone.
	tables trail.Filter
}

// changes is false for a statement that matches only as it reads a table, like those of pt-table-checksum.
func (u *reversal) changes(r change.Record) bool {
	return r.Op != change.Statement || u.tables.Matches(u.plan.WithoutReads(r))
}

// Undo implements api.Mirror. The error may be an *undo.NotWhole.
func (m *Service) Undo(ctx context.Context, request undo.Request, out io.Writer) error {
	if err := request.Check(); err != nil {
		return refusal.Invalid.Wrap(err)
	}
	q, err := m.ask(ctx, request.Query, "read the SQL that reverses")
	if err != nil {
		return err
	}
	u, erased := &reversal{service: m, Request: request}, q.erasedKeys()
	if request.AsOf == "" {
		u.asOf, err = q.moment()
	} else if u.asOf, err = undo.ParseMoment(request.AsOf); err != nil {
		err = refusal.Invalid.Wrap(err)
	}
	q.release()
	if err != nil {
		return err
	}
	if u.tables, err = (trail.Query{Tables: request.Tables}).Compile(u.asOf.Time, m.Engine.SQL()); err != nil {
		return err
	}
	options := undo.Options{
		SkipConflicts: request.SkipConflicts, Tables: u.tables.Tables(),
		Unmasked: access.Of(ctx).May(access.Administer),
	}
	options.Accepted, _ = undo.ParseRisks(request.Accept) // They have been checked.
	if u.plan, err = m.Engine.NewUndo(options); err != nil {
		return err
	}
	defer u.plan.Close()
	for _, warning := range erased {
		u.plan.Warn(warning + ", and no undo brings it back")
	}
	// No source is held while a slow client reads.
	if err := u.fill(ctx, request.Pinned(u.asOf.Time)); err != nil {
		return err
	}
	if err := u.plan.Judge(); err != nil {
		return err
	}
	if err := u.checkDigest(); err != nil {
		return err
	}
	if shown := u.plan.Unmasked(); len(shown) > 0 {
		note := "read masked values for a recovery, in the SQL that reverses changes: " + strings.Join(shown, ", ")
		if err := m.Gate.Log.Add(access.Of(ctx), u.source, note); err != nil {
			return err
		}
	}
	return u.plan.WriteSQL(out)
}

func (u *reversal) checkDigest() error {
	if u.Digest == "" {
		return nil
	}
	hash := sha256.New()
	if err := u.plan.WriteSQL(hash); err != nil || hex.EncodeToString(hash.Sum(nil)) == u.Digest {
		return err
	}
	return refusal.Conflict.Wrap(errors.New("the script is no longer the one that the preview showed, " +
		"as a rule, a table's definition or the trail has changed; look at the preview again"))
}

// Moment implements api.Mirror.
func (m *Service) Moment(ctx context.Context, query trail.Query) (undo.Moment, error) {
	q, err := m.pose(ctx, query, time.Now())
	if err != nil {
		return undo.Moment{}, err
	}
	defer q.release()
	return q.moment()
}

func (q *question) moment() (moment undo.Moment, err error) {
	moment = undo.Moment{Time: time.Now().UTC(), Ends: map[string]trail.Place{}, Logs: map[string]stream.Position{}}
	for _, s := range q.sources {
		view, _ := q.view(s)
		if moment.Ends[s.Source.Name], err = view.End(q.ctx); err != nil {
			break
		}
		moment.Logs[s.Source.Name] = s.Source.Progress().Committed
	}
	return moment, err
}

func (u *reversal) fill(ctx context.Context, query trail.Query) error {
	if err := u.showUnnamed(ctx, query); err != nil {
		return err
	}
	if err := u.showRowless(ctx, query); err != nil {
		return err
	}
	passed, err := u.showAdmin(ctx, query)
	if err != nil {
		return err
	}
	if query.Limit > 0 { // They count, so that no more is reversed than a search shows.
		query.Limit -= passed
		if query.Limit == 0 {
			return nil
		}
	}
	var from *pipeline.Pipeline
	var end stream.Position
	var present engine.Dictionary
	taken := false
	var events engine.EventReader
	defer func() {
		if events != nil {
			events.Close()
		}
	}()
	decoders := map[engine.Dictionary]engine.Decoder{}
	err = u.service.eachMatch(ctx, query, u.asOf.Ends, func(found match) error {
		if from == nil {
			from, end = found.source, found.source.Source.Progress().Committed
			events, present, u.source = from.Source.Events(), found.reader.Dictionary(end), from.Source.Name
			u.plan.SetSource(u.source, present, end)
		} else if from != found.source {
			return refusal.Conflict.Errorf("the filters match changes on both %s and %s, "+
				"and one transaction cannot span them; choose one with --source",
				from.Source.Name, found.source.Source.Name)
		}
		stamp, err := found.reader.Stamp(found.txn)
		if err != nil {
			return err
		}
		tables := found.reader.Dictionary(found.txn.Begin)
		if decoders[tables] == nil {
			decoders[tables] = events.NewDecoder(tables)
		}
		return u.plan.Add(decoders[tables], found.txn, func(record change.Record) (change.Record, bool) {
			stamp.Apply(&record)
			record, wanted := found.wanted(record)
			wanted = wanted && u.changes(record)
			if wanted && u.Change != "" {
				wanted = !taken && undo.Fingerprint(record) == u.Change
				taken = taken || wanted
			}
			return record, wanted
		})
	})
	if err != nil || from == nil {
		return err
	}
	return u.follow(ctx, from, present)
}

// showUnnamed passes on the changes that only the lack of an account may keep from matching, or have let match.
func (u *reversal) showUnnamed(ctx context.Context, query trail.Query) error {
	if query.PresumesUnnamed() {
		return u.eachFound(ctx, query, u.plan.NotePresumed)
	}
	if !query.HidesUnnamed() {
		return nil
	}
	query.Accounts, query.Limit = nil, 0
	return u.eachFound(ctx, query, func(r change.Record) {
		if r.Actor.Account == "" && (r.IsRow() || r.Op == change.Statement) {
			u.plan.NoteUnnamed(r)
		}
	})
}

// showRowless passes on the changes that a filter on rows cannot match, because the log has none.
func (u *reversal) showRowless(ctx context.Context, query trail.Query) error {
	ofRows := slices.ContainsFunc(query.Ops, func(op string) bool { return change.Record{Op: change.Op(op)}.IsRow() })
	if !ofRows && (len(query.Ops) > 0 || len(query.Keys) == 0) {
		return nil
	}
	query.Ops, query.Keys, query.Limit = []string{string(change.Statement), string(change.Unknown)}, nil, 0
	return u.eachFound(ctx, query, u.plan.WarnOfRowless)
}

func (u *reversal) eachFound(ctx context.Context, query trail.Query, visit func(change.Record)) error {
	q, err := u.service.pose(ctx, query, time.Now())
	if err != nil {
		return err
	}
	defer q.release()
	for _, s := range q.sources {
		view, filter := q.view(s)
		for record, err := range view.Search(q.ctx, filter.Within(trail.Place{}, u.asOf.Ends[s.Source.Name])) {
			if err != nil {
				return err
			}
			if u.changes(record) {
				visit(record)
			}
		}
	}
	return nil
}

// follow has the plan read the snapshots, and the log since its changes.
func (u *reversal) follow(ctx context.Context, s *pipeline.Pipeline, present engine.Dictionary) error {
	ctx, release, err := s.Source.Use(ctx)
	if err != nil {
		return err
	}
	defer release()
	s.Source.RetentionLock.RLock()
	defer s.Source.RetentionLock.RUnlock()
	masker, err := s.Recorder.ArchiveMasker(ctx).Current()
	if err != nil {
		return err
	}
	past := newPast(ctx, s.Source, u.asOf.Logs[u.source])
	defer past.close()
	open := func(at stream.Position) (asof.Source, error) { return past.by(at, present) }
	return u.plan.Follow(ctx, undo.Past{Until: past.until, Masks: masker, Open: open})
}

// showAdmin passes on the matching records that lie in no transaction, and counts them.
func (u *reversal) showAdmin(ctx context.Context, query trail.Query) (count int, err error) {
	byName := slices.Contains(query.Ops, string(change.Admin))
	if len(query.Ops) > 0 && !byName {
		return 0, nil
	}
	if query.Limit == 0 {
		query.Ops = []string{string(change.Admin)}
	}
	q, err := u.service.pose(ctx, query, time.Now())
	if err != nil {
		return 0, err
	}
	defer q.release()
	if !byName {
		q.accesses = nil
	}
	for record, err := range q.search() {
		if err != nil {
			return 0, err
		}
		if record.Op == change.Admin && !record.Time.After(u.asOf.Time) {
			u.plan.PassOver(record)
			count++
		}
	}
	return count, nil
}
