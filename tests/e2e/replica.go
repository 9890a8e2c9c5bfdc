package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// ReplicaLogin is all that a server needs to follow a source through its mirror.
type ReplicaLogin struct{ Address, User, Password string }

// AddReplicaLogin makes one for a source. The address is one that a mirror or a node was given with --replication.
func AddReplicaLogin(m *rig.Mirror, source, address string) ReplicaLogin {
	user := "replica-" + source
	password := m.Must("user", "add", user, "--role", "replica", "--source", source)
	return ReplicaLogin{address, user, strings.TrimSpace(password)}
}

// Follow has a server replicate from the mirror. It goes by GTID, from those that it has, unless a position such as
// "binlog.000002:4" is given. It tries again each second.
func (l ReplicaLogin) Follow(replica *sandbox.Server, position string, options ...string) {
	host, port, _ := net.SplitHostPort(l.Address)
	from := "MASTER_AUTO_POSITION = 1"
	switch file, offset, byPosition := strings.Cut(position, ":"); {
	case byPosition && replica.Flavor.IsMariaDB():
		from = fmt.Sprintf("MASTER_USE_GTID = no, MASTER_LOG_FILE = '%s', MASTER_LOG_POS = %s", file, offset)
	case byPosition:
		from = fmt.Sprintf("MASTER_AUTO_POSITION = 0, MASTER_LOG_FILE = '%s', MASTER_LOG_POS = %s", file, offset)
	case replica.Flavor.IsMariaDB():
		from = "MASTER_USE_GTID = slave_pos"
	}
	if !replica.Flavor.IsMariaDB() { // MySQL 8.4 gives up after ten attempts.
		from += ", MASTER_RETRY_COUNT = 86400"
	}
	change := fmt.Sprintf("CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = '%s', "+
		"MASTER_PASSWORD = '%s', MASTER_SSL = 1, MASTER_CONNECT_RETRY = 1, MASTER_HEARTBEAT_PERIOD = 0.2, %s",
		host, port, l.User, l.Password, strings.Join(append([]string{from}, options...), ", "))
	ExecReplication(replica, "STOP SLAVE", change, "START SLAVE")
}

func inOwnWords(server *sandbox.Server, statement string) string {
	if server.Flavor.IsMariaDB() || server.Flavor == sandbox.MySQL57 {
		return statement
	}
	return strings.NewReplacer("CHANGE MASTER", "CHANGE REPLICATION SOURCE", "MASTER", "SOURCE", "SLAVE", "REPLICA").
		Replace(statement)
}

// ExecReplication runs statements that say MASTER and SLAVE, in the words that the server knows.
func ExecReplication(server *sandbox.Server, statements ...string) {
	for _, statement := range statements {
		server.Exec(inOwnWords(server, statement))
	}
}

// ReplicaStatus returns SHOW SLAVE STATUS, with the columns' old names.
func ReplicaStatus(t *testing.T, replica *sandbox.Server) map[string]string {
	t.Helper()
	rows, err := replica.DB().Query(inOwnWords(replica, "SHOW SLAVE STATUS"))
	Check(t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	Check(t, err)
	values, targets := make([][]byte, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	if !rows.Next() {
		t.Fatalf("%s is no replica: %v", replica.Addr(), rows.Err())
	}
	Check(t, rows.Scan(targets...))
	status := map[string]string{}
	for i, name := range columns {
		status[strings.NewReplacer("Source", "Master", "Replica_", "Slave_").Replace(name)] = string(values[i])
	}
	return status
}

// AwaitReplicated waits until a query gives the same on a replica as on a primary. It fails once the replica stops.
func AwaitReplicated(t *testing.T, replica, primary *sandbox.Server, query string) {
	t.Helper()
	want := fmt.Sprint(primary.Rows(query))
	rig.Eventually(t, func() error {
		rows, err := replica.Instance.Rows(query)
		if got := fmt.Sprint(rows); err == nil && got == want {
			return nil
		}
		status := ReplicaStatus(t, replica)
		failure := cmp.Or(status["Last_SQL_Error"], status["Last_IO_Error"])
		if failure != "" && (status["Slave_IO_Running"] == "No" || status["Slave_SQL_Running"] == "No") {
			t.Fatalf("the replica has stopped: %s", failure)
		}
		return errors.Join(err, fmt.Errorf("%s gives %.200v, and not %.200s: %v", query, rows, want, status))
	})
}

// AwaitReplicaStopped waits for a replica to give up fetching the log, and checks why.
func AwaitReplicaStopped(t *testing.T, replica *sandbox.Server, patterns ...string) {
	t.Helper()
	var status map[string]string
	rig.Eventually(t, func() error {
		if status = ReplicaStatus(t, replica); status["Slave_IO_Running"] != "No" {
			return fmt.Errorf("the replica goes on: %v", status)
		}
		return nil
	})
	WantMention(t, "the replica's error", status["Last_IO_Error"], append(patterns, "1236")...)
}
