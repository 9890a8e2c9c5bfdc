package web

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/afterimage-db/afterimage/tests/browser"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/oidc"
	"github.com/afterimage-db/afterimage/tests/rig"
)

func TestAProviderThatIsDownLocksNoAdminOut(t *testing.T) {
	t.Parallel()
	settings := filepath.Join(t.TempDir(), "mirror.yaml")
	e2e.Check(t, os.WriteFile(settings,
		[]byte("sso-only: true\nsso-group:\n  - dbas=operator\n  - pay=auditor:shop,bank\n"), 0o600))
	m := rig.StartMirror(t, append(oidc.New(t).Flags("http://127.0.0.1"), "--config", settings)...)
	e2e.AwaitLog(t, m.Process, "single sign-on does not work yet")
	e2e.AwaitLog(t, m.Process, "names a source that the mirror does not have")
	c := e2e.ConsoleOf(t, m.Client)
	e2e.WantReply(t, "admin.token's console", c.Send("GET", "/admin", ""), http.StatusOK)
	e2e.WantReply(t, "a sign-in", c.Post("/sso/begin", url.Values{}), http.StatusServiceUnavailable, "--sso-issuer")
	e2e.WantRefusal(t, e2e.AddUser(t, m, "ann", "auditor").Run("console"), 3, "--sso-only")
}

// leaveForProvider returns once the provider asks who is there.
func leaveForProvider(b *browser.Browser) {
	b.Do(chromedp.Click(browser.Labelled("Use single sign-on")))
	b.AwaitValue("document.readyState + document.querySelector('[name=login]')?.name", "completelogin")
}

func logInAtProvider(b *browser.Browser, login string) {
	b.Fill("login", login)
	b.Fill("password", "any")
	b.Follow("Sign-in")
	b.Follow("Continue")
}

func awaitSignedOut(t *testing.T, b *browser.Browser, console string) {
	t.Helper()
	rig.Eventually(t, func() error {
		if b.Open(console + "/account"); b.Value("location.pathname") != "/signin" {
			return fmt.Errorf("the browser is still signed in at %s", console)
		}
		return nil
	})
}

func TestSingleSignOnInTheBrowser(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	provider, m := oidc.New(t), rig.StartMirror(t)
	m.AddSource("shop")
	m.AddSource("bank")
	e2e.AddUser(t, m, "eve", "admin", "--password", password)
	m.Args = append(append(m.Args, provider.Flags(m.URL)...), "--sso-group", "pay=auditor:shop", "--sso-group",
		"dbas=operator", "--sso-only")
	m.Restart()
	provider.Enrol("eve", "staff")
	provider.Start(m.URL)

	b := browser.Start(t)
	b.Open(m.URL + "/account")
	b.AwaitValue("document.querySelector('[name=password]')", "null")
	leaveForProvider(b)
	logInAtProvider(b, "eve")
	b.Await("[role=alert]", `none of your groups \(staff\)`)

	provider.Enrol("eve", "staff", "pay")
	signInAgain := func(patterns ...string) {
		b.Do(chromedp.Click(browser.Labelled("Use single sign-on")))
		b.AwaitValue("document.readyState + location.pathname", "complete/account")
		b.Await("main", patterns...)
	}
	signInAgain("sso:eve", "You are an auditor of shop", "subject eve of "+regexp.QuoteMeta(provider.URL))
	b.Follow("New token")
	_, token, _ := strings.Cut(b.Value("document.getElementById('secret').innerText"), "=")
	eve := rig.NewClient(t, m.URL, token)
	if status := eve.Must("source", "list"); !strings.Contains(status, "shop") || strings.Contains(status, "bank") {
		t.Errorf("the auditor of shop sees:\n%s", status)
	}
	m.Restart()
	b.Open(m.URL + "/account")
	b.Await("h1", "sso:eve")
	e2e.WantMention(t, "the users", m.Must("user", "list"), `eve +admin`, `sso:eve +auditor +shop +single sign-on`)

	provider.Enrol("eve", "dbas")
	awaitSignedOut(t, b, m.URL)
	e2e.WantRefusal(t, eve.Run("status"), 3, "revoked")
	signInAgain("You are an operator")

	b.Open(provider.URL + "/session/end")
	b.Follow("Yes, sign me out")
	awaitSignedOut(t, b, m.URL)
	rig.Eventually(t, func() error {
		record := m.Must("audit", "search", "--op", "admin", "--account", "sso:eve")
		for _, part := range []string{`as the subject "eve"`, "groups have changed", "the provider has refused"} {
			if !strings.Contains(record, part) {
				return fmt.Errorf("the record lacks %q:\n%s", part, record)
			}
		}
		return nil
	})
	m.WantSound()
}

func TestSingleSignOnOutlastsALeader(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	provider, cluster := oidc.New(t), rig.StartCluster(t)
	var consoles []string
	for _, node := range cluster.Nodes {
		consoles = append(consoles, node.URL)
	}
	for _, node := range cluster.Nodes {
		node.Args = append(append(node.Args, provider.Flags(consoles...)...), "--sso-group", "audit=auditor")
		node.Restart()
		cluster.AwaitFit()
	}
	provider.Enrol("eve", "audit")
	provider.Start(consoles...)
	first := cluster.Leader()
	b, door := browser.Start(t), cluster.Others(first)[0]
	b.Open(door.URL + "/account")
	leaveForProvider(b)
	first.Restart()
	cluster.AwaitFit()
	logInAtProvider(b, "eve")
	b.Await("h1", "sso:eve")

	second := cluster.Leader()
	second.Kill()
	cluster.Leader()
	second.Restart()
	cluster.AwaitFit()
	b.Open(door.URL + "/account")
	b.Await("h1", "sso:eve")
	b.Follow("New token")
	_, token, _ := strings.Cut(b.Value("document.getElementById('secret').innerText"), "=")
	onFollower := rig.NewClient(t, cluster.Others(cluster.Leader())[0].URL, token)
	onFollower.Must("audit", "search", "--op", "admin")
	provider.Enrol("eve", "staff")
	awaitSignedOut(t, b, door.URL)
	rig.Eventually(t, func() error {
		if result := onFollower.Run("audit", "search", "--op", "admin"); !strings.Contains(result.Stderr, "revoked") {
			return fmt.Errorf("a follower answers the token with %s", result)
		}
		return nil
	})
}
