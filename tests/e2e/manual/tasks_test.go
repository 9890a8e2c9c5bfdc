package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/s3"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	prices = "SELECT price FROM shop.products ORDER BY id"
	orders = "SELECT id FROM shop.orders ORDER BY id"
)

// eachSite runs a test of one page on a site that has been set up.
func eachSite(t *testing.T, name string, test func(*testing.T, *site, *page)) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		test(t, newSite(t, flavor, rig.Binary(t)).setUp(), readWholePage(t, "tasks/"+name, flavor))
	})
}

// wantLookedAfter checks what a set-up promises, with no command that would start any of it.
func wantLookedAfter(r *reader, prompt, server string) {
	r.t.Helper()
	r.await(prompt, "afterimage drill shop --last", "READY, at")
	e2e.WantMention(r.t, "the first drill", r.must(prompt, "afterimage drill shop --last"), "^shop: READY",
		"found no difference")
	e2e.WantMention(r.t, "the status", r.must(prompt, "afterimage status"), "restorable from", "last verified")
	r.must(prompt, "mysql -h "+server+" -e 'UPDATE shop.products SET price = 5 WHERE id = 1'")
	e2e.WantMention(r.t, "the trail", r.must(prompt, "afterimage wait shop && afterimage audit search --op update"),
		`dba@%`, "price: 4.50 → 5.00")
}

func TestSetUp(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s := newSite(t, flavor, rig.Binary(t)).setUp()
		wantLookedAfter(s.reader, "admin$", "db1")
		s.wantRows(prices, "[[5.00] [19.90]]")
		e2e.WantMention(t, "the checkup", s.must("admin$", "afterimage doctor | (! grep -E 'may not|upkeep')"), "^$")
	})
}

func TestSetUpByHand(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s := newSite(t, flavor, rig.Binary(t))
		s.follow(readWholePage(t, "accounts.md", flavor), "Make the accounts", "Add the source")
		wantLookedAfter(s.reader, "admin$", "db1")
	})
}

func TestTheSourceIsLost(t *testing.T) {
	eachSite(t, "source-lost.md", func(_ *testing.T, s *site, p *page) {
		s.sql("db1", "INSERT INTO shop.orders VALUES (3, 1, 4.50)")
		s.wait()
		restartAgent := s.kill("shop/db1.yaml")
		s.sql("db1", "INSERT INTO shop.orders VALUES (4, 2, 19.90)")
		s.db1.Kill()
		s.await("admin$", "afterimage status", "waiting_for_agent")
		s.follow(p, "Promote the standby", "Move the traffic")
		s.sql("db2", "INSERT INTO shop.orders VALUES (5, 1, 4.50)")
		restartAgent()
		s.db1.Restart()
		s.await("admin$", "afterimage orphans shop", "id=4")
		s.follow(p, "Rescue what was lost", "Make db1 the standby")
		s.wantRows(orders, "[[1] [2] [3] [4] [5]]")
	})
}

func TestAPlannedMove(t *testing.T) {
	eachSite(t, "planned-move.md", func(_ *testing.T, s *site, p *page) {
		s.follow(p, "Check that the standby is ready", "Switch over", "Move the traffic")
		s.sql("db2", "INSERT INTO shop.orders VALUES (3, 1, 4.50)")
		s.wantRows(orders, "[[1] [2] [3]]")
		s.follow(p, "Move back")
		s.sql("db1", "INSERT INTO shop.orders VALUES (4, 1, 4.50)")
		s.wantRows(orders, "[[1] [2] [3] [4]]")
	})
}

func TestABadUpdate(t *testing.T) {
	eachSite(t, "bad-update.md", func(_ *testing.T, s *site, p *page) {
		s.sql("db1", "UPDATE shop.products SET price = 0")
		s.wait()
		s.follow(p, "Get access", "Find the change", "Look at the rows as they were", "Undo the change")
		s.wantRows(prices, "[[4.50] [19.90]]")
	})
}

func TestADroppedTable(t *testing.T) {
	eachSite(t, "dropped-table.md", func(t *testing.T, s *site, p *page) {
		s.sql("db1", "INSERT INTO shop.orders VALUES (3, 1, 4.50); DROP TABLE shop.orders")
		s.wait()
		s.follow(p, "Get access", "Find the statement", "Bring the table back")
		s.wantRows(orders, "[[1] [2] [3]]")
		s.db3 = s.startServer("db3")
		s.follow(p, "Or restore the table on another server")
		if got := fmt.Sprint(s.db3.Rows(orders)); got != "[[1] [2] [3]]" {
			t.Errorf("the restored table has %s", got)
		}
	})
}

func TestTheStandbyHasStopped(t *testing.T) {
	eachSite(t, "standby-stopped.md", func(_ *testing.T, s *site, p *page) {
		s.db2.Exec("INSERT INTO shop.products VALUES (3, 'stray', 1.00)")
		s.sql("db1", "INSERT INTO shop.products VALUES (3, 'cup', 6.00)")
		s.await("admin$", "afterimage status", "stopped")
		s.follow(p, "Read the cause", "Mend the standby, and retry")
		s.wantRows(prices, "[[4.50] [19.90] [6.00]]")
		s.db2.Exec("DELETE FROM shop.products WHERE id = 2")
		s.sql("db1", "UPDATE shop.products SET price = 21.00 WHERE id = 2")
		s.await("admin$", "afterimage status", "stopped")
		s.follow(p, "Or skip the transaction, and repair")
		s.wantRows(prices, "[[4.50] [21.00] [6.00]]")
	})
}

func TestTheMirrorIsLost(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s, p := newSite(t, flavor, rig.Binary(t)), readWholePage(t, "tasks/mirror-lost.md", flavor)
		bucket := s3.Shared(t, s3.MinIO).NewBucket(t, false)
		s.bucket = bucket.Address
		for name, value := range s3.Env {
			s.env = append(s.env, name+"="+value)
		}
		s.env = append(s.env, "AWS_ENDPOINT_URL="+bucket.Endpoint)
		plain := len(s.env)
		s.env = append(s.env, "AFTERIMAGE_BUCKET="+bucket.Address, "AFTERIMAGE_DATA_KEY=data.key")
		s.setUp()
		s.env = slices.Delete(s.env, plain, plain+2)
		s.sql("db1", "INSERT INTO shop.orders VALUES (3, 1, 4.50)")
		s.wait()
		rig.NewClient(t, "http://"+s.web, rig.AdminToken(t, filepath.Join(s.folder, "mirror-data"))).AwaitBucket()
		s.kill("afterimage mirror")
		e2e.Check(t, os.RemoveAll(filepath.Join(s.folder, "mirror-data")))
		s.sql("db1", "INSERT INTO shop.orders VALUES (4, 1, 4.50)")
		s.follow(p, "Recover from the bucket", "Check the result")
		s.wantRows(orders, "[[1] [2] [3] [4]]")
		e2e.WantMention(t, "the trail", s.must("auditor$", "afterimage audit search --op insert"), "id=3", "id=4")
	})
}

func TestTheQuarterlyAudit(t *testing.T) {
	eachSite(t, "quarterly-audit.md", func(_ *testing.T, s *site, p *page) {
		s.follow(p, "Before the quarter")
		s.sql("db1", "CREATE USER app; GRANT SELECT, INSERT ON shop.* TO app")
		s.must("admin$", "mysql -h db1 -u app -e 'INSERT INTO shop.orders VALUES (3, 1, 4.50)'")
		s.sql("db1", "UPDATE shop.products SET price = 21.00 WHERE id = 2")
		s.wait()
		s.follow(p, "Prove that the record is whole", "Review what people changed", "Hand over the evidence")
	})
}

func TestAnErasure(t *testing.T) {
	eachSite(t, "erasure.md", func(t *testing.T, s *site, p *page) {
		s.sql("db1", "INSERT INTO shop.customers VALUES (7, 'Maria Example', 'maria@example.com')")
		s.wait()
		s.follow(p, "Delete the row on the source", "Erase it from the trail", "Check the result")
		e2e.WantHidden(t, []string{"Maria", "maria@"},
			map[string]string{"the trail": s.must("auditor$", "afterimage audit search --format jsonl")})
	})
}

func TestTheREADMEHasTheCommandsOfTheSetUpPage(t *testing.T) {
	readme := string(e2e.ReadFile(t, "../../..", "README.md"))
	for _, s := range readPage(t, "tasks/set-up.md", sandbox.MariaDB).take("Set up in three commands") {
		command := strings.Join(strings.Fields(strings.ReplaceAll(s.command, "\\\n", "")), " ")
		if !strings.Contains(readme, command) {
			t.Errorf("the README lacks %q", command)
		}
	}
}
