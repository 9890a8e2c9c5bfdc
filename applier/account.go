package applier

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/archive"
	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/sqltext"
)

// guardOwnAccount keeps a statement from locking the applier out, and reports
// whether it is to be run. One that concerns only the applier's account is held
// back, on the record. One that concerns others too cannot be halved, so it stops.
func (s *session) guardOwnAccount(q *binlog.Query, summary sqltext.Summary, txn binlog.Transaction) (run bool, err error) {
	own := func(a sqltext.AccountName) bool {
		return a.User == s.account.User && strings.EqualFold(a.Host, s.account.Host)
	}
	accounts := summary.Accounts
	if invoker := q.Session.Invoker; invoker != nil && summary.Class == sqltext.Account {
		accounts = sqltext.Summarize(sqltext.NameInvoker(q.Text, q.Dialect, *invoker), q.Dialect, q.Database).Accounts
	}
	// A plain GRANT can only add to what the applier may do.
	harmless := summary.Verb == "GRANT" && sqltext.Mask(q.Text, q.Dialect) == q.Text && !strings.Contains(strings.ToUpper(q.Text), "REQUIRE")
	if harmless || !slices.ContainsFunc(accounts, own) {
		return true, nil
	}
	name := s.account.User + "@" + s.account.Host
	if slices.ContainsFunc(accounts, func(a sqltext.AccountName) bool { return !own(a) }) {
		return false, &statementError{query: q, cause: fmt.Errorf("it changes %s, which the applier logs in as, along with other "+
			"accounts; give the applier an account that the source does not have (afterimage source set %s --standby DSN)", name, s.Source)}
	}
	note := archive.Note{At: txn.End(), Time: time.Now().UTC(), Warning: true, Text: fmt.Sprintf(
		"the %s at %s was held back from the standby, because the applier logs in as %s; run it there by hand if it is wanted",
		strings.TrimSpace(summary.Verb+" "+summary.Object), txn.Begin, name)}
	if slices.ContainsFunc(s.Archive.State().Notes, func(n archive.Note) bool { return n.Text == note.Text }) {
		return false, nil
	}
	s.Log.Warn(note.Text)
	return false, s.Archive.Apply(archive.Command{Note: &note})
}
