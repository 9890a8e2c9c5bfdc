package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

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

// copier fills an empty server from a source.
type copier struct {
	name string
	// least is the ratio that afterimage must reach.
	least float64
	run   func(t rig.T, source, target *sandbox.Server)
}

var copiers = []copier{{"mysqldump | mysql", 2, dumpThroughPipe}, {"mydumper, myloader", 1.25, dumpAndLoad}}

// baseline times the way from a full source to a loaded standby.
func baseline(t rig.T, flavor sandbox.Flavor, size size) {
	size.rows = size.megabytes * 1e6 / sysbenchRow / size.tables
	load, tenth := sysbench{t, size}, sysbench{t, size}
	tenth.rows /= 10
	fmt.Printf("  %d × %d sysbench rows, about %d MB of values\n", size.tables, size.rows, size.megabytes)
	var small, large peaks
	tenth.timeCopy(tenth.fullSource(flavor), func(t rig.T, source, target *sandbox.Server) {
		small = loadBySnapshot(t, source, target)
	})

	source := load.fullSource(flavor)
	product := load.timeCopy(source, func(t rig.T, source, target *sandbox.Server) {
		large = loadBySnapshot(t, source, target)
	})
	fmt.Printf("  %-19s %7.1f s\n", "afterimage", product.Seconds())
	fmt.Printf("    peak memory at a tenth and at all of the size: agent %d and %d MB, mirror %d and %d MB\n",
		small.agent, large.agent, small.mirror, large.mirror)
	if float64(large.agent) > mostGrowth*float64(small.agent) ||
		float64(large.mirror) > mostGrowth*float64(small.mirror) {
		t.Errorf("memory grows with the source")
	}
	for _, peer := range copiers {
		elapsed := load.timeCopy(source, peer.run)
		ratio := elapsed.Seconds() / product.Seconds()
		fmt.Printf("  %-19s %7.1f s\n    ratio %.2f; both copies have the source's checksums\n", peer.name,
			elapsed.Seconds(), ratio)
		if ratio < peer.least {
			t.Errorf("the ratio to %s is below %v", peer.name, peer.least)
		}
	}
}

func (s sysbench) fullSource(flavor sandbox.Flavor) *sandbox.Server {
	source := sandbox.Start(s.t, flavor,
		append(durableAndLogging(flavor), "--skip-log-bin", "--innodb-buffer-pool-size=2G")...)
	s.prepare(source)
	source.Restart("--log-bin=binlog", "--innodb-buffer-pool-size=128M")
	return source
}

func (s sysbench) timeCopy(source *sandbox.Server, run func(t rig.T, source, target *sandbox.Server)) time.Duration {
	target := sandbox.Start(s.t, source.Flavor, durableAndLogging(source.Flavor)...)
	want, start := checksums(source), time.Now()
	run(s.t, source, target)
	elapsed := time.Since(start)
	requireChecksums(s.t, target, want)
	indexes := target.Value("SELECT COUNT(*) FROM information_schema.statistics WHERE table_schema = 'sbtest'")
	if indexes != strconv.Itoa(2*s.tables) {
		s.t.Fatalf("the copy has %s indexes", indexes)
	}
	target.Kill()
	return elapsed
}

// peaks are in megabytes.
type peaks struct{ agent, mirror int }

func loadBySnapshot(t rig.T, source, target *sandbox.Server) peaks {
	p := rig.StartMirror(t).Register("bench", source, target)
	p.StartAgent()
	p.Mirror.WaitWithin(p.Name, drainTimeout)
	defer p.Mirror.Stop()
	defer p.Agent.Stop()
	return peaks{peakMemory(t, p.Agent), peakMemory(t, p.Mirror.Process)}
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
