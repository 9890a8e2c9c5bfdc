package failover

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// Old files may be only in a bucket that is down. A drill leaves out those, and reads a sample of any others.
func TestRoutineWorkOpensNoOldLogFile(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		p.Source.Exec("CREATE TABLE bank.notes (id INT PRIMARY KEY)")
		e2e.WantVerified(t, p) // Each status then asks whether the source has crashed since.
		var old []string
		for i := range 3 {
			old = append(old, e2e.LogFile(p.Source.Position()))
			p.Source.Exec(fmt.Sprintf("ALTER TABLE bank.notes ADD COLUMN c%d INT", i), "FLUSH BINARY LOGS")
		}
		p.Source.Exec("INSERT INTO bank.notes (id) VALUES (1)")
		p.Wait()
		var paths []string
		for _, name := range old {
			path := strings.TrimSuffix(e2e.AwaitCompressed(t, p.Mirror, name), frames.Suffix)
			paths = append(paths, path+frames.Suffix, path+".receipts")
		}
		p.Mirror.Must("source", "set", p.Name, "--retain", "24h")
		opened := watchOpens(t, paths)

		for _, step := range []struct {
			name string
			do   func()
		}{
			{"a start after a crash", func() { p.Mirror.Kill(); p.Mirror.Restart(); p.Wait() }},
			{"an agent's start", func() { p.Agent.Restart(); p.Wait() }},
			{"a search", func() { p.Search("--table", "bank.notes", "--key", "id=1") }},
			{"status", func() { p.Status() }},
			{"a switchover", func() { e2e.FailOver(t, p, "switchover") }},
			{"a start in the next epoch", func() { p.Mirror.Restart(); p.Status(); p.Search("--table", "bank.notes") }},
		} {
			if step.do(); opened() {
				t.Errorf("%s has opened an old file", step.name)
			}
		}
		p.Mirror.Must("archive", "export", p.Name, rig.TempDir(t))
		if !opened() {
			t.Error("an export has opened none, so the test would not have seen it")
		}
	})
}

// watchOpens returns a function that reports whether one of some files has been opened since it was last called.
func watchOpens(t *testing.T, paths []string) (opened func() bool) {
	watcher, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	e2e.Check(t, err)
	t.Cleanup(func() { e2e.Check(t, unix.Close(watcher)) })
	for _, path := range paths {
		_, err := unix.InotifyAddWatch(watcher, path, unix.IN_OPEN)
		e2e.Check(t, err)
	}
	return func() bool {
		_, err := unix.Read(watcher, make([]byte, 1<<20))
		if !errors.Is(err, unix.EAGAIN) {
			e2e.Check(t, err)
		}
		return err == nil
	}
}
