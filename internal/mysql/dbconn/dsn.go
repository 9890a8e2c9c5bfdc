// Package dbconn opens connections to MySQL and MariaDB servers.
//
// Invariant: no error or string that leaves it holds a password.
package dbconn

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const dialTimeout = 5 * time.Second

// The libraries' own errors quote the text, password and all.
var errDSN = errors.New("the DSN is malformed; write user:password@tcp(host:3306)/ or " +
	"mysql://user:password@host:3306, where special characters must be percent-encoded")

// DSN says how to reach a server. Printing it shows no password.
type DSN struct {
	config   *mysql.Config
	security security
	// options are those of its text, as they were typed.
	options string
	// file, if it is set, has the DSN that counts.
	file *dsnFile
	// unlogged is nil unless Unlogged has set it.
	unlogged func(identity string) bool
	signer   Signer
	quiet    bool
	together bool
}

// ParseDSN reads go-sql-driver's form, or a mysql:// URL.
func ParseDSN(text string) (DSN, error) {
	parse := mysql.ParseDSN
	if strings.HasPrefix(text, "mysql://") || strings.HasPrefix(text, "mariadb://") {
		parse = parseURL
	}
	var options string
	if parts := dsnOptions.FindStringSubmatch(text); parts != nil {
		options = parts[2]
	}
	text, security, err := cutSecurity(text)
	if err != nil {
		return DSN{}, err
	}
	config, err := parse(text)
	if err != nil || text == "" || !strings.HasPrefix(config.Net, "tcp") && config.Net != "unix" {
		return DSN{}, errDSN
	}
	if err := security.settle(config); err != nil {
		return DSN{}, err
	}
	config.Timeout = cmp.Or(config.Timeout, dialTimeout)
	config.MaxAllowedPacket = 0 // Ask the server.
	config.Logger = &mysql.NopLogger{}
	// Statements from a log must reach the server as they are, one at a time.
	config.MultiStatements, config.AllowAllFiles, config.ParseTime, config.ClientFoundRows = false, false, false, false
	config.DBName = ""
	return DSN{config: config, security: security, options: options}, nil
}

// CheckDSN is ParseDSN for a DSN that a user has just given. It also reads the file that ssl-ca names.
func CheckDSN(text string) (DSN, error) {
	dsn, err := ParseDSN(text)
	if err == nil {
		_, err = dsn.security.tlsConfig(dsn.config.Addr)
	}
	return dsn, err
}

func parseURL(text string) (*mysql.Config, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Fragment != "" {
		return nil, errDSN
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306"))
	config, err := mysql.ParseDSN("tcp(" + address + ")/?" + u.RawQuery)
	if err != nil {
		return nil, err
	}
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	return config, nil
}

func (d DSN) String() string {
	login := d.Login()
	return login.User + "@" + login.Addr
}

// Login is a DSN's parts, for a client that is not go-sql-driver.
type Login struct{ Net, Addr, User, Password string }

// Login returns the parts.
func (d DSN) Login() Login {
	if d.file != nil {
		return d.file.latest.Load().Login()
	}
	return Login{Net: d.config.Net, Addr: d.config.Addr, User: d.config.User, Password: d.config.Passwd}
}
