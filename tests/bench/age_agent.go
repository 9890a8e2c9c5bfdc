package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	fewFiles, manyFiles = 60, 2060
	rotationsPerRun     = 200
)

// rotations measures what one costs an agent, beside a server with few log files and beside one with many.
func rotations(t rig.T, flavor sandbox.Flavor, size size) {
	few, many := newRotator(t, flavor, fewFiles), newRotator(t, flavor, manyFiles)
	measure(size, func(f *figures) {
		usual := f.note(fmt.Sprintf("the agent's CPU for a rotation with %d files, ms", fewFiles), few.cost())
		f.hold(fmt.Sprintf("  with %d files, to that", manyFiles), many.cost()/usual, target{atMost: 1.5})
	})
}

// rotator is a source that purges one file for each that it opens, as one with an expiry does.
type rotator struct {
	*rig.Pipeline
	t     rig.T
	files int
}

func newRotator(t rig.T, flavor sandbox.Flavor, files int) rotator {
	source := sandbox.Start(t, flavor)
	source.Exec("CREATE DATABASE sbtest", "CREATE TABLE sbtest.marks (id INT AUTO_INCREMENT PRIMARY KEY)")
	for range files {
		source.Exec("FLUSH BINARY LOGS")
	}
	return rotator{single(t).Attach("bench", source, nil), t, files}
}

// cost returns milliseconds.
func (r rotator) cost() float64 {
	before := processorTime(r.t, r.Agent.PID())
	for range rotationsPerRun {
		r.Source.Exec("INSERT INTO sbtest.marks VALUES ()", "FLUSH BINARY LOGS")
		name, _, _ := strings.Cut(r.Source.Position(), ":")
		at, err := rig.ParsePosition(name + ":4")
		check(r.t, err)
		opened := filepath.Join(sourceFolder(r.t, r.Mirror), "archive/epoch-1", name)
		await(r.t, "the mirror's "+name, func() bool {
			_, err := os.Stat(opened)
			return err == nil
		})
		r.Source.Exec(fmt.Sprintf("PURGE BINARY LOGS TO 'binlog.%06d'", int(at.File)-r.files+1))
	}
	r.Wait()
	return (processorTime(r.t, r.Agent.PID()) - before) * 1000 / rotationsPerRun
}

// sourceFolder returns that of a mirror's only source.
func sourceFolder(t rig.T, m *rig.Mirror) string {
	folders, err := filepath.Glob(filepath.Join(m.DataDir, "sources", "*"))
	check(t, err)
	return folders[0]
}

// await polls more finely than the rig does, and for longer.
func await(t rig.T, what string, done func() bool) {
	for began := time.Now(); !done(); time.Sleep(max(time.Since(began)/100, time.Millisecond)) {
		if time.Since(began) > drainTimeout || t.Context().Err() != nil {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}
