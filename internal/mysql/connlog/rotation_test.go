package connlog

import (
	"context"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestRotatingTheAuditLogDisturbsNoClient(t *testing.T) {
	if !sandbox.Long() {
		t.Skip("it takes thousands of logins")
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dsn, err := dbconn.ParseDSN(sandbox.Start(t, sandbox.MariaDB).DSN())
	check(err)
	conn, err := dsn.Connect(t.Context())
	check(err)
	defer conn.Close()
	state, err := Read(t.Context(), conn)
	check(err)
	runner := &Runner{Connect: dsn.Connect, Keep: func(map[string]string) error { return nil }}
	_, err = runner.Tend(t.Context(), state)
	check(err)

	clients, ctx := errgroup.WithContext(t.Context())
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for range 8 {
		clients.Go(func() error {
			for ctx.Err() == nil {
				client, err := dsn.Connect(t.Context())
				if err != nil {
					return err
				}
				client.Close()
			}
			return nil
		})
	}
	for rotations := 0; rotations < 1500 && ctx.Err() == nil; rotations++ {
		before, err := os.Open(runner.File()) // That keeps its inode from being used again.
		check(err)
		check(runner.Rotate(t.Context()))
		was, err := before.Stat()
		check(err)
		if is, err := os.Stat(runner.File()); err != nil || os.SameFile(was, is) {
			t.Fatalf("the server has begun no new file (%v)", err)
		}
		check(before.Close())
	}
	stop()
	check(clients.Wait())
	_, err = runner.Stop(t.Context())
	check(err)
}
