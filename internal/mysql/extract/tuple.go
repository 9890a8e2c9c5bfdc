package extract

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/jsonb"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

var errTuple = errors.New("a row is not as a snapshot spells them")

// Tuples reads the dumped rows of one table back into values.
type Tuples struct {
	table *engine.Table
	// places has, for each dumped column, its place in the definition.
	places    []int
	spellings []spelling
	style     jsonb.Style
}

// NewTuples takes a table of a snapshot, and the definition that its Create gives.
func NewTuples(t Table, definition *engine.Table, server sqltext.Dialect) (*Tuples, error) {
	tuples := &Tuples{table: definition}
	if !server.MySQLSince(80000) {
		tuples.style = jsonb.MySQL57
	}
	for _, c := range t.Dumped() {
		place := definition.ColumnNamed(c.Name)
		if place < 0 {
			return nil, fmt.Errorf("its definition lacks the column %s", c.Name)
		}
		tuples.places, tuples.spellings = append(tuples.places, place), append(tuples.spellings, spellings[c.Type])
	}
	return tuples, nil
}

// Read fills in a row from a line, and leaves the columns that are not dumped as they are.
func (t *Tuples) Read(line string, row rowvalue.Row) error {
	in := tupleReader{rest: line}
	in.expect("(")
	for n, place := range t.places {
		if n > 0 {
			in.expect(",")
		}
		switch how := t.spellings[n]; {
		case in.accept("NULL"):
			row[place] = rowvalue.Value{Kind: rowvalue.Null}
		case how == asBytes, how == asText:
			in.accept("_ascii")
			row[place] = rowvalue.Of(in.quoted())
		case how == asDocument:
			row[place] = in.document(t.style)
		default:
			row[place] = rowvalue.Of(asStored(&t.table.Columns[place], in.number()))
		}
	}
	if in.rest != ")" {
		return errTuple
	}
	return nil
}

// asStored takes from a number what only printing has added.
func asStored(c *engine.Column, digits string) string {
	switch {
	case c.Type == "year" && len(digits) == 2:
		if digits < "70" {
			return "20" + digits
		}
		return "19" + digits
	case c.Type == "set" && len(c.Labels) < 64:
		members, _ := strconv.ParseUint(digits, 10, 64)
		return strconv.FormatUint(members&^(1<<63), 10)
	case c.Type == "year", c.Zerofill && !strings.Contains(digits, "e"):
		return rowvalue.WithoutPadding(digits)
	}
	return digits
}

// tupleReader has nothing left after a fault.
type tupleReader struct{ rest string }

func (r *tupleReader) accept(text string) (found bool) {
	r.rest, found = strings.CutPrefix(r.rest, text)
	return found
}

func (r *tupleReader) expect(text string) {
	if !r.accept(text) {
		r.rest = ""
	}
}

func (r *tupleReader) number() (digits string) {
	end := 0
	for end < len(r.rest) && r.rest[end] != ',' && r.rest[end] != ')' && r.rest[end] != ' ' {
		end++
	}
	digits, r.rest = r.rest[:end], r.rest[end:]
	return digits
}

func (r *tupleReader) quoted() (value string) {
	r.expect("'")
	end := strings.IndexByte(r.rest, '\'')
	if end >= 0 && strings.IndexByte(r.rest[:end], '\\') < 0 {
		value, r.rest = r.rest[:end], r.rest[end+1:]
		return value
	}
	var plain strings.Builder
	for {
		end = strings.IndexAny(r.rest, `'\`)
		if end < 0 || end+1 == len(r.rest) {
			r.rest = ""
			return ""
		}
		plain.WriteString(r.rest[:end])
		r.rest = r.rest[end:]
		if r.accept("'") {
			return plain.String()
		}
		if r.accept(`\n`) {
			plain.WriteByte('\n')
			continue
		}
		plain.WriteByte(r.rest[1])
		r.rest = r.rest[2:]
	}
}
