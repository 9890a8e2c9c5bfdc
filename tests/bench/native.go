package main

import (
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// drainNatively times the server's own replication, as it comes, between two positions.
func drainNatively(t rig.T, source, replica *sandbox.Server, from, to string) time.Duration {
	dialect := strings.NewReplacer()
	if replica.Flavor == sandbox.MariaDB || replica.Flavor == sandbox.MySQL57 {
		dialect = strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE", "MASTER", "REPLICA", "SLAVE")
	}
	file, offset, _ := strings.Cut(from, ":")
	replica.Exec(dialect.Replace(fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, "+
		"SOURCE_USER = 'root', SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %s", source.Port(), file, offset)))

	file, offset, _ = strings.Cut(to, ":")
	wait := dialect.Replace(fmt.Sprintf("SELECT SOURCE_POS_WAIT('%s', %s, %.0f)", file, offset, drainTimeout.Seconds()))
	start := time.Now()
	replica.Exec(dialect.Replace("START REPLICA"))
	var events sql.NullInt64 // NULL if replication stopped, and negative after the timeout.
	if err := replica.DB().QueryRowContext(t.Context(), wait).Scan(&events); err != nil {
		t.Fatalf("wait for the native replica: %v", err)
	}
	if !events.Valid || events.Int64 < 0 {
		t.Fatalf("the native replica did not reach %s:\n%s", to, replica.LogTail())
	}
	return time.Since(start)
}
