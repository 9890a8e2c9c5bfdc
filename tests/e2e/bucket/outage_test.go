package bucket

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/s3"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestABucketThatHangsDelaysNothingElse(t *testing.T) {
	eachServer(t, func(t *testing.T, server *s3.Server) {
		remote := server.NewBucket(t, false)
		p := startShop(t, rig.StartMirror(t, remote.Flags("--cache-size", "1")...), sandbox.MariaDB)
		awaitEvicted(t, p.Mirror)
		wantPastReadable(t, p)
		e2e.DeleteProfile(p, "everything")
		p.Wait()
		var reads atomic.Int64
		remote.Inject(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/files/sources/") {
				reads.Add(1)
			}
			return s3.Hang(w, r)
		})
		p.Mirror.Kill()
		p.Mirror.Restart()
		p.Source.Exec("ALTER TABLE shop.items ADD INDEX (id, name)", "FLUSH BINARY LOGS")
		e2e.AddItems(p.Source, "4")
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Wait()
		e2e.WantVerified(t, p)
		e2e.WantMention(t, "the drill", p.Mirror.Run("drill", p.Name).Stdout, "what a recovery would read is intact")
		p.Mirror.Must("switchover", p.Name, "--yes")
		if count := reads.Load(); count > 0 {
			t.Errorf("%d old files were asked for", count)
		}
		p.Agent.Stop()
		p.Source, p.Standby = p.Standby, nil
		p.StartAgent()

		// A backfill waits for the bucket, and new changes do not wait for the backfill.
		e2e.ApplyProfile(t, p, "late", "tables: shop.items, ops: insert, since: 1d")
		e2e.AddItems(p.Source, "5")
		p.AwaitAudited()
		e2e.AwaitWarning(t, p, "the bucket is ")
		e2e.AwaitMetrics(t, p.Mirror.Client, "a bucket that is behind", func(m map[string]float64) bool {
			return m["bucket_behind_seconds"] > 10 && m["bucket_failing"] == 1
		})
		remote.Inject(nil)
		p.Wait()
		e2e.WantItemsAudited(t, p, "2", "3", "4", "5")
		p.Mirror.WantSound()
		p.Mirror.AwaitBucket()
	})
}

func TestRetentionWaitsForTheBucketAndThenReachesIt(t *testing.T) {
	eachServer(t, func(t *testing.T, server *s3.Server) {
		remote := server.NewBucket(t, false)
		remote.Inject(s3.Refuse(http.StatusForbidden, "AccessDenied"))
		p := startShop(t, rig.StartMirror(t, remote.Flags("--cache-size", "1")...), sandbox.MariaDB)
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Mirror.Must("source", "set", p.Name, "--retain", "1ms")
		e2e.AwaitWarning(t, p, "AccessDenied")
		e2e.WantRefusal(t, p.Mirror.Run("audit", "verify"), e2e.ExitFailed, "seals in the bucket cannot be read")
		oldest := e2e.Stored(t, p, "archive/epoch-1/binlog.*.receipts")[0]
		if ids := e2e.SnapshotIDs(t, p); len(ids) != 2 || len(e2e.Stored(t, p, "archive/epoch-1/*.receipts")) != 3 {
			t.Errorf("before the bucket has anything, the mirror has only the snapshots %q, and the log from %s", ids,
				oldest)
		}
		remote.Inject(nil)
		rig.Eventually(t, func() error {
			var kept []string
			for _, object := range remote.Objects("files/sources/") {
				if strings.Contains(object.Key, ".zst~") || strings.Contains(object.Key, "/rows~") {
					kept = append(kept, object.Key)
				}
			}
			if ids := e2e.SnapshotIDs(t, p); len(ids) != 1 || len(kept) != 1 || !strings.Contains(kept[0], ids[0]) {
				return fmt.Errorf("the mirror has the snapshots %q, and the bucket %q", ids, kept)
			}
			return nil
		})
		p.Converge()
	})
}

func TestAClusterSharesItsBucketAndIsRecoveredFromIt(t *testing.T) {
	eachServer(t, func(t *testing.T, server *s3.Server) {
		remote, c := server.NewBucket(t, true), rig.NewCluster(t)
		flags := remote.Flags("--bucket-lock", "1h", "--cache-size", "1", "--data-key",
			filepath.Join(t.TempDir(), "data.key"))
		c.Place = func() (child.Host, []string) { return child.Host{}, flags }
		p := startShop(t, c.Grow(3).Nodes[0].Mirror, sandbox.MariaDB)
		awaitEvicted(t, c.Nodes[0].Mirror, c.Nodes[1].Mirror, c.Nodes[2].Mirror)
		lost := c.Leader()
		c.LoseDisk(lost)
		p.Mirror = c.Leader().Mirror
		e2e.AddItems(p.Source, "4")
		p.Converge()
		p.Mirror.AwaitBucket()
		lost.Restart()
		c.AwaitFit()
		lost.WantSound()
		wantPastReadable(t, p)
		p.Mirror.AwaitBucket()

		for _, node := range c.Nodes {
			node.Kill()
		}
		p.Mirror = c.Nodes[0].Successor(append(flags, "--recover", "--node", "heir", "--raft", rig.FreeAddr(t))...)
		p.Mirror.AwaitHealthy(p.Mirror.URL)
		e2e.AddItems(p.Source, "5")
		p.Converge()
		e2e.WantItemsAudited(t, p, "2", "3", "4", "5")
		p.Mirror.AwaitBucket()
	})
}
