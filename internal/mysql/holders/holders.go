// Package holders works out who held which grant, from a snapshot's accounts and the statements since.
//
// Invariant: it never guesses. A statement whose effect is not certain is listed with each account that it names, or
// else as a doubt about all.
package holders

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// mostListed bounds the positions that are listed for an account, and the doubts.
const mostListed = 100

// ledger implements engine.Accounts.
type ledger struct {
	log decode.Events
	// stored spells a name as the server stores it.
	stored   func(change.TableName) change.TableName
	from, to stream.Position
	accounts map[name]*account
	doubts   []string
}

// name is an account's. A role of MariaDB's has no host, and one of MySQL's is an account like any other.
type name struct {
	user, host string
	role       bool
}

func (n name) String() string {
	if n.role {
		return n.user
	}
	return n.user + "@" + n.host
}

type account struct {
	locked     bool
	privileges privileges
	unsettled  []string
}

// Read takes a snapshot's catalog. It returns nil if that has no accounts.
func Read(data []byte, log decode.Events, stored func(change.TableName) change.TableName) (engine.Accounts, error) {
	var catalog extract.Catalog
	if err := json.Unmarshal(data, &catalog); err != nil {
		return nil, fmt.Errorf("the accounts in the snapshot: %w", err)
	}
	if len(catalog.Accounts) == 0 {
		return nil, nil
	}
	l := &ledger{log: log, stored: stored, from: catalog.ReadFrom, to: catalog.ReadTo, accounts: map[name]*account{}}
	for _, a := range catalog.Accounts {
		held := l.open(name{a.User, a.Host, a.Role})
		held.locked = a.Locked(catalog.Server)
		for _, p := range a.Privileges(catalog.Server) {
			if p.Kind == extract.RoleGranted {
				p = roleGrant(name{p.User, p.Host, catalog.Server.MariaDB}, p.Grantable)
			}
			held.privileges.grant(p)
		}
	}
	for _, user := range catalog.Access.Unlocked {
		l.doubts = append(l.doubts, user+"@localhost comes with the server, so its grants are not listed, but it was "+
			"unlocked at the snapshot")
	}
	if roles := catalog.Access.MandatoryRoles; roles != "" {
		l.doubts = append(l.doubts, "at the snapshot, every account also held what mandatory_roles named: "+roles)
	}
	return l, nil
}

func (l *ledger) Read() (from, to stream.Position) { return l.from, l.to }

// open returns an account, which it adds if there is none.
func (l *ledger) open(n name) *account {
	if l.accounts[n] == nil {
		l.accounts[n] = &account{privileges: privileges{}}
	}
	return l.accounts[n]
}

func (l *ledger) drop(n name) {
	delete(l.accounts, n)
	for _, held := range l.accounts {
		held.privileges.revoke(roleGrant(n, false))
	}
}

func roleGrant(role name, admin bool) extract.Privilege {
	return extract.Privilege{Kind: extract.RoleGranted, On: role.String(), Grantable: admin}
}

func (l *ledger) Apply(txn stream.Transaction) error    { return l.each(txn, statement.take) }
func (l *ledger) Unsettle(txn stream.Transaction) error { return l.each(txn, statement.unsettle) }

// each reads the events themselves, since a record lacks the session that says what its text means.
func (l *ledger) each(txn stream.Transaction, visit func(statement)) error {
	at := change.InEpoch(txn.Begin.Epoch, txn.Begin.Short())
	return l.log.Walk(txn.Changes(), func(e binlog.Event) error {
		if e.Type != binlog.QueryEvent {
			return nil
		}
		if q, err := e.Query(); err != nil {
			l.doubt(at, "could not be read")
		} else if class := q.Class(); class == sqltext.Account || class == sqltext.Definition {
			visit(l.read(&q, at))
		}
		return nil
	})
}

func (l *ledger) doubt(at, what string) { l.doubts = listed(l.doubts, "the statement at "+at+" "+what) }

func listed(list []string, item string) []string {
	if len(list) < mostListed {
		return append(list, item)
	}
	return append(list[:mostListed], "and more")
}

func (l *ledger) Holders() (holders []engine.Holder, doubts []string) {
	for n, a := range l.accounts {
		holders = append(holders, engine.Holder{
			Account: n.String(), Role: n.role, Locked: a.locked, Grants: a.privileges.lines(), Unsettled: a.unsettled,
		})
	}
	slices.SortFunc(holders, func(a, b engine.Holder) int { return strings.Compare(a.Account, b.Account) })
	return holders, l.doubts
}
