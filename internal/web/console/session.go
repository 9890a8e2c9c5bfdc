package console

import (
	"context"
	"crypto/rand"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
)

const sessionLife = access.SessionLife

type session struct {
	id     string
	caller access.Caller
	// life ends with the session, and so do the requests that it has open.
	life    context.Context
	end     context.CancelFunc
	actions *actions
	// notices are for the next page.
	notices atomic.Pointer[[]string]
	secrets secrets
}

// sessions are those in use. The gate keeps enough of each for it to outlast a restart.
type sessions struct {
	mu   sync.Mutex
	byID map[string]*session
}

func (s *sessions) begin(gate *access.Gate, caller access.Caller, taken *actions) *session {
	id, expires := rand.Text(), time.Now().Add(sessionLife)
	_ = gate.KeepSession(id, caller, expires) // If that fails, it only ends with the next restart.
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.add(&session{id: id, caller: caller, actions: taken}, expires)
}

func (s *sessions) add(added *session, expires time.Time) *session {
	if s.byID == nil {
		s.byID = map[string]*session{}
	}
	maps.DeleteFunc(s.byID, func(_ string, old *session) bool { return old.life.Err() != nil })
	added.life, added.end = context.WithDeadline(context.Background(), expires)
	s.byID[added.id] = added
	return added
}

func (s *sessions) find(gate *access.Gate, id string) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.byID[id]
	if found == nil {
		if caller, expires, open := gate.RecallSession(id); open {
			found = s.add(&session{id: id, caller: caller, actions: newActions()}, expires)
		}
	}
	if found == nil || found.life.Err() != nil {
		return nil
	}
	return found
}

// browser ties a request to its session, by a cookie.
type browser struct{ *visit }

// cookieName holds the port, as a browser would mix up the cookies of two mirrors on one host.
func (v browser) cookieName() string {
	_, port, _ := net.SplitHostPort(v.r.Host)
	return "afterimage_session" + port
}

func (v browser) setCookie(value string, life time.Duration) {
	http.SetCookie(v.w, v.cookie(v.cookieName(), "/", value, life))
}

func (v browser) cookie(name, path, value string, life time.Duration) *http.Cookie {
	return &http.Cookie{
		Name: name, Value: value, Path: path, MaxAge: int(life.Seconds()), HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
		Secure:   v.r.TLS != nil || v.gate.BehindProxy && v.r.Header.Get("X-Forwarded-Proto") != "http",
	}
}

// sessionOfCookie returns nil if the browser has none.
func (v browser) sessionOfCookie() *session {
	cookie, err := v.r.Cookie(v.cookieName())
	if err != nil {
		return nil
	}
	return v.sessions.find(v.gate, cookie.Value)
}

// replaceSession gives the browser a new one, and ends the one that it had.
func (v browser) replaceSession(caller access.Caller, taken *actions) *session {
	if replaced := v.sessionOfCookie(); replaced != nil {
		replaced.end()
	}
	begun := v.sessions.begin(v.gate, caller, taken)
	v.setCookie(begun.id, sessionLife)
	return begun
}

// endSession is for one whose password or token still holds, so that a restart could bring it back.
func (v browser) endSession(s *session) error {
	s.end()
	return v.gate.EndSession(s.id, s.caller)
}

func (v browser) resumeSession() bool {
	if found := v.sessionOfCookie(); found != nil {
		if caller, holds := v.gate.Renew(v.r, found.caller); holds {
			v.session, v.caller = found, caller
		}
	}
	return v.session != nil
}

// endedSession reports whether the cookie is of one that no longer holds, and returns what that had yet to show.
func (v browser) endedSession() (notices []string, ended bool) {
	if _, err := v.r.Cookie(v.cookieName()); err != nil {
		return nil, false
	}
	found := v.sessionOfCookie()
	if found == nil {
		return nil, true
	}
	if _, holds := v.gate.Renew(v.r, found.caller); holds {
		return nil, false
	}
	if waiting := found.notices.Swap(nil); waiting != nil {
		notices = *waiting
	}
	return notices, true
}

// staySignedIn is for a new password, which has ended all of the user's sessions, and which this browser knows.
func (v browser) staySignedIn(password string) {
	if caller, err := v.gate.SignIn(v.r, v.caller.Name, password); err == nil { // Or the sign-in page says why.
		v.session = v.replaceSession(caller, v.session.actions)
	}
}
