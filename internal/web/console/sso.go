package console

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/control/sso"
)

const (
	attemptLife = 10 * time.Minute
	// longestCookie leaves room for the name and the attributes in the 4096 bytes that a browser keeps.
	longestCookie = 3800
)

// setAttempt has a cookie for each, so that several tabs can sign in at once.
func (v signInPages) setAttempt(state, value string, life time.Duration) {
	http.SetCookie(v.w, browser(v).cookie(attemptCookie(state), sso.CallbackPath, value, life))
}

func attemptCookie(state string) string { return "afterimage_attempt_" + state[:min(len(state), 8)] }

// leaveForProvider answers with a page, since the content policy lets no form be redirected to another site.
func (v signInPages) leaveForProvider() error {
	attempt := sso.NewAttempt()
	target, err := v.sso.Provider.LoginURL(v.ctx, v.r.Host, attempt)
	if err != nil {
		return v.welcome(access.Caller{}, err)
	}
	pack := func(held url.Values) string {
		held.Set("attempt", string(attempt))
		return base64.RawURLEncoding.EncodeToString([]byte(held.Encode()))
	}
	value := pack(url.Values{"next": {v.r.PostForm.Get("next")}, "unsent": {v.r.PostForm.Get("unsent")}})
	if len(value) > longestCookie {
		value = pack(url.Values{"lost": {"true"}})
	}
	v.setAttempt(attempt.State(), value, attemptLife)
	v.w.Header().Set("Refresh", "0; url="+target)
	return render(v.visit, "leaving", "Sign in", target)
}

func (v signInPages) returnFromProvider() error {
	state := v.r.Form.Get("state")
	v.r.Form, v.r.PostForm = url.Values{}, url.Values{} // Where it leads is for the cookie to say, and not for a link.
	cookie, err := v.r.Cookie(attemptCookie(state))
	if err != nil {
		return v.welcome(access.Caller{}, sso.ErrNotBegun)
	}
	v.setAttempt(state, "", -time.Second)
	packed, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // What is damaged holds no attempt.
	held, _ := url.ParseQuery(string(packed))
	if held.Get("attempt") == "" {
		return v.welcome(access.Caller{}, sso.ErrNotBegun)
	}
	v.r.Form, v.r.PostForm = held, held
	err = v.welcome(v.sso.Finish(v.r, sso.Attempt(held.Get("attempt"))))
	if held.Has("lost") && v.session != nil {
		v.session.notices.Store(&[]string{"What you had asked for was too long to be kept while you signed in, " +
			"and has not been done."})
	}
	return err
}

// providerLogout is called by the provider itself.
func (v signInPages) providerLogout() error {
	return v.sso.LogOut(v.ctx, v.r.PostForm.Get("logout_token"))
}
