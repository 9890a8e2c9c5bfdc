package web

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/web/console"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
)

func TestNobodyLosesTheirWayInUnwarned(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	ann := e2e.AddUser(t, m, "ann", "admin")
	r := &reader{WebClient: e2e.ConsoleOf(t, ann)}
	label := strings.Repeat("鍵", 100)
	e2e.WantReply(t, "a label of 100 characters", r.Post("/users/ann/tokens", url.Values{"label": {label}}),
		http.StatusOK)
	r.Post("/admin/users/ann", url.Values{"role": {"admin"}, "password": {password}})
	r.open("/admin", http.StatusOK, "The user ann is changed")

	form := url.Values{"role": {"monitor"}, "password": {password + "2"}}
	e2e.WantHidden(t, []string{"S3cr3t"}, map[string]string{"the question": r.Post("/admin/users/ann", form).Body})
	next := r.Agree("/admin/users/ann", form, "You lose Administration", "No other user is an admin")
	r.open(next.Header.Get("Location"), http.StatusOK, "You are a monitor", "No user is an admin now")
	r.open("/admin", http.StatusForbidden, "ann is a monitor, .* ask an admin", "not for your role")

	m.Must("user", "set", "ann", "--role", "admin")
	r.Agree("/admin/users/ann/remove", url.Values{}, "No other user is an admin")
	r.open("/admin", http.StatusOK, "The user ann is removed", "Your session has ended")
}

func TestNoPageRepeatsASecret(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	dsn := "root:S3cr3t@tcp(" + rig.FreeAddr(t) + ")/"
	m.AddSource("shop", "--standby", dsn)
	c, pages := e2e.ConsoleOf(t, m.Client), map[string]string{}
	for _, typed := range []string{dsn, strings.TrimSuffix(dsn, ")/")} {
		for path, field := range map[string]string{
			"/admin/sources": "standby", "/recovery/shop/standbys": "dsn", "/recovery/shop/standbys/default": "dsn",
			"/recovery/shop/failover": "standby", "/recovery/shop/drill": "scratch", "/recovery/shop/restore": "to",
			"/profiles/rule": "alert",
		} {
			form := url.Values{field: {typed}, "name": {"not a name"}, "delay": {"soon"}}
			if field == "alert" {
				form.Set(field, "https://u:S3cr3t@127.0.0.1:1/a")
			}
			pages["refused "+path+typed] = c.Post(path, form).Body
			form.Set("once", "of an earlier session")
			pages["stale "+path+typed] = c.Post(path, form).Body
			pages["signed out "+path+typed] = e2e.NewWebClient(t, m.URL).Post(path, form).Body
		}
	}
	for _, route := range console.Routes() {
		if path, isPage := strings.CutPrefix(route.Pattern, "GET "); isPage {
			pages[path] = c.Send("GET", strings.NewReplacer("{$}", "", "{source}", "shop").Replace(path), "").Body
		}
	}
	e2e.WantHidden(t, []string{"S3cr3t"}, pages)
}
