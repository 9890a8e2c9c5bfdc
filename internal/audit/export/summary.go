package export

import (
	"bufio"
	"io"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
)

// Part is a section of a summary.
type Part struct {
	Title                string
	Warnings, Paragraphs []string
	// Headings and Rows make a table, if there are rows.
	Headings []string
	Rows     [][]Cell
	// Report may be nil.
	Report *trail.Report
}

// Cell is some lines of text.
type Cell []string

// AddRow adds one whose cells have a line each.
func (p *Part) AddRow(texts ...string) {
	row := make([]Cell, len(texts))
	for i, text := range texts {
		row[i] = Cell{text}
	}
	p.Rows = append(p.Rows, row)
}

// WriteSummary writes a standalone page.
func WriteSummary(title string, parts []Part, coverage trail.Coverage, out io.Writer) error {
	buffered := bufio.NewWriter(out)
	if err := render(buffered, "top", title); err != nil {
		return err
	}
	for _, part := range parts {
		shown := struct {
			Part
			Tally *tally
		}{Part: part}
		if part.Report != nil {
			shown.Tally = new(newTally(*part.Report))
		}
		if err := render(buffered, "part", shown); err != nil {
			return err
		}
	}
	if err := render(buffered, "bottom", &coverage); err != nil {
		return err
	}
	return buffered.Flush()
}
