package export

import (
	"archive/zip"
	"bufio"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"

	"github.com/xuri/excelize/v2"

	"github.com/afterimage-db/afterimage/internal/base/scratch"
)

// sheetRows is the XML of the rows below a sheet's headings. Excelize would keep it in a plain temporary file.
type sheetRows struct {
	file scratch.File
	out  *bufio.Writer
}

func newSheetRows() (*sheetRows, error) {
	file, err := scratch.NewFile()
	if err != nil {
		return nil, err
	}
	return &sheetRows{file, bufio.NewWriterSize(file, 64<<10)}, nil
}

// add writes a row of texts in a style, and then counts. An empty text gets no cell.
func (s *sheetRows) add(number, style int, texts []string, counts []int64) error {
	cell := func(i int) string {
		column, _ := excelize.ColumnNumberToName(i + 1) // No table has more columns than a sheet.
		return fmt.Sprint(column, number)
	}
	// The writer keeps its first error for the last write.
	_, _ = fmt.Fprintf(s.out, `<row r="%d">`, number)
	for i, text := range texts {
		if text != "" {
			_, _ = fmt.Fprintf(s.out, `<c r="%s" s="%d" t="inlineStr"><is><t xml:space="preserve">`, cell(i), style)
			_ = xml.EscapeText(s.out, []byte(text))
			_, _ = s.out.WriteString(`</t></is></c>`)
		}
	}
	for i, count := range counts {
		_, _ = fmt.Fprintf(s.out, `<c r="%s"><v>%d</v></c>`, cell(len(texts)+i), count)
	}
	_, err := s.out.WriteString(`</row>`)
	return scratchError(err)
}

func scratchError(err error) error {
	if err != nil {
		return fmt.Errorf("write a sheet to a temporary file: %w; set TMPDIR to a folder with room", err)
	}
	return nil
}

// writeInto writes a sheet that has only its headings, with the rows after those.
func (s *sheetRows) writeInto(out io.Writer, sheet []byte) error {
	end := bytes.LastIndex(sheet, []byte("</sheetData>"))
	if end < 0 {
		return errors.New("a sheet of the workbook has no place for rows")
	}
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	_, err = io.Copy(out, io.MultiReader(bytes.NewReader(sheet[:end]), io.NewSectionReader(s.file, 0, info.Size()),
		bytes.NewReader(sheet[end:])))
	return err
}

// fillingZip holds back the sheets that excelize writes, and writes them last, with their rows.
type fillingZip struct {
	*zip.Writer
	rows   []*sheetRows
	sheets []bytes.Buffer
}

func sheetPath(i int) string { return fmt.Sprintf("xl/worksheets/sheet%d.xml", i+1) }

func (z *fillingZip) Create(path string) (io.Writer, error) {
	for i := range z.sheets {
		if path == sheetPath(i) {
			return &z.sheets[i], nil
		}
	}
	return z.Writer.Create(path)
}

func (z *fillingZip) Close() error {
	for i, rows := range z.rows {
		out, err := z.Writer.Create(sheetPath(i))
		if err == nil {
			err = rows.writeInto(out, z.sheets[i].Bytes())
		}
		if err != nil {
			return err
		}
	}
	return z.Writer.Close()
}
