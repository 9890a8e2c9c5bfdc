package web

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/web/console"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// allowed says who may call each route besides an admin. It is written apart from the product's own tables.
var allowed = map[string]string{
	"operator auditor monitor": `GET /status, GET /metrics, GET /cluster, GET /openapi.json, GET /me, PUT /me/password,
		POST /me/links, POST /audit/seal,
		GET /sources/*/samples, POST /sources/*/wait, GET /sources/*/tables, GET /sources/*/dictionary,
		GET /sources/*/dictionary/versions,
		GET /sources/*/snapshots, GET /sources/*/verifications, GET /sources/*/drills, GET /sources/*/failovers,
		GET /sources/*/standbys, page GET /recovery/*/standbys, GET /grants, page GET /grants,
		GET /sources/*/primary/*, page GET /recovery/*/protection,
		page GET /*, page GET /schema, page GET /recovery, page GET /recovery/*/drills/*, page GET /account,
		GET /sources/*/differences, page GET /recovery/*/differences, page GET /recovery/*/stopped,
		page GET /recovery/*/settings, page GET /mirror, page POST /mirror/seal,
		page POST /account/password, page POST /signout`,
	"operator": `POST /checkup, PATCH /sources/*, POST /sources/*/pause, POST /sources/*/resume,
		POST /sources/*/decision, POST /sources/*/snapshots,
		DELETE /sources/*/snapshots/*, POST /sources/*/verify, POST /sources/*/drills, POST /sources/*/switchover,
		POST /sources/*/promote,
		POST /sources/*/standbys, PATCH /sources/*/standbys/*, DELETE /sources/*/standbys/*,
		page POST /recovery/*/standbys, page POST /recovery/*/standbys/*, page POST /recovery/*/standbys/*/remove,
		page POST /sources/*/pause, page POST /sources/*/resume, page POST /recovery/*/snapshot,
		page POST /recovery/*/verify, page POST /recovery/*/protection,
		page POST /recovery/*/stopped, page POST /recovery/*/settings, page POST /recovery/*/stop,
		page POST /recovery/*/snapshots/*/delete, page POST /mirror/checkup,
		page POST /recovery/*/drill, page GET /recovery/*/failover, page POST /recovery/*/failover`,
	"auditor": `GET /audit/search, GET /audit/follow, GET /audit/history, GET /audit/records, GET /audit/transactions,
		GET /audit/export, GET /audit/show, GET /audit/evidence, POST /audit/reviews,
		POST /audit/erasures, page GET /trail/erase, page POST /trail/erase,
		page GET /trail/evidence, page POST /trail/review,
		GET /audit/activity, GET /audit/report, GET /audit/coverage, GET /audit/undo, POST /audit/verify,
		GET /sources/*/orphans, GET /sources/*/orphans/sql,
		GET /profiles, POST /profiles, POST /profiles/preview, GET /profiles/*, DELETE /profiles/*,
		GET /receivers,
		POST /users/*/grants, DELETE /users/*/grants, DELETE /users/*/grants/*,
		page POST /grants, page POST /grants/*/*/end,
		GET /windows, POST /windows, POST /windows/*/close, GET /windows/*/during, GET /windows/*/after,
		page GET /trail, page GET /trail/changes, page GET /trail/row, page GET /trail/undo, page GET /trail/undo.sql,
		page GET /windows, page POST /windows, page POST /windows/*/close, page GET /windows/*/changes,
		page GET /recovery/*/orphans, page GET /recovery/*/orphans/redo.sql, page POST /mirror/seals/check,
		page GET /trail/report, page GET /trail/export, page GET /as-of, page GET /as-of/rows,
		page GET /profiles, page GET /profiles/rule, page POST /profiles/rule, page POST /profiles/rule/remove`,
	"": `POST /sources, POST /sources/*/token, DELETE /sources/*, GET /sources/*/archive, GET /sources/*/archive/*/*,
		POST /sources/*/restore, page GET /recovery/*/restore, page POST /recovery/*/restore,
		page POST /recovery/*/settings/token, page POST /recovery/*/settings/remove, page POST /mirror/nodes/*/remove,
		POST /receivers, POST /receivers/revoke, page POST /profiles/receivers, page POST /profiles/receivers/revoke,
		POST /cluster/members, DELETE /cluster/members/*, GET /users, POST /users, PATCH /users/*, DELETE /users/*,
		POST /users/*/tokens, DELETE /users/*/tokens/*, GET /replication/certificate,
		page GET /admin, page POST /admin/sources, page POST /admin/users, page GET /admin/users/*,
		page POST /admin/users/*,
		page POST /admin/users/*/remove, page POST /users/*/tokens, page POST /users/*/tokens/*/revoke`,
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	users := map[string]*rig.Client{}
	for _, role := range []string{"admin", "operator", "auditor", "monitor"} {
		users[role] = e2e.AddUser(t, m, "an-"+role, role)
	}
	var routes []string
	for path, methods := range e2e.GetJSON[struct {
		Paths map[string]map[string]json.RawMessage
	}](t, m.Client, "/openapi.json").Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	for _, route := range console.Routes() {
		routes = append(routes, "page "+route.Pattern)
	}
	rolesOf := map[string]string{}
	for roles, list := range allowed {
		for route := range strings.SplitSeq(list, ",") {
			rolesOf[strings.TrimSpace(route)] = "admin " + roles
		}
	}
	if len(rolesOf) != len(routes) {
		t.Errorf("%d routes are listed here, and the mirror has %d", len(rolesOf), len(routes))
	}
	wildcard := regexp.MustCompile(`{.*?}`)
	for _, route := range routes {
		roles, listed := rolesOf[wildcard.ReplaceAllString(route, "*")]
		if !listed {
			t.Errorf("%s is not listed here", route)
		}
		// Each name is that of nothing, so that what is allowed has no effect.
		target, isPage := strings.CutPrefix(wildcard.ReplaceAllString(strings.TrimSuffix(route, "{$}"), "nothing"),
			"page ")
		method, path, _ := strings.Cut(target, " ")
		if strings.HasSuffix(path, "/follow") {
			path += "?limit=1"
		}
		if isPage {
			if got := e2e.NewWebClient(t, m.URL).Send(method, path, "", "Authorization",
				"Bearer "+m.Token); !strings.HasPrefix(got.Header.Get("Location"), "/signin") {
				t.Errorf("%s without a session: %d", route, got.Status)
			}
		} else {
			e2e.WantReply(t, route+" with a wrong token", e2e.CallAPI(t, rig.NewClient(t, m.URL, ""), method, path, ""),
				http.StatusUnauthorized)
		}
		for role, user := range users {
			var got e2e.Reply
			if isPage {
				c := e2e.NewWebClient(t, m.URL)
				var link struct{ Path string }
				e2e.Check(t, json.Unmarshal([]byte(e2e.CallAPI(t, user, "POST", "/me/links", "").Body), &link))
				c.Send("GET", link.Path, "")
				e2e.WantReply(t, "the API with a session's cookie", c.Send("GET", "/api/v1/status", ""),
					http.StatusUnauthorized)
				got = c.Send(method, path, "")
			} else {
				got = e2e.CallAPI(t, user, method, path, "")
			}
			signedOut := got.Status == http.StatusUnauthorized ||
				strings.HasPrefix(got.Header.Get("Location"), "/signin") && path != "/signout"
			may := slices.Contains(strings.Fields(roles), role)
			if may == (got.Status == http.StatusForbidden) || signedOut || got.Status >= 500 {
				t.Errorf("%s as an %s: status %d: %.300s", route, role, got.Status, got.Body)
			}
		}
	}
}

func TestAnOperatorRunsServersAndReadsNoRows(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		dba := e2e.AddUser(t, p.Mirror, "dba", "operator")
		p.Source.Exec("CREATE TABLE bank.cards (number VARCHAR(20) PRIMARY KEY)")
		dba.Wait(p.Name)
		dba.Must("snapshot", "create", p.Name)
		dba.Must("verify", p.Name)
		dba.Must("drill", p.Name)
		dba.Must("source", "set", p.Name, "--verify-every", "1d", "--standby", p.Standby.DSN())
		elsewhere := "root@tcp(" + rig.FreeAddr(t) + ")/"
		for _, args := range [][]string{
			{"audit", "search"}, {"archive", "export", p.Name, t.TempDir()},
			{"profile", "delete", "everything", "--yes"}, {"source", "remove", p.Name, "--yes"},
			{"source", "set", p.Name, "--retain", "1s"}, {"source", "set", p.Name, "--retain-size", "1"},
			{"source", "set", p.Name, "--standby", elsewhere},
			{"restore", p.Name, "--to", elsewhere}, {"drill", p.Name, "--scratch", elsewhere},
			{"switchover", p.Name, "--yes", "--standby", elsewhere},
			{"promote", p.Name, "--yes", "--force", "--standby", elsewhere}, {"user", "set", "dba", "--role", "admin"},
			// A name that leads to the source now may lead elsewhere later.
			{"source", "set", p.Name, "--standby", strings.Replace(p.Source.DSN(), "127.0.0.1", "localhost", 1)},
		} {
			e2e.WantRefusal(t, dba.Run(args...), e2e.ExitFailed, "dba is an operator, and may not", "ask an admin")
		}

		p.Standby.Exec("SET sql_log_bin = 0", "INSERT INTO bank.cards VALUES ('4111›1111')")
		p.Source.Exec("INSERT INTO bank.cards VALUES ('4111›1111')")
		e2e.WantStopped(t, p, "duplicate", "4111")
		shown := dba.Must("status") + dba.Run("wait", p.Name).Stderr +
			dba.Run("drill", p.Name, "--max-lag", "1s").Stdout + dba.Run("switchover", p.Name, "--yes").Stderr +
			e2e.ConsoleOf(t, dba).Send("GET", "/", "").Body
		e2e.WantMention(t, "what an operator sees", shown, "duplicate of one in bank.cards", "error 1062")
		if strings.Contains(shown, "4111") || strings.Contains(shown, "1111'") {
			t.Errorf("an operator sees a value:\n%s", shown)
		}
		dba.Must("source", "skip", p.Name, "--yes")

		p.Source.Exec("CREATE TABLE bank.notes (text VARCHAR(20))",
			"CREATE TABLE bank.pins (id INT PRIMARY KEY, pin VARCHAR(20) UNIQUE)")
		dba.Wait(p.Name)
		p.Standby.Exec("SET sql_log_bin = 0", "INSERT INTO bank.notes VALUES ('S3cr3t')",
			"INSERT INTO bank.cards VALUES ('5500-0004')", "INSERT INTO bank.pins VALUES (1, 'S3cr3t')")
		shown = dba.Run("verify", p.Name).Stdout
		e2e.WantMention(t, "what differs", shown, "bank.cards number=5500-0004", "bank.notes .*only on the standby")
		kept := p.Mirror.Must("audit", "search", "--op", "admin") +
			e2e.CallAPI(t, dba, "GET", "/sources/"+p.Name+"/verifications", "").Body
		e2e.WantMention(t, "the record", kept, "3 differences.*bank.cards")
		if strings.Contains(kept, "5500-0004") {
			t.Errorf("a key is on the record, where no mask reaches it:\n%s", kept)
		}
		p.Source.Exec("ALTER TABLE bank.pins MODIFY pin INT")
		e2e.WantStopped(t, p, "S3cr3t")
		shown += kept + dba.Must("status")
		if strings.Contains(shown, "S3cr3t") {
			t.Errorf("an operator sees a value:\n%s", shown)
		}
		p.Standby.Exec("SET sql_log_bin = 0", "DELETE FROM bank.pins")
		dba.Must("source", "retry", p.Name)
		if repaired := dba.Must("verify", p.Name, "--repair"); strings.Contains(repaired, "S3cr3t") {
			t.Errorf("an operator sees a value:\n%s", repaired)
		}
		e2e.WantMention(t, "the receipt", dba.Must("switchover", p.Name, "--yes", "--standby", p.Source.DSN()),
			"is its standby")
		done := p.Mirror.Must("audit", "search", "--op", "admin", "--account", "dba")
		e2e.WantMention(t, "the record", done, `dba \(token, from 127.0.0.1\)`, "snapshot .* was taken", "verified",
			"a drill said", "verify-every", "skip the transaction",
			"switchover is done", "was not allowed to search", "was not allowed to name a new server")
	})
}

func TestAnAuditorHasOwnProfilesAndSources(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	for _, name := range []string{"ours", "theirs"} {
		p := m.Attach(name, sandbox.Borrow(t, sandbox.MariaDB), nil)
		e2e.CreateShop(p.Source)
		p.Source.Exec("INSERT INTO shop.items VALUES (1, '" + name + "')")
		p.Wait()
	}
	limited, other := e2e.AddUser(t, m, "limited", "auditor", "--source", "ours"), e2e.AddUser(t, m, "other", "auditor")
	m.Must("receiver", "allow", "127.0.0.1")
	other.Must("window", "open", "nightly", "--source", "theirs", "--table", "shop.*")
	other.Must("profile", "apply", e2e.TempFile(t, "name: secret-theirs\nrules: [{source: theirs}]\n---\nname: "+
		"wide\nrules: [{alert: 'http://%s/S3cr3t'}]", rig.FreeAddr(t)))
	other.Must("profile", "apply",
		e2e.TempFile(t, "name: mixed\nrules: [{source: [ours, theirs]}, {source: theirs, tables: shop.of_theirs}]"))
	limited.Must("profile", "apply", e2e.TempFile(t, "name: mine\nrules: [{tables: shop.items, mask: name}]"))
	e2e.WantMention(t, "the profile", limited.Must("profile", "show", "mine"), `source: \["?ours"?\]`)
	m.Wait("ours")
	e2e.WantRecords(t, "the other source's rows", other.Search("--source", "theirs", "--op", "insert"),
		"insert shop.items {id=1 name=theirs}")

	pages := e2e.ConsoleOf(t, limited)
	shown := limited.Must("status") + limited.Must("profile", "list", "--json") + limited.Must("window", "list") +
		limited.Must("audit", "report", "--by", "source")
	for _, args := range [][]string{
		{"search"}, {"search", "--op", "admin"}, {"history", "--table", "shop.items", "--key", "id=1"},
	} {
		shown += limited.Run(append([]string{"audit"}, args...)...).String()
	}
	for _, path := range []string{
		"/", "/trail", "/trail?op=admin", "/trail/export?format=csv", "/schema", "/profiles", "/profiles/rule",
		"/recovery",
	} {
		shown += pages.Send("GET", path, "").Body
	}
	e2e.WantMention(t, "what the auditor sees", shown, "insert shop.items")
	if strings.Contains(shown, "theirs") || strings.Contains(shown, "S3cr3t") {
		t.Errorf("the auditor sees too much:\n%s", shown)
	}
	for _, args := range [][]string{
		{"audit", "search", "--source", "theirs"}, {"audit", "undo", "--source", "theirs"},
		{"dictionary", "show", "theirs", "shop.items"}, {"wait", "theirs"},
		{"snapshot", "list", "theirs"}, {"orphans", "theirs"},
		{"window", "open", "w", "--source", "theirs", "--table", "shop.*"},
	} {
		e2e.WantRefusal(t, limited.Run(args...), e2e.ExitFailed, "no such source")
	}
	e2e.WantRefusal(t, limited.Run("window", "close", "nightly"), e2e.ExitFailed, "no window")
	e2e.WantRefusal(t, limited.Run("profile", "apply", e2e.TempFile(t, "name: more\nrules: [{source: theirs}]")),
		e2e.ExitFailed, "may not audit the source theirs")
	e2e.WantRefusal(t, limited.Run("profile", "apply", e2e.TempFile(t, "name: wide\nrules: [{keep: 1s}]")),
		e2e.ExitFailed, "not theirs")
	e2e.WantRefusal(t, other.Run("profile", "delete", "everything", "--yes"), e2e.ExitFailed, "not theirs")
	e2e.WantRefusal(t, other.Run("source", "pause", "ours"), e2e.ExitFailed, "may not pause")
	e2e.WantRefusal(t, limited.Run("audit", "verify"), e2e.ExitFailed, "limited to some")
	e2e.WantMention(t, "the record", m.Must("audit", "search", "--op", "admin", "--account", "limited"),
		"was not allowed to apply the profile more", "was not allowed to check the seals")
	limited.Must("profile", "delete", "mine", "--yes")
	m.Must("profile", "delete", "wide", "--yes")
}
