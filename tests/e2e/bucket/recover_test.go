package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/tests/compare"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/s3"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestALostMirrorComesBackFromItsBucketAndItsKey(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		remote, key := newBucket(t, true), filepath.Join(t.TempDir(), "data.key")
		flags := remote.Flags("--bucket-lock", "1h", "--cache-size", "1", "--data-key", key)
		p := startShop(t, rig.StartMirror(t, flags...), flavor)
		ann := e2e.AddUser(t, p.Mirror, "ann", "auditor")
		e2e.ApplyProfile(t, p, "finance", "tables: shop.items")
		kept, before := e2e.TempFile(t, "%s", ann.Must("audit", "seal")), p.Search()
		awaitEvicted(t, p.Mirror)
		p.Mirror.AwaitBucket()
		e2e.WantMention(t, "the console", e2e.ConsoleOf(t, ann).Send("GET", "/mirror", "").Body,
			">encrypted<", "s behind<", "locked for</dt><dd>60 min")
		for _, object := range remote.Objects("") {
			if content := remote.Read(object); len(content) > 0 && !bytes.HasPrefix(content, []byte("age-encryption")) {
				t.Errorf("%s is not encrypted", object.Key)
			}
		}
		if sandbox.Long() { // The recovery then waits, to see whether the mirror still writes.
			p.Mirror.Kill()
		} else {
			p.Mirror.Stop()
		}
		e2e.AddItems(p.Source, "4")
		e2e.WantGiveUp(t, p.Mirror.Successor(flags...).Process, "holds the copy of a mirror", "--recover")
		e2e.WantGiveUp(t, p.Mirror.Successor(remote.Flags("--recover")...).Process, "is encrypted", "--data-key")

		p.Mirror = p.Mirror.Successor(append(flags, "--recover")...)
		p.Mirror.AwaitHealthy(p.Mirror.URL)
		p.Converge()
		if after := p.Search(); len(after) != len(before)+1 || !reflect.DeepEqual(after[:len(before)], before) {
			t.Errorf("the trail had %v, and has %v", before, after)
		}
		e2e.WantMention(t, "profiles", ann.Must("profile", "list"), "finance")
		e2e.WantMention(t, "the check", ann.Must("audit", "verify", "--seal", kept), "Sound", "locked in the bucket")
		e2e.WantMention(t, "the record", ann.Must("audit", "search", "--op", "admin"), "was recovered from s3://")
		wantPastReadable(t, p)
	})
}

func TestAMirrorThatIsLostUnderLoadComesBackAndGoesOn(t *testing.T) {
	eachServer(t, func(t *testing.T, server *s3.Server) {
		remote := server.NewBucket(t, false)
		p := startShop(t, rig.StartMirror(t, remote.Flags()...), sandbox.MariaDB)
		e2e.CreateStock(p.Source, 20_000)
		traffic := e2e.StartTraffic(t, p.Source, 20_000)
		busy, stop := context.WithCancel(t.Context())
		var working sync.WaitGroup
		working.Go(func() {
			for retry.Pause(busy, 400*time.Millisecond) {
				_, _ = p.Source.DB().Exec("INSERT INTO shop.items SELECT (SELECT MAX(id) FROM shop.items) + seq, " +
					"'bulk' FROM shop.seq_1_to_2000")
				_, _ = p.Source.DB().Exec("FLUSH BINARY LOGS")
			}
		})
		for range 2 {
			began := time.Now() // The bucket's first copy is from before the source was added.
			p.Mirror.Must("snapshot", "create", p.Name)
			traffic.Await(50)
			p.Mirror.AwaitState(p.Name, rig.Streaming)
			rig.Eventually(t, func() error {
				since := time.Since(began).Seconds()
				if b := p.Mirror.Bucket(); !b.Recoverable || b.BehindSeconds >= since {
					return fmt.Errorf("the bucket is %+v", b)
				}
				return nil
			})
			lost := p.Mirror
			lost.Kill()
			p.Mirror = lost.Successor(remote.Flags("--recover")...)
			p.Mirror.AwaitHealthy(p.Mirror.URL)
			p.Mirror.Wait(p.Name)
		}
		stop()
		working.Wait()
		traffic.Stop()
		p.Converge()
		p.Mirror.Must("snapshot", "create", p.Name)
		compare.Equal(t, p.Source.DB(), e2e.Restored(t, p).DB())
		e2e.WantExportEqual(t, p)
		p.Mirror.Restart()
		p.Mirror.AwaitBucket()
	})
}

func TestNoSecondMirrorTakesAPrefix(t *testing.T) {
	eachServer(t, func(t *testing.T, server *s3.Server) {
		remote := server.NewBucket(t, false)
		first := rig.StartMirror(t, remote.Flags()...)
		first.AddSource("main")
		first.AwaitBucket()
		launch := func(folder string, flags ...string) *rig.Process {
			return rig.LaunchMirror(t, folder, flags...).Process
		}
		e2e.WantGiveUp(t, launch(t.TempDir(), remote.Flags("--recover")...), "still writing")

		other := rig.StartMirror(t)
		other.Stop()
		e2e.WantGiveUp(t, launch(other.DataDir, remote.Flags()...), "two mirrors never write one prefix")
		e2e.WantGiveUp(t, launch(other.DataDir, remote.Flags("--recover")...), "holds a mirror's data")
		e2e.WantGiveUp(t, launch(t.TempDir(), "--bucket", remote.Address+"2", "--bucket-endpoint", remote.Endpoint,
			"--bucket-lock", "1d"), "has no Object Lock")

		first.Stop()
		e2e.WantGiveUp(t, launch(first.DataDir), "has its copy in "+remote.Address)
		heir := rig.StartMirror(t, remote.Flags("--recover")...)
		first.Restart()
		rig.Eventually(t, func() error {
			if b := first.Bucket(); !strings.Contains(b.Error, "belongs to another mirror") {
				return fmt.Errorf("the bucket of the mirror that was taken for lost is %+v", b)
			}
			return nil
		})
		heir.AddSource("second")
		heir.AwaitBucket()
	})
}

func TestLockedSealsShowAFolderThatItsAdminHasRolledBack(t *testing.T) {
	eachServer(t, func(t *testing.T, server *s3.Server) {
		remote := server.NewBucket(t, true)
		p := startShop(t, rig.StartMirror(t, remote.Flags("--bucket-lock", "1h")...), sandbox.MariaDB)
		p.Mirror.Stop()
		backup := e2e.CopyFolder(t, p.Mirror.DataDir)
		p.Mirror.Restart()
		p.Source.Exec("DELETE FROM shop.items")
		p.Wait()
		p.Mirror.AwaitBucket()
		p.Agent.Stop()
		p.Mirror.Stop()
		e2e.WantMention(t, "the check", e2e.VerifyFolder(t, p.Mirror.DataDir, remote.Flags()...).Stdout, "locked in")
		for _, object := range remote.Objects("") {
			remote.Delete(object.Key)
		}
		e2e.Check(t, errors.Join(os.RemoveAll(p.Mirror.DataDir), os.CopyFS(p.Mirror.DataDir, os.DirFS(backup))))
		e2e.WantFault(t, e2e.VerifyFolder(t, p.Mirror.DataDir, remote.Flags()...), "rolled back", "was locked then")
		p.Mirror.Restart()
		e2e.WantFault(t, p.Mirror.Run("audit", "verify"), "rolled back or rebuilt")
		e2e.AwaitWarning(t, p, "has seals that this data folder lacks")

		p.Mirror.Stop()
		p.Mirror = p.Mirror.Successor(remote.Flags("--bucket-lock", "1h", "--recover")...)
		p.Mirror.AwaitHealthy(p.Mirror.URL)
		if deleted := p.Search("--op", "delete"); len(deleted) != 3 {
			t.Errorf("the recovered trail has the deletions %v", deleted)
		}
		p.Mirror.WantSound()
	})
}

func TestAStandbyThatIsAheadOfTheBucketLeavesAKnownHole(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		remote := newBucket(t, false)
		source := sandbox.Start(t, flavor, e2e.WithGTIDs(flavor)...)
		p := rig.StartMirror(t, remote.Flags()...).Register("main", source,
			sandbox.Start(t, flavor, e2e.WithGTIDs(flavor)...))
		e2e.CreateShop(p.Source)
		p.StartAgent()
		behind := sandbox.Borrow(t, flavor)
		p.Mirror.Must("standby", "add", p.Name, "far", "--dsn", behind.DSN())
		e2e.AddItems(p.Source, "1")
		p.Wait()
		p.Mirror.AwaitBucket()
		remote.Inject(s3.Down)
		p.Mirror.Must("source", "pause", p.Name, "--target", "far")
		p.Source.Exec("FLUSH BINARY LOGS", "ALTER TABLE shop.items ADD INDEX (name)")
		e2e.AddItems(p.Source, "2")
		p.Wait()
		reached := p.Status().Applied
		p.Mirror.Kill()
		p.Agent.Kill()
		e2e.AddItems(p.Source, "3")
		p.Source.Stop()
		remote.Inject(nil)

		p.Mirror = p.Mirror.Successor(remote.Flags("--recover")...)
		p.Mirror.AwaitHealthy(p.Mirror.URL)
		e2e.AwaitWarning(t, p, "the archive lacks its last transactions")
		receipt, oldAgent := e2e.FailOver(t, p, "promote", "--target", "default"), p.Agent
		if receipt.Position != reached {
			t.Errorf("the receipt has %s, and the standby had %s", receipt.Position, reached)
		}
		e2e.WantMention(t, "the receipt", strings.Join(receipt.Notes, "\n"), "the archive and the trail lack")
		e2e.WantRefusal(t, p.Mirror.Run("restore", p.Name, "--yes", "--to", sandbox.Borrow(t, flavor).DSN()),
			e2e.ExitFailed, "no snapshot leads")
		e2e.WantMention(t, "the coverage", p.Mirror.Run("audit", "search").String(), "NOT continuous")
		rig.Eventually(t, func() error {
			if status := p.Status(); !strings.Contains(status.Error, "does not reach from where it stands") {
				return fmt.Errorf("with a standby that lacks the hole, the status is %+v", status)
			}
			return nil
		})
		p.Mirror.Must("standby", "remove", p.Name, "far", "--yes")
		p.StartAgent()
		e2e.AddItems(p.Source, "4")
		p.Wait()
		e2e.WantItems(t, e2e.Restored(t, p), "1", "2", "4")

		source.Restart()
		oldAgent.Restart()
		e2e.AwaitWarning(t, p, "1 orphaned transaction")
		p.Mirror.WantSound()
	})
}
