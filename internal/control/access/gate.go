package access

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/watch"
)

// LinkLife is how long a sign-in link waits for its one use.
const LinkLife = 10 * time.Minute

// Reasons for which a caller is turned away.
var (
	ErrPassword  = errors.New("the name or the password is wrong")
	ErrThrottled = errors.New("there have been too many wrong passwords")
	ErrLink      = errors.New("this link has been used, or has expired or been revoked; " +
		"get another with `afterimage console`")
	ErrRevoked = errors.New("the caller's token, password or role has been changed; sign in again")
)

// Gate lets callers in.
type Gate struct {
	// Users returns them by name, with a channel that is closed when they may have changed.
	Users func() (map[string]User, <-chan struct{})
	// AdminToken is the content of the file BuiltIn. A change of it must be followed by one of Users.
	AdminToken watch.Value[string]
	// BehindProxy takes a caller's address from X-Forwarded-For.
	BehindProxy bool
	// SSOOnly keeps the mirror's own users out of the console, apart from admin.token. Their tokens hold.
	SSOOnly bool
	Log     *Log
	SignIns SignIns

	throttle throttle
	// hashing leaves the other cores to the pipelines, however many try to sign in.
	hashing sync.Mutex
	linking sync.Mutex
	links   map[string]link
}

type link struct {
	caller  Caller
	expires time.Time
}

var builtIn = User{Name: BuiltIn, Role: Admin}

func (g *Gate) addressOf(r *http.Request) string { return AddressOf(r, g.BehindProxy) }

// AddressOf returns the host that a request comes from.
func AddressOf(r *http.Request, behindProxy bool) string {
	// The last is the one that our own proxy has added.
	if hops := strings.Join(r.Header.Values("X-Forwarded-For"), ","); behindProxy {
		if ip := net.ParseIP(strings.TrimSpace(hops[strings.LastIndexByte(hops, ',')+1:])); ip != nil {
			return ip.String()
		}
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}

// Bearer returns the holder of a request's API token.
func (g *Gate) Bearer(r *http.Request) (Caller, bool) {
	secret, given := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	caller, hash := Caller{Via: "token", Address: g.addressOf(r)}, digest(secret)
	if subtle.ConstantTimeCompare(hash, digest(g.AdminToken.Get())) == 1 {
		caller.User, caller.credential = builtIn, string(hash)
	}
	users, _ := g.Users()
	for _, user := range users {
		for _, token := range user.Tokens {
			if subtle.ConstantTimeCompare(hash, token.Hash) == 1 && user.Role != Replica {
				caller.User, caller.credential = user, token.ID
			}
		}
	}
	g.awaitProvider(r.Context(), caller)
	return caller, given && caller.Name != "" && (caller.Identity == nil || g.vouchedFor(caller))
}

// SignIn checks a password, on the record.
func (g *Gate) SignIn(r *http.Request, name, password string) (Caller, error) {
	if g.SSOOnly {
		return Caller{}, ErrSSOOnly
	}
	users, _ := g.Users()
	caller := Caller{User: users[name], Via: "password", Address: g.addressOf(r), credential: users[name].PasswordHash}
	if err := g.CheckPassword(caller, name, password); err != nil {
		return Caller{}, err
	}
	return caller, g.Log.Add(caller, "", "signed in to the console")
}

// CheckPassword is throttled, and records a failure.
func (g *Gate) CheckPassword(caller Caller, name, password string) error {
	return g.attempt(caller, name, func() bool {
		g.hashing.Lock()
		defer g.hashing.Unlock()
		return isPassword(caller.PasswordHash, password)
	})
}

func (g *Gate) attempt(caller Caller, name string, isRight func() bool) error {
	key := string(digest(name)) // A name may be of any length.
	if wait := g.throttle.take(key, caller.Address, time.Now()); wait > 0 {
		return fmt.Errorf("%w; try again in %s", ErrThrottled, max(wait.Round(time.Second), time.Second))
	}
	if isRight() {
		g.throttle.giveBack(key, caller.Address)
		return nil
	}
	note := "a wrong password was given for " + caller.Name
	if caller.Name == "" { // People type passwords there.
		note = "a name that is no user's was given to sign in"
	}
	if caller.Via == viaReplication {
		note += ", as a replica"
	}
	return errors.Join(ErrPassword, g.Log.Add(Caller{Via: "unknown", Address: caller.Address}, "", note))
}

// NewLink returns a code that signs a caller in once.
func (g *Gate) NewLink(caller Caller) (string, error) {
	if g.shutOut(caller) {
		return "", ErrSSOOnly
	}
	g.linking.Lock()
	defer g.linking.Unlock()
	if g.links == nil {
		g.links = map[string]link{}
	}
	maps.DeleteFunc(g.links, func(_ string, l link) bool { return time.Now().After(l.expires) })
	code := rand.Text()
	caller.Via = "link"
	g.links[code] = link{caller, time.Now().Add(LinkLife)}
	return code, nil
}

// Redeem uses up the code of a link, on the record.
func (g *Gate) Redeem(r *http.Request, code string) (Caller, error) {
	g.linking.Lock()
	l := g.links[code]
	delete(g.links, code)
	g.linking.Unlock()
	caller, holds := g.Renew(r, l.caller)
	if !holds || time.Now().After(l.expires) {
		return Caller{}, ErrLink
	}
	return caller, g.Log.Add(caller, "", "signed in to the console")
}

// Renew returns a caller as of a later request, unless the user, or the token or password that proved it, has gone.
// A new password also ends what a link has begun.
func (g *Gate) Renew(r *http.Request, caller Caller) (Caller, bool) {
	g.awaitProvider(r.Context(), caller)
	users, _ := g.Users()
	caller.Address = g.addressOf(r)
	return g.find(caller, users)
}

func (g *Gate) find(c Caller, users map[string]User) (Caller, bool) {
	if c.Name == BuiltIn {
		return c, c.credential == string(digest(g.AdminToken.Get()))
	}
	if c.Via == "link" && c.PasswordChanges != users[c.Name].PasswordChanges {
		return Caller{}, false
	}
	c.User = users[c.Name]
	if c.Identity != nil {
		return c, g.vouchedFor(c)
	}
	if (c.Via == "link" || c.Via == "password") && g.shutOut(c) {
		return Caller{}, false
	}
	return c, c.Name != "" && (c.credential == c.PasswordHash || slices.ContainsFunc(c.Tokens, func(t Token) bool {
		return t.ID == c.credential
	}))
}

// Holds reports whether a caller still has the proof, the role and the sources with which they came in.
func (g *Gate) Holds(caller Caller) bool {
	users, _ := g.Users()
	now, holds := g.find(caller, users)
	return holds && now.Role == caller.Role && slices.Equal(now.Sources, caller.Sources)
}
