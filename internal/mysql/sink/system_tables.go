package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
	"github.com/afterimage-db/afterimage/internal/mysql/system"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

func isProviders(name change.TableName) bool { return system.OwnerOf(name) == system.Provider }

func isDBAs(name change.TableName) bool { return system.OwnerOf(name) == system.DBA }

func all(names []change.TableName, are func(change.TableName) bool) bool {
	return len(names) > 0 && !slices.ContainsFunc(names, func(name change.TableName) bool { return !are(name) })
}

// mayNameSystem spares most statements the parser.
func mayNameSystem(q *binlog.Query) bool {
	return change.IsSystemDatabase(q.Database) || strings.Contains(q.Text, "mysql") || strings.Contains(q.Text, "sys")
}

// changedBy lists the tables that a statement writes or defines, or the routine or event.
func changedBy(q *binlog.Query) []change.TableName {
	switch summary := q.Summary(); {
	case summary.Class == sqltext.Account || summary.Temporary:
		return nil
	case summary.Routine != "":
		return []change.TableName{{Database: summary.Database, Table: summary.Routine}}
	case summary.Class == sqltext.Data:
		return summary.Written
	case len(summary.Tables) > 0 && (summary.Verb == "CREATE" || summary.Verb == "ALTER" && summary.Object == "VIEW"):
		return summary.Tables[:1] // It only reads the others.
	default:
		return summary.Tables
	}
}

// onlyForProvider reports whether all that a statement changes is a provider's.
func onlyForProvider(q *binlog.Query) bool {
	if !mayNameSystem(q) {
		return false
	}
	if q.Class() == sqltext.Data && len(q.Summary().Tables) == 0 { // So is a function that writes logged.
		return slices.ContainsFunc(sqltext.ReadProgram(q.Text, q.Dialect, q.Database).Calls, isProviders)
	}
	return all(changedBy(q), isProviders)
}

// checkApartFromProvider refuses a statement that would compute a user's rows from the standby's own provider's.
func checkApartFromProvider(q *binlog.Query) error {
	if !mayNameSystem(q) || q.Class() != sqltext.Data && !q.Summary().Selects {
		return nil
	}
	tables := q.Summary().Tables
	i := slices.IndexFunc(tables, isProviders)
	if i < 0 {
		return nil
	}
	return &statementError{q, fmt.Errorf("it uses %s, which is the provider's and is not copied, along with other "+
		"tables; make its change to those by hand, and set binlog_format = ROW on the source", tables[i])}
}

// dbaTables lets the standby go on past changes to a DBA's table in a system database, if it does not take them.
// It may lack the table, as most dumps leave those databases out, or a provider may have one of that name there.
// A warning stands until a verification finds no difference.
type dbaTables struct {
	*target
	player *player
	rows   *rowPath
}

// unfitting are the errors for what is missing, is there already, is defined otherwise, or is denied.
var unfitting = []uint16{
	1050, 1054, 1060, 1061, 1091, 1136, 1143, 1147, 1304, 1305, 1347, 1370, 1403, 1537, 1539, 4092,
	dbconn.ErrUnknownTable, dbconn.ErrNoSuchTable, dbconn.ErrDuplicateRow,
	dbconn.ErrDatabaseDenied, dbconn.ErrTableDenied, dbconn.ErrPrivilegeDenied,
}

// judge takes the outcome of a statement, and returns nil in place of a refusal that the standby can go on from.
func (d *dbaTables) judge(q *binlog.Query, outcome error) error {
	if d.Restoring || !mayNameSystem(q) {
		return outcome
	}
	changed := changedBy(q)
	if outcome == nil && q.Summary().Verb == "CREATE" {
		for _, name := range changed {
			delete(d.selection.setAside, name)
		}
	}
	if !slices.Contains(unfitting, dbconn.Code(outcome)) {
		return outcome
	}
	if q.Class() == sqltext.Account {
		changed = []change.TableName{system.GrantedOn(q.Text, q.Dialect, q.Database)}
		if isProviders(changed[0]) && !dbconn.Denied(outcome) {
			return nil // The standby has no such thing to grant.
		}
	}
	if !all(changed, isDBAs) {
		return outcome
	}
	return d.setAside(changed, dbconn.Code(outcome))
}

// afterRows sets aside those of a transaction's tables that explain its failure, and reports whether there were any.
func (d *dbaTables) afterRows(ctx context.Context, txn stream.Transaction, failure error) (bool, error) {
	failed, ofRows := errors.AsType[*rowsError](failure)
	if !ofRows || d.Restoring || dbconn.Transient(failure) {
		return false, nil
	}
	content, err := d.player.examine(ctx, txn)
	if err != nil {
		return false, err
	}
	var blamed []change.TableName
	// The rows of one table take the maps of the others along, so the server may miss one that the error does not name.
	for _, name := range content.tables {
		if !isDBAs(name) || d.selection.setAside[name] {
			continue
		}
		_, err := d.aux.rows(ctx, "SELECT 1 FROM "+dbconn.Qualified(name.Database, name.Table)+" LIMIT 0")
		if dbconn.Transient(err) {
			return false, err
		}
		if err != nil || name == failed.table {
			blamed = append(blamed, name)
		}
	}
	return len(blamed) > 0, d.setAside(blamed, dbconn.Code(failure))
}

func (d *dbaTables) setAside(names []change.TableName, code uint16) error {
	cause := "does not take"
	if code != 0 {
		cause = fmt.Sprintf("refuses, with error %d,", code)
	}
	for _, name := range names {
		d.selection.setAside[name] = true
		if slices.Contains(d.Noted().PassedOver(), name.String()) {
			continue
		}
		progress, _ := d.Queue.Watch()
		note := archive.Note{
			At: progress.Committed, Time: time.Now().UTC(), Warning: true, PassedOver: name.String(),
			Text: fmt.Sprintf("the standby %s the changes to %s, and goes on without them; copy that with "+
				"`afterimage verify %s --repair`, or leave it out with `%[4]s --exclude %[2]s`",
				cause, name, d.Label().Target(), d.Label().Set()),
		}
		d.Log.Warn(note.Text)
		if err := d.Note(note); err != nil {
			return err
		}
	}
	d.rows.forgetDefinitions()
	return nil
}
