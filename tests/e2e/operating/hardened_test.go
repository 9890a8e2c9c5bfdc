package operating

import (
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// limitApplications sets on a server all the limits that a session may lift for itself. Those that would hinder the
// test's own sessions come through init_connect, from which root is exempt, and the others are global.
func limitApplications(server *sandbox.Server) {
	limits := "max_join_size = 1, sql_select_limit = 1, sql_safe_updates = 1, autocommit = 0, wait_timeout = 1, " +
		"completion_type = 2, sql_auto_is_null = 1, sql_quote_show_create = 0, " +
		"time_zone = ''+05:00'', sql_mode = ''ANSI,TRADITIONAL'', "
	if server.Flavor.IsMariaDB() {
		limits += "max_error_count = 0, max_statement_time = 0.5, idle_transaction_timeout = 1"
	} else {
		limits += "max_execution_time = 500"
	}
	server.Exec("SET GLOBAL init_connect = 'SET " + limits + "; SET SESSION TRANSACTION READ ONLY'")
}

// ordinary is what a provider grants. It has no SUPER, no SET GLOBAL, no BINLOG and no sql_log_bin.
const ordinary = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, RELOAD, PROCESS, REFERENCES, INDEX, ALTER, " +
	"SHOW DATABASES, CREATE TEMPORARY TABLES, LOCK TABLES, EXECUTE, REPLICATION SLAVE, REPLICATION CLIENT, " +
	"CREATE VIEW, SHOW VIEW, CREATE ROUTINE, ALTER ROUTINE, CREATE USER, EVENT, TRIGGER"

func TestOrdinaryAccountsWorkUnderAnApplicationsLimits(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, standby := sandbox.Start(t, flavor), sandbox.Start(t, flavor)
		for _, server := range []*sandbox.Server{source, standby} {
			e2e.AddLogin(server, "agent", ordinary)
			e2e.AddLogin(server, "applier", ordinary)
			limitApplications(server)
		}
		e2e.CreateShop(source)
		e2e.AddItems(source, "1", "2")
		m := rig.StartMirror(t)
		p := m.Register("main", source, nil)
		p.Standby = standby
		m.Must("source", "set", p.Name, "--standby", e2e.LoginTo(standby, "applier"))
		p.Agent = m.StartAgent(p.JoinToken, e2e.LoginTo(source, "agent"), "--capture", "protocol")
		p.Wait()
		e2e.AddItems(source, "3")
		source.Exec("SET binlog_format = STATEMENT", "CREATE TABLE shop.pairs (n INT)",
			"INSERT INTO shop.pairs SELECT 1 FROM shop.items a, shop.items b", "UPDATE shop.pairs SET n = n + 1")
		p.Converge()
		e2e.WantItemsAudited(t, p, "3")
		e2e.WantVerified(t, p)
		doctor := rig.Command{Args: []string{"doctor", "--dsn", e2e.LoginTo(source, "agent"), "--capture", "protocol",
			"--standby", e2e.LoginTo(standby, "applier"), "--from", "now"}}
		if result := rig.Run(t, doctor); result.Status != 0 {
			t.Errorf("doctor: %s", result)
		}
		source.Exec("SET sql_log_bin = 0", "ALTER USER agent WITH MAX_USER_CONNECTIONS 12 MAX_QUERIES_PER_HOUR 99999")
		e2e.WantFault(t, rig.Run(t, doctor), "only 12 connections", "MAX_QUERIES_PER_HOUR 99999")
	})
}

func TestGlobalLimitsStopNeitherStandbyNorSwitchover(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		const own = "SET max_join_size = 1000000, sql_big_selects = 1, sql_select_limit = 1000, sql_safe_updates = 0"
		source, standby := sandbox.Start(t, flavor), sandbox.Start(t, flavor)
		e2e.CreateShop(source)
		e2e.AddItems(source, "1", "2")
		for _, server := range []*sandbox.Server{source, standby} {
			server.Exec("SET GLOBAL max_join_size = 1, GLOBAL sql_select_limit = 1, GLOBAL sql_safe_updates = 1")
		}
		p := rig.StartMirror(t).Register("main", source, standby)
		p.StartAgent()
		p.Wait()
		source.Exec(own, "CREATE TABLE shop.pairs (n INT)", "SET binlog_format = ROW",
			"INSERT INTO shop.pairs VALUES (0)",
			"SET binlog_format = STATEMENT", "INSERT INTO shop.pairs SELECT 1 FROM shop.items a, shop.items b")
		p.Wait()
		e2e.WantVerified(t, p)
		e2e.WantDrill(t, p, "limits for applications")
		e2e.FailOver(t, p, "switchover", "--standby", source.DSN())
	})
}

func TestSecureTimestampStopsOnlyWhatReadsTheClock(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	source, standby := sandbox.Start(t, sandbox.MariaDB), sandbox.Start(t, sandbox.MariaDB, "--secure-timestamp=YES")
	doctor := func(dsn string) rig.Result {
		return rig.Run(t, rig.Command{Args: []string{"doctor", "--dsn", source.DSN(), "--standby", dsn}})
	}
	e2e.WantFault(t, doctor(standby.DSN()), "secure_timestamp is YES", "secure_timestamp = SUPER")
	p := rig.StartMirror(t).Register("main", source, standby)
	p.StartAgent()
	p.Wait()
	source.Exec("CREATE DATABASE d", "USE d",
		"CREATE TABLE stamped (id INT PRIMARY KEY, at DATETIME(6) DEFAULT NOW(6))",
		"CREATE TABLE plain (word TEXT)", "CREATE TABLE watched (id INT)", "CREATE VIEW ids AS SELECT id FROM stamped",
		"CREATE FUNCTION today () RETURNS DATE NO SQL RETURN CURDATE()",
		"CREATE TRIGGER copy AFTER INSERT ON watched FOR EACH ROW INSERT INTO stamped (id) VALUES (NEW.id)",
		"SET timestamp = 1000000000, binlog_format = ROW", "INSERT INTO stamped (id) VALUES (1)",
		"SET binlog_format = STATEMENT", "INSERT INTO plain SELECT CONCAT('now()', id) FROM stamped")
	source.Exec("USE d", "SET timestamp = 1000000000, binlog_format = ROW", "CREATE TABLE times (t TIME)",
		"CREATE TABLE touched (id INT PRIMARY KEY, at TIMESTAMP(6) DEFAULT NOW(6) ON UPDATE NOW(6), v INT)",
		"CREATE TRIGGER noted AFTER UPDATE ON touched FOR EACH ROW INSERT INTO plain VALUES ('touched')",
		"INSERT INTO touched (id) VALUES (1), (2)", "UPDATE touched SET v = 1 WHERE id = 1",
		"CREATE TABLE copied (at TIMESTAMP DEFAULT NOW() ON UPDATE NOW()) SELECT id FROM touched")
	p.Wait()
	for _, query := range []string{"SELECT * FROM d.touched", "SELECT * FROM d.copied", "SELECT * FROM d.plain"} {
		e2e.WantList(t, query, slices.Concat(standby.Rows(query)...), slices.Concat(source.Rows(query)...)...)
	}
	source.Exec("CREATE TABLE d.versions (id INT) WITH SYSTEM VERSIONING", "SET binlog_format = ROW",
		"INSERT INTO d.versions VALUES (1)")
	e2e.WantStopped(t, p, "secure_timestamp", `d\.versions`)
	p.Mirror.Must("source", "skip", p.Name, "--reason", "tested", "--yes")
	p.Wait()
	source.Exec("USE d", "CREATE TABLE shifts (t TIME, d DATETIME, n INT)", "SET binlog_format = STATEMENT",
		"CREATE FUNCTION dated (x DATE) RETURNS TEXT NO SQL RETURN x",
		"INSERT INTO shifts (t, d) VALUES ('10:00', '2020-01-01')", "UPDATE shifts SET n = 1 WHERE t = '10:00'",
		"INSERT INTO times VALUES (TIME'11:00:00')", "INSERT INTO plain SELECT t FROM times",
		"ALTER TABLE shifts ADD e DATE DEFAULT NULL, ADD u TIME")
	p.Wait()
	for _, statement := range []string{
		"INSERT INTO plain VALUES (@@timestamp)", "INSERT INTO plain VALUES (@@SESSION.`timestamp`)",
		"INSERT INTO shifts (d) SELECT * FROM times", "UPDATE shifts SET d = t",
		"INSERT INTO shifts (d) VALUES (TIME'10:00:00')", "INSERT INTO plain SELECT CAST(t AS DATE) FROM times",
		"INSERT INTO plain SELECT TIMESTAMP(t) FROM times", "INSERT INTO plain SELECT dated(t) FROM times",
		"INSERT INTO plain SELECT DATEDIFF(t, '2020-01-01') FROM times",
		"INSERT INTO shifts (d) VALUES (SEC_TO_TIME(5))", "ALTER TABLE shifts ADD f DATE DEFAULT (t)",
		"ALTER TABLE times MODIFY t DATETIME", "INSERT INTO plain VALUES (NOW())", "INSERT INTO plain VALUES (today())",
		"INSERT INTO stamped (id) VALUES (2)",
		"INSERT INTO watched VALUES (3)", "INSERT INTO ids VALUES (4)",
		"ALTER TABLE plain ADD at DATETIME DEFAULT NOW()",
	} {
		source.Exec("USE d", "SET timestamp = 1000000000, binlog_format = STATEMENT", statement)
		e2e.WantStopped(t, p, "secure_timestamp", regexp.QuoteMeta(statement))
		if !strings.HasPrefix(statement, "ALTER TABLE plain") {
			p.Mirror.Must("source", "skip", p.Name, "--reason", "tested", "--yes")
			p.Wait()
		}
	}
	for _, level := range []string{"SUPER", "REPLICATION"} {
		standby.Restart("--secure-timestamp=" + level)
		if level == "SUPER" {
			e2e.AddLogin(standby, "applier", ordinary)
			p.Mirror.Must("source", "retry", p.Name)
		}
		e2e.WantFault(t, doctor(e2e.LoginTo(standby, "applier")), "secure_timestamp is "+level, "GRANT BINLOG REPLAY")
		source.Exec("SET timestamp = 1000000000, binlog_format = STATEMENT",
			"REPLACE INTO d.stamped (id) VALUES (10)")
		p.Wait()
		const stored = "SELECT at FROM d.stamped WHERE id = 10"
		got, want := standby.Value(stored), source.Value(stored)
		if got != want {
			t.Errorf("under %s the standby has stored %s, want %s", level, got, want)
		}
	}
}

// refuseLocks forwards to a server, and has it answer some statements with 1045, as a provider's patch does.
func refuseLocks(t *testing.T, server *sandbox.Server, refused *atomic.Int64) (addr string) {
	const comQuery, headerSize = 3, 4
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	e2e.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	locks := regexp.MustCompile(`^\x03(FLUSH TABLES WITH READ LOCK|LOCK INSTANCE|BACKUP STAGE)`)
	forward := func(from, to net.Conn) error {
		for {
			header := make([]byte, headerSize)
			if _, err := io.ReadFull(from, header); err != nil {
				return err
			}
			body := make([]byte, binary.LittleEndian.Uint32(header)&0xffffff)
			if _, err := io.ReadFull(from, body); err != nil {
				return err
			}
			if locks.Match(body) {
				refused.Add(1)
				body = append([]byte{comQuery}, "SIGNAL SQLSTATE '28000' SET MYSQL_ERRNO = 1045"...)
				binary.LittleEndian.PutUint32(header, uint32(len(body)))
			}
			if _, err := to.Write(append(header, body...)); err != nil {
				return err
			}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			upstream, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Addr())
			if err != nil {
				_ = client.Close()
				continue
			}
			// Either direction ends when its side hangs up, and passes that on.
			go func() { _, _ = forward(client, upstream), upstream.Close() }()
			go func() {
				_, _ = io.Copy(client, upstream)
				_ = client.Close()
			}()
		}
	}()
	return listener.Addr().String()
}

func TestSnapshotDoesWithoutLocksThatAreRefusedDespiteTheGrant(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Borrow(t, flavor)
		e2e.CreateShop(source)
		e2e.AddItems(source, "1", "2")
		var refused atomic.Int64
		p := rig.StartMirror(t).Register("main", source, sandbox.Borrow(t, flavor))
		p.Agent = p.Mirror.StartAgent(p.JoinToken, "root@tcp("+refuseLocks(t, source, &refused)+")/?ssl-mode=DISABLED")
		p.Converge()
		e2e.WantVerified(t, p)
		if refused.Load() == 0 {
			t.Error("no lock has been asked for")
		}
	})
}

// Releases differ in which of a session's settings take a privilege.
func TestAccountWithoutPrivilegesCanOpenASession(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		server := sandbox.Borrow(t, flavor)
		server.Exec("CREATE USER app_nobody IDENTIFIED BY 'secret'")
		dsn, err := dbconn.ParseDSN(e2e.LoginTo(server, "app_nobody"))
		e2e.Check(t, err)
		conn, err := dsn.Connect(t.Context())
		e2e.Check(t, err)
		conn.Close()
	})
}

func TestAccountsThatTheSourceIgnoresHinderNoSnapshot(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Start(t, flavor)
		e2e.CreateShop(source)
		source.Exec("CREATE USER app@'web1.example'", "GRANT SELECT ON shop.* TO app@'web1.example'")
		source.Restart("--skip-name-resolve")
		p := rig.StartMirror(t).Register("main", source, sandbox.Start(t, flavor, "--skip-name-resolve"))
		p.StartAgent()
		p.Wait()
		e2e.WantVerified(t, p)
	})
}
