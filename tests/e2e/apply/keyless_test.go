package apply

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// keylessRows is enough for a search per row to read a thousand rows per row.
const keylessRows = 3000

func createNumbers(p *rig.Pipeline) {
	p.Source.Exec("USE shop", "CREATE TABLE digits (d INT PRIMARY KEY)",
		"INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)",
		"CREATE TABLE numbers (n INT PRIMARY KEY)",
		fmt.Sprintf("INSERT INTO numbers SELECT n FROM (SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d n "+
			"FROM digits a, digits b, digits c, digits e) x WHERE n < %d", keylessRows))
}

// keylessCase makes a table k, fills it from the numbers n, and changes it in one batch.
type keylessCase struct {
	name, table, row string
	before, changes  []string
	// shuffles says that twins fare differently in a way that the log does not show.
	shuffles bool
	// searches says that the order of the changes decides where rows lie, so that each may search the table.
	searches bool
}

func eachRow(format string) (statements []string) {
	for n := range keylessRows / 4 {
		statements = append(statements, fmt.Sprintf(format, keylessRows-1-n))
	}
	return statements
}

var oneUpdate = keylessCase{
	name: "one update", table: "(a INT, b INT)", row: "n, 0", changes: []string{"UPDATE k SET b = 1"},
}

var keylessCases = []keylessCase{
	{name: "deletes", table: "(a INT, b INT)", row: "n, NULL", changes: []string{"DELETE FROM k WHERE a % 3 > 0"}},
	{name: "ladder", table: "(a INT)", row: "n", changes: []string{"UPDATE k SET a = a + 1", "UPDATE k SET a = a + 1"}},
	{
		name: "few kinds of twins", table: "(a INT, b INT)", row: "n % 3, NULL",
		changes: []string{"UPDATE k SET b = 1 LIMIT 2000", "DELETE FROM k WHERE b IS NULL LIMIT 100"},
	},
	{
		name: "twins that part", table: "(a INT, b INT)", row: "n DIV 3, 0", shuffles: true,
		changes: []string{"UPDATE k SET b = RAND(1) * 1000", "UPDATE k SET b = 0", "DELETE FROM k WHERE RAND(2) < 0.5"},
	},
	{
		name: "lookalikes", table: "(v VARCHAR(9) COLLATE utf8mb4_general_ci, t TEXT, f FLOAT, d DOUBLE, b INT)",
		row: "ELT(1 + n % 5, 'e', 'E', 'é', 'e ', NULL), ELT(1 + n % 7, 'a', 'A', 'a ', '', 'null'), " +
			"1 + n % 11 * 1.2e-7, IF(n % 2, 0e0, -0e0 * n), n DIV 400",
		changes: []string{"UPDATE k SET b = CRC32(CONCAT_WS('/', v, t, f * 1e0)) % 99 WHERE LENGTH(v) = 1"},
	},
	{
		name: "all types", table: "(a INT, bl BLOB, j JSON, g GEOMETRY, e ENUM('', 'x', '1'), s SET('a', 'b'), " +
			"bi BIT(9), y YEAR, de DECIMAL(9, 3), fl FLOAT(9, 3), da DATE, ti TIME(3), c CHAR(3) CHARSET utf16, " +
			"bn BINARY(3), at TIMESTAMP(6) NOT NULL DEFAULT NOW(6) ON UPDATE NOW(6))",
		row: "n, UNHEX(SHA2(n, 256)), JSON_OBJECT('n', n / 7), POINT(n, 1), n % 4, n % 4, n % 500, 0, n / 7, n / 7, " +
			"'0000-00-00', -n % 60, 'ж', 'a', '2020-01-01'",
		changes: []string{
			"SET sql_mode = ''", "UPDATE k SET bl = REVERSE(bl), j = JSON_SET(j, '$.n', a), g = POINT(1, a), " +
				"e = (a + 1) % 4, s = (a + 1) % 4, bi = a % 9, y = 2001, de = -de, fl = -fl, da = '2020-00-01', " +
				"ti = -ti, c = 'é ', bn = '', at = at",
		},
	},
	{
		name: "poor indexes", table: "(a INT, b INT, u INT, KEY (b), UNIQUE (u))", row: "n, n % 2, NULL",
		changes: []string{"UPDATE k SET a = -a", "UPDATE k SET u = a WHERE b = 1", "DELETE FROM k WHERE a % 4 = 0"},
	},
	{
		name: "a poor index before a good one", table: "(a INT, b INT, c INT, KEY (b), KEY (a))", row: "n, 0, 0",
		changes: []string{"UPDATE k SET c = 1"},
	},
	{
		name: "minimal images", table: "(a INT, b INT, c INT DEFAULT 7)", row: "n, 0, 0",
		changes: []string{
			"SET binlog_row_image = MINIMAL", "UPDATE k SET b = 1", "INSERT INTO k (a) VALUES (-1)",
			"UPDATE k SET a = -a",
		},
	},
	{
		name: "generated columns", table: "(a INT, b INT, s INT AS (a + b) STORED, v INT AS (a - b) VIRTUAL)",
		row: "n, 0", changes: []string{"UPDATE k SET b = 1"},
	},
	{name: "MyISAM", table: "(a INT, b INT) ENGINE = MyISAM", row: "n, 0", changes: []string{"UPDATE k SET b = 1"}},
	{
		name: "partitions", table: "(a INT, b INT) PARTITION BY HASH (b) PARTITIONS 2", row: "n, n % 3",
		changes: []string{"UPDATE k SET a = -a", "DELETE FROM k WHERE a % 2 = 0"},
	},
	{
		name: "small transactions", table: "(a INT, b INT)", row: "n, 0",
		changes: strings.Split(strings.Join(eachRow("UPDATE k SET b = 1 WHERE a = %d;INSERT INTO k VALUES (-%[1]d, 0);"+
			"DELETE FROM numbers WHERE n = -%[1]d"), ";"), ";"),
	},
	{
		name: "emptied and filled again", table: "(a INT, b INT)", row: "n, 0",
		changes: []string{"DELETE FROM k", "INSERT INTO k SELECT n, n % 10 = 0 FROM numbers ORDER BY n"},
	},
	{
		name: "old values come back", table: "(a INT, b INT)", row: "n, 0",
		changes: []string{"UPDATE k SET b = 1", "INSERT INTO k SELECT n, 0 FROM numbers ORDER BY n"},
	},
	{
		name: "a child", table: "(a INT, b INT, FOREIGN KEY (b) REFERENCES digits (d) ON DELETE CASCADE)",
		row: "n, n % 2",
		changes: []string{
			"BEGIN", "UPDATE k SET b = b + 8", "DELETE FROM digits WHERE d = 9", "UPDATE k SET a = -a", "COMMIT",
		},
	},
	{
		name: "a trigger", table: "(a INT, b INT)", row: "n, 0",
		before: []string{
			"CREATE TABLE history (a INT)", "CREATE TRIGGER noted AFTER UPDATE ON k FOR EACH ROW " +
				"INSERT INTO history VALUES (NEW.a)",
		},
		changes: []string{"UPDATE k SET b = 1"},
	},
}

func (c keylessCase) fill(p *rig.Pipeline) {
	columns := ""
	if strings.Contains(c.table, " AS (") {
		columns = "(a, b)"
	}
	p.Source.Exec(slices.Concat([]string{
		"USE shop", "SET sql_mode = ''", "DROP TABLE IF EXISTS k", "CREATE TABLE k " + c.table,
		"INSERT INTO k " + columns + " SELECT " + c.row + " FROM numbers ORDER BY n",
	}, c.before)...)
	p.Wait()
}

func rowsRead(t *testing.T, server *sandbox.Server) (rows int) {
	for _, counter := range server.Rows(`SHOW GLOBAL STATUS LIKE 'Handler\_read%'`) {
		n, err := strconv.Atoi(counter[1])
		e2e.Check(t, err)
		rows += n
	}
	return rows
}

func (c keylessCase) check(t *testing.T, p *rig.Pipeline) {
	c.fill(p)
	before := rowsRead(t, p.Standby)
	asOneBatch(p, func() { p.Source.Exec(append([]string{"USE shop"}, c.changes...)...) })
	p.Wait()
	read := rowsRead(t, p.Standby) - before
	t.Logf("%s: %d rows read for each", c.name, read/keylessRows)
	if read > 40*keylessRows && !c.searches {
		t.Errorf("%s: the standby read %d rows, for a table of %d", c.name, read, keylessRows)
	}
	// An ALTER that adds a key numbers the rows as they lie.
	const inOrder = "SELECT * FROM shop.k USE INDEX ()"
	if !c.shuffles && !slices.EqualFunc(p.Source.Rows(inOrder), p.Standby.Rows(inOrder), slices.Equal) {
		t.Errorf("%s: the standby has other rows, or has them in another order", c.name)
	}
	convergeGuarded(t, p)
}

func TestChangesOfATableWithoutAKeyReadItAFewTimes(t *testing.T) {
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		createNumbers(p)
		oneUpdate.check(t, p)
		if sandbox.Long() {
			for _, c := range keylessCases {
				c.check(t, p)
			}
		}
		if log := p.Mirror.Log(); strings.Contains(log, "has to search it") {
			t.Errorf("some changes were applied one by one:\n%s", log)
		}
		wantNoFailedBatch(t, p)
	})
}

func TestRowsWithoutAKeyLieAsOnTheSource(t *testing.T) {
	e2e.LongOnly(t)
	const refill = "INSERT INTO k SELECT -n, 1 FROM numbers WHERE n < 900 ORDER BY n"
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		createNumbers(p)
		for _, c := range []keylessCase{
			{
				name: "moves in reverse", table: "(a INT, b INT) PARTITION BY HASH (a) PARTITIONS 3",
				changes: []string{"UPDATE k SET a = a + 10000 ORDER BY a DESC"},
			},
			{
				name: "an insert between moves", table: "(a INT, b INT) PARTITION BY RANGE (b) " +
					"(PARTITION p0 VALUES LESS THAN (1), PARTITION p1 VALUES LESS THAN (2))",
				changes: []string{
					"BEGIN", "UPDATE k SET b = 1 WHERE a % 2 = 0", "INSERT INTO k VALUES (9999, 1)",
					"UPDATE k SET b = 1 WHERE b = 0", "COMMIT",
				},
			},
			{
				name: "gaps", table: "(a INT, b INT) ENGINE = MyISAM",
				changes: []string{"DELETE FROM k WHERE a % 2 = 0 ORDER BY a DESC", refill},
			},
			{
				name: "rows that grow into gaps", table: "(a INT, b TEXT) ENGINE = MyISAM",
				changes: []string{
					"DELETE FROM k WHERE a % 2 = 0",
					"UPDATE k SET b = REPEAT('x', a % 50) WHERE a < 900 ORDER BY a DESC",
					"DELETE FROM k WHERE a < 500", refill,
				},
			},
		} {
			c.row, c.searches = "n, 0", true
			c.check(t, p)
		}
	})
}

func TestAMissingTwinStopsManyChangesOfATableWithoutAKey(t *testing.T) {
	e2e.LongOnly(t)
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		createNumbers(p)
		keylessCase{table: "(a INT, b INT)", row: "n DIV 2, 0"}.fill(p)
		p.Standby.Exec("DELETE FROM shop.k WHERE a = 1400 LIMIT 1")
		before, at := rowsRead(t, p.Standby), p.Source.Position()
		p.Source.Exec("UPDATE shop.k SET b = 1")
		e2e.WantStopped(t, p, at, `missing from shop\.k`)
		if read := rowsRead(t, p.Standby) - before; read > 40*keylessRows {
			t.Errorf("the standby read %d rows to find that out", read)
		}
		if changed := p.Standby.Value("SELECT SUM(b) FROM shop.k"); changed != "0" {
			t.Errorf("%s rows of the transaction have been applied", changed)
		}
		p.Standby.Exec("INSERT INTO shop.k VALUES (1400, 0)")
		p.Mirror.Must("source", "retry", p.Name)
		p.Converge()
	})
}

// In any other order than the log's, these rows collide.
func TestUniqueValuesMoveBetweenRowsWithoutAKey(t *testing.T) {
	e2e.LongOnly(t)
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		createNumbers(p)
		keylessCase{table: "(a INT, u INT UNIQUE)", row: "n, IF(n < 10, n, NULL)"}.fill(p)
		before := rowsRead(t, p.Standby)
		p.Source.Exec("USE shop", "BEGIN", "UPDATE k SET a = -a", "UPDATE k SET u = u + 1 ORDER BY u DESC",
			"DELETE FROM k WHERE u = 5", "INSERT INTO k VALUES (1, 5), (2, 0)", "COMMIT")
		p.Converge()
		if read := rowsRead(t, p.Standby) - before; read > 60*keylessRows {
			t.Errorf("the standby read %d rows", read)
		}
		wantNoFailedBatch(t, p)
	})
}

// MySQL's replay changes the rows of one event in the order in which it finds them.
func TestAFewUniqueValuesMoveBetweenRowsWithoutAKey(t *testing.T) {
	e2e.LongOnly(t)
	eachMode(t, func(t *testing.T, p *rig.Pipeline) {
		createNumbers(p)
		keylessCase{table: "(a INT, u INT UNIQUE)", row: "n, IF(n % 10, NULL, n)"}.fill(p)
		p.Source.Exec("UPDATE shop.k SET u = u + 10, a = a + 1 ORDER BY u DESC")
		p.Converge()
	})
}

func TestRowsThatAnAlterNumbersAreInDoubtUntilVerified(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("USE shop", "CREATE TABLE one (a INT)", "INSERT INTO one VALUES (1)",
			"ALTER TABLE one ADD id SERIAL", "CREATE TABLE k (a INT)", "INSERT INTO k VALUES (1), (2)",
			"ALTER TABLE k ADD b INT, AUTO_INCREMENT = 5")
		p.Wait()
		e2e.WantList(t, "warnings where no order matters", p.Status().Warnings)
		p.Source.Exec("ALTER TABLE shop.k ADD id INT AUTO_INCREMENT PRIMARY KEY")
		p.Wait()
		e2e.WantMention(t, "the warnings", fmt.Sprint(p.Status().Warnings), `numbered the rows of shop\.k`)
		e2e.WantRefusal(t, p.Mirror.Run("switchover", p.Name, "--yes"), e2e.ExitFailed, `shop\.k`, "verify")
		p.Mirror.Must("verify", p.Name)
		e2e.WantList(t, "warnings after the verification", p.Status().Warnings)
	})
}

func TestAClusterAppliesChangesOfATableWithoutAKey(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p := e2e.StartClusteredShop(t, rig.StartCluster(t))
	createNumbers(p)
	oneUpdate.check(t, p)
}

func TestDoctorNamesTheTablesWithoutAKey(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Borrow(t, flavor)
		e2e.CreateShop(source)
		source.Exec("USE shop", "CREATE TABLE bare (n INT)", "CREATE TABLE nullable (n INT UNIQUE)",
			"CREATE TABLE stands_in (n INT NOT NULL UNIQUE)", "CREATE VIEW seen AS SELECT n FROM bare")
		result := rig.Run(t, rig.Command{Args: []string{"doctor", "--dsn", source.DSN()}})
		e2e.WantMention(t, "the checkup", result.Stdout, `primary key in shop\.bare, shop\.nullable\n`)
	})
}
