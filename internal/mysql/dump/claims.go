package dump

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/rebuild"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
	"github.com/afterimage-db/afterimage/internal/mysql/system"
)

// claimStep begins the journal's steps that each claim one name for the log.
const claimStep = "claim "

// Claims tells what a restore has made in a target's system databases from what is the target's own.
//
// Invariant: a name is claimed in the journal, while it is free, before anything is created under it.
type Claims struct {
	// foldsTables says that the server's table names have no case.
	foldsTables bool
	claimed     map[systemObject]bool
	// made and own are what was there when it was read.
	made, own []systemObject
	// native are the accounts that the target had before.
	native []string
}

// ReadClaims reads the journal of a restore, and what the server has now.
func ReadClaims(ctx context.Context, conn *dbconn.Conn) (*Claims, error) {
	journal, err := readJournal(ctx, conn)
	if err != nil {
		return nil, err
	}
	c := &Claims{claimed: map[systemObject]bool{}}
	if err := conn.Scan(ctx, "SELECT @@lower_case_table_names > 0", &c.foldsTables); err != nil {
		return nil, err
	}
	if journal.head != nil {
		c.native = journal.head.Native
	}
	for _, o := range journal.claimed {
		c.claimed[c.key(o)] = true
	}
	present, err := listDBAs(ctx, conn)
	for _, o := range present {
		if c.claimed[c.key(o)] {
			c.made = append(c.made, o)
		} else {
			c.own = append(c.own, o)
		}
	}
	return c, err
}

// listDBAs lists what is in the system databases, and is neither the release's nor a provider's.
func listDBAs(ctx context.Context, conn *dbconn.Conn) (objects []systemObject, _ error) {
	for _, from := range [][5]string{
		{"IF(table_type = 'VIEW', '', 'TABLE')", "table_schema", "table_name", "''", "tables"},
		{"'VIEW'", "table_schema", "table_name", "definer", "views"},
		{"routine_type", "routine_schema", "routine_name", "definer", "routines"},
		{"'TRIGGER'", "trigger_schema", "trigger_name", "definer", "triggers"},
		{"'EVENT'", "event_schema", "event_name", "definer", "events"},
	} {
		query := fmt.Sprintf("SELECT %s, %s, %s, %s FROM information_schema.%s WHERE %[2]s = ",
			from[0], from[1], from[2], from[3], from[4])
		rows, err := conn.Rows(ctx, query+"'mysql' UNION ALL "+query+"'sys'")
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			o := systemObject{row[0], change.TableName{Database: row[1], Table: row[2]}}
			if o.Kind == "" || system.OwnerOfDefined(o.Name, row[3]) != system.DBA {
				continue
			}
			if o.Kind == "TABLE" {
				shown, err := conn.Rows(ctx, "SHOW CREATE TABLE "+rebuild.Quoted(o.Name))
				if dbconn.Transient(err) {
					return nil, err
				}
				if len(shown) > 0 && ofRelease(&extract.Table{Create: []byte(shown[0][1])}) {
					continue
				}
			}
			objects = append(objects, o)
		}
	}
	return objects, nil
}

// key is the same for objects that cannot both exist, and for a package and its body.
func (c *Claims) key(o systemObject) systemObject {
	o.Kind, _, _ = strings.Cut(o.Kind, " ")
	if o.Kind == "VIEW" || o.Kind == "SEQUENCE" {
		o.Kind = "TABLE"
	}
	if c.foldsTables {
		o.Name.Database = strings.ToLower(o.Name.Database)
	}
	if c.foldsTables || o.Kind != "TABLE" {
		o.Name.Table = strings.ToLower(o.Name.Table)
	}
	return o
}

// Check refuses a name under which the target has something of its own. The kind is as in DDL.
func (c *Claims) Check(kind string, name change.TableName) error {
	wanted := c.key(systemObject{kind, name})
	return c.refuse(func(own systemObject) bool { return c.key(own) == wanted })
}

// CheckDatabase refuses a database in which the target has something of its own.
func (c *Claims) CheckDatabase(name string) error {
	wanted := c.key(systemObject{Name: change.TableName{Database: name}})
	return c.refuse(func(own systemObject) bool { return own.Name.Database == wanted.Name.Database })
}

func (c *Claims) refuse(meets func(systemObject) bool) error {
	if i := slices.IndexFunc(c.own, meets); i >= 0 {
		return fmt.Errorf("it would reach %s, which is this server's own and not the source's; "+
			"rename or drop that there", c.own[i])
	}
	return nil
}

// Take must precede DDL that may create something under a name. Conn must have no open transaction.
func (c *Claims) Take(ctx context.Context, conn *dbconn.Conn, kind string, name change.TableName) error {
	o := c.key(systemObject{kind, name})
	if err := c.Check(kind, name); err != nil || system.OwnerOf(o.Name) != system.DBA {
		return err
	}
	return c.record(ctx, conn, o)
}

// TakeAccount must precede a statement that may create an account of that user or role.
func (c *Claims) TakeAccount(ctx context.Context, conn *dbconn.Conn, user string) error {
	return c.record(ctx, conn, accountClaim(user))
}

func accountClaim(user string) systemObject {
	return systemObject{"ACCOUNT", change.TableName{Database: "mysql", Table: strings.ToLower(user)}}
}

// dropAccounts drops those that the log has created, at which another restore would stop.
func (c *Claims) dropAccounts(ctx context.Context, conn *dbconn.Conn) error {
	if c.native == nil {
		return nil
	}
	rows, err := conn.Rows(ctx, "SELECT user, host FROM mysql.user")
	if err != nil {
		return err
	}
	for _, row := range rows {
		account := extract.Account{User: row[0], Host: row[1]}
		if !c.claimed[accountClaim(account.User)] || slices.Contains(c.native, account.Quoted()) {
			continue
		}
		drop := "DROP USER " + account.Quoted()
		if conn.Dialect.MariaDB && account.Host == "" {
			drop = "DROP ROLE " + sqltext.QuoteName(account.User)
		}
		if err := conn.Exec(ctx, drop); err != nil {
			return err
		}
	}
	return nil
}

func (c *Claims) record(ctx context.Context, conn *dbconn.Conn, o systemObject) error {
	if c.claimed[o] {
		return nil
	}
	detail, err := json.Marshal(o)
	if err != nil {
		return err
	}
	if err := conn.Exec(ctx, createJournal); err != nil {
		return err
	}
	err = conn.Exec(ctx, fmt.Sprintf("REPLACE INTO %s VALUES ('%s%.16x', %s)", change.LoadingTable, claimStep,
		sha256.Sum256(detail), dbconn.Literal(string(detail))))
	c.claimed[o] = err == nil
	return err
}
