// Package sso signs people in through an OpenID Connect provider, and keeps asking it whether they may stay.
//
// Invariant: a provider's user is one pair of issuer and subject, has only what their groups give, and can do nothing
// while the provider's word for them has run out. Nothing that the mirror needs for its start waits for the provider.
package sso

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// The paths of the console that the provider must be told.
const (
	CallbackPath = "/sso/callback"
	LogoutPath   = "/sso/logout"
)

// DefaultAbsence is that of a Config which names none.
const DefaultAbsence = 30 * 24 * time.Hour

// Config has the settings, each as it is typed after --sso-. Without an Issuer, there is no single sign-on.
type Config struct {
	Issuer, ClientID, ClientSecret string
	// ConsoleURLs are the addresses at which browsers reach the console.
	ConsoleURLs []string
	// Groups are like GROUP=ROLE, or GROUP=auditor:SOURCE,SOURCE.
	Groups []string
	// GroupsClaim defaults to groups.
	GroupsClaim string
	// Scopes are asked for beside openid. They default to those of the usual ones that the provider has.
	Scopes []string
	// CACert is a PEM file of the authorities to trust for the provider.
	CACert string
	// Absence is how long a user keeps their role without signing in.
	Absence time.Duration
	// Only turns the passwords of the mirror's own users off.
	Only bool
	// Transport, if it is set, carries the requests to the provider.
	Transport http.RoundTripper
}

// check tidies what can be meant in only one way, and refuses the rest.
func (c *Config) check() error {
	c.Issuer, c.ClientID = strings.TrimSpace(c.Issuer), strings.TrimSpace(c.ClientID)
	c.GroupsClaim, c.Absence = cmp.Or(strings.TrimSpace(c.GroupsClaim), "groups"), cmp.Or(c.Absence, DefaultAbsence)
	c.Scopes = strings.Fields(strings.ReplaceAll(strings.Join(c.Scopes, " "), ",", " "))
	switch {
	case c.Issuer == "":
		return errors.New("single sign-on needs --sso-issuer, the URL of the provider; " +
			"give it, or leave out the other --sso settings")
	case c.ClientID == "":
		return errors.New("single sign-on needs --sso-client-id, under which the provider knows the mirror")
	case c.ClientSecret == "":
		return errors.New("single sign-on needs --sso-client-secret-file or --sso-client-secret; " +
			"register the mirror at the provider as a confidential client")
	case len(c.ConsoleURLs) == 0:
		return errors.New("single sign-on needs --sso-console-url, the address at which browsers reach the console, " +
			"such as https://mirror.example.com:7080")
	case len(c.Groups) == 0:
		return errors.New("without an --sso-group nobody could sign in; give one such as dbas=operator")
	case c.Absence < 2*seenEvery:
		return errors.New("--sso-absence: give 2d or more")
	}
	if _, err := parseURL("--sso-issuer", c.Issuer); err != nil {
		return err
	}
	if issuer, _, found := strings.Cut(c.Issuer, "/.well-known/"); found {
		return fmt.Errorf("--sso-issuer: give the issuer itself, %s, and not the address of its description", issuer)
	}
	c.ConsoleURLs = slices.Clone(c.ConsoleURLs)
	for i, text := range c.ConsoleURLs {
		address, err := parseURL("--sso-console-url", strings.TrimSpace(text))
		if err != nil {
			return err
		}
		if c.ConsoleURLs[i] = address.Scheme + "://" + address.Host; strings.Trim(address.Path, "/") != "" {
			return fmt.Errorf("--sso-console-url: the console has no path, so give %s; the mirror adds %s",
				c.ConsoleURLs[i], CallbackPath)
		}
	}
	return nil
}

func (c *Config) isEmpty() bool {
	return c.Issuer+c.ClientID+c.ClientSecret+c.CACert == "" && !c.Only &&
		len(c.ConsoleURLs)+len(c.Groups)+len(c.Scopes) == 0
}

// parseURL refuses an address to which a code or a secret would travel in clear.
func parseURL(what, text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.User != nil || address.RawQuery+address.Fragment != "" ||
		address.Scheme != "https" && address.Scheme != "http" {
		return nil, fmt.Errorf("%s: give a URL such as https://host.example.com, with no login, ? or #", what)
	}
	if isPlain(address) {
		return nil, fmt.Errorf("%s: %s is plain HTTP, which is allowed only on loopback; use https", what, text)
	}
	return address, nil
}

func isPlain(address *url.URL) bool {
	return address.Scheme != "https" && address.Hostname() != "localhost" &&
		!net.ParseIP(address.Hostname()).IsLoopback()
}

// ConsoleURL returns the one that has the Host of a request, or else the first.
func (c *Config) ConsoleURL(host string) (address string, matches bool) {
	for _, address := range c.ConsoleURLs {
		scheme, own, _ := strings.Cut(address, "://")
		usual := map[string]string{"http": ":80", "https": ":443"}[scheme]
		if strings.EqualFold(strings.TrimSuffix(own, usual), strings.TrimSuffix(host, usual)) {
			return address, true
		}
	}
	return c.ConsoleURLs[0], false
}
