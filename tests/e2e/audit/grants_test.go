package audit

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// These are grants as people type them. Each has accounts of its own.
var (
	typedGrants = []string{
		"SET sql_mode = 'ANSI_QUOTES'", `GRANT SELECT ON "shop".* TO a1`,
		`GRANT SELECT ("name") ON shop."items" TO "a2"`,
		"SET sql_mode = 'NO_BACKSLASH_ESCAPES'", `CREATE USER 'dom\', 'zz'`, `GRANT SELECT ON shop.* TO 'dom\', 'zz'`,
		"SET sql_mode = DEFAULT", "GRANT SELECT /*!50000 , DELETE */ ON shop . * TO a3",
		"GRANT SELECT ON items TO a4", "GRANT SELECT ON * TO a5", "GRANT REPLICATION CLIENT ON *.* TO a6",
		"GRANT PROXY ON a1 TO a7 WITH GRANT OPTION", "GRANT PROXY ON a1 TO a8", "REVOKE PROXY ON a1 FROM a8",
		"CREATE USER 'eh'@'', b@LocalHost", "GRANT SELECT ON shop.* TO 'eh'@'', b@LOCALHOST",
		"GRANT ALL ON shop.items TO a9", "GRANT SELECT (name) ON shop.items TO a9",
		"CREATE ROLE r1, r2", "GRANT r1 TO r2, a10", "REVOKE ALL PRIVILEGES, GRANT OPTION FROM a10",
		"GRANT GRANT OPTION ON shop.* TO a11", "GRANT SELECT ON shop.items TO CURRENT_USER()",
	}
	typedOnMariaDB = []string{
		"SET STATEMENT max_statement_time = 100 FOR GRANT SUPER ON *.* TO b1",
		"GRANT REPLICATION CLIENT ON *.* TO b2", "REVOKE BINLOG MONITOR ON *.* FROM b2",
		"GRANT REPLICATION REPLICA, REPLICA MONITOR, READ ONLY ADMIN, REPLICATION SLAVE ADMIN ON *.* TO b3",
		"GRANT SELECT ON shop.* TO b4, fresh IDENTIFIED BY 'Zq41' WITH MAX_QUERIES_PER_HOUR 5 GRANT OPTION",
		"CREATE ROLE b5", "GRANT DELETE ON shop.* TO 'b5'@'%'", "GRANT INSERT ON shop.* TO b5",
		"CREATE ROLE r3 WITH ADMIN b6", "GRANT r1 TO b7 WITH ADMIN OPTION", "REVOKE ADMIN OPTION FOR r1 FROM b7",
		"GRANT SELECT ON shop.* TO PUBLIC", "CREATE USER `public`@'%'", "GRANT DROP ON shop.* TO `public`@'%'",
	}
	typedOnMySQL = []string{
		"CREATE ROLE r3@localhost", "GRANT r3@localhost TO b1", "CREATE USER fresh DEFAULT ROLE r1, r2",
		"GRANT SELECT ON shop.* TO b2", "REVOKE ALL PRIVILEGES, GRANT OPTION FROM b2, ghost IGNORE UNKNOWN USER",
		"ALTER USER b3 COMMENT 'do not ACCOUNT LOCK'",
	}
)

func TestGrantsAreReadAsTheServerReadsThem(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		own, ofRelease := typedOnMariaDB, "mariadb.sys"
		if flavor == sandbox.MySQL57 {
			t.Skip("it has no roles")
		} else if strings.HasPrefix(string(flavor), "mysql") {
			own, ofRelease = typedOnMySQL, "mysql.session"
		}
		p := rig.StartMirror(t).Attach("main", sandbox.Start(t, flavor), nil)
		e2e.CreateShop(p.Source)
		for i := 1; i <= 11; i++ {
			p.Source.Exec(fmt.Sprintf("CREATE USER a%d, b%[1]d", i))
		}
		snapshot := func() {
			p.Wait()
			p.Mirror.Must("snapshot", "create", p.Name)
		}
		grants := func() (map[string]engine.Holder, string) {
			p.Wait()
			server, holders := makePack(t, p.Mirror.Client).grants(t).Servers[0], map[string]engine.Holder{}
			for _, h := range server.Accounts {
				holders[h.Account] = h
			}
			return holders, strings.Join(server.Doubts, "\n")
		}
		snapshot()
		p.Source.Exec(slices.Concat([]string{"USE shop"}, typedGrants, own)...)
		folded, doubts := grants()
		snapshot()
		read, _ := grants()
		for name, want := range read {
			if !reflect.DeepEqual(folded[name], want) {
				t.Errorf("the log leads to\n%+v\nand the server has\n%+v", folded[name], want)
			}
		}
		if len(folded) != len(read) || doubts != "" || read["b3@%"].Locked {
			t.Errorf("%d accounts for %d, with the doubts %q, and %+v", len(folded), len(read), doubts, read["b3@%"])
		}

		p.Source.Exec("ALTER USER '" + ofRelease + "'@localhost ACCOUNT UNLOCK")
		if folded, _ = grants(); len(folded[ofRelease+"@localhost"].Unsettled) == 0 {
			t.Errorf("the pack passes over %s, which has been unlocked", ofRelease)
		}
		wanted := []string{ofRelease + "@localhost .*unlocked", "no rule keeps direct writes"}
		if ofRelease == "mysql.session" {
			p.Source.Exec("SET GLOBAL mandatory_roles = 'r2'")
			wanted = append(wanted, "mandatory_roles named: r2")
		}
		snapshot()
		e2e.DeleteProfile(p, "everything")
		_, doubts = grants()
		e2e.WantMention(t, "the doubts", doubts, wanted...)
	})
}

func TestGrantsAfterAFailoverLackTheOrphansAndAreInDoubt(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p, _ := e2e.StartPair(t, sandbox.MariaDB)
	p.Mirror.Must("snapshot", "create", p.Name)
	p.Source.Exec("CREATE USER newcomer")
	p.Wait()
	p.Mirror.Must("source", "pause", p.Name)
	bad := p.Source.Position()
	p.Source.Exec("GRANT FILE ON *.* TO newcomer")
	p.AwaitAudited()
	e2e.FailOver(t, p, "promote", "--force", "--until", bad)
	p.StartAgent()
	p.Source.Exec("GRANT PROCESS ON *.* TO newcomer")
	p.AwaitAudited()
	server := makePack(t, p.Mirror.Client).grants(t).Servers[0]
	i := slices.IndexFunc(server.Accounts, func(h engine.Holder) bool { return h.Account == "newcomer@%" })
	if i < 0 {
		t.Fatalf("the pack has %+v", server)
	}
	e2e.WantList(t, "newcomer's grants", server.Accounts[i].Grants, "PROCESS ON *.*")
	e2e.WantMention(t, "the doubts", strings.Join(server.Doubts, "\n"), "another server became the source")
}
