package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// erasedMark is in each value that is to be erased, and erasedID is the key of the first such row.
const erasedMark, erasedID = "Xv93", "7310529"

var erasedTexts = []string{erasedMark, erasedID}

func addPeople(t *testing.T, server *sandbox.Server) {
	e2e.OpenSession(t, server, logStatementText,
		"CREATE TABLE shop.people (id INT PRIMARY KEY, name VARCHAR(40), mail VARCHAR(40))",
		"INSERT INTO shop.people VALUES (1, 'Bea', 'bea@example.org'), (7310529, 'Ann Xv93', 'ann@Xv93.org'), "+
			"(2, 'Cem', NULL)",
		"UPDATE shop.people SET mail = 'new@Xv93.org' WHERE id = 7310529",
		"UPDATE shop.people SET name = 'Beatrix' WHERE id = 1").Close()
}

func erase(t *testing.T, user *rig.Client, table string, flags ...string) (receipt erasure.Receipt) {
	t.Helper()
	out := user.Must(append([]string{"audit", "erase", "--table", table, "--reason", "DSR-12", "--json"}, flags...)...)
	e2e.Check(t, json.Unmarshal([]byte(out), &receipt))
	e2e.WantHidden(t, erasedTexts, map[string]string{"the receipt": out})
	return receipt
}

// wantErased looks at the trail, its files, the access log and the mirror's log.
func wantErased(t *testing.T, p *rig.Pipeline, texts ...string) {
	t.Helper()
	texts = append(texts, erasedTexts...)
	e2e.WantHidden(t, texts, map[string]string{
		"the trail":   p.Mirror.Must("audit", "search", "--format", "jsonl"),
		"the actions": p.Mirror.Must("audit", "search", "--op", "admin"), "the log": p.Mirror.Log(),
		"the journal": string(e2e.ReadFile(t, filepath.Dir(e2e.Stored(t, p, "archive/journal")[0]), "journal")),
	})
	rig.Eventually(t, func() error { return erasedInFiles(t, p, texts) })
	p.Mirror.WantSound()
}

func erasedInFiles(t *testing.T, p *rig.Pipeline, texts []string) (err error) {
	eachTrailFile(t, p, func(path string, content []byte) {
		for _, text := range texts {
			if bytes.Contains(content, []byte(text)) {
				err = fmt.Errorf("%s has %s", path, text)
			}
		}
	})
	return err
}

func TestAnErasedRowLeavesEveryAnswer(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", sandbox.Borrow(t, flavor), nil)
		e2e.CreateShop(p.Source)
		p.Wait()
		hook := startRecordingReceiver(t)
		hook.down.Store(true)
		e2e.ApplyProfile(t, p, "watch", "tables: shop.people, alert: "+hook.URL)
		p.Mirror.Must("snapshot", "create", p.Name)
		addPeople(t, p.Source)
		alive := p.Source.Position()
		p.Source.Exec("DELETE FROM shop.people WHERE id = " + erasedID)
		p.Wait()
		p.Mirror.Stop() // The trail is written when it has to be.
		p.Mirror.Restart()
		p.Wait()
		if erasedInFiles(t, p, erasedTexts) == nil {
			t.Fatal("the trail's files do not show the values to begin with")
		}
		eve, dba := e2e.AddUser(t, p.Mirror, "eve", "auditor"), e2e.AddUser(t, p.Mirror, "dba", "operator")
		eve.Must("user", "grant", "dba", "--for", "1h", "--reason", "INC-7")
		command := []string{"audit", "erase", "--table", "shop.people", "--key", "id=" + erasedID, "--reason", "DSR-12"}
		e2e.WantRefusal(t, dba.Run(command...), e2e.ExitFailed, "may not erase")
		e2e.WantMention(t, "a dry run", eve.Must(append(command, "--dry-run")...), "would erase", "3 changes")
		e2e.WantMention(t, "the trail", eve.Must("audit", "search"), erasedMark)

		e2e.WantMention(t, "the receipt", eve.Must(command...), "erasure 1", "3 changes", "no retention is set",
			"source set main --retain")
		wantErased(t, p)
		hook.down.Store(false)
		answers := map[string]string{"the alerts": hook.await(t, `"op":"delete"`)}
		for _, question := range []string{
			"search --format csv", "history --table shop.people --key id=1", "show --table shop.people --at " + alive,
			"show --table shop.people --format sql --at " + alive, "undo --table shop.people --op delete,update",
			"search --follow --limit 6 --table shop.people",
		} {
			answers[question] = p.Mirror.Must(append([]string{"audit"}, strings.Fields(question)...)...)
			e2e.WantMention(t, question, answers[question], "Beatrix")
		}
		e2e.WantHidden(t, erasedTexts, answers)
		e2e.WantMention(t, "the undo", answers["undo --table shop.people --op delete,update"], "row has been erased")
		e2e.WantMention(t, "the trail", eve.Must("audit", "search", "--table", "shop.people"),
			"delete shop.people id=<erased>", "erased: the values of this row", "erased: the statement had",
			"SET name = 'Beatrix' WHERE id = 1", "mail: bea@example.org")
		e2e.WantMention(t, "the record", eve.Must("audit", "search", "--op", "admin", "--account", "eve"),
			"a row of shop.people was erased.*DSR-12")
		if found := p.Search("--table", "shop.people", "--key", "id="+erasedID); len(found) > 0 {
			t.Errorf("the key finds %v", found)
		}
		if again := erase(t, eve, "shop.people", "--key", " ID = 0"+erasedID); again.Outcome != erasure.AlreadyErased {
			t.Errorf("a second erasure gives %+v", again)
		}
		pack := filepath.Join(t.TempDir(), "pack.zip")
		eve.Must("audit", "evidence", "--output", pack)
		eve.Must("audit", "verify", "--evidence", pack)

		// A new row with the key is audited as usual, also by a trail that is rebuilt.
		p.Source.Exec("INSERT INTO shop.people VALUES (7310529, 'Dan', NULL)",
			"UPDATE shop.people SET name = 'Daniel' WHERE name = 'Dan'")
		p.Wait()
		p.Mirror.Stop()
		e2e.WantMention(t, "the folder", e2e.VerifyFolder(t, p.Mirror.DataDir).Stdout, "Sound")
		e2e.Check(t, os.RemoveAll(e2e.Stored(t, p, "trail")[0]))
		p.Mirror.Restart()
		p.Wait()
		e2e.WantRecords(t, "the new row", p.Search("--table", "shop.people", "--key", "id="+erasedID),
			"insert shop.people {id=7310529 mail=NULL name=Dan}",
			"update shop.people {id=7310529 mail=NULL name=Dan} {id=7310529 mail=NULL name=Daniel}")
		e2e.Check(t, erasedInFiles(t, p, []string{erasedMark}))
		e2e.WantMention(t, "the table", eve.Must("audit", "show", "--table", "shop.people"), "Daniel")
	})
}

func longShop(t *testing.T, test func(*testing.T, *rig.Pipeline)) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", sandbox.Borrow(t, flavor), nil)
		e2e.CreateShop(p.Source)
		p.Wait()
		p.Mirror.Must("snapshot", "create", p.Name)
		test(t, p)
	})
}

func TestAnErasureFollowsItsRow(t *testing.T) {
	longShop(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.DeleteProfile(p, "everything") // The trail gets it all by a backfill, after the erasure.
		p.Source.Exec("CREATE TABLE shop.a (no INT PRIMARY KEY, name VARCHAR(40))",
			"INSERT INTO shop.a VALUES (5, 'earlier five')", "DELETE FROM shop.a",
			"INSERT INTO shop.a VALUES (5, 'Xv93 a')", "UPDATE shop.a SET no = 6", "UPDATE shop.a SET no = 7310529",
			"INSERT INTO shop.a VALUES (5, 'later five')",
			"ALTER TABLE shop.a CHANGE no id INT", "RENAME TABLE shop.a TO shop.people",
			"CREATE TABLE shop.a (no INT PRIMARY KEY, name VARCHAR(40))",
			"INSERT INTO shop.a VALUES (9, 'another table')",
			"CREATE TABLE shop._people_gho LIKE shop.people", "INSERT INTO shop._people_gho SELECT * FROM shop.people",
			"DROP TABLE shop._people_gho",
			"CREATE TABLE shop._people_new LIKE shop.people", "INSERT INTO shop._people_new SELECT * FROM shop.people",
			"RENAME TABLE shop.people TO shop._people_old, shop._people_new TO shop.people",
			"DELETE FROM shop._people_old",
			"UPDATE shop.people SET id = 9 WHERE id > 9", "UPDATE shop.people SET name = 'Xv93 b' WHERE id = 9",
			"DELETE FROM shop.people WHERE id = 9", "INSERT INTO shop.people VALUES (9, 'later nine')")
		if r := erase(t, p.Mirror.Client, "shop.people", "--key", "id="+erasedID); r.Changes != 9 || r.OtherKeys != 3 ||
			r.StillThere {
			t.Errorf("the receipt is %+v", r)
		}
		e2e.ApplyProfile(t, p, "all", "since: 1d")
		p.Wait()
		wantErased(t, p)
		e2e.WantMention(t, "the trail", p.Mirror.Must("audit", "search"), "name: earlier five", "name: later five",
			"name: another table", "name: later nine")
	})
}

func TestAnErasureTakesAnySpellingOfAKey(t *testing.T) {
	longShop(t, func(t *testing.T, p *rig.Pipeline) {
		const id = "3f2504e0-4f89-11d3-9a0c-0305e82c3301"
		p.Source.Exec("CREATE TABLE shop.logins (name VARCHAR(20) PRIMARY KEY, note TEXT)",
			"INSERT INTO shop.logins VALUES ('Ann', 'Xv93'), ('Bea', 'kept 1')",
			"UPDATE shop.logins SET name = 'ANN' WHERE name = 'ann'",
			"CREATE TABLE shop.exact (name VARCHAR(20) COLLATE utf8mb4_bin PRIMARY KEY, note TEXT)",
			"INSERT INTO shop.exact VALUES ('ann', 'Xv93'), ('Ann', 'kept 2')",
			"CREATE TABLE shop.pairs (b INT, a INT, note TEXT, PRIMARY KEY (a, b))",
			"INSERT INTO shop.pairs VALUES (2, 1, 'Xv93'), (1, 2, 'kept 3')",
			"CREATE TABLE shop.ids (id BINARY(16) PRIMARY KEY, note TEXT)",
			"INSERT INTO shop.ids VALUES (UNHEX(REPLACE('"+id+"', '-', '')), 'Xv93')",
			"CREATE TABLE shop.loose (who INT, note TEXT)", "INSERT INTO shop.loose VALUES (7, 'Xv93'), (8, 'kept 4')",
			"CREATE TABLE shop.cards (number VARCHAR(20) PRIMARY KEY, note TEXT)",
			"INSERT INTO shop.cards VALUES ('4111', 'Xv93'), ('4222', 'kept 5')",
			"CREATE TABLE shop.mails (id INT PRIMARY KEY, mail TEXT)",
			"INSERT INTO shop.mails VALUES (1, 'ann@Xv93.org')")
		addPeople(t, p.Source)
		e2e.ApplyProfile(t, p, "private", "tables: shop.cards, mask: number")
		p.Wait()
		admin, eve := p.Mirror.Client, e2e.AddUser(t, p.Mirror, "eve", "auditor")
		for _, c := range []struct {
			table, key, reason, want string
			status                   int
		}{
			{"shop.nobody", "id=1", "x", "has had no table", e2e.ExitFailed},
			{"shop.pairs", "a=9, b=9", "x", "has no row", e2e.ExitFailed},
			{"shop.cards", "number=4111", "x", "an admin can", e2e.ExitFailed},
			{"shop.pairs", "c=1", "x", `no column "c"`, e2e.ExitUsage},
			{"shop.pairs", "a=1", "x", "--key a=VALUE --key b=VALUE", e2e.ExitUsage},
			{"shop.logins", "note=Xv93", "x", "primary key", e2e.ExitUsage},
			{"shop.mails", "id=1", "asked by Ann@xv93.org", "--reason: it has the row's", e2e.ExitUsage},
			{"shop.mails", "id=1", "id = 1", "--reason: it has the row's", e2e.ExitUsage},
			{"shop.mails", "id=1", "`id`: 1!", "--reason: it has the row's", e2e.ExitUsage},
			{"shop.people", "id=" + erasedID, "customer " + erasedID, "--reason: it has the row's", e2e.ExitUsage},
			{"shop.people", "id=" + erasedID, "for ANN\n xv93", "--reason: it has the row's", e2e.ExitUsage},
			{"shop.mails", "id=1", " ", "--reason: say why", e2e.ExitUsage},
			{"shop.mails", "id=1", strings.Repeat("x", 2001), "--reason: it has at most", e2e.ExitUsage},
		} {
			result := eve.Run("audit", "erase", "--table", c.table, "--key", c.key, "--reason", c.reason)
			e2e.WantRefusal(t, result, c.status, c.want)
		}
		erase(t, eve, " `shop`.`logins` ", "--key", "NAME= 'ann'")
		erase(t, eve, "shop.exact", "--key", "name=ann")
		erase(t, eve, "shop.pairs", "--key", "b=2", "--key", "a=001")
		erase(t, eve, "shop.ids", "--key", "id="+id)
		erase(t, eve, "shop.loose", "--key", "who=7")
		erase(t, eve, "shop.mails", "--key", "id=1")
		erase(t, eve, "shop.people", "--key", "id="+erasedID)
		erase(t, admin, "shop.cards", "--key", "number=4111")
		wantErased(t, p, "3F2504E0", "ANN")
		e2e.WantMention(t, "the trail", eve.Must("audit", "search"), "note: kept 1", "note: kept 2", "note: kept 3",
			"note: kept 4", "note: kept 5")
		e2e.ApplyProfile(t, p, "more", "tables: shop.pairs, mask: b")
		p.Wait()
		wantErased(t, p)
	})
}

func TestAnErasureTakesStatementsThatWereLoggedAsSQL(t *testing.T) {
	longShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE TABLE shop.people (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(40))",
			"CREATE TABLE shop.bulk (id INT PRIMARY KEY, name VARCHAR(200))")
		e2e.OpenSession(t, p.Source, "SET binlog_format = STATEMENT", "SET @name = 'Xv93 a', insert_id = 7310529",
			"INSERT INTO shop.people (name) VALUES (@name)", "INSERT INTO shop.people VALUES (3, 'kept')",
			"UPDATE shop.people SET name = 'Xv93 b' /* Xv93 */ WHERE id = 7310529").Close()
		long := "INSERT INTO shop.bulk VALUES (7310529, 'Xv93')"
		for id := range 100 {
			long += fmt.Sprintf(", (%d, '%s')", id, strings.Repeat("y", 100))
		}
		p.Source.Exec(long)
		r := erase(t, p.Mirror.Client, "shop.people", "--key", "id="+erasedID)
		if r.Statements != 2 || r.Unjudged != 1 {
			t.Errorf("the receipt is %+v", r)
		}
		erase(t, p.Mirror.Client, "shop.bulk", "--key", "id="+erasedID)
		wantErased(t, p)
		e2e.WantMention(t, "the trail", p.Mirror.Must("audit", "search"), `VALUES \(3, 'kept'\)`)
	})
}

func TestAnErasureKnowsThatARowHasGoneWithItsTable(t *testing.T) {
	e2e.LongOnly(t)
	p := e2e.AuditShop(t)
	for table, end := range map[string]string{
		"dropped": "DROP TABLE shop.dropped", "emptied": "TRUNCATE shop.emptied",
		"kept": "RENAME TABLE shop.kept TO shop.moved",
	} {
		p.Source.Exec("CREATE TABLE shop."+table+" LIKE shop.items",
			"INSERT INTO shop."+table+" VALUES (1, 'Xv93')", end)
		if r := erase(t, p.Mirror.Client, "shop."+table, "--key", "id=1"); r.StillThere != (table == "kept") {
			t.Errorf("after %s, the row is still there: %t", end, r.StillThere)
		}
	}
	wantErased(t, p)
}

func TestARowThatIsStillThereStaysErased(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		e2e.CreateShop(p.Source)
		addPeople(t, p.Source) // Only a snapshot has the row.
		p.Source.Exec("CREATE TABLE shop.notes (id INT PRIMARY KEY, item INT, body TEXT, "+
			"FOREIGN KEY (item) REFERENCES shop.items (id) ON DELETE CASCADE)", "INSERT INTO shop.items VALUES (1, '')",
			"INSERT INTO shop.notes VALUES (1, 1, 'Xv93'), (2, 1, 'kept note')")
		p.StartAgent()
		p.Wait()
		admin := p.Mirror.Client
		if r := erase(t, admin, "shop.people", "--key", "id="+erasedID); !r.StillThere || r.Snapshots != 1 {
			t.Errorf("the receipt is %+v", r)
		}
		erase(t, admin, "shop.notes", "--key", "id=1")
		p.Source.Exec("UPDATE shop.people SET name = 'Xv93 later' WHERE name LIKE 'Ann%'", "DELETE FROM shop.items",
			"ALTER TABLE shop.people DROP COLUMN name")
		p.Wait()
		answers := map[string]string{
			"the table":   admin.Must("audit", "show", "--table", "shop.people"),
			"the cascade": admin.Must("audit", "undo", "--table", "shop.items"),
			"its history": admin.Must("audit", "history", "--table", "shop.notes", "--key", "id=1"),
			"the column":  admin.Must("audit", "undo", "--op", "ddl", "--table", "shop.people"),
		}
		e2e.WantMention(t, "the cascade", answers["the cascade"], "kept note", "row has been erased")
		e2e.WantMention(t, "the column", answers["the column"], "Beatrix", "row has been erased")
		p.Standby.Exec("DELETE FROM shop.people")
		answers["the verification"] = admin.Run("verify", p.Name, "--repair").String()
		e2e.WantMention(t, "the verification", answers["the verification"], "people <erased>", "people id=1")

		restored := admin.Run("restore", p.Name, "--to", sandbox.Borrow(t, flavor).DSN(), "--table", "shop.people")
		e2e.WantMention(t, "the restore", restored.Stderr, "brings back the row of shop.people that was erased")
		p.Source.Exec("DELETE FROM shop.people WHERE id = 2", "TRUNCATE shop.people")
		p.Wait()
		answers["the rows"] = admin.Must("audit", "undo", "--text", "TRUNCATE")
		e2e.WantMention(t, "the rows", answers["the rows"], "bea@example.org", "row has been erased")
		e2e.WantHidden(t, erasedTexts, answers)
		wantErased(t, p)
	})
}

func TestAnErasureSaysWhatItLeaves(t *testing.T) {
	e2e.LongOnly(t)
	p := e2e.AuditShop(t)
	addPeople(t, p.Source)
	p.Source.Exec("CREATE TABLE shop.backup SELECT * FROM shop.people", "CREATE TABLE shop.notes (body TEXT)",
		"INSERT INTO shop.notes VALUES ('called Ann Xv93 today')", "CREATE TABLE shop.clean (body TEXT)",
		"INSERT INTO shop.clean VALUES ('bea@example.org')")
	command := []string{"audit", "erase", "--table", "shop.people", "--key", "id=" + erasedID, "--reason", "DSR-12"}
	e2e.WantRefusal(t, p.Mirror.Run(append(command, "--table", "shop.items")...), e2e.ExitUsage, "one table")
	result := p.Mirror.Run(command...)
	e2e.WantMention(t, "the receipt", result.Stdout, "the source still has the row")
	e2e.WantMention(t, "the warnings", result.Stderr, "erase it again once", "other rows.* shop.backup and shop.notes;",
		"test a guess.*--data-key")

	e2e.OpenSession(t, p.Source, logStatementText,
		"DELETE FROM shop.people WHERE mail IN ('NEW@Xv93.org', 'bea@example.org')").Close()
	p.Wait()
	e2e.WantHidden(t, erasedTexts, map[string]string{
		"the delete": p.Mirror.Must("audit", "search", "--op", "delete", "--format", "csv"),
	})
	p.Mirror.WantSound()
}

func TestADryRunTellsNothingOfAMaskedValue(t *testing.T) {
	e2e.LongOnly(t)
	p := e2e.AuditShop(t)
	addPeople(t, p.Source)
	e2e.ApplyProfile(t, p, "private", "tables: shop.people, mask: mail")
	p.Wait()
	eve := e2e.AddUser(t, p.Mirror, "eve", "auditor")
	command := []string{"audit", "erase", "--table", "shop.people", "--key", "id=1", "--reason", "bea@example.org"}
	eve.Must(append(command, "--dry-run")...)
	e2e.WantRefusal(t, eve.Run(command...), e2e.ExitUsage, "--reason: it has the row's")
}

func TestAnErasureSaysWhenRetentionEndsAndOutlastsIt(t *testing.T) {
	longShop(t, func(t *testing.T, p *rig.Pipeline) {
		addPeople(t, p.Source)
		p.Source.Exec("INSERT INTO shop.people VALUES (3, 'Dora Wq17', NULL)", "DELETE FROM shop.people WHERE id > 2")
		p.Mirror.Must("source", "set", p.Name, "--retain", "14d")
		open := erase(t, p.Mirror.Client, "shop.people", "--key", "id="+erasedID).Retention
		left := time.Until(open.DroppedBy) - 14*24*time.Hour
		if left < 0 || left > 2*time.Hour || len(open.Needs) != 2 {
			t.Errorf("the retention is %+v", open)
		}
		p.Source.Exec("FLUSH BINARY LOGS")
		e2e.AddItems(p.Source, "1")
		p.Wait()
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Mirror.Must("source", "set", p.Name, "--retain", "1s")
		rig.Eventually(t, func() error {
			r := erase(t, p.Mirror.Client, "shop.people", "--key", "id="+erasedID)
			if r.Outcome != erasure.AlreadyErased || !strings.Contains(r.Retention.Text, "has dropped every copy") {
				return fmt.Errorf("the receipt is %+v", r)
			}
			return nil
		})
		if r := erase(t, p.Mirror.Client, "shop.people", "--key", "id=3"); r.Changes != 2 { // Only the trail has it.
			t.Errorf("the receipt is %+v", r)
		}
		wantErased(t, p, "Wq17")
		e2e.Check(t, filepath.WalkDir(p.Mirror.DataDir, func(path string, entry os.DirEntry, err error) error {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(erasedMark)) {
				t.Errorf("%s has a value", path)
			}
			return nil
		}))
	})
}

func TestTheConsoleAsksBeforeItErases(t *testing.T) {
	e2e.LongOnly(t)
	p := e2e.AuditShop(t)
	addPeople(t, p.Source)
	p.Wait()
	console := e2e.ConsoleOf(t, e2e.AddUser(t, p.Mirror, "eve", "auditor"))
	e2e.WantReply(t, "the history", console.Send("GET", "/trail/row?table=shop.people&key=id%3D1", ""), http.StatusOK,
		"Erase this row")
	form := url.Values{"table": {"shop.people"}, "key": {"id=" + erasedID}, "step": {"fill"}}
	e2e.WantReply(t, "the form", console.Post("/trail/erase", form), http.StatusOK, "Find the row", erasedID)
	form.Del("step")
	e2e.WantReply(t, "no reason", console.Post("/trail/erase", form), http.StatusBadRequest, "say why")
	form.Set("reason", "DSR-12")
	e2e.WantReply(t, "the question", console.Post("/trail/erase", form), http.StatusOK, "cannot be undone", "2 changes")
	e2e.WantMention(t, "the trail", p.Mirror.Must("audit", "search"), erasedMark)
	form.Set("step", "erase")
	done := console.Post("/trail/erase", console.Stamped("/trail/erase", form))
	e2e.WantReply(t, "the outcome", console.Send("GET", done.Header.Get("Location"), ""), http.StatusOK, "rasure 1 has")
	page := console.Send("GET", "/trail", "")
	e2e.WantReply(t, "the trail", page, http.StatusOK, "erased: the values of this row")
	e2e.WantHidden(t, erasedTexts, map[string]string{"the page": page.Body, "the address": done.Header.Get("Location")})
	wantErased(t, p)
}

func TestAnErasureReachesEveryNode(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	c := rig.NewCluster(t).Grow(3)
	p := c.Nodes[0].Attach("main", sandbox.Borrow(t, sandbox.MariaDB), nil)
	e2e.CreateShop(p.Source)
	addPeople(t, p.Source)
	p.Wait()
	c.AwaitFit()
	leader := c.Leader()
	follower, away := c.Others(leader)[0], c.Others(leader)[1]
	away.Stop()
	rig.Eventually(t, func() error {
		result := follower.Run("audit", "erase", "--table", "shop.people", "--key", "id="+erasedID,
			"--reason", "DSR-12")
		if result.Status != 0 {
			return fmt.Errorf("erase: %s", result)
		}
		return nil
	})
	away.Restart()
	c.AwaitFit()
	for _, node := range c.Nodes {
		p.Mirror = node.Mirror
		wantErased(t, p)
	}
	leader.Kill()
	p.Mirror = c.Leader().Mirror
	p.Source.Exec("DELETE FROM shop.people WHERE name LIKE 'Ann%'")
	p.Wait()
	wantErased(t, p)
	e2e.WantRecords(t, "the delete", p.Search("--op", "delete"),
		"delete shop.people {id=<erased> mail=<erased> name=<erased>}")
}

func TestAnErasureReachesOrphans(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p := e2e.StreamShop(t, sandbox.MariaDB)
	p.Source.Exec("CREATE TABLE shop.people (id INT PRIMARY KEY, name VARCHAR(40))")
	p.Wait()
	p.Agent.Stop()
	p.Source.Exec("INSERT INTO shop.people VALUES (1, 'Bea'), (7310529, 'Xv93')")
	e2e.FailOver(t, p, "promote", "--force")
	p.Agent.Restart()
	e2e.AwaitWarning(t, p, "1 orphaned")
	receipt := erase(t, p.Mirror.Client, "shop.people", "--key", "id="+erasedID)
	e2e.WantMention(t, "the warnings", strings.Join(receipt.Warnings, "\n"), "orphaned")
	list, script := p.Mirror.Must("orphans", p.Name), p.Mirror.Must("orphans", p.Name, "--sql")
	e2e.WantHidden(t, erasedTexts, map[string]string{"the list": list, "the script": script})
	e2e.WantMention(t, "the script", script, "Bea", "row has been erased")
}
