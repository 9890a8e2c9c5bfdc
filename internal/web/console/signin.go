package console

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// signInPages begin and end sessions.
type signInPages struct{ *visit }

func signInRoutes() []Route {
	return []Route{
		{"POST /signout", page(access.Watch, "sign out"), on(signInPages.signOut)},
	}
}

type signInPage struct {
	// Provider says that there is one. Elsewhere is the console's address, if that is not the one in the browser.
	Provider  bool
	Elsewhere string
	// Ended says that the browser has had a session. Notices were for its next page.
	Ended   bool
	Notices []string
}

func (v signInPages) signInForm() error {
	p := signInPage{Provider: v.sso.Provider != nil}
	if v.problem == nil {
		p.Notices, p.Ended = browser(v).endedSession()
	}
	if p.Provider {
		if console, here := v.sso.Provider.ConsoleURL(v.r.Host); !here {
			p.Elsewhere = console + link("/signin", "next", v.r.Form.Get("next"))
		}
	}
	return render(v.visit, "signin", "Sign in", p)
}

// askToSignIn leads back to the page that was asked for, or to the form that was sent.
func (v signInPages) askToSignIn() error {
	if v.r.PostForm.Has(stampField) && v.r.URL.Path != "/signout" {
		form := unsentForm(v.r.URL.RequestURI(), v.r.PostForm)
		v.r.Form = url.Values{"next": {form.Path}, "unsent": {"?" + form.Input.Encode()}}
		v.problem = refusal.Unauthenticated.Wrap(errors.New("the session has ended, so nothing was done; sign in, " +
			"and you can send the form again"))
		return v.signInForm()
	}
	if v.r.Method != http.MethodGet || v.r.URL.Path == "/" {
		return v.redirect("/signin")
	}
	return v.redirect(link("/signin", "next", v.r.URL.RequestURI()))
}

func (v signInPages) signIn() error {
	return v.welcome(v.gate.SignIn(v.r, strings.TrimSpace(v.r.PostForm.Get("name")), v.r.PostForm.Get("password")))
}

func (v signInPages) followLink() error { return v.welcome(v.gate.Redeem(v.r, v.r.PathValue("code"))) }

func (v signInPages) welcome(caller access.Caller, err error) error {
	if errors.Is(err, access.ErrThrottled) {
		err = refusal.TooOften.Wrap(err)
	}
	v.problem = refusal.Unauthenticated.Wrap(err)
	if err != nil {
		return v.signInForm()
	}
	if replaced := browser(v).sessionOfCookie(); replaced != nil {
		if err := browser(v).endSession(replaced); err != nil {
			return err
		}
	}
	v.session, v.caller = browser(v).replaceSession(caller, newActions()), caller
	if query, held := strings.CutPrefix(v.r.PostForm.Get("unsent"), "?"); held {
		input, _ := url.ParseQuery(query) // askToSignIn has written it.
		return render(v.visit, "again", "The form has not been sent", unsentForm(v.r.PostForm.Get("next"), input))
	}
	return v.redirect(localPath(v.r.Form.Get("next")))
}

// localPath keeps a link from leading through the sign-in to another site.
func localPath(target string) string {
	parsed, err := url.ParseRequestURI(target)
	if err != nil || parsed.Host != "" || !strings.HasPrefix(target, "/") || strings.HasPrefix(parsed.Path, "//") ||
		strings.Contains(parsed.Path, `\`) {
		return "/"
	}
	return target
}

func (v signInPages) signOut() error {
	browser(v).setCookie("", -time.Second)
	if err := browser(v).endSession(v.session); err != nil {
		return err
	}
	return v.redirect("/signin")
}
