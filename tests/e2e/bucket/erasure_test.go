package bucket

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestAnErasureComesBackFromTheBucket(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	flags := newBucket(t, true).Flags("--bucket-lock", "30d")
	p := startShop(t, rig.StartMirror(t, flags...), sandbox.MariaDB)
	p.Mirror.Must("source", "set", p.Name, "--retain", "7d")
	var receipt erasure.Receipt
	e2e.Check(t, json.Unmarshal([]byte(p.Mirror.Must("audit", "erase", "--table", "shop.items", "--key", "id=1",
		"--reason", "DSR-12", "--json")), &receipt))
	const day = 24 * time.Hour
	if r := receipt.Retention; time.Until(r.DroppedBy)/day != 7 || time.Until(r.BucketBy)/day != 30 {
		t.Errorf("the retention is %+v", r)
	}
	p.Mirror.AwaitBucket()
	p.Mirror.Stop()
	p.Mirror = p.Mirror.Successor(append(flags, "--recover")...)
	p.Mirror.AwaitHealthy(p.Mirror.URL)
	p.Wait()
	update := p.Search("--op", "update")[0]
	e2e.WantHidden(t, []string{card}, map[string]string{
		"the trail": p.Mirror.Must("audit", "search"),
		"the table": p.Mirror.Must("audit", "show", "--table", "shop.items", "--at", update.Position),
	})
	p.Mirror.WantSound()
}
