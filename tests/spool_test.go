package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// eachCapture runs test on a streaming shop, for each way to capture from a server.
func eachCapture(t *testing.T, flags []string, test func(t *testing.T, p *rig.Pipeline)) {
	t.Parallel()
	for _, mode := range []string{"file", "protocol"} {
		t.Run(mode, func(t *testing.T) {
			quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
				test(t, startShop(t, sandbox.Borrow(t, flavor), append([]string{"--capture", mode}, flags...)...))
			})
		})
	}
}

func startShop(t *testing.T, source *sandbox.Server, agentFlags ...string) *rig.Pipeline {
	p := rig.StartMirror(t).Register("main", source, sandbox.Borrow(t, source.Flavor))
	p.StartAgent(append(agentFlags, "--from", source.Position())...)
	createShop(source)
	p.Wait()
	return p
}

func flagValue(process *rig.Process, flag string) (value string) {
	for i, arg := range process.Args {
		if arg == flag {
			value = process.Args[i+1]
		}
	}
	return value
}

// awaitFiles waits until the log files in a folder are these.
func awaitFiles(t *testing.T, folder string, want ...string) {
	t.Helper()
	rig.Eventually(t, func() error {
		paths, err := filepath.Glob(filepath.Join(folder, "binlog.0*"))
		for i, path := range paths {
			paths[i] = filepath.Base(path)
		}
		if err == nil && !slices.Equal(paths, want) {
			err = fmt.Errorf("%s has %v, want %v", folder, paths, want)
		}
		return err
	})
}

func awaitLog(t *testing.T, process *rig.Process, text string) {
	t.Helper()
	rig.Eventually(t, func() error {
		if !strings.Contains(process.Log(), text) {
			return fmt.Errorf("the log does not say %q", text)
		}
		return nil
	})
}

func TestTheSpoolOutlastsAPurge(t *testing.T) {
	eachCapture(t, nil, func(t *testing.T, p *rig.Pipeline) {
		spool := filepath.Join(flagValue(p.Agent, "--data"), "spool")
		p.Mirror.Kill()
		for _, id := range []string{"1", "2"} {
			addItems(p.Source, id)
			p.Source.Exec("FLUSH BINARY LOGS")
		}
		awaitFiles(t, spool, "binlog.000001", "binlog.000002", "binlog.000003")
		p.Agent.Kill()
		purgeUpTo(t, p.Source, "binlog.000003")
		addItems(p.Source, "3")
		p.Agent.Restart()
		p.Mirror.Restart()
		p.Converge()
		wantItemsAudited(t, p, "1", "2", "3")
		awaitFiles(t, spool, "binlog.000003")
	})
}

// purgeUpTo insists, as a server keeps a file for as long as it or a replica has a use for it.
func purgeUpTo(t *testing.T, server *sandbox.Server, file string) {
	t.Helper()
	rig.Eventually(t, func() error {
		server.Exec("PURGE BINARY LOGS TO '" + file + "'")
		if oldest := server.Rows("SHOW BINARY LOGS")[0][0]; oldest != file {
			return fmt.Errorf("the oldest file is %s", oldest)
		}
		return nil
	})
}

func TestTheSpoolCopiesWhereItCannotLink(t *testing.T) {
	t.Parallel()
	source := sandbox.Borrow(t, sandbox.MariaDB)
	for _, parent := range []string{"/dev/shm", "/var/tmp"} {
		data, err := os.MkdirTemp(parent, "afterimage-")
		if err != nil {
			continue
		}
		t.Cleanup(func() { check(t, os.RemoveAll(data)) })
		if os.Link(filepath.Join(source.DataDir(), "binlog.index"), filepath.Join(data, "probe")) != nil {
			p := startShop(t, source, "--data", data)
			p.Mirror.Kill()
			addItems(source, "1")
			source.Exec("FLUSH BINARY LOGS")
			awaitFiles(t, filepath.Join(data, "spool"), "binlog.000001")
			purgeUpTo(t, source, "binlog.000002")
			p.Mirror.Restart()
			p.Converge()
			wantItemsAudited(t, p, "1")
			return
		}
	}
	t.Skip("this machine has no second file system")
}

func TestTheSpoolWarnsAndKeepsToItsLimit(t *testing.T) {
	t.Parallel()
	p := startShop(t, sandbox.Borrow(t, sandbox.MariaDB), "--spool-limit", "250kB")
	p.Source.Exec("CREATE TABLE shop.noise (data MEDIUMBLOB)")
	p.Mirror.Kill()
	for _, warning := range []string{"half full", "the spool is full"} {
		addNoise(t, p.Source, 150_000)
		p.Source.Exec("FLUSH BINARY LOGS")
		awaitLog(t, p.Agent, warning)
	}
	awaitFiles(t, filepath.Join(flagValue(p.Agent, "--data"), "spool"), "binlog.000001")
	p.Mirror.Restart()
	p.Converge()
}

func TestOnlyWhatTheMirrorHoldsIsPurged(t *testing.T) {
	eachCapture(t, []string{"--purge-shipped", "1s"}, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("FLUSH BINARY LOGS")
		addItems(p.Source, "1")
		awaitFiles(t, p.Source.DataDir(), "binlog.000002")

		p.Mirror.Kill()
		p.Source.Exec("FLUSH BINARY LOGS")
		addItems(p.Source, "2")
		p.Agent.Args = append(p.Agent.Args, "--purge-shipped", "1h")
		p.Agent.Restart()
		p.Mirror.Restart()
		p.Converge()
		awaitFiles(t, p.Source.DataDir(), "binlog.000002", "binlog.000003")

		// A server cannot purge a file without all before it, and this mirror lacks those.
		late := p.Mirror.Register("late", p.Source, nil)
		late.StartAgent("--from", p.Source.Position(), "--capture", flagValue(p.Agent, "--capture"), "--purge-shipped", "0s")
		awaitLog(t, late.Agent, "binlog.000002 is older than the archive")
		awaitFiles(t, p.Source.DataDir(), "binlog.000002", "binlog.000003")
	})
}
