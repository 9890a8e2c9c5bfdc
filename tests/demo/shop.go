package main

import (
	"database/sql"
	"fmt"

	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func openShop(source *sandbox.Server) {
	source.Exec(
		"CREATE DATABASE shop CHARACTER SET utf8mb4",
		"USE shop",
		"CREATE TABLE products (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, price DECIMAL(8,2) NOT NULL)",
		`CREATE TABLE orders (id INT PRIMARY KEY, product INT NOT NULL, quantity INT NOT NULL,
			total DECIMAL(10,2) NOT NULL, placed DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP)`,
		`INSERT INTO products VALUES
			(1, 'Coffee beans', 12.50), (2, 'Hand grinder', 49.00), (3, 'Espresso machine', 649.00), (4, 'Milk jug', 19.90)`,
		"CREATE USER dba@localhost IDENTIFIED BY 'demo'",
		"GRANT ALL ON shop.* TO dba@localhost",
	)
}

func takeOrders(source *sandbox.Server, first, last int) {
	for id := first; id <= last; id++ {
		product, quantity := 1+id%4, 1+id%3
		source.Exec(fmt.Sprintf(`INSERT INTO shop.orders (id, product, quantity, total)
			SELECT %d, id, %d, %[2]d * price FROM shop.products WHERE id = %d`, id, quantity, product))
	}
}

func zeroPrice(source *sandbox.Server) error {
	dba, err := sql.Open("mysql", "dba:demo@tcp("+source.Addr()+")/shop")
	if err != nil {
		return err
	}
	defer dba.Close()
	_, err = dba.Exec("UPDATE products SET price = 0 WHERE name LIKE 'Espresso%'")
	return err
}
