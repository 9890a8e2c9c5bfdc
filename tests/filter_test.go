package tests

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const private = "PRIVATE"

// eachFilteredShop starts the agent only after the table that it leaves out has rows.
func eachFilteredShop(t *testing.T, flags []string, test func(t *testing.T, p *rig.Pipeline)) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		for _, server := range []*sandbox.Server{p.Source, p.Standby} {
			createShop(server)
			server.Exec("CREATE TABLE shop.cards (id INT AUTO_INCREMENT PRIMARY KEY, number TEXT)",
				"CREATE VIEW shop.numbers AS SELECT number FROM shop.cards")
		}
		p.Source.Exec("INSERT INTO shop.cards (number) VALUES ('" + private + " before the start')")
		p.StartAgent(append(flags, "--from", p.Source.Position())...)
		test(t, p)
		wantNothingPrivate(t, p)
	})
}

func wantNothingPrivate(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	if count := p.Standby.Value("SELECT COUNT(*) FROM shop.cards"); count != "0" {
		t.Errorf("the standby has %s cards", count)
	}
	files, err := filepath.Glob(filepath.Join(p.Mirror.DataDir, "sources/*/archive/epoch-*/*.receipts"))
	if check(t, err); len(files) == 0 {
		t.Fatal("the archive has no files")
	}
	for _, path := range files {
		if bytes.Contains(readExpanded(t, strings.TrimSuffix(path, ".receipts")), []byte(private)) {
			t.Errorf("%s holds a value that was to be left out", path)
		}
	}
	wantHidden(t, []string{private}, map[string]string{"the trail": p.Mirror.Must("audit", "search", "--format", "jsonl"),
		"the status": p.Mirror.Must("status"), "the mirror's log": p.Mirror.Log()})
}

func TestFilteredValuesNeverLeaveTheHost(t *testing.T) {
	for name, flags := range map[string][]string{"exclude": {"--exclude", "*.cards"}, "include": {"--include", "*.items", "--capture", "protocol"}} {
		t.Run(name, func(t *testing.T) {
			eachFilteredShop(t, flags, func(t *testing.T, p *rig.Pipeline) {
				text := "SET binlog_rows_query_log_events = ON"
				if p.Source.Flavor == sandbox.MariaDB {
					text = "SET GLOBAL log_bin_compress = ON"
					defer p.Source.Exec("SET GLOBAL log_bin_compress = OFF")
				}
				p.Source.Exec(text, "USE shop",
					"BEGIN", "INSERT INTO items VALUES (1, 'kept')", "INSERT INTO cards (number) VALUES (REPEAT('"+private+"', 99))", "COMMIT",
					"UPDATE items, cards SET name = 'both', number = '"+private+" both'",
					"UPDATE cards, items SET number = '"+private+" again', name = 'again'",
					"INSERT INTO items SELECT 2, 'read' FROM cards WHERE number <> '"+private+"' LIMIT 1",
					"CREATE DATABASE elsewhere", "CREATE TABLE elsewhere.items (id INT)",
					"INSERT INTO elsewhere.items SELECT id FROM cards WHERE number <> '"+private+"' LIMIT 1",
					"ALTER TABLE cards ADD n INT",
					"SET binlog_format = STATEMENT", "SET @v = '"+private+" variable'", "INSERT INTO cards (number) VALUES (@v)",
					"INSERT INTO numbers VALUES ('"+private+" view')",
					"INSERT INTO items VALUES (3, 'statement')")
				first := logFile(p.Source.Position())
				p.Wait()
				p.Agent.Restart()
				p.Source.Exec("DELETE FROM shop.cards WHERE number = '"+private+" variable'", "FLUSH BINARY LOGS")
				addItems(p.Source, "4")
				p.Wait()

				const items = "SELECT * FROM shop.items ORDER BY id"
				wantList(t, "items", slices.Concat(p.Standby.Rows(items)...), slices.Concat(p.Source.Rows(items)...)...)
				wantRecords(t, "the cards in the trail", p.Search("--table", "shop.cards"), "ddl shop.cards")
				wantMention(t, "the first insert's SQL", p.Search("--key", "id=1")[0].SQL, "'kept'")
				wantMention(t, "the trail", p.Mirror.Must("audit", "search", "--op", "admin"), "filter is on.*"+regexp.QuoteMeta(flags[1]))
				if got, want := p.Status().Archived, p.Source.Position(); got != want {
					t.Errorf("the archive ends at %s, and the source's log at %s", got, want)
				}

				exported := t.TempDir()
				p.Mirror.Must("archive", "export", p.Name, exported)
				reader, err := p.Source.Flavor.Program("mysqlbinlog")
				check(t, err)
				out, err := exec.Command(reader, "--no-defaults", "--verify-binlog-checksum", "-v", filepath.Join(exported, first)).CombinedOutput()
				if err != nil || !strings.Contains(string(out), "'again'") {
					t.Errorf("the vendor's reader fails on the filtered file: %v\n%.2000s", err, out)
				}
			})
		})
	}
}

func TestWhatCannotBeFilteredStops(t *testing.T) {
	eachFilteredShop(t, []string{"--exclude", "shop.cards"}, func(t *testing.T, p *rig.Pipeline) {
		addItems(p.Source, "1")
		unsafe := map[string][]string{`both shop\.items.*shop\.cards`: {
			"SET binlog_format = STATEMENT", "UPDATE shop.items, shop.cards SET number = '" + private + "'"}}
		// The agent learns of this one from the source, as of any that is older than its log.
		for _, server := range []*sandbox.Server{p.Source, p.Standby} {
			server.Exec("SET sql_log_bin = 0",
				"CREATE FUNCTION shop.cards_held() RETURNS INT DETERMINISTIC RETURN (SELECT COUNT(*) FROM cards)")
		}
		p.Wait()
		p.Agent.Restart()
		unsafe[`routine shop\.cards_held.*shop\.cards`] = []string{
			"SET binlog_format = STATEMENT", "DELETE FROM shop.items WHERE id = shop.cards_held() - 9"}
		if flavor := p.Source.Flavor; flavor != sandbox.MariaDB && flavor != sandbox.MySQL57 {
			const compress = "SET binlog_transaction_compression = ON"
			p.Source.Exec(compress, "UPDATE shop.items SET name = 'compressed'")
			unsafe["compressed"] = []string{compress, "INSERT INTO shop.cards (number) VALUES (REPEAT('" + private + "', 99))"}
		}
		for reason, statements := range unsafe {
			position := p.Source.Position()
			p.Source.Exec(statements...)
			wantGiveUp(t, p.Agent, reason, "--withhold "+regexp.QuoteMeta(position))
			wantMention(t, "the status", p.AwaitState(rig.Stopped).Error, reason)
			p.Agent.Args = append(p.Agent.Args, "--withhold", position)
			p.Agent.Restart()
			p.AwaitState(rig.Streaming)
		}
		addItems(p.Source, "2")
		p.Wait()
		const items = "SELECT * FROM shop.items ORDER BY id"
		wantList(t, "items", slices.Concat(p.Standby.Rows(items)...), slices.Concat(p.Source.Rows(items)...)...)
	})
}

func TestAFilterIgnoresCaseWhereTheServerDoes(t *testing.T) {
	t.Parallel()
	p := startShop(t, sandbox.Start(t, sandbox.MariaDB, "--lower-case-table-names=1"), "--exclude", "shop.Cards")
	p.Source.Exec("CREATE TABLE shop.cards (number TEXT)", "INSERT INTO shop.Cards VALUES ('"+private+"')",
		"SET binlog_format = STATEMENT", "INSERT INTO SHOP.CARDS VALUES ('"+private+"')")
	p.Wait()
	wantNothingPrivate(t, p)
	wantMention(t, "the agent's log", p.Agent.Log(), "matches no table")
}
