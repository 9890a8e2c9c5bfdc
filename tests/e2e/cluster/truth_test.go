package cluster

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestANodeWithNoLeaderIsNotHealthy(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t).Grow(2)
	left, gone := c.Nodes[0], c.Nodes[1]
	gone.Kill()
	rig.Eventually(t, func() error {
		response, err := http.Get(left.URL + "/healthz")
		e2e.Check(t, err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusServiceUnavailable {
			return fmt.Errorf("the health check answers %s", response.Status)
		}
		return nil
	})
	gone.Restart()
	left.AwaitHealthy(left.URL)
}

func TestTheNextLeaderKillsTheConnectionsOfAFrozenOne(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		c := rig.StartCluster(t)
		old := c.Leader()
		p := old.Attach("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		e2e.CreateShop(p.Source)
		e2e.AddItems(p.Source, "1")
		p.Wait()
		p.Standby.Exec("SET GLOBAL read_only = OFF", "UPDATE shop.items SET name = 'drifted'")
		holder, err := p.Standby.DB().BeginTx(t.Context(), nil)
		e2e.Check(t, err)
		_, err = holder.Exec("DO (SELECT name FROM shop.items WHERE id = 1 LOCK IN SHARE MODE)")
		e2e.Check(t, err)
		e2e.BeginCommand(t, old.Mirror, "verify", p.Name, "--repair")
		repair := e2e.AwaitSession(t, p.Standby, "info LIKE 'DELETE FROM%'")

		old.Pause()
		rig.Eventually(t, func() error {
			if len(p.Standby.Rows("SELECT id FROM information_schema.processlist WHERE id = "+repair)) > 0 {
				return fmt.Errorf("the connection %s is alive", repair)
			}
			return nil
		})
		// Nobody else's is touched.
		e2e.Check(t, holder.Commit())
		old.Resume()
		p.Mirror = c.Others(old)[0].Mirror
		c.AwaitFit()
		p.Mirror.Must("verify", p.Name, "--repair")
		p.Converge()
	})
}

func TestANewLeaderDoesNotSearchATrailThatItIsCopying(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	c := rig.NewCluster(t)
	p := e2e.StartClusteredShop(t, c)
	first, _, _ := strings.Cut(p.Source.Position(), ":")
	for _, id := range []string{"2", "3"} {
		p.Source.Exec("FLUSH BINARY LOGS")
		e2e.AddItems(p.Source, id)
	}
	p.Mirror.Must("source", "set", p.Name, "--retain-size", "1")
	for _, node := range c.Nodes {
		e2e.AwaitGone(t,
			filepath.Join(e2e.Only(t, node.DataDir, "sources", "*"), "archive", "epoch-1", first+".receipts"))
	}
	p.Wait()
	// Whichever of the other two leads, it has to wait for this one's trail.
	holder := c.Leader()
	for _, node := range c.Nodes {
		node.Stop()
	}
	for _, node := range c.Others(holder) {
		e2e.Check(t, os.RemoveAll(filepath.Join(e2e.Only(t, node.DataDir, "sources", "*"), "trail")))
		node.Process.Restart()
	}
	p.Mirror = c.Leader().Mirror
	e2e.WantRefusal(t, p.Mirror.Run("audit", "search", "--table", "shop.items", "--format", "jsonl"), e2e.ExitFailed,
		"would lack records")
	holder.Restart()
	c.AwaitFit()
	e2e.WantItemsAudited(t, p, "1", "2", "3")
}

func TestALeaderThatLacksTheHookSaysSo(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t).Found(rig.StartMirror(t, "--failover-hook", "true")).Grow(2)
	hooked, heir := c.Nodes[0], c.Nodes[1]
	p := hooked.Attach("main", sandbox.Start(t, sandbox.MariaDB), sandbox.Start(t, sandbox.MariaDB))
	e2e.CreateShop(p.Source)
	p.Wait()
	e2e.WantMention(t, "the status", hooked.Must("status"), heir.ID+" has no --failover-hook")
	hooked.Stop()
	heir.Wait(p.Name)
	result := heir.Run("switchover", p.Name, "--yes")
	if result.Status == 0 {
		t.Errorf("the switchover gave %s", result)
	}
	e2e.WantMention(t, "its report", result.Stdout+result.Stderr, "move the traffic by hand")
}

func TestAFollowerWhoseTrailHasStoppedSaysSo(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t)
	p := e2e.StartClusteredShop(t, c)
	c.AwaitFit()
	follower := c.Others(c.Leader())[0]
	// The store fails once it needs another file.
	trail := filepath.Join(e2e.Only(t, follower.DataDir, "sources", "*"), "trail")
	e2e.Check(t, os.Rename(trail, trail+".away"))
	e2e.Check(t, os.WriteFile(trail, nil, 0o600))
	e2e.AddBulk(p.Source)
	awaitMember(c, follower.ID, func(m rig.Member) bool {
		return strings.Contains(m.Problem, "trail of main has stopped")
	})
	e2e.Check(t, os.Remove(trail))
	c.AwaitFit()
	follower.WantSound()
}
