package receiver

import (
	"regexp"
	"slices"
	"strings"
)

const placeholder = "xxxxx"

var placeholders = regexp.MustCompile(`(^|[/:=?#&])` + placeholder + `(-\w+)?($|[/:@?#&])`)

// HasPlaceholder reports whether a URL is one that Conceal has made, or an edit of one.
func HasPlaceholder(text string) bool { return placeholders.MatchString(text) }

// Conceal returns a URL with a placeholder for each secret. A tag tells it from others that would look the same.
func Conceal(text, tag string) string {
	hidden := placeholder
	if tag != "" {
		hidden += "-" + tag
	}
	a, err := Parse(text)
	if err != nil {
		return hidden
	}
	shown := a.Name()
	if a.URL.User != nil { // Some services take their key as the user's name.
		shown = strings.Replace(shown, "://", "://"+hidden+":"+hidden+"@", 1)
	}
	if a.Kind == Webhook || a.Kind == Syslog {
		shown += concealPath(a.URL.Path, hidden)
	}
	options := a.concealOptions(hidden)
	if a.Kind != Webhook {
		return shown + prefixed("?", options)
	}
	if a.URL.RawQuery != "" {
		shown += "?" + hidden
	}
	return shown + prefixed("#", options)
}

func concealPath(path, hidden string) string {
	if len(path) > 1 {
		return "/" + hidden
	}
	return path
}

func prefixed(sign, text string) string {
	if text == "" {
		return ""
	}
	return sign + text
}

func (a Address) concealOptions(hidden string) string {
	options := strings.FieldsFunc(a.rawOptions(), func(r rune) bool { return r == '&' })
	for i, option := range options {
		if name, _, _ := strings.Cut(option, "="); !slices.Contains(optionNames[a.Kind], name) {
			options[i] = hidden
		} else if name == "token" {
			options[i] = "token=" + hidden
		}
	}
	return strings.Join(options, "&")
}

// Scrub takes the secrets out of a message that may quote a server, which may quote what it was sent.
func (a Address) Scrub(message string) string {
	const shortest = 4 // Less would be found in any text.
	password, _ := a.URL.User.Password()
	secrets := []string{password, a.Options.Get("token")}
	if a.Kind == Webhook {
		secrets = append(secrets, a.URL.EscapedPath(), a.URL.Path, a.URL.RawQuery, a.URL.User.Username())
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if len(secret) >= shortest {
			message = strings.ReplaceAll(message, secret, placeholder)
		}
	}
	return message
}
