package web

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/web/console"
	"github.com/afterimage-db/afterimage/tests/browser"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// slip matches a flag that the console has a field for, a wrong plural and a wrong article.
var slip = regexp.MustCompile(`--(since|until|table|key|source|standby|target|sync|repair|force|retain|skip)\S*|` +
	`afterimage (status|source|verify|snapshot|user|promote)|(^|[^\d,.:])1 (change|row|table|difference)s|an monitor`)

func TestEveryPageFitsEveryScreen(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p := e2e.StreamShop(t, sandbox.MariaDB)
	m, long := p.Mirror, strings.Repeat("long_name_", 6)
	var columns []string
	for i := range 25 {
		columns = append(columns, fmt.Sprintf("column_%d VARCHAR(99) DEFAULT '%s'", i, long))
	}
	p.Source.Exec("USE shop", "CREATE TABLE "+long+" (id INT PRIMARY KEY, "+strings.Join(columns, ", ")+")",
		"INSERT INTO "+long+" (id) VALUES (1), (2)", "UPDATE "+long+" SET column_24 = 'new' WHERE id = 1")
	for i := range 40 {
		p.Source.Exec(fmt.Sprintf("CREATE TABLE shop.t%d (id INT)", i))
	}
	m.Must("standby", "add", p.Name, "far-away", "--dsn", sandbox.Borrow(t, sandbox.MariaDB).DSN())
	p.Wait()
	e2e.AddUser(t, m, long, "operator")
	m.Must("user", "grant", long, "--for", "1h", "--reason", long)
	m.Must("window", "open", long, "--table", "shop.*")
	e2e.ApplyProfile(t, p, long, "tables: shop."+long+", alert: 'http://"+rig.FreeAddr(t)+"/"+long+"'")
	p.Standby.Exec("SET sql_log_bin = 0", "INSERT INTO shop."+long+" (id) VALUES (3)")
	m.Run("verify", p.Name, "--target", "default")
	m.Run("drill", p.Name, "--target", "default")
	position := p.Source.Position()
	p.Source.Exec("INSERT INTO shop." + long + " (id) VALUES (3)")
	p.AwaitState(rig.Stopped)
	e2e.AwaitWarning(t, p, "alerts are waiting")
	m.AddSource(long)

	b := browser.Start(t)
	look := func() {
		t.Helper()
		for _, width := range browser.Widths {
			b.Resize(width, 800)
			if misfits := b.Misfits(); misfits != "" {
				t.Errorf("%s at %d px: %s", b.Value("location"), width, misfits)
			}
		}
		b.Value("document.querySelector('.script')?.remove()") // That is for the command line too.
		if found := slip.FindString(b.Value("document.body.innerText")); found != "" {
			t.Errorf("%s says %q", b.Value("location"), found)
		}
	}
	b.Open(m.URL)
	look()
	b.Open(strings.TrimSpace(m.Must("console")))
	fill := strings.NewReplacer("{$}", "", "{source}", p.Name, "{number}", "1", "{user}", long)
	downloads := regexp.MustCompile(`(\.sql|/export|/evidence|/rows|}/changes)$`)
	query := "?source=main&table=shop." + long
	more := map[string]string{"/trail/row": "&key=id%3D1", "/trail/changes": "&transaction=" + position}
	for _, route := range console.Routes() {
		if path, isPage := strings.CutPrefix(route.Pattern, "GET "); isPage && !downloads.MatchString(path) {
			b.Open(m.URL + fill.Replace(path) + query + more[path])
			look()
		}
	}
	for path, button := range map[string]string{"/windows": "Close it", "/mirror": "Check all servers"} {
		b.Open(m.URL + path)
		b.Follow(button)
		look()
	}
	b.Follow("Profiles")
	b.Await("#backfills", "are waiting for http://127.0.0.1")
}

func TestTheTrailKeepsItsReadersPlace(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p := e2e.OpenStaff(t, sandbox.MariaDB, true).Pipeline
	e2e.CreateShop(p.Source)
	p.Source.Exec("CREATE USER dba@'%'", "GRANT ALL ON shop.* TO dba@'%'")
	statements := []string{"INSERT INTO shop.items VALUES (1, 'n0')"}
	for i := range 900 {
		statements = append(statements, fmt.Sprintf("UPDATE shop.items SET name = 'n%d'", i+1))
	}
	workAs(t, p, "dba", statements...)
	b := browser.Start(t)
	b.Open(strings.TrimSpace(p.Mirror.Must("console")))
	b.Open(p.Mirror.URL + "/trail?account=dba&table=shop.items&op=update&text=n700&since=2020-01-01&until=2100-01-01")
	search := b.Value("location")
	for _, link := range []string{"Link to this", "Undo this change", "Row history"} {
		b.Click(".entry:last-of-type summary")
		b.Follow(link)
		if link == "Row history" {
			b.Await("#here ins", "^n700$")
			b.Follow("Older")
			b.Await(".pages", "Changes 402 to 601")
		}
		b.Follow("Back to the trail")
		e2e.WantList(t, "the way back from "+link, []string{b.Value("location")}, search)
	}
	b.Follow("Report")
	b.Await("#report", `shop.items\s+dba@%\s+2\s+2`)
}

func TestASearchByAccountWarnsOnlyIfSomeChangeHasNone(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p := e2e.OpenStaff(t, sandbox.MariaDB, true).Pipeline
	e2e.CreateShop(p.Source)
	p.Source.Exec("CREATE USER dba@'%'", "GRANT ALL ON shop.* TO dba@'%'")
	workAs(t, p, "dba", "INSERT INTO shop.items VALUES (1, 'named')")
	page := e2e.ConsoleOf(t, p.Mirror.Client).Send("GET", "/trail?account=dba&op=insert&table=shop.items", "").Body
	e2e.WantMention(t, "the page", page, "named", "<b>1 change</b>")
	e2e.WantHidden(t, []string{"may be incomplete"}, map[string]string{"the page": page})
}
