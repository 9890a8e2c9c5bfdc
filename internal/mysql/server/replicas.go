package server

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

func readRegistered(ctx context.Context, conn *dbconn.Conn) ([][]string, error) {
	if replicaWord(conn) == "REPLICA" {
		return conn.Rows(ctx, "SHOW REPLICAS")
	}
	return conn.Rows(ctx, "SHOW SLAVE HOSTS")
}

func nameReplicas(registered [][]string) (replicas []string) {
	for _, row := range registered {
		if row[1] != AgentHost {
			replicas = append(replicas, fmt.Sprintf("server_id %s at %s", row[0], net.JoinHostPort(row[1], row[2])))
		}
	}
	return replicas
}

// RegisteredReplicas names those of a server that have said who they are, but for agents.
func RegisteredReplicas(ctx context.Context, conn *dbconn.Conn) ([]string, error) {
	registered, err := readRegistered(ctx, conn)
	return nameReplicas(registered), err
}

// Unsent names the connections to which a server has yet to send some of its log. What a replica has applied, only
// the replica knows.
func Unsent(ctx context.Context, conn *dbconn.Conn) ([]string, error) {
	behind, err := conn.Rows(ctx, "SELECT CONCAT(user, '@', host) FROM information_schema.processlist "+
		"WHERE command LIKE 'Binlog Dump%' AND NOT COALESCE(state, '') LIKE '%has sent all binlog%'")
	return slices.Concat(behind...), err
}
