package export

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// WriteReport writes a report whole.
func WriteReport(format string, report trail.Report, out io.Writer) error {
	t, buffered := newTally(report), bufio.NewWriter(out)
	title := "Changes by " + strings.Join(report.By, ", ")
	encoder := json.NewEncoder(buffered)
	encoder.SetEscapeHTML(false)
	var err error
	switch format {
	case "table":
		err = t.writeTable(buffered)
	case "json":
		err = encoder.Encode(report)
	case "jsonl":
		for i := 0; i < len(report.Lines) && err == nil; i++ {
			err = encoder.Encode(report.Lines[i])
		}
	case "csv":
		err = t.fill(newCSV(buffered, t.headings()))
	case "xlsx":
		var book *workbook
		book, err = newWorkbook(buffered, "Report", title, t.headings())
		if err == nil {
			err = t.fill(book)
		}
	case "html":
		err = render(buffered, "top", title)
		if err == nil {
			err = render(buffered, "report", t)
		}
		if err == nil {
			err = render(buffered, "bottom", &report.Coverage)
		}
	default:
		return fmt.Errorf("--format %q: choose table, json, jsonl, csv, xlsx or html", format)
	}
	if err != nil {
		return err
	}
	return buffered.Flush()
}

// tally is a report with a column for each change of a row, and for each other operation that occurs.
type tally struct {
	trail.Report
	ops []change.Op
	// copies adds a column for the rows that online schema changes have copied.
	copies bool
}

func newTally(report trail.Report) tally {
	return tally{report, slices.DeleteFunc(slices.Clone(change.Ops), func(op change.Op) bool {
		occurs := func(line trail.ReportLine) bool { return line.Counts[op] > 0 }
		return !change.Record{Op: op}.IsRow() && !slices.ContainsFunc(report.Lines, occurs)
	}), slices.ContainsFunc(report.Lines, func(line trail.ReportLine) bool { return line.Copied > 0 })}
}

// Counted names what Counts returns.
func (t tally) Counted() (names []string) {
	for _, op := range t.ops {
		if name := string(op); op == change.Account {
			names = append(names, "account_statement") // A report can have a group named "account" too.
		} else {
			names = append(names, name)
		}
	}
	if t.copies {
		names = append(names, "copied")
	}
	return append(names, "total")
}

// Counts returns a line's numbers.
func (t tally) Counts(line trail.ReportLine) (counts []int64) {
	for _, op := range t.ops {
		counts = append(counts, line.Counts[op])
	}
	if t.copies {
		counts = append(counts, line.Copied)
	}
	return append(counts, line.Total)
}

func (t tally) headings() (headings []heading) {
	for _, name := range t.By {
		headings = append(headings, heading{name, 28})
	}
	for _, name := range t.Counted() {
		headings = append(headings, heading{name, 12})
	}
	return headings
}

func (t tally) fill(g grid) (err error) {
	for i := 0; i < len(t.Lines) && err == nil; i++ {
		err = g.add(t.Lines[i].Group, t.Counts(t.Lines[i]))
	}
	return errors.Join(err, g.Close(&t.Coverage))
}

func (t tally) writeTable(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ToUpper(strings.Join(slices.Concat(t.By, t.Counted()), "\t")))
	for _, line := range t.Lines {
		var cells []string
		for _, name := range line.Group {
			cells = append(cells, trail.Harmless(name))
		}
		for _, count := range t.Counts(line) {
			cells = append(cells, fmt.Sprint(count))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}
