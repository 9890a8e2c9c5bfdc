package erasure_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/sqlaudit"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

var people = change.TableName{Database: "shop", Table: "people"}

func position(number int) stream.Position {
	return stream.Position{Epoch: 1, Base: "binlog", File: 1, Offset: int64(100 * (number + 1))}
}

// logOf reads changes such as "7/Ann>8/Ann", in which a side is empty for an insert or a delete. Each is a transaction.
func logOf(changes string) (records []change.Record) {
	row := func(text string) change.Row {
		if text == "" {
			return nil
		}
		id, name, _ := strings.Cut(text, "/")
		return change.Row{{Name: "id", Value: id}, {Name: "name", Value: name}}
	}
	for i, text := range strings.Fields(changes) {
		before, after, _ := strings.Cut(text, ">")
		r := change.Record{
			Position: position(i).Short(), Epoch: 1, Op: change.Update, Database: people.Database, Table: people.Table,
			Key: []string{"id"}, Before: row(before), After: row(after),
		}
		if before == "" {
			r.Op = change.Insert
		} else if after == "" {
			r.Op = change.Delete
		}
		records = append(records, r)
	}
	return records
}

// eraseSeven erases the row with the id 7 at the end of a log, and reads the erasure back as a journal would.
func eraseSeven(t *testing.T, secret string, log []change.Record) (*erasure.Eraser, archive.Erasure) {
	t.Helper()
	until := position(len(log))
	found, err := erasure.Search{
		Target: erasure.Target{
			Table: people, Key: change.Row{{Name: "id", Value: "7"}},
			Definition: &engine.Table{
				Columns: []engine.Column{{Name: "id"}, {Name: "name"}}, PrimaryKey: []string{"id"},
			},
		},
		Tables: []archive.ErasedTable{{Name: people, Columns: []string{"id"}, Stretch: archive.Stretch{To: until}}},
		Until:  until, Secret: []byte(secret), Mask: func(*change.Record) bool { return false },
		Holds:   func(_ *engine.Table, key change.Row) bool { return key[0].Value == "7" },
		Orphans: func(func(*change.Record)) error { return nil },
		Records: func(visit func(*change.Record)) error {
			for _, r := range log {
				visit(&r)
			}
			return nil
		},
	}.Find()
	var stored archive.NotedErasure
	if encoded, _ := json.Marshal(found.Erasure); err != nil || json.Unmarshal(encoded, &stored.Erasure) != nil {
		t.Fatalf("%v, with %s", err, encoded)
	}
	return erasure.NewSet([]byte(secret), []archive.NotedErasure{stored}).NewEraser(sqlaudit.SQL{}), stored.Erasure
}

func TestAnErasureTakesItsRowAndNoOther(t *testing.T) {
	for _, c := range []struct{ name, before, after, want string }{
		{"each row with the key", ">7/a >8/b 7/a> >7/c 7/c>", "", "x.xxx"},
		{"a key that is used again", ">7/a 7/a>", ">7/a 7/a>7/b 7/b>", "xx..."},
		{"earlier keys", ">5/z 5/z> >5/a 5/a>6/a 6/a>6/b 6/b>7/b >5/y >6/x 7/b>", "", "..xxxx..x"},
		{"later keys", ">8/z 8/z> >7/a 7/a>8/a 8/a>9/a >8/y 9/a> >9/x", "", "..xxx.x."},
		{"a row that has gone unrecorded", ">7/a 7/a>8/a >8/z 8/z>", "", "xx.."},
		{"a row that is deleted afterwards", ">7/a", "7/a> >7/b 7/b>", "xx.."},
		{"a row that is blanked afterwards", ">7/ann@example.org", "7/ann@example.org>7/- 7/->", "xx."},
		{"a row that keeps its values", ">7/ann@example.org", "7/ann@example.org> >7/ann@example.org", "xxx"},
		{"a value that others have", ">7/New-York >8/New-York", "7/New-York> >7/New-York", "x.x."},
	} {
		eraser, _ := eraseSeven(t, "secret", logOf(c.before))
		got := ""
		for _, r := range logOf(c.before + " " + c.after) {
			got += map[bool]string{true: "x", false: "."}[eraser.Erase(&r)]
			if eraser.Erase(&r) {
				t.Errorf("%s: a second time changes %+v", c.name, r)
			}
		}
		if got != c.want {
			t.Errorf("%s: erased %s, want %s", c.name, got, c.want)
		}
	}
}

func TestAStatementLosesItsValuesOnEachOfItsRecords(t *testing.T) {
	for _, count := range []int{1, 20_001} {
		log := logOf(strings.Repeat("8/b>8/c 7/a>7/b ", count) + "8/c>")
		for i := range log[:2*count] {
			log[i].Position, log[i].SQL = position(i/2).Short(), "UPDATE people SET n = 1 /* Ann */ WHERE id IN (7, 8)"
		}
		log[2*count].SQL = "DELETE FROM people WHERE n = 7"
		eraser, stored := eraseSeven(t, "secret", log)
		for i := range log {
			eraser.Erase(&log[i])
		}
		last := log[2*count-2]
		if last.SQL != "UPDATE people SET n = '<erased>' WHERE id IN ('<erased>', '<erased>')" ||
			last.Erased != change.ErasedStatement || last.After[1].Value != "c" {
			t.Errorf("of %d statements, the records are %+v", count, log[2*count-2:])
		}
		if all := count > 1; stored.AllStatements != all || (log[2*count].Erased != "") != all {
			t.Errorf("%d statements leave %d traces, and another is %q", count, len(stored.Traces), log[2*count].SQL)
		}
	}
}

func TestALaterStatementLosesTheValuesOfARowThatWasStillThere(t *testing.T) {
	for _, c := range []struct {
		before, after, sql string
		want               bool
	}{
		{">7/ann@example.org", "8/b>", "DELETE FROM people WHERE name IN ('b', \"Ann@example.org\")", true},
		{">7/o'neil@example.org", "8/b>", "DELETE FROM people WHERE name IN ('b', 'o''neil@example.org')", true},
		{">7/491701234567", "8/b>", "DELETE FROM people WHERE name IN (1, 491701234567)", true},
		{">7/ann@example.org", "8/b>", "DELETE FROM people WHERE name IN ('b', 'bea@example.org')", false},
		{">7/ann@example.org", ">8/ann@example.org", "INSERT INTO people VALUES (8, 'ann@example.org')", false},
		{">7/ann@example.org 7/ann@example.org>", "8/b>", "DELETE FROM people WHERE name < 'ann@example.org'", false},
	} {
		eraser, _ := eraseSeven(t, "secret", logOf(c.before))
		log := logOf(c.before + " " + c.after)
		last := &log[len(log)-1]
		last.SQL = c.sql
		if eraser.Erase(last); (last.Erased == change.ErasedStatement) != c.want || (last.SQL != c.sql) != c.want {
			t.Errorf("after %s, %s gives %+v", c.before, c.sql, last)
		}
	}
}

func TestTheHashesDependOnTheSecret(t *testing.T) {
	_, one := eraseSeven(t, "one", logOf(">7/a"))
	_, other := eraseSeven(t, "other", logOf(">7/a"))
	if one.Keys[0].Hash == other.Keys[0].Hash || one.Living[0].Whole == other.Living[0].Whole {
		t.Errorf("two secrets give %+v and %+v", one, other)
	}
}

func TestAVerificationsKeyIsRead(t *testing.T) {
	want := change.Row{{Name: "a", Value: "1"}, {Name: "b", Value: "two words"}}
	if got := erasure.RowNamed("a=1 b=two words"); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestTheLastCopyGoesWithTheSnapshotAfterIt(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Date(2027, 1, 10, 0, 0, 0, 0, time.UTC)
	closed := now.Add(-3 * day)
	for want, c := range map[string]erasure.Copies{
		"no retention is set.*source set shop --retain": {Closed: closed},
		"until --retain-size drops them":                {Closed: closed, RetainSize: 1},
		"by 2027-01-14 01:00 UTC":                       {Closed: closed, Retain: 7 * day},
		"by 2027-01-15 01:00 UTC":                       {Closed: closed, Retain: 7 * day, Successor: closed.Add(day)},
		"by 2027-01-18 01:00 UTC.*close binlog.000002": {
			OpenFile: "binlog.000002", Retain: 7 * day, SnapshotEvery: day,
		},
		"by 2027-01-17 01:00 UTC.*delete the row.*snapshot create": {
			Closed: closed, Retain: 7 * day, StillThere: true, HasSnapshots: true,
		},
		"bucket by 2027-02-06 01:00 UTC.*lock": {Closed: closed, Retain: 7 * day, Bucket: true, Lock: 30 * day},
		"has dropped every copy":               {Dropped: true},
	} {
		c.Source = "shop"
		text := c.Retention(now).Text
		for part := range strings.SplitSeq(want, ".*") {
			if !strings.Contains(text, part) {
				t.Errorf("%+v gives %q, without %q", c, text, part)
			}
		}
	}
}
