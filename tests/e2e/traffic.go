package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// CreateStock makes shop.stock, with the ids from 1 to count.
func CreateStock(server *sandbox.Server, count int) {
	statements := []string{
		"CREATE TABLE shop.stock (id INT PRIMARY KEY, n INT NOT NULL, label CHAR(20), KEY (n))",
		"INSERT INTO shop.stock VALUES (1, 0, 'first')",
	}
	for have := 1; have < count; have *= 2 {
		statements = append(statements, fmt.Sprintf("INSERT INTO shop.stock SELECT id + %d, 0, "+
			"HEX(id * 2654435761) FROM shop.stock WHERE id <= %d", have, count-have))
	}
	server.Exec(statements...)
}

// Traffic writes to a source until it is stopped.
type Traffic struct {
	T       *testing.T
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	steps   atomic.Int64
}

// StartTraffic writes to shop.stock, to a table without a key and to one of MyISAM's. Each
// write is one that a copy would get wrong by missing it, or by applying it twice.
func StartTraffic(t *testing.T, source *sandbox.Server, stock int) *Traffic {
	source.Exec("CREATE TABLE shop.moves (id INT)", "CREATE TABLE shop.loose (id INT) ENGINE = MyISAM")
	tr := &Traffic{T: t}
	tr.ctx, tr.cancel = context.WithCancelCause(t.Context())
	t.Cleanup(tr.running.Wait)
	for range 2 {
		tr.repeat(5*time.Millisecond, func(int) error {
			id := 1 + rand.IntN(stock)
			return Transact(source.DB(), fmt.Sprint("UPDATE shop.stock SET n = n + 1 WHERE id = ", id),
				fmt.Sprintf("INSERT INTO shop.moves VALUES (%d)", id))
		})
	}
	tr.repeat(250*time.Millisecond, func(n int) error {
		return source.Instance.Exec(fmt.Sprintf("INSERT INTO shop.loose VALUES (%d)", n))
	})
	tr.Await(20)
	return tr
}

// WithDDL adds the kinds that a transaction's snapshot does not hide.
func (tr *Traffic) WithDDL(source *sandbox.Server) *Traffic {
	source.Exec("CREATE TABLE shop.a (id INT PRIMARY KEY)", "CREATE TABLE shop.b LIKE shop.a",
		"INSERT INTO shop.a VALUES (0)")
	// A snapshot needs one gap between two of them. A machine that is too slow to find any gets longer gaps.
	const brisk, slower = 50, 10
	n := -1
	tr.repeat(300*time.Millisecond, func(tick int) error {
		if tick > brisk && tick%slower != 0 {
			return nil
		}
		n++
		return source.Instance.Exec([]string{
			"RENAME TABLE shop.a TO shop.c, shop.b TO shop.a, shop.c TO shop.b",
			"ALTER TABLE shop.a ADD extra INT DEFAULT 7",
			fmt.Sprintf("INSERT INTO shop.a (id) VALUES (%d)", n), "ALTER TABLE shop.a DROP extra",
			"CREATE TABLE shop.brief (id INT)", "DROP TABLE shop.brief",
		}[n%6])
	})
	return tr
}

func (tr *Traffic) repeat(pace time.Duration, step func(n int) error) {
	tr.running.Go(func() {
		for n, ticks := 0, time.Tick(pace); tr.ctx.Err() == nil; n++ {
			if err := step(n); err != nil {
				tr.cancel(err)
			}
			tr.steps.Add(1)
			<-ticks
		}
	})
}

func (tr *Traffic) Await(steps int64) {
	goal := tr.steps.Load() + steps
	rig.Eventually(tr.T, func() error {
		Check(tr.T, context.Cause(tr.ctx))
		if tr.steps.Load() < goal {
			return fmt.Errorf("the source has had %d writes, and not %d", tr.steps.Load(), goal)
		}
		return nil
	})
}

func (tr *Traffic) Stop() {
	tr.T.Helper()
	Check(tr.T, context.Cause(tr.ctx))
	tr.cancel(nil)
	tr.running.Wait()
}
