package past

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// survey reads the DDL alone, to learn which tables a fold must follow under whatever names they have had.
type survey struct {
	source     asof.Source
	catalog    *extract.Catalog
	dictionary engine.Dictionary
	// tracked is true of the tables whose rows are kept, and false of those whose changes are only watched.
	tracked map[inventory.ID]bool
	// parents has, for each table, those that have at some time cascaded to it.
	parents map[inventory.ID][]inventory.ID
	// moved says that a wanted table has had another name.
	moved bool

	// salvage has, for the end of each transaction to salvage, that of the one which it counts as part of.
	salvage map[stream.Position]stream.Position

	at         stream.Position
	statements []inventory.Statement
}

// Inventory returns what a source held at a position, apart from rows.
func Inventory(source asof.Source, at stream.Position) (*inventory.Inventory, error) {
	log := binlog.NewSpanReader(source.Files)
	defer log.Close()
	s := &survey{source: source}
	if err := s.read(log, at); err != nil {
		return nil, err
	}
	held := inventory.New(s.catalog, source.Dictionary.Stored)
	for _, statement := range s.statements {
		apply(held, statement)
	}
	return held, nil
}

func apply(held *inventory.Inventory, s inventory.Statement) []inventory.Effect {
	if s.Logged.Restart {
		held.Restart()
		return nil
	}
	return held.Apply(s)
}

func newSurvey(log decode.Events, source asof.Source, request Request) (*survey, error) {
	s := &survey{
		source: source, dictionary: source.Dictionary, tracked: map[inventory.ID]bool{},
		parents: map[inventory.ID][]inventory.ID{},
	}
	horizon := request.Until
	if horizon.Before(source.Horizon) {
		horizon = source.Horizon
	}
	if err := s.read(log, horizon); err != nil {
		return nil, err
	}
	if s.catalog != nil {
		s.learn()
	}
	s.findSalvage(request)
	s.follow(request)
	return s, nil
}

func (s *survey) read(log decode.Events, upTo stream.Position) error {
	if s.source.Snapshot != nil {
		if err := json.Unmarshal(s.source.Snapshot.Catalog, &s.catalog); err != nil {
			return fmt.Errorf("the definitions in the snapshot: %w", err)
		}
	}
	walker := decode.NewWalker(log, s)
	return s.source.Definitions(s.source.From, upTo, func(txn stream.Transaction) error {
		s.at = txn.End()
		if txn.Ending == stream.Restarted {
			s.statements = append(s.statements, inventory.Statement{Logged: engine.Statement{At: s.at, Restart: true}})
		}
		return walker.Walk(txn)
	})
}

func (*survey) Rows(*decode.Rows) error { return nil }
func (*survey) Unreadable(string)       {}

func (s *survey) Query(q *binlog.Query) error {
	if q.Class() == sqltext.Definition {
		s.statements = append(s.statements, inventory.StatementOf(q, s.at))
	}
	return nil
}

// learn builds a dictionary on the snapshot's own definitions, which are those of its rows.
func (s *survey) learn() {
	from, server := s.source.From, s.catalog.Server
	first := engine.SchemaReading{From: from, To: from, MariaDB: server.MariaDB, Version: server.Version}
	for _, d := range s.catalog.Databases {
		charset, _, _ := strings.Cut(d.Collation, "_")
		first.Databases = append(first.Databases,
			engine.DatabaseReading{Name: d.Name, Charset: charset, Collation: d.Collation})
	}
	for _, t := range s.catalog.Tables {
		first.Tables = append(first.Tables, engine.TableReading{Name: t.Name, Create: string(t.Create)})
	}
	var later []engine.SchemaReading
	for _, r := range s.source.Readings {
		first.LowerCaseNames = max(first.LowerCaseNames, r.LowerCaseNames)
		if from.Before(r.From) && !s.source.Horizon.Before(r.To) {
			later = append(later, r)
		}
	}
	d := dictionary.New()
	d.Learn(first)
	for _, statement := range s.statements {
		d.Apply(statement.Logged)
	}
	d.Learn(later...)
	s.dictionary = d
}

// findSalvage joins to a DROP DATABASE the drops that MySQL 8 logs ahead of it, of tables whose DDL is not atomic.
func (s *survey) findSalvage(request Request) {
	s.salvage = map[stream.Position]stream.Position{}
	var whole *inventory.Statement
	var database string
	for i, statement := range slices.Backward(s.statements) {
		logged := statement.Logged
		dialect := sqltext.Dialect(logged.Dialect)
		if whole == nil && !request.Salvage[logged.At] {
			continue
		}
		summary := sqltext.Summarize(logged.Text, dialect, logged.Database)
		drops := summary.Verb == "DROP" && dialect.MySQLSince(80000)
		if whole != nil && drops && len(summary.Tables) == 1 && summary.Database == database &&
			logged.ThreadID == whole.Logged.ThreadID && statement.Now.Equal(whole.Now) &&
			s.dictionary.Describe(summary.Tables[0], logged.At.At(logged.At.Offset-1)).Engine != "innodb" &&
			strings.HasPrefix(logged.Text, "DROP TABLE IF EXISTS ") {
			s.salvage[logged.At] = whole.Logged.At
			continue
		}
		whole = nil
		if request.Salvage[logged.At] {
			s.salvage[logged.At] = logged.At
			if drops && summary.Object == "DATABASE" {
				whole, database = &s.statements[i], summary.Database
			}
		}
	}
}

func (s *survey) follow(request Request) {
	held, wants := inventory.New(s.catalog, s.dictionary.Stored), slices.Clone(request.Tables)
	for _, t := range held.Tables() {
		s.noteParents(held, t.Name, s.source.From)
	}
	reach := func(at stream.Position, all bool) {
		wants = slices.DeleteFunc(wants, func(w Want) bool {
			due := all || w.At.Before(at)
			if due {
				id := held.Table(s.dictionary.Stored(w.Name)).ID
				s.tracked[id] = s.tracked[id] || w.Rows
				s.noteAncestors(held, w.Name, w.At, map[change.TableName]bool{})
			}
			return due
		})
	}
	for _, statement := range s.statements {
		at := statement.Logged.At
		if request.Until.Before(at) {
			break
		}
		reach(at, false)
		for _, e := range apply(held, statement) {
			if e.Table == nil {
				continue
			}
			s.noteParents(held, e.Table.Name, at)
			for _, child := range s.dictionary.Children(e.Table.Name, at) {
				s.noteParents(held, child.Name, at)
			}
			if !s.salvage[at].IsZero() && e.Kind != inventory.Created && e.Kind != inventory.Renamed {
				s.tracked[e.Table.ID] = true
				wants = append(wants, Want{Name: e.Name, At: request.Until, Rows: true})
			}
			s.moved = s.moved || e.Kind == inventory.Renamed && slices.ContainsFunc(request.Tables,
				func(w Want) bool { return w.Name == e.Table.Name })
		}
	}
	reach(request.Until, true)
	for id, rows := range maps.Clone(s.tracked) {
		s.trackParents(id, rows, map[inventory.ID]bool{})
	}
}

func cascades(key engine.ForeignKey) bool {
	return key.OnDelete != engine.Restrict || key.OnUpdate != engine.Restrict
}

func (s *survey) noteParents(
	held *inventory.Inventory, name change.TableName, at stream.Position,
) (parents []change.TableName) {
	definition := s.dictionary.Describe(name, at).Table
	if definition == nil {
		return nil
	}
	for _, key := range definition.ForeignKeys {
		if !cascades(key) || !s.dictionary.Describe(key.Parent, at).Exists {
			continue
		}
		parents = append(parents, key.Parent)
		if child, parent := held.Table(name).ID, held.Table(key.Parent).ID; !slices.Contains(s.parents[child], parent) {
			s.parents[child] = append(s.parents[child], parent)
		}
	}
	return parents
}

// noteAncestors is for a source without a snapshot, whose tables are heard of only so.
func (s *survey) noteAncestors(
	held *inventory.Inventory, name change.TableName, at stream.Position, seen map[change.TableName]bool,
) {
	seen[name] = true
	for _, parent := range s.noteParents(held, name, at) {
		if !seen[parent] {
			s.noteAncestors(held, parent, at, seen)
		}
	}
}

// trackParents keeps the rows of those through which a cascade can pass. Of the first in a chain, the log has all.
func (s *survey) trackParents(id inventory.ID, rows bool, seen map[inventory.ID]bool) {
	seen[id] = true
	for _, parent := range s.parents[id] {
		s.tracked[parent] = s.tracked[parent] || rows && len(s.parents[parent]) > 0
		if !seen[parent] {
			s.trackParents(parent, rows, seen)
		}
	}
}

// standsAlone reports whether the one wanted table has had its name all along, and no parent that cascades.
func (s *survey) standsAlone() bool {
	for id := range s.tracked {
		if len(s.parents[id]) > 0 {
			return false
		}
	}
	return !s.moved
}

// isParent reports whether a table has cascaded to one that is tracked.
func (s *survey) isParent(id inventory.ID) bool {
	for child := range s.tracked {
		if slices.Contains(s.parents[child], id) {
			return true
		}
	}
	return false
}
