package apply

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/compare"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/fold"
	"github.com/afterimage-db/afterimage/tests/generate"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// limitedDSN makes an account like a managed server's: it can neither replay nor set restricted variables.
func limitedDSN(t *testing.T, standby *sandbox.Server) string {
	withheld := "SUPER, BINLOG_ADMIN, REPLICATION_APPLIER, SESSION_VARIABLES_ADMIN, SYSTEM_VARIABLES_ADMIN"
	switch standby.Flavor.Family() {
	case sandbox.MariaDB:
		withheld = "SUPER, BINLOG ADMIN, BINLOG REPLAY"
	case sandbox.MySQL57:
		withheld = "SUPER"
	}
	standby.Exec("CREATE USER limited@localhost", "GRANT ALL ON *.* TO limited@localhost WITH GRANT OPTION",
		"REVOKE "+withheld+" ON *.* FROM limited@localhost", "SET GLOBAL log_bin_trust_function_creators = ON")
	t.Cleanup(func() { // So that the server can be lent again.
		_ = standby.Instance.Exec("DROP USER limited@localhost", "SET GLOBAL log_bin_trust_function_creators = OFF")
	})
	return "limited@tcp(" + standby.Addr() + ")/"
}

// attachWith is Mirror.Attach with flags for `source add`.
func attachWith(t *testing.T, source, standby *sandbox.Server, flags ...string) *rig.Pipeline {
	p := rig.StartMirror(t).Register("main", source, nil)
	p.Standby = standby
	p.Mirror.Must(append([]string{"source", "set", p.Name}, flags...)...)
	p.StartAgent("--from", source.Position())
	p.AwaitState(rig.Streaming)
	return p
}

func startLimited(t *testing.T, flavor sandbox.Flavor) *rig.Pipeline {
	standby := sandbox.Borrow(t, flavor)
	return attachWith(t, sandbox.Borrow(t, flavor), standby, "--standby", limitedDSN(t, standby))
}

func startSQL(t *testing.T, flavor sandbox.Flavor) *rig.Pipeline {
	standby := sandbox.Borrow(t, flavor)
	return attachWith(t, sandbox.Borrow(t, flavor), standby, "--standby", standby.DSN(), "--apply", "sql")
}

func wantMode(t *testing.T, mirror *rig.Mirror, want string) {
	t.Helper()
	var status struct{ Sources []struct{ Apply string } }
	err := json.Unmarshal([]byte(mirror.Must("status", "--json")), &status)
	if err != nil || status.Sources[0].Apply != want {
		t.Errorf("the status is %+v (%v), want the mode %s", status, err, want)
	}
}

var triggerGuard = regexp.MustCompile(`(?s)^BEGIN IF @afterimage_rows [^\n]* THEN\n(.*)\n; END IF; END$`)

// convergeGuarded is Converge, except that a trigger's body may be under the applier's guard.
func convergeGuarded(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	p.Wait()
	report, err := compare.Servers(t.Context(), p.Source.DB(), p.Standby.DB(), compare.Options{})
	report.Differences = slices.DeleteFunc(report.Differences, func(difference string) bool {
		return strings.HasPrefix(difference, "information_schema.triggers ") &&
			strings.Contains(difference, ": action_statement is ")
	})
	if err != nil || !report.Same() || report.Rows == 0 {
		t.Fatalf("the source (A) and the standby (B) differ (%v):\n%s", err, report)
	}
	const query = "SELECT action_statement FROM information_schema.triggers ORDER BY trigger_schema, trigger_name"
	bodies := slices.Concat(p.Standby.Rows(query)...)
	for i, body := range bodies {
		bodies[i] = triggerGuard.ReplaceAllString(body, "$1")
	}
	e2e.WantList(t, "the triggers' bodies", bodies, slices.Concat(p.Source.Rows(query)...)...)
}

// runWorkloads plays those that are chosen, and reports the first at which the standby stops.
func runWorkloads(t *testing.T, p *rig.Pipeline, chosen func(name string) bool) (databases []string) {
	for _, w := range e2e.WorkloadsFor(t, p.Source) {
		if chosen(w.Name) {
			p.Source.Exec(w.Statements...)
			if result := p.Mirror.Run("wait", p.Name); result.Status != 0 {
				t.Fatalf("%s: %s", w.Name, result)
			}
			databases = append(databases, w.Database())
		}
	}
	return databases
}

// beyondSQLApply are the workloads at which SQL apply stops under a limited account.
var beyondSQLApply = map[sandbox.Flavor][]string{
	// SQL cannot write a row's history.
	sandbox.MariaDB: {"mariadb_versioning"},
	// Only SUPER may name another account as the definer of a view, routine or trigger.
	sandbox.MySQL57: {"accounts", "routines", "triggers_row", "triggers_statement"},
}

func TestSQLApplyOfWorkloadsUnderALimitedAccount(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := startLimited(t, flavor)
		runWorkloads(t, p, func(name string) bool { return !slices.Contains(beyondSQLApply[flavor.Family()], name) })
		convergeGuarded(t, p)
		e2e.WantVerified(t, p)
		wantMode(t, p.Mirror, "sql")
	})
}

func TestSQLApplyOfAGeneratedWorkload(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		operations := 300
		if sandbox.Long() {
			operations = 2000
		}
		p := startSQL(t, flavor)
		session := fold.Open(t, p.Source, generate.Database)
		session.Pipeline = p
		if _, err := generate.Run(session, flavor, e2e.GeneratorSeed(t), operations); err != nil {
			t.Fatal(err)
		}
		session.Close()
		convergeGuarded(t, p)
	})
}

func TestSQLApplyFromMariaDBToMySQL(t *testing.T) {
	t.Parallel()
	chosen, _ := sandbox.Chosen()
	if !slices.Contains(chosen, sandbox.MariaDB) || !slices.Contains(chosen, sandbox.MySQL84) {
		t.Skip("needs both MariaDB and MySQL 8.4")
	}
	source, standby := sandbox.Borrow(t, sandbox.MariaDB), sandbox.Borrow(t, sandbox.MySQL84)
	p := attachWith(t, source, standby, "--standby", standby.DSN())
	shared := []string{
		"binary_enum_set", "charsets", "foreign_keys", "geometry", "keyless", "keys", "numbers", "row_images",
		"savepoints",
		"statement_context", "temporal", "temporary_tables", "triggers_row", "triggers_statement", "xa",
	}
	databases := runWorkloads(t, p, func(name string) bool { return slices.Contains(shared, name) })
	e2e.CreateShop(source)
	source.Exec("SET binlog_format = MIXED",
		"CREATE TABLE shop.mixed (id INT AUTO_INCREMENT PRIMARY KEY, at DATETIME, tag CHAR(36))",
		"INSERT INTO shop.mixed (at, tag) VALUES (NOW(), 'Ünï'), ('2020-01-01 00:00:00.9', '')",
		"INSERT INTO shop.mixed (tag) VALUES (UUID())", "UPDATE shop.mixed SET tag = 'same' WHERE tag = 'uni '")
	p.Wait()
	report, err := compare.Servers(t.Context(), source.DB(), standby.DB(),
		compare.Options{Schemas: append(databases, "shop"), DataOnly: true})
	// The flavors print a double with different numbers of digits, so these are fetched as bits.
	report.Differences = slices.DeleteFunc(report.Differences, func(d string) bool {
		return strings.HasPrefix(d, "table `w_numbers`.`floats`: ")
	})
	const floats = "SELECT * FROM w_numbers.floats WHERE ? ORDER BY n, d, f"
	e2e.WantList(t, "floats", slices.Concat(standby.Rows(floats, true)...),
		slices.Concat(source.Rows(floats, true)...)...)
	if err != nil || !report.Same() || report.Rows == 0 {
		t.Errorf("MariaDB (A) and MySQL (B) differ (%v):\n%s", err, report)
	}
	wantMode(t, p.Mirror, "sql")

	source.Exec("CREATE TABLE shop.documents (j JSON)", `INSERT INTO shop.documents VALUES ('{"b":1,"a":[2]}'), ('3')`,
		"DELETE FROM shop.documents WHERE j = '3'",
		"CREATE TABLE shop.parts (item INT REFERENCES shop.items (id) ON DELETE CASCADE)")
	e2e.WantStopped(t, p, "REFERENCES", "FOREIGN KEY")
	e2e.WantList(t, "documents", slices.Concat(standby.Rows("SELECT j FROM shop.documents")...), `{"a": [2], "b": 1}`)
}

func TestSourceAddSaysWhichModeItPicks(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		standby, mirror := sandbox.Borrow(t, flavor), rig.StartMirror(t)
		limited := limitedDSN(t, standby)
		before := standby.Position()
		for name, c := range map[string]struct{ dsn, want string }{
			"full":    {standby.DSN(), "by replay.*accepts BINLOG"},
			"limited": {limited, "by sql.*refuses BINLOG"},
			"down":    {"root@tcp(" + rig.FreeAddr(t) + ")/", "cannot be asked"},
		} {
			result := mirror.Run("source", "add", name, "--standby", c.dsn)
			if result.Status != 0 || len(strings.Fields(result.Stdout)) != 1 {
				t.Errorf("%s: want the token alone, got %s", name, result)
			}
			e2e.WantMention(t, name, result.Stderr, c.want)
		}
		if after := standby.Position(); after != before {
			t.Errorf("probing moved the standby's log from %s to %s", before, after)
		}
		for flag, value := range map[string]string{"--apply": "fast", "--delay": "soon", "--include": "orders"} {
			e2e.WantRefusal(t, mirror.Run("source", "set", "full", flag, value), e2e.ExitUsage, flag, value)
		}

		p := attachWith(t, sandbox.Borrow(t, flavor), standby, "--standby", limited, "--apply", "replay")
		e2e.CreateShop(p.Source)
		e2e.AddItems(p.Source, "1")
		e2e.WantStopped(t, p, "refuses BINLOG", "--apply sql")
		p.Mirror.Must("source", "set", p.Name, "--apply", "sql")
		p.Converge()
	})
}
