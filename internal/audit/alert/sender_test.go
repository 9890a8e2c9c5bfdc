package alert

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

var loopback = receiver.Allowlist{{Place: "127.0.0.1"}}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "S3cr3t") {
		t.Errorf("got %v, want %q and no secret", err, want)
	}
}

func address(t testing.TB, text string) receiver.Address {
	t.Helper()
	check(t, receiver.Check(text))
	a, _ := receiver.Parse(text)
	return a
}

// update is the number'th alert of a transaction, for a row of shop.items.
func update(t testing.TB, number, id int, name string) []byte {
	body, err := Compose(change.Record{Source: "main", Position: "binlog.000001:4", Op: change.Update,
		Database: "shop", Table: "items", Key: []string{"id"}, Before: change.Row{{Name: "id", Value: fmt.Sprint(id)}},
		After: change.Row{{Name: "name", Value: name}}}, []string{"p"}, 1, number)
	check(t, err)
	return body
}

type outbox []trail.Alert

func (o *outbox) Alerts(string) ([]trail.Alert, error) { return *o, nil }

func (o *outbox) Delivered(string, trail.Alert) error {
	*o = (*o)[1:]
	return nil
}

// deliver runs a sender until its receiver has taken all, or until the first failure, which it returns.
func deliver(t testing.TB, s Sender, bodies ...[]byte) (failure error) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var waiting outbox
	for i, body := range bodies {
		waiting = append(waiting, trail.Alert{Key: fmt.Appendf(nil, "%09d", i), Body: body})
	}
	s.Trail, s.Allowed, s.Complete = &waiting, func() error { return nil }, func() []byte { return nil }
	s.Queued = func() <-chan struct{} { return nil }
	if s.Mask == nil {
		s.Mask = func(body []byte) ([]byte, error) { return body, nil }
	}
	s.Report = func(err error) {
		if failure = err; err != nil {
			stop()
		}
	}
	s.Sent = func(key []byte) {
		if key == nil {
			stop()
		}
	}
	check(t, s.Run(ctx))
	if (failure == nil) != (len(waiting) == 0) {
		t.Fatalf("%d alerts wait after %v", len(waiting), failure)
	}
	return failure
}

// serveTLS also returns a list that trusts the server.
func serveTLS(t *testing.T, handle http.HandlerFunc) (*httptest.Server, receiver.Allowlist) {
	server := httptest.NewTLSServer(handle)
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return server, receiver.Allowlist{{Place: "*", Authority: string(authority)}}
}

func TestAWebhookGetsItsTokenIfItIsAllowedAndTrusted(t *testing.T) {
	requests := make(chan string, 10)
	server, trusted := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/S3cr3t" {
			w.Header().Set("Location", "/S3cr3t/%zz")
			w.WriteHeader(http.StatusFound)
			return
		}
		requests <- r.RequestURI + "|" + r.Header.Get("Authorization") + "|" + r.Header.Get("X-Key")
	})
	send := func(rest string, allowed receiver.Allowlist) error {
		return deliver(t, Sender{Receiver: server.URL + rest, Allowlist: allowed}, update(t, 1, 1, ""))
	}
	wantError(t, send("/a", nil), "is not allowed to receive rows")
	wantError(t, send("/a", loopback), "--ca FILE")
	wantError(t, send("/S3cr3t", trusted), "")
	for rest, want := range map[string]string{
		"/a?b=c#token=x+y/z=":                     "/a?b=c|Bearer x+y/z=|",
		"/#header=X-Key&token=k%26":               "/||k&",
		"/#header=Authorization&token=Splunk%20k": "/|Splunk k|",
	} {
		check(t, send(rest, trusted))
		if got := <-requests; got != want {
			t.Errorf("%s sends %s, want %s", rest, got, want)
		}
	}
}

func TestSyslogOverTLSCountsOctetsAndChecksTheServer(t *testing.T) {
	web, trusted := serveTLS(t, nil)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: web.TLS.Certificates})
	check(t, err)
	defer listener.Close()
	messages := make(chan string, 1000)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			for in := bufio.NewReader(conn); ; {
				var length int
				if _, err := fmt.Fscanf(in, "%d ", &length); err != nil {
					break
				}
				text, _ := io.ReadAll(io.LimitReader(in, int64(length)))
				messages <- string(text)
			}
			conn.Close()
		}
	}()
	var bodies [][]byte
	for i := range 150 {
		bodies = append(bodies, update(t, i, i, "é"))
	}
	url := "syslog+tls://" + listener.Addr().String()
	wantError(t, deliver(t, Sender{Receiver: url, Allowlist: loopback}, bodies...), "unknown authority")
	misnamed := strings.Replace(url, "127.0.0.1", "localhost", 1)
	wantError(t, deliver(t, Sender{Receiver: misnamed, Allowlist: trusted}, bodies...), "not localhost")
	check(t, deliver(t, Sender{Receiver: url, Allowlist: trusted}, bodies...))
	if len(messages) != len(bodies) {
		t.Fatalf("got %d messages", len(messages))
	}
	for _, body := range bodies {
		if got := <-messages; !strings.HasPrefix(got, "<109>1 ") || !strings.HasSuffix(got, " - "+string(body)) {
			t.Fatalf("got %s, want %s", got, body)
		}
	}
}

func TestAWebServerTakesNoSyslog(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	to := Sender{Receiver: "syslog://" + server.Listener.Addr().String(), Allowlist: receiver.Allowlist{{Place: "*"}}}
	wantError(t, deliver(t, to, update(t, 1, 1, "a")), "answers as a web server")
}

func TestOneAlertForAMillionRowsIsSmallAndHasNoValue(t *testing.T) {
	var tally Tally
	record := change.Record{Position: "binlog.000001:4", Op: change.Delete, Database: "shop", Table: "items",
		SQL: "S3cr3t", Before: change.Row{{Name: "card", Value: "S3cr3t"}}, Actor: change.Actor{Account: "dba"}}
	profiles := []string{"b", "a"}
	for i := range 1_000_000 {
		if i >= 999_000 {
			record.Table = fmt.Sprint("table_", i)
		}
		tally.Add(&record, profiles)
	}
	body, err := tally.Compose("main", 1)
	check(t, err)
	var m message
	check(t, json.Unmarshal(body, &m))
	if s := m.Summary; len(body) > 8000 || strings.Contains(string(body), "S3cr3t") || m.Actor.Account != "dba" ||
		!slices.Equal(m.Profiles, []string{"a", "b"}) || s.Changes != 1_000_000 || s.Unlisted != 901 ||
		s.Counts[0] != (count{change.Delete, "shop", "items", 999_000}) {
		t.Errorf("got %s", body)
	}
	if short, _, err := divide(body, 900); err != nil || len(short) > 900 {
		t.Errorf("it is shortened to %s (%v)", short, err)
	}
}
