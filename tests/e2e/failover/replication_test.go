package failover

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func awaitValue(t *testing.T, server *sandbox.Server, query, want string) {
	t.Helper()
	rig.Eventually(t, func() error {
		got, err := server.Instance.Value(query)
		if err == nil && got != want {
			err = fmt.Errorf("%s gives %s, and not %s", query, got, want)
		}
		return err
	})
}

func awaitItems(t *testing.T, server *sandbox.Server, count int) {
	t.Helper()
	awaitValue(t, server, "SELECT COUNT(*) FROM shop.items", fmt.Sprint(count))
}

func awaitReplica(t *testing.T, primary *sandbox.Server) {
	t.Helper()
	awaitValue(t, primary, "SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'", "1")
}

// wantObstacle checks that a drill and a switchover both name something.
func wantObstacle(t *testing.T, p *rig.Pipeline, patterns ...string) {
	t.Helper()
	e2e.WantMention(t, "the drill", p.Mirror.Run("drill", p.Name).Stdout, append(patterns, "NOT READY")...)
	e2e.WantRefusal(t, p.Mirror.Run("switchover", p.Name, "--yes"), e2e.ExitFailed, append(patterns, "--force")...)
}

// rollBackSwitchover has one fence the source, and then fail.
func rollBackSwitchover(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	p.Wait()
	// The standby cannot begin a log file while its account may not.
	p.Standby.Exec("SET sql_log_bin = 0", "REVOKE RELOAD ON *.* FROM applier@'%'")
	e2e.WantRefusal(t, p.Mirror.Run("switchover", p.Name, "--yes", "--force"), e2e.ExitFailed, `"prepare" failed`,
		"rolled back")
	p.Standby.Exec("SET sql_log_bin = 0", "GRANT RELOAD ON *.* TO applier@'%'")
}

// attachWithApplier gives the standby an account whose privileges a test can take away.
func attachWithApplier(t *testing.T, source, standby *sandbox.Server, agentFlags ...string) *rig.Pipeline {
	e2e.AddLogin(source, "applier", "ALL PRIVILEGES")
	e2e.AddLogin(standby, "applier", "ALL PRIVILEGES")
	p := rig.StartMirror(t).Register("main", source, nil)
	p.Standby = standby
	p.Mirror.Must("source", "set", p.Name, "--standby", e2e.LoginTo(standby, "applier"))
	p.StartAgent(append(agentFlags, "--from", source.Position())...)
	p.Wait()
	return p
}

// semiSync loads the plugin, and returns the prefix of its settings.
func semiSync(t *testing.T, server *sandbox.Server) string {
	switch server.Flavor.Family() {
	case sandbox.MariaDB:
	case sandbox.MySQL57:
		program, err := server.Flavor.Program("mysqld")
		e2e.Check(t, err)
		server.Restart("--plugin-dir="+filepath.Join(program, "../../lib/plugin"),
			"--plugin-load-add=semisync_master.so")
	default:
		server.Exec("SET sql_log_bin = 0", "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
		return "rpl_semi_sync_source_"
	}
	return "rpl_semi_sync_master_"
}

func TestAServersOwnReplicationIsNamedAndFenced(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		options := e2e.WithGTIDs(flavor, "--log-slave-updates")
		source := sandbox.Start(t, flavor, options...)
		standby := sandbox.Start(t, flavor, options...)
		other := sandbox.Start(t, flavor, options...)
		semi := semiSync(t, source)
		p := attachWithApplier(t, source, standby, "--capture", "protocol")
		p.Mirror.Must("verify", p.Name)
		e2e.WantDrill(t, p, "an agent that fetches the log as a replica does")

		source.Exec("SET GLOBAL " + semi + "enabled = ON")
		wantObstacle(t, p, "source has semi-sync")
		source.Exec("SET GLOBAL " + semi + "enabled = OFF")

		e2e.ReplicateNatively(other, source, flavor)
		awaitValue(t, source, "SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'",
			"2")
		e2e.WantMention(t, "the drill", p.Mirror.Must("drill", p.Name),
			fmt.Sprintf(`source has replicas \(server_id %d `, other.Port()))
		other.Exec(map[bool]string{true: "STOP SLAVE", false: "STOP REPLICA"}[flavor == sandbox.MySQL57])

		e2e.ReplicateNatively(source, other, flavor)
		e2e.CreateShop(other)
		e2e.AddItems(other, "1")
		awaitItems(t, source, 1)
		wantObstacle(t, p, "source is a replica of the upstream server "+other.Addr())
		source.Exec("SET GLOBAL read_only = ON")
		e2e.WantRefusal(t, p.Mirror.Run("promote", p.Name, "--yes"), e2e.ExitFailed, "still taking writes")

		rollBackSwitchover(t, p)
		e2e.AddItems(other, "2")
		awaitItems(t, source, 2)

		r := e2e.FailOver(t, p, "switchover", "--force")
		e2e.WantMention(t, "the receipt", strings.Join(r.Notes, "\n"), "upstream server")
		stopped := func() error {
			rows := source.Rows("SELECT state FROM information_schema.processlist WHERE user = 'system user' AND " +
				"command <> 'Daemon'")
			if len(rows) > 0 {
				return fmt.Errorf("the old source has the threads %q", rows)
			}
			return refusesItems(source)
		}
		rig.Eventually(t, stopped)
		source.Restart()
		p.Agent.AwaitLog("fenced the source", 3)
		rig.Eventually(t, stopped)
		e2e.WantItems(t, standby, "1", "2")
	})
}

func refusesItems(server *sandbox.Server) error {
	if server.Instance.Exec("UPDATE shop.items SET id = id") == nil {
		return fmt.Errorf("root can write to %s", server.Addr())
	}
	return nil
}

func TestAFenceGetsPastCommitsThatWaitForAReplica(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Start(t, flavor)
		semi := semiSync(t, source)
		p := attachWithApplier(t, source, sandbox.Start(t, flavor))
		e2e.CreateShop(source)
		source.Exec("SET GLOBAL "+semi+"timeout = 3600000", "SET GLOBAL "+semi+"wait_point = AFTER_SYNC",
			"SET GLOBAL "+semi+"enabled = ON")
		go func() { _ = source.Instance.Exec("INSERT INTO shop.items VALUES (1, '')") }() // The fence ends it.
		awaitValue(t, source, "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE "+
			"'%semi-sync%ACK%' AND info LIKE 'INSERT%'", "1")
		rollBackSwitchover(t, p)
		awaitValue(t, source, "SELECT @@"+semi+"enabled", "1")
		e2e.FailOver(t, p, "switchover", "--force")
		e2e.Check(t, refusesItems(source))
		e2e.WantItems(t, p.Source, "1")
	})
}

func TestAFenceTakesANodeOutOfGalera(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		const provider = "/usr/lib/galera/libgalera_smm.so"
		if _, err := os.Stat(provider); err != nil || !flavor.IsMariaDB() {
			t.Skip("it takes MariaDB with Galera")
		}
		node := func(group string) []string {
			return []string{"--wsrep-node-address=" + group, "--wsrep-sst-receive-address=" + rig.FreeAddr(t),
				"--wsrep-provider-options=gcache.size=8M;ist.recv_bind=127.0.0.1;gmcast.listen_addr=tcp://" + group +
					";ist.recv_addr=" + rig.FreeAddr(t)}
		}
		first := rig.FreeAddr(t)
		peer := sandbox.Start(t, flavor, "--wsrep-provider="+provider, "--log-slave-updates",
			"--innodb-autoinc-lock-mode=2")
		peer.Restart(append(node(first), "--wsrep-on=ON", "--wsrep-cluster-address=gcomm://")...)
		// A copy joins with no transfer of data, for which rsync's daemon, run as nobody under root, could not write.
		peer.Restart("--wsrep-on=OFF")
		peer.Stop()
		source := peer.Clone()
		e2e.Check(t, os.Chmod(filepath.Dir(source.DataDir()), 0o711))
		e2e.Check(t, os.Chmod(source.DataDir(), 0o777))
		peer.Restart("--wsrep-on=ON")
		source.Restart(append(node(rig.FreeAddr(t)), "--wsrep-on=ON", "--wsrep-cluster-address=gcomm://"+first)...)
		const ready = "SELECT variable_value FROM information_schema.global_status WHERE variable_name = 'WSREP_READY'"
		awaitValue(t, source, ready, "ON")

		p := attachWithApplier(t, source, sandbox.Start(t, flavor))
		e2e.CreateShop(peer)
		e2e.AddItems(peer, "1")
		awaitItems(t, source, 1)
		wantObstacle(t, p, "source is a node of the Galera cluster")
		rollBackSwitchover(t, p)
		e2e.AddItems(peer, "2")
		awaitItems(t, source, 2)
		e2e.AddItems(source, "3")

		e2e.FailOver(t, p, "switchover", "--force")
		e2e.AddItems(peer, "4")
		awaitValue(t, peer, "SELECT variable_value FROM information_schema.global_status WHERE variable_name = "+
			"'WSREP_CLUSTER_SIZE'", "1")
		e2e.WantItems(t, source, "1", "2", "3")
		e2e.WantItems(t, p.Source, "1", "2", "3")
		e2e.Check(t, refusesItems(source))
	})
}

func TestAFenceTakesAMemberOutOfItsGroup(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		if flavor.IsMariaDB() || flavor == sandbox.MySQL57 {
			t.Skip("it takes MySQL 8.0 or later")
		}
		source := sandbox.Start(t, flavor, e2e.WithGTIDs(flavor)...)
		source.Exec("SET sql_log_bin = 0", "INSTALL PLUGIN group_replication SONAME 'group_replication.so'",
			"SET GLOBAL group_replication_group_name = '11111111-2222-3333-4444-555555555555'",
			"SET GLOBAL group_replication_communication_stack = MYSQL",
			"SET GLOBAL group_replication_local_address = '"+
				source.Addr()+"'",
			"CHANGE REPLICATION SOURCE TO SOURCE_USER = 'root' FOR CHANNEL 'group_replication_recovery'",
			"SET GLOBAL group_replication_bootstrap_group = ON", "START GROUP_REPLICATION",
			"SET GLOBAL group_replication_bootstrap_group = OFF")
		const state = "SELECT CONCAT(member_state, @@super_read_only) FROM performance_schema.replication_group_members"
		awaitValue(t, source, state, "ONLINE0")
		p := attachWithApplier(t, source, sandbox.Start(t, flavor, e2e.WithGTIDs(flavor)...))
		e2e.CreateShop(source)
		wantObstacle(t, p, "source is a member of the Group Replication group")
		rollBackSwitchover(t, p)
		awaitValue(t, source, state, "ONLINE0")
		e2e.AddItems(source, "1")
		e2e.FailOver(t, p, "switchover", "--force")
		awaitValue(t, source, state, "OFFLINE1")
		e2e.WantItems(t, p.Source, "1")
	})
}
