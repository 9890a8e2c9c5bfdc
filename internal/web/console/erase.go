package console

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
)

// erasePage is sent only by POST once it has a key, so that no address has that.
type erasePage struct {
	Request erasure.Request
	Choices choices
	// Found is set when the page asks whether to go on.
	Found *erasure.Receipt
}

func (v *visit) erasureRequest() erasure.Request {
	form := filled(v.r.PostForm)
	return erasure.Request{
		Source: form.Get("source"), Table: form.Get("table"), Keys: form["key"],
		Reason: strings.ReplaceAll(form.Get("reason"), "\r\n", "\n"), DryRun: form.Get("step") != "erase",
	}
}

func (v *visit) eraseForm() error { return v.showErasure(nil) }

func (v *visit) showErasure(found *erasure.Receipt) error {
	return render(v, "erase", "Erase a row", erasePage{v.erasureRequest(), v.choices(), found})
}

// erase fills in the form, or says what would go, or does it.
func (v *visit) erase() error {
	request := v.erasureRequest()
	v.asking = request.DryRun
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
