package erasure

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// mostTraces bounds a note, at about 400 kB.
const mostTraces = 20_000

// statements finds those whose text has the row's values, on records that are not the row's own.
type statements struct {
	*finder
	current   statement
	elsewhere *elsewhere
	// doubtful are those that count if one of their values turns out to be the row's alone.
	doubtful []doubtfulStatement
}

// statement is the records of one, which come one after another.
type statement struct {
	at        stream.Position
	beginning string
	// ofRow says that it changed the row. Others has one of each sort of its other records.
	ofRow  bool
	others []change.Record
}

type doubtfulStatement struct {
	statementTraces
	values []string
}

type statementTraces struct {
	at     stream.Position
	hashes []archive.Hash
	// fresh says that no earlier erasure has taken it, and rowless that the log has none of its rows.
	fresh, rowless bool
}

func (s *statements) take(r *change.Record, table *archive.ErasedTable, next step) {
	if next.at != s.current.at || beginningOf(r.SQL) != s.current.beginning || !r.IsRow() {
		s.judge()
		s.current = statement{at: next.at, beginning: beginningOf(r.SQL)}
	}
	if s.isOfRow(table, next) {
		s.current.ofRow = true
		if masked := *r; s.Mask(&masked) && masksKey(&masked, table.Columns) {
			s.traces[s.hasher.maskedRow(&masked)] = true
		}
		return
	}
	if table != nil {
		s.forgetValues(r.Before)
		s.forgetValues(r.After)
	}
	s.elsewhere.take(r)
	alike := func(other change.Record) bool { return other.Table == r.Table && len(other.SQL) == len(r.SQL) }
	if r.SQL != "" && r.Op != change.Account && r.Erased != change.ErasedRow &&
		!slices.ContainsFunc(s.current.others, alike) {
		s.current.others = append(s.current.others, *r)
	}
}

func (s *statements) forgetValues(row change.Row) {
	for _, field := range row {
		if s.values[field.Value] {
			s.values[field.Value] = false
		}
	}
}

// judge ends the current statement.
func (s *statements) judge() {
	if len(s.current.others) == 0 {
		return
	}
	if s.current.ofRow {
		s.add(s.tracesOfCurrent())
		return
	}
	r := &s.current.others[0]
	if !concerns(r, s.Tables) {
		return
	}
	text := r.SQL
	for _, field := range r.Context {
		if isVariable(field) {
			text += " " + field.Value
		}
	}
	text = plain(text)
	if r.Op == change.Statement && s.namesKey(text) {
		s.add(s.tracesOfCurrent())
		return
	}
	var values []string
	for value, telling := range s.values {
		if telling && hasWord(text, plain(value), "") {
			values = append(values, value)
		}
	}
	if values != nil && len(s.doubtful) <= mostTraces {
		s.doubtful = append(s.doubtful, doubtfulStatement{s.tracesOfCurrent(), values})
	} else if r.Op == change.Statement {
		s.found.Unjudged++
	}
}

// quotes are left out of what is compared, as a statement may escape them in several ways.
var quotes = strings.NewReplacer(`''`, " ", `\'`, " ", `\"`, " ", `'`, " ", `"`, " ", `\\`, `\`)

func plain(text string) string { return strings.TrimSpace(quotes.Replace(strings.ToLower(text))) }

// namesKey reports whether a text has all values of a key that the row had then.
func (s *statements) namesKey(text string) bool {
	at, columns := s.current.at, s.columns()
	return slices.ContainsFunc(s.lives.all, func(one *life) bool {
		return !at.Before(one.From) && at.Before(one.To) &&
			!slices.ContainsFunc(one.key.fields(columns), func(field change.Field) bool {
				return !namesValue(text, plain(field.Value))
			})
	})
}

// namesValue also takes a number without its leading zeros, and bytes as x'..'.
func namesValue(text, value string) bool {
	const joining = "_.-:@"
	digits, isHex := strings.CutPrefix(value, "0x")
	if !isHex && strings.Trim(value, "0123456789") == "" {
		digits = strings.TrimLeft(value, "0")
	}
	return hasWord(text, value, joining) || digits != value && hasWord(text, digits, joining)
}

// tracesOfCurrent has the statement as it was logged, and as the trail has it under a mask.
func (s *statements) tracesOfCurrent() statementTraces {
	traces := statementTraces{at: s.current.at}
	for _, r := range s.current.others {
		erased := r
		s.Earlier.Erase(&erased)
		traces.fresh, traces.rowless = traces.fresh || erased.Erased == "", !r.IsRow()
		traces.hashes = append(traces.hashes, s.hasher.statement(&r))
		if s.Mask(&r) {
			traces.hashes = append(traces.hashes, s.hasher.statement(&r))
		}
	}
	return traces
}

func (s *statements) add(traces statementTraces) {
	s.found.Statements++
	s.found.Fresh = s.found.Fresh || traces.fresh
	s.noteWent(traces.at)
	if traces.at.Before(s.found.Came) {
		s.found.Came = stream.Position{}
	}
	if traces.rowless { // Nothing says whether it has left the row there.
		s.noteWent(s.Until)
	}
	s.found.AllStatements = s.found.AllStatements || len(s.traces) >= mostTraces
	for i := 0; i < len(traces.hashes) && !s.found.AllStatements; i++ {
		s.traces[traces.hashes[i]] = true
	}
}

func (s *statements) end() {
	s.found.Elsewhere = s.elsewhere.tables()
	s.judge()
	for _, d := range s.doubtful {
		if slices.ContainsFunc(d.values, func(value string) bool { return s.values[value] }) {
			s.add(d.statementTraces)
		} else if d.rowless {
			s.found.Unjudged++
		}
	}
}
