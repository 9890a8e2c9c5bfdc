package apply

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// oddKey is a table whose columns k and u take a few values, of which some may be equal under its keys.
type oddKey struct {
	columns string
	values  []string
}

func keyedBy(kind string, values ...string) oddKey {
	return oddKey{fmt.Sprintf("k %s PRIMARY KEY, u %[1]s UNIQUE, v INT", kind), values}
}

var (
	fewNumbers = []string{"0", "1", "2", "3", "4", "5"}
	oddKeys    = []oddKey{
		keyedBy("DECIMAL(12,3)", "0", "-0.0001", "-1.5", "1.5", "99999.999"),
		keyedBy("DATETIME(3)", "'2020-01-01'", "'2020-01-01 0:0:0.001'", "'1000-01-01'", "'9999-01-01'"),
		keyedBy("BINARY(3)", "''", "'a'", "'a '", "0x6100", "'A'"),
		keyedBy("CHAR(70) CHARSET utf8mb4", "''", "'a'", "'á'", "'A '", "'ß'", "'ss'", "'s'"),
		keyedBy("ENUM('x', 'y', 'z', '')", "1", "2", "3", "4"),
		keyedBy("BIT(11)", fewNumbers...),
		keyedBy("DOUBLE", "0", "-0e0", "1", "-1", "1e300"),
		keyedBy("VARCHAR(9) CHARSET utf16", "'a'", "'ā'", "'b'", "'c'", "'ć'"),
		keyedBy("VARCHAR(9) COLLATE utf8mb4_roman_ci", "'i'", "'j'", "'u'", "'v'", "'a'"),
		{"k TEXT, u BLOB, v INT, PRIMARY KEY (k(2)), UNIQUE (u(1))", []string{"'aa1'", "'aa2'", "'ab'", "'b'", "'c'"}},
		{"k INT AUTO_INCREMENT PRIMARY KEY, u INT UNIQUE, v INT", fewNumbers},
	}
	// oddFamilies have SELF for their own name, and ABOVE for that of the table before.
	oddFamilies = []oddKey{
		{"k INT PRIMARY KEY, u INT, v INT, FOREIGN KEY (u) REFERENCES SELF (k) ON DELETE SET NULL", fewNumbers},
		{"k INT PRIMARY KEY, u INT UNIQUE, v INT", fewNumbers},
		{"k INT PRIMARY KEY, u INT, v INT, FOREIGN KEY (u) REFERENCES ABOVE (u) ON UPDATE CASCADE", fewNumbers},
		{"k INT PRIMARY KEY, u INT, v INT, FOREIGN KEY (u) REFERENCES ABOVE (k) ON UPDATE SET NULL", fewNumbers},
	}
)

func (o oddKey) change(random *rand.Rand, table string) string {
	value := func() string { return o.values[random.IntN(len(o.values))] }
	return []string{
		fmt.Sprintf("INSERT IGNORE INTO %s VALUES (%s, %s, 0)", table, value(), value()),
		fmt.Sprintf("INSERT IGNORE INTO %s VALUES (%s, NULL, 0)", table, value()),
		fmt.Sprintf("DELETE IGNORE FROM %s WHERE k = %s", table, value()),
		fmt.Sprintf("UPDATE IGNORE %s SET k = %s WHERE k = %s", table, value(), value()),
		fmt.Sprintf("UPDATE IGNORE %s SET u = %s WHERE k = %s", table, value(), value()),
		fmt.Sprintf("UPDATE %s SET v = v + 1 WHERE k = %s", table, value()),
	}[random.IntN(6)]
}

// churn makes backlogs that fill several lanes.
func churn(t *testing.T, p *rig.Pipeline, tables []oddKey, rounds int) {
	random, name := rig.Random(t), func(i int) string { return fmt.Sprint("shop.t", i) }
	for i, table := range tables {
		columns := strings.NewReplacer("SELF", name(i), "ABOVE", name(i-1)).Replace(table.columns)
		p.Source.Exec(fmt.Sprintf("CREATE TABLE %s (%s)", name(i), columns))
	}
	p.Source.Exec("CREATE TABLE shop.ballast (id INT AUTO_INCREMENT PRIMARY KEY, text MEDIUMTEXT)")
	for range rounds {
		statements := []string{"SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'"}
		for n := range 100 {
			begin, end := []string{"BEGIN"}, []string{"COMMIT"}
			if n%10 == 0 {
				begin, end = []string{"XA START 'x'"}, []string{"XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'"}
			}
			statements = append(append(statements, begin...),
				"INSERT INTO shop.ballast (text) VALUES (REPEAT('x', 90000))")
			for range len(tables) {
				i := random.IntN(len(tables))
				statements = append(statements, tables[i].change(random, name(i)))
			}
			statements = append(statements, end...)
		}
		asOneBatch(p, func() { p.Source.Exec(append(statements, "SET sql_mode = DEFAULT")...) })
		p.Converge()
	}
}

func TestLanesKeepKeysOfEveryKind(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		for name, tables := range map[string][]oddKey{"keys": oddKeys, "families": oddFamilies} {
			t.Run(name, func(t *testing.T) {
				p := attachShop(t, flavor)
				churn(t, p, tables, 3)
				if name == "keys" && parallelBytes(t, p) == 0 {
					t.Errorf("no rows were written in parallel:\n%s", p.Mirror.Log())
				}
			})
		}
	})
}

// Such a standby ignores a change that collides, and under this collation I and J are one letter.
func TestAMergedBatchLosesNoChangeOnAStandbyThatForgivesConflicts(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := attachShop(t, flavor)
		t.Cleanup(func() { p.Standby.Exec("SET GLOBAL slave_exec_mode = STRICT") })
		createHot(p)
		p.Source.Exec("ALTER TABLE shop.hot ADD name VARCHAR(9) COLLATE utf8mb4_roman_ci UNIQUE",
			"UPDATE shop.hot SET name = 'Iulia' WHERE id = 2")
		heat(p)
		p.Wait()
		p.Standby.Exec("SET GLOBAL slave_exec_mode = IDEMPOTENT")
		heat(p, "UPDATE shop.hot SET name = 'Livia' WHERE id = 2", "UPDATE shop.hot SET name = 'Julia' WHERE id = 1")
		p.Converge()
	})
}

// A change to a table without a key has the foreign keys read anew, even in a batch that is not merged.
func TestAnUpdateCascadesThroughAKeyThatIsNotInTheLog(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := attachShop(t, flavor)
		createHot(p)
		p.Source.Exec("CREATE TABLE shop.notes (n INT, text TEXT)",
			"INSERT INTO shop.notes VALUES (1, REPEAT('x', 900))")
		heat(p)
		p.Wait()
		unlogged(p, "CREATE TABLE shop.child (hot INT PRIMARY KEY, "+
			"FOREIGN KEY (hot) REFERENCES shop.hot (id) ON UPDATE CASCADE)", "INSERT INTO shop.child VALUES (2)")
		p.Source.Exec("UPDATE shop.notes SET n = n + 2")
		p.Wait()
		heat(p, "UPDATE shop.hot SET id = 3 WHERE id = 2")
		p.Converge()
	})
}

func TestLanesUnderOtherSettings(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		tables := slices.Concat(oddKeys[:2], oddFamilies)
		for _, limit := range []int{2, 3} {
			t.Run(fmt.Sprint(limit, " connections"), func(t *testing.T) {
				standby := sandbox.Borrow(t, flavor)
				dsn := limitedDSN(t, standby)
				standby.Exec("GRANT ALL ON *.* TO limited@localhost",
					fmt.Sprint("ALTER USER limited@localhost WITH MAX_USER_CONNECTIONS ", limit))
				p := attachWith(t, sandbox.Borrow(t, flavor), standby, "--standby", dsn)
				e2e.CreateShop(p.Source)
				churn(t, p, tables, 1)
			})
		}
		t.Run("a partial standby with one more column", func(t *testing.T) {
			standby := sandbox.Borrow(t, flavor)
			p := attachWith(t, sandbox.Borrow(t, flavor), standby, "--standby", standby.DSN(),
				"--exclude", "shop.receipts")
			e2e.CreateShop(p.Source)
			createMembers(p)
			standby.Exec("ALTER TABLE shop.payments ADD extra INT")
			asOneBatch(p, func() { p.Source.Exec(pay(rig.Random(t), 1600)...) })
			p.Wait()
			const sums = "SELECT CONCAT_WS(' ', COUNT(*), SUM(amount), SUM(CRC32(CONCAT(mail, paid)))) " +
				"FROM shop.members JOIN shop.payments ON member = id"
			if got, want := standby.Value(sums), p.Source.Value(sums); got != want {
				t.Errorf("the standby has %s, and the source %s", got, want)
			}
		})
		t.Run("compressed rows, and a standby that logs statements", func(t *testing.T) {
			source, standby := sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor)
			if flavor.IsMariaDB() { // MySQL refuses rows under that format.
				standby.Exec("SET GLOBAL binlog_format = STATEMENT")
				source.Exec("SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10")
			} else {
				source.Exec("/*!80020 SET GLOBAL binlog_transaction_compression = ON */")
			}
			p := attachWith(t, source, standby, "--standby", standby.DSN())
			e2e.CreateShop(p.Source)
			churn(t, p, tables, 2)
		})
	})
}

// The foreign key stays as it is, and rests on another index afterwards.
func TestAnUpdateCascadesAfterTheParentGetsAnotherPrimaryKey(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := attachShop(t, flavor)
		createHot(p)
		p.Source.Exec("CREATE TABLE shop.child (hot INT PRIMARY KEY, "+
			"FOREIGN KEY (hot) REFERENCES shop.hot (id) ON UPDATE CASCADE)", "INSERT INTO shop.child VALUES (2)")
		heat(p)
		p.Wait()
		p.Source.Exec("ALTER TABLE shop.hot ADD serial INT NOT NULL", "UPDATE shop.hot SET serial = id",
			"ALTER TABLE shop.hot DROP PRIMARY KEY, ADD PRIMARY KEY (serial), ADD UNIQUE (id)")
		heat(p, "UPDATE shop.hot SET id = 3 WHERE id = 2")
		p.Converge()
		if !isMerged(t, p) {
			t.Error("updates that do not cascade are not merged")
		}
	})
}

func TestAMirrorRefusesANumberOfConnectionsThatItCannotUse(t *testing.T) {
	for _, number := range []string{"0", "-1", "65"} {
		result := rig.Run(t, rig.Command{Args: []string{
			"mirror", "--data", t.TempDir(), "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0",
			"--apply-connections", number,
		}})
		if result.Status == 0 || !strings.Contains(result.Stderr, "from 1 to 64") {
			t.Errorf("with %s: %s", number, result)
		}
	}
}
