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

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/control/sso"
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
	return []Route{
		{"GET /{$}", page(access.Watch, "see the overview"), (*visit).overview},
		{"POST /sources/{source}/pause", access.PauseStandby, (*visit).pause},
		{"POST /sources/{source}/resume", access.ResumeSource, (*visit).resume},

		{"GET /trail", access.SearchTrail, (*visit).trail},
		{"GET /trail/changes", access.SearchTrail, (*visit).changes},
		{"GET /trail/row", access.ReadRowHistory, (*visit).rowHistory},
		{"GET /trail/undo", access.ReadUndo, (*visit).undoPreview},
		{"GET /trail/undo.sql", access.ReadUndo, (*visit).undoScript},
		{"GET /trail/export", page(access.Read, "export records"), (*visit).export},
		{"GET /trail/evidence", access.MakeEvidence, (*visit).evidence},
		{"POST /trail/review", access.ReviewTransaction, (*visit).review},

		{"GET /trail/erase", access.EraseRow, (*visit).eraseForm},
		{"POST /trail/erase", access.EraseRow, (*visit).erase},
		{"GET /as-of", access.ReadRowsAsOf, (*visit).asOf},
		{"GET /as-of/rows", access.ReadRowsAsOf, (*visit).downloadRows},

		{"GET /schema", page(access.Watch, "read table definitions"), (*visit).schema},

		{"GET /profiles", access.ListProfiles, (*visit).profiles},
		{"GET /profiles/rule", access.AddRule, (*visit).ruleForm},
		{"POST /profiles/rule", access.AddRule, (*visit).addRule},
		{"POST /profiles/rule/remove", access.RemoveRule, (*visit).removeRule},
		{"POST /profiles/receivers", access.AllowReceiver, (*visit).allowReceiver},
		{"POST /profiles/receivers/revoke", access.RevokeReceiver, (*visit).revokeReceiver},

		{"GET /recovery", page(access.Watch, "see snapshots, verifications and drills"), (*visit).recovery},
		{
			"GET /recovery/{source}/drills/{number}", page(access.Watch, "read the report of a drill"),
			(*visit).drillReport,
		},
		{"GET /recovery/{source}/standbys", access.ListStandbys, (*visit).standbys},
		{"POST /recovery/{source}/standbys", access.AddStandby, (*visit).addStandby},
		{"POST /recovery/{source}/standbys/{standby}", access.SetStandby, (*visit).setStandby},
		{"POST /recovery/{source}/standbys/{standby}/remove", access.RemoveStandby, (*visit).removeStandby},
		{"GET /recovery/{source}/protection", page(access.Watch, "see how commits are protected"), (*visit).protection},
		{"POST /recovery/{source}/protection", access.SetSource, (*visit).setProtection},
		{"POST /recovery/{source}/snapshot", access.CreateSnapshot, (*visit).snapshot},
		{"POST /recovery/{source}/verify", access.VerifyStandby, (*visit).verify},
		{"POST /recovery/{source}/drill", access.RunDrill, (*visit).drill},
		{"GET /recovery/{source}/failover", page(access.Operate, "fail over"), (*visit).failoverForm},
		{"POST /recovery/{source}/failover", page(access.Operate, "fail over"), (*visit).failOver},

		{"GET /grants", access.ListGrants, (*visit).grants},
		{"POST /grants", access.GiveGrant, (*visit).giveGrant},
		{"POST /grants/{user}/{id}/end", access.EndGrants, (*visit).endGrant},

		{"GET /admin", page(access.Administer, "manage sources and users"), (*visit).admin},
		{"POST /admin/sources", access.AddSource, (*visit).addSource},
		{"POST /admin/users", access.AddUser, (*visit).addUser},
		{"GET /admin/users/{user}", page(access.Administer, "manage users"), (*visit).userForm},
		{"POST /admin/users/{user}", access.SetUser, (*visit).setUser},
		{"POST /admin/users/{user}/remove", access.RemoveUser, (*visit).removeUser},

		{"GET /account", page(access.Watch, "see their account"), (*visit).account},
		{"POST /account/password", page(access.Watch, "change their password"), (*visit).changePassword},
		{"POST /users/{user}/tokens", page(access.Watch, "issue a token"), (*visit).issueToken},
		{"POST /users/{user}/tokens/{id}/revoke", page(access.Watch, "revoke a token"), (*visit).revokeToken},
		{"POST /signout", page(access.Watch, "sign out"), (*visit).signOut},
	}
}

// Console is the handler for all that lies outside the API.
type Console struct {
	http.Handler
	mirror   api.Mirror
	gate     *access.Gate
	sso      *sso.Keeper
	sessions sessions
	signIns  *actions
	jobs     jobs
}

// New returns a console whose background work ends with life.
func New(life context.Context, mirror api.Mirror, gate *access.Gate, keeper *sso.Keeper) *Console {
	c := &Console{mirror: mirror, gate: gate, sso: keeper, signIns: newActions(), jobs: jobs{life: life}}
	mux := http.NewServeMux()
	for _, route := range Routes() {
		mux.Handle(route.Pattern, c.page(func(v *visit) error { return v.enter(route) }))
	}
	mux.Handle("GET /signin", c.page((*visit).signInForm))
	mux.Handle("POST /signin", c.page(func(v *visit) error { return v.once(c.signIns, (*visit).signIn) }))
	mux.Handle("GET /link/{code}", c.page((*visit).followLink))
	if keeper.Provider != nil {
		mux.Handle("POST /sso/begin", c.page((*visit).leaveForProvider))
		mux.Handle("GET "+sso.CallbackPath, c.page((*visit).returnFromProvider))
		mux.Handle("POST "+sso.LogoutPath, c.page((*visit).providerLogout))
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
	// asking says that a form is answered with a question, and has not been acted on.
	asking bool
}

func (c *Console) page(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Console: c, w: w, r: r, ctx: r.Context()}
		r.Body = http.MaxBytesReader(w, r.Body, api.MaxRequestBytes)
		err := refusal.Invalid.Wrap(r.ParseForm())
		if err == nil {
			err = serve(v)
		}
		v.problem = err
		if err != nil {
			_ = render(v, "error", http.StatusText(api.StatusOf(err)), struct{}{}) // There is nothing left to try.
		}
	})
}

// enter serves a route to a session that has its right.
func (v *visit) enter(route Route) error {
	if !v.resumeSession() {
		return v.askToSignIn()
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
		return v.once(v.session.actions, route.serve)
	}
	return route.serve(v)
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
