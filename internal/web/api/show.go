package api

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// Shower is the part of a Mirror that gives rows as they were.
type Shower interface {
	// Show calls begin once, and then writes the rows.
	Show(ctx context.Context, request asof.Request, begin func(asof.Heading), out io.Writer) error
}

// headingHeader carries an asof.Heading: JSON, escaped as in a query.
const headingHeader = "Afterimage-As-Of"

// RowTypes are the media types of the formats of rows.
var RowTypes = map[string]string{
	"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8", "sql": "application/sql",
	"table": "text/plain; charset=utf-8",
}

// ParseShow reads the parameters of a request for rows.
func ParseShow(values url.Values) (asof.Request, error) {
	query, err := ParseQuery(values)
	if err == nil && (len(query.Sources) > 1 || len(query.Tables) > 1) {
		err = refusal.Invalid.Errorf("name one source and one table")
	}
	return asof.Request{
		Source: values.Get("source"), Table: values.Get("table"), Keys: query.Keys, At: values.Get("at"),
		Format: cmp.Or(values.Get("format"), "jsonl"), Limit: query.Limit,
	}, err
}

// EncodeShow is the reverse of ParseShow.
func EncodeShow(request asof.Request) url.Values {
	values := EncodeQuery(request.Query())
	values.Set("format", request.Format)
	if request.At != "" {
		values.Set("at", request.At)
	}
	return values
}

func showRoutes(m Mirror) []route {
	show := endpoint{produces: []string{RowTypes["jsonl"], "text/csv", RowTypes["sql"], "text/plain"}}
	show.serve = func(w http.ResponseWriter, r *http.Request) error {
		request, err := ParseShow(r.URL.Query())
		if err != nil {
			return err
		}
		begin := func(heading asof.Heading) {
			encoded, _ := json.Marshal(heading) // It has only texts and a time.
			w.Header().Set(headingHeader, url.QueryEscape(string(encoded)))
		}
		return streamed(RowTypes[request.Format], func(r *http.Request, out io.Writer) error {
			return m.Show(r.Context(), request, begin, out)
		}).serve(w, r)
	}
	show = show.taking("source", "table", "key", "at", "format", "limit")
	return []route{{"GET /audit/show", access.ReadRowsAsOf, show}}
}

// Show copies rows to out, and returns what they are.
func (c Client) Show(ctx context.Context, request asof.Request, out io.Writer) (heading asof.Heading, err error) {
	response, err := c.send(ctx, http.MethodGet, "/audit/show?"+EncodeShow(request).Encode(), nil)
	if err != nil {
		return heading, err
	}
	defer response.Body.Close()
	encoded, _ := url.QueryUnescape(response.Header.Get(headingHeader))
	if err := json.Unmarshal([]byte(encoded), &heading); err != nil {
		return heading, err
	}
	return heading, copyAnswer(response, out)
}
