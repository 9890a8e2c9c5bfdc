// Package holders works out who held which grant, from a snapshot's accounts and the statements since.
//
// Invariant: it never guesses. A statement whose effect is not certain is listed with each account that it names, or
// else as a doubt about all.
package holders

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// mostListed bounds the positions that are listed for an account, and the doubts.
const mostListed = 100

// ledger implements engine.Accounts.
type ledger struct {
	server   sqltext.Dialect
	from, to stream.Position
	// accounts has a role of MariaDB's under a name with no host.
	accounts map[sqltext.AccountName]*account
	doubts   []string
}

type account struct {
	locked     bool
	privileges privileges
	unsettled  []string
}

// Read takes a snapshot's catalog. It returns nil if that has no accounts.
func Read(data []byte) (engine.Accounts, error) {
	var catalog extract.Catalog
	if err := json.Unmarshal(data, &catalog); err != nil {
		return nil, fmt.Errorf("the accounts in the snapshot: %w", err)
	}
	if len(catalog.Accounts) == 0 {
		return nil, nil
	}
	l := &ledger{
		server: catalog.Server, from: catalog.ReadFrom, to: catalog.ReadTo,
		accounts: map[sqltext.AccountName]*account{},
	}
	for _, a := range catalog.Accounts {
		held := l.open(sqltext.AccountName{User: a.User, Host: a.Host})
		held.locked = bytes.Contains(a.Create, []byte(" ACCOUNT LOCK"))
		for _, p := range a.Privileges(l.server) {
			held.privileges.grant(l.withRole(p))
		}
	}
	return l, nil
}

func (l *ledger) Read() (from, to stream.Position) { return l.from, l.to }

// open returns an account, which it adds if there is none.
func (l *ledger) open(name sqltext.AccountName) *account {
	if l.accounts[name] == nil {
		l.accounts[name] = &account{privileges: privileges{}}
	}
	return l.accounts[name]
}

// meant returns the account that a statement means by a name. MariaDB takes one without a host for a role, if it can.
func (l *ledger) meant(name sqltext.AccountName) sqltext.AccountName {
	role := sqltext.AccountName{User: name.User}
	if !l.server.MariaDB || name.Host != "%" {
		return lowered(name)
	}
	if strings.EqualFold(name.User, "PUBLIC") {
		return sqltext.AccountName{User: "PUBLIC"}
	}
	if l.accounts[role] != nil {
		return role
	}
	return name
}

func lowered(name sqltext.AccountName) sqltext.AccountName {
	return sqltext.AccountName{User: name.User, Host: strings.ToLower(name.Host)}
}

func spell(name sqltext.AccountName) string { return strings.TrimSuffix(name.User+"@"+name.Host, "@") }

// withRole spells a role that is granted as it is spelled when it holds something.
func (l *ledger) withRole(p extract.Privilege) extract.Privilege {
	if p.Kind != extract.RoleGranted {
		return p
	}
	role := sqltext.AccountName{User: p.User, Host: p.Host}
	if l.server.MariaDB {
		role.Host = ""
	} else if role.Host == "" {
		role.Host = "%"
	}
	return roleGrant(lowered(role), p.Grantable)
}

func roleGrant(role sqltext.AccountName, admin bool) extract.Privilege {
	return extract.Privilege{Kind: extract.RoleGranted, On: spell(role), Grantable: admin}
}

func (l *ledger) Apply(r change.Record) {
	s := l.read(r)
	// A note says that the statement has failed in part, or could not be read.
	if r.Op != change.Account || r.Note != "" || s.namesInvoker() || !s.apply() {
		l.Unsettle(r)
	}
}

func (l *ledger) Unsettle(r change.Record) {
	s := l.read(r)
	switch {
	case r.Op == change.Unknown:
		l.doubt(r, "could not be read")
	case r.Op != change.Account:
		if (s.Object == "PROCEDURE" || s.Object == "FUNCTION") && s.Verb != "ALTER" {
			l.doubt(r, "created or dropped a routine, with which the server itself grants or revokes rights on it")
		}
	case s.Verb == "FLUSH" || s.Verb == "SET":
	default:
		for _, name := range s.Accounts {
			held := l.open(l.meant(name))
			held.unsettled = listed(held.unsettled, r.LongPosition())
		}
		if len(s.Accounts) == 0 || s.namesInvoker() {
			l.doubt(r, "acted on an account that it does not name")
		}
	}
}

func (l *ledger) doubt(r change.Record, what string) {
	l.doubts = listed(l.doubts, "the statement at "+r.LongPosition()+" "+what)
}

func listed(list []string, item string) []string {
	if len(list) < mostListed {
		return append(list, item)
	}
	return append(list[:mostListed], "and more")
}

func (l *ledger) Holders() (holders []engine.Holder, doubts []string) {
	for name, a := range l.accounts {
		holders = append(holders, engine.Holder{
			Account: spell(name), Role: name.Host == "", Locked: a.locked, Grants: a.privileges.lines(),
			Unsettled: a.unsettled,
		})
	}
	slices.SortFunc(holders, func(a, b engine.Holder) int { return strings.Compare(a.Account, b.Account) })
	return holders, l.doubts
}
