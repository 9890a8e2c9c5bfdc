package copies

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// Table is one at some position.
type Table interface {
	// Columns are those of each row.
	Columns() (shown []engine.Column, leftOut []string)
	Default(column int) (value change.Field, certain bool)
	Each(ctx context.Context, visit func(change.Row) error) error
}

// Verdict is what a comparison has found. It has no values.
type Verdict struct {
	// Difference is empty for a true copy.
	Difference string
	Rows       int64
	// Renamed words each column that has the values of one with another name.
	Renamed []string
}

// Compare holds a copy against its original, in memory that does not grow with them. A column that the original lacks
// must have the values of one that the copy lacks, or else its default, or be generated.
func Compare(ctx context.Context, original, copied Table) (v Verdict, err error) {
	salt := []byte(rand.Text()) // So that nobody can choose values whose hashes add up alike.
	old, now := newSide(original, salt), newSide(copied, salt)
	for _, name := range now.leftOut {
		if old.stores(old.find(name)) {
			v.Difference = "its column " + name + " is generated, and the original's values may not be in it"
			return v, nil
		}
	}
	var added []int
	for i, c := range now.columns {
		switch from := old.find(c.Name); {
		case c.Generated && !old.stores(from):
		case from < 0:
			added = append(added, i)
		default:
			old.paired, now.paired = append(old.paired, from), append(now.paired, i)
		}
	}
	if len(added) > 0 {
		if v, err = pairAdded(ctx, old, now, added); err != nil || v.Difference != "" {
			return v, err
		}
	}
	rows, want, err := old.sumRows(ctx)
	if err != nil {
		return v, err
	}
	var got uint64
	v.Rows, got, err = now.sumRows(ctx)
	if v.Rows != rows {
		v.Difference = fmt.Sprintf("its count of rows was %d, and not %d", v.Rows, rows)
	} else if got != want {
		v.Difference = "some of its rows had other values"
	}
	return v, err
}

func pairAdded(ctx context.Context, old, now *side, added []int) (v Verdict, err error) {
	have, err := now.survey(ctx)
	if err != nil {
		return v, err
	}
	added = slices.DeleteFunc(added, func(i int) bool { return !have[i].written })
	if len(added) == 0 {
		return v, nil
	}
	had, err := old.survey(ctx)
	if err != nil {
		return v, err
	}
	for _, i := range added {
		from := 0
		for from < len(had) && (had[from].sum != have[i].sum || slices.Contains(old.paired, from)) {
			from++
		}
		if from == len(had) {
			v.Difference = "its new column " + now.columns[i].Name + " had values other than a constant default"
			return v, nil
		}
		old.paired, now.paired = append(old.paired, from), append(now.paired, i)
		v.Renamed = append(v.Renamed, old.columns[from].Name+" as "+now.columns[i].Name)
	}
	return v, nil
}

// side is one of the two tables.
type side struct {
	Table
	columns []engine.Column
	leftOut []string
	// paired are the places of the columns that are compared, in the same order on both sides.
	paired     []int
	salt, text []byte
}

func newSide(table Table, salt []byte) *side {
	columns, leftOut := table.Columns()
	return &side{Table: table, columns: columns, leftOut: leftOut, salt: salt}
}

// find returns the place of a column, or -1.
func (s *side) find(name string) int {
	return slices.IndexFunc(s.columns, func(c engine.Column) bool { return strings.EqualFold(c.Name, name) })
}

// stores reports whether there is a column at a place, with values that have been written.
func (s *side) stores(place int) bool { return place >= 0 && !s.columns[place].Generated }

// content is what one column holds, in whichever rows.
type content struct {
	sum uint64
	// written says that some value is not the default.
	written bool
}

func (s *side) survey(ctx context.Context) ([]content, error) {
	contents, isDefault := make([]content, len(s.columns)), make([]func(change.Field) bool, len(s.columns))
	for i := range s.columns {
		isDefault[i] = s.defaultTest(i)
	}
	return contents, s.Each(ctx, func(row change.Row) error {
		for i := range s.columns {
			if !slices.Contains(s.paired, i) {
				contents[i].sum += s.hash(row, i)
				contents[i].written = contents[i].written || !isDefault[i](row[i])
			}
		}
		return nil
	})
}

func (s *side) sumRows(ctx context.Context) (rows int64, sum uint64, err error) {
	err = s.Each(ctx, func(row change.Row) error {
		rows, sum = rows+1, sum+s.hash(row, s.paired...)
		return nil
	})
	return rows, sum, err
}

func (s *side) hash(row change.Row, places ...int) uint64 {
	s.text = append(s.text[:0], s.salt...)
	for _, i := range places {
		if row[i].Null {
			s.text = append(s.text, 0)
		} else {
			s.text = pack.String(append(s.text, 1), plain(s.columns[i], row[i].Value))
		}
	}
	sum := sha256.Sum256(s.text)
	return binary.BigEndian.Uint64(sum[:])
}

// plain drops the zeros that a longer fraction adds.
func plain(c engine.Column, value string) string {
	switch c.Type {
	case "decimal", "time", "datetime", "timestamp":
		if strings.Contains(value, ".") {
			return strings.TrimSuffix(strings.TrimRight(value, "0"), ".")
		}
	}
	return value
}

// defaultTest tells the default of a column from other values. Where the server's reading of a constant is not
// certain, as for a TIMESTAMP, only that very text is the default.
func (s *side) defaultTest(place int) func(change.Field) bool {
	c := s.columns[place]
	want, known := s.Default(place)
	if given := c.Declared.Default; !known {
		want = change.Field{Value: given.Literal}
		known = given.Kind == engine.DefaultNumber || given.Kind == engine.DefaultText
	}
	return func(got change.Field) bool {
		return known && got.Null == want.Null && plain(c, got.Value) == plain(c, want.Value)
	}
}
