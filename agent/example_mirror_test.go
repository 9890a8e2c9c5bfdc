package agent_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror"
	"github.com/afterimage-db/afterimage/tests/child"
)

// exampleMirror is a mirror with one source, and a folder with a log for it.
type exampleMirror struct {
	address, joinToken, logs, agentData string
	client                              api.Client
	stop                                func()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startMirror() *exampleMirror {
	folder, agents, web := must(os.MkdirTemp("", "example-")), must(child.ReservePort()), must(child.ReservePort())
	m := &exampleMirror{
		address: agents.Addr(), logs: must(os.MkdirTemp(folder, "logs")), agentData: filepath.Join(folder, "agent"),
	}
	must(0, os.WriteFile(filepath.Join(m.logs, "binlog.000001"),
		binlogtest.New(true).GTID().Query("CREATE TABLE t (id INT)").Insert(1).Bytes, 0o600))

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	config := mirror.Config{
		Data: filepath.Join(folder, "mirror"), Listen: agents.Addr(), HTTP: web.Addr(),
		Log: slog.New(slog.DiscardHandler),
	}
	ended := make(chan error, 1)
	go func() { ended <- mirror.Run(ctx, config) }()
	m.stop = func() {
		cancel()
		must(0, errors.Join(<-ended, os.RemoveAll(folder)))
	}
	for m.joinToken == "" {
		token, _ := os.ReadFile(filepath.Join(config.Data, "admin.token")) // Until it is there, the call fails.
		m.client = must(api.NewClient(config.HTTP, string(token), ""))
		added, _ := m.client.AddSource(ctx, api.NewSource{Name: "shop"})
		m.joinToken = must(added.JoinToken, ctx.Err())
		time.Sleep(10 * time.Millisecond)
	}
	return m
}

func (m *exampleMirror) wait() string {
	return must(m.client.Wait(context.Background(), "shop", "", time.Minute)).Archived
}
