package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// naming sets the throughput of a source whose agent runs the connection log against one whose agent does not. The
// mirror is stopped meanwhile, as it would be on another host.
func naming(t rig.T, flavor sandbox.Flavor, size size) {
	bench := sysbench{t, size}
	source := sandbox.Start(t, flavor, durableAndLogging(flavor)...)
	bench.prepare(source)
	p := single(t).Register("bench", source, nil)
	p.StartAgent("--from", source.Position())
	p.Wait()
	p.Mirror.Stop()
	plain := p.Agent.Args
	length := max(size.flood/6, time.Second)
	fmt.Printf("  sysbench oltp_write_only at full speed, for %s each; server %s\n", length,
		source.Value("SELECT VERSION()"))
	rate := func(auto bool) float64 {
		p.Agent.Stop()
		p.Agent.Args = plain
		if auto {
			p.Agent.Args = slices.Concat(plain, []string{"--connection-log", "auto"})
		}
		p.Agent.Restart()
		rig.Eventually(t, func() error {
			on := source.Rows("SHOW GLOBAL VARIABLES WHERE Value = 'ON' AND " +
				"Variable_name IN ('general_log', 'server_audit_logging')")
			if (len(on) > 0) != auto {
				return fmt.Errorf("these logs are on: %v", on)
			}
			return nil
		})
		return bench.runFor(source, length, 0)
	}
	rate(false) // It warms the server up.
	measure(size, func(f *figures) {
		// In this order, a server that slows down or speeds up favors neither.
		without, with := rate(false), rate(true)
		with, without = (with+rate(true))/2, (without+rate(false))/2
		f.note("transactions a second with polling alone", without)
		f.note("transactions a second with --connection-log auto", with)
		f.hold("  to polling alone", with/without, target{atLeast: 0.95})
	})
}
