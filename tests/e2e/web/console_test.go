package web

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/afterimage-db/afterimage/tests/browser"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func awaitDownload(t *testing.T, b *browser.Browser, name string) (content []byte) {
	t.Helper()
	rig.Eventually(t, func() (err error) {
		content, err = os.ReadFile(filepath.Join(b.Downloads, name))
		if err == nil && len(content) == 0 {
			err = fmt.Errorf("%s is empty", name)
		}
		return err
	})
	return content
}

// workAs runs statements as an account, and returns once the trail has them.
func workAs(t *testing.T, p *rig.Pipeline, user string, statements ...string) {
	t.Helper()
	db := e2e.Connect(t, user+"@tcp("+p.Source.Addr()+")/")
	db.SetMaxOpenConns(1)
	for _, statement := range statements {
		_, err := db.ExecContext(t.Context(), statement)
		e2e.Check(t, err)
	}
	p.Wait()
}

func TestAnAuditorsDayInTheBrowser(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := e2e.OpenStaff(t, flavor, true).Pipeline
		p.Mirror.Must("profile", "delete", "everything", "--yes")
		e2e.AddUser(t, p.Mirror, "eve", "auditor", "--password", password)
		e2e.CreateShop(p.Source)
		p.Source.Exec("CREATE USER dba@'%'", "GRANT ALL ON shop.* TO dba@'%'", "CREATE TABLE shop.other (id INT)",
			"INSERT INTO shop.other VALUES (1)")
		e2e.AddItems(p.Source, "1", "2")
		if !flavor.IsMariaDB() {
			p.Source.Exec("SET GLOBAL binlog_rows_query_log_events = ON")
		}
		workAs(t, p, "dba", "UPDATE shop.items SET name = 'free' WHERE id = 2", "ALTER TABLE shop.items ADD price INT")

		b := browser.Start(t)
		b.Open(p.Mirror.URL + "/trail?account=dba")
		b.SignIn("eve", "not the password")
		b.Await("[role=alert]", "password is wrong")
		b.SignIn("eve", password)
		b.Await("main", "No change matches", "rules in force: none")

		b.Follow("add a rule with a past date")
		b.Click(`[name=table][value="shop.items"]`)
		b.Fill("profile", "finance")
		b.Fill("since", "soon")
		b.Follow("Put the rule in force")
		b.Await("[role=alert]", "Since: .*soon")
		b.Fill("since", "2020-01-01")
		b.Follow("Put the rule in force")
		b.Await("main", "The rule is in force", "reaches back only to", "Owned by eve", "shop.items")
		b.Follow("What it keeps")
		b.Follow("Follow live")
		b.Await(".entry", "ALTER TABLE", "dba@%.*update.*shop.items", "insert.*insert")
		workAs(t, p, "dba", "INSERT INTO shop.items VALUES (3, 'live', 0)")
		b.Await(".entry", "'live'")
		b.Follow("Following live")

		b.Do(chromedp.KeyEvent("/"))
		e2e.WantList(t, "the focus", []string{b.Value("document.activeElement.name")}, "table")
		b.Fill("table", "shop.items\t\tdba")
		b.Leave(chromedp.KeyEvent("\r"))
		e2e.WantList(t, "the address", []string{b.Value("location.search")},
			"?account=dba&profile=finance&table=shop.items")
		b.Leave(chromedp.Click(chromedp.CSS(".histogram svg a[href]")))
		b.Await(".histogram", "Zoom out")
		b.Follow("Zoom out")
		b.Await(".entry", "ALTER TABLE", "free")
		b.Open(p.Mirror.URL + "/trail?account=dba&op=update")
		b.Do(chromedp.KeyEvent("j\r"))
		b.Await(".entry[open] .sql", "SET name = 'free'")
		b.Await(".entry[open] :is(.changed, del, ins)", `^name\nitem 2\nfree$`)
		b.Await(".coverage", "the log is continuous", `1 of 1 change \(100%\)`)
		b.Click("#export")
		b.Do(chromedp.Click(browser.Labelled("changes.csv")))
		e2e.WantMention(t, "the export", string(awaitDownload(t, b, "changes.csv")), "dba@%.*item 2.*free")
		b.Follow("Row history")
		b.Await(".timeline", "insert.*item 2.*update.*free")
		b.Open(p.Mirror.URL + "/trail?account=dba&op=update")
		b.Follow("Undo preview")
		b.Await(".script", "SET `name` = _utf8mb4'item 2'")
		b.Do(chromedp.Click(browser.Labelled("Download undo.sql")))
		p.Source.Script(string(awaitDownload(t, b, "undo.sql")))
		e2e.WantList(t, "the name", []string{p.Source.Value("SELECT name FROM shop.items WHERE id = 2")}, "item 2")

		b.Follow("Schema")
		b.Follow("items")
		b.Await(".timeline > li:first-child :is(ins, del)", `^\+ price int[^\n]*$`)
		b.Follow("Profiles")
		b.Do(chromedp.Click(browser.Labelled("Remove")))
		b.Follow("Remove the rule")
		b.Await("main", "There is no profile")
		b.Follow("Sign out")
		b.Open(p.Mirror.URL + "/trail")
		b.Await("main", "Password")
		e2e.WantMention(t, "the record", p.Mirror.Must("audit", "search", "--op", "admin", "--account", "eve"),
			"signed in", "searched for changes with operation update; account dba", "exported, as csv",
			"profile finance was created", "read the SQL that reverses")
	})
}

func TestFromAnEmptyMirrorToAFailoverInTheBrowser(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		m, source, standby := rig.StartMirror(t), sandbox.Start(t, flavor), sandbox.Start(t, flavor)
		e2e.CreateShop(source)
		e2e.AddItems(source, "1")
		b := browser.Start(t)
		b.Open(strings.TrimSpace(m.Must("console")))
		b.Follow("Add a source")
		b.Fill("source-name", "main")
		b.Fill("standby", standby.DSN())
		b.Click("[name=scheduled]") // The first verification and drill are to be run by hand.
		b.Follow("Add the source")
		words := strings.Fields(strings.NewReplacer("\\\n", "", "'agent:PASSWORD@tcp(127.0.0.1:3306)/'", source.DSN(),
			"agent-data-main", rig.TempDir(t)).
			Replace(b.Value("document.getElementById('secret').textContent")))
		b.Follow("Watch it connect")
		b.Await("main", "waiting for agent")
		rig.Start(t, rig.Command{Env: words[:1], Args: words[2:]})
		b.Await("main", "streaming", "agent at 127.0.0.1", `Can be restored\s+20`)

		b.Follow("Administration")
		b.Fill("name", "dba")
		b.Do(chromedp.SendKeys(chromedp.CSS("[name=role]"), "o"))
		b.Fill("password", password)
		b.Follow("Add the user")
		b.Follow("Sign out")
		b.SignIn("dba", password)
		b.Await(".bar nav", `^Overview\s+Schema\s+Recovery\s+Grants\s+Mirror$`)
		b.Follow("Recovery")
		b.Follow("Run a drill")
		b.Await("#drills", `NOT READY\s+verification`)
		b.Follow("Verify")
		b.Await("main", "has ended: 0 differences in 1 row\\b")
		b.Follow("Run a drill")
		b.Await("#drills", `\tREADY`)
		b.Open(m.URL + "/recovery/main/drills/1")
		b.Await("main", "never been verified", "Remedy: use Verify")
		b.Do(chromedp.Click(browser.Labelled("Export as HTML")))
		e2e.WantMention(t, "the export", string(awaitDownload(t, b, "drill-main-1.html")), "NOT READY")

		b.Open(m.URL + "/recovery/main/failover")
		b.Fill("confirm", "mian")
		b.Leave(chromedp.Submit(chromedp.CSS("form.fields"))) // Past the button, which is disabled.
		b.Await("[role=alert]", "type main to confirm")
		e2e.AddItems(source, "2")
		b.Fill("standby", source.DSN())
		b.Fill("confirm", "main")
		b.Follow("Fail over")
		b.Await("main", "switchover\tdba", "lost: nothing", "is its standby")
		e2e.AddItems(standby, "3")
		e2e.WantItems(t, standby, "1", "2", "3")
	})
}

func TestMarkupStaysTextInTheBrowser(t *testing.T) {
	t.Parallel()
	const account, table, column, value = "<b id=x>", "<img id=x src=y>", `"><i id=x>`,
		`</td></pre><script id=x>document.title='x'</script>`
	p := e2e.OpenStaff(t, sandbox.MariaDB, true).Pipeline
	p.Source.Exec("CREATE DATABASE `<u id=x>`", "CREATE USER '"+account+"'@'%'", "GRANT ALL ON *.* TO '"+account+
		"'@'%'")
	workAs(t, p, account, "CREATE TABLE `<u id=x>`.`"+table+"` (`"+column+
		"` VARCHAR(99) PRIMARY KEY, e ENUM('<s id=x>'))",
		"INSERT INTO `<u id=x>`.`"+table+"` VALUES ('"+strings.ReplaceAll(value, "'", "''")+"', 1) /* <hr id=x> */")
	b := browser.Start(t)
	want := func(texts ...string) {
		t.Helper()
		b.Value("document.querySelectorAll('.entry').forEach(e => e.open = true)")
		shown := b.Value("document.body.innerText + [...document.querySelectorAll('input')].map(e => e.value)")
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				t.Errorf("%s does not show %s:\n%s", b.Value("location"), text, shown)
			}
		}
		if element := b.Value("document.getElementById('x')"); element != "null" {
			t.Errorf("%s has the element %s", b.Value("location"), element)
		}
	}
	b.Open(strings.TrimSpace(p.Mirror.Must("console")))
	b.Follow("Trail")
	want(account, table, column, value, "<hr id=x>")
	b.Follow("Row history")
	want(account, table, column, value)
	b.Follow("Search the trail for it")
	want(value)
	b.Follow("Undo preview")
	want(table, column)
	b.Follow("Schema")
	want(table, column, "<s id=x>")
	b.Follow("Add a rule for it")
	want(table)
	b.Fill("profile", "p")
	b.Fill("accounts", account)
	b.Follow("Put the rule in force")
	want(table, account)
	b.Open(p.Mirror.URL + `/trail?since="><b id=x>`)
	want("<b id=x>")
}
