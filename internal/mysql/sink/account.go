package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/globals"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// accountGuard does for accounts what the logged statements alone would get wrong.
type accountGuard struct {
	*target
	settings *sourceSettings
}

// protectOwn keeps a statement from locking the applier out, and reports
// whether it is to be run. One that concerns only the applier's account is held
// back, on the record. One that concerns others too cannot be halved, so it stops.
func (g *accountGuard) protectOwn(
	q *binlog.Query, summary sqltext.Summary, txn stream.Transaction,
) (run bool, err error) {
	own := func(a sqltext.AccountName) bool {
		return a.User == g.account.User && strings.EqualFold(a.Host, g.account.Host)
	}
	accounts := summary.Accounts
	if invoker := q.Session.Invoker; invoker != nil && summary.Class == sqltext.Account {
		accounts = sqltext.Summarize(sqltext.NameInvoker(q.Text, q.Dialect, *invoker), q.Dialect, q.Database).Accounts
	}
	// A plain GRANT can only add to what the applier may do.
	harmless := summary.Verb == "GRANT" && sqltext.Mask(q.Text, q.Dialect) == q.Text &&
		!strings.Contains(strings.ToUpper(q.Text), "REQUIRE")
	if harmless || !slices.ContainsFunc(accounts, own) {
		return true, nil
	}
	name := g.account.User + "@" + g.account.Host
	if slices.ContainsFunc(accounts, func(a sqltext.AccountName) bool { return !own(a) }) {
		return false, &statementError{
			query: q, cause: fmt.Errorf("it changes %s, which the applier logs in as, along with other "+
				"accounts; give the applier an account that the source does not have (%s)", name,
				g.Label().SetServer()),
		}
	}
	note := archive.Note{At: txn.End(), Time: time.Now().UTC(), Warning: true, HeldBack: name, Text: fmt.Sprintf(
		"the %s at %s was held back from the standby, because the applier logs in as %s; "+
			"run it there by hand if it is wanted",
		strings.TrimSpace(summary.Verb+" "+summary.Object), txn.Begin, name)}
	if g.Restoring || slices.Contains(g.Noted().HeldBack, archive.HeldBack{End: note.At, Account: name}) {
		return false, nil
	}
	g.Log.Warn(note.Text)
	return false, g.Note(note)
}

// grantToAuthor does what automatic_sp_privileges did on the source without logging it:
// an account that creates a routine, and could not run or alter it, is allowed to.
func (g *accountGuard) grantToAuthor(ctx context.Context, q *binlog.Query, summary sqltext.Summary) error {
	author := q.Session.Invoker
	if author == nil || summary.Verb != "CREATE" || summary.Object != "PROCEDURE" && summary.Object != "FUNCTION" {
		return nil
	}
	if g.settings.sourceHas(globals.RoutinePrivileges) != "1" {
		return nil
	}
	if err := g.context.forRows(ctx, rowContext{}); err != nil {
		return err
	}
	// An author who has CREATE ROUTINE only through a role is left alone, since the role's other privileges are not
	// in view.
	var lacking bool
	err := g.conn.Scan(ctx, fmt.Sprintf("SELECT COALESCE(SUM(privilege_type = 'CREATE ROUTINE'), 0) > 0 "+
		"AND COUNT(DISTINCT privilege_type) < 3 FROM (SELECT grantee, "+
		"privilege_type FROM information_schema.user_privileges UNION ALL "+
		"SELECT grantee, privilege_type FROM information_schema.schema_privileges WHERE %s LIKE "+
		"CONVERT(table_schema USING utf8mb4) COLLATE utf8mb4_bin) AS held "+
		"WHERE grantee = %s AND privilege_type IN ('CREATE ROUTINE', 'ALTER ROUTINE', 'EXECUTE')",
		dbconn.Literal(summary.Database), dbconn.Literal("'"+author.User+"'@'"+author.Host+"'")), &lacking)
	if err != nil || !lacking {
		return err
	}
	return g.conn.Exec(ctx, fmt.Sprintf("GRANT EXECUTE, ALTER ROUTINE ON %s %s TO %s@%s", summary.Object,
		dbconn.Qualified(summary.Database, summary.Routine), sqltext.QuoteName(author.User),
		sqltext.QuoteName(author.Host)))
}
