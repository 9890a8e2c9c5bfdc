package search

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/evidence"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/snapshot"
)

// grantTables are those of the database mysql in which a server keeps its accounts.
var grantTables = []string{
	"user", "global_priv", "global_grants", "db", "tables_priv", "columns_priv", "procs_priv", "proxies_priv",
	"roles_mapping", "role_edges", "default_roles",
}

// directGrants finds the writes to them.
var directGrants = trail.Query{
	Tables: []string{"mysql." + strings.Join(grantTables, ", ")},
	Ops:    []string{"insert, update, delete, statement, ddl"},
}

// grantsAt works out who held which grant on a source at some time, or says why that cannot be known. A time of
// zero is the end of the log, whatever the source's clock says.
func (q *question) grantsAt(s *pipeline.Pipeline, at time.Time) (evidence.ServerGrants, error) {
	grants := evidence.ServerGrants{Source: s.Source.Name, Accounts: []engine.Holder{}}
	s.Source.RetentionLock.RLock()
	defer s.Source.RetentionLock.RUnlock()
	base, end, unknown, err := baseFor(s, at)
	if grants.Unknown = unknown; unknown != "" || err != nil {
		return grants, err
	}
	catalog, _, err := s.Source.Snapshots.CatalogBy(base.Position)
	if err != nil {
		return grants, err
	}
	events, tables := s.Source.Events(), s.Recorder.Status.Get().Dictionary
	defer events.Close()
	if tables == nil {
		tables = s.Source.Engine.NewDictionary()
	}
	accounts, err := events.ReadAccounts(catalog, tables)
	if err != nil || accounts == nil {
		grants.Unknown = "the snapshot " + base.ID + " has no accounts"
		return grants, err
	}
	from, to := accounts.Read()
	from.Epoch, to.Epoch = base.Position.Epoch, base.Position.Epoch
	since := base.Time
	if end.Before(from) {
		from, since = end, at
	}
	log := newPast(q.ctx, s.Source, source.Latest(end, to))
	if err := log.applyTo(accounts, from, to); err != nil {
		return grants, err
	}
	grants.Snapshot, grants.Position = base.ID, change.InEpoch(end.Epoch, end.Short())
	grants.Accounts, grants.Doubts = accounts.Holders()
	doubts, err := q.grantDoubts(s, log, from, since)
	grants.Doubts = append(grants.Doubts, doubts...)
	return grants, err
}

// baseFor returns the last snapshot before a time, or else the first after it, and the position of that time.
func baseFor(s *pipeline.Pipeline, at time.Time) (base snapshot.Info, end stream.Position, unknown string, err error) {
	list := slices.DeleteFunc(slices.Clone(s.Source.Snapshots.List()), func(i snapshot.Info) bool {
		return i.Damage != ""
	})
	if len(list) == 0 {
		return base, end, "the log has only the changes of accounts, and there is no snapshot to begin from; " +
			"take one with `afterimage snapshot create " + s.Source.Name + "`", nil
	}
	for len(list) > 1 && (at.IsZero() || !list[1].Time.After(at)) {
		list = list[1:]
	}
	base, line := list[0], s.Timeline()
	from := base.Position
	if !at.IsZero() && base.Time.After(at) {
		if at.Before(s.Source.LogBegan()) {
			return base, end, "the period ends before the oldest snapshot and the oldest log that the mirror has", nil
		}
		from = line.Start()
	}
	if at.IsZero() {
		end = source.Latest(line.End, from)
	} else if end, err = line.AtTime(at, from); err != nil {
		return base, end, "", err
	}
	first, last := base.Position, end
	if last.Before(first) {
		first, last = last, first
	}
	if !line.Leads(first, last) {
		unknown = "the log has a break between the snapshot " + base.ID + " and the end of the period"
	}
	return base, end, unknown, nil
}

// applyTo passes on the definitions that follow a position. Up to another, the snapshot may have had them already.
func (p *past) applyTo(accounts engine.Accounts, after, read stream.Position) error {
	return p.kept(p.source.Queue.Definitions)(after, p.until, func(txn stream.Transaction) error {
		switch {
		case !txn.Holds.Any(stream.HoldsDefinitions):
			return nil
		case read.Before(txn.End()):
			return accounts.Apply(txn)
		}
		return accounts.Unsettle(txn)
	})
}

func anyTransaction(stream.Transaction) bool { return true }

// eachDefinition visits the DDL and the account statements of those transactions after a position that are wanted.
func (p *past) eachDefinition(
	after stream.Position, wanted func(stream.Transaction) bool, visit func(stream.Transaction, change.Record),
) error {
	reader, err := p.source.Read(p.ctx)
	if err != nil {
		return err
	}
	defer reader.Close()
	return p.kept(p.source.Queue.Definitions)(after, p.until, func(txn stream.Transaction) error {
		if !txn.Holds.Any(stream.HoldsDefinitions) || !wanted(txn) {
			return nil
		}
		_, err := reader.Records(p.ctx, txn, func(record change.Record) error {
			if record.Epoch = txn.Begin.Epoch; !record.IsRow() {
				visit(txn, record)
			}
			return nil
		})
		return err
	})
}

// grantDoubts words what, beside account statements, may have changed the accounts since a position and its time.
func (q *question) grantDoubts(
	s *pipeline.Pipeline, log *past, from stream.Position, since time.Time,
) (doubts []string, err error) {
	if doubt := log.doubt(from); doubt != nil {
		doubts = append(doubts, doubt.Error())
	}
	for _, begin := range log.breaks(from) {
		if begin.Promoted {
			doubts = append(doubts, "another server became the source at "+s.Source.Spell(begin.Start)+", and the "+
				"accounts that each server has by itself, such as root, may be listed as the other had them")
		}
	}
	if gap := log.unshipped(change.TableName{Database: "mysql", Table: "user"}, from); gap != nil {
		doubts = append(doubts, gap.Error())
	}
	if line := s.Timeline(); !line.Shipping && !log.until.Before(s.Source.Progress().Last) {
		doubts = append(doubts, "no agent is connected, so the log may end before the period does")
	}
	if policy := s.Source.Policy(q.state.Profiles); slices.ContainsFunc(grantTables, func(table string) bool {
		name := change.TableName{Database: "mysql", Table: table}
		return !policy.KeepsAllRows(name, recorder.PlaceOf(from), since, time.Now())
	}) {
		doubts = append(doubts, "no rule keeps direct writes to the tables of accounts back to the snapshot, so one "+
			"could go unnoticed; add a rule for `tables: [mysql.*]` with an early `since`")
	}
	filter, err := directGrants.Compile(time.Now(), s.Source.Engine.SQL())
	if err != nil {
		return nil, err
	}
	view := s.Recorder.View()
	defer view.Close()
	for record, err := range view.Search(q.ctx, filter.Within(recorder.PlaceOf(from), recorder.PlaceOf(log.until))) {
		return append(doubts, fmt.Sprintf("from %s on, the tables of accounts were written to directly, with an "+
			"effect that is not worked out", record.LongPosition())), err
	}
	return doubts, nil
}
