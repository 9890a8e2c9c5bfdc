package console

import (
	"net/url"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
)

// unsent is a form that has not been acted on, and that its sender can send again. It has no secret.
type unsent struct {
	Path  string
	Input url.Values
}

// passwordLabels has each field for a password. No page repeats one, so it is asked for again.
var passwordLabels = map[string]string{"password": "Password", "current": "Current password", "new": "New password"}

func unsentForm(path string, input url.Values) unsent {
	u := unsent{localPath(path), new(secrets).conceal(input)}
	u.Input.Del(stampField)
	if u.Input.Get("held-password") != "" {
		u.Input.Del("held-password")
		u.Input.Set("password", "typed")
	}
	for name := range passwordLabels {
		if u.Input.Get(name) == "" {
			u.Input.Del(name)
		} else {
			u.Input.Set(name, "typed")
		}
	}
	if u.Input.Has("alert") {
		u.Input.Set("alert", concealAll(rules.SplitReceivers(u.Input["alert"])))
	}
	return u
}

// PasswordLabel is empty for any other field.
func (u unsent) PasswordLabel(name string) string { return passwordLabels[name] }

// LacksSecret reports whether a field has to be completed.
func (u unsent) LacksSecret(name string) bool {
	return (name == "alert" || slices.Contains(serverFields, name)) && strings.Contains(u.Input.Get(name), "xxxxx")
}

// Typed reports whether a field has something that a person would know again.
func (u unsent) Typed(name string) bool {
	own := []string{"shown", agreedField, "applied", "step", "held-receivers"}
	return u.Input.Get(name) != "" && !slices.Contains(own, name) && !strings.HasPrefix(name, formerMark)
}
