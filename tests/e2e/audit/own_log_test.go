package audit

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// startAuto gives the agent an account with just what doctor asks for.
func startAuto(o *e2e.Staff, flags ...string) {
	o.Source.Exec("CREATE USER agent IDENTIFIED BY 'secret'")
	dsn := e2e.LoginTo(o.Source, "agent")
	grants := rig.Run(o.T, rig.Command{Args: []string{"doctor", "--dsn", dsn, "--connection-log", "Auto", "--grants"}})
	o.Source.Script(grants.Stdout)
	o.Agent = o.Mirror.StartAgent(o.JoinToken, dsn, append(flags, "--connection-log", "AUTO")...)
	o.Wait()
	awaitLogState(o.T, o.Source, true)
}

func awaitLogState(t *testing.T, server *sandbox.Server, on bool) {
	t.Helper()
	rig.Eventually(t, func() error {
		logs := server.Rows("SHOW GLOBAL VARIABLES WHERE Value = 'ON' AND " +
			"Variable_name IN ('general_log', 'server_audit_logging')")
		if (len(logs) > 0) != on {
			return fmt.Errorf("these logs are on: %v", logs)
		}
		return nil
	})
}

func ownLogText(o *e2e.Staff) (text string) {
	files, err := filepath.Glob(filepath.Join(o.Source.DataDir(), "afterimage-*"))
	o.Must(err)
	for _, file := range files {
		content, _ := os.ReadFile(file) // It may just have been rotated.
		text += string(content)
	}
	return text
}

// awaitOpen waits until a process has a file open under its present name.
func awaitOpen(t *testing.T, pid int, file string) {
	t.Helper()
	rig.Eventually(t, func() error {
		descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); target == file { // It may just have been closed.
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("%s is not open", file))
	})
}

// awaitSaid waits until a search's records and coverage match each pattern, and returns them.
func awaitSaid(o *e2e.Staff, patterns ...string) (said string) {
	o.T.Helper()
	rig.Eventually(o.T, func() error {
		result := o.Mirror.Run("audit", "search", "--source", o.Name, "--op", "admin")
		said = result.Stdout + result.Stderr
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(said) {
				return fmt.Errorf("want %q in:\n%s", pattern, said)
			}
		}
		return nil
	})
	return said
}

func TestAgentRunsTheConnectionLog(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o := e2e.HireStaff(t, flavor, false, nil)
		const files = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('general_log_file', 'server_audit_file_path')"
		startAuto(o, "--from", o.Source.Position())
		o.Rush("short", 24)
		o.Judge(map[string]int{"short": 24})
		if text := ownLogText(o); strings.Contains(strings.ToLower(text), "processlist") {
			t.Errorf("the agent's polls are in the log:\n%s", text)
		}
		o.Must(o.Briefly("bob", "SET sql_log_bin = 0"))
		awaitSaid(o, "blind spot from .*: a session of bob@% set sql_log_bin = 0")

		o.Agent.Stop()
		awaitLogState(t, o.Source, false)
		if left := ownLogText(o) + fmt.Sprint(o.Source.Rows(files)); strings.Contains(left, "deed_") ||
			strings.Contains(left, "/afterimage-"+fmt.Sprint(o.Source.Port())+".log]") {
			t.Errorf("the agent has left behind:\n%s", left)
		}
	})
}

func TestOwnLogIsDiscardedWithNoNameLost(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o := e2e.HireStaff(t, flavor, false, nil)
		startAuto(o, "--from", o.Source.Position())
		named := map[string]int{"first": 3, "killed": 12}
		o.Rush("first", 3)
		gone := func(text string) error {
			if strings.Contains(ownLogText(o), text) {
				return fmt.Errorf("the log still has %s", text)
			}
			return nil
		}
		rig.Eventually(t, func() error {
			o.Rush("rotating", 48)
			named["rotating"] += 48
			return gone("deed_first")
		})
		rig.Eventually(t, func() error { return gone("deed_") })

		if !flavor.IsMariaDB() {
			file := filepath.Join(o.Source.DataDir(), fmt.Sprint("afterimage-", o.Source.Port(), ".log"))
			awaitOpen(t, o.Agent.PID(), file)
			o.Must(os.Rename(file, file+".1")) // It is half of a rotation.
			rig.Eventually(t, func() error { _, err := os.Stat(file); return err })
			o.Rush("first", 3)
			named["first"] += 3
			rig.Eventually(t, func() error { return gone("deed_") })
		}

		o.Agent.Kill()
		o.Rush("killed", 12)
		o.Agent.Restart()
		o.Judge(named)
		if said := awaitSaid(o); strings.Contains(said, "blind spot") {
			t.Errorf("nothing has blinded the audit:\n%s", said)
		}

		o.Source.Restart()
		awaitSaid(o, "blind spot from .*: the connection log was turned off")
		o.Rush("restarted", 12)
		o.Wait()
		o.Agent.Stop()
		o.Rush("unseen", 3)
		o.Agent.Restart()
		awaitSaid(o, "blind spot from .*: the agent stopped")
		o.Rush("again", 12)
		named["restarted"], named["again"] = 12, 12
		o.Judge(named)

		o.Agent.Kill()
		if !flavor.IsMariaDB() {
			awaitLogState(t, o.Source, false)
		} else if kept := o.Source.Value("SELECT (@@server_audit_file_rotations + 1) * " +
			"@@server_audit_file_rotate_size >> 20"); kept != "255" {
			t.Errorf("the server keeps %s MiB", kept)
		}
	})
}

func TestMySQLTurnsOffOnlyTheLogOfAnAgentThatStaysAway(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		if flavor.IsMariaDB() {
			t.Skip("MariaDB bounds its log itself")
		}
		o := e2e.HireStaff(t, flavor, false, nil)
		awaitWaiters := func(want string) {
			rig.Eventually(t, func() error {
				got := o.Source.Value("SELECT COALESCE(GROUP_CONCAT(state), '') FROM information_schema.processlist " +
					"WHERE info LIKE 'SET GLOBAL general_log = IF%'")
				if got != want {
					return fmt.Errorf("the statements that wait are in the states %q, want %q", got, want)
				}
				return nil
			})
		}
		startAuto(o, "--from", o.Source.Position())
		awaitWaiters("User lock")
		o.Agent.Kill()
		awaitWaiters("User sleep")
		o.Agent.Restart()
		awaitWaiters("User lock")
		o.Rush("back", 3)
		o.Judge(map[string]int{"back": 3})
		if said := awaitSaid(o); strings.Contains(said, "blind spot") {
			t.Errorf("the agent was back in time:\n%s", said)
		}

		o.Agent.Kill()
		o.Source.Exec("SET GLOBAL general_log_file = 'another.log'")
		awaitWaiters("")
		if o.Source.Value("SELECT @@general_log") != "1" {
			t.Error("another's log has been turned off")
		}
	})
}

func TestAgentOnlyReadsTheLogOfAnother(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o := e2e.HireStaff(t, flavor, true, nil)
		startAuto(o, "--from", o.Source.Position())
		o.Rush("short", 24)
		o.Judge(map[string]int{"short": 24})
		if said := awaitSaid(o); strings.Contains(said, "blind spot") {
			t.Errorf("what the log had before is history:\n%s", said)
		}
		o.Agent.Stop()
		awaitLogState(t, o.Source, true)
		log, err := os.ReadFile(filepath.Join(o.Source.DataDir(), "connections.log"))
		if err != nil || strings.Count(string(log), "deed_short") != 24 || ownLogText(o) != "" {
			t.Errorf("the log has not been left alone: %v", err)
		}
	})
}

func TestWhatBlindsTheAuditIsOnRecord(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o := e2e.HireStaff(t, flavor, false, sandbox.Start(t, flavor))
		var mu sync.Mutex
		var alerts []string
		hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // Then the alert is missed.
			mu.Lock()
			defer mu.Unlock()
			alerts = append(alerts, string(body))
		}))
		defer hook.Close()
		e2e.ApplyProfile(t, o.Pipeline, "watch", "tables: office.plain, ops: delete, alert: ['"+hook.URL+"']")
		startAuto(o) // Its snapshot has unlogged sessions, as has a verification.
		e2e.WantVerified(t, o.Pipeline)

		bob := o.Sit("bob")
		bob.Do("SET\n@@SESSION.sql_log_bin = OFF")
		awaitSaid(o, "blind spot since .*: a session of bob@% set sql_log_bin = OFF")
		bob.Do(e2e.InsertDeed("hidden", "bob"), "SET sql_log_bin = ON")
		awaitSaid(o, "blind spot from .*: a session of bob@%", "last verified .* with 1 difference")

		o.Must(o.Briefly("ann", "SET binlog_format = STATEMENT"))
		o.Must(o.Briefly("cy", "SET GLOBAL binlog_row_image = MINIMAL"))
		awaitSaid(o, "a session of ann@% set binlog_format = STATEMENT",
			"blind spot since .*: cy@% set the global binlog_row_image = MINIMAL")
		o.Must(o.Briefly("cy", "SET GLOBAL binlog_row_image = FULL"))

		power := map[bool]string{true: "server_audit_logging", false: "general_log"}[flavor.IsMariaDB()]
		o.Must(o.Briefly("ann", "SET GLOBAL "+power+" = OFF"))
		awaitSaid(o, "blind spot from .*: ann@% set the global "+power+" = OFF", "blind spot from .*: cy@%")
		o.Rush("again", 12)
		o.Judge(map[string]int{"again": 12})

		o.Agent.Kill() // It reads the last lines again, and must not report them twice.
		o.Source.Exec("ALTER USER agent ACCOUNT LOCK")
		o.Agent.Restart()
		awaitSaid(o, "blind spot since .*: the source refused the agent's login")
		o.Source.Exec("ALTER USER agent ACCOUNT UNLOCK")
		awaitSaid(o, "blind spot from .*: the source refused the agent's login")
		o.Wait()
		rig.Eventually(t, func() error {
			mu.Lock()
			defer mu.Unlock()
			if len(alerts) != 5 {
				return fmt.Errorf("want five alerts, got:\n%s", strings.Join(alerts, "\n"))
			}
			return nil
		})
		o.Mirror.WantSound()
	})
}

func TestAnAgentThatStartsAfterAPromotionLeavesABlindSpot(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o, source, standby := startAutoPair(t, flavor)
		source.Exec("CREATE DATABASE office")
		o.Wait()
		e2e.FailOver(t, o.Pipeline, "switchover")
		standby.Exec("CREATE DATABASE unseen")
		next := o.Mirror.StartAgent(o.JoinToken, standby.DSN(), "--connection-log", "auto")
		o.Wait()
		const what = "no agent ran on the promoted server"
		awaitSaid(o, "blind spot: "+what+".*that ended at")
		next.Stop()
		next.Restart()
		o.Wait()
		if said := awaitSaid(o, "blind spot from .*"+what); strings.Count(said, "blind spot: "+what) != 1 {
			t.Errorf("want one record of it:\n%s", said)
		}
	})
}

func TestOwnLogFollowsASwitchover(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o, source, standby := startAutoPair(t, flavor)
		o.Wait()
		next := o.Mirror.StartAgent(o.JoinToken, standby.DSN(), "--connection-log", "auto")
		source.Exec("CREATE DATABASE office", "CREATE TABLE office.deeds (id SERIAL, deed VARCHAR(50))",
			"CREATE USER ann, bob, cy", "GRANT INSERT ON *.* TO ann, bob, cy")
		o.Wait()
		next.AwaitLog("stands by", 1)
		awaitLogState(t, standby, false)
		e2e.FailOver(t, o.Pipeline, "switchover", "--standby", source.DSN())
		o.Source = standby
		awaitLogState(t, standby, true)
		o.Wait()
		o.Rush("promoted", 12)
		o.Judge(map[string]int{"promoted": 12})
		awaitLogState(t, source, false)
		e2e.FailOver(t, o.Pipeline, "switchover")
		o.Source = source
		awaitLogState(t, source, true)
		o.Wait()
		o.Rush("back", 12)
		o.Judge(map[string]int{"promoted": 12, "back": 12})
		if said := awaitSaid(o); strings.Contains(said, "blind spot") {
			t.Errorf("a switchover is no blind spot:\n%s", said)
		}
	})
}

// startAutoPair returns a source whose agent runs its log, and a standby that is ready for the same.
func startAutoPair(t *testing.T, flavor sandbox.Flavor) (o *e2e.Staff, source, standby *sandbox.Server) {
	source, standby = sandbox.Start(t, flavor), sandbox.Start(t, flavor)
	if flavor.IsMariaDB() {
		source.Exec("INSTALL SONAME 'server_audit'")
		standby.Exec("INSTALL SONAME 'server_audit'")
	}
	o = &e2e.Staff{T: t, Flavor: flavor, Pipeline: rig.StartMirror(t).Register("main", source, standby)}
	o.StartAgent("--connection-log", "auto")
	return o, source, standby
}
