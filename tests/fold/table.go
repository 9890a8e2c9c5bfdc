package fold

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/tests/rig"
)

// table is a multiset of rows, since a table without a key can hold a row twice.
type table struct {
	columns []column
	rows    []row
	// parents are the tables from which a change cascades to this one.
	parents []Name
	// A sequence has one row, and logs each new state as an insert.
	sequence bool
}

type column struct {
	name, dataType, charset string
	generated               bool
	// optional is a generated column on MariaDB 11.8, which leaves those out of updates, of deletes, and of what a
	// REPLACE inserts after a delete.
	optional bool
}

// row has a cell for each column. It is never changed once made.
type row []cell

type cell struct {
	kind cellKind
	text string
}

type cellKind int

const (
	absent cellKind = iota // The log does not tell, so it may be anything.
	null
	exact
	edited // A JSON document that was put together here, with other spacing than the server's.
)

func (c cell) admits(other cell) bool {
	switch {
	case c.kind == absent || other.kind == absent:
		return true
	case c.kind == edited && other.kind == exact:
		return c.text == respell(other.text)
	case c.kind == exact && other.kind == edited:
		return other.admits(c)
	}
	return c == other
}

func (r row) admits(other row) bool { return slices.EqualFunc(r, other, cell.admits) }

func (t *table) apply(r Record) error {
	before, err := t.read(r.Before)
	if err != nil {
		return err
	}
	after, err := t.read(r.After)
	if err != nil {
		return err
	}
	if r.Op == "insert" {
		if t.sequence {
			t.rows = nil
		}
		t.rows = append(t.rows, after)
		return nil
	}
	at := slices.IndexFunc(t.rows, before.admits)
	if at < 0 || len(r.Before) == 0 {
		return fmt.Errorf("no row has the before image; %s", t.nearest(before, t.rows))
	}
	if r.Op == "delete" {
		t.rows = slices.Delete(t.rows, at, at+1)
		return nil
	}
	for i, c := range t.columns {
		// A column that an update leaves out keeps its value, unless the server computes it.
		if after[i].kind == absent && !c.generated {
			after[i] = t.rows[at][i]
		}
	}
	for _, edit := range r.Edits {
		i := t.index(edit.Column)
		if i < 0 {
			return fmt.Errorf("there is no column %q to edit", edit.Column)
		}
		if after[i], err = edit.applyTo(after[i]); err != nil {
			return fmt.Errorf("%+v: %w", edit, err)
		}
	}
	t.rows[at] = after
	return nil
}

func (t *table) index(name string) int {
	return slices.IndexFunc(t.columns, func(c column) bool { return c.name == name })
}

func (t *table) read(image rig.Row) (row, error) {
	cells := make(row, len(t.columns))
	for name, value := range image {
		i := t.index(name)
		switch {
		case i < 0:
			return nil, fmt.Errorf("there is no column %q", name)
		case value == nil:
			cells[i] = cell{kind: null}
		case t.columns[i].floatBits() > 0:
			// At 64 bits, this keeps any digit too many that a FLOAT was given.
			text, err := respellFloat(*value, 64)
			if err != nil {
				return nil, err
			}
			cells[i] = cell{exact, text}
		default:
			cells[i] = cell{exact, *value}
		}
	}
	return cells, nil
}

func (t *table) isWhole(r Record) bool {
	least := len(t.columns)
	for _, c := range t.columns {
		if c.optional {
			least--
		}
	}
	return (r.Op == "insert" || len(r.Before) >= least) && (r.Op == "delete" || len(r.After) >= least)
}

// compare pairs off the folded rows with those that SELECT gave.
func (t *table) compare(selected []row) error {
	left := slices.Clone(selected)
	for _, folded := range t.rows {
		at := slices.IndexFunc(left, folded.admits)
		if at < 0 {
			return fmt.Errorf("the trail gives a row that SELECT does not; %s", t.nearest(folded, left))
		}
		left = slices.Delete(left, at, at+1)
	}
	if len(left) > 0 {
		return fmt.Errorf("SELECT gives %d rows that the trail does not, such as %.60v", len(left), left[0])
	}
	return nil
}

// nearest says how the most similar of the rows differs.
func (t *table) nearest(wanted row, rows []row) string {
	fewest := []string{"there are no rows left"}
	for n, candidate := range rows {
		var differences []string
		for i, c := range t.columns {
			if !wanted[i].admits(candidate[i]) {
				differences = append(differences, fmt.Sprintf("%s (%s %s) is %.300s, not %.300s", c.name, c.dataType,
					c.charset, candidate[i], wanted[i]))
			}
		}
		if n == 0 || len(differences) < len(fewest) {
			fewest = differences
		}
	}
	return "in the nearest, " + strings.Join(fewest, "; ")
}

func (c cell) String() string {
	switch c.kind {
	case absent:
		return "absent"
	case null:
		return "NULL"
	default:
		return strconv.Quote(c.text)
	}
}

func (c column) floatBits() int { return map[string]int{"float": 32, "double": 64}[c.dataType] }

// respellFloat gives the shortest digits in one notation, as the trail promises no particular one.
func respellFloat(text string, bits int) (string, error) {
	number, err := strconv.ParseFloat(text, 64)
	return strconv.FormatFloat(number, 'e', -1, bits), err
}
