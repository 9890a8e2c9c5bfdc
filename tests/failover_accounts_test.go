package tests

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

func loginTo(server *sandbox.Server, user string) string {
	return user + ":secret@tcp(" + server.Addr() + ")/"
}

// addLogin makes an account on one server alone, as docs/failover.md says.
func addLogin(server *sandbox.Server, user, privileges string) {
	server.Exec("SET sql_log_bin = 0", "CREATE USER "+user+"@'%' IDENTIFIED BY 'secret'", "GRANT "+privileges+" ON *.* TO "+user+"@'%'"+
		map[bool]string{true: " WITH GRANT OPTION"}[user == "applier"])
}

func TestTheRunbookWorksWithTheDocumentedAccounts(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		first, second := sandbox.Start(t, flavor, "--event-scheduler=ON"), sandbox.Start(t, flavor, "--event-scheduler=ON") // MySQL has no GTIDs here.
		fencing := cmp.Or(map[sandbox.Flavor]string{sandbox.MariaDB: "SUPER, READ_ONLY ADMIN", sandbox.MySQL57: "SUPER"}[flavor],
			"SYSTEM_VARIABLES_ADMIN, CONNECTION_ADMIN, XA_RECOVER_ADMIN, SYSTEM_USER")
		addLogin(first, "agent", "SELECT, SHOW VIEW, TRIGGER, EVENT, LOCK TABLES, PROCESS, REPLICATION CLIENT, RELOAD, "+fencing)
		addLogin(second, "applier", "ALL PRIVILEGES")
		bank := tellers.Open(t, first, second)
		first.Exec("CREATE TABLE bank.copies (id BIGINT)", "CREATE TRIGGER bank.copy AFTER INSERT ON bank.ledger FOR EACH ROW INSERT INTO bank.copies VALUES (NEW.id)",
			"CREATE EVENT bank.nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DO 1")

		p := rig.StartMirror(t).Register("main", first, nil)
		p.Standby = second
		p.Mirror.Must("source", "set", p.Name, "--apply", "sql", "--standby", loginTo(second, "applier"))
		p.Mirror.StartAgent(p.JoinToken, loginTo(first, "agent"))
		p.Wait()
		p.Mirror.Must("verify", p.Name)
		wantDrill(t, p, "no applier on the source", "rejoin")
		wantRefusal(t, p.Mirror.Run("switchover", p.Name, "--yes", "--standby", loginTo(first, "applier")), exitFailed, "no account", "sql_log_bin")
		addLogin(first, "applier", "SELECT")
		wantDrill(t, p, "a weak applier on the source", "rejoin")
		wantRefusal(t, p.Mirror.Run("switchover", p.Name, "--yes", "--standby", loginTo(first, "applier")), exitFailed, "GRANT .*INSERT")
		first.Exec("SET sql_log_bin = 0", "GRANT ALL ON *.* TO applier@'%' WITH GRANT OPTION")
		for _, c := range [][2]string{
			{"RENAME USER agent@'%' TO other@'%'", "RENAME USER other@'%' TO agent@'%'"},
			{"REVOKE PROCESS ON *.* FROM agent@'%'", "GRANT PROCESS ON *.* TO agent@'%'"},
			{"ALTER USER agent@'%' ACCOUNT LOCK", "ALTER USER agent@'%' ACCOUNT UNLOCK"},
		} {
			second.Exec("SET sql_log_bin = 0", c[0])
			wantDrill(t, p, c[0], "agent")
			second.Exec("SET sql_log_bin = 0", c[1])
		}
		first.Exec("SET sql_log_bin = 0", "RENAME USER applier@'%' TO applier@'192.0.2.%'")
		second.Exec("SET sql_log_bin = 0", "CREATE USER applier@'192.0.2.%' IDENTIFIED BY 'secret'",
			"GRANT ALL ON *.* TO applier@'192.0.2.%' WITH GRANT OPTION")
		wantDrill(t, p, "an applier that the source lets in only from elsewhere", "rejoin")
		first.Exec("SET sql_log_bin = 0", "RENAME USER applier@'192.0.2.%' TO applier@'%'")
		second.Exec("SET sql_log_bin = 0", "DROP USER applier@'192.0.2.%'")
		wantDrill(t, p, "the documented accounts")

		for round := range 2 {
			bank.Start()
			bank.Await(20)
			if r := failOver(t, p, "switchover", "--standby", loginTo(p.Source, "applier")); len(r.Notes) != 1 || !strings.Contains(r.Notes[0], "is its standby") {
				t.Fatalf("the receipt is %+v", r)
			} else if round == 0 {
				p.Mirror.StartAgent(p.JoinToken, loginTo(second, "agent"))
			}
			bank.Await(20)
			bank.Stop()
			p.Wait()
			p.Mirror.Must("verify", p.Name)
			wantDrill(t, p, "a switchover")
		}
		wantBooksRight(t, p, bank)
		for _, server := range []*sandbox.Server{first, second} {
			wantList(t, "the trigger's rows", slices.Sorted(slices.Values(slices.Concat(server.Rows("SELECT id FROM bank.copies")...))), bank.Audit(server)...)
		}
		for _, record := range p.Search("--table", "bank.*") {
			if account := record.Actor.Account; account != "" && account != "teller@%" {
				t.Fatalf("%s is put down to %s", record, account)
			}
		}
		p.Mirror.WantSound()
	})
}

func TestTheGrantThatADrillPrintsIsAllThatASwitchoverTakes(t *testing.T) {
	longFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := startPair(t, flavor)
		p.Source.Exec("CREATE DEFINER = teller@'%' EVENT bank.nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DO 1")
		p.Wait()
		writesWhenReadOnly := cmp.Or(map[sandbox.Flavor]string{sandbox.MariaDB: "READ_ONLY ADMIN", sandbox.MySQL57: "SUPER"}[flavor], "CONNECTION_ADMIN")
		for _, server := range []*sandbox.Server{p.Source, p.Standby} {
			addLogin(server, "applier", "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX, TRIGGER, "+writesWhenReadOnly)
		}
		p.Mirror.Must("source", "set", p.Name, "--apply", "sql", "--standby", loginTo(p.Standby, "applier"))
		p.Wait()
		_, remedy, _ := strings.Cut(p.Mirror.Run("drill", p.Name).Stdout, "on the standby, run: ")
		for _, server := range []*sandbox.Server{p.Source, p.Standby} {
			server.Exec("SET sql_log_bin = 0", strings.SplitN(remedy, "\n", 2)[0])
		}
		if r := failOver(t, p, "switchover", "--standby", loginTo(p.Source, "applier")); len(r.Notes) != 1 || !strings.Contains(r.Notes[0], "is its standby") {
			t.Errorf("the receipt is %+v", r)
		}
	})
}
