package replicas

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// readLog runs the vendor's mysqlbinlog against the mirror.
func (s served) readLog(t *testing.T, args ...string) (string, error) {
	program, err := s.Source.Flavor.Program("mysqlbinlog")
	e2e.Check(t, err)
	host, port, _ := net.SplitHostPort(s.login.Address)
	certificate := e2e.TempFile(t, "%s", s.Mirror.Must("replication", "certificate"))
	secure := []string{"--ssl-mode=VERIFY_CA", "--ssl-ca=" + certificate}
	if s.Source.Flavor.IsMariaDB() {
		secure = []string{"--ssl"}
	}
	args = append(append([]string{"--no-defaults", "--read-from-remote-server", "--host=" + host, "--port=" + port,
		"--user=" + s.login.User, "--password=" + s.login.Password}, secure...), args...)
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	return string(output), err
}

func (s served) connect(t *testing.T, password, options string) *sql.DB {
	db, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/?%s", s.login.User, password, s.login.Address, options))
	e2e.Check(t, err)
	t.Cleanup(func() { e2e.Check(t, db.Close()) })
	return db
}

const secure = "tls=skip-verify"

func TestTheVendorsReaderGetsTheSourcesBytes(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s := serve(t, sandbox.Borrow(t, flavor), nil)
		first := e2e.LogFile(s.start)
		e2e.AddItems(s.Source, "1")
		s.Source.Exec("FLUSH BINARY LOGS")
		e2e.AddItems(s.Source, "2")
		s.Wait()
		output, err := s.readLog(t, "--to-last-log", "--verbose", first)
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		e2e.WantMention(t, "the log", output, "'item 1'", "'item 2'")
		folder := t.TempDir()
		if output, err := s.readLog(t, "--raw", "--result-file="+folder+"/", first); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		if !bytes.Equal(e2e.ReadFile(t, folder, first), e2e.ReadFile(t, s.Source.DataDir(), first)) {
			t.Errorf("the copy of %s is not the source's", first)
		}
		output, _ = s.readLog(t, "--start-position=5", first)
		e2e.WantMention(t, "a start within an event", output, "no event begins at")
		output, _ = s.readLog(t, "other.000001")
		e2e.WantMention(t, "a strange file", output, "has no file other.000001")
	})
}

// The statements are those in the source of Debezium's connectors.
func TestAConnectorLearnsOfTheLogAndTheServer(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		s := serve(t, startServer(t, flavor), nil)
		s.Wait()
		db := s.connect(t, s.login.Password, secure)
		file, offset, _ := strings.Cut(s.Source.Position(), ":")
		answers := map[string]string{
			"SHOW GLOBAL VARIABLES LIKE 'binlog_format'":    "binlog_format ROW",
			"SHOW GLOBAL VARIABLES LIKE 'binlog_row_image'": "binlog_row_image FULL",
			"SHOW BINARY LOGS":             file + " " + offset,
			"SHOW MASTER STATUS":           file + " " + offset,
			"SHOW GRANTS FOR CURRENT_USER": "REPLICATION SLAVE",
			"SHOW VARIABLES WHERE Variable_name IN ('character_set_server','collation_server')": s.Source.Value(
				"SELECT @@collation_server"),
			"/* a driver */SELECT @@session.auto_increment_increment AS i, @@system_time_zone AS z": "1 " +
				s.Source.Value("SELECT @@system_time_zone"),
		}
		if flavor.IsMariaDB() {
			answers["SHOW GLOBAL VARIABLES LIKE 'GTID_BINLOG_POS'"] = s.Source.Value("SELECT @@gtid_binlog_pos")
		} else {
			id := s.Source.Value("SELECT @@server_uuid")
			answers["SHOW GLOBAL VARIABLES LIKE 'GTID_MODE'"] = "gtid_mode ON"
			answers["SHOW BINARY LOG STATUS"] = s.Source.Value("SELECT @@global.gtid_executed")
			answers["SELECT @@global.gtid_purged, 1"] = "^ 1"
			answers[fmt.Sprintf("SELECT GTID_SUBTRACT('%s:1-9', '%[1]s:1-4')", id)] = id + ":5-9"
		}
		for query, want := range answers {
			e2e.WantMention(t, query, answerTo(t, db, query), want)
		}
	})
}

func answerTo(t *testing.T, db *sql.DB, query string) string {
	rows, err := db.Query(query)
	if err != nil {
		return err.Error()
	}
	defer rows.Close()
	columns, err := rows.Columns()
	e2e.Check(t, err)
	var values []string
	for rows.Next() {
		row, targets := make([]string, len(columns)), make([]any, len(columns))
		for i := range row {
			targets[i] = &row[i]
		}
		e2e.Check(t, rows.Scan(targets...))
		values = append(values, row...)
	}
	e2e.Check(t, rows.Err())
	return strings.Join(values, " ")
}

func TestAReplicasLoginReadsTheLogAndNothingElse(t *testing.T) {
	t.Parallel()
	s := serve(t, sandbox.Borrow(t, sandbox.MariaDB), nil)
	m, password := s.Mirror, s.login.Password
	if len(password) > 32 {
		t.Errorf("CHANGE MASTER takes no password of %d characters", len(password))
	}
	operator := e2e.AddUser(t, m, "olga", "operator")
	e2e.WantRefusal(t, operator.Run("user", "add", "r", "--role", "replica", "--source", "main"), e2e.ExitFailed,
		"ask an admin")
	e2e.WantRefusal(t, operator.Run("user", "token", s.login.User), e2e.ExitFailed, "ask an admin")
	e2e.WantRefusal(t, m.Run("user", "add", "r", "--role", "replica"), e2e.ExitUsage, "--source")
	e2e.WantRefusal(t, m.Run("user", "set", s.login.User, "--role", "admin"), e2e.ExitFailed, "cannot be changed")
	e2e.WantRefusal(t, m.Run("user", "set", "olga", "--role", "replica"), e2e.ExitFailed, "no user can become one")
	e2e.WantReply(t, "the API", e2e.CallAPI(t, rig.NewClient(t, m.URL, password), "GET", "/status", ""),
		http.StatusUnauthorized)
	console := e2e.ConsoleOf(t, m.Client)
	e2e.WantReply(t, "a login from the console", console.Post("/admin/users",
		url.Values{"name": {"r2"}, "role": {"replica"}, "source": {"main"}}), http.StatusOK, "BEGIN CERTIFICATE")
	e2e.WantReply(t, "its page", console.Send("GET", "/admin/users/r2", ""), http.StatusOK, "binary log of main")

	e2e.WantMention(t, "a login without TLS", answerTo(t, s.connect(t, password, ""), "SELECT 1"), "only over TLS")
	db := s.connect(t, password, secure)
	e2e.WantMention(t, "a table", answerTo(t, db, "SELECT * FROM shop.items"), "has no tables")
	wantEnded := func(db *sql.DB, command ...string) {
		t.Helper()
		conn, err := db.Conn(t.Context())
		e2e.Check(t, err)
		defer conn.Close()
		m.Must(append(command, "--yes")...)
		rig.Eventually(t, func() error {
			if conn.PingContext(t.Context()) == nil {
				return fmt.Errorf("after %q the connection is open", command)
			}
			return nil
		})
		e2e.WantMention(t, "a new connection", answerTo(t, db, "SELECT 1"), "Access denied")
	}
	wantEnded(db, "user", "remove", s.login.User)

	s.login = e2e.AddReplicaLogin(m, s.Name, s.login.Address)
	second := strings.TrimSpace(m.Must("user", "token", s.login.User))
	wantEnded(s.connect(t, second, secure), "source", "remove", s.Name)
	wrong := s.connect(t, "wrong", secure)
	for range 5 {
		answerTo(t, wrong, "SELECT 1")
	}
	e2e.WantMention(t, "one more wrong password", answerTo(t, wrong, "SELECT 1"), "too many wrong passwords")
	e2e.WantMention(t, "the access record", m.Must("audit", "search", "--op", "admin", "--format", "jsonl"),
		"without TLS", "to sign in, as a replica")
}

func TestReplicasAreShownACertificateOfOnesOwn(t *testing.T) {
	t.Parallel()
	certificate, key := e2e.LoopbackCertificate(t)
	address := rig.FreeAddr(t)
	m := rig.StartMirror(t, "--replication", address, "--replication-cert", certificate, "--replication-key", key)
	m.AddSource("main")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(e2e.ReadFile(t, "", certificate))
	e2e.Check(t, mysql.RegisterTLSConfig("own", &tls.Config{RootCAs: roots}))
	s := served{login: e2e.AddReplicaLogin(m, "main", address)}
	e2e.WantMention(t, "the answer", answerTo(t, s.connect(t, s.login.Password, "tls=own"), "SELECT 1"), "^1$")
	e2e.WantGiveUp(t, rig.LaunchMirror(t, rig.TempDir(t), "--replication", rig.FreeAddr(t), "--replication-cert",
		certificate).Process, "--replication-key")
}
