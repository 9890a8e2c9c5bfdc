package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	filesOfADay, filesOfAYear = 100, 30_000
	timedRotations            = 40
	timedRestarts             = 3
)

// filesCost is in milliseconds.
type filesCost struct{ rotation, start, takeover float64 }

// sharedFiles sets a cluster that shares a year's files beside one that shares few.
func sharedFiles(t rig.T, flavor sandbox.Flavor, size size) {
	few, many := crowded(t, flavor, filesOfADay), crowded(t, flavor, filesOfAYear)
	measure(size, func(f *figures) {
		young, old := few(), many()
		compare := func(name string, young, old float64) {
			f.note(fmt.Sprintf("%s with %d files, in ms", name, filesOfADay), young)
			f.note(fmt.Sprintf("%s with %d files, in ms", name, filesOfAYear), old)
			f.hold("  to few, "+name, old/young, target{atMost: mostGrowth})
		}
		compare("rotation", young.rotation, old.rotation)
		compare("start", young.start, old.start)
		compare("takeover", young.takeover, old.takeover)
	})
}

// crowded founds a cluster on files that no source lists, so that only the cluster's own costs grow with them.
func crowded(t rig.T, flavor sandbox.Flavor, files int) (measure func() filesCost) {
	m := rig.StartMirror(t)
	folder := filepath.Join(m.DataDir, "sources", "unlisted", "archive", "epoch-1")
	check(t, os.MkdirAll(folder, 0o700))
	for i := range files {
		check(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("binlog.%06d.zst", i)), nil, 0o600))
	}
	c := rig.NewCluster(t).Found(m).Grow(2)
	p := m.Attach("bench", sandbox.Start(t, flavor, durableAndLogging(flavor)...), nil)
	p.Source.Exec("CREATE DATABASE small", "CREATE TABLE small.probes (id SERIAL)")
	p.Wait()
	m.Must("source", "set", p.Name, "--sync", "strict")
	p.Wait()
	const probe = "INSERT INTO small.probes VALUES ()"
	return func() filesCost {
		var rotations, starts, takeovers []float64
		for range timedRotations {
			rotations = append(rotations, 1000*timed(func() { p.Source.Exec("FLUSH BINARY LOGS", probe) }))
			time.Sleep(20 * time.Millisecond)
		}
		for range timedRestarts {
			leader := c.Leader()
			takeovers = append(takeovers, 1000*timed(func() {
				leader.Kill()
				p.Source.Exec(probe)
			}))
			starts = append(starts, 1000*timed(leader.Restart))
			c.AwaitFit()
		}
		return filesCost{percentile(rotations, 50), percentile(starts, 50), percentile(takeovers, 50)}
	}
}
