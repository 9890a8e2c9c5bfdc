package audit

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// eachTrailFile visits the files of the source's trail.
func eachTrailFile(t *testing.T, p *rig.Pipeline, visit func(path string, content []byte)) {
	t.Helper()
	e2e.Check(t, filepath.WalkDir(e2e.Stored(t, p, "trail")[0], func(path string, _ fs.DirEntry, err error) error {
		if content, readErr := os.ReadFile(path); readErr == nil { // The store deletes files as it goes.
			visit(path, content)
		}
		return err
	}))
}

func TestTheUnionOfAllRulesDecidesWhatIsKept(t *testing.T) {
	p := e2e.AuditShop(t)
	p.Source.Exec("CREATE TABLE shop.orders (id INT PRIMARY KEY)", "CREATE TABLE shop.notes (id INT PRIMARY KEY)")
	round := func(id string) {
		e2e.AddItems(p.Source, id)
		p.Source.Exec("INSERT INTO shop.orders VALUES ("+id+")", "INSERT INTO shop.notes VALUES ("+id+")",
			"DELETE FROM shop.orders")
		p.Wait()
	}
	round("1")
	e2e.WantMention(t, "the list", p.Mirror.Must("profile", "list"), "everything.*keep 30d")
	e2e.ApplyProfile(t, p, "stock", "tables: shop.items, keep: 90d")
	e2e.WantMention(t, "the advice", e2e.ApplyProfile(t, p, "sales",
		"tables: [shop.orders, shop.odrers], ops: delete, since: 2001-01-01", "source: other"),
		`shop\.odrers matches no table`, "reaches back only to", "no source other")
	e2e.WantRefusal(t, p.Mirror.Run("profile", "delete", "everything"), e2e.ExitUsage, "--yes")
	e2e.DeleteProfile(p, "everything")
	round("2")
	e2e.WantRecords(t, "the trail", p.Search(), "delete shop.orders {id=1}", "insert shop.items {id=2 name=item 2}",
		"delete shop.orders {id=2}")
	e2e.WantRecords(t, "one profile", p.Search("--profile", "stock"), "insert shop.items {id=2 name=item 2}")

	// An edit keeps what both versions match, and reaches back no further by itself.
	e2e.ApplyProfile(t, p, "stock", "tables: [shop.items, shop.notes], keep: 1y")
	e2e.DeleteProfile(p, "sales")
	round("3")
	e2e.WantRecords(t, "the trail", p.Search(), "insert shop.items {id=2 name=item 2}",
		"insert shop.items {id=3 name=item 3}", "insert shop.notes {id=3}")

	shown := p.Mirror.Must("profile", "show", "stock")
	e2e.WantMention(t, "applying what show printed", p.Mirror.Must("profile", "apply", e2e.TempFile(t, "%s", shown)),
		"unchanged")
	e2e.WantRefusal(t, p.Mirror.Run("audit", "search", "--profile", "sales"), e2e.ExitFailed, "no profile")
	e2e.DeleteProfile(p, "stock")
	p.Mirror.Must("source", "pause", p.Name)
	e2e.WantMention(t, "the admin records", p.Mirror.Must("audit", "search", "--op", "admin"),
		"source was added", "profile stock was created", "profile stock was changed.*shop.notes",
		"profile everything was deleted", "paused true")
	p.Mirror.WantSound()
}

func TestABackfillResumesAndUsesTheDefinitionsOfItsTime(t *testing.T) {
	p := e2e.AuditShop(t)
	e2e.DeleteProfile(p, "everything")
	const count = 3000
	e2e.AddItems(p.Source, "-3")
	p.Wait()
	since := time.Now().UTC().Format(time.RFC3339Nano)
	p.Source.Exec("SET TIMESTAMP = UNIX_TIMESTAMP('2020-01-01')", "INSERT INTO shop.items VALUES (0, 'backdated')")
	p.Source.Script(fmt.Sprintf("SET GLOBAL innodb_flush_log_at_trx_commit = 0; "+
		"USE shop;\nDELIMITER //\nBEGIN NOT ATOMIC FOR i IN 0..%d DO "+
		"INSERT INTO items SELECT 20 * i + seq, 'old' FROM seq_1_to_20; END FOR; "+
		"END//\nSET GLOBAL innodb_flush_log_at_trx_commit = 1//", count-1))
	p.Source.Exec("ALTER TABLE shop.items CHANGE name title VARCHAR(20)", "INSERT INTO shop.items VALUES (-1, 'new')")
	p.Wait()
	e2e.WantRecords(t, "the trail with no rule", p.Search())

	e2e.ApplyProfile(t, p, "late", "tables: shop.items, ops: insert, since: "+since)
	p.Mirror.Kill()
	p.Mirror.Restart()
	e2e.AddItems(p.Source, "-2")
	e2e.ApplyProfile(t, p, "twin", "tables: 'shop.*', ops: insert, since: "+since)
	p.Wait()
	records := p.Search()
	if len(records) != 20*count+3 {
		t.Fatalf("the trail has %d records, want %d", len(records), 20*count+3)
	}
	e2e.WantRecords(t, "both ends", slices.Concat(records[:2], records[20*count+1:]),
		"insert shop.items {id=0 name=backdated}",
		"insert shop.items {id=1 name=old}", "insert shop.items {id=-1 title=new}",
		"insert shop.items {id=-2 title=item -2}")
	e2e.WantRecords(t, "a lookup", p.Search("--key", "id=31234"), "insert shop.items {id=31234 name=old}")
	p.Mirror.WantSound()

	size := func() (total int) {
		eachTrailFile(t, p, func(_ string, content []byte) { total += len(content) })
		return total
	}
	full := size()
	e2e.DeleteProfile(p, "late")
	e2e.DeleteProfile(p, "twin")
	p.Wait()
	e2e.WantRecords(t, "the purged trail", p.Search())
	rig.Eventually(t, func() error {
		if now := size(); now > full/10 {
			return fmt.Errorf("the trail takes %d bytes, and took %d", now, full)
		}
		return nil
	})
}

func TestRecordsExpireByWhenTheyWereRead(t *testing.T) {
	p := e2e.AuditShop(t)
	p.Source.Exec("SET TIMESTAMP = UNIX_TIMESTAMP('2001-02-03')", "INSERT INTO shop.items VALUES (1, 'backdated')")
	e2e.AddItems(p.Source, "2")
	p.Wait()
	e2e.WantItemsAudited(t, p, "1", "2")
	e2e.WantMention(t, "a false time", p.Mirror.Must("audit", "search", "--key", "id=1", "--format", "jsonl"),
		`"time":"2001-`, `"skewed":true`)
	e2e.WantRecords(t, "by logged time", p.Search("--op", "insert", "--until", "1h"),
		"insert shop.items {id=1 name=backdated}")
	if got := p.Search("--op", "insert", "--since", "1h", "--by-read-time"); len(got) != 2 {
		t.Errorf("by read time: %v", got)
	}

	e2e.ApplyProfile(t, p, "everything", "keep: 1s", "ops: delete")
	p.Source.Exec("DELETE FROM shop.items WHERE id = 1")
	e2e.AddItems(p.Source, "3")
	p.Wait()
	rig.Eventually(t, func() error {
		if got := p.Search(); len(got) != 1 || got[0].Op != "delete" {
			return fmt.Errorf("the trail has %v", got)
		}
		return nil
	})
	p.Mirror.WantSound()
	e2e.ApplyProfile(t, p, "everything", "since: 2000-01-01")
	p.Wait()
	e2e.WantItemsAudited(t, p, "1", "2", "3")
}

func TestMasksHideColumnsEverywhere(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		write := func(id string) {
			p.Source.Exec(statementText(p.Source), "INSERT INTO shop.people VALUES ("+id+
				", 'Ann', 'Zx9-old', 77112233) /* Zx9 */",
				"UPDATE shop.people SET card = 'Zx9-\\'new' WHERE id = "+id, "DELETE FROM shop.log",
				"SET binlog_format = STATEMENT, @v = 'Zx9-var'",
				"UPDATE shop.people SET card = @v, pay = 77112244 WHERE id = "+id)
			p.Wait()
		}
		p.Source.Exec("CREATE TABLE shop.people (id INT PRIMARY KEY, name TEXT, card TEXT, pay INT)",
			"CREATE TABLE shop.log (n INT)",
			"CREATE TRIGGER shop.logs AFTER INSERT ON shop.people FOR EACH ROW INSERT INTO shop.log VALUES (1)")
		write("1")
		e2e.WantMention(t, "the advice", e2e.ApplyProfile(t, p, "private",
			"tables: shop.people, mask: [CARD, people.pay, crad]"), "mask crad matches no column")
		write("2")
		e2e.WantRecords(t, "the rows", p.Search("--table", "shop.people", "--op", "insert"),
			"insert shop.people {card=<masked> id=1 name=Ann pay=<masked>}",
			"insert shop.people {card=<masked> id=2 name=Ann pay=<masked>}")
		all := p.Mirror.Must("audit", "search", "--format", "jsonl")
		e2e.WantMention(t, "the trail", all, "changed the masked card", "UPDATE shop.people SET card = '<masked>'",
			`"sql":"DELETE FROM shop.log"`)
		e2e.WantHidden(t, []string{"Zx9", "771122"}, map[string]string{"the trail": all})
		rig.Eventually(t, func() (err error) {
			eachTrailFile(t, p, func(path string, content []byte) {
				if bytes.Contains(content, []byte("Zx9")) {
					err = fmt.Errorf("%s still has a masked value", path)
				}
			})
			return err
		})
		p.Converge()
		e2e.DeleteProfile(p, "private")
		p.Wait()
		if got := p.Search("--text", "Zx9-old", "--op", "insert", "--table", "shop.people"); len(got) != 2 {
			t.Errorf("with the mask gone, the trail has %v", got)
		}
	})
}

func statementText(server *sandbox.Server) string {
	if server.Flavor.IsMariaDB() {
		return "SET binlog_annotate_row_events = ON"
	}
	return "SET binlog_rows_query_log_events = ON"
}

func TestRulesChooseByAccount(t *testing.T) {
	t.Parallel()
	source := sandbox.Start(t, sandbox.MariaDB, "--plugin-load-add=server_audit", "--server-audit-logging=ON",
		"--server-audit-events=CONNECT,QUERY,TABLE")
	e2e.CreateShop(source)
	source.Exec("CREATE USER dba@localhost, app@localhost", "GRANT ALL ON shop.* TO dba@localhost, app@localhost")
	p := rig.StartMirror(t).Register("main", source, nil)
	p.StartAgent("--from", source.Position(), "--connection-log", filepath.Join(source.DataDir(), "server_audit.log"))
	p.Wait()
	insert := func(user, id string) {
		_, err := e2e.Connect(t, user+"@tcp("+source.Addr()+")/").Exec("INSERT INTO shop.items VALUES (" + id + ", '')")
		e2e.Check(t, err)
	}
	e2e.DeleteProfile(p, "everything")
	insert("dba", "1")
	insert("app", "2")
	p.Wait()
	e2e.ApplyProfile(t, p, "people", "except_accounts: app@%, since: 1h")
	insert("app", "3")
	insert("dba", "4")
	p.Wait()
	e2e.WantItemsAudited(t, p, "1", "4")
	e2e.ApplyProfile(t, p, "people", "accounts: app, since: 1h")
	p.Wait()
	e2e.WantItemsAudited(t, p, "2", "3")
	report := p.Mirror.Run("audit", "report", "--by", "account", "--account", "app")
	e2e.WantMention(t, "the report", report.Stdout+report.Stderr, `app@\S+ +2`, `attributed: 2 of 2`)
	p.Mirror.WantSound()
}

func TestAnEditLosesNoAlertAndUnmasksNothingUnasked(t *testing.T) {
	p, receiver := e2e.AuditShop(t), startRecordingReceiver(t)
	dead := startRecordingReceiver(t)
	dead.down.Store(true)
	const mask = "tables: shop.items, mask: name"
	e2e.WantMention(t, "the advice", e2e.ApplyProfile(t, p, "watch", mask, "ops: insert, alert: "+dead.URL),
		"rule 1: .*keeps.* 30d")
	e2e.WantMention(t, "the profile", p.Mirror.Must("profile", "show", "watch"), "keep: 30d")
	e2e.AddItems(p.Source, "1", "2")
	e2e.AwaitWarning(t, p, "status 503")
	said := e2e.ApplyProfile(t, p, "watch", mask, "ops: insert, alert: "+receiver.URL)
	if strings.Contains(said, "drops") {
		t.Errorf("a new URL: %s", said)
	}
	e2e.AddItems(p.Source, "3")
	e2e.WantMention(t, "the alerts", receiver.await(t, `"id":"3"`), `"id":"1".*"id":"2".*"id":"3"`)

	unmasking := e2e.TempFile(t, "name: watch\nrules: [{tables: shop.items}]")
	e2e.WantRefusal(t, p.Mirror.Run("profile", "apply", unmasking), e2e.ExitUsage,
		"unmasks name in shop.items.*Pass --yes")
	e2e.WantRecords(t, "the trail", p.Search("--key", "id=1"), "insert shop.items {id=1 name=<masked>}")
}
