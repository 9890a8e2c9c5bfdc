package extract

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
	"github.com/afterimage-db/afterimage/internal/mysql/system"
)

// Accounts are the users and roles of a server.
type Accounts []Account

// Access is what it takes to judge a server's accounts.
type Access struct {
	// Login is the account that read them, and Hostname the server's own.
	Login    Account `json:"login,omitzero"`
	Hostname string  `json:"hostname,omitempty"`
	// Privileges are those that the server knows, in upper case.
	Privileges []string `json:"privileges,omitempty"`
	// Unlocked are those of the release's own users, all at localhost, that someone has unlocked.
	Unlocked []string `json:"unlocked,omitempty"`
	// MandatoryRoles is MySQL's setting, which gives roles to every account without a grant.
	MandatoryRoles string `json:"mandatory_roles,omitempty"`
}

// ofRelease are the users that a release makes for its own views and plugins.
var ofRelease = []string{"mysql.sys", "mysql.session", "mysql.infoschema", "mariadb.sys"}

// ComesWithRelease reports whether it is one that ReadAccounts leaves out.
func (a Account) ComesWithRelease() bool {
	return a.Host == "localhost" && slices.Contains(ofRelease, a.User)
}

// Locked reports whether nobody can log in as it.
func (a Account) Locked(d sqltext.Dialect) bool { return sqltext.Locks(string(a.Create), d, false) }

// ReadAccounts leaves out the accounts that belong to the server's release.
func ReadAccounts(ctx context.Context, conn *dbconn.Conn) (accounts Accounts, access Access, err error) {
	var login string
	if err := conn.Scan(ctx, "SELECT CURRENT_USER(), @@hostname", &login, &access.Hostname); err != nil {
		return nil, Access{}, err
	}
	at := strings.LastIndexByte(login, '@')
	access.Login = Account{User: login[:max(at, 0)], Host: login[at+1:]}
	privileges, err := conn.Rows(ctx, "SHOW PRIVILEGES")
	if err != nil {
		return nil, Access{}, err
	}
	for _, row := range privileges {
		access.Privileges = append(access.Privileges, strings.ToUpper(row[0]))
	}
	if conn.Dialect.MySQLSince(80002) {
		if err := conn.Scan(ctx, "SELECT IFNULL(@@mandatory_roles, '')", &access.MandatoryRoles); err != nil {
			return nil, Access{}, err
		}
	}
	isRole, second := "0", "''"
	if conn.Dialect.MariaDB {
		isRole = "is_role = 'Y'"
	} else if conn.Dialect.MySQLSince(80014) {
		second = "user_attributes ->> '$.additional_password'"
	}
	listed, err := conn.Rows(ctx, "SELECT user, host, "+isRole+", "+second+" FROM mysql.user ORDER BY 3 DESC, 1, 2")
	if err != nil {
		return nil, Access{}, err
	}
	for _, row := range listed {
		a := Account{User: row[0], Host: row[1], Role: row[2] == "1", SecondPassword: []byte(row[3])}
		err := a.show(ctx, conn)
		if err != nil && a.ignored(ctx, conn, err) {
			continue
		}
		if err != nil {
			return nil, Access{}, fmt.Errorf("account %s: %w", a.Quoted(), err)
		}
		if !a.ComesWithRelease() {
			accounts = append(accounts, a)
		} else if !a.Locked(conn.Dialect) {
			access.Unlocked = append(access.Unlocked, a.User)
		}
	}
	return accounts, access, nil
}

func (a *Account) show(ctx context.Context, conn *dbconn.Conn) error {
	var statements [][]string
	if !a.Role {
		shown, err := conn.Rows(ctx, "SHOW CREATE USER "+a.Quoted())
		if err != nil {
			return err
		}
		// MariaDB adds an ALTER USER for a password that both has a lifetime and has expired.
		a.Create, statements = []byte(shown[0][0]), shown[1:]
	}
	grants, err := conn.Rows(ctx, "SHOW GRANTS FOR "+a.Quoted())
	for _, row := range append(grants, statements...) {
		a.Grants = append(a.Grants, []byte(row[0]))
	}
	return err
}

// ignored reports whether the server lists an account and yet does not know it, so that nobody can log in as it. It
// does so with one at a host's name under skip_name_resolve, and with one that was written into its tables by hand.
func (a *Account) ignored(ctx context.Context, conn *dbconn.Conn, refusal error) bool {
	const errNoRow, errNoGrant, errFailed = 1133, 1141, 1396
	if !slices.Contains([]uint16{errNoRow, errNoGrant, errFailed}, dbconn.Code(refusal)) {
		return false
	}
	listed, _ := conn.Rows(ctx, "SELECT user, host FROM mysql.user") // Else it may just have been dropped.
	return slices.ContainsFunc(listed, func(row []string) bool { return row[0] == a.User && row[1] == a.Host })
}

// readAccounts fails a snapshot that may not read them. A comparison can do without.
func (l *cataloger) readAccounts(ctx context.Context) (err error) {
	if !l.Whole && !l.Accounts {
		return nil
	}
	l.catalog.Accounts, l.catalog.Access, err = ReadAccounts(ctx, l.admin)
	if dbconn.Denied(err) && !l.Whole {
		return nil
	}
	return err
}

// WasRead is false if the accounts were not asked for, were refused, or came from an agent of an earlier release.
func (s Access) WasRead() bool { return len(s.Privileges) > 0 }

// Find returns the account of the same name. A role of MySQL's is an account at any host.
func (s Accounts) Find(a Account) (Account, bool) {
	i := slices.IndexFunc(s, func(b Account) bool {
		return a.User == b.User && (a.Host == b.Host && a.Role == b.Role || a.Role != b.Role && a.Host+b.Host == "%")
	})
	if i < 0 {
		return Account{}, false
	}
	return s[i], true
}

// installed are the users that a package or an image makes for each server, with a password of its own.
var installed = []string{"root", "mysql", "debian-sys-maint", "healthcheck"}

// Owns reports whether an account is each server's own affair: the one that afterimage logs in as, which is
// made outside the log, or one from the server's installation or provider.
// Root from another host is neither.
func (s Access) Owns(a Account) bool {
	onHost := s.Hostname != "" && strings.EqualFold(a.Host, s.Hostname)
	local := onHost || slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, a.Host)
	switch {
	case a.Role:
		return false
	case system.IsProvidersUser(a.User):
		return true
	case a.User == "":
		return onHost
	case a.User == s.Login.User && (a.Host == s.Login.Host || a.User != "root"):
		return true
	}
	return local && slices.Contains(installed, a.User)
}

// Lacks reports whether the server does not know a privilege that the other does.
func (s Access) Lacks(p Privilege, other Access) bool {
	return !slices.Contains(s.Privileges, p.Name) && slices.Contains(other.Privileges, p.Name)
}
