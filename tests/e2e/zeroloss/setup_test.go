package zeroloss

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestTheLinesInBothSettingsFilesHinderNothing(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o := openOffice(t, rig.StartMirror(t), flavor, "strict")
		if flavor.IsMariaDB() {
			o.Standby.Restart("--rpl-semi-sync-master-enabled=ON")
		}
		o.Wait()
		o.Mirror.Must("switchover", o.Name, "--yes", "--standby", o.Source.DSN())
		o.Source, o.Standby = o.Standby, o.Source
		o.Wait()

		o.Mirror.Must("source", "set", o.Name, "--sync", "off")
		o.Wait()
		rig.Eventually(t, func() error { // A restart shows by its time.
			if seconds, _ := strconv.Atoi(o.Source.Rows("SHOW GLOBAL STATUS LIKE 'Uptime'")[0][1]); seconds < 4 {
				return errors.New("the server has only just started")
			}
			return nil
		})
		e2e.RestartStrictly(o.Source)
		o.clerks.Start("clerk", o.Source.Addr(), 1, pause)
		o.clerks.Await(o.Source.Addr(), time.Now())
	})
}

func TestAStandbysAgentThatCallsFirstStandsBy(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Register("shop", sandbox.Start(t, flavor), sandbox.Start(t, flavor))
		e2e.CreateShop(p.Source)
		p.Mirror.StartAgent(p.JoinToken, p.Standby.DSN())
		e2e.WantStopped(t, p, "start the source's own")
		p.StartAgent()
		p.AwaitState(rig.Streaming)
		p.Converge()
	})
}
