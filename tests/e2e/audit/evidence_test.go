package audit

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/evidence"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// pack is the path of one.
type pack string

func makePack(t *testing.T, user *rig.Client, filters ...string) pack {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pack.zip")
	user.Must(append([]string{"audit", "evidence", "--output", path}, filters...)...)
	return pack(path)
}

func (p pack) read(t *testing.T, name string) string {
	t.Helper()
	files, err := zip.OpenReader(string(p))
	e2e.Check(t, err)
	defer files.Close()
	content, err := fs.ReadFile(files, name)
	e2e.Check(t, err)
	return string(content)
}

func (p pack) grants(t *testing.T) (grants evidence.Grants) {
	t.Helper()
	e2e.Check(t, json.Unmarshal([]byte(p.read(t, "grants.json")), &grants))
	return grants
}

// verify has no mirror to ask.
func (p pack) verify(t *testing.T, flags ...string) rig.Result {
	return rig.Run(t, rig.Command{Args: append([]string{"audit", "verify", "--evidence", string(p)}, flags...)})
}

func saved(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "saved")
	e2e.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestAQuarterIsReviewedAndPacked(t *testing.T) {
	p := e2e.AuditShop(t)
	eve, dba := e2e.AddUser(t, p.Mirror, "eve", "auditor"), e2e.AddUser(t, p.Mirror, "dba", "operator")
	kept := saved(t, eve.Must("audit", "seal"))
	e2e.WantMention(t, "a pack with no snapshot", makePack(t, eve).read(t, "summary.html"), "Not known: .*no snapshot")
	e2e.ApplyProfile(t, p, "private", "tables: [shop.items], mask: [name]")
	e2e.AddItems(p.Source, "1", "2", "3")
	p.Source.Exec("CREATE USER clerk IDENTIFIED BY 'Zq41-password'", "DROP USER clerk")
	p.Wait()
	items := p.Search("--table", "shop.items", "--op", "insert")
	unreviewed := func() (ids []string) {
		for _, record := range eve.Search("--table", "shop.items", "--op", "insert", "--unreviewed") {
			ids = append(ids, record.After.Get("id"))
		}
		return ids
	}
	eve.Must("audit", "review", "--transaction", items[0].Position, "--ticket", "CHG-7")
	e2e.WantRefusal(t, eve.Run("audit", "review", "--transaction", items[1].Position), e2e.ExitUsage, "needs a ticket")
	e2e.WantRefusal(t, eve.Run("audit", "review", "--transaction", "1-1-5", "--ticket", "x"), e2e.ExitFailed,
		"no transaction")
	console, page := e2e.ConsoleOf(t, eve), url.Values{"source": {p.Name}, "transaction": {items[2].Position}}.Encode()
	form := url.Values{"of": {p.Name}, "position": {items[2].Position}}
	e2e.WantReply(t, "an empty review", console.Post("/trail/review?"+page, form), http.StatusBadRequest,
		"needs a ticket", "Mark the whole transaction")
	form.Set("comment", "as <agreed>")
	e2e.WantReply(t, "a review", console.Post("/trail/review?"+page, form), http.StatusSeeOther)
	e2e.WantReply(t, "the trail", console.Send("GET", "/trail?except-account=app", ""), http.StatusOK,
		"by eve on .*as &lt;agreed&gt;", `/trail/evidence\?except-account=app`)
	e2e.WantList(t, "what is unreviewed", unreviewed(), "2")

	eve.Must("user", "grant", "dba", "--for", "1h", "--reason", "INC-1")
	e2e.WantRefusal(t, dba.Run("audit", "search", "--unreviewed"), e2e.ExitFailed, "may not see what has been reviewed")
	p.Wait()
	granted, made := makePack(t, dba), makePack(t, eve, "--table", "shop.items", "--op", "insert", "--since", "1h")
	e2e.WantHidden(t, []string{"CHG-7", `"name": "eve"`}, map[string]string{
		"an operator's search": dba.Must("audit", "search", "--op", "insert,admin"),
		"an operator's pack":   granted.read(t, "changes.jsonl") + granted.read(t, "summary.html"),
		"an operator's grants": granted.read(t, "grants.json"),
	})
	e2e.WantMention(t, "the summary", made.read(t, "summary.html"), "unreviewed</td><td>1<", "ticket CHG-7",
		"DROP USER clerk", "<td>dba</td><td>operator</td>.*INC-1")
	e2e.WantHidden(t, []string{"item 1", "Zq41"}, map[string]string{
		"the pack": made.read(t, "changes.jsonl") + made.read(t, "changes.csv") + made.read(t, "account-changes.jsonl"),
	})
	e2e.WantMention(t, "the record", eve.Must("audit", "search", "--op", "admin", "--account", "eve"),
		"exported, as a pack of evidence, changes with table shop.items", "was reviewed: ticket CHG-7")

	downloaded := pack(saved(t, console.Send("GET", "/trail/evidence?op=insert", "").Body))
	p.Mirror.Stop()
	for _, sound := range []pack{made, downloaded} {
		e2e.WantMention(t, "the check", sound.verify(t, "--seal", kept).Stdout, "^Sound", `Key: afterimage\+`,
			"unreviewed: 1 of 3", "key of the kept seal")
	}
	content := e2e.ReadFile(t, filepath.Dir(string(made)), "pack.zip")
	content[len(content)/2]++
	e2e.WantFault(t, pack(saved(t, string(content))).verify(t), "not what was signed")

	e2e.Check(t, os.RemoveAll(e2e.Only(t, p.Mirror.DataDir, "sources/*/trail")))
	p.Mirror.Restart()
	p.Wait()
	e2e.WantList(t, "what is unreviewed in a rebuilt trail", unreviewed(), "2")
	p.Mirror.WantSound()
}

func TestAFollowerPassesOnReviewsAndPacks(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	c := rig.StartCluster(t)
	p := e2e.StartClusteredShop(t, c)
	p.Wait()
	follower, position := c.Others(c.Leader())[0], p.Search("--key", "id=1")[0].Position
	follower.Must("audit", "review", "--transaction", position, "--ticket", "CHG-7")
	if left := follower.Search("--key", "id=1", "--unreviewed"); len(left) > 0 {
		t.Errorf("a follower has %v as unreviewed", left)
	}
	made := makePack(t, follower.Client)
	c.Leader().Kill()
	rig.Eventually(t, func() error {
		result := follower.Run("audit", "review", "--transaction", position, "--ticket", "CHG-8")
		if result.Status != 0 {
			return errors.New(result.Stderr)
		}
		return nil
	})
	e2e.WantMention(t, "the next leader's pack", makePack(t, follower.Client).read(t, "changes.csv"), "CHG-7.*CHG-8")
	e2e.WantMention(t, "the check", made.verify(t, "--seal", saved(t, follower.Must("audit", "seal"))).Stdout, "^Sound")
}

// The server itself is the judge: a later snapshot has what the statements have led to.
func TestThePackHasTheGrantsThatTheServerHad(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", sandbox.Start(t, flavor), nil)
		e2e.CreateShop(p.Source)
		p.Source.Exec("CREATE USER old, gone, wide, bare", "GRANT SELECT, INSERT, UPDATE (name) ON shop.items TO old",
			"GRANT ALL ON shop.* TO wide WITH GRANT OPTION", "GRANT SELECT ON *.* TO bare")
		p.Wait()
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Source.Exec("CREATE USER 'ann'@'10.%' IDENTIFIED BY 'Zq41-password', bob", "DROP USER gone",
			"GRANT select, Delete ON shop.* TO 'ann'@'10.%', bob WITH GRANT OPTION", "GRANT PROCESS ON *.* TO bob",
			"REVOKE DELETE, GRANT OPTION ON shop.* FROM bob", "GRANT SELECT (id, name) ON TABLE shop.items TO bob",
			"REVOKE SELECT (id) ON shop.items FROM bob", "REVOKE INSERT, UPDATE ON shop.items FROM old",
			"RENAME USER old TO 'new'@'localhost'", "ALTER USER bob ACCOUNT LOCK",
			"GRANT ALL PRIVILEGES ON shop.* TO 'ann'@'10.%'", "REVOKE ALL PRIVILEGES, GRANT OPTION FROM bare",
			"REVOKE DROP ON shop.* FROM wide", "FLUSH PRIVILEGES")
		if flavor != sandbox.MySQL57 {
			p.Source.Exec("CREATE ROLE reader, writer", "GRANT SELECT ON shop.* TO reader",
				"GRANT reader TO bob WITH ADMIN OPTION", "GRANT reader TO 'ann'@'10.%'", "GRANT writer TO bob",
				"REVOKE reader FROM 'ann'@'10.%'", "DROP ROLE writer")
		}
		p.Wait()
		end := time.Now().UTC().Format(time.RFC3339Nano)
		folded := makePack(t, p.Mirror.Client).grants(t).Servers[0]
		p.Mirror.Must("snapshot", "create", p.Name)
		read := makePack(t, p.Mirror.Client).grants(t).Servers[0]
		if folded.Snapshot == read.Snapshot || len(folded.Accounts) != len(read.Accounts) {
			t.Fatalf("the log leads to\n%+v\nand the server has\n%+v", folded, read)
		}
		for i, got := range folded.Accounts {
			want, uncertain := read.Accounts[i], len(got.Unsettled) > 0
			// MariaDB gives a new role to its creator, whose account the log need not name.
			uncertain = uncertain || strings.HasPrefix(got.Account, "root@") && len(folded.Doubts) > 0
			same := got.Account == want.Account && got.Locked == want.Locked && slices.Equal(got.Grants, want.Grants)
			if !same && !uncertain || (len(got.Unsettled) > 0) != (got.Account == "wide@%") {
				t.Errorf("the log leads to\n%+v\nand the server has\n%+v", got, want)
			}
		}

		p.Source.Exec("DROP USER bob")
		e2e.AddUser(t, p.Mirror, "late", "admin")
		p.Wait()
		then := makePack(t, p.Mirror.Client, "--until", end).grants(t)
		if !slices.ContainsFunc(then.Servers[0].Accounts, func(h engine.Holder) bool { return h.Account == "bob@%" }) ||
			len(then.Mirror.Users) != 1 {
			t.Errorf("what came after the period counts: %+v and %+v", then.Servers, then.Mirror)
		}
		p.Source.Exec("DELETE FROM mysql.db WHERE user = 'wide'")
		p.Wait()
		e2e.WantMention(t, "the summary", makePack(t, p.Mirror.Client).read(t, "summary.html"), "written to directly")

		e2e.ApplyProfile(t, p, "brief", "tables: [shop.items], keep: 1s")
		e2e.DeleteProfile(p, "everything")
		rig.Eventually(t, func() error {
			summary := makePack(t, p.Mirror.Client).read(t, "summary.html")
			if !strings.Contains(summary, "a rule keeps its records for 1s") {
				return errors.New(summary)
			}
			e2e.WantMention(t, "the summary", summary, `no rule keeps \d+ account statements`)
			return nil
		})
	})
}

func TestASlipWithAPackIsPointedOut(t *testing.T) {
	e2e.LongOnly(t)
	p := e2e.AuditShop(t)
	p.Source.Exec("CREATE USER clerk", "DROP USER clerk")
	p.Wait()
	made := makePack(t, p.Mirror.Client, "--table", "shop.itemz", "--except-account", "nobody", "--until", "2999-01-01")
	result := made.verify(t, "--seal", saved(t, made.read(t, "seal.txt")))
	e2e.WantMention(t, "the check", result.Stdout+result.Stderr, "Warning: no table shop.itemz", "has not ended",
		"by the excepted nobody", "if it came from there, it proves nothing")
	for _, flag := range []string{"--evidence", "--seal", "--data"} {
		e2e.WantRefusal(t, p.Mirror.Run("audit", "verify", flag, ""), e2e.ExitUsage, flag+" is empty")
	}
	found := p.Search("--op", "account")
	e2e.WantRefusal(t, p.Mirror.Run("audit", "review", "--ticket", "CHG-7", "--transaction", found[0].Position,
		"--transaction", found[1].Position), e2e.ExitUsage, "give one")
}
