package console

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/sqlaudit"
)

func TestWhereARecordLeads(t *testing.T) {
	const before, whole = "/as-of?at=epoch-2/b.000001:4&", "source=s&transaction=epoch-2/b.000001:4"
	const table = before + "source=s&table=d.t"
	id := func(value string) change.Row { return change.Row{{Name: "id", Value: value}} }
	key, two := []string{"id"}, []change.TableName{{Database: "d", Table: "t"}, {Database: "d", Table: "a,b"}}
	history := func(id string) string {
		return "Row history /trail/row?around=epoch-2/b.000001:4~F&key=id=" + id + "&source=s&table=d.t#here"
	}
	const row = "This row just before " + before + "key=id=1&source=s&table=d.t"
	const one = "Undo this change /trail/undo?change=F&" + whole
	for name, c := range map[string]struct {
		change.Record
		want []string
	}{
		"a new key": {
			change.Record{Op: change.Update, Key: key, Before: id("1"), After: id("2")},
			[]string{history("2"), row, one},
		},
		"an insert": {change.Record{Op: change.Insert, Key: key, After: id("1")}, []string{history("1"), one}},
		"a masked key": {
			change.Record{Op: change.Delete, Key: key, Masked: key, Before: id("<masked>")},
			[]string{"The table just before " + table, one},
		},
		"a derived one": {
			change.Record{Op: change.Delete, Key: key, Before: id("1"), Derived: true},
			[]string{history("1"), row, "Undo the transaction that caused it /trail/undo?" + whole},
		},
		"two drops": {change.Record{Op: change.DDL, SQL: "DROP TABLE t, `a,b`", Tables: two}, []string{
			"d.t just before " + table, "d.a,b just before " + before + "source=s&table=`d`.`a,b`",
			"Undo /trail/undo?" + whole,
		}},
		"a database": {
			change.Record{Op: change.DDL, SQL: "DROP DATABASE d"},
			[]string{"A table just before " + before + "source=s", "Undo /trail/undo?" + whole},
		},
		"a conversion": {
			change.Record{Op: change.DDL, SQL: "ALTER TABLE t MODIFY a INT"},
			[]string{"The table just before " + table, "Undo /trail/undo?" + whole},
		},
		"a new table": {change.Record{Op: change.DDL, SQL: "CREATE TABLE t (a INT)"}, nil},
	} {
		c.Source, c.Epoch, c.Position, c.Database, c.Table = "s", 2, "b.000001:4", "d", "t"
		var got []string
		for _, a := range (linker{sql: sqlaudit.SQL{}}).linksOf(c.Record) {
			plain, _ := url.QueryUnescape(a.Address)
			got = append(got, a.Text+" "+strings.Replace(plain, undo.Fingerprint(c.Record), "F", 1))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got\n%q, want\n%q", name, got, c.want)
		}
	}
}
