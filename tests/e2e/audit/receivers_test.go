package audit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
)

// awaitLines returns a number of distinct lines. Repeats are allowed.
func awaitLines(t *testing.T, want int, read func() ([]byte, error)) (lines []string) {
	t.Helper()
	rig.Eventually(t, func() error {
		text, err := read()
		lines = nil
		seen := map[string]bool{}
		for line := range strings.Lines(string(text)) {
			if !seen[line] {
				lines, seen[line] = append(lines, line), true
			}
		}
		if len(lines) != want {
			return fmt.Errorf("got %d lines, want %d (%w): %.2000s", len(lines), want, err, text)
		}
		return nil
	})
	return lines
}

func TestFilesGetChangesOrTransactionsWhileTheyAreAllowed(t *testing.T) {
	p, folder := e2e.AuditShop(t), rig.TempDir(t)
	in := func(name string, want int) []string {
		t.Helper()
		return awaitLines(t, want, func() ([]byte, error) { return os.ReadFile(filepath.Join(folder, name)) })
	}
	p.Wait()
	p.Mirror.Must("receiver", "allow", folder)
	e2e.ApplyProfile(t, p, "watch",
		fmt.Sprintf("tables: shop.items, mask: name, alert: ['file://%s/rows.jsonl', 'kafka://u:S3cr3t@%s/dead']",
			folder, rig.FreeAddr(t)),
		fmt.Sprintf("ops: insert, alert: 'file://%s/sums.jsonl', alert_per: transaction", folder))
	p.Source.Exec("INSERT INTO shop.items VALUES (1, 'S3cr3t'), (2, ''), (3, '')",
		"DELETE FROM shop.items WHERE id = 2")
	rows := in("rows.jsonl", 4)
	e2e.WantMention(t, "the first row", rows[0], `"after":{"id":"?1"?,"name":"<masked>"}`)
	e2e.WantMention(t, "the transaction", in("sums.jsonl", 1)[0], `"op":"transaction"`,
		`"counts":\[{"op":"insert","database":"shop","table":"items","changes":3}\]`)
	e2e.AwaitWarning(t, p, "waiting for kafka://127.0.0.1")

	e2e.WantMention(t, "the revocation", p.Mirror.Run("receiver", "revoke", folder).Stderr, "profile watch .* wait")
	e2e.AddItems(p.Source, "4")
	e2e.AwaitWarning(t, p, "rows.jsonl, which is not taking them: "+folder+" is not allowed")
	in("rows.jsonl", 4)
	shown := p.Mirror.Must("profile", "show", "watch")
	e2e.WantMention(t, "applying what was shown", p.Mirror.Must("profile", "apply", e2e.TempFile(t, "%s", shown)),
		"unchanged")
	record := p.Mirror.Must("audit", "search", "--op", "admin")
	e2e.WantMention(t, "the record", record, "was allowed to receive rows", "is no longer allowed",
		"an admin has named that in the profile watch")
	e2e.WantHidden(t, []string{"S3cr3t"}, map[string]string{
		"the profile": shown, "the list": p.Mirror.Must("profile", "list", "--json"), "the record": record,
		"the status": p.Mirror.Must("status", "--json"), "the log": p.Mirror.Log(), "the file": strings.Join(rows, ""),
		"the metrics": e2e.CallAPI(t, p.Mirror.Client, "GET", "/metrics", "").Body,
		"the page":    e2e.ConsoleOf(t, p.Mirror.Client).Send("GET", "/profiles", "").Body,
	})
	p.Mirror.Must("receiver", "allow", folder)
	in("rows.jsonl", 5)
	in("sums.jsonl", 2)
}

func TestAnotherClientReadsWhatKafkaWasSent(t *testing.T) {
	e2e.LongOnly(t)
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("there is no kcat; run scripts/install kcat")
	}
	p := e2e.AuditShop(t)
	cluster, err := kfake.NewCluster(kfake.SeedTopics(1, "audit"))
	e2e.Check(t, err)
	defer cluster.Close()
	broker := cluster.ListenAddrs()[0]
	topic := func() ([]byte, error) {
		return exec.CommandContext(t.Context(), "kcat", "-b", broker, "-C", "-t", "audit", "-e",
			"-f", "%k %s\n").Output()
	}
	p.Source.Exec("CREATE TABLE shop.cards (number VARCHAR(20) PRIMARY KEY)")
	p.Wait()
	p.Mirror.Must("receiver", "allow", "127.0.0.1")
	e2e.ApplyProfile(t, p, "stream", "tables: 'shop.*', mask: cards.number, alert: 'kafka://"+broker+"/audit'")
	const rows = 20_000
	p.Source.Exec(fmt.Sprintf("INSERT INTO shop.items SELECT seq, '' FROM shop.seq_1_to_%d", rows))
	p.Wait()
	p.Mirror.Kill()
	p.Mirror.Restart()
	p.Source.Exec("INSERT INTO shop.cards VALUES ('4111-1111')")
	lines := awaitLines(t, rows+1, topic)
	for i, line := range lines[:rows] {
		if key := fmt.Sprintf(`"table":"items","key":{"id":"%d"}} {"id":`, i+1); !strings.Contains(line, key) {
			t.Fatalf("record %d is %s", i+1, line)
		}
	}
	e2e.WantMention(t, "a masked key", lines[rows], `"key":{"number":"<masked>"}} {`)
	e2e.WantHidden(t, []string{"4111-1111"}, map[string]string{"the record": lines[rows]})
}
