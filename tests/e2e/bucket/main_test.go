// Package bucket tests the copy in a bucket, the cache, locks and the recovery of a lost mirror.
package bucket

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/s3"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestMain(m *testing.M) { rig.Main(m) }

const card = "4111111111111111"

// startShop has a source with a standby, a snapshot, and some closed files. Item 1 has had a card's number for a name.
func startShop(t *testing.T, m *rig.Mirror, flavor sandbox.Flavor) *rig.Pipeline {
	p := m.Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
	e2e.CreateShop(p.Source)
	p.Source.Exec("INSERT INTO shop.items VALUES (1, '" + card + "')")
	p.StartAgent()
	p.Wait()
	p.Source.Exec("ALTER TABLE shop.items ADD INDEX (name)", "UPDATE shop.items SET name = 'wrong'",
		"FLUSH BINARY LOGS")
	e2e.AddItems(p.Source, "2")
	p.Source.Exec("FLUSH BINARY LOGS")
	e2e.AddItems(p.Source, "3")
	p.Wait()
	return p
}

// awaitEvicted returns once some mirrors have no closed log file and no rows of a snapshot on their disks.
func awaitEvicted(t *testing.T, mirrors ...*rig.Mirror) {
	t.Helper()
	rig.Eventually(t, func() error {
		for _, m := range mirrors {
			logs, _ := filepath.Glob(filepath.Join(m.DataDir, "sources/*/archive/epoch-*/binlog.*"))
			rows, _ := filepath.Glob(filepath.Join(m.DataDir, "sources/*/snapshots/*/rows"))
			logs = slices.DeleteFunc(logs, func(path string) bool { return strings.HasSuffix(path, ".in-bucket") })
			if len(logs)+len(rows) != 2 {
				return fmt.Errorf("%s has %q and %q; %+v", m.DataDir, logs, rows, m.Bucket())
			}
		}
		return nil
	})
}

// wantPastReadable asks for all that reads old files.
func wantPastReadable(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	update := p.Search("--op", "update")[0]
	e2e.WantMention(t, "show", p.Mirror.Must("audit", "show", "--table", "shop.items", "--at", update.Position), card)
	e2e.WantMention(t, "undo", p.Mirror.Must("audit", "undo", "--table", "shop.items", "--op", "update"), card)
	e2e.WantItems(t, e2e.Restored(t, p, "--until", update.Position), "1")
	e2e.WantExportEqual(t, p)
	p.Mirror.WantSound()
}

func newBucket(t *testing.T, lockable bool) *s3.Bucket {
	return s3.Shared(t, s3.MinIO).NewBucket(t, lockable)
}

// eachServer is for the long form.
func eachServer(t *testing.T, test func(*testing.T, *s3.Server)) {
	e2e.LongOnly(t)
	s3.Each(t, test)
}
