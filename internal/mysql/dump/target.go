package dump

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Target is a server that snapshots are loaded into.
type Target struct{ DSN dbconn.DSN }

// String names it without a password.
func (t Target) String() string { return t.DSN.String() }

// Transient reports whether another attempt may get past an error.
func (Target) Transient(err error) bool { return dbconn.Transient(err) }

// Identity tells it from every other server.
func (t Target) Identity(ctx context.Context) (string, error) {
	conn, err := t.DSN.Connect(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return conn.Identity, nil
}

// Count says what a restore has put there.
func (t Target) Count(ctx context.Context) (tables, disabledEvents int, err error) {
	conn, err := t.DSN.Connect(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer conn.Close()
	claims, err := ReadClaims(ctx, conn)
	if err != nil {
		return 0, 0, err
	}
	err = conn.Scan(ctx, "SELECT (SELECT COUNT(*) FROM information_schema.tables WHERE table_type <> 'VIEW' AND "+
		extract.UsersSchema("table_schema")+"), "+
		"(SELECT COUNT(*) FROM information_schema.events WHERE status LIKE '%SIDE_DISABLED')", &tables, &disabledEvents)
	for _, o := range claims.made {
		if o.Kind == "TABLE" {
			tables++
		}
	}
	return tables, disabledEvents, err
}

// Finish removes the checkpoint and the journal of a restore.
func (t Target) Finish(ctx context.Context) error {
	conn, err := t.DSN.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Exec(ctx, "DROP DATABASE "+change.OwnDatabase)
}

// Drop empties it again, but for the snapshot's accounts, and for any table outside scope that someone else has put
// there.
func (t Target) Drop(ctx context.Context, scope change.Scope) error {
	conn, err := t.DSN.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := dropSystemObjects(ctx, conn); err != nil {
		return err
	}
	rows, err := conn.Rows(ctx, "SELECT schema_name, IFNULL(table_name, ''), IF(table_type = 'VIEW', 'VIEW', 'TABLE') "+
		"FROM information_schema.schemata LEFT JOIN information_schema.tables ON CAST(table_schema AS BINARY) = "+
		"CAST(schema_name AS BINARY) "+
		"WHERE "+extract.UsersSchema("schema_name"))
	if err != nil {
		return err
	}
	drops, shared := []string{"SET foreign_key_checks = 0"}, map[string]bool{}
	for _, row := range rows {
		if name := (change.TableName{Database: row[0], Table: row[1]}); name.Table != "" && scope.Keeps(name) {
			drops = append(drops, "DROP "+row[2]+" "+sqltext.QuoteName(name.Database)+"."+sqltext.QuoteName(name.Table))
		} else if name.Table != "" {
			shared[name.Database] = true
		}
	}
	for _, row := range rows {
		if !shared[row[0]] && scope.KeepsDatabase(row[0]) {
			drops = append(drops, "DROP DATABASE IF EXISTS "+sqltext.QuoteName(row[0]))
		}
	}
	for _, drop := range append(drops, "DROP DATABASE IF EXISTS "+change.OwnDatabase) {
		if err := conn.Exec(ctx, drop); err != nil {
			return err
		}
	}
	return nil
}

// dropSystemObjects drops what a restore has added to the system databases.
func dropSystemObjects(ctx context.Context, conn *dbconn.Conn) error {
	claims, err := ReadClaims(ctx, conn)
	if err != nil {
		return err
	}
	if err := conn.Exec(ctx, "SET foreign_key_checks = 0"); err != nil {
		return err
	}
	for _, o := range claims.made {
		// What may not be dropped could not be created either.
		err := conn.Exec(ctx, o.drop())
		if err != nil && !dbconn.Denied(err) && dbconn.Code(err) != dbconn.ErrRoutineDenied {
			return err
		}
	}
	return claims.dropAccounts(ctx, conn)
}
