package console

import (
	"cmp"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// asOfPages show rows as they were.
type asOfPages struct{ *visit }

func asOfRoutes() []Route {
	return []Route{
		{"GET /as-of", access.ReadRowsAsOf, on(asOfPages.asOf)},
		{"GET /as-of/rows", access.ReadRowsAsOf, on(asOfPages.downloadRows)},
	}
}

type asOfPage struct {
	Request asof.Request
	Choices choices
	// Answer is nil until a table is named, and after a refusal.
	Answer *pastRows
	// Absent is set if there was no such table at that moment.
	Absent *asof.Absent
}

func rowValues(source, table string, keys []string) url.Values {
	return filled(url.Values{"source": {source}, "table": {table}, "key": keys})
}

// asOfLink leads to the rows with some keys, or to the whole table. Without a table it leads to the form.
func asOfLink(source, table string, keys []string, at string) string {
	values := rowValues(source, table, keys)
	values.Set("at", at)
	return address("/as-of", filled(values))
}

// table is the server's spelling, unless that needs the quotes that were typed.
func (p asOfPage) table() string {
	if stored := p.Answer.Table; slices.Equal(trail.TableNames(stored), []string{stored}) {
		return stored
	}
	return p.Request.Table
}

// Pinned leads to rows of the same table at the same position, however the moment was given.
func (p asOfPage) Pinned(keys ...string) string {
	return asOfLink(p.Answer.Source, p.table(), keys, p.Answer.Position)
}

// Here leads to the rows that are shown, whatever is logged later.
func (p asOfPage) Here() string { return p.Pinned(p.Request.Keys...) }

// Alone leads to one row, column by column.
func (p asOfPage) Alone(row pastRow) string { return p.Pinned(row.Keys...) }

// History leads to a row's life.
func (p asOfPage) History(row pastRow) string {
	return address("/trail/row", rowValues(p.Answer.Source, p.table(), row.Keys))
}

// Formats lacks SQL where that would store a mask in place of a value.
func (p asOfPage) Formats() []string {
	if len(p.Answer.Masked) > 0 {
		return []string{"csv", "jsonl"}
	}
	return []string{"csv", "jsonl", "sql"}
}

// Download leads to all the rows, at the position that is shown.
func (p asOfPage) Download(format string) string {
	return address("/as-of/rows", api.EncodeShow(asof.Request{
		Source: p.Answer.Source, Table: p.table(), Keys: p.Request.Keys, At: p.Answer.Position, Format: format,
	}))
}

func (v asOfPages) asOf() error {
	if v.settle() {
		return nil
	}
	return v.showAsOf()
}

func (v asOfPages) showAsOf() (err error) {
	p := asOfPage{Choices: v.choices()}
	if p.Request, err = api.ParseShow(filled(v.r.Form)); err == nil && strings.TrimSpace(p.Request.Table) != "" {
		p.Answer, err = v.readRows(p.Request)
	}
	p.Absent, _ = errors.AsType[*asof.Absent](err)
	v.problem = cmp.Or(v.problem, err)
	return render(v.visit, "as-of", "As of", p)
}

func (v asOfPages) readRows(request asof.Request) (*pastRows, error) {
	rows := &pastRows{}
	request.Format, request.Limit = "jsonl", mostRows+1
	if err := v.mirror.Show(v.ctx, request, func(h asof.Heading) { rows.Heading = h }, rows); err != nil {
		return nil, err
	}
	return rows, nil
}

// downloadRows shows the page, with the cause, if it cannot give the file.
func (v asOfPages) downloadRows() error {
	request, err := api.ParseShow(filled(v.r.Form))
	if err != nil {
		return err
	}
	name := strings.Join(trail.TableNames(request.Table), ",") + "." + request.Format
	v.problem = v.download(name, api.RowTypes[request.Format], func(out io.Writer) error {
		return v.mirror.Show(v.ctx, request, func(asof.Heading) {}, out)
	})
	if v.problem == nil {
		return nil
	}
	return v.showAsOf()
}
