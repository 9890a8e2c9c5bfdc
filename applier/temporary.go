package applier

import (
	"context"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/dbconn"
	"github.com/afterimage-db/afterimage/internal/sqltext"
)

// temporary is a temporary table that one of the source's connections has open.
// The list is kept in the checkpoint because the tables themselves die with our
// connection, and a statement meant for one could then hit a real table of its name.
type temporary struct {
	Thread uint32           `json:"thread"`
	Name   change.TableName `json:"name"`
	Lost   bool             `json:"lost,omitempty"`
}

func indexOfTemporary(open []temporary, thread uint32, name change.TableName) int {
	return slices.IndexFunc(open, func(t temporary) bool { return t.Thread == thread && t.Name == name })
}

// followTemporaries returns the list as it is after a statement.
func followTemporaries(open []temporary, thread uint32, summary sqltext.Summary) []temporary {
	if summary.Class != sqltext.Definition || len(summary.Tables) == 0 {
		return open
	}
	if summary.Verb == "DROP" && summary.Object != "INDEX" {
		return slices.DeleteFunc(open, func(t temporary) bool { return t.Thread == thread && slices.Contains(summary.Tables, t.Name) })
	}
	if summary.Temporary && indexOfTemporary(open, thread, summary.Tables[0]) < 0 {
		return append(open, temporary{Thread: thread, Name: summary.Tables[0]})
	}
	for _, rename := range summary.Renames {
		if i := indexOfTemporary(open, thread, rename.From); i >= 0 {
			open[i].Name = rename.To
		}
	}
	return open
}

// checkTemporaries stops at a statement that may need a table which was lost, and
// reports whether the statement is to be run.
func (l *lone) checkTemporaries(q *binlog.Query, summary sqltext.Summary) (run bool, err error) {
	var lost, named []change.TableName
	for _, t := range l.temporary {
		if t.Thread == q.ThreadID && t.Lost {
			lost = append(lost, t.Name)
			if slices.Contains(summary.Tables, t.Name) {
				named = append(named, t.Name)
			}
		}
	}
	switch {
	case len(named) > 0 && summary.Verb == "DROP" && summary.Temporary:
		q.Text = dropTemporary(summary.Tables...)
		q.Session.ClientCharset, q.Dialect.Charset = utf8mb4Collation, "utf8mb4"
		return true, nil
	case len(named) == 0 && (len(lost) == 0 || !q.ThreadSpecific || summary.Class != sqltext.Data):
		return true, nil
	case l.decisionOn(l.txn).Decision != nil:
		l.temporary = slices.DeleteFunc(l.temporary, func(t temporary) bool { return t.Thread == q.ThreadID && slices.Contains(named, t.Name) })
		return true, nil
	}
	return false, &statementError{query: q, cause: &doubtError{fmt.Sprintf("it may use a temporary table (%s) that was lost "+
		"with an earlier connection to the standby; make the change that it made on the source by hand", listTables(lost))}}
}

const utf8mb4Collation = 45

func dropTemporary(tables ...change.TableName) string {
	text := "DROP TEMPORARY TABLE IF EXISTS "
	for i, table := range tables {
		if i > 0 {
			text += ", "
		}
		text += dbconn.Qualified(table.Database, table.Table)
	}
	return text
}

// dropTemporaries follows a restart of the source, which ended all its connections.
func (s *session) dropTemporaries(ctx context.Context, restart binlog.Transaction) error {
	for _, t := range s.checkpoint.Temporary {
		if err := s.context.set(ctx, append([]setting{number(threadVariable, t.Thread)}, ownSettings...)); err != nil {
			return err
		}
		if err := s.conn.Exec(ctx, dropTemporary(t.Name)); err != nil {
			return err
		}
	}
	s.live = nil
	return s.mark(ctx, restart.End(), pending{})
}
