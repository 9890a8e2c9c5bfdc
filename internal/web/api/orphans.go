package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// OrphanFinder is the part of a Mirror that reads what only an old source has.
type OrphanFinder interface {
	Orphans(ctx context.Context, name string, asked OrphanQuery, printer trail.Printer) error
	// RedoOrphans gives an admin the true values of masked columns, on the record. It refuses them to anyone else.
	RedoOrphans(ctx context.Context, name string, asked OrphanQuery, out io.Writer) error
}

// OrphanQuery picks some of one source's orphans.
type OrphanQuery struct {
	// Epoch is that of one old source, or zero for all that have any.
	Epoch uint32
	trail.Query
}

// orphanFilters leaves out those that only a trail can answer.
var orphanFilters = []string{
	"epoch", "table", "op", "account", "except-account", "key", "text", "since", "until", "transaction", "limit",
}

func orphanRoutes(m Mirror) []route {
	return []route{
		{"GET /sources/{name}/orphans", access.ReadOrphans,
			records(func(r *http.Request, printer trail.Printer) error {
				asked, err := ParseOrphanQuery(r.URL.Query())
				if err != nil {
					return err
				}
				return m.Orphans(r.Context(), name(r), asked, printer)
			}).taking(orphanFilters...)},
		{"GET /sources/{name}/orphans/sql", access.RedoOrphans,
			streamed("application/sql", func(r *http.Request, out io.Writer) error {
				asked, err := ParseOrphanQuery(r.URL.Query())
				if err != nil {
					return err
				}
				return m.RedoOrphans(r.Context(), name(r), asked, out)
			}).taking(orphanFilters...)},
	}
}

// ParseOrphanQuery reads the filters among some parameters.
func ParseOrphanQuery(values url.Values) (OrphanQuery, error) {
	epoch, err := strconv.ParseUint(cmp.Or(values.Get("epoch"), "0"), 10, 31)
	if err != nil {
		return OrphanQuery{}, refusal.Invalid.Errorf("epoch: %q is not the number of one", values.Get("epoch"))
	}
	query, err := ParseQuery(values)
	return OrphanQuery{uint32(epoch), query}, err
}

func (q OrphanQuery) encode() string {
	values := EncodeQuery(q.Query)
	values.Del("source") // It is in the path.
	if q.Epoch != 0 {
		values.Set("epoch", fmt.Sprint(q.Epoch))
	}
	return values.Encode()
}

// Filtered reports whether it may leave out some of an old source's.
func (q OrphanQuery) Filtered() bool { return OrphanQuery{Query: q.Query}.encode() != "" }

// Orphans copies the changes that old sources alone have to out, as JSON Lines.
func (c Client) Orphans(ctx context.Context, name string, asked OrphanQuery, out io.Writer) error {
	return c.download(ctx, sourcePath(name)+"/orphans?"+asked.encode(), out)
}

// RedoOrphans copies SQL that makes those changes again to out.
func (c Client) RedoOrphans(ctx context.Context, name string, asked OrphanQuery, out io.Writer) error {
	return c.download(ctx, sourcePath(name)+"/orphans/sql?"+asked.encode(), out)
}
