package sink

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

var errOtherFlavor = errors.New("one of source and standby is MySQL and the other MariaDB, " +
	"and they cannot replay each other's logs")

// rowsError is a failure to apply rows. It names the right table only if rows were sent by table.
type rowsError struct {
	table change.TableName
	cause error
}

func (e *rowsError) Unwrap() error { return e.cause }

func (e *rowsError) Error() string {
	const errUnexplained, errConversion = 1105, 1677
	switch code := dbconn.Code(e.cause); {
	case code == dbconn.ErrMissingRow, errors.Is(e.cause, rowsql.ErrMissingRow):
		return fmt.Sprintf("a row that it changes is missing from %s on the standby (%v)", e.table, privately(e.cause))
	case code == dbconn.ErrDuplicateRow:
		return fmt.Sprintf("a row that it adds is a duplicate of one in %s on the standby (%v)", e.table,
			privately(e.cause))
	case code == errUnexplained, code == errConversion, errors.Is(e.cause, rowsql.ErrOtherColumns):
		return fmt.Sprintf("its rows do not fit %s, whose columns on the standby may differ from the source's (%v)",
			e.table, privately(e.cause))
	}
	return fmt.Sprintf("table %s: %v", e.table, privately(e.cause))
}

// privately marks what the standby has said, as that may quote a row.
func privately(cause error) string {
	if refusal, ok := errors.AsType[*dbconn.ServerError](cause); ok {
		return strings.Replace(cause.Error(), refusal.Message, change.Private(refusal.Message), 1)
	}
	return change.Private(cause.Error())
}

// aboutObjects are the errors of DDL that name only what is missing, is there already, or is denied, and never a row.
var aboutObjects = []uint16{
	1007, 1008, 1050, 1054, 1060, 1061, 1091, 1304, 1305, 1359, 1360, 1396, dbconn.ErrUnknownDatabase,
	dbconn.ErrUnknownTable,
	dbconn.ErrNoSuchTable, dbconn.ErrDatabaseDenied, dbconn.ErrTableDenied, dbconn.ErrPrivilegeDenied, dbconn.ErrSyntax,
}

// statementError is a failure to apply a statement.
type statementError struct {
	query *binlog.Query
	cause error
}

func (e *statementError) Unwrap() error { return e.cause }

func (e *statementError) Error() string {
	text, dialect := e.query.Readable()
	masked, cause := sqltext.Mask(text, dialect), e.cause.Error()
	refusal, ok := errors.AsType[*dbconn.ServerError](e.cause)
	if ok && masked != text && refusal.Code == dbconn.ErrSyntax {
		// Its message quotes the text.
		cause = fmt.Sprintf("error %d: the standby does not know this syntax", refusal.Code)
	} else if ok && e.query.Defines() && !slices.Contains(aboutObjects, refusal.Code) {
		cause = privately(e.cause) // DDL that meets a row it cannot convert or index quotes it.
	}
	const longest = 200
	if runes := []rune(strings.Join(strings.Fields(masked), " ")); len(runes) > longest {
		masked = string(runes[:longest]) + "…"
	} else {
		masked = string(runes)
	}
	masked = strconv.Quote(masked)
	if !e.query.Defines() {
		masked, cause = change.Private(masked), change.Private(cause)
	}
	if tables := e.query.Summary().Tables; len(tables) > 0 {
		return fmt.Sprintf("statement %s on %s: %s", masked, listTables(tables), cause)
	}
	return fmt.Sprintf("statement %s: %s", masked, cause)
}

// doubtError means that only a person can tell whether running a transaction is right.
type doubtError struct{ advice string }

func (e *doubtError) Error() string { return e.advice }

// explain adds the position and the remedy to an error that trying again will not mend.
func explain(job *applier.Job, txn stream.Transaction, err error) error {
	_, inDoubt := err.(*doubtError) //nolint:errorlint // A wrapped one is about a statement that has not run.
	switch {
	case dbconn.Transient(err) || errors.Is(err, applier.ErrFenced):
		return err
	case inDoubt:
		return job.StopInDoubt(txn, err)
	case errors.Is(err, errOtherFlavor) || errors.Is(err, dbconn.ErrReplayRefused):
		remedy := fmt.Sprintf("Have rows applied as SQL, with `%s --apply sql`", job.Label().Set())
		return job.StopWithRemedy(txn, err, remedy)
	}
	return job.Stop(txn, err)
}

func listTables(tables []change.TableName) string {
	if len(tables) == 0 {
		return "what it names"
	}
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.String()
	}
	return strings.Join(names, ", ")
}
