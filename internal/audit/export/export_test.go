package export

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

var awkward = []string{
	"=1+1", "+x", "@x", "-1+1", "\t=1+1", " =1+1", "＝1+1", "a;=1+1", "a\n=1+1", "a\r\nb", "<img src=x>",
	"</title></style><script>", "NULL", `"quoted"`,
	"nul\x00bell\a", "_x0041_", "_x0041_x0042_", "_x005F_", `back\slash`, "\u202egnp.exe", "\uFFFE\U000E0001",
	"trailing ", "007", "😀",
	strings.Repeat("😀=", 30_000),
}

var coverage = trail.Coverage{
	Sources: []trail.SourceCoverage{{Name: "shop", From: "binlog.000001:4", To: "binlog.000009:4", Continuous: true}},
}

// saturated has the text in every field that a source decides.
func saturated(text string) change.Record {
	name := change.TableName{Database: text, Table: text}
	return change.Record{
		Source: text, Position: text, GTID: text, Time: time.Unix(1, 0), Op: change.Update, Database: text, Table: text,
		Key:    []string{text},
		Before: change.Row{{Name: text, Value: text}, {Name: "n", Null: true}},
		After:  change.Row{{Name: text, Value: text + "!"}, {Name: "e"}},
		Edits:  []change.Edit{{Column: text, Op: "replace", Path: text, Value: text}}, SQL: text, Note: text,
		Masked: []string{text},
		Tables: []change.TableName{name}, Cascades: []change.TableName{name},
		Renames: []change.Rename{{From: name, To: name}},
		Context: change.Row{{Name: text, Value: text}},
		Actor:   change.Actor{Account: text, Host: text, Program: text, Evidence: "observed"},
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func write(t *testing.T, format, title string, records ...change.Record) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := NewWriter(format, title, &out)
	must(t, err)
	for _, record := range records {
		must(t, w.Write(record))
	}
	must(t, w.Close(&coverage))
	return out.Bytes()
}

func readCSV(t *testing.T, document []byte) [][]string {
	t.Helper()
	rows, err := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(document, []byte(byteOrderMark)))).ReadAll()
	must(t, err)
	return rows
}

func readSheet(t *testing.T, document []byte, sheet string) [][]string {
	t.Helper()
	file, err := excelize.OpenReader(bytes.NewReader(document))
	must(t, err)
	defer file.Close()
	rows, err := file.GetRows(sheet)
	must(t, err)
	for y, row := range rows {
		for x := range row {
			cell, _ := excelize.CoordinatesToCellName(x+1, y+1)
			if formula, _ := file.GetCellFormula(sheet, cell); formula != "" {
				t.Errorf("%s is the formula %s", cell, formula)
			}
		}
	}
	return rows
}

// cellBelow reads a column the way that the docs say: join what lies below the heading, and unquote it.
func cellBelow(t *testing.T, rows [][]string, name string) (text string) {
	t.Helper()
	x := slices.Index(rows[0], name)
	for _, row := range rows[1:] {
		if x < len(row) {
			text += row[x]
		}
	}
	if strings.HasPrefix(text, `"`) {
		must(t, json.Unmarshal([]byte(text), &text))
	}
	return text
}

func TestGridsGiveBackEveryTextAsItWas(t *testing.T) {
	for _, text := range awkward {
		record := saturated(text)
		asCSV := readCSV(t, write(t, "csv", text, record))
		for _, cell := range asCSV[1] {
			for piece := range strings.FieldsFuncSeq(cell, func(r rune) bool { return r == ';' || r == '\n' }) {
				if strings.IndexAny(strings.TrimSpace(piece), formulaStarts) == 0 {
					t.Errorf("a spreadsheet may run %.40q", cell)
				}
			}
		}
		for format, rows := range map[string][][]string{
			"csv": asCSV, "xlsx": readSheet(t, write(t, "xlsx", text, record), "Changes"),
		} {
			for _, name := range []string{
				"source", "account", "host", "program", "database", "table", "sql", "note", "masked",
			} {
				if got := cellBelow(t, rows, name); got != text {
					t.Errorf("%s: %s is %.40q, want %.40q", format, name, got, text)
				}
			}
			for name, want := range map[string]change.Row{
				"before": record.Before, "after": record.After, "context": record.Context,
			} {
				var got change.Row
				must(t, json.Unmarshal([]byte(cellBelow(t, rows, name)), &got))
				if !slices.Equal(got, want) {
					t.Errorf("%s: %s is %.40v, want %.40v", format, name, got, want)
				}
			}
		}
	}
}

func TestGridsHaveEveryStoredField(t *testing.T) {
	headings := readCSV(t, write(t, "csv", ""))[0]
	for _, field := range slices.Concat(reflect.VisibleFields(reflect.TypeFor[change.Record]()),
		reflect.VisibleFields(reflect.TypeFor[change.Actor]())) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "-" && name != "actor" && name != "derived" && !slices.Contains(headings, name) {
			t.Errorf("no column is named %q", name)
		}
	}
}

func TestChangesTellNullFromTextAndFromAbsent(t *testing.T) {
	rows := readCSV(t, write(t, "csv", "", change.Record{
		Op:     change.Update,
		Before: change.Row{{Name: "id", Value: "7"}, {Name: "a", Value: "NULL"}},
		After:  change.Row{{Name: "id", Value: "7"}, {Name: "a", Null: true}, {Name: "b"}},
	}))
	if got, want := cellBelow(t, rows, "changes"), `a: "NULL" → NULL, b: (not logged) → ""`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAFullSheetGoesOnInTheNext(t *testing.T) {
	var out bytes.Buffer
	book, err := newWorkbook(&out, "Changes", "all changes", []heading{{"n", 5}})
	must(t, err)
	book.mostRows = 3
	for n := range 2 * mostSheets {
		must(t, book.add([]string{strconv.Itoa(n)}, nil))
	}
	if err := book.add([]string{"one more"}, nil); err == nil || !strings.Contains(err.Error(), "--format csv") {
		t.Errorf("past the last sheet: %v", err)
	}
	must(t, book.Close(&coverage))
	if got, want := readSheet(t, out.Bytes(), "Changes 2"), [][]string{{"n"}, {"2"}, {"3"}}; !reflect.DeepEqual(got,
		want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := slices.Concat(readSheet(t, out.Bytes(), "Coverage")[1:]...), append([]string{"all changes"},
		coverage.Lines()...); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheTableNamesTheActorAndDoubtsTheClock(t *testing.T) {
	insert := change.Record{
		Source: "shop", Position: "binlog.000007:4", Time: time.Unix(0, 0), Op: change.Insert, Database: "shop",
		Table:  "cards",
		Masked: []string{"pan"},
		Actor:  change.Actor{Account: "dba@%", Host: "10.0.0.5", Program: "mysql", Evidence: "observed"},
	}
	insert.SetReadAt(time.Unix(3600, 0))
	admin := change.Record{Time: time.Unix(1, 0), Op: change.Admin, Note: "added a user", Actor: change.Nobody}
	const want = `1970-01-01 00:00:01 UTC
  admin
    ! added a user

1970-01-01 00:00:00 UTC  shop  binlog.000007:4  dba@% (observed, from 10.0.0.5, with mysql)
  ! the agent read this at 1970-01-01 01:00:00 UTC, far from its logged time: ` +
		`a session set its clock, or the agent was behind
  insert shop.cards
    ! a rule hides the values of pan
`
	if got := string(write(t, "table", "", admin, insert)); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestReportsInEveryFormat(t *testing.T) {
	report := trail.Report{By: []string{"account"}, Coverage: coverage, Lines: []trail.ReportLine{
		{Group: []string{"=<b>@%"}, Counts: map[change.Op]int64{change.Update: 2, change.DDL: 1}, Total: 3},
	}}
	written := func(format string) []byte {
		var out bytes.Buffer
		must(t, WriteReport(format, report, &out))
		holds := bytes.Contains(out.Bytes(), []byte("binlog.000009:4"))
		if format != "xlsx" && holds != HoldsCoverage(format) {
			t.Errorf("%s holds the coverage: %t", format, holds)
		}
		return out.Bytes()
	}
	headings := []string{"account", "insert", "update", "delete", "ddl", "total"}
	if got := readCSV(t, written("csv")); !reflect.DeepEqual(got,
		[][]string{headings, {`"=<b>@%"`, "0", "2", "0", "1", "3"}}) {
		t.Errorf("csv: %q", got)
	}
	if got := readSheet(t, written("xlsx"), "Report"); !reflect.DeepEqual(got,
		[][]string{headings, {"=<b>@%", "0", "2", "0", "1", "3"}}) {
		t.Errorf("xlsx: %q", got)
	}
	if got := strings.Fields(string(written("table")))[len(headings):]; !slices.Equal(got,
		[]string{"=<b>@%", "0", "2", "0", "1", "3"}) {
		t.Errorf("table: %q", got)
	}
	if got := readPage(t, written("html")).texts("td"); !slices.Equal(got,
		[]string{"=<b>@%", "0", "2", "0", "1", "3"}) {
		t.Errorf("html: %q", got)
	}
	var back trail.Report
	var line trail.ReportLine
	must(t, json.Unmarshal(written("json"), &back), json.Unmarshal(written("jsonl"), &line))
	if !reflect.DeepEqual(back, report) || !reflect.DeepEqual(line, report.Lines[0]) {
		t.Errorf("json: %+v\njsonl: %+v", back, line)
	}
	if err := WriteReport("pdf", report, nil); err == nil || !strings.Contains(err.Error(), "xlsx") {
		t.Errorf("an unknown format: %v", err)
	}
}
