package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// SemiSync is the beginning of the names of a flavor's settings, once the agent has set it up.
func SemiSync(flavor sandbox.Flavor) string {
	if flavor.IsMariaDB() || flavor == sandbox.MySQL57 {
		return "rpl_semi_sync_master_"
	}
	return "rpl_semi_sync_source_"
}

// RestartStrictly gives a server what it needs to be strict from its first commit.
func RestartStrictly(server *sandbox.Server) {
	var options []string
	if prefix := "--" + SemiSync(server.Flavor); strings.Contains(prefix, "master") {
		options = []string{
			prefix + "enabled=ON", prefix + "timeout=18446744073709551615", prefix + "wait_point=AFTER_SYNC",
			"--sync-binlog=1",
		}
	}
	server.SettingsFile = true
	server.Restart(options...)
}

// AwaitWaiting returns once so many of the clerks' commits are under way, and one waits for an acknowledgement.
func AwaitWaiting(t *testing.T, server *sandbox.Server, count int) {
	t.Helper()
	rig.Eventually(t, func() error {
		row := server.Rows("SELECT COUNT(*), COUNT(IF(state LIKE '%semi-sync ACK%' AND time > 0, 1, NULL)) " +
			"FROM information_schema.processlist WHERE info LIKE 'INSERT INTO office%'")[0]
		if writing, _ := strconv.Atoi(row[0]); writing < count || row[1] == "0" {
			return fmt.Errorf("%s commits are under way, and %s wait", row[0], row[1])
		}
		return nil
	})
}

// Rejoin makes a standby of the old primary, from a snapshot if it has orphans.
func Rejoin(t *testing.T, p *rig.Pipeline, databases ...string) {
	t.Helper()
	p.Mirror.Must("source", "set", p.Name, "--standby", p.Standby.DSN())
	result := p.Mirror.Run("wait", p.Name, "--timeout", rig.Patience.String())
	if result.Status == 0 {
		return
	}
	if !strings.Contains(result.Stderr, "cannot rejoin") {
		t.Fatalf("wait: %s", result)
	}
	statements := []string{"SET GLOBAL super_read_only = OFF"}
	if p.Standby.Flavor.IsMariaDB() {
		statements = []string{"SET GLOBAL tx_read_only = OFF", "SET SESSION TRANSACTION READ WRITE"}
	}
	for _, database := range databases {
		statements = append(statements, "DROP DATABASE "+database)
	}
	p.Standby.Exec(statements...)
	p.Mirror.Must("source", "resume", p.Name)
	p.Wait()
}
