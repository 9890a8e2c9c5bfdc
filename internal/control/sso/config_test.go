package sso

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
)

func TestMistypedSettingsAreNamed(t *testing.T) {
	groups := func(texts ...string) func(*Config) { return func(c *Config) { c.Groups = texts } }
	for want, mistype := range map[string]func(*Config){
		"needs --sso-issuer":             func(c *Config) { *c = Config{Only: true} },
		"needs --sso-client-id":          func(c *Config) { c.ClientID = " " },
		"needs --sso-client-secret":      func(c *Config) { c.ClientSecret = "" },
		"needs --sso-console-url":        func(c *Config) { c.ConsoleURLs = nil },
		"--sso-issuer: give a URL":       func(c *Config) { c.Issuer = "provider.test" },
		"only on loopback":               func(c *Config) { c.Issuer = "http://provider.test" },
		"itself, https://provider.test,": func(c *Config) { c.Issuer += "/.well-known/openid-configuration" },
		"so give https://mirror.test;":   func(c *Config) { c.ConsoleURLs[0] += CallbackPath },
		"--sso-ca-cert: ":                func(c *Config) { c.CACert = "config.go" },
		"--sso-absence: ":                func(c *Config) { c.Absence = time.Hour },
		"nobody could sign in":           groups(),
		"write GROUP=ROLE":               groups("dbas:operator"),
		`the role "replica"`:             groups("dbas=replica"),
		`the role "dbas"`:                groups("operator=dbas"),
		"only an auditor":                groups("dbas=operator:shop"),
		`"" cannot name a source`:        groups("audit=auditor:"),
		"given a role before":            groups("a=admin", "a=monitor"),
		"seems to name several groups":   groups("dbas=operator,audit=auditor"),
	} {
		config := Config{
			Issuer: "https://provider.test", ClientID: "id", ClientSecret: "secret", Groups: []string{"a=admin"},
			ConsoleURLs: []string{"https://mirror.test"},
		}
		mistype(&config)
		if _, err := NewProvider(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSeveralGroupsGiveOneRole(t *testing.T) {
	groups, err := parseGroups([]string{
		"cn=admin,ou=it=admin", "dbas = Operator", "all=auditor", "pay=auditor:shop, bank", "hr=auditor:staff,shop",
		"noc=monitor",
	})
	if err != nil {
		t.Fatal(err)
	}
	for member, want := range map[string]string{
		"": "{none []}", "DBAS other": "{none []}", "noc": "{monitor []}", "noc pay": "{auditor [bank shop]}",
		"hr pay": "{auditor [bank shop staff]}", "pay all": "{auditor []}", "all dbas": "{operator []}",
		"pay dbas": "{operator []}", "pay cn=admin,ou=it dbas": "{admin []}",
	} {
		if got := fmt.Sprint(groups.rightsOf(groups.known(strings.Fields(member)))); got != want {
			t.Errorf("%q gives %s, want %s", member, got, want)
		}
	}
}

func TestGroupsAreFoundInEachShape(t *testing.T) {
	said := claims{
		"one": "a", "https://example.com/groups": []any{"a", 7, "b"}, "realm": map[string]any{"roles": []any{"c"}},
	}
	for claim, want := range map[string]string{
		"one": "[a] true", "https://example.com/groups": "[a b] true", "realm.roles": "[c] true", "realm": "[] false",
		"groups": "[] false",
	} {
		if groups, found := said.groups(claim); fmt.Sprint(groups, found) != want {
			t.Errorf("%s gives %v %v, want %s", claim, groups, found, want)
		}
	}
}

func TestANameIsPlainAndNoLocalUsers(t *testing.T) {
	for said, want := range map[string]string{
		"eve@example.com": "sso:eve@example.com", "../a b\n": "sso:a_b", "李": "sso:42",
		"admin.token": "sso:admin.token",
	} {
		name := nameFor(word{name: said, subject: "42"}, "", nil)
		if name != want || (access.User{Name: name, Role: access.Admin}).Check() == nil {
			t.Errorf("%q gives %q, want %q, which no local user can have", said, name, want)
		}
	}
}
