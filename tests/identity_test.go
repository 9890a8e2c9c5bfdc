package tests

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/proxy"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// startContainers mirrors a shop between two MariaDB servers that have the default server id.
func startContainers(t *testing.T, agentFlags ...string) *rig.Pipeline {
	if err := sandbox.CheckHostNames(); err != nil {
		t.Skip("a server cannot be given a host name here:", err)
	}
	t.Parallel()
	server := func() *sandbox.Server { return sandbox.Start(t, sandbox.MariaDB, "--server-id=1") }
	p := rig.StartMirror(t).Register("main", server(), server())
	p.StartAgent(append(agentFlags, "--from", p.Source.Position())...)
	createShop(p.Source)
	addItems(p.Source, "1")
	p.Wait()
	return p
}

func longOnly(t *testing.T) {
	if !sandbox.Long() {
		t.Skip("it restarts servers several times")
	}
}

func recreate(server *sandbox.Server, host string, mysqldOptions ...string) {
	server.SetHostName(host)
	server.Restart(mysqldOptions...)
}

func awaitFenced(t *testing.T, server *sandbox.Server) {
	t.Helper()
	rig.Eventually(t, func() error {
		var fenced bool
		if err := server.DB().QueryRow("SELECT @@global.read_only").Scan(&fenced); err != nil || fenced {
			return err
		}
		return errors.New("it is writable")
	})
}

// loseSource promotes the standby, while the source has item 2 and no agent.
func loseSource(t *testing.T, p *rig.Pipeline) (old *sandbox.Server, oldAgent *rig.Process) {
	p.Agent.Stop()
	addItems(p.Source, "2")
	p.Source.Kill()
	failOver(t, p, "promote")
	return p.Standby, p.Agent
}

func TestRecreatedContainersKeepTheirRoles(t *testing.T) {
	p := startContainers(t)
	old, oldAgent := loseSource(t, p)
	recreate(p.Source, "new-db2")
	recreate(old, "new-db1")

	// The old source is known with no agent, before and after the new primary has one.
	p.Mirror.Must("source", "set", p.Name, "--standby", old.DSN())
	wantMention(t, "the status", p.AwaitState(rig.Stopped).Error, "cannot rejoin", "orphans main")
	oldAgent.Restart()
	awaitLog(t, oldAgent, "no longer the source")
	awaitFenced(t, old)
	wantMention(t, "the orphans", p.Mirror.Must("orphans", p.Name), "item 2")

	p.StartAgent()
	addItems(p.Source, "3")
	p.AwaitAudited()
	wantItemsAudited(t, p, "1", "3")
}

func TestARecreatedSourceIsStillTheSource(t *testing.T) {
	longOnly(t)
	for _, capture := range []string{"file", "protocol"} {
		t.Run(capture, func(t *testing.T) {
			p := startContainers(t, "--capture", capture)
			recreate(p.Source, "second", "--server-id=7")
			awaitLog(t, p.Mirror.Process, "recognised")
			addItems(p.Source, "2")
			p.Converge()
			wantRefusal(t, p.Mirror.Run("restore", p.Name, "--to", p.Source.DSN()), exitFailed)
			resetLog(p.Source)
			addItems(p.Source, "3")
			if capture == "protocol" {
				wantRefusal(t, p.Mirror.Run("wait", p.Name), exitFailed, "changes may be missing")
				p.Mirror.Must("source", "retry", p.Name)
			}
			p.Converge()

			// Each server is recreated in each role, and then takes the other.
			agents := map[*sandbox.Server]bool{p.Source: true}
			for _, id := range []string{"4", "5", "6"} {
				failOver(t, p, "switchover", "--force", "--standby", p.Source.DSN())
				recreate(p.Source, "primary-"+id)
				recreate(p.Standby, "standby-"+id)
				if !agents[p.Source] {
					p.StartAgent("--capture", capture)
					agents[p.Source] = true
				}
				addItems(p.Source, id)
				p.Converge()
			}
			wantItemsAudited(t, p, "1", "2", "3", "4", "5", "6")
			p.Mirror.Must("source", "set", p.Name, "--standby", p.Source.DSN())
			wantStopped(t, p, "the source itself")
		})
	}
}

func TestAnOldSourceRejoinsUnderANewHostName(t *testing.T) {
	longOnly(t)
	p := startContainers(t)
	p.Source.Kill()
	failOver(t, p, "promote")
	p.Agent.Stop()
	p.StartAgent()
	addItems(p.Source, "2")
	recreate(p.Standby, "new-db1")
	p.Mirror.Must("source", "set", p.Name, "--standby", p.Standby.DSN())
	p.Converge()
	if snapshots := snapshotIDs(t, p); len(snapshots) > 0 {
		t.Errorf("it took the snapshots %s", snapshots)
	}
}

func TestCopiesAndLookAlikesAreOtherServers(t *testing.T) {
	longOnly(t)
	p := startContainers(t)
	twin := sandbox.Start(t, sandbox.MariaDB, "--server-id=1")
	copyInto := func(from *sandbox.Server) {
		twin.Stop()
		from.Stop()
		check(t, exec.Command("sh", "-c", `rm -r "$1" && cp -a "$0" "$1"`, from.DataDir(), twin.DataDir()).Run())
		from.Restart()
		twin.Restart()
	}
	copyInto(p.Source)
	addItems(p.Source, "2")
	addItems(twin, "7")
	p.Wait()
	p.Agent.Stop()
	failOver(t, p, "promote", "--force")
	old, oldAgent := p.Standby, p.Agent

	// A copy from before is neither the new primary nor the old source.
	address := rig.StartProxy(t, twin.Addr(), proxy.Faults{})
	stranger := p.Mirror.StartAgent(p.JoinToken, "root@tcp("+address.Addr()+")/")
	awaitLog(t, stranger, "the standby has been promoted")
	stranger.Stop()
	p.StartAgent()
	p.Mirror.Must("source", "set", p.Name, "--standby", twin.DSN())
	problem := p.AwaitState(rig.Stopped).Error
	if wantMention(t, "the status", problem, "not empty", "orphans main"); strings.Contains(problem, "so drop those") {
		t.Errorf("the status says: %s", problem)
	}

	// A whole copy does not take the place of an old source that still runs.
	copyInto(old)
	oldAgent.Restart()
	awaitLog(t, oldAgent, "no longer the source")
	p.Mirror.Must("source", "resume", p.Name)
	wantRefusal(t, p.Mirror.Run("wait", p.Name), exitFailed, "not empty")
	awaitFenced(t, old)
}
