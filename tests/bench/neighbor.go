package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// neighbor times the commits of a source with --sync strict on three nodes, with and without another's snapshot.
func neighbor(t rig.T, flavor sandbox.Flavor, size size) {
	c := rig.StartCluster(t)
	large := c.Nodes[0].Attach("large", randomSource(t, flavor, size.megabytes), nil)
	p := c.Nodes[0].Attach("small", sandbox.Start(t, flavor, durableAndLogging(flavor)...), nil)
	p.Source.Exec("CREATE DATABASE small", "CREATE TABLE small.probes (id SERIAL)")
	large.Wait()
	p.Wait()
	p.Mirror.Must("source", "set", p.Name, "--sync", "strict")
	p.Wait()
	fmt.Printf("  a snapshot of %d MB that do not compress\n", size.megabytes)
	measure(size, func(f *figures) {
		var seconds float64
		beside := commitsDuring(t, p.Source, func() {
			seconds = timed(func() { large.Mirror.Must("snapshot", "create", large.Name) })
		})
		c.AwaitFit()
		alone := commitsDuring(t, p.Source, func() { time.Sleep(time.Duration(seconds * float64(time.Second))) })
		f.note("the snapshot, in s", seconds)
		for _, of := range []struct {
			name  string
			value func([]float64) float64
		}{{"p99", func(all []float64) float64 { return percentile(all, 99) }}, {"longest", slices.Max[[]float64]}} {
			without := f.note(of.name+" acknowledgement without it, in ms", of.value(alone))
			with := f.note(of.name+" acknowledgement beside it, in ms", of.value(beside))
			f.note("  to without, "+of.name, with/without)
		}
	})
}

// randomSource has rows of a kilobyte, which are in no log.
func randomSource(t rig.T, flavor sandbox.Flavor, megabytes int) *sandbox.Server {
	source := sandbox.Start(t, flavor, append(durableAndLogging(flavor), "--skip-log-bin")...)
	source.Exec("CREATE DATABASE large", "CREATE TABLE large.noise (id SERIAL, filling VARBINARY(1000))",
		"INSERT INTO large.noise (filling) VALUES (RANDOM_BYTES(1000))")
	for rows := 1; rows < megabytes*1000; {
		more := min(rows, megabytes*1000-rows, 50_000)
		source.Exec(fmt.Sprint("INSERT INTO large.noise (filling) SELECT RANDOM_BYTES(1000) FROM large.noise LIMIT ",
			more))
		rows += more
	}
	source.Restart("--log-bin=binlog")
	return source
}

// commitsDuring returns the milliseconds that each took.
func commitsDuring(t rig.T, source *sandbox.Server, work func()) (commits []float64) {
	working, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for pace := time.Tick(10 * time.Millisecond); working.Err() == nil; <-pace {
			commits = append(commits, 1000*timed(func() {
				if _, err := source.DB().Exec("INSERT INTO small.probes VALUES ()"); err != nil {
					t.Errorf("write a probe: %v", err)
				}
			}))
		}
	}()
	work()
	stop()
	<-done
	return commits
}
