package server

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/system"
)

// Inquiry says who is asking for a server's settings.
type Inquiry struct {
	Role Role
	// Successor is the user who would log in after a switchover, in the other role.
	Successor string
	// Agents counts the connections over which the asker is fetching the server's log.
	Agents int
	// Synced says that the server's semi-sync is the agent's, and moves with the source.
	Synced bool
}

// Inspect reads a server, and changes nothing.
func Inspect(ctx context.Context, conn *dbconn.Conn, inquiry Inquiry) (p engine.ServerSettings, err error) {
	p.MariaDB, p.Version, p.Complete = conn.Dialect.MariaDB, conn.Dialect.Version, true
	grants, err := conn.Grants(ctx)
	if err != nil {
		return p, err
	}
	p.ReadOnlyState, err = Observe(ctx, conn)
	p.Lacks = slices.Concat(Lacking(conn, grants, inquiry.Role),
		lacking(grants, stoppingNeeds(conn, inquiry.Role, p.ReadOnlyState.Replication)))
	if inquiry.Synced {
		p.Synced, p.ReadOnlyState.Replication.SemiSync = true, ""
	}
	p.Forgoes = lacking(grants, dailyNeeds(conn, inquiry.Role))
	if dbconn.Denied(err) && len(p.Lacks) > 0 {
		err = nil // The privilege is asked for.
	}
	if err == nil {
		err = conn.Scan(ctx, "SELECT CURRENT_USER(), SUBSTRING_INDEX(USER(), '@', -1)", &p.Login, &p.Caller)
	}
	if err == nil {
		p.Replicas, err = readReplicas(ctx, conn, inquiry.Agents)
	}
	list := func(into *engine.Items, query string) {
		var rows [][]string
		if err == nil {
			rows, err = conn.Rows(ctx, query)
		}
		for _, row := range rows {
			*into = append(*into, engine.Item{Name: row[0], State: row[1]})
		}
	}
	settings := slices.Concat(alike, safeguards, auditSettings, []string{"log_bin", "server_id", "system_time_zone"})
	list(&p.Settings, "SHOW GLOBAL VARIABLES WHERE variable_name IN ('"+strings.Join(settings, "', '")+"')")
	if err == nil {
		var more []engine.Item
		more, err = readAuditScope(ctx, conn, p.Setting("performance_schema") == "ON")
		p.Settings = append(p.Settings, more...)
	}
	if err == nil {
		p.Extensions, err = ReadExtensions(ctx, conn)
	}
	list(&p.Triggers, "SELECT CONCAT(trigger_schema, '.', trigger_name), CONCAT_WS(' ', action_timing, "+
		"event_manipulation, event_object_table, action_order, definer) "+
		"FROM information_schema.triggers WHERE "+extract.UsersSchema("trigger_schema")+" ORDER BY 1")
	list(&p.Events, "SELECT CONCAT(event_schema, '.', event_name), status FROM information_schema.events WHERE "+
		extract.UsersSchema("event_schema")+" ORDER BY 1")
	for _, privilege := range []string{"TRIGGER", "EVENT"} {
		if !grants.Everywhere(privilege) {
			p.Hidden = append(p.Hidden, privilege)
		}
	}
	if err == nil {
		p.Accounts, err = readAccounts(ctx, conn)
		if dbconn.Denied(err) {
			p.Hidden, err = append(p.Hidden, "SELECT"), nil
		} else if err == nil && inquiry.Successor != "" {
			p.Successor, err = readSuccessor(ctx, conn, inquiry.Successor, inquiry.Role.other())
		}
	}
	return p, err
}

// readAccounts gives each a short digest of its grants and its lock, and of its password where equal ones have equal
// hashes.
func readAccounts(ctx context.Context, conn *dbconn.Conn) (accounts []engine.Item, err error) {
	const errNoGrant = 1141
	rows, err := conn.Rows(ctx, "SELECT user, host, plugin, IF(plugin = 'mysql_native_password', "+
		"authentication_string, authentication_string <> ''), "+lockedColumn(conn)+
		" FROM mysql.user u WHERE user NOT LIKE 'mysql.%' AND user <> 'mariadb.sys' ORDER BY 1, 2")
	for _, row := range rows {
		name := dbconn.Quote(row[0])
		if row[1] != "" || !conn.Dialect.MariaDB {
			name += "@" + dbconn.Quote(row[1])
		}
		grants, err := conn.Rows(ctx, "SHOW GRANTS FOR "+name)
		if dbconn.Transient(err) || dbconn.Denied(err) {
			return nil, err
		}
		if dbconn.Code(err) == errNoGrant {
			continue // The server ignores it, as under skip_name_resolve.
		}
		lines := slices.DeleteFunc(slices.Concat(grants...), func(line string) bool {
			return system.OwnerOf(system.GrantedOn(line, conn.Dialect, "")) == system.Provider
		})
		sum := sha256.Sum256([]byte(strings.Join(append(slices.Sorted(slices.Values(lines)), row[2:]...), "\n")))
		// Too short to try passwords against.
		accounts = append(accounts, engine.Item{Name: row[0] + "@" + row[1], State: hex.EncodeToString(sum[:3])})
	}
	return accounts, err
}

// lockedColumn says whether the account in mysql.user u is locked: Y or 1 if it is.
func lockedColumn(conn *dbconn.Conn) string {
	if conn.Dialect.MariaDB {
		return "(SELECT JSON_EXTRACT(priv, '$.account_locked') <=> 'true' FROM mysql.global_priv g WHERE g.user = " +
			"u.user AND g.host = u.host)"
	}
	return "account_locked"
}
