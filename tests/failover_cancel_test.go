package tests

import (
	"strings"
	"syscall"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

func pressCtrlC(t *testing.T, command *rig.Process) {
	t.Helper()
	check(t, syscall.Kill(command.PID(), syscall.SIGINT))
	if status := command.Exit(); status != exitFailed {
		t.Errorf("after Ctrl-C, the exit status is %d:\n%s", status, command.Log())
	}
}

func TestACancelledFailoverDoesNotGoAhead(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := startPair(t, flavor)
		createShop(p.Source)
		addItems(p.Source, "1")
		p.Wait()
		begin := func(args ...string) *rig.Process {
			return rig.Start(t, rig.Command{Args: append(args, p.Name, "--yes"), Env: p.Mirror.Env()})
		}

		// While it is under way, held up by a standby that cannot apply.
		blocker := openSession(t, p.Standby, "BEGIN", "SELECT * FROM shop.items FOR UPDATE")
		addItems(p.Source, "2")
		command := begin("promote", "--force")
		awaitFailoverStep(t, p, `"drain"`)
		check(t, refusesItems(p.Source))
		pressCtrlC(t, command)
		awaitFailoverStep(t, p, "cancelled")
		blocker.exec("ROLLBACK")
		p.Wait()
		addItems(p.Source, "3")
		p.Wait()

		// While it waits for an agent that is away.
		p.Agent.Stop()
		p.AwaitState(rig.WaitingForAgent)
		command = begin("promote")
		p.Mirror.AwaitLog("a promotion waits for the agent", 1)
		pressCtrlC(t, command)
		p.StartAgent()
		addItems(p.Source, "4")
		p.Converge()
		if tellers.Writable(p.Standby) {
			t.Fatal("both servers are writable")
		}

		// Left to run, it fences the old source by the only way that it has.
		p.Agent.Stop()
		r := failOver(t, p, "promote", "--standby", p.Source.DSN())
		wantMention(t, "the receipt", strings.Join(r.Notes, "\n"), "fenced through --standby")
		if tellers.Writable(p.Standby) {
			t.Error("both servers are writable")
		}
	})
}
