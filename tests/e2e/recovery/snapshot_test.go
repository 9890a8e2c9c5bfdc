package recovery

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/fold"
	"github.com/afterimage-db/afterimage/tests/generate"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// eachFullShop runs test on a registered source that has data, an empty standby, and no agent yet.
func eachFullShop(t *testing.T, stock int, test func(t *testing.T, p *rig.Pipeline)) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) { test(t, registerFullShop(t, flavor, stock)) })
}

func quickFullShop(t *testing.T, stock int, test func(t *testing.T, p *rig.Pipeline)) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) { test(t, registerFullShop(t, flavor, stock)) })
}

func registerFullShop(t *testing.T, flavor sandbox.Flavor, stock int) *rig.Pipeline {
	p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
	e2e.CreateShop(p.Source)
	e2e.AddItems(p.Source, "1")
	e2e.CreateStock(p.Source, stock)
	return p
}

func awaitTask(t *testing.T, p *rig.Pipeline, wanted func(rig.Task) bool) {
	t.Helper()
	rig.Eventually(t, func() error {
		if status := p.Status(); !slices.ContainsFunc(status.Tasks, wanted) {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
}

func wantNoWarning(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	if status := p.Status(); len(status.Warnings) > 0 || status.State != rig.Streaming {
		t.Errorf("the status is %+v", status)
	}
}

func TestWorkloadsArriveBySnapshot(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		for _, w := range e2e.WorkloadsFor(t, p.Source) {
			p.Source.Exec(w.Statements...)
		}
		p.StartAgent()
		p.Converge()
		wantNoWarning(t, p)
		e2e.WantVerified(t, p)
	})
}

func TestAGeneratedWorkloadArrivesBySnapshot(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		operations := 300
		if sandbox.Long() {
			operations = 3000
		}
		p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		session := fold.Open(t, p.Source, generate.Database)
		_, err := generate.Run(session, flavor, e2e.GeneratorSeed(t), operations)
		e2e.Check(t, err)
		session.Close()
		const borrowed = "SELECT @@global.local_infile"
		before := p.Standby.Value(borrowed)
		p.StartAgent()
		p.Converge()
		if after := p.Standby.Value(borrowed); after != before {
			t.Errorf("the load has left local_infile at %s", after)
		}
		e2e.WantVerified(t, p)
	})
}

func TestEveryKindOfKeyIsCutIntoRanges(t *testing.T) {
	quickFullShop(t, 25_000, func(t *testing.T, p *rig.Pipeline) {
		for i, c := range []struct{ columns, values string }{
			{
				"a INT, b VARCHAR(20) CHARACTER SET latin1, PRIMARY KEY (a, b)",
				"id % 3, CONCAT(ELT(id % 3 + 1, 'é', 'Z', '\\''), id)",
			},
			{
				"a VARCHAR(20) CHARACTER SET utf16 NOT NULL, b INT, UNIQUE (a)",
				"CONCAT(ELT(id % 3 + 1, 'a', 'B', '😀'), id), 0",
			},
			{"a VARBINARY(20) PRIMARY KEY, b INT", "UNHEX(HEX(id * 2654435761)), 0"},
			{
				"a DATETIME(3), b DECIMAL(30, 20), PRIMARY KEY (a, b)",
				"IF(id % 2, '0000-00-00', '2020-02-31'), 1 + id * 0.00000000000000000001",
			},
			{
				"a TIMESTAMP DEFAULT 0, b TIME(1), PRIMARY KEY (a, b)",
				"IF(id % 3, FROM_UNIXTIME(1e9 + id % 2), 0), SEC_TO_TIME(id - 9000.5)",
			},
			{"a ENUM('z', 'a'), b INT, PRIMARY KEY (a, b)", "id % 2 + 1, id"},
			{
				"a BIGINT UNSIGNED PRIMARY KEY, b JSON", "18446744073709551615 - id, JSON_OBJECT(CONCAT('k', " +
					"id % 500), id / 7, '', JSON_ARRAY(id / 7e0, 'x'))",
			},
			{"a INT, b JSON", "0, IF(id % 2, JSON_ARRAY(CAST(id AS UNSIGNED)), JSON_OBJECT('on', DATE '2020-01-01'))"},
		} {
			rows := ""
			if strings.Contains(c.columns, "JSON") {
				rows = " WHERE id < 2500"
			}
			p.Source.Exec("SET sql_mode = ALLOW_INVALID_DATES", fmt.Sprintf("CREATE TABLE shop.t%d (%s)", i, c.columns),
				fmt.Sprintf("INSERT INTO shop.t%d SELECT %s FROM shop.stock%s", i, c.values, rows))
		}
		p.StartAgent()
		p.Converge()
	})
}

func TestABusySourceArrivesBySnapshot(t *testing.T) {
	const stock = 50_000
	quickFullShop(t, stock, func(t *testing.T, p *rig.Pipeline) {
		writes := e2e.StartTraffic(t, p.Source, stock).WithDDL(p.Source)
		const loads = "SHOW GLOBAL STATUS LIKE 'Com_load'"
		before := p.Standby.Rows(loads)[0][1]
		p.StartAgent()
		p.Wait()
		flavor := p.Standby.Flavor
		if !flavor.IsMariaDB() && flavor != sandbox.MySQL57 && p.Standby.Rows(loads)[0][1] == before {
			t.Error("no table has come through LOAD DATA")
		}
		for range 3 {
			p.Mirror.Must("snapshot", "create", p.Name)
		}
		writes.Stop()
		p.Converge()
		wantRestored(t, p)
	})
}

func TestASnapshotGivesWayToWriters(t *testing.T) {
	eachFullShop(t, 10, func(t *testing.T, p *rig.Pipeline) {
		// The snapshot cannot lock one table, and so must let go of the others.
		p.Source.Exec("CREATE TABLE shop.a (id INT) ENGINE = MyISAM", "CREATE TABLE shop.z (id INT) ENGINE = MyISAM")
		holder := e2e.OpenSession(t, p.Source, "LOCK TABLES shop.z WRITE")
		p.StartAgent()
		writer := e2e.OpenSession(t, p.Source, "SET lock_wait_timeout = 5")
		rig.Eventually(t, func() error {
			writer.Exec("INSERT INTO shop.a VALUES (1)", "UPDATE shop.stock SET n = n + 1")
			if strings.Count(p.Mirror.Log(), "must begin again") < 2 {
				return fmt.Errorf("the status is %+v", p.Status())
			}
			return nil
		})
		e2e.WantMention(t, "the status", p.AwaitState(rig.Snapshotting).Error, "taken again")
		holder.Close()
		p.Converge()
	})
}

func TestASnapshotWaitsForPreparedXA(t *testing.T) {
	eachFullShop(t, 10, func(t *testing.T, p *rig.Pipeline) {
		owner := e2e.OpenSession(t, p.Source, "XA START 'x'", "INSERT INTO shop.items VALUES (2, 'xa')", "XA END 'x'",
			"XA PREPARE 'x'")
		p.StartAgent()
		awaitTask(t, p, func(task rig.Task) bool { return strings.Contains(task.Setback, "XA") })
		owner.Exec("XA COMMIT 'x'")
		p.Converge()
	})
}

func TestInterruptedSnapshotsAreRetakenAndLoadsResumed(t *testing.T) {
	quickFullShop(t, 100_000, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE TABLE shop.unkeyed SELECT * FROM shop.stock",
			"CREATE TABLE shop.loose (id INT) ENGINE = MyISAM", "INSERT INTO shop.loose VALUES (1), (2)")
		p.StartAgent("--max-rate", "200kB")
		awaitTask(t, p, func(task rig.Task) bool { return task.Kind == "snapshot" && task.Done > 0 && task.Total > 0 })
		p.Mirror.Kill()
		p.Agent.Stop()
		if len(e2e.Stored(t, p, "snapshots/*.draft")) != 1 {
			t.Fatal("the snapshot was not interrupted")
		}
		// This holds up two pieces of the load.
		p.Standby.Exec("CREATE DATABASE afterimage",
			"CREATE TABLE afterimage.loading (step VARCHAR(40) PRIMARY KEY, detail LONGTEXT)",
			"CREATE TRIGGER afterimage.stall BEFORE INSERT ON afterimage.loading FOR EACH ROW "+
				"IF NEW.step IN ('piece 1', 'piece 4') THEN DO GET_LOCK('stall', 600), RELEASE_LOCK('stall'); END IF")
		stall := e2e.OpenSession(t, p.Standby, "DO GET_LOCK('stall', 0)")
		p.Mirror.Restart()
		p.Agent.Args = append(p.Agent.Args, "--max-rate", "0")
		p.Agent.Restart()
		awaitTask(t, p, func(task rig.Task) bool { return task.Phase == "loading rows" && task.Done > 50_000 })
		e2e.AddItems(p.Source, "2")
		p.AwaitAudited()
		p.Mirror.Kill()
		loaded := p.Standby.Value("SELECT GROUP_CONCAT(step) FROM afterimage.loading")
		stall.Close()
		p.Mirror.Restart()
		p.Converge()
		if len(e2e.Stored(t, p, "snapshots/*")) != 1 || !strings.Contains(loaded, "piece") {
			t.Errorf("the mirror has %q, and the first load had done %s", e2e.Stored(t, p, "snapshots/*"), loaded)
		}
	})
}

func TestAStandbyThatIsNotEmptyIsRefused(t *testing.T) {
	eachFullShop(t, 10, func(t *testing.T, p *rig.Pipeline) {
		p.Standby.Exec("CREATE DATABASE other", "CREATE TABLE other.precious (id INT)",
			"CREATE PROCEDURE other.p() DO 1")
		p.StartAgent()
		e2e.WantStopped(t, p, "not empty", "the table other.precious", "the routine other.p", "source resume main")
		e2e.WantList(t, "the standby's databases",
			slices.Concat(p.Standby.Rows("SELECT schema_name FROM information_schema.schemata "+
				"WHERE schema_name IN ('shop', 'afterimage', 'other')")...), "other")
		p.Standby.Exec("DROP DATABASE other")
		p.Mirror.Must("source", "resume", p.Name)
		p.Converge()
	})
}

func TestADamagedSnapshotIsRefusedByName(t *testing.T) {
	eachFullShop(t, 1000, func(t *testing.T, p *rig.Pipeline) {
		p.Mirror.Must("source", "set", p.Name, "--standby", "")
		p.StartAgent()
		p.Wait()
		for _, name := range []string{"rows", "manifest", "info"} {
			path := e2e.Stored(t, p, "snapshots/*/"+name)[0]
			sound, err := os.ReadFile(path)
			e2e.Check(t, err)
			damaged := slices.Clone(sound)
			damaged[len(damaged)-3] ^= 1
			e2e.Check(t, os.WriteFile(path, damaged, 0o600))
			if name == "info" {
				p.Mirror.Restart()
			}
			e2e.WantRefusal(t, p.Mirror.Run("restore", p.Name, "--to", p.Standby.DSN()), e2e.ExitFailed,
				regexp.QuoteMeta(path)+" is damaged")
			e2e.Check(t, os.WriteFile(path, sound, 0o600))
		}
		made := p.Standby.Rows("SELECT 1 FROM information_schema.schemata WHERE schema_name IN ('shop', 'afterimage')")
		if len(made) > 0 {
			t.Error("something was loaded")
		}
		p.Mirror.Must("snapshot", "delete", p.Name, e2e.SnapshotIDs(t, p)[0], "--yes")
		p.Mirror.Must("source", "set", p.Name, "--standby", p.Standby.DSN())
		p.Converge()
	})
}

func TestASnapshotHonoursBothFilters(t *testing.T) {
	eachFullShop(t, 10, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE TABLE shop.cards (number TEXT)", "INSERT INTO shop.cards VALUES ('"+e2e.Private+"')")
		p.Mirror.Must("source", "set", p.Name, "--exclude", "shop.stock")
		p.StartAgent("--exclude", "shop.cards")
		p.Wait()
		e2e.WantList(t, "the standby's tables", slices.Concat(p.Standby.Rows("SHOW TABLES FROM shop")...), "cards",
			"items")
		e2e.WantItems(t, p.Standby, "1")
		e2e.WantMention(t, "verify", p.Mirror.Must("verify", p.Name), "shop.cards: its rows were not compared",
			"no difference")

		copied := sandbox.Borrow(t, p.Source.Flavor)
		p.Mirror.Must("restore", p.Name, "--to", copied.DSN())
		e2e.WantList(t, "rows in the snapshot",
			copied.Rows("SELECT (SELECT COUNT(*) FROM shop.cards), COUNT(*) FROM shop.stock")[0], "0", "10")
	})
}

func TestASnapshotNeedsOnlyTheDocumentedPrivileges(t *testing.T) {
	eachFullShop(t, 10, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE USER app_agent@localhost",
			"GRANT SELECT, REPLICATION CLIENT ON *.* TO app_agent@localhost",
			"CREATE TABLE shop.loose (id INT) ENGINE = MyISAM", "CREATE PROCEDURE shop.p() DO 1",
			"CREATE VIEW shop.v AS SELECT 1",
			"CREATE TRIGGER shop.t BEFORE INSERT ON shop.items FOR EACH ROW SET @n = 1")
		p.Agent = p.Mirror.StartAgent(p.JoinToken, "app_agent@tcp("+p.Source.Addr()+")/")
		e2e.WantStopped(t, p, "grant it SHOW VIEW, TRIGGER, EVENT ON")
		p.Source.Exec("GRANT SHOW VIEW, TRIGGER, EVENT, LOCK TABLES ON *.* TO app_agent@localhost")
		p.Mirror.Must("source", "resume", p.Name)
		e2e.WantStopped(t, p, "grant it PROCESS")
		p.Source.Exec("GRANT PROCESS /*!80000 , XA_RECOVER_ADMIN */ ON *.* TO app_agent@localhost")
		p.Mirror.Must("source", "resume", p.Name)
		p.Converge()
		e2e.WantVerified(t, p)
	})
}

func TestABrokenViewIsLoadedAndCanBeDropped(t *testing.T) {
	eachFullShop(t, 10, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE VIEW shop.broken AS SELECT id FROM shop.stock", "DROP TABLE shop.stock")
		p.StartAgent()
		p.Wait()
		e2e.WantItems(t, p.Standby, "1")
		wantSame(t, p.Source, p.Standby, "SHOW CREATE VIEW shop.broken", "SHOW TABLES FROM shop")
		wantNoWarning(t, p)
		p.Source.Exec("DROP VIEW shop.broken")
		p.Converge()
	})
}

func TestALoadKeepsAFloatsNegativeZero(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		e2e.CreateShop(p.Source)
		p.Source.Exec("CREATE TABLE shop.zeros (words TEXT, zero FLOAT)",
			`INSERT INTO shop.zeros VALUES ('it\'s,-0e+00,\\', -1e-300), (',-0e+00)', 0)`)
		p.StartAgent()
		p.Converge()
		e2e.WantVerified(t, p)
	})
}
