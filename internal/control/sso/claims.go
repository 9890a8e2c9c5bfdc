package sso

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control/access"
)

// claims are those of an ID token, or of the provider's userinfo.
type claims map[string]any

func (c claims) text(name string) string {
	text, _ := c[name].(string)
	return text
}

// groups takes a claim by its name, or else by a path such as realm_access.roles.
func (c claims) groups(claim string) (groups []string, found bool) {
	switch value := c[claim].(type) {
	case string:
		return []string{value}, true
	case []any:
		for _, item := range value {
			if name, isText := item.(string); isText {
				groups = append(groups, name)
			}
		}
		return groups, true
	}
	outer, rest, _ := strings.Cut(claim, ".")
	if inner, nested := c[outer].(map[string]any); nested {
		return claims(inner).groups(rest)
	}
	return nil, false
}

func (c claims) name() string { return cmp.Or(c.text("preferred_username"), c.text("email")) }

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_.@-]+`)

// nameFor returns the name of a new user. A provider may give two people the same, so the second gets an ending.
func nameFor(w word, issuer string, users map[string]access.User) string {
	const longest = 64
	tidy := func(text string) string { return strings.Trim(unfitForName.ReplaceAllString(text, "_"), "_.@-") }
	plain := cmp.Or(tidy(w.name), tidy(w.subject), "user")
	plain = access.ProviderPrefix + plain[:min(len(plain), longest)]
	taken := map[string]bool{}
	for name := range users {
		taken[strings.ToLower(name)] = true
	}
	name, sum := plain, sha256.Sum256([]byte(issuer+" "+w.subject))
	for ; taken[strings.ToLower(name)]; sum = sha256.Sum256(sum[:]) {
		name = plain + "-" + hex.EncodeToString(sum[:3])
	}
	return name
}
