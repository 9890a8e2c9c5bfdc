package console

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/control/access"
)

// erasurePages take a row out of the trail.
type erasurePages struct{ *visit }

func erasureRoutes() []Route {
	return []Route{
		{"GET /trail/erase", access.EraseRow, on(erasurePages.eraseForm)},
		{"POST /trail/erase", access.EraseRow, on(erasurePages.erase)},
	}
}

// erasePage is sent only by POST once it has a key, so that no address has that.
type erasePage struct {
	Request erasure.Request
	Choices choices
	// Found is set when the page asks whether to go on.
	Found *erasure.Receipt
}

func (v erasurePages) erasureRequest() erasure.Request {
	form := filled(v.r.PostForm)
	return erasure.Request{
		Source: form.Get("source"), Table: form.Get("table"), Keys: form["key"],
		Reason: strings.ReplaceAll(form.Get("reason"), "\r\n", "\n"), DryRun: form.Get("step") != "erase",
	}
}

func (v erasurePages) eraseForm() error { return v.showErasure(nil) }

func (v erasurePages) showErasure(found *erasure.Receipt) error {
	return render(v.visit, "erase", "Erase a row", erasePage{v.erasureRequest(), v.choices(), found})
}

// erase fills in the form, or says what would go, or does it.
func (v erasurePages) erase() error {
	request := v.erasureRequest()
	v.repeatable = request.DryRun
	if v.r.PostForm.Get("step") == "fill" {
		return v.eraseForm()
	}
	receipt, err := v.mirror.Erase(v.ctx, request)
	if err == nil && receipt.Outcome == erasure.WouldErase {
		return v.showErasure(&receipt)
	}
	return v.conclude(err, v.eraseForm, "/trail/erase",
		slices.Concat([]string{receipt.Summary(), receipt.Retention.Text}, receipt.Warnings)...)
}
