package inspect

import (
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// reminderBytes is enough to recognize a statement that has just been shown.
const reminderBytes = 100

// repeats keeps the rows of one long INSERT from each showing kilobytes of it.
type repeats struct{ cut, reminder string }

// shorten takes the SQL of each record that is shown.
func (r *repeats) shorten(sql string) string {
	switch {
	case len(sql) <= 10*reminderBytes || !strings.HasSuffix(sql, change.CutMark):
		r.cut = ""
	case sql == r.cut:
		return r.reminder
	default:
		r.cut, r.reminder = sql, strings.ToValidUTF8(sql[:reminderBytes], "")+change.CutMark
	}
	return sql
}
