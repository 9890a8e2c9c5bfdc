package sink

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// numbersRows reports whether a statement adds an AUTO_INCREMENT column to a table.
func numbersRows(q *binlog.Query) bool {
	if summary := q.Summary(); summary.Verb != "ALTER" || summary.Object != "TABLE" || len(summary.Tables) == 0 {
		return false
	}
	adding := false
	for p := sqltext.NewParser(q.Text, q.Dialect); p.Kind != sqltext.End; p.Next() {
		switch next := p.Peek(); {
		case p.IsAny("ADD", "MODIFY", "CHANGE", "DROP", "RENAME"):
			adding = p.Is("ADD")
		case adding && p.IsAny("AUTO_INCREMENT", "SERIAL") && !next.Is("=") && next.Kind != sqltext.Number:
			return true
		}
	}
	return false
}

// noteNumbering puts a table in doubt before such a statement. The log has neither the numbers nor the order in
// which the source gave them out, so only a verification can tell whether the standby has the same.
func (t *target) noteNumbering(ctx context.Context, q *binlog.Query) error {
	if t.Restoring || q.Class() != sqltext.Definition || !numbersRows(q) {
		return nil
	}
	name := q.Summary().Tables[0]
	if slices.Contains(t.Noted().Numbered(), name.String()) {
		return nil
	}
	rows, err := t.aux.rows(ctx, "SELECT 1 FROM "+dbconn.Qualified(name.Database, name.Table)+" LIMIT 2")
	if dbconn.Transient(err) {
		return err
	}
	if len(rows) < 2 { // If the table cannot be read, it is temporary, or the statement will fail.
		return nil
	}
	progress, _ := t.Queue.Watch()
	note := archive.Note{
		At: progress.Committed, Time: time.Now().UTC(), Warning: true, Numbered: name.String(),
		Text: fmt.Sprintf("an ALTER has numbered the rows of %s, and the source may have taken them in another order",
			name),
	}
	t.Log.Warn(note.Text)
	return t.Note(note)
}
