package sso

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/afterimage-db/afterimage/internal/base/userfile"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// callTimeout bounds each request to the provider.
const callTimeout = 10 * time.Second

var usualScopes = []string{"profile", "email", "groups", oidc.ScopeOfflineAccess}

// Provider is an identity provider, as the settings describe it. Its errors are of the kind Unauthenticated where it
// has said no, and Unavailable where it has said nothing.
type Provider struct {
	Config
	groups groupMap
	client *http.Client
	// lock encrypts the refresh tokens. Its key comes from the client's secret, which every node has and none stores.
	lock      cipher.AEAD
	described atomic.Pointer[description]
}

// NewProvider checks the settings, and calls nobody. It returns nil if there are none.
func NewProvider(config Config) (_ *Provider, err error) {
	if config.isEmpty() {
		return nil, nil
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	p := &Provider{Config: config}
	if p.groups, err = parseGroups(config.Groups); err != nil {
		return nil, err
	}
	if p.client, err = newClient(config); err != nil {
		return nil, fmt.Errorf("--sso-ca-cert: %w", err)
	}
	key, err := hkdf.Key(sha256.New, []byte(config.ClientSecret), []byte(config.Issuer+" "+config.ClientID),
		"afterimage refresh tokens", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	p.lock, err = cipher.NewGCMWithRandomNonce(block)
	return p, err
}

func newClient(config Config) (*http.Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute}
	if config.CACert != "" {
		certificates, err := userfile.Read(config.CACert, userfile.Document)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", config.CACert)
		}
	}
	return &http.Client{
		Transport: encrypted{cmp.Or[http.RoundTripper](config.Transport, transport)}, Timeout: callTimeout,
	}, nil
}

// encrypted refuses plain HTTP, to which the provider's description or a redirect might lead.
type encrypted struct{ http.RoundTripper }

func (e encrypted) RoundTrip(r *http.Request) (*http.Response, error) {
	if isPlain(r.URL) {
		return nil, errors.New("plain HTTP is allowed only on loopback; have the provider name https addresses")
	}
	return e.RoundTripper.RoundTrip(r)
}

// description is what the provider says of itself.
type description struct {
	*oidc.Provider
	verifier *oidc.IDTokenVerifier
	oauth    oauth2.Config
}

// describe asks until it has had an answer. The context that it returns is for further calls.
func (p *Provider) describe(ctx context.Context) (context.Context, *description, error) {
	ctx = oidc.ClientContext(ctx, p.client)
	if known := p.described.Load(); known != nil {
		return ctx, known, nil
	}
	var offers struct {
		Scopes []string `json:"scopes_supported"`
		Logins []string `json:"token_endpoint_auth_methods_supported"`
	}
	found, err := oidc.NewProvider(ctx, p.Issuer)
	if err == nil {
		err = found.Claims(&offers)
	}
	if other, differs := errors.AsType[*oidc.IssuerMismatchError](err); differs {
		return ctx, nil, refusal.Unavailable.Errorf("the provider at %s calls itself %q; "+
			"if that is the one that is meant, give exactly that as --sso-issuer", p.Issuer, other.Discovered)
	} else if err != nil {
		return ctx, nil, p.silent(err)
	}
	scopes := p.Scopes
	if len(scopes) == 0 {
		scopes = slices.DeleteFunc(slices.Clone(usualScopes), func(s string) bool {
			return !slices.Contains(offers.Scopes, s)
		})
	}
	d := &description{found, found.Verifier(&oidc.Config{ClientID: p.ClientID}), oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: found.Endpoint(),
		Scopes: slices.Compact(slices.Sorted(slices.Values(append([]string{oidc.ScopeOpenID}, scopes...)))),
	}}
	// Left to find out, the library would send a refused code or refresh token twice.
	d.oauth.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	if slices.Contains(offers.Logins, "client_secret_post") && !slices.Contains(offers.Logins, "client_secret_basic") {
		d.oauth.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	p.described.Store(d)
	return ctx, d, nil
}

func (p *Provider) silent(cause error) error {
	return refusal.Unavailable.Errorf("the provider %s gives no usable answer (%.300s); try again, or have an admin "+
		"check --sso-issuer and --sso-ca-cert", p.Issuer, cause.Error())
}

// explain words an error of the token endpoint, without its body.
func (p *Provider) explain(err error) error {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !answered:
		return p.silent(err)
	case answer.ErrorCode == "invalid_client":
		return refusal.Unauthenticated.Errorf("the provider does not accept the mirror as its client; " +
			"have an admin check --sso-client-id and --sso-client-secret")
	case slices.Contains([]string{"", "server_error", "temporarily_unavailable"}, answer.ErrorCode) ||
		answer.Response.StatusCode >= 429: // From "too many requests" on, it is the provider's own trouble.
		return p.silent(errors.New(answer.Response.Status))
	}
	return refusal.Unauthenticated.Errorf("the provider has refused, with %.60q", answer.ErrorCode)
}

func (p *Provider) redirect(host string) oauth2.AuthCodeOption {
	console, _ := p.ConsoleURL(host)
	return oauth2.SetAuthURLParam("redirect_uri", console+CallbackPath)
}

// LoginURL returns where a browser that has come to some Host is to be sent.
func (p *Provider) LoginURL(ctx context.Context, host string, a Attempt) (string, error) {
	_, d, err := p.describe(ctx)
	if err != nil {
		return "", err
	}
	return d.oauth.AuthCodeURL(a.State(), p.redirect(host), oidc.Nonce(a.nonce()),
		oauth2.S256ChallengeOption(a.verifier())), nil
}
