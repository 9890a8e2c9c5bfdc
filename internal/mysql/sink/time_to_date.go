package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// checkTimeToDate stops at an ALTER TABLE that gives the values of a TIME column a date. That is today's in the
// session's time zone, which MySQL does not log for it. An operator's retry accepts the source's global zone.
func (a *attempt) checkTimeToDate(ctx context.Context, q *binlog.Query, summary sqltext.Summary) error {
	if q.Session.TimeZone != "" || summary.Verb != "ALTER" || summary.Object != "TABLE" || len(summary.Tables) == 0 ||
		a.DecisionAt(a.txn.Begin).Made() {
		return nil
	}
	dated := columnsGivenADate(q)
	if len(dated) == 0 {
		return nil
	}
	table := summary.Tables[0]
	times, err := a.aux.rows(ctx, fmt.Sprintf("SELECT column_name FROM information_schema.columns "+
		"WHERE table_schema = %s AND table_name = %s AND data_type = 'time'", dbconn.Quote(table.Database),
		dbconn.Quote(table.Table)))
	for _, column := range slices.Concat(times...) {
		if !slices.Contains(dated, strings.ToLower(column)) {
			continue
		}
		values, err := a.aux.rows(ctx, fmt.Sprintf("SELECT 1 FROM %s WHERE %s IS NOT NULL LIMIT 1",
			dbconn.Qualified(table.Database, table.Table), sqltext.QuoteName(column)))
		if err != nil {
			return err
		}
		if len(values) > 0 {
			return &statementError{query: q, cause: &doubtError{fmt.Sprintf("it gives the TIME values of %s today's "+
				"date, in a time zone that the log lacks; a retry uses the source's global zone, so verify the table "+
				"afterwards", sqltext.QuoteName(column))}}
		}
	}
	return err
}

// columnsGivenADate returns the old names, in lower case, of those that an ALTER TABLE declares with a date.
func columnsGivenADate(q *binlog.Query) (names []string) {
	for p := sqltext.NewParser(q.Text, q.Dialect); p.SkipTo("MODIFY", "CHANGE"); {
		renames := p.Is("CHANGE")
		p.Next()
		p.Accept("COLUMN")
		p.Accept("IF", "EXISTS")
		name, _ := p.Name()
		if renames {
			p.Name()
		}
		if p.IsAny("DATE", "DATETIME", "TIMESTAMP") {
			names = append(names, strings.ToLower(name))
		}
	}
	return names
}
