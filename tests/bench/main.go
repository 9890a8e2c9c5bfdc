// Bench measures the built binary on real servers, and fails if it misses a
// target. Run it with "make bench"; AFTERIMAGE_TEST_SERVERS chooses the servers.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/standalone"
)

// size is how much work a benchmark does.
type size struct {
	runs, tables, rows, transactions, changes, megabytes, schema, hour, days, seals int
	flood                                                                           time.Duration
}

// A benchmark prints its figures, and fails t if they or the data are wrong.
type benchmark struct {
	name string
	run  func(t rig.T, flavor sandbox.Flavor, size size)
}

var benchmarks = []benchmark{
	{"drain", drain},
	{"encryption", encryption},
	{"bucket", bucket},
	{"against", against},
	{"shapes", shapes},
	{"delay", delay},
	{"distant", distant},
	{"flood", flood},
	{"sync", synced},
	{"triggers", triggers},
	{"naming", naming},
	{"footprint", footprint},
	{"growth", growth},
	{"age", ageing},
	{"rotations", rotations},
	{"disk", localDisk},
	{"channels", channels},
	{"baseline", baseline},
	{"past", past},
	{"stall", stall},
	{"switchover", switchover},
	{"takeover", takeover},
	{"neighbor", neighbor},
	{"files", sharedFiles},
	{"large", large},
	{"tables", tables},
}

func main() {
	var size size
	flag.IntVar(&size.tables, "tables", 4, "number of tables")
	flag.IntVar(&size.rows, "rows", 100_000, "rows in each table")
	flag.IntVar(&size.transactions, "transactions", 20_000, "transactions in the backlog")
	flag.IntVar(&size.changes, "changes", 5_000_000, "changes in the larger trail of growth")
	flag.IntVar(&size.runs, "runs", 3, "runs of which to take the median")
	flag.DurationVar(&size.flood, "flood", time.Minute, "how long the source runs at full speed")
	flag.IntVar(&size.megabytes, "megabytes", 1000,
		"size of the source in baseline, past and neighbor, and of the transaction in large")
	flag.IntVar(&size.hour, "hour", 300*3600, "transactions in the log of past")
	flag.IntVar(&size.schema, "schema", 10_000, "tables in the larger schema of tables")
	flag.IntVar(&size.days, "days", 365, "days that the older mirror of age has been through")
	flag.IntVar(&size.seals, "seals", 1000, "seals in each of those days; steady writes make 108000")
	flag.StringVar(&otherBinary, "against", "", "another build, with which the benchmark of that name compares")
	flag.StringVar(&onlyShapes, "shape", "", "a part of the names of the backlogs that shapes runs (default all)")
	only := flag.String("run", "", "the benchmarks to run, with commas (default all)")
	flag.Parse()

	chosen := slices.DeleteFunc(benchmarks, func(b benchmark) bool {
		return *only != "" && !slices.Contains(strings.Split(*only, ","), b.name)
	})
	if len(chosen) == 0 || min(size.runs, size.changes, size.tables, size.rows, size.transactions, size.megabytes,
		size.schema/schemaRatio, size.days) < 1 {
		flag.Usage()
		os.Exit(2)
	}
	flavors, err := sandbox.Chosen()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	if !runAll(chosen, flavors, size) {
		os.Exit(1)
	}
}

// runAll goes on after a failure, for the other figures, but not after Ctrl-C.
func runAll(chosen []benchmark, flavors []sandbox.Flavor, size size) bool {
	return standalone.Run(func(all *standalone.T) {
		for _, b := range chosen {
			for _, flavor := range flavors {
				fmt.Printf("\n%s on %s, %d CPUs\n", b.name, flavor, runtime.NumCPU())
				if !standalone.Run(func(t *standalone.T) { b.run(t, flavor, size) }) {
					all.Errorf("FAIL: %s on %s", b.name, flavor)
				}
				if all.Context().Err() != nil {
					all.Fatalf("interrupted")
				}
			}
		}
		for _, miss := range missed {
			all.Errorf("MISSED: %s", miss)
		}
	})
}
