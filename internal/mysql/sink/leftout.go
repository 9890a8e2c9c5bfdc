package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

const createLeftOutTable = `CREATE TABLE IF NOT EXISTS afterimage.left_out (
  db VARBINARY(256) NOT NULL,
  name VARBINARY(256) NOT NULL,
  PRIMARY KEY (db, name)
) ENGINE = InnoDB`

// leftOut keeps, in afterimage.left_out, the tables of which a partial standby lacks something.
// A name without a table stands for a database's own definition, routines and events.
type leftOut struct {
	*target
	cascades *cascades
	// listed is nil where no list is kept.
	listed map[change.TableName]bool
}

// note must precede the commit that passes over a change.
func (l *leftOut) note(ctx context.Context, names ...change.TableName) error {
	if l.listed == nil {
		return nil
	}
	var rows []string
	for _, name := range names {
		onlySetAside := l.selection.setAside[name] && l.selection.admits(name)
		if !l.listed[name] && !l.selection.remote.has(name) && name.Database != change.OwnDatabase && !onlySetAside {
			l.listed[name], rows = true, append(rows, spellName(name))
		}
	}
	const rowsPerInsert = 500
	for some := range slices.Chunk(rows, rowsPerInsert) {
		err := l.aux.exec(ctx, "INSERT IGNORE INTO afterimage.left_out VALUES "+strings.Join(some, ", "))
		if err != nil {
			clear(l.listed)
			return err
		}
	}
	return nil
}

func spellName(name change.TableName) string {
	return fmt.Sprintf("(X'%x', X'%x')", name.Database, name.Table)
}

// noteStatement takes one that the standby does not run.
func (l *leftOut) noteStatement(ctx context.Context, q *binlog.Query) error {
	if l.listed == nil || !changesStandby(q) {
		return nil
	}
	switch summary := q.Summary(); {
	case summary.Temporary:
		return nil
	case summary.Routine != "" && change.IsSystemDatabase(summary.Database):
		return l.note(ctx, changedBy(q)...)
	case len(summary.Tables) == 0:
		return l.note(ctx, change.TableName{Database: summary.Database})
	case summary.Class == sqltext.Definition && summary.Verb == "CREATE":
		return l.note(ctx, summary.Tables[0]) // It only reads the others.
	case len(summary.Written) > 0:
		return l.note(ctx, summary.Written...)
	case slices.Contains(maintenance, summary.Verb):
		return nil
	default:
		return l.note(ctx, summary.Tables...)
	}
}

func (s selection) keepsListed(name change.TableName) bool {
	if name.Table == "" {
		return s.tables.KeepsAll() || s.tables.KeepsDatabase(name.Database)
	}
	return s.keeps(name)
}

// checkNewlyKept stops a standby whose filter now keeps a table that it lacks changes of.
func (l *leftOut) checkNewlyKept(ctx context.Context, at stream.Position) error {
	if l.Restoring {
		return nil // A restore goes on only with the same tables.
	}
	l.listed = map[change.TableName]bool{}
	rows, err := l.conn.Rows(ctx, "SELECT db, name FROM afterimage.left_out ORDER BY name = '', db, name")
	if dbconn.Code(err) == dbconn.ErrNoSuchTable {
		return l.begin(ctx, at)
	}
	if err != nil {
		return err
	}
	var newlyKept []change.TableName
	for _, row := range rows {
		if name := (change.TableName{Database: row[0], Table: row[1]}); l.selection.keepsListed(name) {
			newlyKept = append(newlyKept, name)
		} else {
			l.listed[name] = true
		}
	}
	if len(newlyKept) == 0 {
		return nil
	}
	// No transaction begins here, so a decision is on this stop alone.
	here := at.At(at.Offset - 1)
	if l.DecisionAt(here).Made() {
		return l.acceptNewlyKept(ctx, at, newlyKept)
	}
	message := fmt.Sprintf("the standby stopped at %s: --include and --exclude now keep %s, "+
		"whose earlier changes were left out. "+
		"Leave that out again; or drop the standby's databases, afterimage too, "+
		"and run `afterimage source resume %s`, "+
		"which loads a snapshot; or copy it by hand as of that position, and run `afterimage source retry %[3]s`",
		l.Archive.State().Spell(at), listSome(newlyKept), l.Label().Target())
	err = l.cascades.check(ctx)
	if dbconn.Transient(err) {
		return err
	}
	if err != nil {
		message += ". Also, " + err.Error()
	}
	return &applier.StopError{Transaction: here, Message: message}
}

func listSome(names []change.TableName) string {
	const most = 10
	words := make([]string, min(len(names), most))
	for i := range words {
		words[i] = names[i].String()
		if names[i].Table == "" {
			words[i] = "the database " + names[i].Database
		}
	}
	if len(names) > most {
		words = append(words, fmt.Sprintf("%d more", len(names)-most))
	}
	return strings.Join(words, ", ")
}

func (l *leftOut) acceptNewlyKept(ctx context.Context, at stream.Position, newlyKept []change.TableName) error {
	note := archive.Note{At: at, Time: time.Now().UTC(), Warning: true, Text: fmt.Sprintf(
		"the standby keeps %s again, without the changes that were left out; check it with `afterimage verify %s`",
		listSome(newlyKept), l.Label().Target())}
	if err := l.Note(note); err != nil {
		return err
	}
	for _, name := range newlyKept {
		if err := l.conn.Exec(ctx, "DELETE FROM afterimage.left_out WHERE (db, name) = "+spellName(name)); err != nil {
			return err
		}
	}
	return nil
}

// begin starts the list with the tables that a snapshot has and the standby has not.
func (l *leftOut) begin(ctx context.Context, at stream.Position) error {
	if l.selection.tables.KeepsAll() {
		l.listed = nil
		return nil
	}
	catalog, _, err := l.Catalog(at)
	if err != nil {
		return err
	}
	present, err := l.conn.Rows(ctx, "SELECT table_schema, table_name FROM information_schema.tables")
	if err != nil {
		return err
	}
	lacking := map[change.TableName]bool{}
	if catalog != nil {
		for _, table := range catalog.Tables {
			lacking[table.Name] = !l.selection.keeps(table.Name)
		}
	}
	for _, row := range present {
		delete(lacking, change.TableName{Database: row[0], Table: row[1]})
	}
	var names []change.TableName
	for name, lacks := range lacking {
		if lacks {
			names = append(names, name)
		}
	}
	if err := l.conn.Exec(ctx, createLeftOutTable); err != nil {
		return err
	}
	return l.note(ctx, names...)
}
