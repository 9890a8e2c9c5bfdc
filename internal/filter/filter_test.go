package filter

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/change"
)

// run filters a closed file, without the tables shop.t and shop.secret.
func run(t *testing.T, log []byte) ([]byte, error) {
	excluded, err := change.ParsePatterns([]string{"shop.t", "shop.secret"})
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	s := NewStream(Rules{Tables: change.Selection{Exclude: excluded}, Reach: new(Reach)}, bytes.NewReader(log), binlog.Position{Epoch: 1, Base: "binlog", File: 1}, &out)
	if err = s.Advance(int64(len(log))); err == nil {
		err = s.Finish(int64(len(log)))
	}
	return out.Bytes(), err
}

func committed(log []byte) (int64, error) {
	var s binlog.Scanner
	s.Seek(binlog.NewReader(bytes.NewReader(log), int64(len(log))), binlog.Position{Epoch: 1})
	for {
		if _, err := s.Next(); err != nil {
			return s.Committed.Offset, err
		}
	}
}

func TestStatements(t *testing.T) {
	for text, want := range map[string]string{
		"INSERT INTO kept VALUES ('mark')":                   "kept",
		"INSERT INTO secret VALUES ('mark')":                 "blank",
		"ALTER TABLE secret ADD mark INT":                    "kept",
		"DROP TABLE kept, secret /* mark */":                 "kept",
		"RENAME TABLE mark TO secret":                        "kept",
		"RENAME TABLE secret TO mark":                        "touches both",
		"ALTER TABLE mark EXCHANGE PARTITION p WITH TABLE t": "touches both",
		"DELETE FROM kept WHERE 'mark' IN (SELECT n FROM t)": "touches both",
		"CREATE TABLE secret SELECT 'mark'":                  "carries values",
		"SELECT shop.f('mark')":                              "calls a function",
		"INSERT INTO outer_view VALUES ('mark')":             "blank",
		"UPDATE joined SET n = 'mark'":                       "touches both",
		"DELETE FROM t WHERE n = 'mark'":                     "trigger",
	} {
		log := binlogtest.New(true).GTID().Query("CREATE VIEW v AS SELECT * FROM secret").GTID().Query("CREATE VIEW outer_view AS SELECT * FROM v").
			GTID().Query("CREATE VIEW joined AS SELECT * FROM kept JOIN secret").
			GTID().Query("CREATE TRIGGER g AFTER DELETE ON t FOR EACH ROW INSERT INTO kept VALUES (1)").
			GTID().Query("CREATE TRIGGER h BEFORE INSERT ON secret FOR EACH ROW SET NEW.n = 1")
		out, err := run(t, log.GTID().Query("BEGIN").Query(text).Xid().Bytes)
		got := map[bool]string{true: "kept", false: "blank"}[bytes.Contains(out, []byte("mark"))]
		if err != nil && got == "blank" {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestATornFileKeepsItsSizeAndShowsNothing(t *testing.T) {
	const mark = 'm' | 'a'<<8 | 'r'<<16 | 'k'<<24
	log := binlogtest.New(true).Insert(mark).Insert(mark).Bytes
	for size := range len(log) + 1 {
		out, err := run(t, log[:size])
		want, _ := committed(log[:size])
		got, scanErr := committed(out)
		if err != nil || len(out) != size || bytes.Contains(out, []byte("mark")) || got != want || !errors.Is(scanErr, binlog.ErrIncomplete) {
			t.Fatalf("%d bytes gave %d (%v), which commit up to %d and not %d (%v)", size, len(out), err, got, want, scanErr)
		}
	}
}

func FuzzFilter(f *testing.F) {
	head := binlogtest.New(false).Size()
	f.Add(binlogtest.New(false).Insert(1).GTID().Query("BEGIN").Event(binlog.RowsQueryEvent, []byte(" DELETE FROM t")).Row(2).
		Event(binlog.IntVarEvent, make([]byte, 9)).Query("DELETE FROM secret").Xid().Bytes[head:])
	f.Fuzz(func(t *testing.T, events []byte) {
		log := slices.Concat(binlogtest.New(false).Bytes, events)
		if out, err := run(t, log); err == nil && len(out) != len(log) {
			t.Errorf("%d bytes came out as %d", len(log), len(out))
		}
	})
}
