package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	accounts           = 100_000
	rowsPerTransaction = 20
	// soughtRow is in the history of each file.
	soughtRow = "77777"
	lookups   = 21
)

// growth measures a mirror with one log file behind it and with ten, and looks a row up among all their changes.
func growth(t rig.T, flavor sandbox.Flavor, size size) {
	passes := max(size.changes/10/accounts, 1)
	logs := writeHistory(t, flavor, passes)
	fmt.Printf("  11 files of %d changes each, %d to a transaction\n", passes*accounts, rowsPerTransaction)
	measure(size, func(f *figures) {
		apart(t, func(t rig.T) {
			g := grower{t: t, Mirror: single(t), folder: rig.TempDir(t), passes: passes}
			link(t, logs[0], g.folder)
			rig.Start(t, rig.Command{Args: []string{"agent", "--mirror", g.Listen, "--join", g.AddSource("bench"),
				"--dir", g.folder, "--from", "oldest", "--data", rig.TempDir(t)}})
			usual := g.measureAt(logs, 1)
			for _, path := range logs[2:10] {
				link(t, path, g.folder)
			}
			tenfold := g.measureAt(logs, 10)
			for _, pair := range []struct {
				name           string
				usual, tenfold float64
			}{
				{"seconds to take in a file", usual.ingest, tenfold.ingest},
				{"seconds to start", usual.start, tenfold.start},
				{"seconds for a row's history", usual.lookup, tenfold.lookup},
				{"the mirror's peak in MB", usual.memory, tenfold.memory},
			} {
				f.note(pair.name, pair.usual)
				f.hold("  "+pair.name+" at ten times the size, to that", pair.tenfold/pair.usual, target{atMost: 1.5})
			}
			theirs := f.note("mysqlbinlog -v | grep over ten files, seconds", grepLogs(t, flavor, logs[:10], 10*passes))
			f.hold("audit history, times as fast", theirs/tenfold.lookup, target{atLeast: 200})
		})
	})
}

// writeHistory returns 11 log files, each of which changes every account so many times. The first time inserts it.
func writeHistory(t rig.T, flavor sandbox.Flavor, passes int) (logs []string) {
	source := sandbox.Start(t, flavor, "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0")
	source.Exec("CREATE DATABASE sbtest", "USE sbtest",
		"CREATE TABLE accounts (id INT PRIMARY KEY, balance DECIMAL(12, 2) NOT NULL, owner VARCHAR(40) NOT NULL, "+
			"touched DATETIME NOT NULL)")
	for pass := range 11 * passes {
		writeAtOnce(t, source, accounts/rowsPerTransaction, func(n int) []string {
			last := n * rowsPerTransaction
			if pass > 0 {
				return []string{
					fmt.Sprintf("UPDATE accounts SET balance = balance + id %% 97 + 1, "+
						"touched = NOW() WHERE id BETWEEN %d AND %d", last-rowsPerTransaction+1, last),
				}
			}
			var rows []string
			for id := last - rowsPerTransaction + 1; id <= last; id++ {
				rows = append(rows, fmt.Sprintf("(%d, 0, MD5(%[1]d), NOW())", id))
			}
			return []string{"INSERT INTO accounts VALUES " + strings.Join(rows, ", ")}
		})
		if (pass+1)%passes == 0 {
			name, _, _ := strings.Cut(source.Position(), ":")
			logs = append(logs, filepath.Join(source.DataDir(), name))
			source.Exec("FLUSH BINARY LOGS")
		}
	}
	source.Stop()
	return logs
}

// grower is a mirror whose agent ships the files that appear in a folder.
type grower struct {
	*rig.Mirror
	t      rig.T
	folder string
	passes int
}

type costs struct{ ingest, start, lookup, memory float64 }

// measureAt waits until the mirror has so many files, and ends by giving it one more.
func (g grower) measureAt(logs []string, files int) (c costs) {
	g.WaitWithin("bench", drainTimeout)
	rig.Eventually(g.t, func() error { return allCompressed(g.Mirror) })
	history := func() {
		found := strings.Count(g.Must("audit", "history", "--table", "sbtest.accounts", "--key", "id="+soughtRow,
			"--format", "jsonl"), "\n")
		if found != files*g.passes {
			g.t.Fatalf("the row has %d changes, want %d", found, files*g.passes)
		}
	}
	// The first start also tidies up after all that was taken in.
	var starts, times []float64
	for range 3 {
		g.AwaitHealthy(g.URL)
		g.Stop()
		starts = append(starts, timed(func() {
			g.Process.Restart()
			awaitListening(g.t, g.Mirror)
		}))
	}
	g.WaitWithin("bench", drainTimeout)
	for range lookups {
		times = append(times, timed(history))
	}
	c.start, c.lookup = percentile(starts, 50), percentile(times, 50)
	c.ingest = timed(func() {
		link(g.t, logs[files], g.folder)
		g.WaitWithin("bench", drainTimeout)
	})
	c.memory = float64(peakMemory(g.t, g.Process))
	return c
}

func grepLogs(t rig.T, flavor sandbox.Flavor, logs []string, changes int) float64 {
	var found lineCounter
	read, grep := mysqlbinlog(t, flavor, logs), exec.CommandContext(t.Context(), "grep", "-aFx", "###   @1="+soughtRow)
	grep.Stdout = &found
	seconds := timed(func() { pipe(t, read, grep) })
	if want := 2*changes - 1; found.lines != want { // An update has two images.
		t.Fatalf("grep has found %d images of the row, want %d", found.lines, want)
	}
	return seconds
}

func link(t rig.T, path, folder string) {
	check(t, os.Link(path, filepath.Join(folder, filepath.Base(path))))
}
