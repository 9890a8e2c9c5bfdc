package dump

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/borrow"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/rebuild"
	"github.com/afterimage-db/afterimage/snapshot"
)

type loader struct {
	snapshot.Loading
	dsn     dbconn.DSN
	info    snapshot.Info
	reader  *snapshot.Reader
	catalog *extract.Catalog
	target  *rebuild.Target
	journal *journal
	// indexes are added to their tables after the rows.
	indexes map[int][]string
	// floats get their sizes last.
	floats    []*rebuild.Floats
	omissions []error
	// refusals are those of the omissions that lie outside the databases.
	refusals []error
	replaced []string
	// refused are the tables of system databases that the target does not take.
	refused map[change.TableName]bool
}

// Load fills it if it is empty, or goes on with a load that was interrupted.
func (t Target) Load(ctx context.Context, config snapshot.Loading) (_ snapshot.Loaded, err error) {
	l := &loader{Loading: config, dsn: t.DSN, indexes: map[int][]string{}}
	if err := l.choose(ctx); err != nil {
		return snapshot.Loaded{}, err
	}
	l.reader, err = l.Store.NewReader(l.info)
	if err != nil {
		return snapshot.Loaded{}, err
	}
	defer l.reader.Close()
	if err := l.check(ctx); err != nil {
		return snapshot.Loaded{}, err
	}
	l.target, err = l.connect(ctx)
	if err != nil {
		return snapshot.Loaded{}, err
	}
	defer l.target.Close()
	steps := []func(context.Context) error{
		l.findUnrounded, l.begin, l.returnLoans, l.createServerObjects, l.createSystemTables, l.createDatabases,
		l.fillTables, l.clearSystemObjects, l.createRest, l.markUnreadable,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return snapshot.Loaded{}, fmt.Errorf("load the snapshot %s into %s: %w", l.info.ID, l.dsn, err)
		}
	}
	return snapshot.Loaded{Info: l.info, Omissions: l.omissions, Replaced: l.replaced}, nil
}

// check reads all that is going to be loaded, before any of it is.
func (l *loader) check(ctx context.Context) error {
	if err := json.Unmarshal(l.reader.Catalog, &l.catalog); err != nil {
		return err
	}
	if err := l.checkAge(); err != nil {
		return err
	}
	return l.checkRows(ctx)
}

// connect keeps the load out of the target's own log, where it may. That would double the writing.
func (l *loader) connect(ctx context.Context) (*rebuild.Target, error) {
	t, err := rebuild.Connect(ctx, l.dsn, l.catalog.Server)
	if err != nil {
		return nil, err
	}
	if err := t.Wish(ctx, "sql_log_bin = OFF", "innodb_ddl_buffer_size = 67108864"); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (l *loader) choose(ctx context.Context) error {
	conn, err := l.dsn.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	l.journal, err = readJournal(ctx, conn)
	if err != nil {
		return err
	}
	if head := l.journal.head; head != nil {
		list := l.Store.List()
		i := slices.IndexFunc(list, func(info snapshot.Info) bool { return info.ID == head.Snapshot })
		if i < 0 || head.Owner != l.Owner {
			return fmt.Errorf("%s holds part of an earlier load, of the snapshot %s, that cannot be resumed; "+
				"drop its databases, afterimage too, and try again", l.dsn, head.Snapshot)
		}
		l.info = list[i]
		return nil
	}
	if err := checkEmpty(ctx, conn, l.dsn); err != nil {
		return err
	}
	l.info, err = l.Choose(ctx)
	return err
}

// checkEmpty allows databases that hold nothing, such as the one that a server's installer makes.
func checkEmpty(ctx context.Context, conn *dbconn.Conn, target dbconn.DSN) error {
	const shown = 5
	var found []string
	for _, from := range [][4]string{
		{"IF(table_type = 'VIEW', 'the view', 'the table')", "table_schema", "table_name", "tables"},
		{"'the routine'", "routine_schema", "routine_name", "routines"},
		{"'the event'", "event_schema", "event_name", "events"},
	} {
		rows, err := conn.Rows(ctx, fmt.Sprintf("SELECT %s, %s, %s FROM information_schema.%s WHERE %s ORDER BY 2, 3",
			from[0], from[1], from[2], from[3], extract.UsersSchema(from[1])))
		if err != nil {
			return err
		}
		for _, row := range rows {
			found = append(found, row[0]+" "+row[1]+"."+row[2])
		}
	}
	if len(found) == 0 {
		return nil
	}
	if len(found) > shown {
		found = append(found[:shown], fmt.Sprintf("and %d more", len(found)-shown))
	}
	return fmt.Errorf("the server %s %w: it has %s", target, snapshot.ErrNotEmpty, strings.Join(found, ", "))
}

func (l *loader) begin(ctx context.Context) error {
	if l.journal.head != nil {
		return nil
	}
	// Taking the snapshot may have been a while.
	if err := checkEmpty(ctx, l.target.Conn, l.dsn); err != nil {
		return err
	}
	native, err := l.target.AccountNames(ctx)
	if err != nil {
		return err
	}
	system, err := l.claimSystemObjects(ctx)
	if err != nil {
		return err
	}
	return l.journal.begin(ctx, l.target.Conn,
		head{Owner: l.Owner, Snapshot: l.info.ID, Native: native, System: system})
}

func (l *loader) returnLoans(ctx context.Context) error {
	return borrow.ReturnLeftovers(ctx, l.target.Conn)
}

// createDatabases also gives one its collation back, which creating a routine borrows.
func (l *loader) createDatabases(ctx context.Context) error {
	for _, d := range l.catalog.Databases {
		if l.Scope.KeepsDatabase(d.Name) {
			if err := l.target.CreateDatabase(ctx, d); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loader) createTables(ctx context.Context) error {
	var kept []int
	parents, pieces, creates := map[change.TableName]bool{}, map[int]int{}, map[int]string{}
	for i, t := range l.catalog.Tables {
		for _, parent := range t.Parents(l.catalog.Server) {
			parents[parent] = true
		}
		if l.keeps(t.Name) {
			kept, creates[i] = append(kept, i), string(t.Create)
		}
	}
	for _, p := range l.reader.Pieces {
		pieces[p.Table]++
	}
	for _, i := range kept {
		if t := &l.catalog.Tables[i]; pieces[i] > 1 && !parents[t.Name] {
			creates[i], l.indexes[i] = rebuild.WithoutIndexes(t, l.catalog.Server)
		}
	}
	return l.journal.once(ctx, l.target.Conn, "tables", func() error {
		l.Progress.Begin("creating tables", 0)
		if err := l.loadStopwords(ctx); err != nil {
			return err
		}
		failures, err := rebuild.InAnyOrder(kept, func(i int) error {
			return l.target.CreateTable(ctx, &l.catalog.Tables[i], creates[i])
		})
		return l.withRefusals(errors.Join(append(failures, err)...))
	})
}

// createRest comes after the rows, so that no trigger fires for them.
func (l *loader) createRest(ctx context.Context) error {
	l.Progress.Begin("creating views, routines and accounts", 0)
	accounts := rebuild.AccountCopy{
		Target: l.target, Source: l.catalog, Accounts: l.catalog.Accounts, Native: l.journal.head.Native,
		Scope: l.Scope,
	}
	if l.WithoutAccounts {
		accounts.Accounts = nil
	}
	if err := accounts.Create(ctx); err != nil {
		return err
	}
	var views []extract.Object
	for _, o := range l.catalog.Objects {
		switch {
		case !o.Within(l.Scope):
		case o.Kind != "VIEW":
			if err := l.createProgram(ctx, o); err != nil {
				return err
			}
		default:
			views = append(views, o)
		}
	}
	if err := l.createViews(ctx, views); err != nil {
		return err
	}
	err := accounts.Grant(ctx)
	l.omissions, l.replaced = append(l.omissions, accounts.Omissions...), accounts.Replaced
	return err
}
