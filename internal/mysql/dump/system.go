package dump

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/rebuild"
)

// An empty server can have a DBA's things in its system databases, and a managed one lets nobody write there.
// A load replaces none of the first, and a refusal leaves the source's out.

// systemObject is a table, view, routine, trigger or event in a system database.
type systemObject struct {
	Kind string           `json:"kind"`
	Name change.TableName `json:"name"`
}

func (o systemObject) String() string {
	return "the " + strings.ToLower(o.Kind) + " " + o.Name.String()
}

// rivalOn returns what has o's name on a server. Tables and views share their names.
func (o systemObject) rivalOn(ctx context.Context, conn *dbconn.Conn) (rival systemObject, found bool, err error) {
	query := "SELECT IF(table_type = 'VIEW', 'VIEW', 'TABLE') FROM information_schema.tables " +
		"WHERE table_schema = %s AND table_name = %s"
	switch o.Kind {
	case "TABLE", "VIEW":
	case "TRIGGER":
		query = "SELECT 'TRIGGER' FROM information_schema.triggers WHERE trigger_schema = %s AND trigger_name = %s"
	case "EVENT":
		query = "SELECT 'EVENT' FROM information_schema.events WHERE event_schema = %s AND event_name = %s"
	default:
		query = "SELECT routine_type FROM information_schema.routines WHERE routine_schema = %s AND " +
			"routine_name = %s AND routine_type = " + dbconn.Quote(o.Kind)
	}
	rows, err := conn.Rows(ctx, fmt.Sprintf(query, dbconn.Quote(o.Name.Database), dbconn.Quote(o.Name.Table)))
	if len(rows) == 0 {
		return o, false, err
	}
	return systemObject{rows[0][0], o.Name}, true, nil
}

func (o systemObject) drop() string { return "DROP " + o.Kind + " IF EXISTS " + rebuild.Quoted(o.Name) }

// ofRelease reports whether a table is one that is newer than our list. Only a release can put one there.
func ofRelease(t *extract.Table) bool { return bytes.Contains(t.Create, []byte("TABLESPACE `mysql`")) }

func (l *loader) systemObjects() (objects []systemObject) {
	for i := range l.catalog.Tables {
		t := &l.catalog.Tables[i]
		if change.IsSystemDatabase(t.Name.Database) && l.Scope.Keeps(t.Name) && !ofRelease(t) {
			objects = append(objects, systemObject{"TABLE", t.Name})
		}
	}
	for _, o := range l.catalog.Objects {
		if change.IsSystemDatabase(o.Name.Database) && o.Within(l.Scope) {
			objects = append(objects, systemObject{o.Kind, o.Name})
		}
	}
	return objects
}

// claimSystemObjects returns those whose names are free on the target. It refuses if another is in the way.
func (l *loader) claimSystemObjects(ctx context.Context) (free []systemObject, err error) {
	var rivals []string
	for _, o := range l.systemObjects() {
		rival, found, err := o.rivalOn(ctx, l.target.Conn)
		if err != nil {
			return nil, err
		}
		if !found {
			free = append(free, o)
			continue
		}
		// This changes nothing. Where it is denied, the table is a provider's, and nobody could drop it.
		if o.Kind != "TABLE" || !dbconn.Denied(l.target.Exec(ctx, "CREATE TABLE "+rebuild.Quoted(o.Name)+" (n INT)")) {
			rivals = append(rivals, rival.String())
		}
	}
	if len(rivals) > 0 {
		return nil, fmt.Errorf("the source's would replace what this server has under the same names: %s; "+
			"rename or drop that there", strings.Join(rivals, ", "))
	}
	return free, nil
}

// keeps reports whether the target gets a table.
func (l *loader) keeps(name change.TableName) bool { return l.Scope.Keeps(name) && !l.refused[name] }

// createSystemTables precedes the creation of the others, which then finds these there.
func (l *loader) createSystemTables(ctx context.Context) error {
	l.refused = map[change.TableName]bool{}
	for i := range l.catalog.Tables {
		t := &l.catalog.Tables[i]
		if !change.IsSystemDatabase(t.Name.Database) || !l.Scope.Keeps(t.Name) {
			continue
		}
		if ofRelease(t) {
			l.refused[t.Name] = true
			continue
		}
		err := l.journal.once(ctx, l.target.Conn, fmt.Sprint("system table ", i), func() error {
			return l.target.CreateTable(ctx, t, string(t.Create))
		})
		if dbconn.Denied(err) {
			l.refused[t.Name] = true
			l.omissions = append(l.omissions, fmt.Errorf("the table %s: %w", t.Name, err))
		} else if err != nil {
			return err
		}
	}
	l.floats = slices.DeleteFunc(l.floats, func(f *rebuild.Floats) bool { return l.refused[f.Table()] })
	return nil
}

// clearSystemObjects takes a DBA's routines and the like off the catalog, if the target refuses them. It finds that
// out by a DROP, which can only meet what an earlier attempt has created.
func (l *loader) clearSystemObjects(ctx context.Context) (failure error) {
	l.catalog.Objects = slices.DeleteFunc(l.catalog.Objects, func(o extract.Object) bool {
		if !change.IsSystemDatabase(o.Name.Database) || !o.Within(l.Scope) || failure != nil {
			return false
		}
		err := l.target.DropObject(ctx, o)
		denied := dbconn.Denied(err) || dbconn.Code(err) == dbconn.ErrRoutineDenied
		if denied {
			l.omissions = append(l.omissions, fmt.Errorf("%s %s: %w", o.Kind, o.Name, err))
		} else {
			failure = err
		}
		return denied
	})
	return failure
}
