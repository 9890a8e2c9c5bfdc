package export

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"slices"
	"sync"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

var (
	//go:embed page.html
	pageParts string
	//go:embed page.css
	pageStyle string
)

// Words are the functions with which a template words a record, so that each page shows a value the same way.
var Words = template.FuncMap{
	"text": legible, "value": value, "key": keyOf, "columns": columnsOf, "names": joinNames, "renames": joinRenames,
	"instant": trail.Instant, "who": trail.Who, "skew": trail.SkewWarning, "warnings": trail.Warnings,
	"among": slices.Contains[[]string],
}

var templates = sync.OnceValue(func() *template.Template {
	digest := sha256.Sum256([]byte(pageStyle))
	return template.Must(template.New("").Funcs(Words).Funcs(template.FuncMap{
		"style":     func() template.CSS { return template.CSS(pageStyle) },
		"styleHash": func() string { return base64.StdEncoding.EncodeToString(digest[:]) },
	}).Parse(pageParts))
})

// page is a standalone HTML report, with a block for each transaction.
type page struct {
	*bufio.Writer
	title string
	last  change.Record
	count int64
}

func newPage(out io.Writer, title string) *page {
	return &page{Writer: bufio.NewWriterSize(out, 64<<10), title: title}
}

func render[T any](out io.Writer, part string, data T) error {
	return templates().ExecuteTemplate(out, part, data)
}

func (p *page) Write(r change.Record) error {
	var err error
	if p.count == 0 {
		err = render(p.Writer, "top", p.title)
		if err == nil {
			err = render(p.Writer, "transaction", r)
		}
	} else if !trail.SameTransaction(r, p.last) {
		p.last.SQL = ""
		_, _ = p.WriteString("</section>\n") // A bufio.Writer keeps its first error.
		err = render(p.Writer, "transaction", r)
	}
	// The rows of one statement all carry its text.
	if r.IsRow() && r.SQL != "" && !r.Repeats(p.last.SQL) {
		if err == nil {
			err = render(p.Writer, "sql", r.SQL)
		}
	}
	p.last, p.count = r, p.count+1
	if err != nil {
		return err
	}
	return render(p.Writer, "record", r)
}

func (p *page) Close(coverage *trail.Coverage) error {
	var err error
	if p.count == 0 {
		err = render(p.Writer, "top", p.title)
	}
	if err != nil {
		return err
	}
	if err := render(p.Writer, "count", p.count); err != nil {
		return err
	}
	if err := render(p.Writer, "bottom", coverage); err != nil {
		return err
	}
	return p.Flush()
}
