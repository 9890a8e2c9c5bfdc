package sink

import (
	"context"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// checkProvider refuses a statement in which a view, trigger or routine joins a provider's tables to a user's.
func (deps *dependencies) checkProvider(ctx context.Context, q *binlog.Query, runs bool, at stream.Position) error {
	if q.Class() != sqltext.Data && !q.Summary().Selects || !runs && !onlyForProvider(q) {
		return nil
	}
	if runs {
		// On a standby without such tables, a statement that uses one fails by itself.
		if managed, err := deps.provider.present(ctx); err != nil || !managed {
			return err
		}
	}
	if err := deps.learn(ctx, at); err != nil {
		return err
	}
	keeps := func(table change.TableName) bool { return !isProviders(table) && deps.selection.keeps(table) }
	written, read := deps.trace(sqltext.ReadProgram(q.Text, q.Dialect, q.Database), keeps)
	const remedy = "make its change to users' tables by hand, and set binlog_format = ROW on the source"
	if i := slices.IndexFunc(written, keeps); !runs && i >= 0 {
		return &statementError{q, fmt.Errorf("it changes the provider's table, which is not copied, and through "+
			"a trigger or routine %s too; %s", written[i], remedy)}
	}
	if i := slices.IndexFunc(written, isProviders); runs && i >= 0 {
		return &statementError{q, fmt.Errorf("a view, trigger or routine has it change %s, which is the provider's "+
			"and is not copied; %s", written[i], remedy)}
	}
	if i := slices.IndexFunc(read, isProviders); runs && i >= 0 {
		return &statementError{q, fmt.Errorf("a view, trigger or routine has it read %s, which is the provider's "+
			"and is not copied; %s", read[i], remedy)}
	}
	return nil
}

// providerTables knows whether the standby has a provider's table of its own. It can get one at any time, outside the
// log, so a batch that took it to have none asks again before it commits.
type providerTables struct {
	aux *auxConn
	// asked says that found is an answer, and relied that the open batch has gone by a no.
	asked, found, relied bool
}

func (p *providerTables) present(ctx context.Context) (bool, error) {
	if !p.asked {
		tables, err := p.aux.rows(ctx, "SELECT table_schema, table_name FROM information_schema.tables "+
			"WHERE table_schema = 'mysql' UNION ALL SELECT table_schema, table_name FROM information_schema.tables "+
			"WHERE table_schema = 'sys'")
		if err != nil {
			return false, err
		}
		p.asked, p.found = true, slices.ContainsFunc(tables, func(row []string) bool {
			return isProviders(change.TableName{Database: row[0], Table: row[1]})
		})
	}
	p.relied = !p.found
	return p.found, nil
}

// doubt precedes a transaction that no rollback would undo.
func (p *providerTables) doubt() { p.asked = p.found }

// confirm returns errRedefined if the batch must be rolled back.
func (p *providerTables) confirm(ctx context.Context) error {
	if !p.relied {
		return nil
	}
	p.doubt()
	found, err := p.present(ctx)
	p.relied = false
	if found {
		return errRedefined
	}
	return err
}
