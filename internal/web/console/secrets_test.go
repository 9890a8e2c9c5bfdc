package console

import (
	"errors"
	"maps"
	"net/url"
	"strings"
	"testing"
)

func TestAFormKeepsPasswordsThatItDoesNotShow(t *testing.T) {
	var session secrets
	for _, dsn := range []string{
		"u:S3cr3t@tcp(h:1)/", " u:S3cr3t:@/S3cr3t@tcp(h:1", "mysql://u:S3cr3t@h:1", "u:S3cr3t@unix(/s)/?tls=true",
	} {
		for _, field := range serverFields {
			typed := url.Values{field: {dsn}}
			shown := session.conceal(typed)
			if strings.Contains(shown.Get(field), "S3cr3t") || typed.Get(field) != dsn {
				t.Errorf("%s is shown as %s", typed, shown)
			}
			if err := new(secrets).reveal(maps.Clone(shown)); !errors.Is(err, errNotHeld) {
				t.Errorf("another session gets %v", err)
			}
			if err := session.reveal(shown); err != nil || shown.Get(field) != dsn {
				t.Errorf("%s comes back as %s, %v", dsn, shown, err)
			}
		}
	}
	if shown := session.conceal(url.Values{"dsn": {"u@tcp(h:1)/"}}).Get("dsn"); shown != "u@tcp(h:1)/" {
		t.Errorf("one without a password is shown as %s", shown)
	}
}

func TestAnUnsentFormHasNoSecret(t *testing.T) {
	u := unsentForm("/trail/review?table=a.b", url.Values{
		"password": {"S3cr3t"}, "standby": {"u:S3cr3t@tcp(h:1)/"}, "alert": {"https://u:S3cr3t@h/a"}, "name": {"eve"},
	})
	if strings.Contains(u.Input.Encode(), "S3cr3t") || !u.LacksSecret("standby") || !u.LacksSecret("alert") ||
		u.Input.Get("name") != "eve" || u.Path != "/trail/review?table=a.b" {
		t.Errorf("got %+v", u)
	}
}
