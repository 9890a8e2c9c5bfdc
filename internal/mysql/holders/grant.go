package holders

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// mariaDBNames has what MariaDB shows, from 10.5 on, for a privilege that it takes under another name too.
var mariaDBNames = map[string]string{
	"REPLICATION CLIENT": "BINLOG MONITOR", "REPLICATION REPLICA": "REPLICATION SLAVE",
	"REPLICA MONITOR": "SLAVE MONITOR", "READ ONLY ADMIN": "READ_ONLY ADMIN",
	"REPLICATION REPLICA ADMIN": "REPLICATION SLAVE ADMIN",
}

// changePrivileges applies a GRANT or a REVOKE.
func (s statement) changePrivileges(names []name) (certain bool) {
	if s.has("IGNORE", "UNKNOWN", "USER") {
		names = slices.DeleteFunc(slices.Clone(names), func(n name) bool { return s.accounts[n] == nil })
	}
	p := s.parser()
	p.Next()
	p.Accept("IF", "EXISTS")
	everything, onlyOption := p.Is("ALL") && !s.has("ON"), p.Accept("ADMIN", "OPTION", "FOR")
	listed, certain := s.listed(p)
	if !everything && !certain {
		return false
	}
	certain = true
	for _, n := range names {
		// Some servers create an account at its first grant. Any other has come without the log.
		certain = certain && (s.accounts[n] != nil || n == public || s.has("IDENTIFIED"))
		held := s.open(n).privileges
		switch {
		case everything:
			certain = s.revokeAll(held) && certain
		case onlyOption:
			for _, role := range listed {
				delete(held, privilege{kind: extract.RoleGranted, name: adminOption, on: role.On})
			}
		default:
			certain = s.change(held, listed) && certain
		}
	}
	return certain
}

func (s statement) change(held privileges, listed []extract.Privilege) (certain bool) {
	certain = !held.hasAny(extract.Revoked) // MySQL's exceptions to a global privilege have rules of their own.
	for _, one := range listed {
		if s.Verb == "GRANT" {
			held.grant(one)
			continue
		}
		// Releases of MySQL differ in how far ALL reaches, and a dynamic privilege has a grant option of its own.
		option := held[privilege{name: grantOption, on: extract.Everywhere}]
		beyond := one.On == extract.Everywhere && !s.dialect.MariaDB &&
			(one.Name == "ALL" || one.Name == all || option && strings.Contains(one.Name, "_"))
		certain = held.revoke(one) && certain && !beyond
	}
	return certain
}

func (s statement) revokeAll(held privileges) (certain bool) {
	maps.DeleteFunc(held, func(p privilege, _ bool) bool {
		return p.kind == extract.Granted || p.kind == extract.Revoked ||
			p.kind == extract.RoleGranted && s.dialect.MariaDB
	})
	return !held.hasAny(extract.ProxyGranted) // Servers differ in what becomes of those.
}

// listed returns what is granted or revoked, as SHOW GRANTS would have it.
func (s statement) listed(list sqltext.Parser) (listed []extract.Privilege, certain bool) {
	p, grantable := list, s.Verb == "GRANT" && (s.has("GRANT", "OPTION") || s.has("ADMIN", "OPTION"))
	if s.has("WITH", "ROLE") || !p.SkipTo("ON", "TO", "FROM") {
		return nil, false
	}
	names := p.Since(list)
	if !p.Accept("ON") {
		for _, role := range s.roles(&list) {
			listed = append(listed, roleGrant(role, grantable))
		}
		return listed, true
	}
	if list.Is("PROXY") {
		proxied, _, named := p.Account()
		if proxied.Host = strings.ToLower(proxied.Host); s.dialect.MariaDB {
			proxied.Host = cmp.Or(proxied.Host, "%")
		}
		on := extract.Account{User: proxied.User, Host: proxied.Host}.Quoted()
		return []extract.Privilege{{Kind: extract.ProxyGranted, Name: "PROXY", On: on, Grantable: grantable}}, named
	}
	level, certain := s.level(&p)
	line := "GRANT " + names + " ON " + level + " TO `x`@`%`"
	if grantable {
		line += " WITH GRANT OPTION"
	}
	listed = extract.Account{User: "x", Grants: [][]byte{[]byte(line)}}.Privileges(s.dialect)
	for i, one := range listed {
		if s.dialect.MariaDBSince(100502) {
			listed[i].Name = cmp.Or(mariaDBNames[one.Name], one.Name)
		}
	}
	return listed, certain && (len(listed) > 0 || list.Is("USAGE"))
}

// level consumes what follows ON, and spells it in full.
func (s statement) level(p *sqltext.Parser) (level string, certain bool) {
	p.Accept("TABLE")
	for p.IsAny("PROCEDURE", "FUNCTION", "PACKAGE", "BODY", "LIBRARY") && !p.Peek().IsAny(".", "TO", "FROM") {
		level += p.Text + " "
		p.Next()
	}
	part := func() string {
		text, named := p.Name()
		if !named {
			p.Accept("*")
		}
		return text
	}
	on := change.TableName{Database: s.database, Table: part()}
	if p.Accept(".") {
		on.Database, on.Table = on.Table, part()
	}
	on, certain = s.stored(on), p.IsAny("TO", "FROM")
	switch {
	case on.Database == "":
		return extract.Everywhere, certain && on.Table == ""
	case on.Table == "":
		return sqltext.QuoteName(on.Database) + ".*", certain
	}
	return level + sqltext.QuoteName(on.Database) + "." + sqltext.QuoteName(on.Table), certain
}
