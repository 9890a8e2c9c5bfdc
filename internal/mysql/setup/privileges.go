package setup

import (
	"slices"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/server"
)

// agentPrivileges are those with which an agent ships, takes snapshots, names connections, runs --sync and fences.
func agentPrivileges(conn *dbconn.Conn) []string {
	privileges := slices.Concat(
		[]string{"SELECT", "SHOW VIEW", "TRIGGER", "EVENT", "LOCK TABLES", "REPLICATION CLIENT", "REPLICATION SLAVE"},
		server.Lacking(conn, dbconn.Grants{}, server.Fencing))
	switch dialect := conn.Dialect; {
	case dialect.MariaDBSince(100502):
		return append(privileges, "BINLOG ADMIN", "REPLICATION MASTER ADMIN")
	case dialect.MySQLSince(80000):
		return append(privileges, "BACKUP_ADMIN", "BINLOG_ADMIN")
	case !dialect.MariaDB: // MySQL 5.7 gives some labels only through a temporary table.
		return append(privileges, "CREATE TEMPORARY TABLES")
	}
	return privileges
}
