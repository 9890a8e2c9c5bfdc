package apply

import (
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// eachMySQL8 is eachMode for the servers that have functional indexes.
func eachMySQL8(t *testing.T, test func(t *testing.T, p *rig.Pipeline)) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		if family := flavor.Family(); family == sandbox.MariaDB || family == sandbox.MySQL57 {
			t.Skip("only MySQL 8 and later have them")
		}
		p := rig.StartPipeline(t, flavor)
		e2e.CreateShop(p.Source)
		test(t, p)
	})
}

func TestFunctionalIndexesStaySound(t *testing.T) {
	e2e.LongOnly(t)
	eachMySQL8(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("USE shop", "CREATE TABLE history (id INT AUTO_INCREMENT PRIMARY KEY, n INT)",
			"CREATE TABLE keyless (n INT, m INT, item INT, t TEXT, KEY ((n + 1)), KEY ((n + m)), "+
				"FOREIGN KEY (item) REFERENCES items (id) ON DELETE CASCADE)",
			"CREATE TABLE bare (n INT, m INT, item INT, t TEXT, KEY ((n + 1)), KEY ((n + m)))",
			"CREATE TABLE keyed (n INT, m INT, item INT, t TEXT, id INT AUTO_INCREMENT PRIMARY KEY, KEY ((n + m)))",
			"CREATE TRIGGER noted AFTER UPDATE ON keyless FOR EACH ROW INSERT INTO history (n) VALUES (NEW.n)",
			"CREATE TRIGGER spared AFTER INSERT ON items FOR EACH ROW INSERT INTO history (n) VALUES (NEW.id)")
		for _, image := range []string{"FULL", "MINIMAL", "NOBLOB"} {
			for _, table := range []string{"keyless", "bare", "keyed"} {
				p.Source.Exec("USE shop", "SET binlog_row_image = "+image, "BEGIN",
					"INSERT INTO items VALUES (1, 'a'), (2, 'b')",
					"INSERT INTO "+table+" (n, m, item) VALUES (1, 1, 1), (2, 2, 1), (3, 3, 2), (3, 3, 2), (4, "+
						"0, NULL)",
					"UPDATE "+table+" SET n = n + 1", "UPDATE "+table+" SET t = 'x'", "SAVEPOINT s",
					"UPDATE "+table+" SET m = m + 5", "DELETE FROM "+table+" WHERE n = 2", "DELETE FROM items",
					"UPDATE "+table+" SET n = n * 2", "COMMIT")
			}
		}
		convergeGuarded(t, p)
		wantNoFailedBatch(t, p)
		for _, row := range p.Standby.Rows("CHECK TABLE shop.keyless, shop.bare, shop.keyed") {
			if row[3] != "OK" {
				t.Errorf("CHECK TABLE says %v", row)
			}
		}
		const body = "SELECT action_statement FROM information_schema.triggers WHERE trigger_name = 'spared'"
		if p.Standby.Value(body) != p.Source.Value(body) {
			t.Error("a table whose rows are all replayed has had its trigger rewritten")
		}
		e2e.WantVerified(t, p)
	})
}

// MySQL 9.6 logs such a row's delete twice.
func TestACascadeMayComeBackToItsRow(t *testing.T) {
	e2e.LongOnly(t)
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		if p.Source.Flavor == sandbox.MySQLNewest {
			t.Skip("the server refuses such a delete")
		}
		const cascade = " ON DELETE CASCADE"
		p.Source.Exec("USE shop",
			"CREATE TABLE tree (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id)"+cascade+")",
			"CREATE TABLE leaves (up INT, FOREIGN KEY (up) REFERENCES tree (id)"+cascade+")",
			"CREATE TABLE hen (id INT PRIMARY KEY, egg INT)",
			"CREATE TABLE egg (id INT UNIQUE, hen INT, FOREIGN KEY (hen) REFERENCES hen (id)"+cascade+")",
			"ALTER TABLE hen ADD FOREIGN KEY (egg) REFERENCES egg (id)"+cascade,
			"CREATE TABLE boss (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES boss (id) ON DELETE SET NULL)")
		for _, image := range []string{"FULL", "MINIMAL"} {
			p.Source.Exec("USE shop", "SET binlog_row_image = "+image,
				"INSERT INTO tree VALUES (1, 1), (2, 1), (3, 2), (4, NULL), (5, 4)",
				"UPDATE tree SET up = 5 WHERE id = 4",
				"INSERT INTO leaves VALUES (1), (1), (5), (5)", "INSERT INTO hen VALUES (1, NULL), (2, NULL)",
				"INSERT INTO egg VALUES (1, 1), (2, 2), (NULL, 2), (NULL, 2)", "UPDATE hen SET egg = id",
				"INSERT INTO boss VALUES (1, 1), (2, 1)", "BEGIN", "DELETE FROM tree WHERE id = 1",
				"INSERT INTO tree VALUES (1, 1)", "DELETE FROM tree WHERE id IN (1, 4)", "DELETE FROM hen WHERE id = 1",
				"DELETE FROM egg WHERE id = 2", "DELETE FROM boss WHERE id = 1", "DELETE FROM boss", "COMMIT")
		}
		p.Converge()
	})
}

func TestOneStatementMayChangeARowWithoutAKeyTwice(t *testing.T) {
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("USE shop", "CREATE TABLE counts (u INT UNIQUE, n INT)",
			"INSERT INTO counts VALUES (1, 0), (2, 0)",
			"INSERT INTO counts VALUES (1, 1), (2, 1), (1, 0), (1, 2) ON DUPLICATE KEY UPDATE n = VALUES(n)",
			"SET binlog_row_image = MINIMAL",
			"INSERT INTO counts VALUES (2, 0), (2, 1), (2, 5) ON DUPLICATE KEY UPDATE n = VALUES(n)")
		p.Converge()
	})
}

func TestATableIsCreatedWithItsRowsAfterSomeThatWentAsSQL(t *testing.T) {
	eachMySQL8(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("USE shop", "CREATE TABLE bare (n INT, KEY ((n + 1)))", "INSERT INTO bare VALUES (1), (2)",
			// Beside a statement, the rows stay on the connection that also runs DDL.
			"SET binlog_format = MIXED", "BEGIN", "INSERT INTO items VALUES (1, 'a')",
			"UPDATE bare SET n = 3 LIMIT 1", "COMMIT",
			"SET binlog_format = ROW", "CREATE TABLE twin AS SELECT n FROM bare")
		convergeGuarded(t, p)
	})
}
