package main

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	thousand = "CREATE TABLE thousand (n INT PRIMARY KEY) AS WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + " +
		"1 FROM c WHERE n < 1000) SELECT n FROM c"
	// wideColumns hold 128 characters each, beside a text of 6,400.
	wideColumns = 50
)

func eachColumn(format string) string {
	parts := make([]string, wideColumns)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ", ")
}

func schema(statements ...string) func(rig.T, *sandbox.Server, size) {
	return func(_ rig.T, source *sandbox.Server, _ size) {
		source.Exec(append([]string{"CREATE DATABASE sbtest", "USE sbtest", thousand}, statements...)...)
	}
}

// transactions writes so many for each 20,000 that were asked for.
func transactions(count int, transaction func(n int) []string) func(rig.T, *sandbox.Server, size) int {
	return func(t rig.T, source *sandbox.Server, size size) int {
		return writeAtOnce(t, source, max(count*size.transactions/20_000, 1), transaction)
	}
}

// largeTables has two and a half times the rows that were asked for, which is a million.
func largeTables(t rig.T, size size) sysbench {
	size.rows = size.rows * 5 / 2
	return sysbench{t, size}
}

// uuid spells the id of a user with a number. Those of neighbors lie far apart.
func uuid(number string) string {
	return "INSERT(INSERT(INSERT(INSERT(MD5(" + number + "), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-')"
}

const users = 100_000

// signUp adds a user, and changes two others. One in ten of those gets a new address.
func signUp(n int) []string {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	other := func() string { return uuid(fmt.Sprint(1 + random.IntN(users))) }
	change := "visits = visits + 1"
	if n%5 == 0 {
		change = fmt.Sprintf("email = CONCAT(LEFT(SHA1(-%d), 16), '@example.org')", n)
	}
	return []string{
		fmt.Sprintf("INSERT INTO users VALUES (%s, CONCAT(LEFT(SHA1(%d), 16), '@example.com'), "+
			"SHA2(%[2]d, 256), 0, NOW())",
			uuid(fmt.Sprint(users+n)), users+n),
		"UPDATE users SET visits = visits + 1, seen = NOW() WHERE id = " + other(),
		"UPDATE users SET " + change + " WHERE id = " + other(),
	}
}

var allShapes = []shape{
	{name: "TPC-C", fill: schema(tpccSchema...), work: transactions(10_000, tpccTransaction), least: 3, leastTo16: 2},
	{
		name:    "uniform keys beyond the cache",
		options: []string{"--innodb-buffer-pool-size=32M", "--innodb-flush-method=O_DIRECT"},
		fill:    func(t rig.T, source *sandbox.Server, size size) { largeTables(t, size).prepare(source) },
		work: func(t rig.T, source *sandbox.Server, size size) int {
			largeTables(t, size).runWith(source, "--rand-type=uniform")
			return size.transactions * changesPerTransaction
		},
		least: 3, leastTo16: 1.5,
	},
	{
		name: "UUID keys and a unique e-mail",
		fill: schema(
			"CREATE TABLE users (id CHAR(36) PRIMARY KEY, email VARCHAR(120) NOT NULL UNIQUE, secret CHAR(64), "+
				"visits INT, seen DATETIME)",
			fmt.Sprintf("INSERT INTO users SELECT %s, CONCAT(LEFT(SHA1(n), 16), '@example.com'), "+
				"SHA2(n, 256), 0, NOW() "+
				"FROM (SELECT 1000 * a.n + b.n - 1000 n FROM thousand a, thousand b WHERE a.n <= %d) numbers",
				uuid("n"), users/1000)),
		work: transactions(20_000, signUp), least: 1,
	},
	{
		name: "one transaction of a million rows",
		fill: schema("CREATE TABLE prices (id INT PRIMARY KEY, cents INT NOT NULL, name CHAR(32) NOT NULL)",
			"INSERT INTO prices SELECT 1000 * a.n + b.n, b.n, MD5(a.n + b.n) FROM thousand a, thousand b ORDER BY 1"),
		work:  transactions(1, func(int) []string { return []string{"UPDATE prices SET cents = cents + 1"} }),
		least: 1,
	},
	{
		name: "hot rows",
		fill: schema(
			"CREATE TABLE counters (id INT PRIMARY KEY, total BIGINT NOT NULL)",
			"INSERT INTO counters SELECT n, 0 FROM thousand WHERE n <= 10",
		),
		work: transactions(6000, func(n int) []string {
			return []string{fmt.Sprintf("UPDATE counters SET total = total + %d WHERE id = %d", n, 1+n%10)}
		}),
		least: 1,
	},
	{
		name: "bulk inserts",
		fill: schema(
			"CREATE TABLE events (id INT PRIMARY KEY, kind INT NOT NULL, at DATETIME NOT NULL, " +
				"note VARCHAR(100) NOT NULL, KEY (kind))",
		),
		work: transactions(300, func(n int) []string {
			return []string{
				fmt.Sprintf("INSERT INTO events SELECT %d + n, CRC32(%[1]d + n) %% 1000, NOW(), "+
					"SHA1(%[1]d + n) FROM thousand", n*1000),
			}
		}),
		least: 1.5, engineBound: true,
	},
	{
		name: "wide rows",
		fill: schema(
			"CREATE TABLE wide (id INT PRIMARY KEY, " + eachColumn("c%d VARCHAR(128)") + ", body TEXT) CHARSET latin1",
		),
		work: transactions(2000, func(n int) []string {
			return []string{
				fmt.Sprintf("INSERT INTO wide VALUES (%d, %s, REPEAT(SHA2(%[1]d, 256), 100))", n,
					eachColumn(fmt.Sprintf("SHA2('%d %%d', 512)", n))),
				fmt.Sprintf("UPDATE wide SET c7 = SHA2(c7, 512) WHERE id = %d", n),
			}
		}),
		least: 1, engineBound: true,
	},
	{
		name: "foreign keys",
		fill: schema(
			"CREATE TABLE customers (id INT PRIMARY KEY)", "INSERT INTO customers SELECT n FROM thousand",
			"CREATE TABLE orders (id INT PRIMARY KEY, customer INT NOT NULL, "+
				"FOREIGN KEY (customer) REFERENCES customers (id))",
			"CREATE TABLE items (purchase INT, line INT, amount DECIMAL(10, 2), PRIMARY KEY (purchase, line), "+
				"FOREIGN KEY (purchase) REFERENCES orders (id) ON DELETE CASCADE)",
			"INSERT INTO orders SELECT 1000 * a.n + b.n - 1000, b.n FROM thousand a, thousand b WHERE a.n <= 30",
			"INSERT INTO items SELECT id, n, n FROM orders, thousand WHERE n <= 3",
		),
		work: transactions(5000, func(n int) []string {
			const old = 30_000
			return []string{
				fmt.Sprintf("INSERT INTO orders VALUES (%d, %d)", old+n, 1+n%1000),
				fmt.Sprintf("INSERT INTO items VALUES (%d, 1, 9.90), (%[1]d, 2, 19.90), (%[1]d, 3, 4.50)", old+n),
				fmt.Sprintf("DELETE FROM orders WHERE id = %d", n),
			}
		}),
		least: 1,
	},
	{
		name: "no key",
		fill: schema(
			"CREATE TABLE readings (sensor INT, value INT)",
			"INSERT INTO readings SELECT 1000 * a.n + b.n - 1000, 0 FROM thousand a, thousand b WHERE a.n <= 5",
		),
		work: transactions(20, func(n int) []string {
			return []string{fmt.Sprintf("UPDATE readings SET value = value + 1 WHERE sensor %% 20 = %d", n%20)}
		}),
		least: 1,
	},
}
