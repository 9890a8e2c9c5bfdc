package apply

import (
	"fmt"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestNoRoutineOrViewJoinsAProvidersTableToAUsers(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, standby := sandbox.Start(t, flavor), sandbox.Start(t, flavor)
		for value, server := range []*sandbox.Server{source, standby} {
			server.Exec("SET sql_log_bin = 0", "CREATE TABLE mysql.rds_heartbeat2 (value INT)",
				fmt.Sprintf("INSERT INTO mysql.rds_heartbeat2 VALUES (%d)", value))
		}
		p := rig.StartMirror(t).Attach("main", source, standby)
		source.Exec("CREATE DATABASE d", "USE d", "CREATE TABLE counts (n INT)",
			"CREATE FUNCTION counted () RETURNS INT DETERMINISTIC BEGIN INSERT INTO counts VALUES (1); RETURN 1; END",
			"CREATE VIEW beats AS SELECT value FROM mysql.rds_heartbeat2", e2e.AsStatements,
			"UPDATE mysql.rds_heartbeat2 SET value = 5", "INSERT INTO counts VALUES (2)",
			"CREATE TABLE mysql.heartbeat (n INT)", "INSERT INTO mysql.heartbeat VALUES (3)")
		p.Wait()
		e2e.WantList(t, "a DBA's heartbeat", standby.Rows("SELECT n FROM mysql.heartbeat")[0], "3")
		for statement, table := range map[string]string{
			"UPDATE mysql.rds_heartbeat2 SET value = counted()": `d\.counts too`,
			"INSERT INTO counts SELECT value FROM beats":        `read mysql\.rds_heartbeat2`,
		} {
			source.Exec("USE d", e2e.AsStatements, statement)
			e2e.WantStopped(t, p, "provider", table)
			p.Mirror.Must("source", "skip", p.Name, "--reason", "tested", "--yes")
			p.Wait()
		}
	})
}

func TestAProvidersTableThatTheStandbyGetsLaterIsKeptApartToo(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, standby := sandbox.Start(t, flavor), sandbox.Start(t, flavor)
		p := rig.StartMirror(t).Attach("main", source, standby)
		source.Exec("CREATE DATABASE d", "USE d", "CREATE TABLE counts (n INT)", "CREATE TABLE watched (n INT)",
			"CREATE FUNCTION beat () RETURNS INT DETERMINISTIC RETURN (SELECT value FROM mysql.rds_heartbeat2)",
			"CREATE TRIGGER bump AFTER INSERT ON watched FOR EACH ROW "+
				"UPDATE mysql.rds_heartbeat2 SET value = value + 1",
			e2e.AsStatements, "INSERT INTO counts VALUES (2)")
		p.Wait()
		for value, server := range []*sandbox.Server{source, standby} {
			server.Exec("SET sql_log_bin = 0", "CREATE TABLE mysql.rds_heartbeat2 (value INT)",
				fmt.Sprintf("INSERT INTO mysql.rds_heartbeat2 VALUES (%d)", value))
		}
		for _, c := range [][2]string{{"counts VALUES (beat())", "read"}, {"watched VALUES (1)", "change"}} {
			source.Exec("USE d", e2e.AsStatements, "INSERT INTO "+c[0])
			e2e.WantStopped(t, p, "provider", c[1]+` mysql\.rds_heartbeat2`)
			p.Mirror.Must("source", "skip", p.Name, "--reason", "tested", "--yes")
			p.Wait()
		}
		e2e.WantList(t, "the standby's own value, and its counts",
			standby.Rows("SELECT value, (SELECT COUNT(*) FROM d.counts) FROM mysql.rds_heartbeat2")[0], "1", "1")
	})
}
