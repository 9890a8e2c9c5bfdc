package contract

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sink"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// One server first writes the log, and is then emptied for each case.
func TestMySQLKeepsTheContractInBothModes(t *testing.T) {
	sandbox.Each(t, func(t *testing.T, flavor sandbox.Flavor) {
		t.Parallel()
		server := sandbox.Start(t, flavor)
		dsn, err := dbconn.ParseDSN(server.DSN())
		check(t, err)
		job, txns := logInserts(t, server)
		for _, mode := range []applier.Mode{applier.Replay, applier.SQL} {
			t.Run(string(mode), func(t *testing.T) {
				subject := func(t *testing.T) Subject {
					config := sink.Config{Job: job, Standby: dsn, Mode: mode, Lanes: 2}
					return emptied(server.For(t), sink.New(config), txns)
				}
				Sinks(t, subject)
				t.Run("a checkpoint that has changed under the lock", func(t *testing.T) {
					trial{t, subject(t)}.changedCheckpoint(server.For(t))
				})
				t.Run("a lane that its applier has left open", func(t *testing.T) {
					trial{t, subject(t)}.abandonedLane(server.For(t))
				})
			})
		}
	})
}

// changedCheckpoint reaches the second line of defence, which an eviction otherwise hides.
func (t trial) changedCheckpoint(server *sandbox.Server) {
	conn := t.open()
	t.check(t.applyUpTo(conn, 1))
	server.Exec("UPDATE afterimage.checkpoint SET revision = 0, position = '" + t.after(0).Short() + "'")
	if err := t.applyUpTo(conn, Inserts); !errors.Is(err, applier.ErrFenced) {
		t.Fatalf("got %v, want ErrFenced", err)
	}
	err := conn.Confirm(t.Context())
	if setBack, ok := errors.AsType[*applier.SetBackError](err); !ok || setBack.To != t.after(0) {
		t.Fatalf("got %v, want a SetBackError", err)
	}
	t.want(0, 1)
}

// abandonedLane is what the death of a mirror's host leaves behind: a connection with a row that it will never commit.
func (t trial) abandonedLane(server *sandbox.Server) {
	t.open().Close()
	lane, err := server.DB().Conn(t.Context())
	t.check(err)
	defer lane.Close()
	for _, statement := range []string{
		"DO GET_LOCK(" + change.LaneLock("CONNECTION_ID()") + ", 0)", "START TRANSACTION", insert(1),
	} {
		_, err := lane.ExecContext(t.Context(), statement)
		t.check(err)
	}
	conn, err := t.lock()
	t.check(err)
	if _, err := lane.ExecContext(t.Context(), "COMMIT"); err == nil {
		t.Fatal("the lane has committed after its successor took the lock")
	}
	t.check(conn.Resume(t.Context()))
	t.check(t.applyUpTo(conn, 1))
	t.want(1, 1)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func insert(id int) string { return fmt.Sprintf("INSERT INTO shop.t VALUES (%d)", id) }

func emptied(server *sandbox.Server, s applier.Sink, txns []stream.Transaction) Subject {
	server.Exec("DROP DATABASE IF EXISTS afterimage", "DELETE FROM shop.t")
	return Subject{
		Sink: s, Transactions: txns,
		Insert: func(id int) { server.Exec(insert(id)) },
		Delete: func(id int) { server.Exec(fmt.Sprint("DELETE FROM shop.t WHERE id = ", id)) },
		IDs: func() (ids []int) {
			for _, row := range server.Rows("SELECT id FROM shop.t ORDER BY id") {
				id, _ := strconv.Atoi(row[0]) // The column is an INT.
				ids = append(ids, id)
			}
			return ids
		},
	}
}

// logInserts has the server write the transactions, and puts its log in an archive in memory.
func logInserts(t *testing.T, server *sandbox.Server) (applier.Job, []stream.Transaction) {
	server.Exec("CREATE DATABASE shop", "CREATE TABLE shop.t (id INT PRIMARY KEY)", "FLUSH BINARY LOGS")
	for id := range Inserts {
		server.Exec("SET binlog_format = ROW", insert(id+1))
	}
	end, err := stream.ParsePosition(server.Position())
	check(t, err)
	end.Epoch = 1
	server.Exec("FLUSH BINARY LOGS")
	folder := filepath.Dir(server.Value("SELECT @@log_bin_basename"))
	data, err := os.ReadFile(filepath.Join(folder, end.FileName()))
	check(t, err)

	files, log := vfs.NewMem(), slog.New(slog.DiscardHandler)
	a, err := archive.Open(files, "/archive", binlog.LogFormat{})
	check(t, err)
	q, err := queue.Open(files, "/queue", a, log)
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(q.Close(), a.Close())) })
	check(t, a.Apply(archive.Command{Begin: &archive.Begin{Start: end.At(4)}}))
	check(t, a.Apply(archive.Command{
		Block: &archive.Block{At: end.At(0), Data: data[:end.Offset], ReadAt: time.Now()},
	}))
	check(t, a.Sync())
	check(t, q.CatchUp(t.Context()))
	txns, err := q.Transactions(stream.Position{}, Inserts+1)
	if err != nil || len(txns) != Inserts {
		t.Fatalf("the log has %d transactions (%v), want %d", len(txns), err, Inserts)
	}
	return applier.Job{Source: "shop", SourceID: "1", Archive: a, Queue: q, Log: log}, txns
}
