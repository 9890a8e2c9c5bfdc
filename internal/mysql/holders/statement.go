package holders

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// statement is one that is being applied. The methods that apply it report whether its effect is certain.
type statement struct {
	*ledger
	sqltext.Summary
	text    string
	dialect sqltext.Dialect
	// database is the session's default, and at the statement's position.
	database, at string
	failed       bool
}

func (l *ledger) read(q *binlog.Query, at string) statement {
	text, dialect := q.Readable()
	if q.Session.Invoker != nil {
		text = sqltext.NameInvoker(text, dialect, *q.Session.Invoker)
	}
	return statement{l, sqltext.Summarize(text, dialect, ""), text, dialect, q.Database, at, q.ErrorCode != 0}
}

func (s statement) parser() sqltext.Parser { return sqltext.NewParser(s.text, s.dialect) }

// after returns what follows some words, if they occur in a row.
func (s statement) after(words ...string) (p sqltext.Parser, found bool) {
	for p = s.parser(); !p.Done(); p.Next() {
		if p.Accept(words...) {
			return p, true
		}
	}
	return p, false
}

func (s statement) has(words ...string) bool {
	_, found := s.after(words...)
	return found
}

// account consumes a name. MariaDB takes one without a host for a role, if it can.
func (s statement) account(p *sqltext.Parser) (n name, named bool) {
	typed, bare, named := p.Account()
	n = name{user: typed.User, host: strings.ToLower(typed.Host)}
	role := name{user: n.user, role: true}
	switch {
	case !s.dialect.MariaDB:
	case n.host == "":
		n.host = "%"
	case !bare || s.Object == "USER":
	case strings.EqualFold(n.user, public.user) && s.dialect.MariaDBSince(101100):
		n = public
	case s.accounts[role] != nil:
		n = role
	}
	return n, named
}

// public is the role that all accounts of MariaDB have. It is there from its first grant on.
var public = name{user: "PUBLIC", role: true}

// roles consumes a list of them.
func (s statement) roles(p *sqltext.Parser) (roles []name) {
	for more := true; more; more = p.Accept(",") {
		role, _ := s.account(p)
		if s.dialect.MariaDB {
			role = name{user: role.user, role: true}
		}
		roles = append(roles, role)
	}
	return roles
}

// subjects returns the accounts that it acts on. All is false if the text does not name one of them.
func (s statement) subjects() (names []name, all bool) {
	p := s.parser()
	if s.Object == "" {
		p.SkipTo("TO", "FROM")
		p.Next()
	} else {
		p.Head()
	}
	if s.Object == "ROLE" {
		return s.roles(&p), true
	}
	all = true
	for more := true; more; more = p.Accept(",") || s.Verb == "RENAME" && p.Accept("TO") {
		n, named := s.account(&p)
		if all = all && named; named {
			names = append(names, n)
		}
		if s.Verb != "RENAME" {
			p.SkipTo(",", "ROLE") // After DEFAULT ROLE and WITH ROLE, commas part roles that are not acted on.
		}
	}
	return names, all
}

// bearsOnGrants is false for one that sets a password or a default role, or flushes.
func (s statement) bearsOnGrants() bool {
	return s.Verb != "FLUSH" && s.Verb != "SET" && (s.Verb != "ALTER" || s.has("ACCOUNT"))
}

func (s statement) take() {
	names, all := s.subjects()
	ofRelease := func(n name) bool { return extract.Account{User: n.user, Host: n.host}.ComesWithRelease() }
	if s.Class != sqltext.Account || s.failed || !all || !s.apply(names) || slices.ContainsFunc(names, ofRelease) {
		s.unsettle()
	}
}

func (s statement) unsettle() {
	if s.Class != sqltext.Account {
		routine := slices.Contains([]string{"PROCEDURE", "FUNCTION", "PACKAGE", "PACKAGE BODY"}, s.Object)
		if routine && s.Verb != "ALTER" {
			s.doubt(s.at, "created or dropped a routine, with which the server itself grants or revokes rights on it")
		}
		return
	}
	if !s.bearsOnGrants() {
		return
	}
	names, all := s.subjects()
	for _, n := range names {
		held := s.open(n)
		held.unsettled = listed(held.unsettled, s.at)
	}
	if !all {
		s.doubt(s.at, "acted on an account that it does not name")
	}
	if s.Object == "ROLE" {
		s.doubt(s.at, "may have created or dropped a role, and so changed who holds that")
	}
}

func (s statement) apply(names []name) (certain bool) {
	switch {
	case !s.bearsOnGrants():
	case s.Verb == "GRANT", s.Verb == "REVOKE":
		return s.changePrivileges(names)
	case s.Verb == "CREATE":
		return s.create(names)
	case s.Verb == "RENAME":
		return s.rename(names)
	case s.Verb == "DROP":
		for _, n := range names {
			s.drop(n)
		}
	case s.Verb == "ALTER":
		return s.alter(names)
	}
	return true
}

func (s statement) alter(names []name) (certain bool) {
	certain = true
	for _, n := range names {
		if held := s.accounts[n]; held != nil {
			held.locked = sqltext.Locks(s.text, s.dialect, held.locked)
		} else {
			certain = certain && s.has("IF", "EXISTS")
		}
	}
	return certain
}

func (s statement) create(names []name) (certain bool) {
	certain = true
	for _, n := range names {
		if s.accounts[n] != nil && s.has("NOT", "EXISTS") {
			certain = certain && !s.has("DEFAULT", "ROLE")
			continue
		}
		s.drop(n)
		held := s.open(n)
		// A role of MySQL's is a locked user.
		held.locked = sqltext.Locks(s.text, s.dialect, s.Object == "ROLE" && !n.role)
		if p, found := s.after("DEFAULT", "ROLE"); found {
			for _, role := range s.roles(&p) {
				held.privileges.grant(roleGrant(role, false))
			}
		}
		if n.role {
			s.giveToAdmin(n)
		}
	}
	return certain
}

// giveToAdmin does what MariaDB does with a new role.
func (s statement) giveToAdmin(role name) {
	p, found := s.after("WITH", "ADMIN")
	if admin, named := s.account(&p); found && named && s.accounts[admin] != nil {
		s.accounts[admin].privileges.grant(roleGrant(role, true))
		return
	}
	s.doubt(s.at, "created the role "+role.user+", which its admin then holds without that being listed")
}

func (s statement) rename(names []name) (certain bool) {
	certain = len(names)%2 == 0
	for pair := range slices.Chunk(names, 2) {
		held := s.accounts[pair[0]]
		if held == nil {
			certain = false
			continue
		}
		delete(s.accounts, pair[0])
		s.accounts[pair[len(pair)-1]] = held
	}
	return certain
}
