package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	// sysbenchRow is about how many bytes of values a row holds.
	sysbenchRow = 190
	// mostGrowth is by how much memory may differ between a small source and one ten times its size.
	mostGrowth = 1.5
)

// baseline times the way from a full source to a loaded standby.
func baseline(t rig.T, flavor sandbox.Flavor, size size) {
	size.rows = size.megabytes * 1e6 / sysbenchRow / size.tables
	load, tenth := sysbench{t, size}, sysbench{t, size}
	tenth.rows /= 10
	fmt.Printf("  %d × %d sysbench rows, about %d MB of values\n", size.tables, size.rows, size.megabytes)
	var small, large peaks
	apart(t, func(t rig.T) {
		tenth.t = t
		tenth.timeCopy(tenth.fullSource(flavor), small.loadBySnapshot)
	})
	source := load.fullSource(flavor)
	piped := load.timeCopy(source, dumpThroughPipe) // It takes as long as all else, so once is enough.
	measure(size, func(f *figures) {
		ours := f.note("afterimage, seconds", load.timeCopy(source, large.loadBySnapshot))
		theirs := f.note("mydumper, then myloader", load.timeCopy(source, dumpAndLoad))
		f.hold("times as fast as mydumper with myloader", theirs/ours, target{atLeast: 1.25})
		f.hold("times as fast as mysqldump | mysql", piped/ours, target{atLeast: 2})
		f.note("the agent's peak in MB", large.agent)
		f.hold("  to that for a tenth of the rows", large.agent/small.agent, target{atMost: mostGrowth})
		f.note("the mirror's peak in MB", large.mirror)
		f.hold("  the same, to that for a tenth of the rows", large.mirror/small.mirror, target{atMost: mostGrowth})
	})
}

func (s sysbench) fullSource(flavor sandbox.Flavor) *sandbox.Server {
	source := sandbox.Start(s.t, flavor,
		append(durableAndLogging(flavor), "--skip-log-bin", "--innodb-buffer-pool-size=2G")...)
	s.prepare(source)
	source.Restart("--log-bin=binlog", "--innodb-buffer-pool-size=128M")
	return source
}

// timeCopy has run fill an empty server, which must then equal the source.
func (s sysbench) timeCopy(
	source *sandbox.Server, run func(t rig.T, source, target *sandbox.Server),
) (seconds float64) {
	apart(s.t, func(t rig.T) {
		target := sandbox.Start(t, source.Flavor, durableAndLogging(source.Flavor)...)
		want := checksums(source)
		seconds = timed(func() { run(t, source, target) })
		requireChecksums(t, target, want)
		indexes := target.Value("SELECT COUNT(*) FROM information_schema.statistics WHERE table_schema = 'sbtest'")
		if indexes != strconv.Itoa(2*s.tables) {
			t.Fatalf("the copy has %s indexes", indexes)
		}
	})
	return seconds
}

// peaks are in megabytes.
type peaks struct{ agent, mirror float64 }

func (peak *peaks) loadBySnapshot(t rig.T, source, target *sandbox.Server) {
	p := rig.StartMirror(t).Register("bench", source, target)
	p.StartAgent()
	p.Mirror.WaitWithin(p.Name, drainTimeout)
	peak.agent, peak.mirror = float64(peakMemory(t, p.Agent)), float64(peakMemory(t, p.Mirror.Process))
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func peakMemory(t rig.T, process *rig.Process) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID()))
	if err != nil {
		t.Fatalf("%v", err)
	}
	kilobytes, _ := strconv.Atoi(string(highWater.FindSubmatch(status)[1])) // They are digits.
	return kilobytes / 1000
}

func login(server *sandbox.Server) []string {
	return []string{"--host=127.0.0.1", fmt.Sprint("--port=", server.Port()), "--user=root"}
}

func vendorCommand(t rig.T, server *sandbox.Server, name string, args ...string) *exec.Cmd {
	program, err := server.Flavor.Program(name)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return exec.CommandContext(t.Context(), program,
		append(append([]string{"--no-defaults"}, login(server)...), args...)...)
}

func dumpThroughPipe(t rig.T, source, target *sandbox.Server) {
	pipe(t, vendorCommand(t, source, "mysqldump", "--single-transaction", "--databases", "sbtest"),
		vendorCommand(t, target, "mysql"))
}

func pipe(t rig.T, dump, load *exec.Cmd) {
	in, out, err := os.Pipe()
	if err != nil {
		t.Fatalf("%v", err)
	}
	dump.Stdout, load.Stdin = out, in
	dumped, loaded := begin(t, dump), begin(t, load)
	_, _ = in.Close(), out.Close() // The children have their own.
	dumped()
	loaded()
}

// dumpAndLoad gives both programs four threads, as they have by default, and tables in ranges, which they do not.
func dumpAndLoad(t rig.T, source, target *sandbox.Server) {
	folder := rig.TempDir(t)
	defer os.RemoveAll(folder)
	begin(t, exec.CommandContext(t.Context(), "mydumper",
		append(login(source), "--database=sbtest", "--rows=100000", "--outputdir="+folder)...))()
	begin(t, exec.CommandContext(t.Context(), "myloader", append(login(target), "--directory="+folder)...))()
}

// begin starts a command, and returns the function that waits for it to succeed.
func begin(t rig.T, cmd *exec.Cmd) (wait func()) {
	var output strings.Builder
	cmd.Stderr = &output
	if cmd.Stdout == nil {
		cmd.Stdout = &output
	}
	process, err := child.Start(cmd)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return func() {
		if status := process.Wait(); status != 0 {
			t.Fatalf("%s ended with exit status %d:\n%s", cmd.Args[0], status, &output)
		}
	}
}
