package apply

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	members = 1000
	// onOneConnection is what the mirror logs when a lane has failed.
	onOneConnection = "on one connection"
	parallelSample  = "standby_merged_bytes_total{standby=default,way=parallel}"
)

func attachShop(t *testing.T, flavor sandbox.Flavor) *rig.Pipeline {
	standby := sandbox.Borrow(t, flavor)
	p := attachWith(t, sandbox.Borrow(t, flavor), standby, "--standby", standby.DSN())
	e2e.CreateShop(p.Source)
	return p
}

// createMembers makes rows so wide that some hundred changes fill a lane.
func createMembers(p *rig.Pipeline) {
	rows := make([]string, members)
	for i := range rows {
		rows[i] = fmt.Sprintf("('m%d', '%[1]d@example.com', 0, REPEAT('x', 2000))", i)
	}
	p.Source.Exec(
		"CREATE TABLE shop.members (id VARCHAR(36) PRIMARY KEY, mail VARCHAR(60) UNIQUE, paid INT, notes TEXT)",
		"CREATE TABLE shop.payments (n INT PRIMARY KEY, member VARCHAR(36), amount INT, "+
			"FOREIGN KEY (member) REFERENCES shop.members (id) ON DELETE CASCADE ON UPDATE CASCADE)",
		"CREATE TABLE shop.receipts (member VARCHAR(36), FOREIGN KEY (member) REFERENCES shop.members (id))",
		"INSERT INTO shop.members VALUES "+strings.Join(rows, ", "))
	p.Wait()
}

// pay returns transactions that each change three tables, of which one has no key.
func pay(random *rand.Rand, count int) (statements []string) {
	for n := 1; n <= count; n++ {
		member := random.IntN(members)
		statements = append(statements, "BEGIN", "SAVEPOINT unused",
			fmt.Sprintf("UPDATE shop.members SET paid = paid + %d, mail = '%[1]d@example.org' WHERE id = 'm%d'",
				n, member),
			fmt.Sprintf("INSERT INTO shop.payments VALUES (%d, 'm%d', %[1]d)", n, member),
			fmt.Sprintf("INSERT INTO shop.receipts VALUES ('m%d')", member), "COMMIT")
	}
	return statements
}

func parallelBytes(t *testing.T, p *rig.Pipeline) float64 {
	return e2e.Scrape(t, p.Mirror.Client)[parallelSample]
}

// readStates fails at a state that is not that after some number of payments.
func readStates(ctx context.Context, standby *sandbox.Server) error {
	for ctx.Err() == nil {
		var count, last, paid, receipts int
		err := standby.DB().QueryRow("SELECT COUNT(*), COALESCE(MAX(n), 0), (SELECT SUM(paid) FROM shop.members), "+
			"(SELECT COUNT(*) FROM shop.receipts) FROM shop.payments").Scan(&count, &last, &paid, &receipts)
		if err != nil {
			return err
		}
		if count != last || receipts != last || paid != last*(last+1)/2 {
			return fmt.Errorf("a reader saw %d payments up to number %d, %d receipts, and %d paid", count, last,
				receipts, paid)
		}
	}
	return nil
}

func TestBatchesRunSideBySideAndAReaderSeesThemInOrder(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := attachShop(t, flavor)
		createMembers(p)
		before := parallelBytes(t, p)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var reader errgroup.Group
		asOneBatch(p, func() {
			p.Source.Exec(pay(rig.Random(t), 1600)...)
			p.AwaitAudited()
			reader.Go(func() error { return readStates(ctx, p.Standby) })
		})
		p.Converge()
		stop()
		e2e.Check(t, reader.Wait())
		if parallelBytes(t, p) == before {
			t.Errorf("no rows were written in parallel:\n%s", p.Mirror.Log())
		}
		wantNoFailedBatch(t, p)
	})
}

func TestLanesHaveTheEffectOfChangesThatCollide(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, random := attachShop(t, flavor), rig.Random(t)
		for i, columns := range collidingTables {
			p.Source.Exec(fmt.Sprintf("CREATE TABLE shop.t%d %s", i, columns))
		}
		p.Source.Exec("CREATE TABLE shop.ballast (id INT AUTO_INCREMENT PRIMARY KEY, text MEDIUMTEXT)")
		for range 6 {
			var statements []string
			for range 300 {
				statements = append(statements, "BEGIN", "INSERT INTO shop.ballast (text) VALUES (REPEAT('x', 40000))")
				for range random.IntN(6) {
					statements = append(statements, collidingChange(random))
				}
				statements = append(statements, "COMMIT")
			}
			asOneBatch(p, func() { p.Source.Exec(statements...) })
			p.Converge()
		}
		if parallelBytes(t, p) == 0 {
			t.Errorf("no rows were written in parallel:\n%s", p.Mirror.Log())
		}
		wantNoFailedBatch(t, p)
	})
}

func TestACascadeAmongBatchesOnLanesReachesItsChildren(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := attachShop(t, flavor)
		createMembers(p)
		payments := pay(rig.Random(t), 3000)
		const statementsEach = 6
		third := len(payments) / statementsEach / 3 * statementsEach
		asOneBatch(p, func() {
			p.Source.Exec(slices.Concat(payments[:third], []string{
				"DELETE FROM shop.receipts", "UPDATE shop.members SET id = UPPER(id) WHERE paid % 2 = 0",
			}, payments[third:2*third], []string{
				"DELETE FROM shop.receipts", "DELETE FROM shop.members WHERE id LIKE 'm1_'",
				"INSERT INTO shop.members SELECT CONCAT('m1', MID(id, 3)), NULL, 0, '' FROM shop.members " +
					"WHERE id LIKE 'm2_'",
			}, payments[2*third:])...)
		})
		p.Converge()
		wantNoFailedBatch(t, p)
	})
}

func TestALaneThatWaitsForALockLeavesItsBatchToTheMainConnection(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := attachShop(t, flavor)
		createMembers(p)
		reader := e2e.OpenSession(t, p.Standby, "BEGIN", "SELECT id FROM shop.members WHERE id = 'm7' FOR UPDATE")
		asOneBatch(p, func() {
			p.Source.Exec(append(pay(rig.Random(t), 2000), "UPDATE shop.members SET notes = '' WHERE id = 'm7'")...)
		})
		rig.Eventually(t, func() error {
			if !strings.Contains(p.Mirror.Log(), onOneConnection) {
				return fmt.Errorf("the lanes are still waiting:\n%s", p.Mirror.Log())
			}
			return nil
		})
		reader.Exec("COMMIT")
		p.Converge()
		wantNoFailedBatch(t, p)
	})
}

func TestASmallBatchCommitsInOneCall(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := attachShop(t, flavor)
		e2e.AddItems(p.Source, "1")
		p.Wait()
		begun := func() int {
			count, err := strconv.Atoi(p.Standby.Rows("SHOW GLOBAL STATUS LIKE 'Com_begin'")[0][1])
			e2e.Check(t, err)
			return count
		}
		before := begun()
		for _, id := range []string{"2", "3", "4"} {
			e2e.AddItems(p.Source, id)
			p.Wait()
		}
		if count := begun() - before; count > 0 || strings.Contains(p.Mirror.Log(), onOneConnection) {
			t.Errorf("%d transactions were begun in a call of their own:\n%s", count, p.Mirror.Log())
		}
		p.Mirror.Restart() // It reads the checkpoint that went as a row.
		e2e.AddItems(p.Source, "5")
		p.Converge()
	})
}

// The standby's own transactions must not pass for the source's, with a replica that looks for one by its GTID.
func TestASmallBatchIsLoggedUnderTheStandbysOwnID(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		if !flavor.IsMariaDB() {
			t.Skip("MySQL's GTIDs do not have the server's id")
		}
		p := attachShop(t, flavor)
		p.Wait()
		e2e.AddItems(p.Source, "1")
		p.Wait()
		last, own := p.Standby.Value("SELECT @@gtid_binlog_pos"), p.Standby.Value("SELECT @@server_id")
		if !strings.Contains(last, "-"+own+"-") {
			t.Errorf("the standby, whose id is %s, has logged %s", own, last)
		}
	})
}

func TestAKillAmongLanesLosesAndDoublesNothing(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		random, cluster := rig.Random(t), rig.StartCluster(t)
		p := cluster.Leader().Attach("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		e2e.CreateShop(p.Source)
		createMembers(p)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var reader errgroup.Group
		reader.Go(func() error { return readStates(ctx, p.Standby) })
		const each = 2000
		payments := pay(random, 4*each)
		for round, some := range slices.Collect(slices.Chunk(payments, len(payments)/4)) {
			// This holds the first lane at its checkpoint, while the others have written their early rows.
			gate := e2e.OpenSession(t, p.Standby)
			asOneBatch(p, func() {
				p.Source.Exec(some...)
				gate.Exec("BEGIN", "SELECT id FROM afterimage.checkpoint FOR UPDATE")
			})
			head := e2e.AwaitSession(t, p.Standby, "info LIKE 'UPDATE afterimage.checkpoint%'")
			leader := cluster.Leader()
			if round%2 == 0 {
				leader.Kill()
				gate.Exec("COMMIT")
				leader.Restart()
				cluster.AwaitFit()
			} else {
				gate.Exec("KILL "+head, "COMMIT")
			}
			p.Converge()
		}
		stop()
		e2e.Check(t, reader.Wait())
		if parallel := e2e.Scrape(t, cluster.Leader().Client); parallel[parallelSample] == 0 {
			t.Errorf("no rows were written in parallel:\n%s", cluster.Leader().Log())
		}
	})
}

func TestRowsBeyondTheMemoryOfABatchGoInOrder(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := attachShop(t, flavor)
		createMembers(p)
		p.Source.Exec("CREATE TABLE shop.tiny (n INT PRIMARY KEY)", "CREATE TABLE shop.thousand (n INT PRIMARY KEY) "+
			"SELECT CAST(MID(id, 2) AS SIGNED) n FROM shop.members")
		p.Wait()
		before := parallelBytes(t, p)
		asOneBatch(p, func() {
			for half := range 2 {
				p.Source.Exec(fmt.Sprintf("INSERT INTO shop.tiny SELECT 1000 * a.n + b.n FROM shop.thousand a, "+
					"shop.thousand b WHERE a.n DIV 500 = %d", half))
			}
		})
		p.Converge()
		if parallelBytes(t, p) != before {
			t.Error("half a million rows were held for one batch")
		}
	})
}

// When a page splits, InnoDB can turn the lock on a row into one on the gap beside it.
func TestRowsAmongEachOtherInOneTableHoldUpNoLane(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, random := attachShop(t, flavor), rig.Random(t)
		createMembers(p)
		var statements []string
		for n := range 2000 {
			statements = append(statements,
				fmt.Sprintf("UPDATE shop.members SET paid = %d WHERE id = 'm%d'", n+1, random.IntN(members)),
				fmt.Sprintf("INSERT INTO shop.members VALUES ('m%d-%d', NULL, 0, REPEAT('y', 2000))",
					random.IntN(members), n))
		}
		asOneBatch(p, func() { p.Source.Exec(statements...) })
		p.Converge()
		if strings.Contains(p.Mirror.Log(), onOneConnection) {
			t.Errorf("the lanes got in each other's way:\n%s", p.Mirror.Log())
		}
	})
}
