package access

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

const (
	// SessionLife is the longest that a sign-in lasts.
	SessionLife = 12 * time.Hour
	// ViaProvider is the evidence of a caller for whom an identity provider has vouched.
	ViaProvider = "sso"
	// pendingTimeout is how long a request waits for the provider's first word after a start.
	pendingTimeout = 5 * time.Second
)

// ErrSSOOnly refuses a password, or a link that would stand in for one.
var ErrSSOOnly = refusal.Forbidden.Errorf("this mirror has --sso-only, so its own users have no password and no " +
	"link to the console; use single sign-on, or `afterimage console` with admin.token")

// Identity says who a user is to an identity provider. Only Issuer and Subject tell one from another.
type Identity struct {
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	// Groups are those of theirs that give a role.
	Groups []string `json:"groups"`
	// Seen is when they last signed in, to within a day.
	Seen time.Time `json:"seen"`
}

// Voucher is a provider's word for one sign-in.
type Voucher struct {
	// ProviderSession is the id by which the provider's logout names it.
	ProviderSession string `json:"provider_session,omitempty"`
	// Until is when the word runs out, and Due when it is to be asked for again.
	Until time.Time `json:"until"`
	Due   time.Time `json:"due"`
	// Refresh is the provider's refresh token, encrypted with a key that is not in the data folder.
	Refresh []byte `json:"refresh,omitempty"`
	// Pending says that the provider has not been asked since the mirror started, and is about to be.
	Pending bool `json:"-"`
}

// Vouched reports whether a provider's word for it is in force.
func (s Session) Vouched() bool { return time.Now().Before(s.Voucher.Until) }

// SignIns are those through an identity provider. A console session or a token that comes of one ends with it.
// Each is a Session of the log that has a Voucher, and an id in the place of a cookie's hash.
type SignIns struct {
	open watch.Value[map[string]Session]
	// writing keeps the log's entries in the order of the changes.
	writing sync.Mutex
}

// Watch returns them by id, with a channel that is closed at their next change.
func (s *SignIns) Watch() (map[string]Session, <-chan struct{}) { return s.open.Watch() }

// Get returns one, unless it has ended.
func (s *SignIns) Get(id string) (Session, bool) {
	found, open := s.open.Get()[id]
	return found, open
}

func (s *SignIns) change(change func(map[string]Session)) {
	s.open.Update(func(open *map[string]Session) {
		next := map[string]Session{}
		maps.Copy(next, *open)
		change(next)
		*open = next
	})
}

func (l *Log) signIns() []Session {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(l.open)), func(s Session) bool {
		return s.Voucher.Until.IsZero() || !time.Now().Before(s.Expires)
	})
}

// RecallSignIns takes up those from before the restart that are still welcome.
func (g *Gate) RecallSignIns(welcome func(Session) bool) {
	earlier := slices.DeleteFunc(g.Log.signIns(), func(s Session) bool { return !welcome(s) })
	g.SignIns.change(func(open map[string]Session) {
		for _, s := range earlier {
			s.Voucher.Pending = !time.Now().Before(s.Voucher.Due)
			open[s.Hash] = s
		}
	})
}

// Admit begins a sign-in, on the record.
func (g *Gate) Admit(r *http.Request, user User, voucher Voucher, note string) (Caller, error) {
	s := Session{Hash: rand.Text(), User: user.Name, Expires: time.Now().UTC().Add(SessionLife)}
	if len(voucher.Refresh) == 0 && voucher.Until.Before(s.Expires) {
		s.Expires = voucher.Until
	}
	caller := Caller{User: user, Via: ViaProvider, Address: g.addressOf(r), credential: s.Hash}
	if err := g.Log.Add(caller, "", note); err != nil {
		return Caller{}, err
	}
	g.SignIns.change(func(open map[string]Session) { open[s.Hash] = s.with(voucher) })
	_ = g.storeSignIn(s.Hash) // If that fails, it only ends with the next restart.
	return caller, nil
}

func (s Session) with(voucher Voucher) Session {
	if s.Voucher = voucher; voucher.Until.After(s.Expires) {
		s.Voucher.Until = s.Expires
	}
	return s
}

// Revouch gives a sign-in the provider's latest word, unless it has ended.
func (g *Gate) Revouch(id string, voucher Voucher) error {
	differs := false
	g.SignIns.change(func(open map[string]Session) {
		if s, found := open[id]; found {
			open[id] = s.with(voucher)
			differs = !voucher.Until.Equal(s.Voucher.Until) || !slices.Equal(voucher.Refresh, s.Voucher.Refresh)
		}
	})
	if !differs {
		return nil
	}
	return g.storeSignIn(id)
}

// EndSignIns ends some at once, and returns when no restart can bring them back. A cause goes on the record.
func (g *Gate) EndSignIns(chosen func(Session) bool, cause string) (err error) {
	if !slices.ContainsFunc(slices.Collect(maps.Values(g.SignIns.open.Get())), chosen) {
		return nil
	}
	var ended []Session
	g.SignIns.change(func(open map[string]Session) {
		for id, s := range open {
			if chosen(s) {
				ended = append(ended, s)
				delete(open, id)
			}
		}
	})
	for _, s := range ended {
		err = errors.Join(err, g.storeSignIn(s.Hash))
		if cause != "" {
			caller := Caller{User: User{Name: s.User}, Via: ViaProvider}
			err = errors.Join(err, g.Log.Add(caller, "", "a session of "+s.User+" has ended, as "+cause))
		}
	}
	return err
}

// StoreEnds writes the ends that the log lacks, as it could not be written to, or RecallSignIns has left them out.
func (g *Gate) StoreEnds() (err error) {
	for _, s := range g.Log.signIns() {
		if _, open := g.SignIns.Get(s.Hash); !open {
			err = errors.Join(err, g.storeSignIn(s.Hash))
		}
	}
	return err
}

func (g *Gate) storeSignIn(id string) error {
	g.SignIns.writing.Lock()
	defer g.SignIns.writing.Unlock()
	s, _ := g.SignIns.Get(id)
	s.Hash = id
	return g.Log.addSession(s)
}

// SignIn returns the id of the one on which the caller's proof rests. It is empty for the mirror's own users.
func (c Caller) SignIn() string {
	if c.Via == ViaProvider {
		return c.credential
	}
	if i := slices.IndexFunc(c.Tokens, func(t Token) bool { return t.ID == c.credential }); i >= 0 {
		return c.Tokens[i].SignIn
	}
	return ""
}

// vouchedFor is for a provider's user. A follower has no sign-ins: it goes by the tokens, which its leader revokes.
func (g *Gate) vouchedFor(c Caller) bool {
	if g.Log.follows() {
		return c.Via != ViaProvider && c.SignIn() != ""
	}
	s, open := g.SignIns.Get(c.SignIn())
	return open && s.User == c.Name && s.Vouched() && c.Role != None
}

// awaitProvider keeps a word that has run out while the mirror was away from turning a caller away.
func (g *Gate) awaitProvider(ctx context.Context, c Caller) {
	if c.Identity == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pendingTimeout)
	defer cancel()
	_, _ = g.SignIns.open.Wait(ctx, func(open map[string]Session) bool { // The caller is checked in any case.
		return open[c.SignIn()].Vouched() || !open[c.SignIn()].Voucher.Pending
	})
}

// ProviderPrefix begins the name of each user of a provider. That of no other user can.
const ProviderPrefix = "sso:"

// shutOut reports whether --sso-only keeps a caller from the console.
func (g *Gate) shutOut(c Caller) bool {
	return g.SSOOnly && c.Name != BuiltIn && !strings.HasPrefix(c.Name, ProviderPrefix)
}
