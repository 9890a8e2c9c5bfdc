package console

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// No form acts twice, and no page has to see to that. render stamps each form that posts, and a form that comes again
// with the same stamp and the same input gets the first answer.

const (
	stampField = "once"
	// answerLife bounds how long an answer is kept, as it may hold a token.
	answerLife = time.Minute
)

var errOtherSession = errors.New("this form is from before you signed in or the mirror restarted, " +
	"and may have been sent then; nothing was done now")

// postingForm matches only a template's own markup, as all other < and > have been escaped.
var postingForm = regexp.MustCompile(`<form\b[^>]*\bmethod="post"[^>]*>`)

func stampForms(page []byte, stamp string) []byte {
	return postingForm.ReplaceAll(page, []byte(`$0<input type="hidden" name="`+stampField+`" value="`+stamp+`">`))
}

// actions are those that one session has taken. One that was refused is forgotten, so that it can be tried again.
type actions struct {
	// series begins each stamp of the session.
	series string

	mu     sync.Mutex
	begun  int
	byForm map[[sha256.Size]byte]*action
	// answer is that to the last action. An earlier one would no longer be true.
	answer *answer
}

type action struct {
	began time.Time
	ended chan struct{}
}

func newActions() *actions {
	return &actions{series: rand.Text(), byForm: map[[sha256.Size]byte]*action{}}
}

// stamp changes with each action and not with each page, so that a live page stays as it is.
func (a *actions) stamp() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.series + strconv.Itoa(a.begun)
}

// begin returns the action that a form asks for, and whether this is the first time.
func (a *actions) begin(form [sha256.Size]byte) (_ *action, first bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if earlier := a.byForm[form]; earlier != nil {
		return earlier, false
	}
	maps.DeleteFunc(a.byForm, func(_ [sha256.Size]byte, old *action) bool {
		return time.Since(old.began) > sessionLife
	})
	a.begun++
	a.byForm[form] = &action{began: time.Now(), ended: make(chan struct{})}
	return a.byForm[form], true
}

// end takes a nil answer for a refusal.
func (a *actions) end(form [sha256.Size]byte, ended *action, given *answer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer close(ended.ended)
	if given == nil {
		delete(a.byForm, form)
		return
	}
	a.answer = given
	time.AfterFunc(answerLife, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.answer == given {
			a.answer = nil
		}
	})
}

// outcome is for an action that has ended. The answer is nil if it is no longer kept.
func (a *actions) outcome(form [sha256.Size]byte, ended *action) (_ *answer, done bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.answer != nil && a.answer.to == ended {
		return a.answer, true
	}
	return nil, a.byForm[form] == ended
}

// answer is a response that can be sent more than once.
type answer struct {
	to     *action
	status int
	header http.Header
	body   bytes.Buffer
	// notices are for the session's next page.
	session *session
	notices *[]string
}

func (a *answer) Header() http.Header         { return a.header }
func (a *answer) WriteHeader(status int)      { a.status = status }
func (a *answer) Write(p []byte) (int, error) { return a.body.Write(p) }

func (a *answer) send(w http.ResponseWriter) {
	if a.notices != nil {
		a.session.notices.Store(a.notices)
	}
	maps.Copy(w.Header(), a.header.Clone())
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body.Bytes()) // The browser has gone, and there is no one to tell.
}

// stamp returns that for the forms of a page.
func (v *visit) stamp() string {
	if v.session == nil {
		return v.signIns.series + rand.Text()
	}
	return v.session.actions.stamp()
}

// postedForm is a request that may repeat an earlier one.
type postedForm struct{ *visit }

// once serves a POST, unless it repeats one. A request with no stamp comes from no page, and is served as it is.
func (v postedForm) once(taken *actions, serve func(*visit) error) error {
	stamp, form := v.r.PostForm.Get(stampField), sha256.Sum256([]byte(v.r.URL.Path+"?"+v.r.PostForm.Encode()))
	v.r.PostForm.Del(stampField)
	v.r.Form.Del(stampField)
	if stamp == "" {
		return serve(v.visit)
	}
	if v.session != nil && !strings.HasPrefix(stamp, taken.series) {
		return v.offerAgain(errOtherSession)
	}
	for {
		asked, first := taken.begin(form)
		if first {
			return v.act(taken, form, asked, serve)
		}
		select {
		case <-asked.ended:
		case <-v.r.Context().Done():
			return context.Cause(v.r.Context())
		}
		if given, done := taken.outcome(form, asked); given != nil {
			given.send(v.w)
			return nil
		} else if done {
			return v.offerAgain(fmt.Errorf("this was done at %s UTC, and has not been done again",
				asked.began.UTC().Format(time.TimeOnly)))
		}
	}
}

func (v postedForm) act(taken *actions, form [sha256.Size]byte, asked *action, serve func(*visit) error) error {
	var kept *answer
	defer func() { taken.end(form, asked, kept) }()
	w, given := v.w, &answer{to: asked, status: http.StatusOK, header: http.Header{}}
	v.w = given
	err := serve(v.visit)
	v.w = w
	if err != nil {
		return err
	}
	if v.session != nil {
		given.session, given.notices = v.session, v.session.notices.Load()
	}
	if v.problem == nil && !v.repeatable {
		kept = given
	}
	given.send(w)
	return nil
}

// offerAgain says why a form was not acted on, and keeps its input for one who does mean it.
func (v postedForm) offerAgain(cause error) error {
	v.problem = refusal.Conflict.Wrap(cause)
	return render(v.visit, "again", "Nothing was done", unsentForm(v.r.URL.RequestURI(), v.r.PostForm))
}
