package sink

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dump"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// ownObjects stops a restore at a change to what its target has of its own in the system databases.
// A standby gets such changes, as a native replica would.
type ownObjects struct {
	*target
	// claims is nil on a standby.
	claims *dump.Claims
}

func (o *ownObjects) load(ctx context.Context) error {
	if !o.Restoring {
		return nil
	}
	conn, err := o.aux.get(ctx)
	if err != nil {
		return err
	}
	o.claims, err = dump.ReadClaims(ctx, conn)
	return err
}

// checkRows takes a table whose rows are in the log.
func (o *ownObjects) checkRows(name change.TableName) error {
	if o.claims == nil || !o.selection.keeps(name) {
		return nil
	}
	return o.claims.Check("TABLE", name)
}

// checkStatement takes one that is about to run, and claims the names that it defines.
func (o *ownObjects) checkStatement(ctx context.Context, q *binlog.Query) error {
	if o.claims == nil || q.Summary().Temporary {
		return nil
	}
	if q.Class() == sqltext.Account {
		return o.claimAccounts(ctx, q.Summary())
	}
	for _, name := range q.Summary().Tables {
		if err := o.claims.Check("TABLE", name); err != nil {
			return &statementError{q, err}
		}
	}
	if q.Class() != sqltext.Definition {
		return nil
	}
	if err := o.claim(ctx, q); err != nil {
		return &statementError{q, err}
	}
	return nil
}

func (o *ownObjects) claim(ctx context.Context, q *binlog.Query) error {
	summary := q.Summary()
	kind, names := "TABLE", changedBy(q)
	switch {
	case summary.Object == "DATABASE" && summary.Verb == "DROP":
		return o.claims.CheckDatabase(summary.Database)
	case summary.Object == "TRIGGER":
		trigger, _, _ := sqltext.ReadTrigger(q.Text, q.Dialect, summary.Database)
		kind, names = summary.Object, []change.TableName{{Database: summary.Database, Table: trigger}}
	case summary.Object == "EVENT":
		kind, names = summary.Object, append(names, newEventName(q)...)
	case summary.Routine != "":
		kind = summary.Object
	}
	conn, err := o.aux.get(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := o.claims.Take(ctx, conn, kind, name); err != nil {
			return err
		}
	}
	return nil
}

func (o *ownObjects) claimAccounts(ctx context.Context, summary sqltext.Summary) error {
	if summary.Verb != "CREATE" && summary.Verb != "RENAME" {
		return nil
	}
	conn, err := o.aux.get(ctx)
	if err != nil {
		return err
	}
	for _, account := range summary.Accounts {
		if err := o.claims.TakeAccount(ctx, conn, account.User); err != nil {
			return err
		}
	}
	return nil
}

// newEventName returns the one that an ALTER EVENT gives, if any.
func newEventName(q *binlog.Query) []change.TableName {
	p := sqltext.NewParser(q.Text, q.Dialect)
	if !p.SkipTo("RENAME", "DO") || !p.Accept("RENAME", "TO") {
		return nil
	}
	name, _ := p.TableName(q.Database)
	return []change.TableName{name}
}
