package failover

import (
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestOrphansTakeFiltersAndOnlyAnAdminPassesTheirMasks(t *testing.T) {
	t.Parallel()
	p, _ := e2e.StartPair(t, sandbox.MariaDB)
	e2e.CreateShop(p.Source)
	p.Source.Exec("CREATE TABLE shop.pay (id INT PRIMARY KEY, card VARCHAR(20))")
	e2e.ApplyProfile(t, p, "private", "tables: shop.pay, mask: card")
	p.Wait()
	p.Agent.Stop()
	e2e.AddItems(p.Source, "1")
	second := p.Source.Position()
	e2e.AddItems(p.Source, "2", "3")
	p.Source.Exec("INSERT INTO shop.pay VALUES (1, 'Zq41-1'), (2, 'Zq41-2')")
	e2e.FailOver(t, p, "promote", "--force")
	p.Agent.Restart()
	e2e.AwaitWarning(t, p, "4 orphaned")
	admin, eve, dba := p.Mirror.Client, e2e.AddUser(t, p.Mirror, "eve", "auditor"),
		e2e.AddUser(t, p.Mirror, "dba", "operator")
	eve.Must("user", "grant", "dba", "--for", "1h", "--reason", "INC-7")
	orphans := func(user *rig.Client, flags string) rig.Result {
		return user.Run(append([]string{"orphans", p.Name}, strings.Fields(flags)...)...)
	}
	wantListed := func(user *rig.Client, filters, want string) {
		t.Helper()
		result, got := orphans(user, "--format jsonl "+filters), ""
		for _, record := range e2e.ParseRecords(t, result.Stdout) {
			got += " " + record.Table + record.After.Get("id")
		}
		if result.Status != 0 || strings.TrimSpace(got) != want || strings.Contains(result.Stdout, "Zq41") {
			t.Errorf("%s: want %q, got %s", filters, want, result)
		}
	}
	for filters, want := range map[string]string{
		"--table shop.pay": "pay1 pay2", "--key id=02": "items2 pay2", "--text ITEM --limit 2": "items1 items2",
		"--op delete": "", "--transaction " + second: "items2", "--transaction epoch-1/" + second: "items2",
		"--until 1d": "", "--since 1d --account unknown --limit 1": "items1", "--text Zq41-2": "",
	} {
		wantListed(dba, filters, want)
	}
	e2e.WantRefusal(t, orphans(admin, "--sql --account app"), e2e.ExitFailed, "5 changes with no known account")
	e2e.WantMention(t, "all but the application's", orphans(admin, "--sql --except-account app").String(),
		"5 changes with no known account, which may be by app")

	for _, user := range []*rig.Client{eve, dba} {
		refused := orphans(user, "--sql")
		e2e.WantRefusal(t, refused, e2e.ExitFailed, "masks card",
			"an admin can do it, or leave it out with the filters")
		e2e.WantHidden(t, []string{"Zq41"}, map[string]string{"the refusal": refused.String()})
		right, wrong := orphans(user, "--sql --key card=Zq41-1"), orphans(user, "--sql --key card=none")
		e2e.WantRefusal(t, right, e2e.ExitFailed, "masks card of shop.pay")
		if right != wrong {
			t.Errorf("a right guess gives %s, and a wrong one %s", right, wrong)
		}
	}
	some := orphans(dba, "--sql --table shop.items")
	e2e.WantMention(t, "the warnings", some.Stderr, "leave out 2 of 5 orphaned changes")
	p.Source.Script(some.Stdout)
	e2e.WantItems(t, p.Source, "1", "2", "3")

	wantListed(admin, "--key card=Zq41-2", "pay2")
	e2e.WantMention(t, "the whole script", orphans(admin, "--sql").Stderr, "true values of the masked shop.pay.card")
	p.Source.Script(orphans(admin, "--sql --table shop.pay").Stdout)
	e2e.WantMention(t, "the cards", p.Source.Value("SELECT GROUP_CONCAT(card ORDER BY id) FROM shop.pay"),
		"^Zq41-1,Zq41-2$")
	record := eve.Must("audit", "search", "--op", "admin", "--limit", "0")
	e2e.WantMention(t, "the record", record, "read masked values, for a recovery of orphans: shop.pay.card",
		"looked among masked values", "SQL for the orphaned changes with table shop.items")
	e2e.WantHidden(t, []string{"Zq41"}, map[string]string{"the record": record})
}

func TestOrphansThatReachedTheArchiveHaveTheirAccounts(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p, _ := e2e.StartPair(t, sandbox.MariaDB)
	e2e.CreateShop(p.Source)
	p.Source.Exec("CREATE USER newcomer@'%'")
	p.Wait()
	p.Mirror.Must("source", "pause", p.Name)
	bad := p.Source.Position()
	p.Source.Exec("GRANT SELECT ON shop.* TO newcomer@'%'") // The log itself names who ran this.
	p.AwaitAudited()
	e2e.FailOver(t, p, "promote", "--force", "--until", bad)
	e2e.AwaitWarning(t, p, "1 orphaned")
	e2e.WantMention(t, "root's", p.Mirror.Must("orphans", p.Name, "--account", "root"), "newcomer")
	e2e.WantHidden(t, []string{"newcomer"},
		map[string]string{"app's": p.Mirror.Must("orphans", p.Name, "--account", "app")})
}
