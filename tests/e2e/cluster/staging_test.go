package cluster

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/proxy"
	"github.com/afterimage-db/afterimage/tests/rig"
)

func staged(t *testing.T, node *rig.Node) []string {
	paths, err := filepath.Glob(filepath.Join(node.DataDir, "cluster", "staged", "*"))
	e2e.Check(t, err)
	return paths
}

// snapshotRows returns those of all of a node's snapshots.
func snapshotRows(t *testing.T, node *rig.Node) (rows []byte) {
	paths, err := filepath.Glob(filepath.Join(node.DataDir, "sources", "*", "snapshots", "*", "rows"))
	e2e.Check(t, err)
	for _, path := range paths {
		content, _ := os.ReadFile(path) // A draft may just have gone.
		rows = append(rows, content...)
	}
	return rows
}

func awaitSameSnapshots(t *testing.T, c *rig.Cluster, megabytes int) {
	t.Helper()
	c.AwaitFit()
	rig.Eventually(t, func() error {
		want := snapshotRows(t, c.Nodes[0])
		for _, node := range c.Nodes {
			rows, left := snapshotRows(t, node), staged(t, node)
			if len(rows)/1e6 != megabytes || !bytes.Equal(rows, want) || len(left) > 0 {
				return fmt.Errorf("%s has %d bytes of rows, and has staged %v", node.ID, len(rows), left)
			}
		}
		return nil
	})
}

func TestSnapshotsReachAFollowerThatWasAwayAndALeaderThatDiesLeavesNothing(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	c := rig.NewCluster(t)
	// At 5 MB a second, the fetch takes longer than a voter may be behind.
	c.Proxied, c.PeerFaults = true, proxy.Faults{RoundTrip: 20 * time.Millisecond, Window: 100_000}
	p := e2e.StartClusteredShop(t, c)
	p.Source.Exec("SET sql_log_bin = 0", "CREATE TABLE shop.noise (id SERIAL, filling VARBINARY(1000))",
		"INSERT INTO shop.noise (filling) SELECT RANDOM_BYTES(1000) FROM shop.seq_1_to_20000", "SET sql_log_bin = 1")
	leader := c.Leader()
	p.Mirror = leader.Mirror
	absent := c.Others(leader)[0]
	absent.Kill()
	leader.Must("snapshot", "create", p.Name)
	e2e.AddItems(p.Source, "2")
	p.Wait()
	absent.Restart()
	awaitSameSnapshots(t, c, 20)
	e2e.WantMention(t, "its log", absent.Log(), "it has yet to fetch .*rows")
	if strings.Contains(leader.Log(), "has no vote") {
		t.Errorf("the node has lost its vote:\n%s", leader.Log())
	}

	leader = c.Leader()
	second := rig.Start(t, rig.Command{Args: []string{"snapshot", "create", p.Name}, Env: leader.Env()})
	rig.Eventually(t, func() error {
		if len(staged(t, c.Others(leader)[0])) == 0 {
			return fmt.Errorf("nothing is staged: %s", second.Log())
		}
		return nil
	})
	leader.Kill()
	p.Mirror = c.Leader().Mirror
	leader.Restart()
	awaitSameSnapshots(t, c, 20)
	p.Mirror.Must("snapshot", "create", p.Name)
	awaitSameSnapshots(t, c, 40)
	for _, node := range c.Nodes {
		node.WantSound()
	}
}
