// Package console serves the web console: pages that are rendered here, with one style sheet and a little script.
//
// Invariant: a page is served only to a session whose user has its right, it changes nothing unless it is a POST from
// this origin, and whatever came from a source or a user reaches it only through html/template.
package console

import (
	"context"
	"embed"
	"errors"
	"net/http"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/control/sso"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

//go:embed templates static
var files embed.FS

const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Route is one that needs a session.
type Route struct {
	Pattern string
	// Action keeps a role from a page or a form that would only lead to a refusal by the mirror.
	access.Action
	serve func(*visit) error
}

func page(right access.Right, operation string) access.Action {
	return access.Action{Right: right, Operation: operation}
}

// Routes lists all but those that sign in, and the static files.
func Routes() []Route {
	return slices.Concat(
		overviewRoutes(), trailRoutes(), undoRoutes(), erasureRoutes(), windowRoutes(), asOfRoutes(), schemaRoutes(),
		profileRoutes(), ruleRoutes(), recoveryRoutes(), verificationRoutes(), standbyRoutes(), stopRoutes(),
		protectionRoutes(), failoverRoutes(), restoreRoutes(), orphanRoutes(), sourceRoutes(), mirrorRoutes(),
		grantRoutes(), adminRoutes(), accountRoutes(), signInRoutes())
}

// on serves a request with a method of one area's pages.
func on[Pages ~struct{ *visit }](serve func(Pages) error) func(*visit) error {
	return func(v *visit) error { return serve(Pages{v}) }
}

// Console is the handler for all that lies outside the API.
type Console struct {
	http.Handler
	mirror   api.Mirror
	gate     *access.Gate
	sso      *sso.Keeper
	sql      engine.SQL
	sessions sessions
	signIns  *actions
	jobs     *jobs
}

// New returns a console whose background work ends with life.
func New(life context.Context, mirror api.Mirror, gate *access.Gate, keeper *sso.Keeper, sql engine.SQL) *Console {
	c := &Console{
		mirror: mirror, gate: gate, sso: keeper, sql: sql, signIns: newActions(), jobs: recallJobs(life, gate.Log),
	}
	mux := http.NewServeMux()
	for _, route := range Routes() {
		mux.Handle(route.Pattern, c.page(func(v *visit) error { return v.enter(route) }))
	}
	mux.Handle("GET /signin", c.page(on(signInPages.signInForm)))
	mux.Handle("POST /signin", c.page(func(v *visit) error {
		return postedForm{v}.once(c.signIns, on(signInPages.signIn))
	}))
	mux.Handle("GET /link/{code}", c.page(on(signInPages.followLink)))
	if keeper.Provider != nil {
		mux.Handle("POST /sso/begin", c.page(on(signInPages.leaveForProvider)))
		mux.Handle("GET "+sso.CallbackPath, c.page(on(signInPages.returnFromProvider)))
		mux.Handle("POST "+sso.LogoutPath, c.page(on(signInPages.providerLogout)))
	}
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.Handle("/", c.page(func(v *visit) error {
		return v.enter(Route{Action: access.SeeStatus, serve: func(*visit) error {
			return refusal.NotFound.Wrap(errors.New("there is no such page; check the address"))
		}})
	}))
	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(c.page(func(*visit) error {
		return refusal.Forbidden.Wrap(errors.New("another site has sent this form, so nothing was done"))
	}))
	guarded := origins.Handler(mux)
	c.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		guarded.ServeHTTP(w, r)
	})
	return c
}

// Wait returns once the background work has ended.
func (c *Console) Wait() { c.jobs.running.Wait() }

func (c *Console) page(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Console: c, w: w, r: r, ctx: r.Context()}
		r.Body = http.MaxBytesReader(w, r.Body, api.MaxRequestBytes)
		err := refusal.Invalid.Wrap(r.ParseForm())
		if errors.As(err, new(*http.MaxBytesError)) {
			err = refusal.TooLarge.Errorf("a form holds at most %s; go back, and send less",
				humanize.IBytes(api.MaxRequestBytes))
		}
		if err == nil {
			err = serve(v)
		}
		v.problem = err
		if err != nil {
			_ = render(v, "error", errorTitle(r, err), struct{}{}) // There is nothing left to try.
		}
	})
}

func errorTitle(r *http.Request, err error) string {
	switch kind := refusal.KindOf(err); {
	case kind == "":
		return "Something has gone wrong"
	case r.Method == http.MethodPost:
		return "Nothing was done"
	case kind == refusal.Forbidden:
		return "This page is not for your role"
	case kind == refusal.NotFound:
		return "Not found"
	}
	return "This cannot be shown"
}

// enter serves a route to a session that has its right.
func (v *visit) enter(route Route) error {
	if !(browser{v}).resumeSession() {
		return signInPages{v}.askToSignIn()
	}
	if err := v.gate.Demand(v.caller, route.Right, route.Operation); err != nil {
		return err
	}
	posted := v.r.Method == http.MethodPost
	if posted { // A browser drops its first request at a second click, which must not leave an action half done.
		v.ctx = context.WithoutCancel(v.ctx)
	}
	ctx, cancel := context.WithCancelCause(v.ctx)
	defer cancel(nil)
	defer context.AfterFunc(v.jobs.life, func() { cancel(context.Cause(v.jobs.life)) })()
	defer context.AfterFunc(v.session.life, func() { cancel(access.ErrRevoked) })()
	ctx, release := v.gate.Attend(ctx, v.caller)
	defer release()
	v.ctx = ctx
	if posted {
		return postedForm{v}.once(v.session.actions, withSecrets(route.serve))
	}
	return route.serve(v)
}
