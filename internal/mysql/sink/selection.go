package sink

import (
	"errors"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// selection is the part of the source that the standby keeps.
type selection struct {
	tables change.Scope
	// restoring says that `restore --table` has chosen it.
	restoring bool
	// remote are kept as definitions, and get no changes. It is nil where rows do not matter.
	remote *remoteTables
	// whole says that it leaves nothing out but in the system databases.
	whole bool
	// setAside are a DBA's tables there, whose rows the standby has refused.
	setAside map[change.TableName]bool
}

// flags names what has chosen the tables.
func (s selection) flags() string {
	if s.restoring {
		return "--table"
	}
	return "--include or --exclude"
}

// crossing is the error for a change that needs tables which are left out. The remedy is a standby's.
func (s selection) crossing(cause, remedy string, needed ...change.TableName) error {
	if s.restoring {
		return &change.CrossingError{Cause: cause, Needed: needed}
	}
	return errors.New(cause + "; " + remedy)
}

func newSelection(include, exclude []string) (s selection, err error) {
	s.whole, s.setAside = len(include)+len(change.OutsideSystem(exclude)) == 0, map[change.TableName]bool{}
	s.tables, err = change.ParseScope(include, exclude)
	return s, err
}

func (s selection) keeps(table change.TableName) bool {
	return s.admits(table) && !s.setAside[table] && !s.remote.has(table)
}

// admits is keeps, whatever the standby has refused.
func (s selection) admits(table change.TableName) bool {
	return table.Database != change.OwnDatabase && !isProviders(table) &&
		(s.tables.KeepsAll() || s.tables.Keeps(table))
}

// runs reports whether the standby is to run a statement. One that concerns both
// sides of the filter cannot be halved, and is an error.
func (s selection) runs(q *binlog.Query) (bool, error) {
	if !changesStandby(q) {
		return false, nil
	}
	if run, err := s.passesFilter(q); !run || err != nil {
		return false, err
	}
	return true, checkApartFromProvider(q)
}

func (s selection) passesFilter(q *binlog.Query) (bool, error) {
	if s.tables.KeepsAll() {
		return true, nil
	}
	summary := q.Summary()
	left := slices.DeleteFunc(slices.Clone(summary.Tables), s.tables.Keeps)
	defines := summary.Object == "VIEW" && summary.Verb != "DROP" || summary.Object == "TABLE" &&
		summary.Verb == "CREATE"
	switch {
	case summary.Class == sqltext.Account && s.restoring && s.tables.OnlyBesideAccounts():
		return false, nil
	case defines && len(left) > 0 && left[0] == summary.Tables[0]:
		return false, nil // It only reads the others.
	case len(summary.Written) > 0 && !slices.ContainsFunc(summary.Written, s.tables.Keeps):
		return false, nil // So does this.
	case len(left) > 0 && slices.Contains(maintenance, summary.Verb):
		return false, nil
	case defines && len(left) > 0 && summary.Object == "VIEW":
		cause := fmt.Sprintf("it reads %s, which %s leaves out", listTables(left), s.flags())
		return false, &statementError{q, s.crossing(cause, fmt.Sprintf("leave out the view %s too", summary.Tables[0]),
			left...)}
	case len(left) > 0 && len(left) < len(summary.Tables):
		cause := fmt.Sprintf("it names tables that are kept along with %s, which %s leaves out", listTables(left),
			s.flags())
		return false, &statementError{q, s.crossing(cause, "make its change to the kept tables by hand", left...)}
	case len(summary.Tables) > 0:
		return len(left) == 0, nil
	case summary.Class == sqltext.Data && !s.whole:
		cause := fmt.Sprintf("its text does not show which tables it changes, so %s cannot judge it", s.flags())
		return false, &statementError{q, s.crossing(cause, "make its change to the kept tables by hand")}
	case summary.Routine != "":
		return s.tables.KeepsRoutine(changedBy(q)[0]), nil
	case summary.Class == sqltext.Definition && slices.Contains(inDatabase, summary.Object):
		return s.tables.KeepsDatabase(summary.Database), nil
	}
	return true, nil
}

// changesStandby is false of the statements that only frame a transaction, or concern only the source's own server.
func changesStandby(q *binlog.Query) bool {
	switch q.Class() {
	case sqltext.Begin, sqltext.Commit, sqltext.Rollback, sqltext.XAStart, sqltext.XAEnd:
		return false
	case sqltext.Savepoint, sqltext.RollbackTo:
		return true
	default:
		return q.Session.AlterPhase.TakesEffect() && !q.OnlyConcerns(change.OwnDatabase) && !onlyForProvider(q)
	}
}

// maintenance are the statements that name several tables, and change the rows of none.
var maintenance = []string{"ANALYZE", "OPTIMIZE", "FLUSH"}

// inDatabase are the objects that go with their database.
var inDatabase = []string{"DATABASE", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE", "LIBRARY"}

// excuses reports whether an error only says that a trigger or a grant went with something that was left out.
func (s selection) excuses(q *binlog.Query, code uint16) bool {
	const errNoSuchTrigger, errNoTableGrant, errNoSuchRoutine, errNoRoutineGrant = 1360, 1147, 1305, 1403
	if code == 0 || s.tables.KeepsAll() {
		return false
	}
	if q.Class() == sqltext.Account {
		return slices.Contains([]uint16{dbconn.ErrNoSuchTable, errNoTableGrant, errNoSuchRoutine, errNoRoutineGrant},
			code)
	}
	return code == errNoSuchTrigger && q.Summary().Verb == "DROP"
}
