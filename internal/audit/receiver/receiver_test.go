package receiver

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNoSecretIsShown(t *testing.T) {
	for text, want := range map[string]string{
		"https://h.example":                                  "https://h.example",
		"https://h.example/T0/S3cr3t?k=S3cr3t":               "https://h.example/xxxxx?xxxxx",
		"https://S3cr3t@h.example:8/":                        "https://xxxxx:xxxxx@h.example:8/",
		"https://u:S3cr3t@h.example":                         "https://xxxxx:xxxxx@h.example",
		"https://h.example#header=X-Key&token=S3cr3t%26+=":   "https://h.example#header=X-Key&token=xxxxx",
		"https://h.example#S3cr3t":                           "https://h.example#xxxxx",
		"syslog+tls://h.example?max-size=2000&key=S3cr3t":    "syslog+tls://h.example?max-size=2000&xxxxx",
		"kafka://u:S3cr3t@h.example/t?sasl=plain&broker=b:1": "kafka://xxxxx:xxxxx@h.example/t?sasl=plain&broker=b:1",
		"file:///var/log/a.jsonl":                            "file:///var/log/a.jsonl",
		"htps://h.example/S3cr3t":                            "xxxxx",
	} {
		if got := Conceal(text, ""); got != want {
			t.Errorf("%s is shown as %s, want %s", text, got, want)
		}
		if tagged := Conceal(text, "2"); text != want && (tagged == want || !HasPlaceholder(tagged)) {
			t.Errorf("%s is tagged as %s", text, tagged)
		}
		if err := Check(text); err != nil && strings.Contains(err.Error(), "S3cr3t") {
			t.Errorf("an error has the secret: %v", err)
		}
	}
}

func TestWhatAPersonTypesIsChecked(t *testing.T) {
	for text, want := range map[string]string{
		"https://h/a/xxxxx":                "type it again",
		"https://h/a#tokn=S":               "token, header",
		"https://h/a#token=a%0Ab":          "on one line",
		"https://h/a#header=X-Key":         "#token=TOKEN",
		"https://h/a#header=Host&token=S":  "X-Api-Key",
		"https://u:p@h/a#token=S":          "cannot both",
		"https://u:12/S3cr3t@h/a":          "%2F",
		"https://u:#token=S3cr3t@h/a":      "%23",
		"https://u:p@S3/cr3t@h/a":          "%2F",
		"kafka://u:S3#cr3t@h/t":            "%23",
		"https://h/a#token=S3cr3t%off":     "%25",
		"https://h/a#token=S3cr3t&b":       "%26",
		"syslog://h:99999":                 "65535",
		"https://*/a":                      "one host",
		"syslog+tls://h?ca=/etc/ca.pem":    "max-size",
		"kafka://h":                        "name a topic",
		"kafka://h/t?sasl=plain":           "needs a login",
		"kafka://u:p@h/t?sasl=gssapi":      "scram-sha-256",
		"kafka://h/t?broker=b":             "HOST:PORT",
		"kafka://h/t?max-size=100":         "from 4096",
		"file://var/a.jsonl":               "whole path",
		"file:a.jsonl":                     "whole path",
		"file:///var/log/../a.jsonl":       "no ..",
		"file:///var/log/%2e%2e/a.jsonl":   "no ..",
		"file:///etc/afterimage/keys/data": ".jsonl",
	} {
		if err := Check(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", text, err, want)
		}
	}
}

func TestWhatPeopleCopyFromOtherManualsIsTaken(t *testing.T) {
	for text, want := range map[string]string{
		"https://h.example:8443/hook/a@b":    "",
		"https://h/a#token=Bearer%20S3cr3t":  "Bearer S3cr3t",
		"https://h/a#token=BearerS3cr3t":     "Bearer BearerS3cr3t",
		"kafka://u:p@h/t?sasl=SCRAM-SHA-256": "",
	} {
		address, _ := Parse(text)
		if err := Check(text); err != nil {
			t.Errorf("%s gives %v", text, err)
		} else if _, got := address.TokenHeader(); got != want {
			t.Errorf("%s sends %q, want %q", text, got, want)
		}
	}
}

func TestAnAllowanceCoversWhatItNamesAndNoMore(t *testing.T) {
	for _, c := range []struct {
		place, url string
		want       bool
	}{
		{"SIEM.example", "https://siem.EXAMPLE:8/a", true},
		{" siem.example:443\r", "https://siem.example", true},
		{"siem.example:443", "http://siem.example", false},
		{"siem.example", "https://siem.example@other.example", false},
		{"siem.example", "https://sİem.example", false},
		{"*.corp.example", "syslog://a.b.corp.example", true},
		{"*.corp.example", "syslog://notcorp.example", false},
		{"*.corp.example", "syslog://[::1%25a.corp.example]", false},
		{"::1", "syslog://[::1]", true},
		{"[::1]:6514", "syslog+tls://[::1]", true},
		{"a", "kafka://a/t?broker=b:9092", false},
		{"*", "kafka://a/t?broker=b:9092", true},
		{"*", "file:///log/a.jsonl", false},
		{"/log/", "file:///log/a.jsonl", true},
		{"/log", "file:///log/below/a.jsonl", false},
	} {
		allowance, err := Allowance{Place: c.place}.Settle()
		address, unread := Parse(c.url)
		if err != nil || unread != nil || ((Allowlist{allowance}).Check(address.Places()...) == nil) != c.want {
			t.Errorf("%+v does not hold (%v, %v)", c, err, unread)
		}
	}
	for _, a := range []Allowance{
		{Place: ""}, {Place: "https://h/a"}, {Place: "h:http"}, {Place: "a*.example"}, {Place: "log/alerts"},
		{Place: "h", Authority: "no certificate"},
	} {
		if _, err := a.Settle(); err == nil {
			t.Errorf("%+v is taken", a)
		}
	}
}

func TestAFolderIsApartFromTheDataAndNoLink(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	for _, err := range []error{
		err, os.MkdirAll(root+"/lib/data/sources", 0o700), os.Mkdir(root+"/log", 0o700),
		os.Symlink(root+"/log", root+"/link"), os.Symlink(root+"/lib/data", root+"/data"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for folder, want := range map[string]string{
		"/lib": "data folder", "/lib/data": "data folder", "/lib/data/sources": "data folder",
		"/link": "through a link", "/none": "make the folder", "/log": "",
	} {
		err := CheckFolder(root+folder, root+"/data")
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", folder, err, want)
		}
	}
}
