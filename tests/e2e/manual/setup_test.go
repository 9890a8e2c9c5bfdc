package manual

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

const (
	startMirror = "afterimage mirror --data mirror-data 2>mirror.log &"
	useToken    = "export AFTERIMAGE_TOKEN_FILE=mirror-data/admin.token"
	setUpShop   = "afterimage setup shop --source-admin dba@db1 --standby-admin dba@db2"
	ownAccounts = "SELECT COUNT(*) FROM mysql.user WHERE user LIKE 'afterimage%'"
)

func eachMirror(t *testing.T, test func(*testing.T, *site)) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s := newSite(t, flavor, rig.Binary(t))
		s.must("admin$", startMirror)
		s.must("admin$", useToken)
		test(t, s)
	})
}

func startAgent(s *site, server string) {
	s.must("admin$", fmt.Sprintf("afterimage agent --config shop/%s.yaml --data %[1]s-data 2>%[1]s.log &", server))
}

func TestASetUpThatFailsLeavesNothingBehind(t *testing.T) {
	eachMirror(t, func(t *testing.T, s *site) {
		logged := s.db1.Position()
		refused := func(command string, status int, want string) {
			t.Helper()
			output, got := s.enter("admin$", command)
			e2e.WantMention(t, command, output, want)
			_, err := os.Stat(filepath.Join(s.folder, "shop"))
			accounts, left := s.db1.Value(ownAccounts)+s.db2.Value(ownAccounts), err == nil
			if got != status || accounts != "00" || left {
				t.Errorf("%q exits with %d, and leaves %s accounts, and a folder: %v", command, got, accounts, left)
			}
			e2e.WantMention(t, "the status", s.must("admin$", "afterimage status"), "No sources yet")
		}
		refused(setUpShop+" --retain 6m", e2e.ExitUsage, "--retain.*months")
		refused("afterimage setup shop --source-admin db1", e2e.ExitUsage, "USER@HOST")
		refused("afterimage setup shop --source-admin dba@db1 --standby-admin dba@db1", 1, "the source itself")
		refused("afterimage setup shop --source-admin dba@db2 --standby-admin dba@db1", 1, "it has tables in shop")
		refused(setUpShop+" --output mirror-data", e2e.ExitFailed, "mirror-data is there already")
		s.must("admin$", "afterimage user add oncall --role operator >oncall.token")
		refused(setUpShop+" --token-file oncall.token", e2e.ExitFailed, "only an admin")

		// This one fails only after the source has got its accounts.
		s.db2.Exec("CREATE USER weak", "GRANT ALL PRIVILEGES ON *.* TO weak WITH GRANT OPTION",
			"REVOKE FILE ON *.* FROM weak")
		refused("afterimage setup shop --source-admin dba@db1 --standby-admin weak@db2:3306", e2e.ExitFailed,
			"name an administrator who has ALL PRIVILEGES")

		s.must("admin$", setUpShop)
		if now := s.db1.Position(); now != logged {
			t.Errorf("the source's log has grown from %s to %s", logged, now)
		}
		output, _ := s.enter("admin$", setUpShop)
		e2e.WantMention(t, "a second set-up", output, "has a source called shop already")
		output, _ = s.enter("admin$", "afterimage setup other --source-admin dba@db1")
		e2e.WantMention(t, "another name", output, "set up before", "DROP USER 'afterimage_agent'@'%'")
	})
}

func TestASetUpKeepsNoLoginOfTheAdministrator(t *testing.T) {
	eachMirror(t, func(t *testing.T, s *site) {
		const password = "p@ss/w:rd of the DBA"
		s.db1.Exec("SET sql_log_bin = 0", "CREATE USER boss@localhost IDENTIFIED BY '"+password+"'",
			"GRANT ALL PRIVILEGES ON *.* TO boss@localhost WITH GRANT OPTION", "CREATE USER ''@localhost")
		output := s.must("admin$", "afterimage setup shop --standby-admin dba@db2 --json --source-admin "+
			"'boss:"+password+"@tcp(db1:3306)/?ssl-mode=PREFERRED'")
		e2e.WantHidden(t, []string{password, "-aZ7", "aij1_"}, map[string]string{"the output": output})
		s.must("admin$", "! grep -r 'of the DBA' .")
		e2e.WantMention(t, "the files", s.must("admin$", "stat -c %a shop shop/*; cat shop/db1.dsn"),
			`^700\n(600\n){4}afterimage_applier:.*\?ssl-mode=PREFERRED\n$`)
		if s.must("admin$", "cut -d@ -f1 shop/*.dsn | sort -u | wc -l") != "2\n" {
			t.Error("the mirror has been given a password that works on the source")
		}
		startAgent(s, "db1") // The anonymous account must not come before the agent's.
		s.wait()
	})
}

func TestASetUpAtATerminalAsksForThePassword(t *testing.T) {
	eachMirror(t, func(t *testing.T, s *site) {
		s.db1.Exec("SET sql_log_bin = 0", "ALTER USER dba IDENTIFIED BY 'typed secret'")
		output := s.must("admin$", "echo 'typed secret' | "+
			"script --quiet --return --command 'afterimage setup shop --source-admin dba@db1' /dev/null")
		e2e.WantMention(t, "a set-up without a standby", output, "Password of dba@db1:3306: ",
			"snapshot every 1d, verify never, drill never")
		startAgent(s, "127.0.0.1") // A lone server's files need no port in their names.
		s.await("admin$", "afterimage status", "restorable from")
	})
}

func TestAStandbysAgentAndItsFirstDrillWaitForTheLoad(t *testing.T) {
	eachMirror(t, func(t *testing.T, s *site) {
		s.must("admin$", setUpShop)
		s.must("admin$", "afterimage source pause shop")
		startAgent(s, "db1")
		s.await("admin$", "afterimage status", "restorable from")
		restart := s.kill("shop/db1.yaml")
		startAgent(s, "db2")
		s.await("admin$", "cat db2.log", "stands by")
		s.must("admin$", "afterimage source resume shop")
		// That is longer than a scheduled drill gives an agent, but the first must wait for the first verification.
		s.must("admin$", "! afterimage wait shop --timeout 12s")
		restart()
		wantLookedAfter(s.reader, "admin$", "db1")
	})
}

func TestAnAgentReadsANewPasswordFromItsSettings(t *testing.T) {
	eachMirror(t, func(t *testing.T, s *site) {
		s.must("admin$", setUpShop)
		startAgent(s, "db1")
		s.wait()
		s.db1.Exec("SET sql_log_bin = 0", "ALTER USER afterimage_agent IDENTIFIED BY 'changed'")
		s.db1.Restart()
		s.await("admin$", "afterimage status", "Access denied")
		s.must("admin$", `sed -i 's/afterimage_agent:[^@]*@/afterimage_agent:changed@/' shop/db1.yaml`)
		s.await("admin$", "afterimage status", "streaming")
	})
}

// A server answers for an unknown account with a plugin that it picks by the name.
func TestAnAccountThatDoesNotExistIsCalledThat(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		server := sandbox.Start(t, flavor)
		for i := range 20 {
			dsn := fmt.Sprintf("nobody%d:secret@tcp(%s)/", i, server.Addr())
			output := rig.Run(t, rig.Command{Args: []string{"doctor", "--dsn", dsn}}).Stdout
			if !strings.Contains(output, "Access denied for user 'nobody") {
				t.Errorf("doctor says:\n%s", output)
			}
		}
	})
}
