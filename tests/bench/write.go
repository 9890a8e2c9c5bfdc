package main

import (
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// writeAtOnce shares transactions, numbered from 1, out among eight sessions. It returns how many rows they changed.
func writeAtOnce(t rig.T, source *sandbox.Server, count int, transaction func(n int) []string) int {
	const sessions, errDeadlock = 8, 1213
	db, err := sql.Open("mysql", source.DSN()+"sbtest")
	check(t, err)
	defer db.Close()
	db.SetMaxIdleConns(sessions)
	var group errgroup.Group
	var taken, changed atomic.Int64
	for range sessions {
		group.Go(func() error {
			for n := int(taken.Add(1)); n <= count; {
				rows, err := transact(db, transaction(n))
				if errors.Is(err, &mysql.MySQLError{Number: errDeadlock}) {
					continue
				}
				if err != nil {
					return err
				}
				changed.Add(rows)
				n = int(taken.Add(1))
			}
			return nil
		})
	}
	check(t, group.Wait())
	return int(changed.Load())
}

func transact(db *sql.DB, statements []string) (changed int64, _ error) {
	tx, err := db.Begin()
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }() // It fails after a commit.
	for _, statement := range statements {
		result, err := tx.Exec(statement)
		if err != nil {
			return 0, err
		}
		if rows, _ := result.RowsAffected(); !strings.HasPrefix(statement, "SELECT") { // This driver always knows.
			changed += rows
		}
	}
	return changed, tx.Commit()
}
