package main

import (
	"fmt"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	hoursPerDay = 24
	agedTables  = 20
)

// liveThrough returns a mirror that has been through some days. A real server makes their log, a file for each hour,
// and the mirror takes it in, applies, records and compresses it, and takes a snapshot for each day. What would take
// the real time is then added to its folder.
func liveThrough(t rig.T, flavor sandbox.Flavor, days, sealsPerDay int) *agedMirror {
	a := &agedMirror{t: t, Pipeline: single(t).Attach("bench", sandbox.Start(t, flavor), sandbox.Start(t, flavor))}
	a.Source.Exec("CREATE DATABASE sbtest", "CREATE TABLE sbtest.marks (id INT PRIMARY KEY)")
	for table := range agedTables {
		a.Source.Exec(fmt.Sprintf("CREATE TABLE sbtest.t%d (id INT AUTO_INCREMENT PRIMARY KEY, account INT NOT NULL, "+
			"amount DECIMAL(12, 2), state ENUM('open', 'paid', 'void'), name VARCHAR(40), email VARCHAR(80), "+
			"remark TEXT, made DATETIME, changed TIMESTAMP NULL, KEY (account))", table))
	}
	for day := range days {
		a.Source.Exec(workOf(day)...)
		a.Mirror.Must("snapshot", "create", a.Name)
		a.Source.Exec("PURGE BINARY LOGS BEFORE NOW() - INTERVAL 10 SECOND") // The snapshot has waited for the agent.
	}
	a.Mirror.Must("verify", a.Name)
	a.Mirror.Must("drill", a.Name)
	a.settle()
	a.Mirror.Stop()
	addJournals(t, a.Mirror.DataDir, days, sealsPerDay)
	a.Mirror.Restart()
	a.settle()
	return a
}

// workOf returns a day's statements. Ten are DDL, and leave the schema as large as it was.
func workOf(day int) []string {
	table := fmt.Sprint("t", day%agedTables)
	alter := "ALTER TABLE " + table
	definitions := []string{
		fmt.Sprintf("%s ADD COLUMN c%d INT", alter, day),
		fmt.Sprintf("CREATE INDEX i%d ON %s (c%[1]d)", day, table),
		fmt.Sprintf("%s MODIFY c%d BIGINT", alter, day),
		fmt.Sprintf("%s RENAME COLUMN c%d TO d%[2]d", alter, day),
		fmt.Sprintf("CREATE TABLE load%d LIKE %s", day, table),
		fmt.Sprintf("RENAME TABLE load%d TO done%[1]d", day),
		fmt.Sprintf("DROP TABLE done%d", day),
		fmt.Sprintf("DROP INDEX i%d ON %s", day, table),
		fmt.Sprintf("%s DROP COLUMN d%d", alter, day),
		fmt.Sprintf("%s MODIFY name VARCHAR(%d)", alter, 41+day/agedTables),
	}
	statements := []string{"USE sbtest"}
	for hour := range hoursPerDay {
		statements = append(statements, definitions[min(hour, len(definitions)):min(hour+1, len(definitions))]...)
		statements = append(statements, fmt.Sprintf("REPLACE INTO %s (id, account, amount) VALUES (%d, %d, %[2]d)",
			table, hour+1, day), "FLUSH BINARY LOGS")
	}
	return statements
}
