package admin_test

import (
	"context"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/control/sso"
	"github.com/afterimage-db/afterimage/internal/control/sso/ssotest"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/internal/web/console"
	"github.com/afterimage-db/afterimage/mirror/internal/admin"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

// site is a console with single sign-on, and its provider, on a fake clock.
type site struct {
	*admin.UserService
	t         *testing.T
	provider  *ssotest.Provider
	config    sso.Config
	pages     http.Handler
	upgrading bool
	stop      func()
}

func withSite(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &site{t: t, provider: ssotest.New(), stop: func() {}}
		s.UserService, _ = newServices(t)
		s.config = s.provider.Config("audit=auditor", "pay=auditor:shop", "dbas=operator")
		s.provider.Enrol("1", "eve", "audit", "staff")
		s.restart()
		defer func() { s.stop() }()
		test(t, s)
	})
}

// accountOnly is enough of a mirror for the page /account.
type accountOnly struct {
	api.Mirror
	users *admin.UserService
}

func (a accountOnly) Me(ctx context.Context) api.User { return a.users.Me(ctx) }

func (a accountOnly) IssueToken(ctx context.Context, name string, r api.TokenRequest) (api.IssuedToken, error) {
	return a.users.IssueToken(ctx, name, r)
}

// restart keeps nothing but the files and the control state.
func (s *site) restart() {
	s.stop()
	log, err := access.OpenLog(s.Files, s.Data)
	sourcetest.Check(s.t, err)
	sourcetest.Check(s.t, admin.OpenGate(&s.Shared, log, false))
	s.Gate.SSOOnly, s.ProfileService.Shared = s.config.Only, s.Shared
	provider, err := sso.NewProvider(s.config)
	sourcetest.Check(s.t, err)
	keeper := &sso.Keeper{
		Provider: provider, Gate: s.Gate, Users: s.UserService, Log: s.Log,
		Upgrading: func() bool { return s.upgrading },
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	var working sync.WaitGroup
	keeper.Start(ctx, &working)
	s.pages = console.New(ctx, accountOnly{users: s.UserService}, s.Gate, keeper, nil)
	s.stop = func() {
		cancel()
		working.Wait()
	}
}

// pass moves the fake clock, and lets all happen that is due.
func pass(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func (s *site) user(name string) access.User { return s.Control.State().Users[name] }

func (s *site) bearer(gate *access.Gate, token string) (access.Caller, bool) {
	r := httptest.NewRequest("GET", "/", nil)
	r.Header.Set("Authorization", "Bearer "+token)
	return gate.Bearer(r)
}

// as returns the context of a request by a caller.
func (s *site) as(caller access.Caller) context.Context {
	ctx, release := s.Gate.Attend(s.t.Context(), caller)
	s.t.Cleanup(release)
	return ctx
}

func (s *site) root() access.Caller {
	caller, _ := s.bearer(s.Gate, s.Gate.AdminToken.Get())
	return caller
}

func (s *site) wantRecord(parts ...string) {
	s.t.Helper()
	var all string
	for record, err := range s.Gate.Log.Records {
		sourcetest.Check(s.t, err)
		all += record.Actor.Account + " (" + record.Actor.Evidence + "): " + record.Note + "\n"
	}
	for _, record := range s.Control.State().Actions {
		all += record.Note + "\n"
	}
	for _, part := range parts {
		if !strings.Contains(all, part) {
			s.t.Errorf("the record lacks %q:\n%s", part, all)
		}
	}
}

// tab is a browser.
type tab struct {
	*site
	jar *cookiejar.Jar
}

func (s *site) open() tab {
	jar, err := cookiejar.New(nil)
	sourcetest.Check(s.t, err)
	return tab{s, jar}
}

// send posts, if it has a form.
func (b tab) send(address string, form url.Values) *httptest.ResponseRecorder {
	if strings.HasPrefix(address, "/") {
		address = ssotest.Console + address
	}
	r, w := httptest.NewRequest("GET", address, strings.NewReader(form.Encode())), httptest.NewRecorder()
	if form != nil {
		r.Method = "POST"
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for _, cookie := range b.jar.Cookies(r.URL) {
		r.AddCookie(cookie)
	}
	b.pages.ServeHTTP(w, r)
	b.jar.SetCookies(r.URL, (&http.Response{Header: w.Header()}).Cookies())
	return w
}

// begin returns the address to which the provider sends the browser back.
func (b tab) begin(subject, session string, form url.Values) string {
	b.t.Helper()
	left := b.send("/sso/begin", form)
	login, err := url.Parse(strings.TrimPrefix(left.Header().Get("Refresh"), "0; url="))
	if err != nil || login.Query().Get("code_challenge_method") != "S256" {
		b.t.Fatalf("the browser is sent to %v (%v): %s", login, err, left.Body)
	}
	return b.provider.LogIn(login, subject, session)
}

func (b tab) try(subject string) *httptest.ResponseRecorder {
	b.t.Helper()
	return b.send(b.begin(subject, "", url.Values{}), nil)
}

func (s *site) signIn(subject, session string) tab {
	s.t.Helper()
	b := s.open()
	b.want(b.send(b.begin(subject, session, url.Values{}), nil), 303, "")
	return b
}

func (s *site) want(got *httptest.ResponseRecorder, status int, text string) {
	s.t.Helper()
	if got.Code != status || !strings.Contains(got.Body.String(), text) {
		s.t.Fatalf("got %d, want %d with %q:\n%s", got.Code, status, text, got.Body)
	}
}

func (b tab) wantIn(name string) {
	b.t.Helper()
	b.want(b.send("/account", nil), 200, "<h1>"+name+"</h1>")
}

func (b tab) wantOut() {
	b.t.Helper()
	b.want(b.send("/account", nil), 303, "/signin")
}

// token makes one on the page of the browser's user.
func (b tab) token(name string) (string, access.Caller) {
	b.t.Helper()
	page := b.send("/users/"+name+"/tokens", url.Values{})
	b.want(page, 200, "AFTERIMAGE_TOKEN=")
	_, token, _ := strings.Cut(page.Body.String(), "AFTERIMAGE_TOKEN=")
	token, _, _ = strings.Cut(token, "<")
	caller, holds := b.bearer(b.Gate, token)
	if !holds {
		b.t.Fatal("a new token does not hold")
	}
	return token, caller
}
