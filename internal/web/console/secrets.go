package console

import (
	"crypto/rand"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// No page repeats a secret. A form that is shown again has an id in its place, under which the session holds it.

const (
	// secretMark begins each id.
	secretMark  = "xxxxx-"
	mostSecrets = 50
)

// serverFields are those that take a DSN.
var serverFields = []string{"standby", "dsn", "scratch", "to"}

// dsnParts are what comes before the password, the password, and the rest.
var dsnParts = regexp.MustCompile(`(?s)^(\s*(?:\w+://)?[^:]*:)(.+)(@[^@]*)$`)

var errNotHeld = refusal.Invalid.Wrap(errors.New("the password that you typed is no longer held; type it again"))

// secrets are the last that one session has typed.
type secrets struct {
	mu   sync.Mutex
	held []secret
}

type secret struct{ id, text string }

func (s *secrets) hold(text string) (id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.held, func(held secret) bool { return held.text == text }); i >= 0 {
		return s.held[i].id
	}
	id = secretMark + strings.ToLower(rand.Text()[:8])
	s.held = append(s.held[max(len(s.held)+1-mostSecrets, 0):], secret{id, text})
	return id
}

func (s *secrets) find(id string) (text string, held bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.held, func(held secret) bool { return held.id == id }); i >= 0 {
		return s.held[i].text, true
	}
	return "", false
}

// conceal returns a copy of a form whose DSNs have ids for passwords.
func (s *secrets) conceal(form url.Values) url.Values {
	form = maps.Clone(form)
	for _, name := range serverFields {
		if parts := dsnParts.FindStringSubmatch(form.Get(name)); parts != nil {
			form.Set(name, parts[1]+s.hold(parts[2])+parts[3])
		}
	}
	return form
}

// reveal is the reverse of conceal, in place.
func (s *secrets) reveal(form url.Values) error {
	for _, name := range serverFields {
		parts := dsnParts.FindStringSubmatch(form.Get(name))
		if parts == nil || !strings.HasPrefix(parts[2], secretMark) {
			continue
		}
		password, held := s.find(parts[2])
		if !held {
			return errNotHeld
		}
		form.Set(name, parts[1]+password+parts[3])
	}
	return nil
}

// withSecrets serves a form as it was first typed.
func withSecrets(serve func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		if err := v.session.secrets.reveal(v.r.PostForm); err != nil {
			return postedForm{v}.offerAgain(err)
		}
		_ = v.session.secrets.reveal(v.r.Form) // It has the same.
		return serve(v)
	}
}
