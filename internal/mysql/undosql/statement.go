package undosql

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// statement is the rows that one has logged, with those of its triggers.
//
// Some servers log what cascades do, as changes with foreign keys off. If all its rows are reversed, the keys must be
// off for all, or they would change the children twice. If not, they must be on, or leave orphans.
type statement struct {
	number int
	// rows counts the updated and deleted rows of each table. It is nil unless cascades are logged.
	rows map[change.TableName]int
	// wanted has what the wanted rows did to each table, and missed the tables with a row that is not wanted.
	wanted map[change.TableName]sqltext.Events
	missed map[change.TableName]bool
	// unplaced has those of the latter that a wanted row may have cascaded to.
	unplaced map[change.TableName]bool
	waiting  waiting
	adopts   bool
	// first and last are its wanted rows.
	first, last place
	position    string
	checked     bool // some row was changed with foreign keys on
}

var eventOf = map[change.Op]sqltext.Events{
	change.Insert: sqltext.Inserts, change.Update: sqltext.Updates, change.Delete: sqltext.Deletes,
}

func (p *Plan) noteRow(r change.Record, at place, origin decode.Origin, wanted bool) {
	s := &p.statement
	if s.number != origin.Statement || s.wanted == nil {
		p.endStatement()
		*s = statement{
			number: origin.Statement, wanted: map[change.TableName]sqltext.Events{},
			missed:   map[change.TableName]bool{},
			unplaced: map[change.TableName]bool{},
		}
	}
	if origin.CascadesLogged && r.Op != change.Insert {
		if s.rows == nil {
			s.rows = map[change.TableName]int{}
		}
		s.rows[tableOf(r)]++
	}
	s.checked = s.checked || origin.ForeignKeys
	switch {
	case origin.CascadesLogged && !origin.ForeignKeys && r.Op != change.Insert:
		s.waiting.add(r, at, wanted)
	case origin.CascadesLogged:
		p.settle(r, at, wanted)
		fallthrough
	default:
		if !wanted {
			s.missed[tableOf(r)] = true
			if origin.CascadesLogged && p.cascadesToItself(tableOf(r)) {
				s.unplaced[tableOf(r)] = true
			}
		}
	}
	if wanted {
		s.position = cmp.Or(s.position, r.ShownPosition())
		s.want(tableOf(r), r.Op, at)
	}
}

func (s *statement) want(table change.TableName, op change.Op, at place) {
	if len(s.wanted) == 0 || at.event < s.first.event {
		s.first = at
	}
	s.wanted[table] |= eventOf[op]
	s.last = at
}

func byName(a, b change.TableName) int { return strings.Compare(a.String(), b.String()) }

func (p *Plan) endStatement() {
	s := p.statement
	p.statement = statement{}
	for _, event := range s.waiting.events {
		s.missed[event.table], s.unplaced[event.table] = true, true
	}
	for name, events := range s.wanted {
		if t := p.tables[name]; t != nil {
			t.triggers.noteStatement(events, s.missed)
		}
	}
	if len(s.wanted) > 0 && s.checked && p.cascaded(s) {
		start := entry{mark: startOfCascade}
		start.set(keysWereOff, len(s.missed) == 0 || s.adopts && len(s.unplaced) == 0)
		p.keep(s.first, markBefore, entry{mark: endOfCascade})
		p.keep(s.last, markAfter, start)
	}
}

// cascaded reports whether some of a statement's rows may be those of a cascade.
func (p *Plan) cascaded(s statement) (cascades bool) {
	for _, parent := range slices.SortedFunc(maps.Keys(s.rows), byName) {
		for _, child := range p.present.Children(parent, p.end) {
			acts := child.Key.OnDelete != engine.Restrict || child.Key.OnUpdate != engine.Restrict
			if rows := s.rows[child.Name]; !acts || rows == 0 || child.Name == parent && rows == 1 {
				continue
			}
			loses := s.wanted[parent]&sqltext.Deletes != 0 && child.Key.OnDelete != engine.Restrict ||
				s.wanted[parent]&sqltext.Updates != 0 && child.Key.OnUpdate == engine.SetNull
			cascades = true
			if loses && s.unplaced[child.Name] {
				p.warnings.add(undo.Cascades, fmt.Sprintf("the statement at %s may have cascaded from %s to %s, "+
					"and the filters match only some of its rows", s.position, parent, child.Name))
			}
		}
	}
	return cascades
}
