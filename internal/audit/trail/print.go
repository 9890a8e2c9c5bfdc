package trail

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// Printer writes records in one format.
type Printer interface {
	Print(change.Record) error
	// Flush writes what is buffered.
	Flush() error
}

// NewPrinter returns a Printer for the format "table" or "jsonl".
func NewPrinter(format string, out io.Writer) (Printer, error) {
	buffered := bufio.NewWriterSize(out, 64<<10)
	switch format {
	case "table":
		return &tablePrinter{Writer: buffered}, nil
	case "jsonl":
		return &linePrinter{Writer: buffered}, nil
	}
	return nil, fmt.Errorf("--format %q: choose table or jsonl", format)
}

type linePrinter struct {
	*bufio.Writer
	encoder change.LineEncoder
}

func (p *linePrinter) Print(r change.Record) error {
	line, err := p.encoder.Encode(&r)
	if err == nil {
		_, err = p.Write(line)
	}
	return err
}

// tablePrinter writes for a person: a line for each transaction, and its changes below.
type tablePrinter struct {
	*bufio.Writer
	last change.Record
}

// Longer text is cut; jsonl has it whole.
const (
	longestValue = 120
	longestSQL   = 1000
)

func (p *tablePrinter) Print(r change.Record) error {
	if !SameTransaction(r, p.last) {
		if p.last.Op != "" {
			p.line("")
		}
		p.last.SQL = ""
		who := Who(r.Actor)
		if r.Op == change.Admin && r.Actor == change.Nobody {
			who = ""
		}
		p.line(strings.Join(nonEmpty([]string{Instant(r.Time), r.Source, r.ShownPosition(), r.GTID, who}), "  "))
		if r.Skewed {
			p.line("  ! " + SkewWarning(r))
		}
		for _, review := range r.Reviews {
			p.line("  " + review.String())
		}
	}
	isRow := r.Before != nil || r.After != nil
	if isRow && r.SQL != "" && !r.Repeats(p.last.SQL) && clip(r.SQL, longestSQL) != clip(p.last.SQL, longestSQL) {
		p.line("  > " + oneLine(r.SQL))
	}
	p.line("  " + strings.Join(nonEmpty([]string{string(r.Op), subject(r), keyOf(r)}), " "))
	if !isRow && r.SQL != "" {
		p.line("    " + oneLine(r.SQL))
	}
	p.printValues(r)
	for _, warning := range Warnings(r) {
		p.line("    ! " + warning)
	}
	p.last = r
	_, err := p.Write(nil) // A bufio.Writer keeps its first error.
	return err
}

func (p *tablePrinter) printValues(r change.Record) {
	for _, field := range r.Context {
		if strings.HasPrefix(field.Name, "@") {
			p.line("    " + field.Name + " = " + Show(field))
		}
	}
	for _, field := range r.After {
		switch old, logged := r.Before.Get(field.Name); {
		case r.Op == change.Insert:
			p.line("    " + field.Name + ": " + Show(field))
		case !logged:
			p.line("    " + field.Name + ": (not logged) → " + Show(field))
		case old != field:
			before, after := showChange(old, field)
			p.line("    " + field.Name + ": " + before + " → " + after)
		}
	}
	if r.Op == change.Delete {
		for _, field := range r.Before {
			p.line("    " + field.Name + ": " + Show(field))
		}
	}
	for _, edit := range r.Edits {
		p.line("    " + edit.Column + ": " +
			strings.Join(nonEmpty([]string{edit.Op, edit.Path, clip(edit.Value, longestValue)}), " "))
	}
}

func (p *tablePrinter) line(text string) {
	_, _ = p.WriteString(Harmless(text))
	_ = p.WriteByte('\n')
}

func subject(r change.Record) string {
	if r.Table == "" {
		return r.Database
	}
	return r.Database + "." + r.Table
}

// keyOf says which row an update concerns. Without a primary key, that takes all of it.
func keyOf(r change.Record) string {
	row, columns := r.Before, r.Key
	if row == nil {
		row = r.After
	}
	if len(columns) == 0 && r.Op == change.Update {
		for _, field := range row {
			columns = append(columns, field.Name)
		}
	}
	var parts []string
	for _, column := range columns {
		if field, ok := row.Get(column); ok {
			parts = append(parts, column+"="+Show(field))
		}
	}
	return strings.Join(parts, " ")
}

// Show quotes a value only where it could be misread.
func Show(field change.Field) string {
	value := clip(field.Value, longestValue)
	switch {
	case field.Null:
		return "NULL"
	case value == "" || value == "NULL" || value != strings.TrimSpace(value) || value[0] == '"' ||
		strings.Contains(value, "→") || strings.ContainsFunc(value, IsUnprintable):
		return strconv.Quote(value)
	}
	return value
}

// showChange drops the start that two long values share, so that the difference is in view.
func showChange(old, now change.Field) (before, after string) {
	a, b := []rune(old.Value), []rune(now.Value)
	shared := 0
	for shared < min(len(a), len(b)) && a[shared] == b[shared] {
		shared++
	}
	if from := shared - longestValue/4; from > 0 && max(len(a), len(b)) > longestValue {
		old.Value, now.Value = "…"+string(a[from:]), "…"+string(b[from:])
	}
	return Show(old), Show(now)
}

func oneLine(sql string) string {
	var lines []string
	for line := range strings.Lines(clip(sql, longestSQL)) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return strings.Join(lines, " ")
}

func clip(text string, longest int) string {
	count := 0
	for i := range text {
		count++
		if count > longest {
			return text[:i] + "…"
		}
	}
	return text
}

func nonEmpty(texts []string) []string {
	var kept []string
	for _, text := range texts {
		if text != "" {
			kept = append(kept, text)
		}
	}
	return kept
}
