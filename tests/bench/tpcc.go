package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// The tables and the writing transactions of TPC-C, in its mix, for two warehouses with a third of its rows.
const (
	warehouses, districts, customers, items = 2, 10, 1000, 30_000
	firstOrders                             = 1000
)

var tpccSchema = []string{
	"CREATE TABLE warehouse (w_id SMALLINT PRIMARY KEY, w_name VARCHAR(10), w_address VARCHAR(70), " +
		"w_ytd DECIMAL(12, 2))",
	"CREATE TABLE district (d_w_id SMALLINT, d_id TINYINT, d_address VARCHAR(70), d_ytd DECIMAL(12, 2), " +
		"d_next_o_id INT, PRIMARY KEY (d_w_id, d_id), FOREIGN KEY (d_w_id) REFERENCES warehouse (w_id))",
	"CREATE TABLE customer (c_w_id SMALLINT, c_d_id TINYINT, c_id INT, c_last VARCHAR(16), c_first VARCHAR(16), " +
		"c_address VARCHAR(90), c_balance DECIMAL(12, 2), c_payment_cnt SMALLINT, c_delivery_cnt SMALLINT, " +
		"c_data TEXT, PRIMARY KEY (c_w_id, c_d_id, c_id), KEY (c_w_id, c_d_id, c_last, c_first), " +
		"FOREIGN KEY (c_w_id, c_d_id) REFERENCES district (d_w_id, d_id))",
	"CREATE TABLE history (h_c_w_id SMALLINT, h_c_d_id TINYINT, h_c_id INT, h_w_id SMALLINT, h_d_id TINYINT, " +
		"h_date DATETIME, h_amount DECIMAL(6, 2), h_data VARCHAR(24), " +
		"FOREIGN KEY (h_c_w_id, h_c_d_id, h_c_id) REFERENCES customer (c_w_id, c_d_id, c_id), " +
		"FOREIGN KEY (h_w_id, h_d_id) REFERENCES district (d_w_id, d_id))",
	"CREATE TABLE item (i_id INT PRIMARY KEY, i_name VARCHAR(24), i_price DECIMAL(5, 2), i_data VARCHAR(50))",
	"CREATE TABLE stock (s_w_id SMALLINT, s_i_id INT, s_quantity SMALLINT, s_dist CHAR(240), s_ytd DECIMAL(8), " +
		"s_order_cnt SMALLINT, s_data VARCHAR(50), PRIMARY KEY (s_w_id, s_i_id), " +
		"FOREIGN KEY (s_w_id) REFERENCES warehouse (w_id), FOREIGN KEY (s_i_id) REFERENCES item (i_id))",
	"CREATE TABLE orders (o_w_id SMALLINT, o_d_id TINYINT, o_id INT, o_c_id INT, o_entry_d DATETIME, " +
		"o_carrier_id TINYINT, o_ol_cnt TINYINT, PRIMARY KEY (o_w_id, o_d_id, o_id), " +
		"KEY (o_w_id, o_d_id, o_c_id, o_id), " +
		"FOREIGN KEY (o_w_id, o_d_id, o_c_id) REFERENCES customer (c_w_id, c_d_id, c_id))",
	"CREATE TABLE new_orders (no_w_id SMALLINT, no_d_id TINYINT, no_o_id INT, " +
		"PRIMARY KEY (no_w_id, no_d_id, no_o_id), " +
		"FOREIGN KEY (no_w_id, no_d_id, no_o_id) REFERENCES orders (o_w_id, o_d_id, o_id))",
	"CREATE TABLE order_line (ol_w_id SMALLINT, ol_d_id TINYINT, ol_o_id INT, ol_number TINYINT, ol_i_id INT, " +
		"ol_supply_w_id SMALLINT, ol_delivery_d DATETIME, ol_quantity TINYINT, ol_amount DECIMAL(6, 2), " +
		"ol_dist_info CHAR(24), PRIMARY KEY (ol_w_id, ol_d_id, ol_o_id, ol_number), " +
		"FOREIGN KEY (ol_w_id, ol_d_id, ol_o_id) REFERENCES orders (o_w_id, o_d_id, o_id), " +
		"FOREIGN KEY (ol_supply_w_id, ol_i_id) REFERENCES stock (s_w_id, s_i_id))",

	fmt.Sprint("INSERT INTO warehouse SELECT n, n, SHA2(n, 256), 0 FROM thousand WHERE n <= ", warehouses),
	fmt.Sprintf("INSERT INTO district SELECT w_id, n, SHA2(n, 256), 0, %d FROM warehouse, thousand WHERE n <= %d",
		firstOrders+1, districts),
	"INSERT INTO customer SELECT d_w_id, d_id, n, LEFT(MD5(n % 333), 12), LEFT(MD5(n), 12), SHA2(n, 256), 0, 0, 0, " +
		"REPEAT(SHA2(CONCAT(d_id, n), 512), 3) FROM district, thousand",
	fmt.Sprint("INSERT INTO item SELECT 1000 * a.n + b.n - 1000, LEFT(MD5(b.n), 20), 9.9, SHA1(b.n) "+
		"FROM thousand a, thousand b WHERE a.n <= ", items/1000),
	"INSERT INTO stock SELECT w_id, i_id, 50, CONCAT(SHA2(i_id, 512), SHA2(-i_id, 384)), 0, 0, SHA1(i_id) " +
		"FROM warehouse, item",
	"INSERT INTO orders SELECT d_w_id, d_id, n, n, NOW(), IF(n > 700, NULL, 1), 10 FROM district, thousand",
	"INSERT INTO new_orders SELECT o_w_id, o_d_id, o_id FROM orders WHERE o_carrier_id IS NULL",
	fmt.Sprintf("INSERT INTO order_line SELECT o_w_id, o_d_id, o_id, n, 1 + CRC32(CONCAT(o_d_id, o_id, n)) %% %d, "+
		"o_w_id, IF(o_carrier_id, NOW(), NULL), 5, 9.9, LEFT(MD5(o_id), 24) FROM orders, thousand WHERE n <= 10",
		items),
}

func tpccTransaction(n int) []string {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	w, d, c := 1+random.IntN(warehouses), 1+random.IntN(districts), skewed(random, 1023, customers)
	switch kind := random.IntN(45 + 43 + 4); {
	case kind < 45:
		return newOrder(random, w, d, c)
	case kind < 45+43:
		return payment(w, d, c, 1+random.IntN(5000))
	}
	return delivery(w)
}

// skewed favors some numbers from 1 to most, as the standard's NURand does.
func skewed(random *rand.Rand, mask, most int) int {
	return (random.IntN(mask+1)|random.IntN(most))%most + 1
}

func newOrder(random *rand.Rand, w, d, c int) []string {
	ordered := make([]int, 5+random.IntN(11))
	for i := range ordered {
		ordered[i] = skewed(random, 8191, items)
	}
	slices.Sort(ordered) // So that few orders deadlock.
	statements := []string{
		fmt.Sprintf("SELECT d_next_o_id INTO @o FROM district WHERE d_w_id = %d AND d_id = %d FOR UPDATE", w, d),
		fmt.Sprintf("UPDATE district SET d_next_o_id = @o + 1 WHERE d_w_id = %d AND d_id = %d", w, d),
		fmt.Sprintf("INSERT INTO orders VALUES (%d, %d, @o, %d, NOW(), NULL, %d)", w, d, c, len(ordered)),
		fmt.Sprintf("INSERT INTO new_orders VALUES (%d, %d, @o)", w, d),
	}
	for line, item := range ordered {
		statements = append(statements,
			fmt.Sprintf("UPDATE stock SET s_quantity = 10 + (s_quantity + 76) %% 91, s_ytd = s_ytd + 5, "+
				"s_order_cnt = s_order_cnt + 1 WHERE s_w_id = %d AND s_i_id = %d", w, item),
			fmt.Sprintf("INSERT INTO order_line VALUES (%d, %d, @o, %d, %d, %[1]d, NULL, 5, 49.5, "+
				"LEFT(MD5(%[4]d), 24))",
				w, d, line+1, item))
	}
	return statements
}

func payment(w, d, c, amount int) []string {
	return []string{
		fmt.Sprintf("UPDATE warehouse SET w_ytd = w_ytd + %d WHERE w_id = %d", amount, w),
		fmt.Sprintf("UPDATE district SET d_ytd = d_ytd + %d WHERE d_w_id = %d AND d_id = %d", amount, w, d),
		fmt.Sprintf("UPDATE customer SET c_balance = c_balance - %d, c_payment_cnt = c_payment_cnt + 1 "+
			"WHERE c_w_id = %d AND c_d_id = %d AND c_id = %d", amount, w, d, c),
		fmt.Sprintf("INSERT INTO history VALUES (%d, %d, %d, %[1]d, %[2]d, NOW(), %[4]d, LEFT(MD5(%[3]d), 24))",
			w, d, c, amount),
	}
}

func delivery(w int) (statements []string) {
	for d := 1; d <= districts; d++ {
		statements = append(statements,
			fmt.Sprintf("SELECT no_o_id INTO @o FROM new_orders WHERE no_w_id = %d AND no_d_id = %d "+
				"ORDER BY no_o_id LIMIT 1 FOR UPDATE", w, d),
			fmt.Sprintf("DELETE FROM new_orders WHERE no_w_id = %d AND no_d_id = %d AND no_o_id = @o", w, d),
			fmt.Sprintf("SELECT o_c_id INTO @c FROM orders WHERE o_w_id = %d AND o_d_id = %d AND o_id = @o FOR UPDATE",
				w, d),
			fmt.Sprintf("UPDATE orders SET o_carrier_id = 7 WHERE o_w_id = %d AND o_d_id = %d AND o_id = @o", w, d),
			fmt.Sprintf("UPDATE order_line SET ol_delivery_d = NOW() "+
				"WHERE ol_w_id = %d AND ol_d_id = %d AND ol_o_id = @o",
				w, d),
			fmt.Sprintf("UPDATE customer SET c_balance = c_balance + 99, c_delivery_cnt = c_delivery_cnt + 1 "+
				"WHERE c_w_id = %d AND c_d_id = %d AND c_id = @c", w, d))
	}
	return statements
}
