// Package ssotest is an identity provider that needs no socket, so that a test can run on a fake clock.
package ssotest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"golang.org/x/oauth2"

	"github.com/afterimage-db/afterimage/internal/control/sso"
)

// The addresses are never looked up.
const (
	Issuer  = "https://provider.test"
	Console = "https://mirror.test"
	// TokenLife is that of its ID tokens and access tokens.
	TokenLife = 4 * time.Minute
	// TokenMark begins each of its access tokens and refresh tokens.
	TokenMark = "provider-token-"
)

// Claims are those of a token.
type Claims = map[string]any

// Behaviour is what a test can change.
type Behaviour struct {
	// People has the claims of each subject. It refuses one who is missing.
	People map[string]Claims
	// Down is the start of the paths that do not answer.
	Down string
	// Terse leaves a person's claims to userinfo, and sends no ID token with a refresh.
	Terse     bool
	NoRefresh bool
	// Override replaces claims of each ID token.
	Override Claims
}

// Provider is an http.RoundTripper. Its codes and refresh tokens are for one use.
type Provider struct {
	mu        sync.Mutex
	behaviour Behaviour
	key       *ecdsa.PrivateKey
	grants    map[string]grant
}

type grant struct {
	subject, session string
	asked            url.Values
}

// New returns one that knows nobody.
func New() *Provider {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // That reader does not fail.
	return &Provider{key: key, grants: map[string]grant{}, behaviour: Behaviour{People: map[string]Claims{}}}
}

// Config returns the settings of its client.
func (p *Provider) Config(groups ...string) sso.Config {
	return sso.Config{
		Issuer: Issuer, ClientID: "mirror", ClientSecret: "secret", ConsoleURLs: []string{Console}, Groups: groups,
		Transport: p,
	}
}

// Change alters its behaviour.
func (p *Provider) Change(change func(*Behaviour)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.behaviour)
}

// Enrol adds or changes a person.
func (p *Provider) Enrol(subject, name string, groups ...string) {
	p.Change(func(b *Behaviour) { b.People[subject] = Claims{"preferred_username": name, "groups": groups} })
}

// LogIn returns the address to which it sends back a browser that has come to login.
func (p *Provider) LogIn(login *url.URL, subject, session string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	code, asked := rand.Text(), login.Query()
	p.grants[code] = grant{subject, session, asked}
	return asked.Get("redirect_uri") + "?" + url.Values{"code": {code}, "state": {asked.Get("state")}}.Encode()
}

// LogoutToken returns one with some more claims.
func (p *Provider) LogoutToken(claims Claims) string {
	return p.sign(Claims{
		"jti": rand.Text(), "events": Claims{"http://schemas.openid.net/event/backchannel-logout": Claims{}},
	}, claims)
}

func (p *Provider) sign(layers ...Claims) string {
	all := Claims{"iss": Issuer, "aud": "mirror", "iat": time.Now().Unix(), "exp": time.Now().Add(TokenLife).Unix()}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	text, _ := json.Marshal(all) // They are texts and numbers.
	return oidctest.SignIDToken(p.key, "key", oidc.ES256, string(text))
}

// RoundTrip answers for Issuer.
func (p *Provider) RoundTrip(r *http.Request) (*http.Response, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if down := p.behaviour.Down; down != "" && strings.HasPrefix(r.URL.Path, down) {
		return nil, errors.New("connection refused")
	}
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	var answer Claims
	switch r.URL.Path {
	case "/.well-known/openid-configuration":
		answer = Claims{
			"issuer": Issuer, "authorization_endpoint": Issuer + "/auth", "token_endpoint": Issuer + "/token",
			"jwks_uri": Issuer + "/keys", "userinfo_endpoint": Issuer + "/userinfo",
			"id_token_signing_alg_values_supported": []string{oidc.ES256},
		}
	case "/token":
		if answer = p.issue(r); answer["error"] != nil {
			w.WriteHeader(400)
		}
	case "/userinfo":
		subject := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "+TokenMark)
		answer = Claims{"sub": subject}
		maps.Copy(answer, p.behaviour.People[subject])
	default:
		keys := []oidctest.PublicKey{{PublicKey: p.key.Public(), KeyID: "key", Algorithm: oidc.ES256}}
		(&oidctest.Server{PublicKeys: keys}).ServeHTTP(w, r)
		return w.Result(), nil
	}
	err := json.NewEncoder(w).Encode(answer)
	return w.Result(), err
}

func (p *Provider) issue(r *http.Request) Claims {
	if id, secret, _ := r.BasicAuth(); id != "mirror" || secret != "secret" {
		return Claims{"error": "invalid_client"}
	}
	b, code := p.behaviour, r.FormValue("code")
	g := p.grants[code+r.FormValue("refresh_token")]
	delete(p.grants, code+r.FormValue("refresh_token"))
	proven := g.asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) &&
		g.asked.Get("redirect_uri") == r.FormValue("redirect_uri")
	person, known := b.People[g.subject]
	if !known || code != "" && !proven {
		return Claims{"error": "invalid_grant"}
	}
	answer := Claims{"access_token": TokenMark + g.subject, "token_type": "Bearer", "expires_in": TokenLife.Seconds()}
	if refresh := TokenMark + rand.Text(); !b.NoRefresh {
		answer["refresh_token"], p.grants[refresh] = refresh, g
	}
	if b.Terse {
		person = nil
	}
	if !b.Terse || code != "" {
		own := Claims{"sub": g.subject, "sid": g.session, "nonce": g.asked.Get("nonce")}
		answer["id_token"] = p.sign(own, person, b.Override)
	}
	return answer
}
