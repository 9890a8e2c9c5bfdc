package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
)

// Stamped returns some input with the stamp that the forms of a page have.
func (c *WebClient) Stamped(page string, form url.Values) url.Values {
	c.T.Helper()
	found := regexp.MustCompile(`name="once" value="(\w+)"`).FindStringSubmatch(c.Send("GET", page, "").Body)
	if found == nil {
		c.T.Fatalf("%s has no stamped form", page)
	}
	form.Set("once", found[1])
	return form
}

// SameCookie returns another client that has a copy of the session's cookie.
func (c *WebClient) SameCookie() *WebClient {
	address, err := url.Parse(c.url)
	Check(c.T, err)
	other := NewWebClient(c.T, c.url)
	other.Http.Jar.SetCookies(address, c.Http.Jar.Cookies(address))
	return other
}

// Scrape returns each sample by its name and labels, without the prefix and the source.
func Scrape(t *testing.T, c *rig.Client) map[string]float64 {
	t.Helper()
	got := NewWebClient(t, c.URL).Send("GET", "/metrics", "", "Authorization", "Bearer "+c.Token)
	WantReply(t, "the metrics", got, http.StatusOK)
	samples := map[string]float64{}
	short := strings.NewReplacer("afterimage_", "", `{source="main"}`, "", `source="main",`, "", `,source="main"`, "",
		`"`, "")
	for line := range strings.Lines(got.Body) {
		if last := strings.LastIndexByte(line, ' '); strings.HasPrefix(line, "afterimage_") { // A label may hold one.
			number, err := strconv.ParseFloat(strings.TrimSpace(line[last:]), 64)
			Check(t, err)
			samples[short.Replace(line[:last])] = number
		}
	}
	return samples
}

func AwaitMetrics(t *testing.T, c *rig.Client, what string, wanted func(m map[string]float64) bool) {
	t.Helper()
	rig.Eventually(t, func() error {
		if samples := Scrape(t, c); !wanted(samples) {
			return fmt.Errorf("the metrics do not show %s: %v", what, samples)
		}
		return nil
	})
}

// AddUser returns a client with the new user's token.
func AddUser(t *testing.T, m *rig.Mirror, name, role string, flags ...string) *rig.Client {
	t.Helper()
	token := m.Must(append([]string{"user", "add", name, "--role", role}, flags...)...)
	if len(strings.Fields(token)) != 1 {
		t.Fatalf("user add printed more or less than a token: %q", token)
	}
	return rig.NewClient(t, m.URL, strings.TrimSpace(token))
}

// WebClient keeps cookies, and follows no redirect.
type WebClient struct {
	T    *testing.T
	url  string
	Http http.Client
}

type Reply struct {
	Status int
	Header http.Header
	Body   string
}

func NewWebClient(t *testing.T, url string) *WebClient {
	jar, err := cookiejar.New(nil)
	Check(t, err)
	return &WebClient{
		t, url, http.Client{
			Jar: jar, Timeout: rig.Patience, CheckRedirect: func(*http.Request, []*http.Request) error {
				return http.ErrUseLastResponse
			},
		},
	}
}

// ConsoleOf signs in with a link.
func ConsoleOf(t *testing.T, user *rig.Client) *WebClient {
	c := NewWebClient(t, user.URL)
	c.Send("GET", strings.TrimPrefix(strings.TrimSpace(user.Must("console")), user.URL), "")
	return c
}

// Send takes headers as pairs of a name and a value.
func (c *WebClient) Send(method, path, body string, headers ...string) Reply {
	c.T.Helper()
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.url+path, strings.NewReader(body))
	Check(c.T, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.Http.Do(request)
	Check(c.T, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Check(c.T, err)
	return Reply{response.StatusCode, response.Header, string(text)}
}

func (c *WebClient) Post(path string, form url.Values, headers ...string) Reply {
	c.T.Helper()
	return c.Send("POST", path, form.Encode(), append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

func CallAPI(t *testing.T, user *rig.Client, method, path, body string) Reply {
	t.Helper()
	return NewWebClient(t, user.URL).Send(method, "/api/v1"+path, body, "Authorization", "Bearer "+user.Token)
}

func GetJSON[T any](t *testing.T, user *rig.Client, path string) (answer T) {
	t.Helper()
	got := CallAPI(t, user, "GET", path, "")
	WantReply(t, path, got, http.StatusOK)
	Check(t, json.Unmarshal([]byte(got.Body), &answer))
	return answer
}

func WantReply(t *testing.T, what string, got Reply, status int, patterns ...string) {
	t.Helper()
	if got.Status != status {
		t.Errorf("%s: status %d, want %d: %.500s", what, got.Status, status, got.Body)
	}
	WantMention(t, what, got.Body, patterns...)
}

// Agree posts a form that is answered with a question, and then says yes.
func (c *WebClient) Agree(path string, form url.Values, patterns ...string) Reply {
	c.T.Helper()
	asked := c.Post(path, form)
	found := regexp.MustCompile(`name="agreed" value="(\w+)"`).FindStringSubmatch(asked.Body)
	if found == nil {
		c.T.Fatalf("%s asks nothing: %d %s", path, asked.Status, asked.Body)
	}
	WantMention(c.T, "the question", asked.Body, patterns...)
	form.Set("agreed", found[1])
	return c.Post(path, form)
}
