package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// nonAtomic applies the transactions that a rollback might not undo, each by itself.
type nonAtomic struct {
	*target
	checkpoints *checkpoints
	player      *player
	statements  *statements
	rows        *rowPath
	variables   *userVariables
	temporaries *temporaries
	engines     *engines
	accounts    *accountGuard
	overrides   *overrides
	dbaTables   *dbaTables
}

// errUndone says that a transaction has left no trace, and will fare better the next time.
var errUndone = errors.New("the transaction is to be applied again")

// attempt is one run of such a transaction.
type attempt struct {
	*nonAtomic
	txn stream.Transaction
	content
	// resumed says what an earlier attempt has done of it.
	resumed progress
	// temporary is the list of temporary tables as it will be afterwards.
	temporary []temporary
	// changed says that the standby has accepted some statement of it.
	changed bool
}

// apply runs a transaction between a committed intent and a committed done mark.
func (n *nonAtomic) apply(ctx context.Context, txn stream.Transaction) (err error) {
	if txn.Ending == stream.Restarted {
		return n.temporaries.dropAll(ctx, txn)
	}
	n.player.dependencies.provider.doubt()
	a := &attempt{nonAtomic: n, txn: txn, temporary: slices.Clone(n.checkpoints.current.Temporary)}
	if a.content, err = a.player.examine(ctx, txn); err != nil {
		return err
	}
	if a.oversized {
		defer func() { a.rows.oversized = false }()
		if err := a.makeRoom(ctx); err != nil {
			return err
		}
	}
	if txn.Holds.Any(stream.HoldsRows) {
		if err := a.rows.beforeAlone(ctx, a.content); err != nil {
			return err
		}
	}
	if err := a.declareIntent(ctx); err != nil {
		return err
	}
	if a.definition != nil {
		defer a.engines.doubt(a.definition)
	}
	if a.resumed == allDone {
		return a.checkpoints.mark(ctx, txn.End(), pending{Temporary: a.temporary})
	}
	err = a.run(ctx)
	if err == nil {
		return nil
	}
	if a.definition == nil && !a.changed && a.resumed == fresh {
		return a.tryWithoutDBAs(ctx, err)
	}
	// A definition that the server refused, before anything else ran, leaves nothing to doubt.
	_, refused := errors.AsType[*statementError](err)
	_, lost := errors.AsType[*dbconn.LinkError](err)
	if refused && !lost && !a.changed && a.resumed == fresh && a.definition != nil {
		failure := a.player.rollBack(ctx)
		if failure == nil {
			err = errors.Join(err, a.checkpoints.advance(ctx, a.checkpoints.current.position))
		}
	}
	return err
}

// tryWithoutDBAs returns errUndone if the failure lay with a DBA's table, and a rollback undoes all the rest.
func (a *attempt) tryWithoutDBAs(ctx context.Context, failure error) error {
	again, err := a.dbaTables.afterRows(ctx, a.txn, failure)
	if err != nil || !again {
		return cmp.Or(err, failure)
	}
	if err := a.player.rollBack(ctx); err != nil {
		return err
	}
	if err := a.engines.load(ctx); err != nil {
		return err
	}
	if a.engines.anyOf(slices.DeleteFunc(a.tables, func(name change.TableName) bool {
		return a.selection.setAside[name]
	})) {
		return failure
	}
	return cmp.Or(a.checkpoints.advance(ctx, a.checkpoints.current.position), errUndone)
}

// makeRoom asks for larger packets before anything has run. Without them, the transaction's rows may go as SQL.
func (a *attempt) makeRoom(ctx context.Context) error {
	if err := a.player.limit.raise(ctx); err != nil {
		return err
	}
	a.rows.oversized = true
	if a.definition != nil {
		a.definition.OpensTransaction = false
	}
	return nil
}

func (a *attempt) run(ctx context.Context) error {
	explicit := a.txn.Ending != stream.Standalone
	if explicit {
		if err := a.context.forTransaction(ctx, a.timestampDefaults); err != nil {
			return err
		}
		if err := a.conn.Exec(ctx, "START TRANSACTION"); err != nil {
			return err
		}
	}
	if err := a.player.play(ctx, a.txn, a.statement); err != nil {
		return err
	}
	if err := a.rows.flush(ctx); err != nil {
		return err
	}
	done := pending{Temporary: a.temporary}
	switch {
	case a.txn.Ending == stream.RolledBack:
		if err := a.conn.Exec(ctx, "ROLLBACK"); err != nil {
			return err
		}
	case a.definition != nil && a.definition.OpensTransaction:
		// After CREATE TABLE .. START TRANSACTION, MySQL allows only rows and COMMIT.
		if err := a.conn.Exec(ctx, "COMMIT"); err != nil {
			return err
		}
	case explicit:
		next, err := a.checkpoints.write(ctx, a.txn.End(), done)
		if err == nil {
			err = a.conn.Exec(ctx, "COMMIT")
		}
		if err != nil {
			return err
		}
		a.checkpoints.current = next
		return nil
	}
	return a.checkpoints.mark(ctx, a.txn.End(), done)
}

func (a *attempt) statement(ctx context.Context, q *binlog.Query) error {
	summary := a.player.summarize(q)
	if run, err := a.checkTemporaries(q, summary); err != nil || !run {
		a.variables.discard()
		return err
	}
	plainDrop(q, summary)
	lasting := summary.Class != sqltext.Data && a.player.definesLastingObject(q, summary)
	if run, err := a.accounts.protectOwn(q, summary, a.txn); err != nil || !run || lasting &&
		a.resumed == definitionDone {
		a.variables.discard()
		return err
	}
	if err := a.checkTimeToDate(ctx, q, summary); err != nil {
		return err
	}
	err := a.statements.run(ctx, q)
	if dbconn.Code(err) == dbconn.ErrNotRoleAdmin && summary.Class == sqltext.Account && a.conn.Dialect.MariaDB {
		err = a.overrides.asRoleAdmin(ctx, func() error { return a.statements.run(ctx, q) })
	}
	if refusesHash(err) {
		err = a.overrides.acceptingHashes(ctx, func() error { return a.statements.run(ctx, q) })
	}
	if err != nil && (!lasting || a.resumed != maybeDone || !alreadyDone(summary, dbconn.Code(err))) {
		return err
	}
	a.changed = true
	if err := a.accounts.grantToAuthor(ctx, q, summary); err != nil {
		return err
	}
	a.temporary = trackTemporaries(a.temporary, q.ThreadID, summary)
	a.temporaries.live = a.temporary
	if summary.OpensTransaction {
		return a.rows.begin(ctx, q)
	}
	if lasting && a.txn.Ending != stream.Standalone {
		return a.conn.Exec(ctx, "START TRANSACTION") // The DDL has committed the first one.
	}
	return nil
}

// checkTemporaries stops at a statement that may need a table which was lost, and
// reports whether the statement is to be run.
func (a *attempt) checkTemporaries(q *binlog.Query, summary sqltext.Summary) (run bool, err error) {
	var lost, named []change.TableName
	for _, t := range a.temporary {
		if t.Thread == q.ThreadID && t.Lost {
			lost = append(lost, t.Name)
			if slices.Contains(summary.Tables, t.Name) {
				named = append(named, t.Name)
			}
		}
	}
	switch {
	case summary.Verb == "DROP" && summary.Temporary:
		return true, nil
	case len(named) == 0 && (len(lost) == 0 || !q.ThreadSpecific || summary.Class != sqltext.Data):
		return true, nil
	case a.DecisionAt(a.txn.Begin).Made():
		a.temporary = slices.DeleteFunc(a.temporary, func(t temporary) bool {
			return t.Thread == q.ThreadID && slices.Contains(named, t.Name)
		})
		return true, nil
	}
	return false, &statementError{
		query: q, cause: &doubtError{fmt.Sprintf("it may use a temporary table (%s) that was lost "+
			"with an earlier connection to the standby; make the change that it made on the source by hand",
			listTables(lost))},
	}
}
