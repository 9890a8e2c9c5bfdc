package main

import (
	"bufio"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// aged is one table in a snapshot, and updates of its rows after that.
type aged struct {
	*rig.Pipeline
	t    rig.T
	rows int
	end  string
}

// past times `audit show` beside a restore of the same table.
func past(t rig.T, flavor sandbox.Flavor, size size) {
	size.tables, size.rows = 1, size.megabytes*1e6/sysbenchRow
	fmt.Printf("  %d sysbench rows, about %d MB of values, and then %d updates of one row each\n", size.rows,
		size.megabytes, size.hour)
	tenth := size
	tenth.rows, tenth.hour = size.rows/10, size.hour/10
	small := age(t, flavor, tenth)
	_, smallPeak := small.showAll()
	small.Mirror.Stop()
	small.Agent.Stop()
	small.Source.Kill()

	a := age(t, flavor, size)
	measure(size, func(f *figures) {
		all, peak := a.showAll()
		f.note("audit show, the table, s", all)
		one := f.note("audit show, one row, s", a.showOne())
		restore := f.note("restore --table, s", a.restore())
		f.hold("  ratio, the table", restore/all, target{atLeast: 5})
		f.hold("  ratio, one row", restore/one, target{atLeast: 100})
		f.note("the mirror's peak memory, MB", float64(peak))
		f.hold("  ratio to a tenth of rows and log", float64(peak)/float64(smallPeak), target{atMost: mostGrowth})
	})
}

func age(t rig.T, flavor sandbox.Flavor, size size) aged {
	source := sysbench{t, size}.fullSource(flavor)
	source.Restart("--log-bin=binlog", "--innodb-buffer-pool-size=2G", "--sync-binlog=0",
		"--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0", "--max-binlog-size=100M")
	source.Exec(fmt.Sprintf("CREATE PROCEDURE sbtest.age(n INT) WHILE n > 0 DO "+
		"UPDATE sbtest1 SET c = SHA2(n, 384) WHERE id = 1 + n * 7919 %% %d; SET n = n - 1; END WHILE", size.rows))
	p := rig.StartMirror(t).Register("bench", source, nil)
	p.StartAgent()
	p.Mirror.WaitWithin(p.Name, drainTimeout)
	begin(t, vendorCommand(t, source, "mysql", "-e", fmt.Sprintf("CALL sbtest.age(%d)", size.hour)))()
	p.Mirror.WaitWithin(p.Name, drainTimeout)
	return aged{p, t, size.rows, source.Position()}
}

func (a aged) show(flags ...string) []string {
	return append([]string{"audit", "show", "--table", "sbtest.sbtest1", "--at", a.end, "--format", "jsonl"}, flags...)
}

// showAll restarts the mirror first, so that its peak is that of this question.
func (a aged) showAll() (seconds float64, peak int) {
	a.Mirror.Restart()
	a.Mirror.WaitWithin(a.Name, drainTimeout)
	file, err := os.Create(filepath.Join(rig.TempDir(a.t), "rows.jsonl"))
	check(a.t, err)
	defer os.Remove(file.Name())
	defer file.Close()
	seconds = timed(func() { a.Mirror.Stream(file, a.show()...) })
	peak = peakMemory(a.t, a.Mirror.Process)
	_, err = file.Seek(0, 0)
	check(a.t, err)
	a.requireRows(bufio.NewScanner(file), "TRUE")
	return seconds, peak
}

func (a aged) showOne() float64 {
	key, lines := fmt.Sprint("id=", 1+1000*7919%a.rows), ""
	seconds := timed(func() { lines = a.Mirror.Must(a.show("--key", key)...) })
	a.requireRows(bufio.NewScanner(strings.NewReader(lines)), key)
	return seconds
}

func (a aged) requireRows(lines *bufio.Scanner, condition string) {
	var count, sum uint64
	for lines.Scan() {
		count, sum = count+1, sum+uint64(crc32.ChecksumIEEE(lines.Bytes()))
	}
	check(a.t, lines.Err())
	want := a.Source.Value(`SELECT CONCAT(COUNT(*), ' ', SUM(CRC32(CONCAT('{"id":"', id, '","k":"', k, '","c":"', c,
		'","pad":"', pad, '"}')))) FROM sbtest.sbtest1 WHERE ` + condition)
	if got := fmt.Sprint(count, sum); got != want {
		a.t.Fatalf("the rows' count and sum are %s, and on the source %s", got, want)
	}
}

func (a aged) restore() float64 {
	target := sandbox.Start(a.t, a.Source.Flavor,
		append(durableAndLogging(a.Source.Flavor), "--innodb-buffer-pool-size=2G")...)
	defer target.Kill()
	seconds := timed(func() {
		a.Mirror.Stream(io.Discard, "restore", a.Name, "--to", target.DSN(), "--table", "sbtest.sbtest1")
	})
	requireChecksums(a.t, target, checksums(a.Source))
	return seconds
}
