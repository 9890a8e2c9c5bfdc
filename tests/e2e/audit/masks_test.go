package audit

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// cardPrefix begins each value that a mask is to hide.
const cardPrefix = "Zq41"

// recordingReceiver keeps the alerts that it gets while it is up.
type recordingReceiver struct {
	*httptest.Server
	down atomic.Bool
	mu   sync.Mutex
	got  strings.Builder
}

func startRecordingReceiver(t *testing.T) *recordingReceiver {
	r := &recordingReceiver{}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		_, _ = io.Copy(&r.got, request.Body) // It is sent again.
	}))
	t.Cleanup(r.Close)
	return r
}

// await returns all that has come, once that has a text.
func (r *recordingReceiver) await(t *testing.T, text string) (got string) {
	rig.Eventually(t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		got = r.got.String()
		if !strings.Contains(got, text) {
			return fmt.Errorf("no alert has %q", text)
		}
		return nil
	})
	return got
}

func wantNoCardInTheFiles(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	rig.Eventually(t, func() (err error) {
		eachTrailFile(t, p, func(path string, content []byte) {
			if bytes.Contains(content, []byte(cardPrefix)) {
				err = fmt.Errorf("%s still has a masked value", path)
			}
		})
		return err
	})
}

func TestAMaskFollowsTheData(t *testing.T) {
	if sandbox.Long() {
		e2e.EachFlavor(t, followTheData)
		return
	}
	t.Parallel()
	followTheData(t, sandbox.MariaDB)
}

func followTheData(t *testing.T, flavor sandbox.Flavor) {
	source := sandbox.Borrow(t, flavor)
	e2e.CreateShop(source)
	// The log has not this trigger's text.
	source.Exec("CREATE TABLE shop.early (id INT PRIMARY KEY, number VARCHAR(20), kind ENUM('Zq41-kind'))",
		"CREATE TABLE shop.past (id INT, was TEXT)",
		"CREATE TRIGGER shop.keeps BEFORE UPDATE ON shop.early FOR EACH ROW INSERT INTO shop.past VALUES (OLD.id, "+
			"OLD.number)")
	p, receiver := rig.StartMirror(t).Attach("main", source, nil), startRecordingReceiver(t)
	receiver.down.Store(true)
	e2e.ApplyProfile(t, p, "private", "tables: shop.pay, mask: [card, kind]", "alert: '"+receiver.URL+"'")
	p.Mirror.Must("window", "open", "job", "--table", "*")
	source.Exec("INSERT INTO shop.early VALUES (1, 'Zq41-1', 1)", "UPDATE shop.early SET number = 'Zq41-2'")
	p.Wait()
	source.Exec(statementText(source), "USE shop", "DROP TRIGGER keeps",
		"ALTER TABLE early CHANGE number card VARCHAR(20), RENAME TO pay",
		"ALTER TABLE pay ALTER card SET DEFAULT 'Zq41-default'",
		"CREATE VIEW one AS SELECT id, card AS c FROM pay WHERE card <> 'Zq41-view'",
		"CREATE TABLE twin LIKE pay", "INSERT INTO twin VALUES (1, 'Zq41-twin', 1)",
		"CREATE TABLE made AS SELECT id, card AS k, 'plain-made' AS word FROM pay",
		"CREATE TABLE bare AS SELECT * FROM pay LIMIT 0", "INSERT INTO bare VALUES (1, 'Zq41-bare', 1)",
		"CREATE TABLE filled (n INT, a TEXT, b TEXT)", "INSERT INTO filled SELECT id, 'plain-filled', c FROM one",
		"DELETE FROM filled",
		"CREATE TABLE other (id INT, card TEXT)", "INSERT INTO other VALUES (1, 'plain-other')",

		"CREATE TABLE `shop`.`_pay_new` (id INT PRIMARY KEY, card VARCHAR(20) DEFAULT 'Zq41-default', "+
			"kind ENUM('Zq41-kind'))",
		"ALTER TABLE _pay_new CHANGE card pan VARCHAR(30), ADD head CHAR(6) AS (LEFT(pan, 6)) STORED",
		"CREATE TRIGGER osc AFTER INSERT ON pay FOR EACH ROW REPLACE INTO _pay_new (id, pan) VALUES (NEW.id, NEW.card)",
		"INSERT INTO pay (id, card) VALUES (2, 'Zq41-3')",
		"INSERT IGNORE INTO _pay_new (id, pan) SELECT id, card FROM pay",
		"RENAME TABLE pay TO _pay_old, _pay_new TO pay", "DROP TABLE _pay_old",

		"CREATE DATABASE bank", "RENAME TABLE pay TO bank.payments",
		"UPDATE bank.payments SET pan = 'Zq41-4' WHERE id = 1",
		"SET binlog_format = STATEMENT", "UPDATE bank.payments SET pan = 'Zq41-5'",
		"INSERT INTO items VALUES (9, 'the last')")
	outputs := map[string]string{"the window": p.Mirror.Run("window", "close", "job").String()}
	p.Wait()
	receiver.down.Store(false)
	outputs["the alerts"] = receiver.await(t, "the last")
	// An admin's undo goes through masks.
	auditor := e2e.AddUser(t, p.Mirror, "eve", "auditor")
	for range 2 { // What has been learned outlasts a restart.
		outputs["the search"] = p.Mirror.Must("audit", "search", "--format", "jsonl")
		outputs["the history"] = p.Mirror.Must("audit", "history", "--table", "shop._pay_old", "--key", "id=1")
		outputs["the undo"] = auditor.Run("audit", "undo", "--table", "shop.twin", "--op", "insert").String()
		outputs["the dictionary"] = p.Mirror.Must("dictionary", "show", "main", "bank.payments")
		e2e.WantHidden(t, []string{cardPrefix}, outputs)
		e2e.WantMention(t, "the undo", outputs["the undo"], "a rule masks card")
		e2e.WantMention(t, "the trail", outputs["the search"], `"word":"plain-made"`, `"a":"plain-filled"`,
			`"card":"plain-other"`)
		e2e.WantMention(t, "the history", outputs["the history"], "shop.early")
		e2e.WantRecords(t, "a guess", append(p.Search("--text", cardPrefix), p.Search("--key", "number=Zq41-1")...))
		wantNoCardInTheFiles(t, p)
		p.Mirror.WantSound()
		p.Mirror.Restart()
		p.Wait()
	}
	e2e.DeleteProfile(p, "private")
	p.Wait()
	if got := p.Search("--key", "k=Zq41-2"); len(got) != 1 {
		t.Errorf("with the mask gone, the trail has %v", got)
	}
}

// MySQL logs no statement with a row, unless it is told to.
func TestAMaskKnowsACopyByItsValues(t *testing.T) {
	e2e.QuickFlavor(t, knowACopyByItsValues)
}

func knowACopyByItsValues(t *testing.T, flavor sandbox.Flavor) {
	quiet := "SET binlog_rows_query_log_events = OFF"
	if flavor.IsMariaDB() {
		quiet = "SET binlog_annotate_row_events = OFF"
	}
	source := sandbox.Borrow(t, flavor)
	e2e.CreateShop(source)
	source.Exec("USE shop", "CREATE TABLE pay (id INT PRIMARY KEY, card VARCHAR(20))",
		"INSERT INTO pay VALUES (1, 'Zq41-unseen')", "CREATE TABLE other (card TEXT)",
		"CREATE TABLE early (pan TEXT, word TEXT)", "CREATE TABLE docs (doc TEXT)",
		"CREATE TABLE later (n INT, pan TEXT)")
	p, receiver := rig.StartMirror(t).Attach("main", source, nil), startRecordingReceiver(t)
	p.Wait()
	source.Exec(quiet, "USE shop", "INSERT INTO pay VALUES (2, 'Zq41-0002'), (3, 'Zq41-0003')",
		"INSERT INTO early SELECT card, 'plain-early' FROM pay WHERE id < 3",
		"INSERT INTO other VALUES ('plain-other')",
		"CREATE TABLE namesake (card TEXT, day DATE)", "INSERT INTO namesake SELECT card, NULL FROM pay WHERE id = 1")
	p.Wait()
	e2e.ApplyProfile(t, p, "private", "tables: shop.pay, mask: card", "alert: '"+receiver.URL+"'")
	outputs := map[string]string{"the first search": p.Mirror.Must("audit", "search", "--format", "jsonl")}
	p.Wait()
	p.Mirror.Restart()
	p.Wait()
	p.Mirror.Must("window", "open", "job", "--table", "*")
	source.Exec(quiet, "USE shop", "INSERT INTO docs SELECT JSON_OBJECT('c', card) FROM pay WHERE id = 3",
		"INSERT INTO later VALUES (1, '')", "UPDATE later, pay SET pan = CONCAT('card ', card) WHERE id = 2",
		"INSERT INTO items VALUES (9, 'the last')")
	outputs["the window"] = p.Mirror.Run("window", "close", "job").String()
	p.Wait()
	outputs["the alerts"] = receiver.await(t, "the last")
	outputs["the search"] = p.Mirror.Must("audit", "search", "--format", "jsonl")
	e2e.WantHidden(t, []string{cardPrefix}, outputs)
	e2e.WantMention(t, "the trail", outputs["the search"], `"word":"plain-early"`, `"card":"plain-other"`)
	wantNoCardInTheFiles(t, p)
	p.Mirror.WantSound()

	p.Mirror.Stop()
	forgeCopy(t, p, lineage.Equals, "items", "name")
	forgeCopy(t, p, lineage.Copies, "other", "card")
	e2e.WantFault(t, e2e.VerifyFolder(t, p.Mirror.DataDir),
		"into shop.items, which the archive does not", "into shop.other, which")
}

// forgeCopy has the trail say that a column is a copy of shop.pay.card, which would hide its changes.
func forgeCopy(t *testing.T, p *rig.Pipeline, kind lineage.Kind, table, column string) {
	forged, err := trail.Open(trail.Config{Files: vfs.Default, Folder: e2e.Stored(t, p, "trail")[0],
		Log: slog.New(slog.DiscardHandler)})
	e2e.Check(t, err)
	var claims lineage.Lineage
	claims.Add(lineage.Entry{Fact: lineage.Fact{Kind: kind,
		From: lineage.Column{Table: change.TableName{Database: "shop", Table: "pay"}, Name: "card"},
		To:   lineage.Column{Table: change.TableName{Database: "shop", Table: table}, Name: column}}})
	e2e.Check(t, claims.Store(forged))
	e2e.Check(t, forged.Commit())
	e2e.Check(t, forged.Sync())
	e2e.Check(t, forged.Close())
}

func TestOrphansAreMaskedBackPastARename(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p, _ := e2e.StartPair(t, sandbox.MariaDB)
	e2e.CreateShop(p.Source)
	p.Wait()
	e2e.ApplyProfile(t, p, "private", "tables: shop.pay, mask: card")
	p.Agent.Stop()
	p.Source.Exec("CREATE TABLE shop.staged (card TEXT)", "INSERT INTO shop.staged VALUES ('Zq41-1')",
		"RENAME TABLE shop.staged TO shop.pay", "INSERT INTO shop.pay VALUES ('Zq41-2')")
	e2e.FailOver(t, p, "promote", "--force")
	p.Agent.Restart()
	e2e.AwaitWarning(t, p, "4 orphaned")
	listed, eve := p.Mirror.Must("orphans", p.Name), e2e.AddUser(t, p.Mirror, "eve", "auditor")
	e2e.WantMention(t, "the orphans", listed, "insert shop.staged", "insert shop.pay")
	e2e.WantHidden(t, []string{cardPrefix}, map[string]string{"the orphans": listed,
		"the SQL": eve.Run("orphans", p.Name, "--sql", "--op", "insert").String()})
}

// fillPayments stores more than the trail can rewrite before the next question comes.
func fillPayments(p *rig.Pipeline, rows int) {
	p.Source.Exec("CREATE TABLE shop.pay (id INT PRIMARY KEY, card VARCHAR(20))", "USE shop",
		fmt.Sprintf("INSERT INTO pay SELECT seq, CONCAT('Zq41-', seq) FROM seq_1_to_%d", rows),
		"CREATE TABLE copy AS SELECT id, card AS k FROM pay ORDER BY id DESC LIMIT 1")
	p.Wait()
}

func wantMaskedAtOnce(t *testing.T, client *rig.Client, rows int) {
	t.Helper()
	last := client.Search("--table", "shop.pay", "--table", "shop.copy", "--key", fmt.Sprint("id=", rows))
	e2e.WantRecords(t, "the last rows", last,
		fmt.Sprintf("insert shop.pay {card=<masked> id=%d}", rows),
		fmt.Sprintf("insert shop.copy {id=%d k=<masked>}", rows))
	e2e.WantRecords(t, "a guess", client.Search("--key", fmt.Sprint("card=Zq41-", rows)))
}

func TestANewMaskHoldsAtOnce(t *testing.T) {
	const rows = 40_000
	p := e2e.AuditShop(t)
	fillPayments(p, rows)
	e2e.ApplyProfile(t, p, "private", "tables: shop.pay, mask: card")
	wantMaskedAtOnce(t, p.Mirror.Client, rows)
}

func TestANewMaskHoldsAtOnceOnEveryNode(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	const rows = 150_000
	c := rig.NewCluster(t)
	p := e2e.StartClusteredShop(t, c)
	fillPayments(p, rows)
	e2e.ApplyProfile(t, p, "private", "tables: shop.pay, mask: card")
	for _, node := range c.Nodes {
		wantMaskedAtOnce(t, node.Client, rows)
	}
	p.Source.Exec("RENAME TABLE shop.pay TO shop.paid", "UPDATE shop.paid SET card = 'Zq41-new' WHERE id = 1")
	p.Wait()
	c.Leader().Restart()
	p.Wait()
	for _, node := range c.Nodes {
		e2e.WantRecords(t, "after a rename", node.Search("--op", "update"),
			"update shop.paid {card=<masked> id=1} {card=<masked> id=1}")
	}
	c.Others(c.Leader())[0].WantSound()
}
