package web

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
)

func TestTokensAndSessionsEndWhenRevoked(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	e2e.WantRefusal(t, m.Run("user", "add", "x"), e2e.ExitUsage, "--role")
	e2e.WantRefusal(t, m.Run("user", "add", "x", "--role", "boss"), e2e.ExitUsage,
		"choose admin, operator, auditor, monitor or replica")
	e2e.WantRefusal(t, m.Run("user", "add", "x", "--role", "auditor", "--password", "short"), e2e.ExitUsage,
		"at least 10")
	e2e.WantRefusal(t, m.Run("user", "add", "x", "--role", "auditor", "--source", "typo"), e2e.ExitFailed,
		"no such source")
	first := e2e.AddUser(t, m, "eve", "auditor", "--password-file", e2e.TempFile(t, "\ufeff%s\r\n", password))
	e2e.WantRefusal(t, m.Run("user", "add", "Eve", "--role", "admin"), e2e.ExitFailed, "exists")
	second := rig.NewClient(t, m.URL, strings.TrimSpace(first.Must("user", "token", "eve", "--label", "cron")))
	m.Restart()

	byLink, byPassword := e2e.ConsoleOf(t, first), e2e.NewWebClient(t, m.URL)
	byPassword.Post("/signin", url.Values{"name": {"eve"}, "password": {password}})
	follower := rig.Start(t, rig.Command{
		Args: []string{"audit", "search", "--follow", "--table", "no.thing"}, Env: first.Env(),
	})
	rig.Eventually(t, func() error {
		record := m.Must("audit", "search", "--op", "admin", "--account", "eve")
		if !strings.Contains(record, "followed changes with table no.thing") {
			return fmt.Errorf("the record is:\n%s", record)
		}
		return nil
	})
	e2e.WantReply(t, "a session from a link", byLink.Send("GET", "/trail", ""), http.StatusOK)
	m.Must("user", "revoke", "eve", e2e.GetJSON[struct{ Tokens []struct{ ID string } }](t, first, "/me").Tokens[0].ID,
		"--yes")
	e2e.WantGiveUp(t, follower, "sign in again")
	e2e.WantRefusal(t, first.Run("status"), e2e.ExitFailed, "revoked")
	e2e.WantReply(t, "a session from a revoked token", byLink.Send("GET", "/trail", ""), http.StatusSeeOther)
	e2e.WantReply(t, "a session from a password", byPassword.Send("GET", "/trail", ""), http.StatusOK)

	m.Must("user", "set", "eve", "--role", "operator")
	e2e.WantReply(t, "a session after a change of role", byPassword.Send("GET", "/trail", ""), http.StatusForbidden)
	e2e.WantReply(t, "a change without the password",
		e2e.CallAPI(t, second, "PUT", "/me/password", `{"new":"another long one"}`), http.StatusForbidden)
	e2e.WantReply(t, "a change", e2e.CallAPI(t, second, "PUT", "/me/password",
		`{"current":"`+password+`","new":"another long one"}`), http.StatusOK)
	e2e.WantReply(t, "a session from an old password", byPassword.Send("GET", "/", ""), http.StatusSeeOther)
	m.Must("user", "remove", "eve", "--yes")
	e2e.AddUser(t, m, "eve", "admin")
	e2e.WantRefusal(t, second.Run("status"), e2e.ExitFailed, "revoked")
	e2e.WantReply(t, "a session of an earlier user", byLink.Send("GET", "/", ""), http.StatusSeeOther)

	m.Must("audit", "search", "--table", "padding."+strings.Repeat("x", 3000), "--table", "hr.salaries")
	m.Must("audit", "search", "--text", password, "--key", "card="+password, "--format", "csv")
	e2e.WantMention(t, "the record", m.Must("audit", "search", "--op", "admin"),
		"exported, as csv, changes with key card=…; text …", "signed in", "eve was removed")
	if found := m.Search("--op", "admin", "--text", "hr.salaries"); len(found) != 1 {
		t.Errorf("a long search is on the record in full %d times", len(found))
	}
	stored := bytes.Join([][]byte{
		e2e.ReadFile(t, m.DataDir, "control"), e2e.ReadFile(t, m.DataDir, "access"), []byte(m.Log()),
	}, nil)
	for _, secret := range []string{password, first.Token, second.Token} {
		if bytes.Contains(stored, []byte(secret)) {
			t.Errorf("%s is stored", secret)
		}
	}
	m.WantSound()
	m.Stop()
	accesses := e2e.ReadFile(t, m.DataDir, "access")
	e2e.Check(t, os.WriteFile(filepath.Join(m.DataDir, "access"),
		accesses[:bytes.LastIndexByte(accesses[:len(accesses)-1], '\n')+1], 0o600))
	result := rig.Run(t, rig.Command{Args: []string{"audit", "verify", "--data", m.DataDir}})
	if result.Status != e2e.ExitFound || !strings.Contains(result.Stdout, "access") {
		t.Errorf("with a search taken off the record: %s", result)
	}
}

func TestARequestThatIsHeldOpenEndsWithItsUser(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	leaver, body := e2e.AddUser(t, m, "leaver", "admin"), `{"name":"successor","role":"admin"}`
	conn, err := net.Dial("tcp", strings.TrimPrefix(m.URL, "http://"))
	e2e.Check(t, err)
	defer conn.Close()
	e2e.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	answers := bufio.NewReader(conn)
	send := func(text string, want int) {
		t.Helper()
		_, err := io.WriteString(conn, text)
		e2e.Check(t, err)
		response, err := http.ReadResponse(answers, nil)
		e2e.Check(t, err)
		e2e.Check(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("status %d, want %d", response.StatusCode, want)
		}
	}
	send(fmt.Sprintf("POST /api/v1/users HTTP/1.1\r\nHost: mirror\r\nAuthorization: Bearer %s\r\nExpect: "+
		"100-continue\r\nContent-Length: %d\r\n\r\n",
		leaver.Token, len(body)), http.StatusContinue)
	m.Must("user", "remove", "leaver", "--yes")
	e2e.WantRefusal(t, leaver.Run("status"), e2e.ExitFailed, "revoked")
	send(body, http.StatusUnauthorized)
	if users := m.Must("user", "list"); strings.Contains(users, "successor") {
		t.Errorf("the users are:\n%s", users)
	}
}

func TestSigningInIsGuarded(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t, "--behind-proxy")
	e2e.AddUser(t, m, "eve", "auditor", "--password", password)
	c := e2e.NewWebClient(t, m.URL)
	signIn := func(name, password, next, from string) e2e.Reply {
		return c.Post("/signin", url.Values{"name": {name}, "password": {password}, "next": {next}}, "X-Forwarded-For",
			"10.9.9.9, "+from)
	}
	for next, want := range map[string]string{
		"/trail?op=ddl": "/trail?op=ddl", "//example.com": "/", `/\example.com`: "/", "https://example.com/": "/",
	} {
		got := signIn("eve", password, next, "10.0.0.1")
		e2e.WantList(t, "the way on", []string{got.Header.Get("Location")}, want)
		e2e.WantMention(t, "the cookie", got.Header.Get("Set-Cookie"), "HttpOnly", "Secure", "SameSite=Lax")
	}
	e2e.WantReply(t, "an unknown name", signIn(password, "", "", "10.0.0.1"), http.StatusUnauthorized,
		"name or the password is wrong")
	for range 5 {
		e2e.WantReply(t, "a wrong password", signIn("eve", "wrong", "", "10.0.0.2"), http.StatusUnauthorized,
			"name or the password is wrong")
	}
	e2e.WantReply(t, "the sixth try", signIn("eve", password, "", "10.0.0.2"), http.StatusTooManyRequests,
		"try again in")
	e2e.WantReply(t, "a try from elsewhere", signIn("eve", password, "", "10.0.0.3"), http.StatusSeeOther)
	record := m.Must("audit", "search", "--op", "admin")
	e2e.WantMention(t, "the record", record, `from 10.0.0.2\)\s+admin\s+! a wrong password was given for eve`,
		`eve \(password, from 10.0.0.3`)
	if strings.Contains(record, password) {
		t.Errorf("the record has a password:\n%s", record)
	}
	link := strings.TrimPrefix(strings.TrimSpace(m.Must("console")), m.URL)
	e2e.WantReply(t, "a link", c.Send("GET", link, ""), http.StatusSeeOther)
	e2e.WantReply(t, "a used link", c.Send("GET", link, ""), http.StatusUnauthorized, "has been used")
}

func TestCrossSitePostsAreRefused(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	c, form := e2e.ConsoleOf(t, m.Client), url.Values{"name": {"intruder"}, "role": {"admin"}}
	for _, header := range [][]string{
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://127.0.0.1:1"},
		{"Origin", "null"},
	} {
		for _, path := range []string{"/admin/users", "/signin"} {
			e2e.WantReply(t, fmt.Sprint(path, header), c.Post(path, form, header...), http.StatusForbidden,
				"another site")
		}
	}
	if users := m.Must("user", "list"); strings.Contains(users, "intruder") {
		t.Errorf("the users are:\n%s", users)
	}
	got := c.Post("/admin/users", form, "Sec-Fetch-Site", "same-origin")
	e2e.WantReply(t, "a post from the console", got, http.StatusOK, "ait1_")
	policy := got.Header.Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content policy is %q", policy)
	}
}

func TestHTTPOffLoopbackNeedsTLS(t *testing.T) {
	t.Parallel()
	data, address := filepath.Join(rig.TempDir(t), "mirror"), rig.FreeAddr(t)
	args := []string{"mirror", "--data", data, "--listen", rig.FreeAddr(t), "--http"}
	for _, host := range []string{"", "0.0.0.0", "[::]"} {
		e2e.WantRefusal(t, rig.Run(t, rig.Command{Args: append(args, strings.Replace(address, "127.0.0.1", host, 1))}),
			e2e.ExitFailed, "--http-cert", "--behind-proxy")
	}
	certificate, key := e2e.LoopbackCertificate(t)
	e2e.WantRefusal(t, rig.Run(t, rig.Command{Args: append(args, address, "--http-cert", certificate)}), e2e.ExitFailed,
		"--http-key")
	rig.Start(t, rig.Command{Args: append(args, address, "--http-cert", certificate, "--http-key", key)})
	client := rig.NewClient(t, "https://"+address, rig.AdminToken(t, data))
	rig.Eventually(t, func() error {
		if result := client.Run("status", "--ca-cert", certificate); result.Status != 0 {
			return fmt.Errorf("got %s", result)
		}
		return nil
	})
	e2e.WantRefusal(t, client.Run("status"), e2e.ExitFailed, "certificate")
}
