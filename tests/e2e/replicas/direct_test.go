package replicas

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/compare"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/fold"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// These replicas hang on the source itself.

func startDirectReplica(t *testing.T, primary *sandbox.Server) *sandbox.Server {
	replica := startServer(t, primary.Flavor)
	e2e.ReplicateNatively(replica, primary, primary.Flavor)
	e2e.AwaitReplicated(t, replica, primary, items)
	return replica
}

func gtidsOf(server *sandbox.Server) string {
	if server.Flavor.IsMariaDB() {
		return server.Value("SELECT @@gtid_current_pos")
	}
	return server.Value("SELECT @@global.gtid_executed")
}

// moveAsInTheRunbook lets a replica finish the old primary's log, and then points it at the new one.
func moveAsInTheRunbook(t *testing.T, replica, from, to *sandbox.Server) {
	t.Helper()
	wait, history := "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, 60)", "SELECT @@global.gtid_executed"
	if replica.Flavor.IsMariaDB() {
		wait, history = "SELECT MASTER_GTID_WAIT(?, 60)", "SELECT @@gtid_binlog_pos"
	}
	if result := replica.Value(wait, from.Value(history)); result != "0" {
		t.Fatalf("the wait for the old primary's log gives %s: %v", result, e2e.ReplicaStatus(t, replica))
	}
	pointAt(replica, to)
}

func pointAt(replica, primary *sandbox.Server) {
	e2e.ExecReplication(replica, "STOP SLAVE", fmt.Sprint("CHANGE MASTER TO MASTER_PORT = ", primary.Port()),
		"START SLAVE")
}

func TestAReplicaOfTheSourceIsMovedAndNeverErrant(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		a, b := startServer(t, flavor), startServer(t, flavor)
		p := serve(t, a, b).Pipeline
		replica := startDirectReplica(t, a)
		e2e.ExecReplication(replica, "STOP SLAVE SQL_THREAD")
		for id := range 34 {
			e2e.AddItems(a, strconv.Itoa(id))
		}
		history := gtidsOf(a)
		r := e2e.FailOver(t, p, "switchover", "--standby", a.DSN())
		e2e.WantMention(t, "the receipt", strings.Join(r.Notes, "\n"), fmt.Sprint("server_id ", replica.Port()))

		// Moved too soon, it asks for what only the old primary has. So it goes back, to where the applier and a repair
		// now write.
		pointAt(replica, b)
		e2e.AwaitReplicaStopped(t, replica)
		pointAt(replica, a)
		p.StartAgent()
		e2e.AddItems(b, "100")
		b.Exec("CREATE TABLE shop.more (id INT PRIMARY KEY)", "SET sql_log_bin = 0", "INSERT INTO shop.more VALUES (1)")
		p.Mirror.Run("verify", p.Name, "--repair", "--yes")
		p.Converge()
		if got := gtidsOf(a); got != history {
			t.Fatalf("the old primary has the GTIDs %s, and its replicas may only get %s", got, history)
		}
		e2e.AwaitWarning(t, p, "gets nothing new")
		moveAsInTheRunbook(t, replica, a, b)
		e2e.AwaitReplicated(t, replica, b, items)

		// And back. A server notices that a replica has gone only when it has something to send.
		rig.Eventually(t, func() error {
			a.Exec("FLUSH LOCAL BINARY LOGS")
			left := a.Rows("SELECT host FROM information_schema.processlist WHERE command LIKE 'Binlog%'")
			if len(left) > 0 {
				return fmt.Errorf("the old primary still serves %s", left)
			}
			return nil
		})
		e2e.FailOver(t, p, "switchover", "--standby", b.DSN())
		e2e.AddItems(a, "101")
		p.Wait()
		moveAsInTheRunbook(t, replica, b, a)
		e2e.AwaitReplicated(t, replica, a, items)
		if got, want := gtidsOf(replica), gtidsOf(a); got != want {
			t.Errorf("the replica has the GTIDs %s, and its primary %s", got, want)
		}
		e2e.WantList(t, "our database on the replica", column(replica.Rows("SHOW DATABASES LIKE 'afterimage'")))
	})
}

func column(rows [][]string) (values []string) {
	for _, row := range rows {
		values = append(values, row[0])
	}
	return values
}

func TestASwitchoverWaitsForTheSourcesReplicas(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		a, b := startServer(t, flavor), startServer(t, flavor)
		p := serve(t, a, b).Pipeline
		a.Exec("ALTER TABLE shop.items MODIFY name LONGBLOB")
		replica := startDirectReplica(t, a)
		replica.Pause()
		defer replica.Resume()
		for id := range 34 { // More than the sockets hold.
			a.Exec(fmt.Sprintf("INSERT INTO shop.items VALUES (%d, REPEAT('x', 1000000))", id))
		}
		switchover := e2e.BeginCommand(t, p.Mirror, "switchover", p.Name, "--yes", "--standby", a.DSN())
		p.Mirror.AwaitLog("waits for the source's replicas", 1)
		e2e.AddItems(a, "100") // It has not been fenced.
		replica.Resume()
		if status := switchover.Exit(); status != 0 {
			t.Fatalf("exit status %d: %s", status, switchover.Log())
		}
		a.Stop() // The replica needs no more of it.
		e2e.AddItems(b, "101")
		rig.Eventually(t, func() error {
			if count := replica.Value("SELECT COUNT(*) FROM shop.items"); count != "35" {
				return fmt.Errorf("the replica has %s items", count)
			}
			return nil
		})
		pointAt(replica, b)
		e2e.AwaitReplicated(t, replica, b, items)
	})
}

func TestWorkloadsReachReplicasAndAnOldPrimaryThatLogsNothing(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		a, b, replica := sandbox.Start(t, flavor), sandbox.Start(t, flavor), sandbox.Start(t, flavor)
		s := serve(t, a, b)
		s.login.Follow(replica, s.start)
		e2e.FailOver(t, s.Pipeline, "switchover", "--standby", a.DSN())
		s.StartAgent()
		end := a.Position()
		for _, w := range e2e.WorkloadsFor(t, b) {
			if w.Database() == "w_default_collations" {
				continue // Its log lacks a setting, which only the applier makes up for.
			}
			session := fold.Open(t, b, w.Database())
			for _, statement := range w.Statements {
				e2e.Check(t, session.Exec(statement))
			}
			session.Close()
		}
		e2e.AddItems(b, "1")
		s.Converge()
		if now := a.Position(); now != end {
			t.Errorf("the old primary's log has grown from %s to %s", end, now)
		}
		s.awaitEqual(t, replica)
		compare.Equal(t, b.DB(), replica.DB())
	})
}
