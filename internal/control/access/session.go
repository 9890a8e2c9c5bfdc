package access

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Session is what the log keeps of one in the console, so that it outlasts a restart and a change of leader.
// It holds no secret in clear. A later one with the same Hash, and no more than that, ends it.
type Session struct {
	// Hash is that of the cookie, and Proof that of the caller's credential.
	Hash            string    `json:"hash"`
	Proof           []byte    `json:"proof,omitempty"`
	User            string    `json:"user,omitempty"`
	Via             string    `json:"via,omitempty"`
	PasswordChanges int       `json:"password_changes,omitempty"`
	Expires         time.Time `json:"expires,omitzero"`
	// Voucher makes it one of the SignIns.
	Voucher Voucher `json:"voucher,omitzero"`
}

func sessionHash(cookie string) string { return hex.EncodeToString(digest(cookie)) }

// sessions are those that are open, by their hash.
type sessions map[string]Session

// carryOver forgets those that have expired, and returns the rest as entries.
func (s sessions) carryOver() (entries []Entry) {
	now := time.Now().UTC()
	maps.DeleteFunc(s, func(_ string, session Session) bool { return !now.Before(session.Expires) })
	for _, session := range s {
		entries = append(entries, Entry{Time: now, Session: &session})
	}
	return entries
}

func (s sessions) take(e Entry) error {
	if e.Session != nil && time.Now().Before(e.Session.Expires) {
		s[e.Session.Hash] = *e.Session
	} else if e.Session != nil {
		delete(s, e.Session.Hash)
	}
	return nil
}

// KeepSession returns once a new session is durable.
func (g *Gate) KeepSession(cookie string, c Caller, expires time.Time) error {
	return g.Log.addSession(Session{
		Hash: sessionHash(cookie), Proof: digest(c.credential), User: c.Name, Via: c.Via,
		PasswordChanges: c.PasswordChanges, Expires: expires.UTC(),
	})
}

// EndSession returns once no restart can bring a session back.
func (g *Gate) EndSession(cookie string, c Caller) error {
	if c.Via == ViaProvider {
		return g.EndSignIns(func(s Session) bool { return s.Hash == c.credential }, "")
	}
	return g.Log.addSession(Session{Hash: sessionHash(cookie)})
}

func (l *Log) addSession(s Session) error {
	if err := l.Keep(Entry{Time: time.Now().UTC(), Session: &s}); err != nil {
		return fmt.Errorf("the session cannot be put on the record: %w", err)
	}
	return nil
}

// RecallSession hands over, once, a session from before the restart. Its caller is yet to be renewed.
func (g *Gate) RecallSession(cookie string) (_ Caller, expires time.Time, found bool) {
	g.Log.mu.Lock()
	s, found := g.Log.earlier[sessionHash(cookie)]
	delete(g.Log.earlier, s.Hash)
	g.Log.mu.Unlock()
	users, _ := g.Users()
	caller := Caller{User: users[s.User], Via: s.Via}
	credentials := []string{caller.PasswordHash}
	for _, token := range caller.Tokens {
		credentials = append(credentials, token.ID)
	}
	if s.Via == ViaProvider {
		credentials = slices.Collect(maps.Keys(g.SignIns.open.Get()))
	}
	if s.User == BuiltIn {
		caller.User, credentials = builtIn, []string{string(digest(g.AdminToken.Get()))}
	}
	for _, credential := range credentials {
		if found && credential != "" && bytes.Equal(digest(credential), s.Proof) {
			caller.credential, caller.PasswordChanges = credential, s.PasswordChanges
			return caller, s.Expires, true
		}
	}
	return Caller{}, time.Time{}, false
}
