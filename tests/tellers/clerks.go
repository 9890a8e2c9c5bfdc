package tellers

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// Commit is one that a server has confirmed.
type Commit struct {
	ID int64
	// Address is where it was sent.
	Address          string
	Began, Confirmed time.Time
}

// Clerks write to several addresses all the time, whichever is the primary, and note each commit that is confirmed.
type Clerks struct {
	t       rig.T
	lastID  atomic.Int64
	running sync.WaitGroup
	cancels []func()

	mu      sync.Mutex
	commits []Commit
}

// NewClerks makes their table, and an account that read_only binds.
func NewClerks(t rig.T, source *sandbox.Server) *Clerks {
	source.Exec("CREATE DATABASE office", "CREATE TABLE office.entries (id BIGINT PRIMARY KEY)",
		"CREATE USER clerk@'%'", "GRANT ALL ON office.* TO clerk@'%'")
	c := &Clerks{t: t}
	t.Cleanup(c.Stop)
	return c
}

// Start has some more of them write to an address as a user, each with a pause after every attempt.
func (c *Clerks) Start(user, address string, count int, pause time.Duration) {
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr, config.Timeout = user, "tcp", address, time.Second
	config.Logger = &mysql.NopLogger{} // Broken connections are routine here.
	connector, err := mysql.NewConnector(config)
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	c.cancels = append(c.cancels, cancel)
	for range count {
		c.running.Go(func() {
			pool := sql.OpenDB(connector)
			defer pool.Close()
			for ; ctx.Err() == nil; time.Sleep(pause) {
				commit := Commit{ID: c.lastID.Add(1), Address: address, Began: time.Now()}
				_, err := pool.ExecContext(ctx, fmt.Sprintf("INSERT INTO office.entries VALUES (%d)", commit.ID))
				if err == nil {
					c.note(commit)
				}
			}
		})
	}
}

func (c *Clerks) note(commit Commit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	commit.Confirmed = time.Now()
	c.commits = append(c.commits, commit)
}

// Stop returns once none writes.
func (c *Clerks) Stop() {
	for _, cancel := range c.cancels {
		cancel()
	}
	c.running.Wait()
}

// Since returns the commits that were begun after some time, in the order in which they were confirmed.
func (c *Clerks) Since(from time.Time) []Commit {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.commits), func(commit Commit) bool { return commit.Began.Before(from) })
}

// Await returns the first commit at an address that was begun after some time.
func (c *Clerks) Await(address string, from time.Time) (first Commit) {
	c.t.Helper()
	rig.Eventually(c.t, func() error {
		for _, first = range c.Since(from) {
			if first.Address == address {
				return nil
			}
		}
		return fmt.Errorf("%s has confirmed no commit", address)
	})
	return first
}

// Lost returns the commits since some time that a server lacks.
func (c *Clerks) Lost(server *sandbox.Server, from time.Time) []Commit {
	commits, lowest := c.Since(from), c.lastID.Load()
	for _, commit := range commits {
		lowest = min(lowest, commit.ID)
	}
	has := map[string]bool{}
	for _, row := range server.Rows(fmt.Sprint("SELECT id FROM office.entries WHERE id >= ", lowest)) {
		has[row[0]] = true
	}
	return slices.DeleteFunc(commits, func(commit Commit) bool { return has[strconv.FormatInt(commit.ID, 10)] })
}

// WantNoneLost fails the test if a server lacks a commit since some time.
func (c *Clerks) WantNoneLost(server *sandbox.Server, from time.Time) {
	c.t.Helper()
	if lost := c.Lost(server, from); len(lost) > 0 {
		c.t.Fatalf("%d confirmed commits are lost; the first is %+v", len(lost), lost[0])
	}
}

// WantOneWriter fails the test if an old primary has confirmed a commit that was begun after its successor's first.
func (c *Clerks) WantOneWriter(old string, successors Commit) {
	c.t.Helper()
	for _, commit := range c.Since(successors.Confirmed) {
		if commit.Address == old {
			c.t.Fatalf("both servers confirm writes: %+v follows %+v", commit, successors)
		}
	}
}
