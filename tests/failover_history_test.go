package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func executedGTIDs(server *sandbox.Server) string {
	if server.Flavor == sandbox.MariaDB {
		return server.Value("SELECT @@global.gtid_binlog_state")
	}
	return server.Value("SELECT @@global.gtid_executed")
}

func wantHistory(t *testing.T, server *sandbox.Server, want string) {
	t.Helper()
	if got := executedGTIDs(server); got != want {
		t.Errorf("the new primary has the GTIDs\n%s\nand not\n%s", got, want)
	}
}

// wantNoGTIDTwice holds the trail's records against each other.
func wantNoGTIDTwice(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	seen := map[string]rig.Record{}
	for _, record := range p.Search("--table", "shop.items", "--op", "insert") {
		if first, twice := seen[record.GTID]; twice {
			t.Errorf("%s is the GTID of %s, and of %s", record.GTID, first, record)
		}
		seen[record.GTID] = record
	}
}

func TestAPromotedServerHasTheWholeHistory(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		if flavor == sandbox.MariaDB && !sandbox.Long() {
			t.Skip("only in the long form")
		}
		a, b := sandbox.Start(t, flavor, withGTIDs(flavor)...), sandbox.Start(t, flavor, withGTIDs(flavor)...)
		if flavor != sandbox.MariaDB { // As a restore from a backup leaves it.
			a.Exec("SET GLOBAL gtid_purged = '11111111-2222-3333-4444-555555555555:1-5000'")
		}
		p := rig.StartMirror(t).Attach("main", a, b)
		createShop(a)
		switch flavor {
		case sandbox.MariaDB:
			a.Exec("SET gtid_domain_id = 7", "INSERT INTO shop.items VALUES (1, '')")
		case sandbox.MySQL57, sandbox.MySQL80:
			addItems(a, "1")
		default:
			a.Exec("SET gtid_next = 'AUTOMATIC:tagged'", "INSERT INTO shop.items VALUES (1, '')")
		}
		if flavor != sandbox.MariaDB {
			p.Mirror.AwaitLog("GTIDs that its log never had", 1)
		}
		want := executedGTIDs(a)
		failOver(t, p, "switchover", "--standby", a.DSN())
		wantHistory(t, b, want)
		p.StartAgent()
		addItems(b, "2")
		p.Wait()
		want = executedGTIDs(b)
		b.Kill()
		failOver(t, p, "promote")
		wantHistory(t, a, want)

		// Orphans have GTIDs too, which stay used when their server is the primary again.
		b.Restart()
		p.Mirror.Must("source", "set", p.Name, "--standby", b.DSN())
		p.Wait()
		p.Mirror.Must("source", "pause", p.Name)
		bad := a.Position()
		addItems(a, "3", "4", "5")
		p.AwaitAudited()
		failOver(t, p, "promote", "--force", "--until", fmt.Sprint("epoch-3/", bad))
		wantHistory(t, b, want)
		awaitWarning(t, p, "3 orphaned")
		emptyOldSource(a, "shop")
		p.Mirror.Must("source", "set", p.Name, "--standby", a.DSN())
		p.Wait()
		failOver(t, p, "switchover")
		addItems(a, "6", "7", "8")
		p.Wait()
		wantNoGTIDTwice(t, p)
		p.Mirror.WantSound()
	})
}

func TestAnEpochThatNoAgentShippedPassesItsHistoryOn(t *testing.T) {
	longFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := startPair(t, flavor)
		want := executedGTIDs(p.Source)
		failOver(t, p, "switchover", "--standby", p.Source.DSN())
		p.Source.Kill()
		failOver(t, p, "promote")
		wantHistory(t, p.Source, want)
	})
}

func TestAStandbyThatCannotBeGivenTheHistoryTakesForce(t *testing.T) {
	longFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		a, b := sandbox.Start(t, flavor, withGTIDs(flavor)...), sandbox.Start(t, flavor, withGTIDs(flavor)...)
		replica := sandbox.Start(t, flavor, withGTIDs(flavor)...)
		p := rig.StartMirror(t).Register("main", a, b)
		p.Mirror.Must("source", "set", p.Name, "--apply", "sql")
		p.StartAgent("--from", a.Position())
		replicateNatively(replica, b, flavor)
		createShop(a)
		p.Wait()
		awaitReplica(t, b)
		history := executedGTIDs(a)
		a.Kill()
		wantRefusal(t, p.Mirror.Run("promote", p.Name, "--yes"), exitFailed, "GTID history", "replicas of its own", "--force")
		r := failOver(t, p, "promote", "--force")
		wantMention(t, "the receipt", strings.Join(r.Notes, "\n"), "must not follow it by GTID")
		if flavor != sandbox.MariaDB && b.Value("SELECT GTID_SUBSET(?, @@global.gtid_executed)", history) != "1" {
			t.Errorf("the new primary has %s, which lacks some of %s", executedGTIDs(b), history)
		}
		addItems(b, "1")
		awaitItems(t, replica, 1)
	})
}
