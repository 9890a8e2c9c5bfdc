package dbconn

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/afterimage-db/afterimage/internal/base/userfile"
)

// sslMode is the mysql client's --ssl-mode. Each demands more than the one before.
type sslMode int

const (
	sslUnset sslMode = iota
	sslDisabled
	sslPreferred
	sslRequired
	sslVerifyCA
	sslVerifyIdentity
)

// sslModes has the mysql client's words, and those of other drivers, as spelling leaves them.
var sslModes = map[string]sslMode{
	"disabled": sslDisabled, "disable": sslDisabled,
	"preferred": sslPreferred, "prefer": sslPreferred,
	"required": sslRequired, "require": sslRequired,
	"verifyca":       sslVerifyCA,
	"verifyidentity": sslVerifyIdentity, "verifyfull": sslVerifyIdentity,
}

// driverModes are what go-sql-driver's tls= means.
var driverModes = map[string]sslMode{
	"false": sslDisabled, "preferred": sslPreferred, "skip-verify": sslRequired, "true": sslVerifyIdentity,
}

func spelling(word string) string {
	return strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(word))
}

// security is what a DSN says of TLS.
type security struct {
	mode sslMode
	// authority is a file of certificates. Each connection reads it anew, so that it can be replaced.
	authority string
	// outdated says that the server offers only a TLS that Go does not speak. A failed handshake
	// shows in its log and counts against this host, so it is not tried again while logins succeed.
	outdated *atomic.Bool
}

// dsnOptions splits either form of DSN before its options. The driver would look for the
// last slash, which may be one of a file's path.
var dsnOptions = regexp.MustCompile(
	`(?s)^((?:mysql|mariadb)://[^?]*|(?:.*@)?(?:(?:tcp[46]?|unix)(?:\([^)]*\))?)?/[^/?]*)(?:\?(.*))?$`)

// cutSecurity returns a DSN without the options that the driver would take for variables to set.
func cutSecurity(text string) (rest string, s security, err error) {
	parts := dsnOptions.FindStringSubmatch(text)
	if parts == nil || parts[2] == "" {
		return text, s, nil
	}
	var kept []string
	for option := range strings.SplitSeq(parts[2], "&") {
		name, value, _ := strings.Cut(option, "=")
		switch name := spelling(name); {
		case name == "sslmode":
			s.mode = sslModes[spelling(value)]
			if s.mode == sslUnset {
				return "", s, errors.New("the DSN's ssl-mode is unknown; " +
					"write DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
			}
		case name == "sslca" || name == "sslrootcert":
			s.authority, err = url.PathUnescape(value)
			if err != nil || value == "" {
				return "", s, errors.New("the DSN's ssl-ca is no path; name a file, with any % or & percent-encoded")
			}
		case strings.HasPrefix(name, "ssl"):
			return "", s, errors.New("the DSN has an unknown ssl option; it takes ssl-mode and ssl-ca")
		default:
			kept = append(kept, option)
		}
	}
	return parts[1] + "?" + strings.Join(kept, "&"), s, nil
}

// settle takes TLS over from the driver, and fills in the mysql client's defaults.
func (s *security) settle(config *mysql.Config) error {
	switch named := driverModes[config.TLSConfig]; {
	case named != sslUnset && s.mode != sslUnset && named != s.mode:
		return errors.New("the DSN's tls and ssl-mode contradict each other; keep only ssl-mode")
	case s.mode != sslUnset:
		config.AllowFallbackToPlaintext = false
	case named != sslUnset:
		s.mode = named
	case s.authority != "":
		s.mode = sslVerifyCA
	case config.Net == "unix":
		s.mode = sslDisabled
	default:
		s.mode = sslPreferred
	}
	config.TLS, config.TLSConfig, s.outdated = nil, "", new(atomic.Bool)
	config.AllowFallbackToPlaintext = config.AllowFallbackToPlaintext || s.mode == sslPreferred
	return nil
}

// verifies reports whether the server's certificate is checked. Whoever names an authority expects that.
func (s security) verifies() bool { return s.mode >= sslVerifyCA || s.authority != "" }

// tlsConfig returns nil for a connection in clear.
func (s security) tlsConfig(address string) (*tls.Config, error) {
	if s.mode == sslDisabled {
		return nil, nil
	}
	config := &tls.Config{InsecureSkipVerify: s.mode != sslVerifyIdentity}
	config.ServerName, _, _ = net.SplitHostPort(address) // A socket has none.
	if s.authority != "" {
		content, err := userfile.Read(s.authority, userfile.Document)
		if err != nil {
			return nil, fmt.Errorf("the DSN's ssl-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(content) {
			return nil, fmt.Errorf("the DSN's ssl-ca: %s holds no certificate; name a PEM file", s.authority)
		}
	}
	if s.verifies() && config.InsecureSkipVerify {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyChain(state.PeerCertificates, config.RootCAs)
		}
	}
	return config, nil
}

// verifyChain ignores the host's name, which the certificates that MySQL generates do not have.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

// explainTLS adds the remedy to a failure of TLS.
func explainTLS(err error) error {
	_, misnamed := errors.AsType[x509.HostnameError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case misnamed:
		return fmt.Errorf("%w; use a name that it has, or ssl-mode=VERIFY_CA if MySQL generated it", err)
	case untrusted:
		return fmt.Errorf("%w; name the authority that signed it with ssl-ca=FILE in the DSN", err)
	case errors.Is(err, mysql.ErrNoTLS):
		return fmt.Errorf("%w; give the server a certificate, or write ssl-mode=PREFERRED in the DSN", err)
	}
	return err
}

// secure logs in over TLS where the DSN and the server allow it.
func (d DSN) secure(ctx context.Context) (*Conn, error) {
	config, err := d.security.tlsConfig(d.config.Addr)
	if err != nil {
		return nil, err
	}
	if config == nil || d.security.outdated.Load() {
		conn, _, err := d.logIn(ctx, nil)
		if err != nil {
			d.security.outdated.Store(false) // It may be down for an upgrade.
		}
		return conn, err
	}
	// An outdated server just hangs up, as a bad network does. Only the server does so twice.
	for range 2 {
		conn, shookHands, err := d.logIn(ctx, config)
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		if err == nil || shookHands || untrusted || !inHandshake(ctx, err) {
			return conn, explainTLS(err)
		}
		if d.security.mode != sslPreferred || d.security.verifies() {
			return nil, fmt.Errorf("the TLS handshake: %w; the server must speak TLS 1.2 or later", err)
		}
	}
	conn, _, err := d.logIn(ctx, nil)
	d.security.outdated.Store(err == nil)
	return conn, err
}

// inHandshake rules out what comes before one. The errors of a handshake have no type in common.
func inHandshake(ctx context.Context, err error) bool {
	_, refused := errors.AsType[*mysql.MySQLError](err)
	failure, _ := errors.AsType[*net.OpError](err)
	undialed := failure != nil && failure.Op == "dial"
	return ctx.Err() == nil && !refused && !undialed &&
		!errors.Is(err, mysql.ErrInvalidConn) && !errors.Is(err, mysql.ErrNoTLS)
}

// logIn returns the driver's own errors. With no config, the connection is in clear.
func (d DSN) logIn(ctx context.Context, config *tls.Config) (_ *Conn, shookHands bool, err error) {
	settings := d.config.Clone()
	settings.MultiStatements = d.together
	if config != nil {
		settings.TLS = config.Clone()
		// The driver does not say whether the server has offered TLS.
		settings.TLS.VerifyConnection = func(state tls.ConnectionState) error {
			shookHands = true
			if config.VerifyConnection == nil {
				return nil
			}
			return config.VerifyConnection(state)
		}
	}
	connector, err := mysql.NewConnector(settings)
	if err != nil {
		return nil, false, err
	}
	c := &Conn{pool: sql.OpenDB(connector), Login: d.Login()}
	c.conn, err = c.pool.Conn(ctx)
	if err != nil {
		_ = c.pool.Close()
		return nil, shookHands, err
	}
	if shookHands {
		c.TLS, c.Verified = config, d.security.verifies()
	}
	return c, shookHands, nil
}
