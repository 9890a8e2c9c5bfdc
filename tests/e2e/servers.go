package e2e

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func ResetLog(server *sandbox.Server) {
	if server.Flavor == sandbox.MySQL84 || server.Flavor.Family() == sandbox.MySQL96 {
		server.Exec("RESET BINARY LOGS AND GTIDS")
	} else {
		server.Exec("RESET MASTER")
	}
}

// BackUp copies a server's data, and returns the function that puts it back.
func BackUp(t *testing.T, server *sandbox.Server) (restore func()) {
	backup := filepath.Join(t.TempDir(), "data")
	server.Stop()
	Check(t, exec.Command("cp", "-a", server.DataDir(), backup).Run())
	server.Restart()
	return func() {
		server.Kill()
		Check(t, os.RemoveAll(server.DataDir()))
		Check(t, exec.Command("cp", "-a", backup, server.DataDir()).Run())
		server.Restart()
	}
}

func LoginTo(server *sandbox.Server, user string) string {
	return user + ":secret@tcp(" + server.Addr() + ")/"
}

// AddLogin makes an account on one server alone, as docs/accounts.md says.
func AddLogin(server *sandbox.Server, user, privileges string) {
	server.Exec("SET sql_log_bin = 0", "CREATE USER "+user+"@'%' IDENTIFIED BY 'secret'",
		"GRANT "+privileges+" ON *.* TO "+user+"@'%'"+
			map[bool]string{true: " WITH GRANT OPTION"}[user == "applier"])
}

func AwaitSession(t *testing.T, server *sandbox.Server, condition string) (id string) {
	t.Helper()
	rig.Eventually(t, func() error {
		rows := server.Rows("SELECT id FROM information_schema.processlist WHERE id <> CONNECTION_ID() AND " +
			condition)
		if len(rows) == 0 {
			return fmt.Errorf("no session has %s", condition)
		}
		id = rows[0][0]
		return nil
	})
	return id
}

func AwaitGone(t *testing.T, path string) {
	t.Helper()
	rig.Eventually(t, func() error {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is still there", path)
		}
		return nil
	})
}

// Session is one connection that stays open.
type Session struct {
	T    *testing.T
	Conn *sql.Conn
	pool *sql.DB
}

func OpenSession(t *testing.T, server *sandbox.Server, statements ...string) Session {
	t.Helper()
	pool := Connect(t, server.DSN())
	conn, err := pool.Conn(t.Context())
	Check(t, err)
	s := Session{t, conn, pool}
	t.Cleanup(s.Close)
	s.Exec(statements...)
	return s
}

func (s Session) Exec(statements ...string) {
	s.T.Helper()
	for _, statement := range statements {
		if _, err := s.Conn.ExecContext(s.T.Context(), statement); err != nil {
			s.T.Fatalf("%s: %v", statement, err)
		}
	}
}

func (s Session) Close() {
	_ = s.Conn.Close()
	_ = s.pool.Close()
}

// AwaitBlocked returns the id of the connection that is running a statement like the pattern.
func AwaitBlocked(t *testing.T, server *sandbox.Server, pattern string) (id string) {
	t.Helper()
	rig.Eventually(t, func() error {
		rows := server.Rows("SELECT id FROM information_schema.processlist WHERE info LIKE ? AND id <> CONNECTION_ID()",
			pattern)
		if len(rows) != 1 {
			return fmt.Errorf("%d connections run a statement like %s", len(rows), pattern)
		}
		id = rows[0][0]
		return nil
	})
	return id
}

// Connect logs in as some account other than root.
func Connect(t *testing.T, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

const AsStatements = "SET binlog_format = STATEMENT"

func (s Session) Play(script ...string) {
	s.T.Helper()
	for _, statement := range script {
		if doomed, ok := strings.CutPrefix(statement, "!"); !ok {
			s.Exec(statement)
		} else if _, err := s.Conn.ExecContext(s.T.Context(), doomed); err == nil {
			s.T.Fatalf("%s was meant to fail", doomed)
		}
	}
}

// PurgeLogs starts a new log file and deletes all the others.
func PurgeLogs(t *testing.T, server *sandbox.Server) {
	server.Exec("FLUSH BINARY LOGS")
	PurgeUpTo(t, server, LogFile(server.Position()))
}

// NextSecond returns a time that is after all that the server has logged so far,
// and before all that it logs from now on, even if it logs only whole seconds.
func NextSecond(t *testing.T, server *sandbox.Server) string {
	boundary := time.Now().Truncate(time.Second).Add(time.Second)
	rig.Eventually(t, func() error {
		if server.Value("SELECT UNIX_TIMESTAMP() >= ?", boundary.Unix()) != "1" {
			return fmt.Errorf("the server's clock is not at %s", boundary)
		}
		return nil
	})
	return boundary.Add(-time.Microsecond).Format(time.RFC3339Nano)
}

// PurgeUpTo insists, as a server keeps a file for as long as it or a replica has a use for it.
func PurgeUpTo(t *testing.T, server *sandbox.Server, file string) {
	t.Helper()
	rig.Eventually(t, func() error {
		server.Exec("PURGE BINARY LOGS TO '" + file + "'")
		if oldest := server.Rows("SHOW BINARY LOGS")[0][0]; oldest != file {
			return fmt.Errorf("the oldest file is %s", oldest)
		}
		return nil
	})
}

// Pipe feeds a script to the vendor's client, as root unless the options say otherwise, and returns all that it
// printed.
func Pipe(t *testing.T, server *sandbox.Server, script string, options ...string) (string, error) {
	t.Helper()
	client, err := server.Flavor.Program("mysql")
	Check(t, err)
	cmd := exec.CommandContext(t.Context(), client,
		append([]string{"--no-defaults", "--user=root", "--host=127.0.0.1", "--port=" + strconv.Itoa(server.Port())},
			options...)...)
	cmd.Stdin = strings.NewReader(script)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func MustPipe(t *testing.T, server *sandbox.Server, script string, options ...string) string {
	t.Helper()
	output, err := Pipe(t, server, script, options...)
	if err != nil {
		_, number, _ := strings.Cut(output, "rolled back: step ")
		number, _, _ = strings.Cut(number, " ")
		_, step, _ := strings.Cut(script, "-- step "+number+":")
		t.Fatalf("run the undo with %q: %v\n%.3000s\n%.3000s", options, err, output, step)
	}
	return output
}
