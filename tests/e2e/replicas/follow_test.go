package replicas

import (
	"fmt"
	"testing"

	"github.com/afterimage-db/afterimage/tests/compare"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

const items = "SELECT id, LENGTH(name) FROM shop.items ORDER BY id"

// served is a source whose mirror serves replicas.
type served struct {
	*rig.Pipeline
	login e2e.ReplicaLogin
	// start is where the source's log ended when it was empty.
	start string
}

func startServer(t *testing.T, flavor sandbox.Flavor, options ...string) *sandbox.Server {
	return sandbox.Start(t, flavor, e2e.WithGTIDs(flavor, options...)...)
}

func serve(t *testing.T, source, standby *sandbox.Server) served {
	address := rig.FreeAddr(t)
	p := rig.StartMirror(t, "--replication", address).Attach("main", source, standby)
	s := served{p, e2e.AddReplicaLogin(p.Mirror, p.Name, address), source.Position()}
	e2e.CreateShop(source)
	return s
}

// twoReplicas returns one that goes by GTID, and one that goes by position.
func (s served) twoReplicas(t *testing.T) []*sandbox.Server {
	replicas := []*sandbox.Server{startServer(t, s.Source.Flavor), startServer(t, s.Source.Flavor)}
	s.login.Follow(replicas[0], "")
	s.login.Follow(replicas[1], s.start)
	s.awaitEqual(t, replicas...)
	return replicas
}

func (s served) awaitEqual(t *testing.T, replicas ...*sandbox.Server) {
	t.Helper()
	for _, replica := range replicas {
		e2e.AwaitReplicated(t, replica, s.Source, items)
	}
}

func onEach(replicas []*sandbox.Server, statements ...string) {
	for _, replica := range replicas {
		e2e.ExecReplication(replica, statements...)
	}
}

func TestReplicasFollowThroughFailoversUntouched(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		a, b := startServer(t, flavor), startServer(t, flavor)
		s := serve(t, a, b)
		replicas := s.twoReplicas(t)
		e2e.AddItems(a, "1")
		a.Exec("FLUSH BINARY LOGS")
		e2e.AddItems(a, "2")
		s.awaitEqual(t, replicas...)
		onEach(replicas, "STOP SLAVE", "START SLAVE") // In the middle of a file.
		e2e.AddItems(a, "3")
		s.awaitEqual(t, replicas...)
		e2e.AwaitMetrics(t, s.Mirror.Client, "two replicas", func(m map[string]float64) bool {
			return m["replicas"] == 2
		})
		e2e.WantMention(t, "the status", s.Mirror.Must("status"), "replica-main@127.0.0.1 .*by GTID", "by position")
		e2e.WantReply(t, "the overview", e2e.ConsoleOf(t, s.Mirror.Client).Send("GET", "/", ""), 200,
			"replica-main@127.0.0.1")

		e2e.FailOver(t, s.Pipeline, "switchover", "--standby", a.DSN())
		s.StartAgent()
		e2e.AddItems(b, "4")
		b.Exec("FLUSH BINARY LOGS")
		e2e.AddItems(b, "5")
		s.awaitEqual(t, replicas...)

		// They miss the second failover, and a restart of the mirror.
		onEach(replicas, "STOP SLAVE")
		e2e.AddItems(b, "6")
		s.Wait()
		b.Kill()
		e2e.FailOver(t, s.Pipeline, "promote")
		e2e.AddItems(a, "7")
		s.Mirror.Restart()
		onEach(replicas, "START SLAVE")
		s.awaitEqual(t, replicas...)
		onEach(replicas, "STOP SLAVE", "START SLAVE")
		e2e.AddItems(a, "8")
		s.awaitEqual(t, replicas...)
		for _, replica := range replicas {
			compare.Equal(t, a.DB(), replica.DB(), "shop")
			e2e.WantMention(t, "its file", e2e.ReplicaStatus(t, replica)["Master_Log_File"], `^binlog\.300000`)
			awaitHeartbeats(t, replica)
		}
	})
}

func awaitHeartbeats(t *testing.T, replica *sandbox.Server) {
	t.Helper()
	query := "SELECT count_received_heartbeats FROM performance_schema.replication_connection_status"
	if replica.Flavor.IsMariaDB() {
		query = "SHOW GLOBAL STATUS LIKE 'Slave_received_heartbeats'"
	}
	before := fmt.Sprint(replica.Rows(query))
	rig.Eventually(t, func() error {
		if now := fmt.Sprint(replica.Rows(query)); now == before {
			return fmt.Errorf("the heartbeats stay at %s", now)
		}
		return nil
	})
	if status := e2e.ReplicaStatus(t, replica); status["Slave_IO_Running"] != "Yes" {
		t.Errorf("after a heartbeat: %v", status)
	}
}

func TestAReplicaGoesOnAfterAChangeOfLeader(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		c := rig.NewCluster(t)
		c.Replication = true
		leader := c.Grow(3).Leader()
		follower := c.Others(leader)[0]
		p := leader.Attach("main", startServer(t, flavor), startServer(t, flavor))
		s := served{p, e2e.AddReplicaLogin(p.Mirror, p.Name, follower.Replication), p.Source.Position()}
		e2e.CreateShop(s.Source)
		replicas := s.twoReplicas(t)
		certificate := leader.Must("replication", "certificate")
		e2e.AddItems(s.Source, "1")
		s.awaitEqual(t, replicas...)
		e2e.WantMention(t, "the status", follower.Must("status"), "replica-main@127.0.0.1 .*by GTID")

		// A replica tries again at once, and must not need its second try.
		onEach(replicas, "STOP SLAVE", "CHANGE MASTER TO MASTER_CONNECT_RETRY = 3600", "START SLAVE")
		e2e.AddItems(s.Source, "2")
		s.awaitEqual(t, replicas...)
		leader.Kill()
		s.Mirror = follower.Mirror
		e2e.AddItems(s.Source, "3")
		s.awaitEqual(t, replicas...)
		if follower.Must("replication", "certificate") != certificate {
			t.Error("the new leader shows another certificate")
		}
		e2e.FailOver(t, p, "switchover")
		follower.StartAgent(p.JoinToken, p.Source.DSN())
		e2e.AddItems(s.Source, "4")
		s.awaitEqual(t, replicas...)
	})
}

func TestAReplicaGetsLargeEventsAndXAAndOutlastsACrash(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		const large = "--max-allowed-packet=128M"
		s := serve(t, startServer(t, flavor, large), nil)
		s.Source.Exec("ALTER TABLE shop.items MODIFY name LONGBLOB")
		replicas := s.twoReplicas(t)
		s.Source.Exec("INSERT INTO shop.items VALUES (1, REPEAT('x', 40000000))",
			"XA START 'a'", "INSERT INTO shop.items VALUES (2, '')", "XA END 'a'", "XA PREPARE 'a'", "XA COMMIT 'a'")
		s.awaitEqual(t, replicas...)
		s.Source.Kill()
		s.Source.Restart()
		e2e.AddItems(s.Source, "3")
		s.Source.Restart()
		e2e.AddItems(s.Source, "4")
		s.awaitEqual(t, replicas...)
		e2e.AwaitCompressed(t, s.Mirror, e2e.LogFile(s.start))
		s.awaitEqual(t, s.twoReplicas(t)...)
	})
}

// The mirror names a version and a way to log in before it knows whose replica has come.
func TestOneAddressServesSourcesOfEveryFlavor(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	flavors, err := sandbox.Chosen()
	e2e.Check(t, err)
	address := rig.FreeAddr(t)
	m := rig.StartMirror(t, "--replication", address)
	var all []served
	for _, flavor := range flavors {
		p := m.Attach(string(flavor), startServer(t, flavor), nil)
		all = append(all, served{p, e2e.AddReplicaLogin(m, p.Name, address), p.Source.Position()})
	}
	certificate := e2e.TempFile(t, "%s", m.Must("replication", "certificate"))
	for _, s := range all {
		t.Run(s.Name, func(t *testing.T) {
			replica := startServer(t, s.Source.Flavor)
			s.login.Follow(replica, "", "MASTER_SSL_CA = '"+certificate+"'") // Before the first transaction.
			awaitHeartbeats(t, replica)
			e2e.CreateShop(s.Source)
			e2e.AddItems(s.Source, "1")
			if family := s.Source.Flavor.Family(); family == sandbox.MySQL84 || family == sandbox.MySQL96 {
				s.Source.Exec("SET gtid_next = 'AUTOMATIC:tagged'", "INSERT INTO shop.items VALUES (2, '')",
					"SET binlog_transaction_compression = ON", "INSERT INTO shop.items VALUES (3, '')")
			}
			s.awaitEqual(t, replica)
			s.Source.Exec("FLUSH BINARY LOGS")
			e2e.ExecReplication(replica, "STOP SLAVE", "START SLAVE")
			e2e.AddItems(s.Source, "4")
			s.awaitEqual(t, replica)
			output, _ := s.readLog(t, "--verbose", e2e.LogFile(s.start))
			e2e.WantMention(t, "the log", output, "'item 1'")
		})
	}
}

func TestAReplicaThatHangsDelaysNothing(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		a, b := startServer(t, flavor), startServer(t, flavor)
		s := serve(t, a, b)
		a.Exec("ALTER TABLE shop.items MODIFY name LONGBLOB")
		replicas := s.twoReplicas(t)
		replicas[0].Pause()
		defer replicas[0].Resume()
		for id := range 30 { // More than the sockets hold.
			a.Exec(fmt.Sprintf("INSERT INTO shop.items VALUES (%d, REPEAT('x', 1000000))", id))
		}
		e2e.FailOver(t, s.Pipeline, "switchover")
		s.StartAgent()
		e2e.AddItems(b, "100")
		s.awaitEqual(t, replicas[1])
		e2e.AwaitMetrics(t, s.Mirror.Client, "a replica behind", func(m map[string]float64) bool {
			return m["replica_behind_bytes{user=replica-main}"] > 1e6
		})
		s.Mirror.Stop()
		s.Mirror.Restart()
		replicas[0].Resume()
		s.awaitEqual(t, replicas...)
	})
}

func TestReplicasEndEqualUnderLoadAndCrashesOfTheMirror(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s := serve(t, startServer(t, flavor), startServer(t, flavor))
		replicas := s.twoReplicas(t)
		bank := tellers.Open(t, s.Source, s.Standby)
		bank.Start()
		for round := range 4 {
			bank.Await(100)
			s.Mirror.Kill()
			s.Mirror.Restart()
			s.Source.Exec("FLUSH BINARY LOGS")
			bank.Await(100)
			s.Wait()
			e2e.FailOver(t, s.Pipeline, "switchover", "--standby", s.Source.DSN())
			if round == 0 {
				s.StartAgent()
			}
		}
		bank.Await(100)
		bank.Stop()
		e2e.AddItems(s.Source, "1")
		s.awaitEqual(t, replicas...)
		for _, replica := range replicas {
			compare.Equal(t, s.Source.DB(), replica.DB(), "bank")
		}
	})
}
