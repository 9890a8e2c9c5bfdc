package alert

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

func TestALongRecordReachesSyslogWholeInLinesThatFit(t *testing.T) {
	row := func(columns int, value string) change.Row {
		fields := change.Row{{Name: "id", Value: "77"}}
		for i := range columns {
			fields = append(fields, change.Field{Name: fmt.Sprint("column_", i), Value: value})
		}
		return fields
	}
	for name, record := range map[string]change.Record{
		"just over": {After: row(1, strings.Repeat("x", 7900))},
		"escapes":   {After: row(2, strings.Repeat("\"\\\n\x01\u2028🙂é<", 9000)), SQL: strings.Repeat("'", 70_000)},
		"wide":      {After: row(1000, "value")},
	} {
		record.Source, record.Position, record.Op, record.Key = "main", "binlog.000001:4", change.Insert, []string{"id"}
		body, err := Compose(record, []string{"p"}, 1, 1)
		if err != nil {
			t.Fatal(err)
		}
		for query, longest := range map[string]int{"": 8000, "max-size=1024": 1024} {
			lines, err := syslog{to: address(t, "syslog://host?"+query)}.lines(body)
			if err != nil {
				t.Fatal(err)
			}
			var short message
			var whole strings.Builder
			for i, line := range lines {
				var piece part
				text := []byte(line[strings.IndexByte(line, '{'):])
				if len(line) > longest || strings.Count(line, "\n") != 1 || json.Unmarshal(text, &piece) != nil {
					t.Fatalf("%s: line %d has %d bytes: %.200s", name, i, len(line), line)
				}
				whole.WriteString(piece.Text)
				if i == 0 && json.Unmarshal(text, &short) != nil {
					t.Fatalf("%s: the first line is no record: %.200s", name, line)
				}
			}
			if id, _ := short.After.Get("id"); !short.Truncated || short.Parts != len(lines)-1 || id.Value != "77" {
				t.Errorf("%s: the first of %d lines is %s", name, len(lines), lines[0])
			}
			if whole.String() != string(body) {
				t.Errorf("%s: the parts do not make up the record", name)
			}
		}
	}
}
