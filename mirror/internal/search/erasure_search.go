package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/copies"
	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/snapshot"
)

// endTimeout bounds the wait for what the source has just done to the row.
const endTimeout = 10 * time.Second

// rowSearch looks for all that a mirror has of the row that a question names.
type rowSearch struct {
	*question
	source     *pipeline.Pipeline
	eachOrphan func(ctx context.Context, source string, visit func(*change.Record)) error

	key    change.Row
	masker *rules.Masker
	// behind says that the source may have more of the row, and keyMasked that a rule hides its key.
	behind, keyMasked bool
}

func (r *rowSearch) find(secret []byte) (erasure.Found, error) {
	s := r.source.Source
	r.awaitEnd()
	s.RetentionLock.RLock()
	defer s.RetentionLock.RUnlock()
	until, keys := s.Progress().Committed, r.filter.RowKeys()
	search := erasure.Search{
		Until: until, Holds: keys.Hold, Secret: secret, Earlier: s.Erasures().NewEraser(s.Engine.SQL()),
		SQL:     s.Engine.SQL(),
		Orphans: func(visit func(*change.Record)) error { return r.eachOrphan(r.ctx, s.Name, visit) },
	}
	reader, err := s.Read(r.ctx)
	if err != nil {
		return erasure.Found{}, err
	}
	defer reader.Close()
	if err := r.aim(&search, erasUpTo(s.Archive.State(), until, reader.Dictionary), keys.Typed()); err != nil {
		return erasure.Found{}, err
	}
	if search.Sightings, err = r.sightings(search); err != nil {
		return erasure.Found{}, err
	}
	view, start := r.source.Recorder.View(), s.Archive.State().Start()
	defer view.Close()
	search.Records = func(visit func(*change.Record)) error {
		// The trail may reach further back than the archive does.
		if err := view.Visit(r.ctx, trail.All().Within(trail.Place{}, recorder.PlaceOf(start)),
			func(hit trail.Hit) error {
				visit(&hit.Record)
				return nil
			}); err != nil {
			return err
		}
		return reader.Each(r.ctx, start, until, func(txn stream.Transaction) error {
			_, err := reader.Decoder(txn.Begin).Decode(txn, func(record change.Record) error {
				visit(&record)
				return context.Cause(r.ctx)
			})
			return err
		})
	}
	return search.Find()
}

// awaitEnd has the archive catch up, as a row is often deleted just before it is erased.
func (r *rowSearch) awaitEnd() {
	r.behind = r.source.Link.State.Get().Agent == nil
	if !r.behind {
		ctx, cancel := context.WithTimeout(r.ctx, endTimeout)
		defer cancel()
		_, err := r.source.NewLongWaiter().Archived(ctx)
		r.behind = err != nil
	}
}

// erasUpTo returns them newest first. Each reaches to the next epoch, so that it has its orphans.
func erasUpTo(
	state archive.State, until stream.Position, dictionary func(stream.Position) engine.Dictionary,
) (eras []erasure.Era) {
	to := until
	for epoch := until.Epoch; epoch > 0; epoch-- {
		if from := (stream.Position{Epoch: epoch}); epoch == 1 || !state.Epoch(from).Continues() {
			eras = append(eras, erasure.Era{Dictionary: dictionary(from), Stretch: archive.Stretch{From: from, To: to}})
			to = from
		}
	}
	return eras
}

// aim checks the table and the key, and puts them in a search.
func (r *rowSearch) aim(search *erasure.Search, eras []erasure.Era, typed change.Row) error {
	var dictionaries []engine.Dictionary
	known := map[change.TableName]bool{}
	for _, era := range eras {
		dictionaries = append(dictionaries, era.Dictionary)
		for table := range era.Known() {
			known[table] = true
		}
	}
	table, err := findTable(known, r.source.Source.Name, r.Tables[0])
	if stored, _ := tableNamed(r.ctx, r.source, r.Tables[0]); known[stored] { // The server may ignore case.
		table, err = stored, nil
	}
	if err != nil {
		return err
	}
	if search.Target, err = erasure.NewTarget(table, typed, dictionaries); err != nil {
		return err
	}
	for _, era := range eras {
		search.Tables = append(search.Tables, search.Target.Tables(era, copies.IsWorkingName)...)
	}
	if r.masker, err = r.source.Recorder.ArchiveMasker(r.ctx).Current(); err != nil {
		return err
	}
	r.key, search.Mask = search.Key, r.masker.Mask
	masked := maskedKey(r.masker, table, &asof.Key{Typed: r.key})
	if r.keyMasked = masked != ""; r.keyMasked && !access.Of(r.ctx).May(access.Administer) {
		return refusal.Forbidden.Errorf("--key: a rule masks %s, and the answer would tell whether a row has that "+
			"value; an admin can erase it", masked)
	}
	return nil
}

// sightings looks in each snapshot, and at the end of the log.
func (r *rowSearch) sightings(search erasure.Search) (all []erasure.Sighting, err error) {
	s := r.source.Source
	look := func(from snapshot.Info, at stream.Position) error {
		seen := map[change.TableName]bool{}
		for _, table := range search.Tables {
			named := !at.Before(table.From) && (at.Before(table.To) || table.To == search.Until)
			if seen[table.Name] || table.Copy || !named {
				continue
			}
			rows, err := r.rowsAt(from, at, table)
			if err == nil {
				seen[table.Name] = true
				all = append(all, erasure.Sighting{Table: table, At: at, Rows: rows, Stored: at == from.Position})
			} else if !isUnanswerable(err) {
				return err
			}
		}
		return nil
	}
	list := slices.DeleteFunc(slices.Clone(s.Snapshots.List()), func(info snapshot.Info) bool {
		return info.Damage != "" || search.Until.Before(info.Position)
	})
	for _, info := range list {
		if err := look(info, info.Position); err != nil {
			return nil, err
		}
	}
	if len(list) > 0 {
		if newest := list[len(list)-1]; newest.Position != search.Until &&
			s.Archive.State().Leads(newest.Position, search.Until) {
			err = look(newest, search.Until)
		}
	}
	return all, err
}

// rowsAt returns those with the key. A table that was not there had none.
func (r *rowSearch) rowsAt(
	from snapshot.Info, at stream.Position, table archive.ErasedTable,
) (rows []change.Row, err error) {
	s, typed := r.source.Source, slices.Clone(r.key)
	for i := range typed {
		typed[i].Name = table.Columns[i]
	}
	keys := r.filter.RowKeys().Renamed(func(column string) string {
		return table.Columns[slices.IndexFunc(r.key, func(f change.Field) bool {
			return strings.EqualFold(f.Name, column)
		})]
	})
	past := newPast(r.ctx, s, at)
	defer past.close()
	if doubt := past.doubt(from.Position); doubt != nil {
		return nil, doubt
	}
	opened, err := past.open(from)
	if err != nil {
		return nil, err
	}
	found, err := s.Engine.TableAt(r.ctx, opened,
		asof.Question{Table: table.Name, At: at, Key: &asof.Key{Typed: typed, Holds: keys.Hold}})
	if _, absent := errors.AsType[*asof.Absent](err); absent {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer found.Close()
	err = found.Each(r.ctx, func(row change.Row) error {
		rows = append(rows, slices.Clone(row))
		return nil
	})
	return rows, err
}

func (r *rowSearch) nothingFound(found erasure.Found) error {
	return refusal.NotFound.Errorf("%s has no row of %s with that key, in the trail, the archive or a snapshot, so "+
		"nothing was erased; %s", r.source.Source.Name, found.Table.Printable(),
		cmp.Or(strings.Join(r.warnings(found), "; "), "check the key with `afterimage audit history`"))
}

func printable(tables []change.TableName) []string {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Printable().String()
	}
	return names
}

// tellsReason reports whether a reason gives the row away. A dry run does not hold it against values that a rule
// may mask, as that would let an auditor test guesses and leave the row as it is.
func (r *rowSearch) tellsReason(found erasure.Found, reason string, dryRun bool) bool {
	masked := func(table archive.ErasedTable) bool { return r.masker.Reaches(table.Name) }
	guarded := dryRun && !access.Of(r.ctx).May(access.Administer) && slices.ContainsFunc(found.Tables, masked)
	return erasure.NamesKey(reason, r.key) || !guarded && found.IsToldBy(reason)
}

// warnings word what the erasure cannot reach.
func (r *rowSearch) warnings(found erasure.Found) []string {
	s, warnings := r.source.Source, []string{}
	add := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	add(len(found.Living) > 0, "the source still has the row, as far as the log shows, and later changes can bring "+
		"its key and values back into the trail; delete or blank it there, and erase it again once that is done")
	add(len(found.Elsewhere) > 0, "other rows, or their statements, keep a distinctive value of this one in %s; "+
		"find them with `afterimage audit search --text`, and erase each by its own key",
		english.OxfordWordSeries(printable(found.Elsewhere), "and"))
	add(r.behind, "the mirror has not heard the end of the source's log; erase the row again once it has")
	add(found.Unjudged > 0, "%s of the table logged as SQL, with neither the key nor a known value of the row, and "+
		"%s as logged; look with `afterimage audit search --op statement`",
		english.Plural(found.Unjudged, "change", ""), english.PluralWord(found.Unjudged, "stays", "stay"))
	add(found.AllStatements, "too many statements have its values to list them, so all on the table in its time "+
		"lose theirs")
	add(found.Orphaned, "an old source's orphaned transactions have the row too, and retention does not drop their "+
		"files in %s/orphans", s.Folders.All)
	add(r.keyMasked && !s.Archive.State().Trimmed.Before.IsZero(), "a rule masks the key, so the records that are "+
		"older than the archive cannot be told to be this row's, and keep their other values")
	for _, folder := range s.Trail.Kept() {
		add(true, "the damaged trail %s may have the values; delete it", folder)
	}
	return warnings
}
