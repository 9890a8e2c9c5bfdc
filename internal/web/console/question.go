package console

import (
	"net/url"

	"github.com/afterimage-db/afterimage/internal/web/api"
)

const agreedField = "agreed"

// question stands between a form and an effect that its sender may not have in mind.
type question struct {
	Title   string
	Effects []string
	// Button agrees, and Back leads away.
	Button, Back string
}

// isOpen reports whether there are effects, and the form has not agreed to just these.
func (q question) isOpen(form url.Values) bool {
	return len(q.Effects) > 0 && form.Get(agreedField) != string(api.RevisionOf(q.Effects...))
}

type questionPage struct {
	question
	Path  string
	Input url.Values
}

// ask answers a form with a page that sends it again, with the agreement.
func (q question) ask(v *visit) error {
	input := v.session.secrets.conceal(v.r.PostForm)
	if password := input.Get("password"); password != "" {
		input.Set("held-password", v.session.secrets.hold(password))
	}
	input.Del("password")
	input.Set(agreedField, string(api.RevisionOf(q.Effects...)))
	v.repeatable = true
	return render(v, "question", q.Title, questionPage{q, v.r.URL.RequestURI(), input})
}
