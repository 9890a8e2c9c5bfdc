package capture

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestFileNumbersPastSixDigitsWithoutChecksums(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Start(t, flavor, "--binlog-checksum=NONE")
		source.Stop()
		// A server numbers its next file after the highest that it finds.
		e2e.Check(t, os.WriteFile(filepath.Join(source.DataDir(), "binlog.999998"), nil, 0o600))
		source.Restart()
		p := rig.StartMirror(t).Attach("main", source, sandbox.Borrow(t, flavor))
		e2e.CreateShop(source)
		e2e.AddItems(source, "1")
		source.Exec("FLUSH BINARY LOGS")
		e2e.AddItems(source, "2")
		source.Exec("SET GLOBAL binlog_checksum = CRC32")
		e2e.AddItems(source, "3")
		p.Converge()
		var files []string
		for _, record := range p.Search("--op", "insert") {
			files = append(files, e2e.LogFile(record.Position))
		}
		e2e.WantList(t, "the inserts' files", files, "binlog.999999", "binlog.1000000", "binlog.1000001")
	})
}

func TestTableIDsAreReusedAfterARestart(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE TABLE shop.twin LIKE shop.items")
		p.Wait()
		p.Mirror.Must("source", "pause", p.Name)
		for _, table := range []string{"items", "twin"} {
			p.Source.Restart()
			p.Source.Exec("INSERT INTO shop." + table + " VALUES (1, '" + table + "')")
		}
		p.Mirror.Must("source", "resume", p.Name)
		p.Converge()
		e2e.WantRecords(t, "the trail", p.Search("--op", "insert"), "insert shop.items {id=1 name=items}",
			"insert shop.twin {id=1 name=twin}")
	})
}

func TestARowTooLargeForTheStandbysPacketsIsApplied(t *testing.T) {
	e2e.EachShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("CREATE TABLE shop.files (id INT PRIMARY KEY, body LONGBLOB)")
		p.Wait()
		p.Standby.Exec("SET GLOBAL max_allowed_packet = 65536")
		p.Mirror.Restart()
		p.Source.Exec("INSERT INTO shop.files SELECT a.n * 4 + b.n, REPEAT('x', 20000) FROM " +
			"(SELECT 0 n UNION SELECT 1 UNION SELECT 2) a, (SELECT 0 n UNION SELECT 1 UNION SELECT 2) b")
		p.Wait()
		p.Source.Exec("INSERT INTO shop.files VALUES (99, REPEAT('x', 60000))")
		p.Wait()
		if size := p.Standby.Value("SELECT @@global.max_allowed_packet"); size != "65536" {
			t.Errorf("the standby is left with a max_allowed_packet of %s", size)
		}
		p.Standby.Exec("SET GLOBAL max_allowed_packet = DEFAULT")
		p.Converge()
	})
}

func TestPositionsPastFourGiB(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	const flavor = sandbox.MariaDB // One is enough: the servers differ in nothing that this touches.
	p := rig.StartMirror(t).Attach("main", sandbox.Start(t, flavor), sandbox.Start(t, flavor, "--skip-log-bin"))
	e2e.CreateShop(p.Source)
	p.Source.Exec("CREATE TABLE shop.big (id INT PRIMARY KEY, n INT, body LONGTEXT CHARSET latin1)",
		"INSERT INTO shop.big VALUES (1, 0, REPEAT('x', 4 << 20))")
	// Only a transaction can carry a file past max_binlog_size.
	p.Source.Exec(slices.Concat([]string{"BEGIN"}, slices.Repeat([]string{"UPDATE shop.big SET n = n + 1"}, 520),
		[]string{"INSERT INTO shop.items VALUES (1, 'last')", "COMMIT"})...)
	p.Mirror.WaitWithin(p.Name, 10*rig.Patience)
	p.Mirror.Restart()
	p.Converge()
	e2e.WantItemsAudited(t, p, "1")
	applied, err := rig.ParsePosition(p.Standby.Value("SELECT position FROM afterimage.checkpoint"))
	if err != nil || applied.Offset < 1<<32 {
		t.Errorf("the standby is at %+v (%v), which is not past 4 GiB", applied, err)
	}
}

func TestInspectAgreesWithTheTrail(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.AddItems(p.Source, "1")
		p.Source.Exec("FLUSH BINARY LOGS", "ALTER TABLE shop.items ADD n INT FIRST", "UPDATE shop.items SET n = 5",
			"DELETE FROM shop.items")
		p.Wait()
		files, err := filepath.Glob(filepath.Join(p.Source.DataDir(), "binlog.0*"))
		e2e.Check(t, err)
		got := rig.Run(t, rig.Command{
			Args: slices.Concat([]string{"inspect", "--format", "jsonl", "--table", "shop.*"}, files),
		})
		// Only a mirror knows these.
		want := regexp.MustCompile(`"(source|read_at|epoch)":[^,]*,`).ReplaceAllString(p.Mirror.Must("audit", "search",
			"--format", "jsonl", "--table", "shop.*"), "")
		want = regexp.MustCompile(`"actor":{.*`).ReplaceAllString(want, `"actor":{"evidence":"unknown"}}`)
		if got.Status != 0 || got.Stdout != want || strings.Count(want, "\n") != 5+1 {
			t.Errorf("inspect gave %s\nand the trail\n%s", got, want)
		}
	})
}
