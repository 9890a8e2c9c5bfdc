package export

import (
	"bufio"
	"errors"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// RowWriter writes the rows of one table.
type RowWriter interface {
	Write(change.Row) error
	Flush() error
}

// NewRowWriter returns one for jsonl, csv or else a table.
func NewRowWriter(format string, columns []string, out io.Writer) RowWriter {
	switch format {
	case "jsonl":
		return &rowLines{Writer: bufio.NewWriterSize(out, 256<<10)}
	case "csv":
		headings := make([]heading, len(columns))
		for i, name := range columns {
			headings[i].name = csvText(name)
		}
		return rowGrid{newCSV(out, headings)}
	}
	buffered := bufio.NewWriterSize(out, 64<<10)
	return &rowTable{columns: columns, out: buffered, aligned: tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)}
}

type rowLines struct {
	*bufio.Writer
	line []byte
}

func (w *rowLines) Write(row change.Row) error {
	w.line = append(row.AppendJSON(w.line[:0]), '\n')
	_, err := w.Writer.Write(w.line)
	return err
}

type rowGrid struct{ *csvGrid }

// A spreadsheet takes a negative number for a number, and not for a formula.
var negative = regexp.MustCompile(`^-\d+(\.\d+)?(e-?\d+)?$`)

func (g rowGrid) Write(row change.Row) error {
	g.cells = g.cells[:0]
	for _, field := range row {
		switch text := field.Value; {
		case field.Null:
			g.cells = append(g.cells, "NULL")
		case text == "NULL":
			g.cells = append(g.cells, quote(text))
		case strings.HasPrefix(text, "-") && negative.MatchString(text):
			g.cells = append(g.cells, text)
		default:
			g.cells = append(g.cells, csvText(text))
		}
	}
	return g.out.Write(g.cells)
}

// alignedRows is how many are held to find the widths of their columns.
const alignedRows = 1000

type rowTable struct {
	columns []string
	out     *bufio.Writer
	aligned *tabwriter.Writer
	rows    int
}

func (t *rowTable) Write(row change.Row) error {
	if t.rows%alignedRows == 0 {
		if err := t.aligned.Flush(); err != nil {
			return err
		}
		t.line(t.columns)
	}
	t.rows++
	cells := make([]string, len(row))
	for i, field := range row {
		cells[i] = trail.Show(field)
	}
	t.line(cells)
	return nil
}

func (t *rowTable) line(cells []string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = trail.Harmless(cell)
	}
	_, _ = io.WriteString(t.aligned, strings.Join(shown, "\t")+"\n") // It only buffers.
}

func (t *rowTable) Flush() error { return errors.Join(t.aligned.Flush(), t.out.Flush()) }
