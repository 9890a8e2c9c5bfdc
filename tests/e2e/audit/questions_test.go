package audit

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestARowIsFollowedThroughRenamesAndKeyChanges(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("USE shop", "INSERT INTO items VALUES (1, 'earlier tenant')", "DELETE FROM items",
			"INSERT INTO items VALUES (1, 'a'), (5, 'bystander')", "UPDATE items SET id = 2 WHERE id = 1",
			"INSERT INTO items VALUES (1, 'later tenant')",
			"CREATE TABLE goods LIKE items", "RENAME TABLE items TO tmp, goods TO items, tmp TO goods",
			"INSERT INTO items VALUES (2, 'namesake')",
			"UPDATE goods SET id = 3 WHERE id = 2", "ALTER TABLE goods RENAME TO wares",
			"UPDATE wares SET name = 'b' WHERE id IN (3, 5)",
			"UPDATE wares SET id = 4 WHERE id = 3", "DELETE FROM wares WHERE id = 4",
			"INSERT INTO wares VALUES (4, 'next tenant')")
		p.Wait()
		for _, start := range [][2]string{{"shop.goods", "id=3"}, {"shop.wares", "id=3"}} {
			var got []string
			for _, r := range e2e.ParseRecords(t,
				p.Mirror.Must("audit", "history", "--table", start[0], "--key", start[1], "--format", "jsonl")) {
				got = append(got, r.String())
				if r.Op == "ddl" {
					got[len(got)-1] = strings.Fields(r.SQL)[0]
				}
			}
			e2e.WantList(t, "the history of "+start[0], got, "insert shop.items {id=1 name=a}",
				"update shop.items {id=1 name=a} {id=2 name=a}", "RENAME",
				"update shop.goods {id=2 name=a} {id=3 name=a}", "ALTER",
				"update shop.wares {id=3 name=a} {id=3 name=b}",
				"update shop.wares {id=3 name=b} {id=4 name=b}", "delete shop.wares {id=4 name=b}")
		}
		e2e.WantRefusal(t, p.Mirror.Run("audit", "history", "--table", "shop.*", "--key", "id=1"), e2e.ExitUsage,
			"one --table")
	})
}

func TestFollowShowsEachRecordOnce(t *testing.T) {
	p := e2e.AuditShop(t)
	e2e.AddItems(p.Source, "1")
	p.Wait()
	follower := rig.Start(t, rig.Command{
		Args: []string{"audit", "search", "--follow", "--op", "insert,admin", "--format", "jsonl"}, Env: p.Mirror.Env(),
	})
	await := func(text string) {
		rig.Eventually(t, func() error {
			if !strings.Contains(follower.Log(), text) {
				return fmt.Errorf("it has not shown %s:\n%s", text, follower.Log())
			}
			return nil
		})
	}
	await("item 1")
	p.Source.Exec("FLUSH BINARY LOGS")
	e2e.AddItems(p.Source, "2")
	await("item 2")
	e2e.ApplyProfile(t, p, "again", "since: 1h")
	p.Mirror.Must("snapshot", "create", p.Name)
	await("the snapshot")
	e2e.AddItems(p.Source, "3")
	await("item 3")
	follower.Stop()
	for _, text := range []string{
		`"name":"item 1"`, `"name":"item 2"`, `"name":"item 3"`, "profile again", "the snapshot", "of 3 changes",
	} {
		if count := strings.Count(follower.Log(), text); count != 1 {
			t.Errorf("it has shown %s %d times:\n%s", text, count, follower.Log())
		}
	}
}

func TestEachAnswerEndsWithItsCoverage(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("INSERT INTO shop.items VALUES (1, '=1+1'), (2, '<img src=x>')",
			"DELETE FROM shop.items WHERE id = 1")
		p.Wait()
		ask := func(args ...string) rig.Result {
			return p.Mirror.Run(append([]string{"audit"},
				append(args, "--table", "shop.items", "--op", "insert,delete")...)...)
		}
		e2e.WantMention(t, "the coverage", ask("search").Stderr, "the log is continuous", "never verified",
			`everything \[all tables, keep 30d\]`, `attributed: \d of 3`)
		p.Mirror.Must("verify", p.Name)
		csv := ask("search", "--format", "csv")
		e2e.WantMention(t, "the coverage", csv.Stderr, "last verified .* 0 differences", "of 3 changes")
		page := ask("search", "--format", "html").Stdout
		e2e.WantMention(t, "the page", page, "&lt;img", "the log is continuous", "of 3 changes")
		if strings.Contains(page, "<img") || strings.Contains(csv.Stdout, ",=1+1") ||
			!strings.HasPrefix(ask("search", "--format", "xlsx").Stdout, "PK") {
			t.Errorf("a value is not text, or there is no workbook:\n%s\n%s", page, csv)
		}
		var report struct {
			Lines []struct {
				Group  []string
				Counts map[string]int
			}
		}
		e2e.Check(t, json.Unmarshal([]byte(ask("report", "--by", "source,table", "--format", "json").Stdout), &report))
		if got, want := fmt.Sprint(report.Lines), "[{[main shop.items] map[delete:1 insert:2]}]"; got != want {
			t.Errorf("the report is %s, want %s", got, want)
		}
		e2e.WantRefusal(t, ask("report", "--by", "colour"), e2e.ExitUsage, "colour", "account")
		p.Agent.Stop()
		p.AwaitState(rig.WaitingForAgent)
		e2e.WantMention(t, "the coverage", ask("search", "--since", "2001-01-01").Stderr, "no agent is connected",
			"begins at")
	})
}

func TestAWindowSeesCorrectionsDuringAndAfterARun(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", sandbox.Borrow(t, flavor), nil)
		e2e.CreateShop(p.Source)
		p.Source.Exec("CREATE TABLE shop.results (n INT)")
		e2e.DeleteProfile(p, "everything") // No rule can make a window look clean.
		open := func() rig.Result {
			return p.Mirror.Run("window", "open", "nightly", "--source", "main", "--table", "shop.items")
		}
		wantClosed := func(status int, verdict string, want ...string) {
			t.Helper()
			result := p.Mirror.Run("window", "close", "nightly", "--format", "jsonl")
			if result.Status != status {
				t.Errorf("want exit status %d, got %s", status, result)
			}
			e2e.WantMention(t, "the verdict", result.Stderr, verdict, "continuous")
			e2e.WantRecords(t, "the changes", e2e.ParseRecords(t, result.Stdout), want...)
		}
		e2e.AddItems(p.Source, "1")
		open()
		e2e.WantRefusal(t, open(), e2e.ExitFailed, "close it first")
		p.Source.Exec("INSERT INTO shop.results VALUES (1)")
		wantClosed(0, "0 changes during")
		wantClosed(0, "0 after")
		e2e.AddItems(p.Source, "2")
		p.Mirror.Restart()
		wantClosed(e2e.ExitFound, "0 changes during.* 1 after", "insert shop.items {id=2 name=item 2}")

		open()
		p.Source.Exec("SET TIMESTAMP = 1000000000", "DELETE FROM shop.items WHERE id = 1")
		wantClosed(e2e.ExitFound, "1 change during", "delete shop.items {id=1 name=item 1}")
		open()
		p.Source.Exec("DROP DATABASE shop")
		if result := p.Mirror.Run("window", "close", "nightly"); result.Status != e2e.ExitFound ||
			!strings.Contains(result.Stdout, "DROP DATABASE") {
			t.Errorf("dropping the database gave %s", result)
		}
		p.Agent.Stop()
		p.StartAgent("--exclude", "shop.it*")
		p.Wait()
		e2e.WantMention(t, "the warning", open().Stderr, "filter leaves out")
		e2e.WantRefusal(t, p.Mirror.Run("window", "close", "nightly"), e2e.ExitFailed, "proves nothing")
		e2e.WantRefusal(t, p.Mirror.Run("window", "close", "weekly"), e2e.ExitFailed, "no window")
	})
}
