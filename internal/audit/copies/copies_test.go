package copies

import (
	"context"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// table has its columns on the first line, and then a row on each. A column may have a default after a =.
type table string

func (t table) Columns() (columns []engine.Column, _ []string) {
	for word := range strings.FieldsSeq(strings.Split(string(t), "|")[0]) {
		name, literal, has := strings.Cut(word, "=")
		c := engine.Column{Name: name, Type: "decimal", Generated: name == "generated"}
		if has {
			c.Declared.Default = engine.Default{Kind: engine.DefaultNumber, Literal: literal}
		}
		columns = append(columns, c)
	}
	return columns, nil
}

func (t table) Default(column int) (change.Field, bool) {
	columns, _ := t.Columns()
	return change.Field{Value: "NULL", Null: true}, columns[column].Declared.Default.Kind == engine.NoDefault
}

func (t table) Each(_ context.Context, visit func(change.Row) error) error {
	for _, line := range strings.Split(string(t), "|")[1:] {
		var row change.Row
		for value := range strings.FieldsSeq(line) {
			row = append(row, change.Field{Value: value, Null: value == "NULL"})
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

func TestOnlyTheSameRowsAreATrueCopy(t *testing.T) {
	const original table = "id total | 1 10 | 2 20.5"
	for copied, want := range map[table]bool{
		"total ID | 20.500 2 | 10.000 1":               true,
		"id | 1 | 2":                                   true,
		"id total a b=7 | 1 10 NULL 7 | 2 20.5 NULL 7": true,
		"id total generated | 1 10 3 | 2 20.5 4":       true,
		"key amount | 1 10 | 2 20.5":                   true,
		"id total | 1 100 | 2 20.5":                    false,
		"id total | 1 NULL | 2 20.5":                   false,
		"id total | 1 20.5 | 2 10":                     false,
		"key amount | 1 20.5 | 2 10":                   false,
		"id total | 1 10":                              false,
		"id total | 1 10 | 2 20.5 | 3 0":               false,
		"id total admin=0 | 1 10 0 | 2 20.5 1":         false,
		"id total admin=0 | 1 10 1 | 2 20.5 1":         false,
		"id total again | 1 10 10 | 2 20.5 20.5":       false,
	} {
		if got, err := Compare(t.Context(), original, copied); err != nil || (got.Difference == "") != want {
			t.Errorf("%s: got %+v and %v", copied, got, err)
		}
	}
}
