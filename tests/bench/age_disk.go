package main

import (
	"fmt"
	"path/filepath"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// localDisk measures what a change adds to the stores that never leave the mirror's disk. The agent runs beside the
// load, as it finds out who made a transaction only then.
func localDisk(t rig.T, flavor sandbox.Flavor, size size) {
	load, source := sysbench{t, size}, sandbox.Start(t, flavor)
	load.prepare(source)
	changes := size.transactions * changesPerTransaction
	fmt.Printf("  %d sysbench oltp_write_only transactions of %d changes\n", size.transactions, changesPerTransaction)
	measure(size, func(f *figures) {
		apart(t, func(t rig.T) {
			source.Exec("FLUSH BINARY LOGS")
			p := single(t).Attach("bench", source, nil)
			load.run(source)
			p.Mirror.WaitWithin(p.Name, drainTimeout)
			requireTrail(t, p.Mirror, "sbtest.*", changes)
			var unnamed lineCounter
			p.Mirror.Stream(&unnamed, "audit", "search", "--format", "jsonl", "--table", "sbtest.*",
				"--account", "unknown")
			f.note("share of the changes that have an account", 1-float64(unnamed.lines)/float64(changes))
			p.Mirror.Restart() // A store keeps its newest part in a log of its own until then.
			p.Mirror.Stop()
			for _, store := range [][2]string{
				{"trail", "the trail"}, {"queue", "the queue"}, {"facts", "the index of facts"},
			} {
				f.note("bytes for each change in "+store[1],
					bytesIn(t, filepath.Join(sourceFolder(t, p.Mirror), store[0]))/float64(changes))
			}
		})
	})
}
