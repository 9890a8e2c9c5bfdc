package rules

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// Masker hides what a policy's rules mask, wherever a lineage says that it has gone. It is for one goroutine.
type Masker struct {
	*spread
	// Eraser is nil without erasures.
	*erasure.Eraser
	// The rows of a statement come one after another, so the last answers are worth keeping.
	table       change.TableName
	cover       *cover
	sql, hidden string
	suspect     bool
}

// Masker returns one that keeps up with a lineage as that grows.
func (p *Policy) Masker(l *lineage.Lineage) *Masker { return &Masker{spread: newSpread(p, l)} }

// Erasing has the masker also take out what has been erased, and returns it.
func (m *Masker) Erasing(erasures *erasure.Set) *Masker {
	m.Eraser = erasures.NewEraser(m.policy.sql)
	return m
}

func (m *Masker) keepUp() {
	if m.catchUp() {
		m.cover = nil
	}
}

// Widened returns the first place from which more is hidden than at the last call, or trail.End.
func (m *Masker) Widened() (from trail.Place) {
	m.keepUp()
	from, m.widened = m.widened, trail.End
	return from
}

// Hides reports whether a column is masked.
func (m *Masker) Hides(table change.TableName, column string) bool {
	m.keepUp()
	return m.of(table).hides(column)
}

// Masks reports whether it hides anything.
func (m *Masker) Masks() bool { return m.policy.Masks() }

// Reaches reports whether a table is known to have a masked column.
func (m *Masker) Reaches(table change.TableName) bool {
	m.keepUp()
	return m.of(table).holds()
}

// Mask hides values in a record, and reports whether that changed it. Masking twice is
// masking once, and to mask what a narrower Masker has masked is to mask the original.
func (m *Masker) Mask(r *change.Record) (changed bool) {
	changed = m.Erase(r)
	if !m.hide(r) {
		return changed
	}
	// An erasure knows some records only as they are stored, and this one must come out the same.
	if m.Erase(r) {
		m.hide(r)
	}
	return true
}

func (m *Masker) hide(r *change.Record) (changed bool) {
	if !m.policy.Masks() || r.Erased == change.ErasedRow || r.Op == change.Admin || r.Op == change.Account {
		return false
	}
	m.keepUp()
	table := change.TableName{Database: r.Database, Table: r.Table}
	if m.cover == nil || table != m.table || r.SQL != m.sql {
		m.table, m.cover, m.sql, m.hidden = table, m.of(table), r.SQL, ""
		m.suspect = r.SQL != "" && m.suspects(r.SQL)
	}
	if !m.cover.empty() && r.IsRow() {
		changed = m.maskRows(r)
	}
	switch {
	case r.SQL == "":
	case r.Op == change.DDL && len(r.Context) == 0:
		r.SQL = m.maskDefinition(r)
	case m.carriesValues(r):
		if m.hidden == "" {
			m.hidden = m.policy.sql.HideLiterals(r.SQL, Hidden)
		}
		r.SQL = m.hidden
		changed = hideFields(&r.Context, func(name string) bool { return strings.HasPrefix(name, "@") }) || changed
	}
	return changed || r.SQL != m.sql
}

func (m *Masker) carriesValues(r *change.Record) bool {
	covered := func(table change.TableName) bool { return table != m.table && !m.of(table).empty() }
	// An unmasked row that is whole proves that its table has no such column.
	own := !m.cover.empty() && (!r.IsRow() || len(r.Masked) > 0)
	// What a function writes is not logged with its call.
	own = own || r.Op == change.Statement && r.Table == "" && m.of(lineage.Anywhere).holds()
	return own || m.suspect || slices.ContainsFunc(r.Tables, covered) || slices.ContainsFunc(r.Written, covered)
}

// suspects reports whether a statement on the current table names a masked column, or what has or writes one.
func (m *Masker) suspects(sql string) bool {
	lower, own := strings.ToLower(sql), strings.ToLower(m.table.Table)
	sideEffect := m.companions[m.table] && !strings.Contains(lower, own)
	if sideEffect || m.isPerilous(m.table) || m.policy.mentionsMasked(lower) {
		return true
	}
	if len(m.perilous) == 0 {
		return false
	}
	for name := range m.policy.sql.TableNames(sql) {
		if slices.ContainsFunc(m.perilous[name.Table], func(table change.TableName) bool {
			return strings.EqualFold(table.Database, name.Database) || name.Database == "" && name.Table != own
		}) {
			return true
		}
	}
	return false
}

// maskDefinition returns DDL without the literals that may be a hidden column's.
func (m *Masker) maskDefinition(r *change.Record) string {
	hides := func(name string) bool {
		return slices.ContainsFunc(r.Tables, func(table change.TableName) bool {
			return m.of(table).hides(name) || strings.EqualFold(name, "partition") && m.of(table).holds()
		})
	}
	return m.policy.sql.HideInDDL(r.SQL, Hidden, engine.HiddenNames{InTable: hides, Elsewhere: m.suspect})
}

const changedNote = "it changed the masked "

func (m *Masker) maskRows(r *change.Record) (changed bool) {
	hides := func(column string) bool { return r.Unresolved || m.cover.hides(column) } // Any numbered one may be it.
	isNew := func(column string) bool { return hides(column) && !slices.Contains(r.Masked, column) }
	newField := func(field change.Field) bool { return isNew(field.Name) }
	if slices.ContainsFunc(r.Before, newField) || slices.ContainsFunc(r.After, newField) ||
		slices.ContainsFunc(r.Edits, func(edit change.Edit) bool { return isNew(edit.Column) }) {
		noteMasked(r, hides)
		changed = true
	}
	r.Edits = slices.Clone(r.Edits)
	for i, edit := range r.Edits {
		if hides(edit.Column) {
			r.Edits[i].Path, r.Edits[i].Value = "$", `"`+Hidden+`"`
		}
	}
	hideFields(&r.Before, hides)
	hideFields(&r.After, hides)
	return changed
}

// noteMasked lists the hidden columns in the row's order, and says which of them an update changed.
func noteMasked(r *change.Record, hides func(column string) bool) {
	note, noted, _ := strings.Cut(r.Note, changedNote)
	noted = ", " + strings.ReplaceAll(noted, "; "+changedNote, ", ") + ", "
	var masked, differing []string
	add := func(column string) {
		if slices.Contains(masked, column) || !hides(column) && !slices.Contains(r.Masked, column) {
			return
		}
		masked = append(masked, column)
		before, _ := r.Before.Get(column)
		after, logged := r.After.Get(column)
		if r.Op == change.Update && logged && after != before || strings.Contains(noted, ", "+column+", ") {
			differing = append(differing, column)
		}
	}
	for _, field := range slices.Concat(r.Before, r.After) {
		add(field.Name)
	}
	for _, edit := range r.Edits {
		add(edit.Column)
	}
	r.Masked = masked
	if len(differing) > 0 {
		note = strings.TrimSuffix(note, "; ")
		r.Note = strings.TrimPrefix(note+"; "+changedNote+strings.Join(differing, ", "), "; ")
	}
}

// hideFields copies the row first, as records may share one.
func hideFields(row *change.Row, hides func(name string) bool) (changed bool) {
	for i, field := range *row {
		if hidden := (change.Field{Name: field.Name, Value: Hidden}); field != hidden && hides(field.Name) {
			if !changed {
				*row, changed = slices.Clone(*row), true
			}
			(*row)[i] = hidden
		}
	}
	return changed
}
