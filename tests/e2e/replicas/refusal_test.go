package replicas

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestWhatAFailoverAbandonedIsNeverServed(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		a, b := startServer(t, flavor), startServer(t, flavor)
		s := serve(t, a, b)
		e2e.AddItems(a, "1")
		s.Wait()
		spoiled := s.twoReplicas(t)
		s.Mirror.Must("source", "pause", s.Name)
		bad := a.Position()
		e2e.AddItems(a, "2", "3")
		s.awaitEqual(t, spoiled...)
		e2e.FailOver(t, s.Pipeline, "promote", "--force", "--until", bad)
		for _, replica := range spoiled {
			e2e.AwaitReplicaStopped(t, replica, "a failover abandoned", bad)
		}
		e2e.AwaitWarning(t, s.Pipeline, "has been stopped: the replica has transactions that a failover abandoned")
		s.StartAgent()
		e2e.AddItems(b, "4", "5", "6")
		s.Wait()
		for _, replica := range spoiled {
			e2e.ExecReplication(replica, "STOP SLAVE", "START SLAVE")
			e2e.AwaitReplicaStopped(t, replica, "a failover abandoned")
			e2e.WantItems(t, replica, "1", "2", "3")
		}
		for _, fresh := range s.twoReplicas(t) {
			e2e.WantItems(t, fresh, "1", "4", "5", "6")
		}
		e2e.WantMention(t, "the access record", s.Mirror.Must("audit", "search", "--op", "admin", "--format", "jsonl"),
			"logged in as a replica", "asked for the binary log", "was refused the binary log: the replica has")
	})
}

func TestAReplicaStopsAtABreakInTheLog(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s := serve(t, startServer(t, flavor), nil)
		e2e.AddItems(s.Source, "1")
		replicas := s.twoReplicas(t)
		e2e.ResetLog(s.Source)
		e2e.AddItems(s.Source, "2", "3", "4", "5", "6") // More GTIDs than the replicas have.
		s.Wait()
		for _, replica := range replicas {
			e2e.AwaitReplicaStopped(t, replica, "log was reset")
			e2e.ExecReplication(replica, "STOP SLAVE", "START SLAVE")
			e2e.AwaitReplicaStopped(t, replica, "log was reset")
			e2e.WantItems(t, replica, "1")
		}
	})
}

func TestAReplicaStopsAtWhatARestoreTookBack(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s := serve(t, startServer(t, flavor), nil)
		e2e.AddItems(s.Source, "1")
		restore := e2e.BackUp(t, s.Source)
		e2e.AddItems(s.Source, "2")
		spoiled := s.twoReplicas(t)
		restore()
		e2e.AddItems(s.Source, "3", "4") // The first has the GTID that the lost one had.
		s.awaitEqual(t, s.twoReplicas(t)...)
		for _, replica := range spoiled {
			e2e.AwaitReplicaStopped(t, replica, "the source lost when it went back")
			e2e.ExecReplication(replica, "STOP SLAVE", "START SLAVE")
			e2e.AwaitReplicaStopped(t, replica, "the source lost when it went back")
		}
	})
}

func TestAReplicaIsRefusedWhatRetentionHasDropped(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s := serve(t, startServer(t, flavor), nil)
		replicas := s.twoReplicas(t)
		onEach(replicas, "STOP SLAVE")
		e2e.AddItems(s.Source, "1")
		s.Source.Exec("FLUSH BINARY LOGS")
		e2e.AddItems(s.Source, "2")
		s.Mirror.Must("snapshot", "create", s.Name)
		s.Mirror.Must("source", "set", s.Name, "--retain-size", "1")
		db := s.connect(t, s.login.Password, secure)
		rig.Eventually(t, func() error {
			if logs := answerTo(t, db, "SHOW BINARY LOGS"); strings.Contains(logs, e2e.LogFile(s.start)) {
				return fmt.Errorf("the archive has %s", logs)
			}
			return nil
		})
		onEach(replicas, "START SLAVE")
		for _, replica := range replicas {
			e2e.AwaitReplicaStopped(t, replica, "retention has dropped")
			e2e.WantItems(t, replica)
		}
	})
}

func TestAFilteredSourceServesNoTransaction(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s := serve(t, startServer(t, flavor), nil)
		e2e.AddItems(s.Source, "1")
		replicas := s.twoReplicas(t)
		s.Agent.Stop()
		s.StartAgent("--exclude", "shop.items")
		e2e.AddItems(s.Source, "2")
		for _, replica := range replicas {
			e2e.AwaitReplicaStopped(t, replica, "not whole", "--exclude shop.items")
			e2e.WantItems(t, replica, "1")
		}
	})
}

// A server that is the primary again marks the GTIDs of its orphans as used, before the mirror gets its log.
func TestAReplicaFollowsAnOldPrimaryThatHadOrphans(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		a, b := startServer(t, flavor), startServer(t, flavor)
		s := serve(t, a, b)
		e2e.AddItems(a, "1")
		s.Wait()
		sound, spoiled := s.twoReplicas(t), startServer(t, flavor)
		onEach(sound, "STOP SLAVE")
		s.login.Follow(spoiled, "")
		s.Mirror.Must("source", "pause", s.Name)
		bad := a.Position()
		e2e.AddItems(a, "2", "3", "4", "5")
		s.awaitEqual(t, spoiled)
		e2e.FailOver(t, s.Pipeline, "promote", "--force", "--until", bad)
		e2e.AwaitWarning(t, s.Pipeline, "4 orphaned")
		s.StartAgent()
		e2e.AddItems(b, "6")
		lift := "SET GLOBAL super_read_only = OFF"
		if flavor.IsMariaDB() {
			lift = "SET GLOBAL tx_read_only = OFF"
		}
		a.Exec(lift, "SET SESSION TRANSACTION READ WRITE", "SET sql_log_bin = 0", "DROP DATABASE shop")
		s.Mirror.Must("source", "set", s.Name, "--standby", a.DSN())
		s.Wait()
		e2e.FailOver(t, s.Pipeline, "switchover")
		for _, id := range []string{"7", "8"} {
			e2e.AddItems(a, id)
			onEach(sound, "STOP SLAVE", "START SLAVE")
			s.awaitEqual(t, sound...)
		}
		e2e.ExecReplication(spoiled, "STOP SLAVE", "START SLAVE")
		e2e.AwaitReplicaStopped(t, spoiled, "a failover abandoned")
	})
}

func TestAReplicaWithAPrimarysServerIDIsStopped(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		a, b := startServer(t, flavor), startServer(t, flavor)
		s := serve(t, a, b)
		replica := startServer(t, flavor, "--server-id="+b.Value("SELECT @@server_id"))
		s.login.Follow(replica, "")
		s.awaitEqual(t, replica)
		e2e.FailOver(t, s.Pipeline, "switchover")
		s.StartAgent()
		e2e.AddItems(b, "1")
		e2e.AwaitReplicaStopped(t, replica, "another server_id")
	})
}
