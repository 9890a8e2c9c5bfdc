package receiver

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Allowance is an admin's word that a place may receive rows.
type Allowance struct {
	// Place is HOST, *.DOMAIN or *, each with or without :PORT, or the whole path of a folder.
	Place string `json:"place"`
	// Authority has the certificates, as PEM, that vouch for a host in the place of the system's.
	Authority string `json:"authority,omitempty"`
}

// IsFolder tells a folder from a host.
func IsFolder(place string) bool { return path.IsAbs(place) }

// Settle returns an allowance that a person has typed as it is stored.
func (a Allowance) Settle() (_ Allowance, err error) {
	a.Place = strings.TrimSpace(a.Place)
	if IsFolder(a.Place) {
		if a.Authority != "" {
			return a, errors.New("a folder has no certificate; leave the authority out")
		}
		return Allowance{Place: path.Clean(a.Place)}, nil
	}
	host, port, err := parseHost(a.Place)
	if err != nil {
		return a, err
	}
	a.Place = host
	if port != "" {
		a.Place = net.JoinHostPort(host, port)
	}
	if a.Authority == "" {
		return a, nil
	}
	// Only certificates are kept, as a file may have its key too.
	certificates := a.Certificates()
	a.Authority = ""
	for _, certificate := range certificates {
		a.Authority += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
	}
	if a.Authority == "" {
		err = errors.New("the authority has no certificate; give one as PEM, from -----BEGIN CERTIFICATE----- on")
	}
	return a, err
}

// Certificates returns those of the authority.
func (a Allowance) Certificates() (all []*x509.Certificate) {
	for block, rest := pem.Decode([]byte(a.Authority)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, certificate)
		}
	}
	return all
}

var hostPattern = regexp.MustCompile(`^(\*|(\*\.)?[\w-]+(\.[\w-]+)*\.?)$`)

func parseHost(text string) (host, port string, err error) {
	host, port = splitPort(text)
	number, _ := strconv.ParseUint(port, 10, 16)
	_, notIP := netip.ParseAddr(host)
	if notIP != nil && !hostPattern.MatchString(host) || port != "" && port != strconv.FormatUint(number, 10) {
		return "", "", errors.New("write a host and no URL, such as siem.example.com, siem.example.com:6514 or " +
			"*.example.com, or else the whole path of a folder")
	}
	return host, port, nil
}

func splitPort(text string) (host, port string) {
	host, port, err := net.SplitHostPort(lower(text))
	if err != nil {
		return strings.Trim(lower(text), "[]"), ""
	}
	return host, port
}

// lower leaves all but ASCII alone, since another letter's lower case can be that of another host.
func lower(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}

// covers takes a folder, or HOST:PORT. It goes by the name, and not by what that resolves to.
func (a Allowance) covers(place string) bool {
	if IsFolder(place) || IsFolder(a.Place) {
		return place == a.Place
	}
	host, port := splitPort(place)
	pattern, onlyPort := splitPort(a.Place)
	domain, isWide := strings.CutPrefix(pattern, "*")
	// The zone of an IPv6 address can end like a name.
	within := isWide && strings.HasSuffix(host, domain) && (domain == "" || !strings.Contains(host, ":"))
	return (onlyPort == "" || onlyPort == port) && (host == pattern || within)
}

// Allowlist has every place that may receive rows.
type Allowlist []Allowance

// NotAllowedError names a place that no allowance covers.
type NotAllowedError struct{ Place string }

func (e NotAllowedError) Error() string {
	return fmt.Sprintf("%s is not allowed to receive rows; an admin can run `afterimage receiver allow %[1]s`", e.Place)
}

// Check returns a NotAllowedError for the first of some places that is not allowed.
func (l Allowlist) Check(places ...string) error {
	for _, place := range places {
		if !slices.ContainsFunc(l, func(a Allowance) bool { return a.covers(place) }) {
			return NotAllowedError{place}
		}
	}
	return nil
}

// TLS returns how the server at HOST:PORT is checked: against the authorities named for it, or else the system's.
func (l Allowlist) TLS(place string) *tls.Config {
	host, _ := splitPort(place)
	config := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	for _, a := range l {
		if a.Authority == "" || !a.covers(place) {
			continue
		}
		if config.RootCAs == nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM([]byte(a.Authority))
	}
	return config
}
