package operating

import (
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// Each feature is used with no more than doctor has asked for it, under the server's default authentication, over TLS.
func TestDoctorsGrantsAreEnoughForEachFeature(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		certificate, key := e2e.LoopbackCertificate(t)
		options := []string{"--ssl-cert=" + certificate, "--ssl-key=" + key}
		env := []string{"SSL_CERT_FILE=" + certificate}
		source, standby := sandbox.Start(t, flavor, options...), sandbox.Start(t, flavor, options...)
		parameters, requirement := "?tls=true", "SSL"
		if flavor == sandbox.MySQL57 { // This build has yaSSL, which ends at TLS 1.1.
			parameters, requirement = "", "NONE"
		}
		secure := func(server *sandbox.Server, user string) string { return e2e.LoginTo(server, user) + parameters }
		for _, server := range []*sandbox.Server{source, standby} {
			server.Exec("SET sql_log_bin = 0", "CREATE USER agent IDENTIFIED BY 'secret' REQUIRE "+requirement,
				"CREATE USER applier IDENTIFIED BY 'secret' REQUIRE "+requirement)
		}
		grant := func(server *sandbox.Server, flag, user string, wanted func(e2e.Finding) bool, flags ...string) {
			t.Helper()
			result := rig.Run(t, rig.Command{
				Args: append([]string{"doctor", flag, secure(server, user), "--capture", "protocol", "--json"},
					flags...), Env: env,
			})
			statements := []string{"SET sql_log_bin = 0"}
			for _, f := range e2e.FindingsOf(t, result) {
				if f.Grant != "" && wanted(f) {
					statements = append(statements, f.Grant)
				}
			}
			server.Exec(statements...)
			if len(statements) == 1 {
				t.Fatalf("doctor asks for nothing: %s", result)
			}
		}
		faults, all := func(f e2e.Finding) bool { return f.Level == "fault" }, func(e2e.Finding) bool { return true }
		m := rig.StartMirror(t)
		m.Process.Env = env
		m.Restart()
		p := m.Register("main", source, nil)
		p.Standby = standby
		startAgent := func(server *sandbox.Server, flags ...string) {
			command := m.AgentCommand(p.JoinToken, secure(server, "agent"), append(flags, "--capture", "protocol")...)
			command.Env = env
			p.Agent = rig.Start(t, command)
		}

		// Shipping, and applying tables.
		grant(source, "--dsn", "agent", func(f e2e.Finding) bool { return f.Check == "capture" })
		grant(standby, "--standby", "applier", faults, "--from", "now")
		m.Must("source", "set", p.Name, "--standby", secure(standby, "applier"))
		startAgent(source, "--from", source.Position())
		e2e.CreateShop(source)
		e2e.AddItems(source, "1")
		p.Wait()
		e2e.WantItems(t, standby, "1")
		e2e.WantItemsAudited(t, p, "1")
		if result := m.Run("snapshot", "create", p.Name); result.Status != e2e.ExitFailed {
			t.Errorf("a snapshot without its privileges gave %s", result)
		}

		// Snapshots and verification, and all else on the standby.
		grant(source, "--dsn", "agent", faults)
		grant(standby, "--standby", "applier", all)
		p.Agent.Restart()
		m.Restart()
		p.Wait()
		m.Must("snapshot", "create", p.Name)
		m.Must("verify", p.Name)

		// Failover.
		grant(source, "--dsn", "agent", all)
		grant(source, "--standby", "applier", all)
		grant(standby, "--dsn", "agent", all)
		p.Agent.Restart()
		p.Wait()
		for _, f := range e2e.FindingsOf(t, m.Run("doctor", "--json")) {
			if f.Grant != "" || f.Level == "fault" || f.Check == "agent" {
				t.Errorf("after the set-up, doctor finds %+v", f)
			}
		}
		e2e.WantDrill(t, p, "doctor's grants")
		m.Must("switchover", p.Name, "--yes", "--standby", secure(source, "applier"))
		startAgent(standby)
		e2e.AddItems(standby, "2")
		p.Wait()
		e2e.WantItems(t, source, "1", "2")
	})
}

func TestDoctorNamesEachFaultWithItsRemedy(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Start(t, flavor, "--binlog-format=MIXED", "--binlog-ignore-db=scratch")
		standby := sandbox.Borrow(t, flavor)
		source.Exec("CREATE USER agent IDENTIFIED BY 'secret'")
		e2e.CreateShop(standby)
		m := rig.StartMirror(t)
		token := m.AddSource("main", "--standby", standby.DSN())
		doctor := func(args ...string) rig.Result {
			return rig.Run(t, rig.Command{Args: append([]string{"doctor"}, args...)})
		}

		result := doctor("--dsn", e2e.LoginTo(source, "agent"), "--standby", standby.DSN(), "--mirror", m.Listen,
			"--join", token)
		e2e.WantFault(t, result, "GRANT SELECT, REPLICATION CLIENT ON \\*.\\* TO `agent`@`%`;", "binlog_format = ROW;",
			"short connections.*\n.*--connection-log auto",
			"it has tables in shop", "ok +link", "ok +capture +the log's files")
		e2e.WantFault(t, doctor("--dsn", source.DSN(), "--standby", source.DSN()), "binlog_ignore_db",
			"the source itself")
		e2e.WantFault(t, doctor("--dsn", "agent:wrong@tcp("+source.Addr()+")/"), "refuses the login")
		e2e.WantFault(t, doctor("--mirror", rig.FreeAddr(t), "--join", token), "FAIL +link")
		e2e.WantFault(t, m.Run("doctor"), "waiting_for_agent", "--retain")
		e2e.WantRefusal(t, doctor(), e2e.ExitUsage, "--dsn")

		source.Script(doctor("--dsn", e2e.LoginTo(source, "agent"), "--grants").Stdout)
		if result := doctor("--dsn", e2e.LoginTo(source, "agent")); result.Status != 0 ||
			strings.Contains(result.Stdout, "GRANT") {
			t.Errorf("after its grants, doctor gave %s", result)
		}
		m.StartAgent(token, e2e.LoginTo(source, "agent"), "--from", "now")
		m.Wait("main")
		e2e.WantMention(t, "the mirror's checkup", m.Must("doctor"), "source agent@", "binlog_format is MIXED",
			"it is a standby already")
		m.Must("source", "set", "main", "--standby", source.DSN())
		e2e.WantFault(t, m.Run("doctor"), "FAIL +server +it is the source itself")
	})
}

func TestDoctorFindsAReplicaThatDoesNotLogWhatItReceives(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		primary := sandbox.Start(t, flavor, e2e.WithGTIDs(flavor)...)
		source := sandbox.Start(t, flavor, e2e.WithGTIDs(flavor, "--log-slave-updates=OFF")...)
		doctor := func() rig.Result { return rig.Run(t, rig.Command{Args: []string{"doctor", "--dsn", source.DSN()}}) }
		if result := doctor(); result.Status != 0 {
			t.Errorf("before it is a replica, doctor gave %s", result)
		}
		e2e.ReplicateNatively(source, primary, flavor)
		e2e.WantFault(t, doctor(), "FAIL +log +the server is a replica", "set log_(slave|replica)_updates = ON")
	})
}
