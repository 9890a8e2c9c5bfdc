package tests

import (
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestWorkloadsAreLoadedOntoANewerReleaseAndVerified(t *testing.T) {
	if !sandbox.Long() {
		t.Skip("only in the long form")
	}
	t.Parallel()
	for _, pair := range [][2]sandbox.Flavor{
		{sandbox.MySQL57, sandbox.MySQL80}, {sandbox.MySQL80, sandbox.MySQL84}, {sandbox.MySQL84, sandbox.MySQL96},
	} {
		t.Run(string(pair[0]+" to "+pair[1]), func(t *testing.T) {
			if !pair[0].Installed() || !pair[1].Installed() {
				t.Skip("one of the servers is not installed")
			}
			t.Parallel()
			p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, pair[0]), sandbox.Borrow(t, pair[1]))
			for _, w := range workloadsFor(t, p.Source) {
				p.Source.Exec(w.Statements...)
			}
			createShop(p.Source)
			p.Source.Exec("CREATE USER app_all@localhost IDENTIFIED BY 'one'", "GRANT ALL ON *.* TO app_all@localhost WITH GRANT OPTION",
				"CREATE TABLE shop.plain (name VARCHAR(9), KEY (name)) DEFAULT CHARSET = utf8mb4",
				"CREATE PROCEDURE shop.p(a VARCHAR(9) CHARACTER SET utf8mb4) DO 2")
			createMoods(p.Source)
			p.StartAgent()
			p.Mirror.WaitWithin(p.Name, 3*rig.Patience)
			wantVerified(t, p)
			p.Standby.Exec("ALTER TABLE shop.plain DROP KEY name", "DROP PROCEDURE shop.p", "CREATE PROCEDURE shop.p(a VARCHAR(9)) DO 1",
				"REVOKE SELECT ON *.* FROM app_all@localhost")
			wantMention(t, "the repair", p.Mirror.Must("verify", p.Name, "--repair"),
				"repaired: table shop.plain", "repaired: procedure shop.p", "repaired: account app_all@localhost")
		})
	}
}

func TestALoadAcrossFlavorsStopsUntilTheAccountsAreThere(t *testing.T) {
	if !sandbox.Long() || !sandbox.MySQL84.Installed() {
		t.Skip("only in the long form, with MySQL 8.4")
	}
	t.Parallel()
	p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, sandbox.MariaDB), sandbox.Borrow(t, sandbox.MySQL84))
	createShop(p.Source)
	p.Source.Exec("CREATE USER app_a@localhost IDENTIFIED BY 'one'", "GRANT SELECT ON shop.* TO app_a@localhost", "GRANT PROCESS ON *.* TO app_a@localhost")
	p.StartAgent()
	wantStopped(t, p, "account app_a@localhost", "by hand")
	p.Standby.Exec("CREATE USER app_a@localhost IDENTIFIED BY 'two'")
	p.Mirror.Must("source", "resume", p.Name)
	p.Wait()
	wantLogin(t, p.Standby, "app_a:two", "SELECT * FROM shop.items")
	wantMention(t, "verify", p.Mirror.Must("verify", p.Name), "not compared: .*how accounts log in")
}
