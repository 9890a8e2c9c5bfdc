package failover

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

func pressCtrlC(t *testing.T, command *rig.Process) {
	t.Helper()
	e2e.Check(t, syscall.Kill(command.PID(), syscall.SIGINT))
	if status := command.Exit(); status != e2e.ExitFailed {
		t.Errorf("after Ctrl-C, the exit status is %d:\n%s", status, command.Log())
	}
}

func TestACancelledFailoverDoesNotGoAhead(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		e2e.CreateShop(p.Source)
		e2e.AddItems(p.Source, "1")
		p.Wait()
		begin := func(args ...string) *rig.Process {
			return rig.Start(t, rig.Command{Args: append(args, p.Name, "--yes"), Env: p.Mirror.Env()})
		}

		// While it is under way, held up by a standby that cannot apply.
		blocker := e2e.OpenSession(t, p.Standby, "BEGIN", "SELECT * FROM shop.items FOR UPDATE")
		e2e.AddItems(p.Source, "2")
		command := begin("promote", "--force")
		e2e.AwaitFailoverStep(t, p, `"drain"`)
		e2e.Check(t, refusesItems(p.Source))
		pressCtrlC(t, command)
		e2e.AwaitFailoverStep(t, p, "cancelled")
		blocker.Exec("ROLLBACK")
		p.Wait()
		e2e.AddItems(p.Source, "3")
		p.Wait()

		// While it waits for an agent that is away.
		p.Agent.Stop()
		p.AwaitState(rig.WaitingForAgent)
		command = begin("promote")
		p.Mirror.AwaitLog("a promotion waits for the agent", 1)
		pressCtrlC(t, command)
		p.StartAgent()
		e2e.AddItems(p.Source, "4")
		p.Converge()
		if tellers.Writable(p.Standby) {
			t.Fatal("both servers are writable")
		}

		// Left to run, it finds the source alive, at an address that outlasts a restart.
		p.Agent.Stop()
		p.Mirror.Restart()
		e2e.WantRefusal(t, p.Mirror.Run("promote", p.Name, "--yes"), e2e.ExitFailed, p.Source.Addr(), "both servers",
			"--force")

		// Forced, it fences the old source by the only way that it has.
		r := e2e.FailOver(t, p, "promote", "--force", "--standby", p.Source.DSN())
		e2e.WantMention(t, "the receipt", strings.Join(r.Notes, "\n"), "fenced through --standby")
		if tellers.Writable(p.Standby) {
			t.Error("both servers are writable")
		}
	})
}

func TestACancelledCommandAddsNoSource(t *testing.T) {
	t.Parallel()
	mirror := rig.StartMirror(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	e2e.Check(t, err)
	defer silent.Close()
	args := []string{"source", "add", "shop", "--standby", "root@tcp(" + silent.Addr().String() + ")/"}
	command := rig.Start(t, rig.Command{Args: args, Env: mirror.Env()})
	probe, err := silent.Accept()
	e2e.Check(t, err)
	defer probe.Close()
	pressCtrlC(t, command)
	_, _ = io.Copy(io.Discard, probe) // It ends when the mirror hangs up, in whichever way.
	mirror.Restart()
	mirror.AddSource("shop")
}

func TestARejoinIsOnRecordBeforeAnythingIsApplied(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		p.Source.Exec("CREATE DATABASE shop", "CREATE TABLE shop.items (id INT, name VARCHAR(20))")
		e2e.FailOver(t, p, "switchover", "--standby", p.Source.DSN())
		p.StartAgent()
		p.Wait()
		// As if the mirror had died between making the checkpoint and recording that.
		p.Mirror.Kill()
		journal := e2e.ReadFile(t, p.Mirror.DataDir, "control")
		last := bytes.LastIndex(journal, []byte(`"homecoming":"rejoining"`))
		if last < 0 {
			t.Fatalf("no rejoin is on record:\n%s", journal)
		}
		e2e.Check(t, os.Truncate(filepath.Join(p.Mirror.DataDir, "control"),
			int64(last+bytes.IndexByte(journal[last:], '\n')+1)))
		e2e.Check(t, os.RemoveAll(filepath.Join(p.Mirror.DataDir, "seals")))
		e2e.Check(t, os.RemoveAll(filepath.Join(p.Mirror.DataDir, "seals.size")))
		p.Mirror.Restart()
		e2e.AddItems(p.Source, "1")
		p.Wait()

		// Without its checkpoint it is no longer at the fork, and must not get the row again.
		p.Mirror.Stop()
		p.Standby.Exec("DROP DATABASE afterimage")
		p.Mirror.Restart()
		rig.Eventually(t, func() error {
			if status := p.Status(); status.State != rig.Stopped {
				return fmt.Errorf("the status is %+v", status)
			}
			return nil
		})
		e2e.WantItems(t, p.Standby, "1")
	})
}
