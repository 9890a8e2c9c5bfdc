package neteffect

import (
	"testing"

	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

func TestTheRuleSaysHowATableMerges(t *testing.T) {
	const inOrder, deletesFirst, anyOrder, undecoded = 0, 1, 3, 4
	index := func(part IndexPart) func(*Table) {
		return func(t *Table) { t.Indexes = append(t.Indexes, part) }
	}
	for name, c := range map[string]struct {
		change func(*Table)
		want   int
	}{
		"an integer key":           {func(*Table) {}, anyOrder | undecoded},
		"a counter in the key":     {func(t *Table) { t.Columns[0].AutoIncrement = true }, anyOrder | undecoded},
		"a plain second index":     {index(IndexPart{Index: "v", Column: "v"}), anyOrder | undecoded},
		"a counter beside the key": {func(t *Table) { t.Columns[1].AutoIncrement = true }, anyOrder},
		"a date as the key":        {func(t *Table) { t.Columns[0].Type = "date" }, anyOrder | undecoded},
		"a virtual column":         {func(t *Table) { t.Columns[1].Generated = true }, anyOrder},
		"partitions":               {func(t *Table) { t.Partitioned = true }, anyOrder},
		"a full-text index":        {index(IndexPart{Index: "v", Column: "v", Type: "FULLTEXT"}), anyOrder},
		"a second unique key":      {index(IndexPart{Index: "v", Column: "v", Unique: true}), deletesFirst | undecoded},
		"text as the key":          {func(t *Table) { t.Columns[0].Type = "varchar" }, deletesFirst | undecoded},
		"a float as the key":       {func(t *Table) { t.Columns[0].Type = "double" }, deletesFirst | undecoded},
		"a prefix as the key":      {func(t *Table) { t.Indexes[0].Prefix = "4" }, deletesFirst | undecoded},
		"a key without overlaps":   {func(t *Table) { t.Overlaps = true }, deletesFirst | undecoded},
		"a stored column": {func(t *Table) {
			t.Columns[1].Generated = true
			t.Columns[1].Stored = true
		}, inOrder},
		"no key":                {func(t *Table) { t.Indexes = nil }, inOrder},
		"an unknown key column": {func(t *Table) { t.Indexes[0].Column = "other" }, inOrder},
		"another engine":        {func(t *Table) { t.Ordinary = false }, inOrder},
	} {
		table := Table{
			Ordinary: true, Columns: []Column{{Name: "id", Type: "int"}, {Name: "v", Type: "int"}},
			Indexes: []IndexPart{{Index: "PRIMARY", Column: "ID", Unique: true}},
		}
		c.change(&table)
		keys, raw := table.Undecoded(sqltext.Dialect{MariaDB: true})
		got := [3]bool{table.Merges(), table.MergesInAnyOrder(), raw}
		if raw && !table.Overlaps && (len(keys.Unique) == 0) != table.MergesInAnyOrder() {
			t.Errorf("with %s, the keys that can collide are %v", name, keys.Unique)
		}
		if want := [3]bool{c.want&deletesFirst != 0, c.want&anyOrder == anyOrder, c.want&undecoded != 0}; got != want {
			t.Errorf("with %s, the steps say %v, want %v", name, got, want)
		}
	}
}

func TestARowTakesOnlyChangesThatCanFollow(t *testing.T) {
	insert, update := Row[int]{Last: 1}, Row[int]{First: 1, Last: 2, Existed: true}
	remove := Row[int]{First: 2, Existed: true, Gone: true}
	for _, c := range []struct {
		first, next Row[int]
		follows     bool
		effect      Effect
		last        int
	}{
		{insert, update, true, Insert, 2}, {insert, remove, true, InsertAndDelete, 1},
		{update, remove, true, Delete, 2},
		{remove, insert, true, Update, 1}, {insert, insert, false, Insert, 1}, {remove, update, false, Delete, 0},
	} {
		row := c.first
		if follows := row.Merge(c.next); follows != c.follows || row.Effect() != c.effect || row.Last != c.last {
			t.Errorf("%+v and then %+v gave %+v (%v)", c.first, c.next, row, follows)
		}
	}
}
