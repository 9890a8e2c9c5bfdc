package holders

import (
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// statement is one that is being applied. Its methods report whether its effect is certain.
type statement struct {
	*ledger
	sqltext.Summary
	record change.Record
}

func (l *ledger) read(r change.Record) statement {
	return statement{l, sqltext.Summarize(r.SQL, l.server, ""), r}
}

func (s statement) parser() sqltext.Parser { return sqltext.NewParser(s.record.SQL, s.server) }

// has reports whether some words occur in a row.
func (s statement) has(words ...string) bool {
	for p := s.parser(); !p.Done(); p.Next() {
		if p.Accept(words...) {
			return true
		}
	}
	return false
}

// namesInvoker passes over a change of one's own password.
func (s statement) namesInvoker() bool {
	return s.Verb != "ALTER" && (s.has("CURRENT_USER") || s.has("CURRENT_ROLE"))
}

func (s statement) apply() bool {
	switch s.Verb {
	case "GRANT", "REVOKE":
		return s.changePrivileges()
	case "CREATE":
		return s.create()
	case "DROP":
		for _, name := range s.Accounts {
			s.drop(s.defined(name))
		}
	case "RENAME":
		return s.rename()
	case "ALTER":
		for _, name := range s.Accounts {
			if held := s.accounts[lowered(name)]; held != nil {
				held.locked = s.has("ACCOUNT", "LOCK") || held.locked && !s.has("ACCOUNT", "UNLOCK")
			}
		}
	}
	return true
}

// defined returns the account that CREATE or DROP means by a name.
func (s statement) defined(name sqltext.AccountName) sqltext.AccountName {
	if s.server.MariaDB && s.Object == "ROLE" {
		name.Host = ""
	}
	return lowered(name)
}

func (s statement) create() bool {
	for _, name := range s.Accounts {
		name = s.defined(name)
		if s.has("OR", "REPLACE") {
			s.drop(name)
		}
		if s.accounts[name] != nil && s.has("NOT", "EXISTS") {
			continue
		}
		s.drop(name)
		// A role of MySQL's is a locked user.
		s.open(name).locked = s.has("ACCOUNT", "LOCK") || s.Object == "ROLE" && !s.server.MariaDB
		if name.Host == "" {
			s.giveToCreator(name)
		}
	}
	return !s.has("DEFAULT", "ROLE")
}

// giveToCreator does what MariaDB does with a new role.
func (s statement) giveToCreator(role sqltext.AccountName) {
	for name, held := range s.accounts {
		if spell(name) == s.record.Actor.Account && !s.has("WITH", "ADMIN") {
			held.privileges.grant(roleGrant(role, true))
			return
		}
	}
	s.doubt(s.record, "created the role "+role.User+", which its admin then holds without that being listed")
}

func (l *ledger) drop(name sqltext.AccountName) {
	delete(l.accounts, name)
	for _, held := range l.accounts {
		held.privileges.revoke(roleGrant(name, false))
	}
}

func (s statement) rename() bool {
	certain := len(s.Accounts)%2 == 0
	for pair := range slices.Chunk(s.Accounts, 2) {
		from, to := lowered(pair[0]), lowered(pair[len(pair)-1])
		held := s.accounts[from]
		if held == nil {
			certain = false
			continue
		}
		delete(s.accounts, from)
		s.accounts[to] = held
	}
	return certain
}

func (s statement) changePrivileges() bool {
	p := s.parser()
	p.Next()
	if s.Verb == "REVOKE" && p.Is("ALL") && !s.has("ON") {
		return s.revokeAll()
	}
	listed, certain := s.listed()
	if !certain || len(s.Accounts) == 0 {
		return false
	}
	for _, name := range s.Accounts {
		held := s.open(s.meant(name)).privileges // Some servers create an account at its first grant.
		// MySQL's exceptions to a global privilege have rules of their own.
		certain = certain && !held.hasAny(extract.Revoked)
		for _, one := range listed {
			if s.Verb == "GRANT" {
				held.grant(s.withRole(one))
				continue
			}
			// Releases of MySQL differ in how far that reaches.
			beyond := one.On == extract.Everywhere && strings.HasPrefix(one.Name, "ALL") && !s.server.MariaDB
			certain = held.revoke(s.withRole(one)) && certain && !beyond
		}
	}
	return certain
}

// listed returns what is granted or revoked, by putting it as SHOW GRANTS would.
func (s statement) listed() (listed []extract.Privilege, certain bool) {
	p := s.parser()
	p.Next()
	p.Accept("IF", "EXISTS")
	start := p
	if p.Is("ADMIN") && p.Peek().Is("OPTION") || s.has("AS") || !p.SkipTo("ON", "TO", "FROM") {
		return nil, false
	}
	line := "GRANT " + p.Since(start)
	if p.Accept("ON") {
		p.Accept("TABLE")
		level := p
		if !p.SkipTo("TO", "FROM") {
			return nil, false
		}
		// A record lacks the default database.
		if ahead := level; !start.Is("PROXY") && (!ahead.SkipTo(".", "TO", "FROM") || !ahead.Is(".")) {
			return nil, false
		}
		line += " ON " + p.Since(level)
	}
	line += " TO `x`@`%`"
	if s.Verb == "GRANT" && p.SkipTo("OPTION") {
		line += " WITH GRANT OPTION"
	}
	listed = extract.Account{User: "x", Grants: [][]byte{[]byte(line)}}.Privileges(s.server)
	return listed, len(listed) > 0 || start.Is("USAGE")
}

func (s statement) revokeAll() bool {
	certain := true
	for _, name := range s.Accounts {
		held := s.open(s.meant(name)).privileges
		maps.DeleteFunc(held, func(p privilege, _ bool) bool {
			return p.kind == extract.Granted || p.kind == extract.Revoked
		})
		certain = certain && len(held) == 0 // Servers differ in what becomes of roles and proxies.
	}
	return certain
}
