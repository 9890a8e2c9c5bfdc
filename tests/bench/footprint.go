package main

import (
	"io"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/afterimage-db/afterimage/tests/proxy"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// footprint sets the bytes that a backlog takes on the wire and on the mirror against its own, and times reading it.
func footprint(t rig.T, flavor sandbox.Flavor, size size) {
	b := sysbench{t, size}.pileUp(flavor)
	logs, err := filepath.Glob(filepath.Join(b.source.DataDir(), "binlog.0*"))
	check(t, err)
	name, _, _ := strings.Cut(b.from, ":")
	backlogFile := filepath.Join(b.source.DataDir(), name)
	logBytes := bytesIn(t, backlogFile)
	changes := size.transactions * changesPerTransaction
	measure(size, func(f *figures) {
		apart(t, func(t rig.T) {
			p := single(t).Register("bench", b.source, nil)
			network := rig.StartProxy(t, p.Mirror.Listen, proxy.Faults{})
			command := p.Mirror.AgentCommand(p.JoinToken, b.source.DSN(), "--from", b.from)
			command.Args[2] = network.Addr()
			rig.Start(t, command)
			awaitAudited(t, p, b.to)
			f.hold("bytes on the wire, to the log's", float64(network.Sent())/logBytes, target{atMost: 0.4})
			requireTrail(t, p.Mirror, "sbtest.*", changes)
			p.Mirror.Restart() // A store keeps its newest part in a log of its own until then.
			p.Mirror.Stop()
			folder := sourceFolder(t, p.Mirror)
			f.note("archive on disk, to the log", bytesIn(t, filepath.Join(folder, "archive"))/logBytes)
			f.note("trail on disk, to the log", bytesIn(t, filepath.Join(folder, "trail"))/logBytes)
			f.hold("the whole data folder, to the log", bytesIn(t, p.Mirror.DataDir)/logBytes, target{atMost: 1})
		})
		f.hold("inspect of the backlog, times as fast as mysqlbinlog -v",
			inspectRatio(t, flavor, []string{backlogFile}, changes), target{atLeast: 1.5})
		f.hold("  the same with sysbench's load before it",
			inspectRatio(t, flavor, logs, changes+size.tables*size.rows), target{atLeast: 1})
	})
}

func inspectRatio(t rig.T, flavor sandbox.Flavor, logs []string, rows int) float64 {
	var printed lineCounter
	inspect := exec.CommandContext(t.Context(), rig.Binary(t),
		append([]string{"inspect", "--format", "jsonl", "--op", "insert,update,delete"}, logs...)...)
	theirs := timed(func() { printTo(t, new(lineCounter), mysqlbinlog(t, flavor, logs)) })
	ours := timed(func() { printTo(t, &printed, inspect) })
	if printed.lines != rows {
		t.Fatalf("inspect has printed %d rows, want %d", printed.lines, rows)
	}
	return theirs / ours
}

func mysqlbinlog(t rig.T, flavor sandbox.Flavor, logs []string) *exec.Cmd {
	program, err := flavor.Program("mysqlbinlog")
	check(t, err)
	return exec.CommandContext(t.Context(), program, append([]string{"--no-defaults", "-v"}, logs...)...)
}

// printTo runs a command with its output through a pipe.
func printTo(t rig.T, out io.Writer, cmd *exec.Cmd) {
	cmd.Stdout = out
	begin(t, cmd)()
}

// bytesIn returns the size of a file, or of all in a folder.
func bytesIn(t rig.T, path string) (size float64) {
	check(t, filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += float64(info.Size())
		}
		return err
	}))
	return size
}
