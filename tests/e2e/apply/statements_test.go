package apply

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestXAArrivesOnlyAtItsCommit(t *testing.T) {
	e2e.EachShop(t, func(t *testing.T, p *rig.Pipeline) {
		for _, id := range []string{"1", "2"} {
			p.Source.Exec("XA START 'x"+id+"'", "INSERT INTO shop.items VALUES ("+id+", 'xa')", "XA END 'x"+id+"'",
				"XA PREPARE 'x"+id+"'")
		}
		p.Source.Exec("FLUSH BINARY LOGS")
		e2e.AddItems(p.Source, "3")
		p.Wait()
		e2e.WantItems(t, p.Standby, "3")
		e2e.WantItemsAudited(t, p, "3")

		late := p.Mirror.Register("late", p.Source, sandbox.Borrow(t, p.Source.Flavor))
		late.StartAgent("--from", p.Source.Position())
		p.Mirror.Kill()
		p.Source.Restart()
		p.Mirror.Restart()
		p.Source.Exec("XA COMMIT 'x1'", "XA ROLLBACK 'x2'")
		p.Converge()
		e2e.WantItemsAudited(t, p, "3", "1")

		e2e.WantStopped(t, late, "XA transaction that was prepared before")
		late.AwaitAudited()
		e2e.WantRecords(t, "the late trail", late.Search("--table", "shop.items"), "unknown .")
	})
}

func TestAFailedStatementMustFailTheSameWay(t *testing.T) {
	e2e.EachShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE TABLE shop.loose (id INT PRIMARY KEY) ENGINE = MyISAM",
			"INSERT INTO shop.loose VALUES (2)")
		fail := func(id string) {
			err := p.Source.Instance.Exec("SET binlog_format = STATEMENT", "INSERT INTO shop.loose VALUES ("+id+
				"), (2)")
			if err == nil {
				t.Fatal("the insert was meant to fail")
			}
		}
		fail("1")
		p.Converge()
		if found := p.Search("--op", "statement", "--text", "failed with error 1062"); len(found) != 1 {
			t.Errorf("the trail has %v", found)
		}
		p.Standby.Exec("DELETE FROM shop.loose WHERE id = 2")
		fail("3")
		e2e.WantStopped(t, p, "error 1062, but succeeded on the standby")
	})
}

func TestScheduledEventsArriveDisabled(t *testing.T) {
	e2e.EachShop(t, func(t *testing.T, p *rig.Pipeline) {
		const rest = " ON SCHEDULE EVERY 1 DAY STARTS '2036-01-01' "
		p.Source.Exec("USE shop", "CREATE EVENT a"+rest+"DO DELETE FROM items",
			"CREATE EVENT b"+rest+"DISABLE DO DELETE FROM items",
			"CREATE EVENT c"+rest+"DISABLE DO DELETE FROM items", "ALTER EVENT c ENABLE")
		p.Converge()
		got := p.Standby.Rows("SELECT REPLACE(REPLACE(status, 'REPLICA_', ''), 'SLAVE', " +
			"'') FROM information_schema.events " +
			"WHERE event_schema = 'shop' ORDER BY event_name")
		e2e.WantList(t, "the events' states", slices.Concat(got...), "SIDE_DISABLED", "DISABLED", "SIDE_DISABLED")
	})
}

func TestLoadDataTravelsInTheLog(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		folder := rig.TempDir(t)
		var lines strings.Builder
		for id := range 40_000 { // More than one block of the log.
			fmt.Fprintf(&lines, "%d\tit's é %d\n", id%39_000, id)
		}
		path := filepath.Join(folder, "items.tsv")
		e2e.Check(t, os.WriteFile(path, []byte(lines.String()), 0o644))
		p := rig.StartMirror(t).Attach("main", sandbox.Start(t, flavor, "--secure-file-priv="+folder),
			sandbox.Borrow(t, flavor))
		e2e.CreateShop(p.Source)
		before := p.Standby.Value("SELECT @@local_infile")
		p.Source.Exec("USE shop", "SET binlog_format = STATEMENT", "CREATE TABLE other LIKE items",
			"LOAD DATA INFILE '"+path+"' IGNORE INTO TABLE items",
			"LOAD DATA INFILE '"+path+"' REPLACE INTO TABLE other (id, @v) SET name = UPPER(@v)")
		p.Converge()
		if after := p.Standby.Value("SELECT @@local_infile"); after != before {
			t.Errorf("local_infile was %s on the standby, and is left %s", before, after)
		}
		e2e.WantRecords(t, "the trail", p.Search("--op", "statement"), "statement shop.items", "statement shop.other")
	})
}

func TestTwoPhaseAlterRunsOnce(t *testing.T) {
	t.Parallel()
	p := rig.StartPipeline(t, sandbox.MariaDB)
	e2e.CreateShop(p.Source)
	p.Source.Exec("INSERT INTO shop.items VALUES (1, 'same'), (2, 'same')")
	err := p.Source.Instance.Exec("SET binlog_alter_two_phase = ON",
		"ALTER TABLE shop.items ADD n INT FIRST, ADD INDEX (name)",
		"ALTER TABLE shop.items ADD lost INT, ADD UNIQUE (name)")
	if !strings.Contains(fmt.Sprint(err), "1062") {
		t.Fatalf("the second ALTER was meant to fail with a duplicate: %v", err)
	}
	p.Source.Exec("INSERT INTO shop.items VALUES (7, 3, 'new')")
	p.Converge()
	e2e.WantRecords(t, "the ALTERs", p.Search("--text", "ALTER TABLE"), "ddl shop.items")
	e2e.WantRecords(t, "the last row", p.Search("--key", "id=3"), "insert shop.items {id=3 n=7 name=new}")
}

func TestRolesArriveWhoeverMadeThem(t *testing.T) {
	e2e.EachShop(t, func(t *testing.T, p *rig.Pipeline) {
		if p.Source.Flavor == sandbox.MySQL57 {
			t.Skip("it has no roles")
		}
		p.Source.Exec("CREATE USER app_dba@localhost, app_clerk@localhost",
			"GRANT ALL ON *.* TO app_dba@localhost WITH GRANT OPTION")
		e2e.Check(t, e2e.Transact(e2e.Connect(t, "app_dba@tcp("+p.Source.Addr()+")/"), "CREATE ROLE app_reader",
			"GRANT SELECT ON shop.* TO app_reader",
			"GRANT app_reader TO app_clerk@localhost", "GRANT INSERT ON shop.items TO CURRENT_USER",
			"CREATE VIEW shop.names AS SELECT name FROM shop.items"))
		p.Converge()
		if got, want := p.Standby.Rows("SHOW GRANTS"), p.Source.Rows("SHOW GRANTS"); len(got) != len(want) {
			t.Errorf("the applier's account is left with %q, and not %q", got, want)
		}
	})
}

func TestNoStatementLocksTheApplierOut(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, standby, mirror := sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor), rig.StartMirror(t)
		for _, server := range []*sandbox.Server{source, standby} {
			server.Exec("CREATE USER app_applier@localhost IDENTIFIED BY 'old'",
				"GRANT ALL ON *.* TO app_applier@localhost WITH GRANT OPTION")
		}
		p := mirror.Register("main", source, standby)
		mirror.Must("source", "set", "main", "--standby", "app_applier:old@tcp("+standby.Addr()+")/")
		p.StartAgent("--from", source.Position())
		source.Exec("ALTER USER app_applier@localhost IDENTIFIED BY 'new'", "CREATE USER app_other@localhost")
		p.Wait()
		mirror.Restart()
		e2e.CreateShop(source)
		e2e.AddItems(source, "1")
		p.Wait()
		e2e.WantItems(t, standby, "1")
		e2e.WantMention(t, "the warnings", strings.Join(p.Status().Warnings, "\n"), "ALTER USER .* held back")

		position := source.Position()
		source.Exec("DROP USER app_other@localhost, app_applier@localhost")
		e2e.WantStopped(t, p, regexp.QuoteMeta(position), "which the applier logs in as")
	})
}

func TestTheCheckpointOfAChainedStandbyStaysBehind(t *testing.T) {
	e2e.LongOnly(t)
	e2e.EachShop(t, func(t *testing.T, p *rig.Pipeline) {
		next := p.Mirror.Register("next", p.Standby, sandbox.Borrow(t, p.Source.Flavor))
		next.StartAgent("--from", "oldest")
		e2e.AddItems(p.Source, "1", "2")
		p.Wait()
		next.Converge()
		e2e.WantRecords(t, "the trail", next.Search(), "ddl shop.", "ddl shop.items",
			"insert shop.items {id=1 name=item 1}", "insert shop.items {id=2 name=item 2}")
	})
}
