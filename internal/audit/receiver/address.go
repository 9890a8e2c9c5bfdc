// Package receiver reads the URLs that alerts go to, and holds where an admin lets them go.
//
// Invariant: no error and no name repeats a secret of a URL. A webhook's path and query count as secrets, since
// many services put their token there.
package receiver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Kind is the way in which a receiver takes alerts.
type Kind int

// The kinds.
const (
	Webhook Kind = iota
	Syslog
	Kafka
	File
)

type scheme struct {
	kind Kind
	port string
	tls  bool
}

var schemes = map[string]scheme{
	"http": {Webhook, "80", false}, "https": {Webhook, "443", true},
	"syslog": {Syslog, "514", false}, "syslog+tcp": {Syslog, "514", false}, "syslog+udp": {Syslog, "514", false},
	"syslog+tls": {Syslog, "6514", true},
	"kafka":      {Kafka, "9092", false}, "kafka+tls": {Kafka, "9092", true},
	"file": {kind: File},
}

var optionNames = map[Kind][]string{
	Webhook: {"token", "header"}, Syslog: {"max-size"}, Kafka: {"broker", "sasl", "max-size"},
}

// The sizes of a message, in bytes. The usual ones are within the defaults of rsyslog and of Kafka.
const (
	usualSyslogSize, leastSyslogSize = 8000, 1024
	usualKafkaSize, LeastKafkaSize   = 1_000_000, 4096
	largestKafkaSize                 = 64 << 20
)

// Address is a receiver's URL, read.
type Address struct {
	URL  *url.URL
	Kind Kind
	TLS  bool
	// Options are in the query. A webhook's query is its server's, so its options follow a #.
	Options url.Values
	// MaxSize is the longest message that a syslog server or a broker is sent.
	MaxSize int
}

// Parse reads a URL that has been stored. Check says more of one that is new.
func Parse(text string) (a Address, err error) {
	if a.URL, err = url.Parse(text); err != nil {
		if _, percent := errors.AsType[url.EscapeError](err); percent || strings.Contains(text, "@") {
			return a, errUnescaped
		}
		return a, errNoURL
	}
	s, known := schemes[a.URL.Scheme]
	if !known || s.kind != File && a.URL.Hostname() == "" {
		return a, errNoURL
	}
	a.Kind, a.TLS = s.kind, s.tls
	a.Options, _ = parseOptions(a.rawOptions()) // Check refuses what this leaves out.
	switch a.Kind {
	case Syslog:
		err = a.readSize(usualSyslogSize, leastSyslogSize)
	case Kafka:
		err = cmp.Or(a.readSize(usualKafkaSize, LeastKafkaSize), a.checkKafka())
	case File:
		err = a.checkFile()
	}
	return a, err
}

var errNoURL = errors.New("write a URL, such as https://hooks.example.com/audit, syslog+tls://host:6514, " +
	"kafka://host:9092/topic or file:///var/log/afterimage/alerts.jsonl")

var errUnescaped = errors.New("in a password, a token or a path, write % as %25, / as %2F, ? as %3F, # as %23, " +
	"& as %26 and @ as %40")

// hasLoginAsHost finds a password with a sign that ends a host, so that the login, or a part of it, passes for one.
func (a Address) hasLoginAsHost() bool {
	host := a.URL.Hostname()
	return (a.URL.User != nil || strings.Contains(a.URL.Host, ":")) && !strings.ContainsAny(host, ".:") &&
		lower(host) != "localhost" && strings.Contains(a.URL.EscapedPath()+a.URL.RawQuery+a.URL.EscapedFragment(), "@")
}

// Mechanism returns the one for SASL, which Kafka's own settings spell in capitals.
func (a Address) Mechanism() string { return lower(a.Options.Get("sasl")) }

func (a Address) rawOptions() string {
	if a.Kind == Webhook {
		return a.URL.EscapedFragment()
	}
	return a.URL.RawQuery
}

// parseOptions takes a plus sign as it is, since tokens have them.
func parseOptions(raw string) (url.Values, error) {
	return url.ParseQuery(strings.ReplaceAll(raw, "+", "%2B"))
}

func (a *Address) readSize(usual, least int) (err error) {
	a.MaxSize = usual
	if a.Options.Has("max-size") {
		if a.MaxSize, err = strconv.Atoi(a.Options.Get("max-size")); err != nil || a.MaxSize < least {
			return fmt.Errorf("max-size is a number of bytes, from %d on", least)
		}
	}
	return nil
}

var topicPath = regexp.MustCompile(`^/[\w.-]{1,249}$`)

func (a Address) checkKafka() error {
	password, _ := a.URL.User.Password()
	switch {
	case !topicPath.MatchString(a.URL.Path):
		return errors.New("name a topic, as in kafka://host:9092/audit, with letters, digits, '.', '_' and '-'")
	case a.MaxSize > largestKafkaSize:
		return fmt.Errorf("max-size is at most %d for Kafka", largestKafkaSize)
	case !slices.Contains([]string{"", "plain", "scram-sha-256", "scram-sha-512"}, a.Mechanism()):
		return errors.New("sasl is plain, scram-sha-256 or scram-sha-512")
	case (a.Options.Has("sasl") || a.URL.User != nil) && password == "":
		return errors.New("SASL needs a login, as in kafka+tls://USER:PASSWORD@host:9093/audit")
	}
	for _, broker := range a.Options["broker"] {
		if host, port, err := parseHost(broker); err != nil || port == "" || strings.Contains(host, "*") {
			return errors.New("write each further broker as broker=HOST:PORT")
		}
	}
	return nil
}

// checkFile demands an ending that no key, setting or script has.
func (a Address) checkFile() error {
	name := a.URL.Path
	if a.URL.Host != "" || a.URL.User != nil || !path.IsAbs(name) || path.Clean(name) != name ||
		path.Ext(name) != ".jsonl" {
		return errors.New("write a file's whole path, with no .. and ending in .jsonl, " +
			"as in file:///var/log/afterimage/alerts.jsonl")
	}
	return nil
}

// Check says what is wrong with a URL that a person has typed.
func Check(text string) error {
	if HasPlaceholder(text) {
		return errors.New(placeholder + " only stands for a secret that the profile has; " +
			"type it again, as the URL has changed")
	}
	a, err := Parse(text)
	if err != nil {
		return err
	}
	port, _ := strconv.ParseUint(a.URL.Port(), 10, 16)
	switch {
	case a.hasLoginAsHost():
		return errUnescaped
	case a.URL.Port() != "" && (port == 0 || strconv.FormatUint(port, 10) != a.URL.Port()):
		return errors.New("a port is a number from 1 to 65535")
	case strings.Contains(text, " "):
		return errors.New("a URL holds no space; begin each with its scheme, and write a space as %20")
	case a.Kind == File && strings.ContainsAny(text, "?#"):
		return errors.New("a file has no options; write ? as %3F and # as %23")
	case a.Kind == File:
		return nil
	case a.Kind != Webhook && a.URL.Fragment != "":
		return errors.New("only a webhook's options follow a #; put these after a ?, and write # itself as %23")
	case strings.ContainsAny(a.URL.Hostname(), "*,"):
		return errors.New("name one host; further Kafka brokers follow as ?broker=HOST:PORT")
	}
	return a.checkOptions()
}

func (a Address) checkOptions() error {
	known := optionNames[a.Kind]
	_, err := parseOptions(a.rawOptions())
	unknown := func(name string) bool { return !slices.Contains(known, name) }
	if err != nil || slices.ContainsFunc(slices.Collect(maps.Keys(a.Options)), unknown) {
		return fmt.Errorf("the options of %s are %s, each as NAME=VALUE with & between them; write & itself as %%26",
			a.URL.Scheme, strings.Join(known, ", "))
	}
	if a.Kind != Webhook || len(a.Options) == 0 {
		return nil
	}
	switch name, value := a.TokenHeader(); {
	case name == "" || !httpguts.ValidHeaderFieldValue(value):
		return errors.New("write the token on one line, as in https://host/path#token=TOKEN")
	case !httpguts.ValidHeaderFieldName(name) || slices.Contains(ownHeaders, strings.ToLower(name)):
		return errors.New("header names the one that carries the token, as in #header=X-Api-Key&token=TOKEN")
	case a.URL.User != nil && strings.EqualFold(name, "Authorization"):
		return errors.New("a password and a token cannot both be sent as Authorization; leave one out, or set header")
	}
	return nil
}

var ownHeaders = []string{"host", "connection", "content-length", "content-type", "transfer-encoding"}

// TokenHeader returns the header that carries a webhook's token. The name is empty without a token.
func (a Address) TokenHeader() (name, value string) {
	switch token := a.Options.Get("token"); {
	case token == "":
		return "", ""
	case a.Options.Has("header"):
		return a.Options.Get("header"), token
	case strings.HasPrefix(lower(token), "bearer "):
		return "Authorization", token
	default:
		return "Authorization", "Bearer " + token
	}
}

// Places returns where rows go: each HOST:PORT, or a file's folder.
func (a Address) Places() []string {
	if a.Kind == File {
		return []string{path.Dir(a.URL.Path)}
	}
	places := []string{net.JoinHostPort(a.URL.Hostname(), cmp.Or(a.URL.Port(), schemes[a.URL.Scheme].port))}
	if a.Kind == Kafka {
		places = append(places, a.Options["broker"]...)
	}
	for i, place := range places {
		places[i] = lower(place)
	}
	return places
}

// Name has no secret, and need not tell one receiver from another.
func (a Address) Name() string {
	name := a.URL.Scheme + "://" + a.URL.Host
	if a.Kind == Kafka || a.Kind == File {
		name += a.URL.EscapedPath()
	}
	return name
}
