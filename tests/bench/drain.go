package main

import (
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	targetRatio  = 3
	drainTimeout = time.Hour
)

var modes = []string{"replay", "sql"}

// drain times one backlog through a native replica, and then through the whole product in each mode.
func drain(t rig.T, flavor sandbox.Flavor, size size) {
	load := sysbench{t, size}
	source := sandbox.Start(t, flavor, durableAndLogging(flavor)...)
	fmt.Printf("  %d sysbench oltp_write_only transactions over %d × %d rows; server %s\n",
		size.transactions, size.tables, size.rows, source.Value("SELECT VERSION()"))
	load.prepare(source)
	prepared := load.checksums(source)
	source.Stop()
	replica := source.Clone()
	standbys := map[string]*sandbox.Server{}
	for _, mode := range modes {
		standbys[mode] = source.Clone()
	}
	source.Restart()

	from := source.Position()
	load.run(source)
	to := source.Position()
	source.Restart() // Or flushing its dirty pages would slow whichever goes first.
	final := load.checksums(source)

	// Taking the checksums also warms each buffer pool alike.
	load.requireChecksums("the fresh replica", replica, prepared)
	native := drainNatively(t, source, replica, from, to)
	load.requireChecksums("the native replica", replica, final)
	replica.Kill()
	printRate("native replica", size, native)

	for _, mode := range modes {
		load.requireChecksums("the fresh standby", standbys[mode], prepared)
		product := drainWith(t, mode, source, standbys[mode], from, size)
		load.requireChecksums("the standby", standbys[mode], final)
		standbys[mode].Kill()
		printRate("apply "+mode, size, product)

		ratio := native.Seconds() / product.Seconds()
		fmt.Printf("    ratio %.2f; checksums equal the source's, and the trail has all %d changes\n",
			ratio, size.transactions*changesPerTransaction)
		if ratio < targetRatio {
			t.Errorf("the ratio of %s is below %d", mode, targetRatio)
		}
	}
}

// drainWith times a mirror of its own, from its agent's start until standby and trail have all.
func drainWith(t rig.T, mode string, source, standby *sandbox.Server, from string, size size) time.Duration {
	pipeline := rig.StartMirror(t).Register("bench", source, standby)
	pipeline.Mirror.Must("source", "set", pipeline.Name, "--apply", mode)
	start := time.Now()
	pipeline.StartAgent("--from", from)
	pipeline.Mirror.WaitWithin(pipeline.Name, drainTimeout)
	elapsed := time.Since(start)
	requireTrail(t, pipeline.Mirror, size.transactions*changesPerTransaction)
	pipeline.Agent.Stop()
	pipeline.Mirror.Stop()
	return elapsed
}

// durableAndLogging are the settings of all the servers. They also give back the
// vendor's default redo log, which a sandbox shrinks.
func durableAndLogging(flavor sandbox.Flavor) []string {
	options := []string{"--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"}
	switch flavor {
	case sandbox.MariaDB:
		return append(options, "--log-slave-updates", "--innodb-log-file-size=96M")
	case sandbox.MySQL57:
		return append(options, "--log-slave-updates", "--innodb-log-file-size=48M")
	default:
		return append(options, "--log-replica-updates", "--innodb-redo-log-capacity=100M")
	}
}

func requireTrail(t rig.T, mirror *rig.Mirror, want int) {
	decoded := 0
	mirror.Scan(func(r rig.Record) {
		if !r.Unresolved && (r.Before["pad"] != nil || r.After["pad"] != nil) {
			decoded++
		}
	}, "--table", "sbtest.*")
	if decoded != want {
		t.Fatalf("the trail has %d decoded changes, want %d", decoded, want)
	}
}

func printRate(what string, size size, elapsed time.Duration) {
	fmt.Printf("  %-15s %7.1f s %7.0f transactions/s\n", what, elapsed.Seconds(), float64(size.transactions)/elapsed.Seconds())
}
