package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

var endedSpot = regexp.MustCompile(`a blind spot ended at|that ended at`)

// awaitEnded waits until just so many blind spots have ended.
func awaitEnded(o *e2e.Staff, count int) {
	o.T.Helper()
	rig.Eventually(o.T, func() error {
		said := o.Mirror.Run("audit", "search", "--source", o.Name, "--op", "admin").Stdout
		if len(endedSpot.FindAllString(said, -1)) != count {
			return fmt.Errorf("want %d blind spots that have ended in:\n%s", count, said)
		}
		return nil
	})
}

func fileSetting(flavor sandbox.Flavor) string {
	if flavor.IsMariaDB() {
		return "server_audit_file_path"
	}
	return "general_log_file"
}

func TestLinesThatTheAgentNeverSawAreABlindSpot(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o := e2e.OpenStaff(t, flavor, true)
		log := filepath.Join(o.Source.DataDir(), "connections.log")
		o.Rush("before", 3)
		o.Wait()
		o.Must(os.Truncate(log, 0)) // As logrotate's copytruncate does.
		awaitSaid(o, "blind spot from .*: lines of the connection log were lost")
		awaitEnded(o, 1)

		move := "SET GLOBAL " + fileSetting(flavor) + " = "
		o.Must(o.Briefly("bob", move+"'other.log'", "SET sql_log_bin = 0", move+"'connections.log'"))
		awaitSaid(o, "blind spot from .*: bob@% set the global "+fileSetting(flavor))
		awaitEnded(o, 2)

		o.Must(o.Briefly("cy", move+"'other.log'"))
		awaitSaid(o, "blind spot since .*: cy@% set the global "+fileSetting(flavor))
		o.Rush("unseen", 3)
		o.Wait()
		awaitSaid(o, "blind spot since .*: cy@%")
		o.Source.Exec(move + "'connections.log'")
		awaitEnded(o, 3)
		o.Rush("after", 3)
		o.Judge(map[string]int{"before": 3, "after": 3})
	})
}

func TestAChangeOfTheLogBetweenTwoPollsIsABlindSpot(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o := e2e.HireStaff(t, flavor, false, nil)
		startAuto(o, "--from", o.Source.Position())
		changes := [][2]string{{fileSetting(flavor), "'other.log'"}}
		if flavor.IsMariaDB() {
			changes = append(changes, [][2]string{
				{"server_audit_events", "'CONNECT'"}, {"server_audit_query_log_limit", "2"},
				{"server_audit_excl_users", "'bob'"}, {"server_audit_incl_users", "'ann'"},
			}...)
		}
		for i, change := range changes {
			set := "SET GLOBAL " + change[0] + " = "
			o.Must(o.Briefly("bob", "SET @was = @@global."+change[0], set+change[1], "DO 1", set+"@was"))
			awaitEnded(o, i+1)
		}
		if flavor.IsMariaDB() {
			o.Must(o.Briefly("cy", "UNINSTALL SONAME 'server_audit'"))
			awaitSaid(o, "blind spot since .*: cy@% uninstalled server_audit")
		}
	})
}

func TestABlindSpotBeginsWhereTheLogEnded(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o := e2e.HireStaff(t, flavor, false, nil)
		startAuto(o, "--from", o.Source.Position())
		o.Rush("first", 3)
		o.Wait()
		o.Agent.Kill()
		o.Source.Restart() // It comes back with its log off.
		o.Rush("unseen", 3)
		unseen := time.Now().UTC().Truncate(time.Second).Add(time.Second)
		rig.Eventually(t, func() error {
			if time.Since(unseen) < time.Second {
				return fmt.Errorf("it is not yet a second past %v", unseen)
			}
			return nil
		})
		o.Agent.Restart()
		awaitEnded(o, 1)
		said := o.Mirror.Run("audit", "search", "--source", o.Name, "--until", unseen.Format(time.RFC3339)).String()
		if !regexp.MustCompile("blind spot from .*: the connection log was turned off").MatchString(said) {
			t.Errorf("the coverage of the changes without an account has no blind spot:\n%s", said)
		}
	})
}
