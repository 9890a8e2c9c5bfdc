package apply

import (
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestATimeGetsTheSourcesDateOrTheStandbyStops(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartPipeline(t, flavor)
		anotherDay := "SET time_zone = '+13:00'"
		if time.Now().UTC().Hour() < 12 {
			anotherDay = "SET time_zone = '-12:59'"
		}
		p.Source.Exec(anotherDay, "CREATE DATABASE d", "USE d",
			"CREATE TABLE t (id INT PRIMARY KEY, At TIME, day DATE, unused TIME)",
			"INSERT INTO t VALUES (1, '10:00', '2020-01-01', NULL)",
			"ALTER TABLE t MODIFY day DATE NOT NULL, MODIFY unused DATE, MODIFY at TIME(3)",
			"ALTER TABLE t DROP day, DROP unused") // Beside some other columns, MySQL 8 does log the zone.
		p.Converge()
		p.Source.Exec(anotherDay, "ALTER TABLE d.t CHANGE COLUMN `aT` moment DATE")
		if result := p.Mirror.Run("wait", p.Name); result.Status != 0 {
			e2e.WantMention(t, "the stop", result.Stderr, "TIME values of `at`", "verify the table")
			p.Mirror.Must("source", "retry", p.Name)
			p.Wait()
			p.Mirror.Run("verify", p.Name, "--repair")
		}
		p.Converge()
	})
}
