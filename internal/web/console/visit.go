package console

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// visit is one request.
type visit struct {
	*Console
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	// session is nil, and caller zero, before a sign-in.
	session *session
	caller  access.Caller
	// problem is shown above the page.
	problem error
	// repeatable says that a form may come again, as one that was answered with a question may.
	repeatable bool
}

func (v *visit) redirect(target string) error {
	http.Redirect(v.w, v.r, target, http.StatusSeeOther)
	return nil
}

// conclude ends a POST: it goes on to a page with some notices, or shows the form again with what went wrong.
func (v *visit) conclude(err error, form func() error, target string, notices ...string) error {
	v.problem = err
	if err != nil {
		return form()
	}
	v.session.notices.Store(&notices)
	return v.redirect(target)
}

// shown gives an action's context the revision of its object that the form was drawn for.
func (v *visit) shown(ctx context.Context) context.Context {
	return api.WithShown(ctx, api.Revision(v.r.PostForm.Get("shown")))
}

// target is the standby that an address or a form names, if it names one.
func (v *visit) target() string { return v.r.Form.Get("target") }

// filled returns the parameters that a form has not left blank.
func filled(form url.Values) url.Values {
	values := url.Values{}
	for name, given := range form {
		values[name] = slices.DeleteFunc(slices.Clone(given), func(value string) bool { return value == "" })
	}
	maps.DeleteFunc(values, func(_ string, given []string) bool { return len(given) == 0 })
	return values
}

// settle leads to an address that can be shared: one without blanks, and without an age, which would move on.
// It reports whether the page was asked for at another.
func (v *visit) settle() (moved bool) {
	tidy := filled(v.r.Form)
	pinned := trail.Query{Since: tidy.Get("since"), Until: tidy.Get("until")}.Pinned(time.Now())
	tidy.Set("since", pinned.Since)
	tidy.Set("until", pinned.Until)
	tidy.Set("at", trail.Query{Since: tidy.Get("at")}.Pinned(time.Now()).Since)
	tidy = filled(tidy)
	if tidy.Encode() == v.r.Form.Encode() {
		return false
	}
	http.Redirect(v.w, v.r, address(v.r.URL.Path, tidy), http.StatusSeeOther)
	return true
}

// typed returns a field of the form, without the spaces around it.
func (v *visit) typed(name string) string { return strings.TrimSpace(v.r.PostForm.Get(name)) }

// typedLines returns those of a field that are not blank.
func (v *visit) typedLines(name string) []string {
	lines := []string{}
	for line := range strings.Lines(v.r.PostForm.Get(name)) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}
