package rebuild

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/dbconn"
	"github.com/afterimage-db/afterimage/internal/extract"
	"github.com/afterimage-db/afterimage/internal/sqltext"
)

// Accounts lists those that the server has, as extract.Account.Quoted spells users.
func (t *Target) Accounts(ctx context.Context) (names []string, err error) {
	rows, err := t.Rows(ctx, "SELECT user, host FROM mysql.user")
	for _, row := range rows {
		names = append(names, extract.Account{User: row[0], Host: row[1]}.Quoted())
	}
	return names, err
}

// CreateAccounts creates those that the server lacks, without their privileges.
func (t *Target) CreateAccounts(ctx context.Context, accounts []extract.Account) (failures []error, err error) {
	return InAnyOrder(accounts, func(a extract.Account) error {
		create := string(a.Create)
		if a.Role && a.User == "PUBLIC" {
			return nil
		} else if a.Role {
			create = "CREATE ROLE " + a.Quoted()
		}
		return aboutAccount(a, t.create(ctx, create))
	})
}

// Grant gives accounts their privileges. Those that the server had before keep their own way of logging in.
func (t *Target) Grant(ctx context.Context, accounts []extract.Account, native []string) (failures []error, err error) {
	var steps []string
	for _, a := range accounts {
		own, err := t.grantsOf(ctx, a)
		if err != nil {
			return nil, err
		}
		for _, grant := range a.Grants {
			if text := string(grant); !slices.Contains(own, text) && (!slices.Contains(native, a.Quoted()) || !t.setsLogin(text)) {
				steps = append(steps, text)
			}
		}
	}
	return InAnyOrder(steps, func(grant string) error {
		err := t.Exec(ctx, grant)
		if err == nil || dbconn.Transient(err) {
			return err
		}
		// One privilege that this release lacks must not cost the others.
		var refusals []error
		for _, single := range t.onePrivilegeEach(grant) {
			if err := t.Exec(ctx, single); dbconn.Transient(err) {
				return err
			} else if err != nil {
				refusals = append(refusals, fmt.Errorf("%s, which the server refuses with error %d", sqltext.Mask(single, t.source), dbconn.Code(err)))
			}
		}
		return errors.Join(refusals...)
	})
}

func (t *Target) onePrivilegeEach(grant string) (grants []string) {
	p := sqltext.NewParser(grant, t.source)
	verb, rest := p.Text, p
	if !rest.SkipTo("ON") {
		return []string{grant}
	}
	for !p.Is("ON") {
		p.Next()
		start := p.Start
		p.SkipTo(",", "ON")
		grants = append(grants, verb+" "+strings.TrimSpace(grant[start:p.Start])+" "+grant[rest.Start:])
		if p.Done() {
			break
		}
	}
	return grants
}

// grantsOf returns nothing for an account that could not be created.
func (t *Target) grantsOf(ctx context.Context, a extract.Account) ([]string, error) {
	rows, err := t.Rows(ctx, "SHOW GRANTS FOR "+a.Quoted())
	if dbconn.Transient(err) {
		return nil, err
	}
	return slices.Concat(rows...), nil
}

func (t *Target) setsLogin(grant string) bool {
	p := sqltext.NewParser(grant, t.source)
	return p.SkipTo("IDENTIFIED", "REQUIRE")
}

// LeaveRoles gives up those that MariaDB granted to this account for creating them, unless the source's has them too.
func (t *Target) LeaveRoles(ctx context.Context, accounts []extract.Account, native []string) error {
	var login string
	if err := t.Scan(ctx, "SELECT CURRENT_USER()", &login); err != nil {
		return err
	}
	at := strings.LastIndexByte(login, '@')
	me := extract.Account{User: login[:max(at, 0)], Host: login[at+1:]}
	if i := slices.IndexFunc(accounts, func(a extract.Account) bool { return a.Quoted() == me.Quoted() }); i >= 0 {
		me = accounts[i]
	}
	for _, role := range accounts {
		if !role.Role || role.User == "PUBLIC" || slices.Contains(native, extract.Account{User: role.User}.Quoted()) {
			continue
		}
		has := func(suffix string) bool {
			return slices.ContainsFunc(me.Grants, func(g []byte) bool { return string(g) == "GRANT "+role.Quoted()+" TO "+me.Quoted()+suffix })
		}
		what := ""
		if has(" WITH ADMIN OPTION") {
			continue
		} else if has("") {
			what = "ADMIN OPTION FOR "
		}
		// Any other error says that an earlier attempt has done it.
		if err := t.Exec(ctx, "REVOKE "+what+role.Quoted()+" FROM "+me.Quoted()); dbconn.Transient(err) {
			return err
		}
	}
	return nil
}

// aboutAccount leaves out the message of a syntax error, which quotes the statement and its hash.
func aboutAccount(a extract.Account, err error) error {
	if dbconn.Code(err) == dbconn.ErrSyntax {
		return fmt.Errorf("account %s: the server does not know the syntax of its definition", a.Quoted())
	} else if err != nil {
		return fmt.Errorf("account %s: %w", a.Quoted(), err)
	}
	return nil
}
