package console

import (
	"io"

	"github.com/afterimage-db/afterimage/internal/audit/review"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func (v trailPages) evidence() error {
	query, err := api.ParseQuery(filled(v.r.Form))
	if err != nil {
		return err
	}
	return v.download("evidence.zip", api.EvidenceType, func(out io.Writer) error {
		return v.mirror.Evidence(v.ctx, query, out)
	})
}

// review takes the form on a transaction's page, which is sent to an address with that page's filters.
func (v trailPages) review() error {
	form := v.r.PostForm
	receipt, err := v.mirror.Review(v.ctx, review.Request{
		Source: form.Get("of"), Transaction: form.Get("position"), Ticket: form.Get("ticket"),
		Comment: form.Get("comment"),
	})
	query, _ := api.ParseQuery(filled(v.r.URL.Query())) // Without its filters, the list has more.
	return v.conclude(err, v.showChanges, search{Query: query, back: v.searchBefore()}.Back(),
		"The transaction at "+receipt.Position+" is marked as reviewed.")
}

func (v trailPages) export() error {
	s, err := v.search()
	if err != nil {
		return err
	}
	format := v.r.Form.Get("format")
	return v.download("changes."+format, api.ExportTypes[format], func(out io.Writer) error {
		return v.mirror.Export(v.ctx, s.Query, format, out)
	})
}
