package sso

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// askEvery is the longest that the provider goes unasked, however long its tokens last.
const askEvery = 15 * time.Minute

// word is what the provider has said of someone.
type word struct {
	subject, name string
	groups        []string
	// hasGroups is false if the claim is missing altogether.
	hasGroups bool
	voucher   access.Voucher
}

// redeem takes the request with which the provider has sent a browser back.
func (p *Provider) redeem(r *http.Request, a Attempt) (word, error) {
	answer := r.URL.Query()
	switch {
	case answer.Get("state") != a.State() || cmp.Or(answer.Get("iss"), p.Issuer) != p.Issuer:
		return word{}, ErrNotBegun
	case answer.Has("error"):
		return word{}, refusal.Unauthenticated.Errorf("the provider has not signed you in: %.300q",
			cmp.Or(answer.Get("error_description"), answer.Get("error")))
	}
	ctx, d, err := p.describe(r.Context())
	if err != nil {
		return word{}, err
	}
	token, err := d.oauth.Exchange(ctx, answer.Get("code"), p.redirect(r.Host), oauth2.VerifierOption(a.verifier()))
	if err != nil {
		return word{}, p.explain(err)
	}
	id, err := p.verify(ctx, d, token)
	switch {
	case err != nil:
		return word{}, err
	case id == nil || id.Nonce != a.nonce():
		return word{}, refusal.Unauthenticated.Errorf("the provider has sent no ID token for this sign-in; try again")
	}
	return p.read(ctx, d, token, id, id.Subject)
}

// refresh asks again. Even with an error, the voucher is the one to keep, as a refresh token may be for one use.
func (p *Provider) refresh(ctx context.Context, subject string, last access.Voucher) (word, error) {
	kept := word{voucher: last}
	secret, err := p.lock.Open(nil, nil, last.Refresh, []byte(subject))
	if err != nil {
		return kept, refusal.Unauthenticated.Errorf("the mirror's client id or secret has been changed")
	}
	ctx, d, err := p.describe(ctx)
	if err != nil {
		return kept, err
	}
	token, err := d.oauth.TokenSource(ctx, &oauth2.Token{RefreshToken: string(secret)}).Token()
	if err != nil {
		return kept, p.explain(err)
	}
	kept.voucher.Refresh = p.encrypt(token, subject)
	id, err := p.verify(ctx, d, token)
	if err != nil {
		return kept, err
	}
	w, err := p.read(ctx, d, token, id, subject)
	if err != nil {
		return kept, err
	}
	w.voucher.ProviderSession = cmp.Or(last.ProviderSession, w.voucher.ProviderSession)
	return w, nil
}

func (p *Provider) encrypt(token *oauth2.Token, subject string) []byte {
	if token.RefreshToken == "" {
		return nil
	}
	return p.lock.Seal(nil, nil, []byte(token.RefreshToken), []byte(subject))
}

// verify returns nil if there is no ID token. One that fails says nothing, as the keys may only be out of reach.
func (p *Provider) verify(ctx context.Context, d *description, token *oauth2.Token) (*oidc.IDToken, error) {
	raw, _ := token.Extra("id_token").(string)
	if raw == "" {
		return nil, nil
	}
	id, err := d.verifier.Verify(ctx, raw)
	if err != nil {
		return nil, refusal.Unavailable.Errorf("the provider's ID token cannot be accepted (%.300s); "+
			"try again, or have an admin check the clocks and --sso-client-id", err.Error())
	}
	return id, nil
}

// read takes the claims from the ID token, and what that lacks from the provider's userinfo.
func (p *Provider) read(
	ctx context.Context, d *description, token *oauth2.Token, id *oidc.IDToken, subject string,
) (word, error) {
	now, until, said := time.Now().UTC(), token.Expiry, claims{}
	if id != nil {
		if err := id.Claims(&said); err != nil {
			return word{}, p.silent(err)
		}
		if subject == "" || id.Subject != subject || cmp.Or(said.text("azp"), p.ClientID) != p.ClientID {
			return word{}, errMisdirected
		}
		if until.IsZero() || id.Expiry.Before(until) {
			until = id.Expiry
		}
	}
	until = cmp.Or(until, now.Add(askEvery)).UTC()
	w := word{subject: subject, name: said.name(), voucher: access.Voucher{
		ProviderSession: said.text("sid"), Refresh: p.encrypt(token, subject),
		Until: until, Due: now.Add(min(max(until.Sub(now)*3/4, time.Second), askEvery)),
	}}
	w.groups, w.hasGroups = said.groups(p.GroupsClaim)
	if w.hasGroups && w.name != "" || id != nil && d.UserInfoEndpoint() == "" {
		return w, nil
	}
	var more claims
	info, err := d.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err == nil {
		err = info.Claims(&more)
	}
	switch {
	case err != nil && w.hasGroups: // The subject will do for a name.
		return w, nil
	case err != nil:
		return word{}, p.silent(err)
	case info.Subject != subject:
		return word{}, errMisdirected
	case !w.hasGroups:
		w.groups, w.hasGroups = more.groups(p.GroupsClaim)
	}
	w.name = cmp.Or(w.name, more.name())
	return w, nil
}

var errMisdirected = refusal.Unauthenticated.Errorf("the provider has answered for another person or client")

// ErrNotBegun refuses an answer that may have been slipped to the browser.
var ErrNotBegun = refusal.Unauthenticated.Errorf("this sign-in was not begun in this browser, has been finished, " +
	"or has taken too long; sign in again")
