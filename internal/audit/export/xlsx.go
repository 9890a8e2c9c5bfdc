package export

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf16"

	"github.com/xuri/excelize/v2"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
)

const (
	// mostSheets bounds the temporary files, of which each sheet has one.
	mostSheets = 16
	// sheetBytes keeps a sheet's XML, however it is escaped, under the 4 GB that a plain ZIP entry holds.
	sheetBytes = 512 << 20
)

// Excel reads _x0041_ as "A", and excelize does not escape such sequences where they overlap.
var excelEscape = regexp.MustCompile(`_x[0-9A-Fa-f]{4}_`)

// workbook is a grid that goes on over as many rows and sheets as Excel's limits call for.
type workbook struct {
	out         io.Writer
	file        *excelize.File
	name, title string
	headings    []heading
	// text is the style that keeps a cell from becoming a formula or a number when it is edited.
	text, bold int

	sheets []*sheetRows
	// rows and bytes are those of the last sheet.
	rows, bytes int
	mostRows    int
}

func newWorkbook(out io.Writer, name, title string, headings []heading) (*workbook, error) {
	const textFormat = 49
	w := &workbook{
		out: out, file: excelize.NewFile(), name: name, title: title, headings: headings, mostRows: excelize.TotalRows,
	}
	var errs [3]error
	w.text, errs[0] = w.file.NewStyle(&excelize.Style{NumFmt: textFormat})
	w.bold, errs[1] = w.file.NewStyle(&excelize.Style{NumFmt: textFormat, Font: &excelize.Font{Bold: true}})
	errs[2] = w.file.SetSheetName(w.file.GetSheetName(0), name)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return w, w.beginSheet(name, headings)
}

func (w *workbook) beginSheet(name string, headings []heading) error {
	if _, err := w.file.NewSheet(name); err != nil {
		return err
	}
	sheet, err := w.file.NewStreamWriter(name)
	if err != nil {
		return err
	}
	cells := make([]any, len(headings))
	for i, h := range headings {
		cells[i] = excelize.Cell{StyleID: w.bold, Value: h.name}
		if err := sheet.SetColWidth(i+1, i+1, h.width); err != nil {
			return err
		}
	}
	frozen := &excelize.Panes{Freeze: true, YSplit: 1, TopLeftCell: "A2", ActivePane: "bottomLeft"}
	if err := sheet.SetPanes(frozen); err != nil {
		return err
	}
	if err := sheet.SetRow("A1", cells); err != nil {
		return err
	}
	rows, err := newSheetRows()
	if err != nil {
		return err
	}
	w.sheets, w.rows, w.bytes = append(w.sheets, rows), 1, 0
	return sheet.Flush()
}

// add lets a text that is too long for its cell go on in the cells below.
func (w *workbook) add(texts []string, counts []int64) error {
	rows, size := [][]string{make([]string, len(texts))}, 0
	for i, text := range texts {
		text = cellText(text)
		size += len(text)
		for row := 0; text != ""; row++ {
			if row == len(rows) {
				rows = append(rows, make([]string, len(texts)))
			}
			fits := fitInCell(text)
			rows[row][i], text = text[:fits], text[fits:]
		}
	}
	if w.rows+len(rows) > w.mostRows || w.bytes > sheetBytes {
		if len(w.sheets) >= mostSheets {
			return fmt.Errorf("the answer takes more than %d sheets; narrow it with filters, or use --format csv",
				mostSheets)
		}
		if err := w.beginSheet(fmt.Sprint(w.name, " ", len(w.sheets)+1), w.headings); err != nil {
			return err
		}
	}
	w.bytes += size
	for _, row := range rows {
		w.rows++
		if err := w.sheets[len(w.sheets)-1].add(w.rows, w.text, row, counts); err != nil {
			return err
		}
		counts = nil
	}
	return nil
}

func cellText(text string) string {
	if strings.Contains(text, "_x") && excelEscape.MatchString(text) {
		return strings.ReplaceAll(quote(text), "_x", `\u005fx`)
	}
	return legible(text)
}

// fitInCell returns how many bytes of a text one cell takes. Excel counts in UTF-16.
func fitInCell(text string) int {
	if len(text) > excelize.TotalCellChars {
		units := 0
		for i, r := range text {
			units += utf16.RuneLen(r)
			if units > excelize.TotalCellChars {
				return i
			}
		}
	}
	return len(text)
}

func (w *workbook) Flush() error { return nil }

func (w *workbook) Close(coverage *trail.Coverage) error {
	defer w.discard()
	notes := []string{w.title}
	if coverage != nil {
		notes = append(notes, coverage.Lines()...)
	}
	w.mostRows = excelize.TotalRows
	err := w.beginSheet("Coverage", []heading{{"question and coverage", 160}})
	for _, note := range notes {
		if err == nil {
			err = w.add([]string{note}, nil)
		}
	}
	if err != nil {
		return err
	}
	for _, sheet := range w.sheets {
		if err := sheet.out.Flush(); err != nil {
			return scratchError(err)
		}
	}
	// Left to itself, excelize builds the whole ZIP file in memory.
	w.file.SetZipWriter(func(io.Writer) excelize.ZipWriter {
		return &fillingZip{zip.NewWriter(w.out), w.sheets, make([]bytes.Buffer, len(w.sheets))}
	})
	return w.file.Write(io.Discard)
}

func (w *workbook) discard() {
	for _, sheet := range w.sheets {
		_ = sheet.file.Close() // It has no name, so this deletes it.
	}
	_ = w.file.Close() // It has no files of its own.
}
