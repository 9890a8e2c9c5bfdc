package failover

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// startContainers mirrors a shop between two MariaDB servers that have the default server id.
func startContainers(t *testing.T, agentFlags ...string) *rig.Pipeline {
	needHostNames(t)
	return attachContainers(t, rig.StartMirror(t), agentFlags...)
}

func attachContainers(t *testing.T, mirror *rig.Mirror, agentFlags ...string) *rig.Pipeline {
	server := func() *sandbox.Server { return sandbox.Start(t, sandbox.MariaDB, "--server-id=1") }
	p := mirror.Register("main", server(), server())
	p.StartAgent(append(agentFlags, "--from", p.Source.Position())...)
	e2e.CreateShop(p.Source)
	e2e.AddItems(p.Source, "1")
	p.Wait()
	return p
}

func needHostNames(t *testing.T) {
	if err := sandbox.CheckHostNames(); err != nil {
		t.Skip("a server cannot be given a host name here:", err)
	}
	t.Parallel()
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
	e2e.AddItems(p.Source, "2")
	p.Source.Kill()
	e2e.FailOver(t, p, "promote")
	return p.Standby, p.Agent
}

func TestRecreatedContainersKeepTheirRoles(t *testing.T) { wantRolesKept(t, startContainers(t)) }

func TestRecreatedContainersKeepTheirRolesOnACluster(t *testing.T) {
	e2e.LongOnly(t)
	needHostNames(t)
	c := rig.StartCluster(t)
	wantRolesKept(t, attachContainers(t, c.Others(c.Leader())[0].Mirror, "--channels", "3"))
}

func wantRolesKept(t *testing.T, p *rig.Pipeline) {
	old, oldAgent := loseSource(t, p)
	recreate(p.Source, "new-db2")
	recreate(old, "new-db1")

	// The old source is known with no agent, before and after the new primary has one.
	p.Mirror.Must("source", "set", p.Name, "--standby", old.DSN())
	e2e.WantMention(t, "the status", p.AwaitState(rig.Stopped).Error, "cannot rejoin", "orphans main")
	oldAgent.Restart()
	e2e.AwaitLog(t, oldAgent, "is not the source")
	awaitFenced(t, old)
	e2e.WantMention(t, "the orphans", p.Mirror.Must("orphans", p.Name), "item 2")

	p.StartAgent()
	e2e.AddItems(p.Source, "3")
	p.AwaitAudited()
	e2e.WantItemsAudited(t, p, "1", "3")
}

func TestARecreatedSourceIsStillTheSource(t *testing.T) {
	e2e.LongOnly(t)
	for _, capture := range []string{"file", "protocol"} {
		t.Run(capture, func(t *testing.T) {
			p := startContainers(t, "--capture", capture)
			recreate(p.Source, "second", "--server-id=7")
			e2e.AwaitLog(t, p.Mirror.Process, "recognised")
			e2e.AddItems(p.Source, "2")
			p.Converge()
			e2e.WantRefusal(t, p.Mirror.Run("restore", p.Name, "--to", p.Source.DSN()), e2e.ExitFailed)
			e2e.ResetLog(p.Source)
			e2e.AddItems(p.Source, "3")
			if capture == "protocol" {
				e2e.WantRefusal(t, p.Mirror.Run("wait", p.Name), e2e.ExitFailed, "changes may be missing")
				p.Mirror.Must("source", "retry", p.Name)
			}
			p.Converge()

			// Each server is recreated in each role, and then takes the other.
			agents := map[*sandbox.Server]bool{p.Source: true}
			for _, id := range []string{"4", "5", "6"} {
				e2e.FailOver(t, p, "switchover", "--force", "--standby", p.Source.DSN())
				recreate(p.Source, "primary-"+id)
				recreate(p.Standby, "standby-"+id)
				if !agents[p.Source] {
					p.StartAgent("--capture", capture)
					agents[p.Source] = true
				}
				e2e.AddItems(p.Source, id)
				p.Converge()
			}
			e2e.WantItemsAudited(t, p, "1", "2", "3", "4", "5", "6")
			p.Mirror.Must("source", "set", p.Name, "--standby", p.Source.DSN())
			e2e.WantStopped(t, p, "the source itself")
		})
	}
}

func TestAnOldSourceRejoinsUnderANewHostName(t *testing.T) {
	e2e.LongOnly(t)
	p := startContainers(t)
	p.Source.Kill()
	e2e.FailOver(t, p, "promote")
	p.Agent.Stop()
	p.StartAgent()
	e2e.AddItems(p.Source, "2")
	recreate(p.Standby, "new-db1")
	p.Mirror.Must("source", "set", p.Name, "--standby", p.Standby.DSN())
	p.Converge()
	if snapshots := e2e.SnapshotIDs(t, p); len(snapshots) > 0 {
		t.Errorf("it took the snapshots %s", snapshots)
	}
}

func TestCopiesAndLookAlikesAreOtherServers(t *testing.T) {
	e2e.LongOnly(t)
	p := startContainers(t)
	twin := sandbox.Start(t, sandbox.MariaDB, "--server-id=1")
	copyInto := func(from *sandbox.Server) {
		twin.Stop()
		from.Stop()
		e2e.Check(t, exec.Command("sh", "-c", `rm -r "$1" && cp -a "$0" "$1"`, from.DataDir(), twin.DataDir()).Run())
		from.Restart()
		twin.Restart()
	}
	copyInto(p.Source)
	e2e.AddItems(p.Source, "2")
	e2e.AddItems(twin, "7")
	p.Wait()
	p.Agent.Stop()
	e2e.FailOver(t, p, "promote", "--force")
	old, oldAgent := p.Standby, p.Agent

	// A copy from before is neither the new primary nor the old source.
	stranger := p.Mirror.StartAgent(p.JoinToken, twin.DSN())
	e2e.AwaitLog(t, stranger, "the standby has been promoted")
	stranger.Stop()
	p.StartAgent()
	p.Mirror.Must("source", "set", p.Name, "--standby", twin.DSN())
	problem := p.AwaitState(rig.Stopped).Error
	e2e.WantMention(t, "the status", problem, "not empty", "orphans main")
	if strings.Contains(problem, "so drop those") {
		t.Errorf("the status says: %s", problem)
	}

	// A whole copy does not take the place of an old source that still runs.
	copyInto(old)
	oldAgent.Restart()
	e2e.AwaitLog(t, oldAgent, "is not the source")
	p.Mirror.Must("source", "resume", p.Name)
	e2e.WantRefusal(t, p.Mirror.Run("wait", p.Name), e2e.ExitFailed, "not empty")
	awaitFenced(t, old)
}

func TestANewPrimaryThatIsRecreatedBeforeItOpensIsOpened(t *testing.T) {
	e2e.LongOnly(t)
	p := startContainers(t)
	e2e.OpenSession(t, p.Standby, "BEGIN", "SELECT * FROM afterimage.checkpoint FOR UPDATE")
	rig.Start(t, rig.Command{Args: []string{"switchover", p.Name, "--yes", "--force", "--standby", p.Source.DSN()},
		Env: p.Mirror.Env()})
	e2e.AwaitFailoverStep(t, p, `"open"`)
	p.Source, p.Standby = p.Standby, p.Source
	p.Source.Kill()
	recreate(p.Source, "new-db2")
	p.StartAgent()
	p.AwaitState(rig.Streaming)
	e2e.AddItems(p.Source, "2")
	p.Converge()
}

func TestALookAlikeAtTheSourcesAddressIsRefused(t *testing.T) {
	e2e.LongOnly(t)
	p := startContainers(t)
	other := sandbox.Start(t, sandbox.MariaDB, "--server-id=1")
	e2e.CreateShop(other)
	e2e.AddItems(other, "7", "8")
	p.Agent.Args = append(p.Agent.Args, "--dsn", other.DSN())
	p.Agent.Restart()
	e2e.WantGiveUp(t, p.Agent, "another server answers")
	e2e.WantItemsAudited(t, p, "1")
}
