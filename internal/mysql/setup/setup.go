// Package setup makes the accounts of agent and applier on a source and its standby, with an administrator's login.
//
// Invariant: nothing that it does reaches a binary log, and it changes no account that it has not made.
package setup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/connlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// The users that it makes. Each server gets both, so that the two can trade places.
const (
	AgentUser   = "afterimage_agent"
	ApplierUser = "afterimage_applier"
)

// AnyHost is the host of an account that may log in from anywhere.
const AnyHost = "%"

// Server is one that an administrator has logged in to.
type Server struct {
	// AgentDSN and ApplierDSN have their passwords, which no other server shares. MakeAccounts sets them.
	AgentDSN, ApplierDSN string

	admin dbconn.DSN
	conn  *dbconn.Conn
	// made are the accounts to drop if the set-up fails.
	made []string
}

// Open logs in, and refuses a server that has one of the accounts already.
func Open(ctx context.Context, admin dbconn.DSN) (*Server, error) {
	conn, err := admin.Connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("log in as %s: %w", admin, err)
	}
	s := &Server{admin: admin, conn: conn}
	err = conn.StopLogging(ctx)
	if err == nil {
		err = s.checkUnused(ctx)
	}
	if err != nil {
		conn.Close()
		return nil, s.explain(err)
	}
	return s, nil
}

// Close ends the administrator's connection.
func (s *Server) Close() { s.conn.Close() }

// Addr is the server's host and port, or its socket.
func (s *Server) Addr() string { return s.admin.Login().Addr }

func (s *Server) explain(err error) error {
	if dbconn.Denied(err) {
		return fmt.Errorf("%s: %w; name an administrator who has ALL PRIVILEGES WITH GRANT OPTION, or make the "+
			"accounts yourself with `afterimage doctor --grants`, and run `afterimage source add`", s.admin, err)
	}
	return fmt.Errorf("%s: %w", s.Addr(), err)
}

func (s *Server) checkUnused(ctx context.Context) error {
	rows, err := s.conn.Rows(ctx, fmt.Sprintf("SELECT user, host FROM mysql.user WHERE user IN (%s, %s) ORDER BY 1, 2",
		dbconn.Quote(AgentUser), dbconn.Quote(ApplierUser)))
	if err != nil || len(rows) == 0 {
		return err
	}
	var accounts []string
	for _, row := range rows {
		accounts = append(accounts, account(row[0], row[1]))
	}
	return fmt.Errorf("the server has been set up before. If no mirror uses it any more, run this there, and try "+
		"again: SET sql_log_bin = 0; DROP USER %s", strings.Join(accounts, ", "))
}

func account(user, host string) string { return dbconn.Quote(user) + "@" + dbconn.Quote(host) }

// Hosts returns those for which the servers need accounts, so that the wanted ones may log in. An anonymous account
// for a host comes before every account for any host, so each such host gets accounts of its own.
func Hosts(ctx context.Context, servers []*Server, wanted []string) ([]string, error) {
	hosts := slices.Clone(wanted)
	for _, s := range servers {
		rows, err := s.conn.Rows(ctx, "SELECT host FROM mysql.user WHERE user = '' AND host <> ''")
		if err != nil {
			return nil, s.explain(err)
		}
		if slices.Contains(wanted, AnyHost) {
			hosts = append(hosts, slices.Concat(rows...)...)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts), nil
}

// MakeAccounts makes both accounts for each host. The applier's has every privilege, since it repeats each of the
// source's own grants.
func (s *Server) MakeAccounts(ctx context.Context, hosts []string) (err error) {
	s.AgentDSN, err = s.makeUser(ctx, AgentUser, hosts, strings.Join(agentPrivileges(s.conn), ", "), "")
	if err == nil {
		s.ApplierDSN, err = s.makeUser(ctx, ApplierUser, hosts, "ALL PRIVILEGES", " WITH GRANT OPTION")
	}
	if err != nil {
		return s.explain(err)
	}
	return nil
}

func (s *Server) makeUser(ctx context.Context, user string, hosts []string, privileges, option string) (string, error) {
	password := rand.Text() + "-aZ7" // The ending meets the usual password policies.
	for _, host := range hosts {
		name := account(user, host)
		if err := s.conn.Exec(ctx, "CREATE USER "+name+" IDENTIFIED BY "+dbconn.Quote(password)); err != nil {
			return "", fmt.Errorf("create %s: %w", name, err)
		}
		s.made = append(s.made, name)
		if err := s.conn.Exec(ctx, "GRANT "+privileges+" ON *.* TO "+name+option); err != nil {
			return "", fmt.Errorf("give %s its privileges: %w", name, err)
		}
	}
	return s.admin.As(user, password), nil
}

// PrepareNaming installs the plugin that MariaDB needs for --connection-log auto. It logs nothing until an agent
// turns it on.
func (s *Server) PrepareNaming(ctx context.Context) error {
	state, err := connlog.Read(ctx, s.conn)
	if err == nil && !state.Installed() {
		err = s.conn.Exec(ctx, connlog.InstallPlugin)
	}
	if err != nil {
		return fmt.Errorf("%s: %s: %w", s.Addr(), connlog.InstallPlugin, err)
	}
	return nil
}

// DropAccounts takes back MakeAccounts. It logs in anew, as a cancelled statement ends its connection.
func (s *Server) DropAccounts(ctx context.Context) error {
	if len(s.made) == 0 {
		return nil
	}
	drop := "DROP USER " + strings.Join(s.made, ", ")
	conn, err := s.admin.Connect(ctx)
	if err == nil {
		defer conn.Close()
		err = conn.StopLogging(ctx)
	}
	if err == nil {
		err = conn.Exec(ctx, drop)
	}
	if err != nil {
		return errors.Join(s.explain(err), fmt.Errorf("run this there: SET sql_log_bin = 0; %s", drop))
	}
	return nil
}
