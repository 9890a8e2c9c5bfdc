package zeroloss

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/proxy"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

const pause = 5 * time.Millisecond

// office is a pipeline whose agent's link can be cut, with an agent beside its standby too.
type office struct {
	*rig.Pipeline
	clerks *tellers.Clerks
	link   *proxy.Proxy
	// standingBy is the agent beside the standby.
	standingBy *rig.Process
}

func openOffice(t *testing.T, m *rig.Mirror, flavor sandbox.Flavor, mode string, agentFlags ...string) *office {
	options := e2e.WithGTIDs(flavor)
	o := &office{link: rig.StartProxy(t, m.Listen, proxy.Faults{})}
	o.Pipeline = m.Register("shop", sandbox.Start(t, flavor, options...), sandbox.Start(t, flavor, options...))
	command := m.AgentCommand(o.JoinToken, o.Source.DSN(), append(agentFlags, "--from", o.Source.Position())...)
	command.Args[slices.Index(command.Args, m.Listen)] = o.link.Addr()
	o.Agent = rig.Start(t, command)
	o.clerks = tellers.NewClerks(t, o.Source)
	m.Must("source", "set", o.Name, "--sync", mode)
	o.Wait()
	o.standingBy = m.StartAgent(o.JoinToken, o.Standby.DSN(), agentFlags...)
	o.standingBy.AwaitLog("stands by", 1)
	return o
}

func (o *office) swapAgents() { o.Agent, o.standingBy = o.standingBy, o.Agent }

// cut returns once the mirror has noticed.
func (o *office) cut() (heal func()) {
	heal = o.link.Swallow(0)
	o.link.CutAll()
	o.AwaitState(rig.WaitingForAgent)
	return heal
}

func eachCapture(t *testing.T, test func(t *testing.T, flavor sandbox.Flavor, capture []string)) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		for _, capture := range []string{"file", "protocol"} {
			t.Run(capture, func(t *testing.T) {
				if (capture == "protocol") != flavor.IsMariaDB() {
					e2e.LongOnly(t)
				}
				t.Parallel()
				test(t, flavor, []string{"--capture", capture})
			})
		}
	})
}

func TestStrictCommitsWaitForTheMirrorAndMoveWithThePrimary(t *testing.T) {
	eachCapture(t, func(t *testing.T, flavor sandbox.Flavor, capture []string) {
		o := openOffice(t, rig.StartMirror(t), flavor, " Strict ", capture...)
		o.clerks.Start("clerk", o.Source.Addr(), 6, pause)
		o.clerks.Start("clerk", o.Standby.Addr(), 2, 4*pause)
		o.clerks.Await(o.Source.Addr(), time.Now())

		// On MariaDB, the commits that wait hold the log's lock, and a new agent must get past that.
		o.Mirror.Kill()
		e2e.AwaitWaiting(t, o.Source, 6)
		stalled := time.Now()
		o.Agent.Kill()
		o.Agent.Restart()
		o.Agent.AwaitLog("not shipping", 2)
		if commits := o.clerks.Since(stalled); len(commits) > 0 {
			t.Fatalf("without a mirror, %d commits were confirmed", len(commits))
		}
		o.Mirror.Restart()
		o.clerks.Await(o.Source.Addr(), time.Now())
		o.Source.Exec("FLUSH BINARY LOGS")
		o.clerks.Await(o.Source.Addr(), time.Now())

		for range 2 {
			e2e.FailOver(t, o.Pipeline, "switchover", "--standby", o.Source.DSN())
			o.swapAgents()
			o.clerks.Await(o.Source.Addr(), time.Now())
			o.Wait()
		}
		o.clerks.Stop()
		o.Converge()
		o.clerks.WantNoneLost(o.Source, time.Time{})
		if sync := o.Status().Sync; !sync.InForce || sync.Lapses > 0 {
			t.Errorf("the status has %+v", sync)
		}
		e2e.WantRefusal(t, o.Mirror.Run("source", "remove", o.Name, "--yes"), e2e.ExitFailed, "--sync off")
		o.Mirror.Must("source", "set", o.Name, "--sync", "off")
		o.Wait()
		o.Mirror.Kill()
		o.Source.Exec("INSERT INTO office.entries VALUES (0)")
	})
}

// The clerks are admins too, whom only the order of the fence's steps keeps out.
func TestAFenceConfirmsNoCommitThatWasWaiting(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o := openOffice(t, rig.StartMirror(t), flavor, "strict")
		o.clerks.Start("clerk", o.Source.Addr(), 12, time.Millisecond)
		o.clerks.Start("root", o.Source.Addr(), 4, time.Millisecond)
		o.clerks.Await(o.Source.Addr(), time.Now())
		heal := o.cut()
		e2e.AwaitWaiting(t, o.Source, 16)
		receipt := e2e.FailOver(t, o.Pipeline, "promote", "--force")
		if receipt.MayBeLost != "" {
			t.Errorf("the receipt says: may be lost: %s", receipt.MayBeLost)
		}
		heal()
		o.Agent.AwaitLog("fenced the source", 1)
		e2e.AwaitWarning(t, o.Pipeline, "orphaned")
		o.clerks.Stop()
		o.clerks.WantNoneLost(o.Source, time.Time{})

		e2e.Rejoin(t, o.Pipeline, "office")
		if flavor == sandbox.MySQL57 {
			o.Standby.Kill() // A session that was cut off while it waited can keep it from shutting down.
		}
		// With semi-sync in its settings file, a standby's commits would hang after each restart.
		e2e.RestartStrictly(o.Standby)
		o.Source.Exec("INSERT INTO office.entries VALUES (0)")
		o.Converge()
	})
}

func TestEachUnprotectedStretchIsShownAlertedAndNotCalledLossless(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o := openOffice(t, rig.StartMirror(t), flavor, "200ms")
		alerts := make(chan string, 100)
		receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // A part fails the test too.
			alerts <- string(body)
		}))
		defer receiver.Close()
		wantAlert := func(pattern string) {
			t.Helper()
			select {
			case alert := <-alerts:
				e2e.WantMention(t, "the alert", alert, pattern)
			case <-time.After(rig.Patience):
				t.Fatalf("no alert says %q", pattern)
			}
		}
		e2e.ApplyProfile(t, o.Pipeline, "watch", "tables: [other.*], alert: ['"+receiver.URL+"']")
		o.Wait()

		heal := o.cut()
		o.Source.Exec("INSERT INTO office.entries VALUES (-1)")
		heal()
		wantAlert("unprotected since")
		wantAlert("is in force; commits were unprotected from")

		o.Source.Exec("SET GLOBAL " + e2e.SemiSync(flavor) + "enabled = OFF")
		wantAlert("unprotected since.*semi-sync was off")
		wantAlert("is in force")
		o.Wait()
		if sync := o.Status().Sync; !sync.InForce || sync.Lapses != 2 {
			t.Errorf("the status has %+v", sync)
		}
		if records := o.Mirror.Search("--text", "were unprotected from"); len(records) != 2 {
			t.Errorf("the trail has %d stretches", len(records))
		}

		o.Agent.Kill()
		o.Source.Exec("INSERT INTO office.entries VALUES (-2)")
		wantAlert("unprotected since.*no agent")
		e2e.AwaitWarning(t, o.Pipeline, "unprotected since")
		o.Source.Kill()
		e2e.WantMention(t, "the receipt", e2e.FailOver(t, o.Pipeline, "promote").MayBeLost, "unprotected since")
		o.Mirror.WantSound()
	})
}

func TestARestartOfTheSourceIsProtectedOrOnRecord(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		o := openOffice(t, rig.StartMirror(t), flavor, "strict")
		const lapses = 1
		e2e.WantMention(t, "doctor", o.Mirror.Run("doctor").Stdout, "settings file.*enabled = ON")
		o.Source.Restart()
		o.Wait()
		o.Source.Kill()
		e2e.RestartStrictly(o.Source)
		o.Source.Exec("INSERT INTO office.entries VALUES (1)")
		o.Converge()
		if sync := o.Status().Sync; !sync.InForce || sync.Lapses != lapses {
			t.Errorf("want %d lapses, and the status has %+v", lapses, sync)
		}

		// The way out, when the mirror is gone for good.
		o.Mirror.Kill()
		o.clerks.Start("clerk", o.Source.Addr(), 1, pause)
		e2e.AwaitWaiting(t, o.Source, 1)
		o.Source.Exec("SET GLOBAL " + e2e.SemiSync(flavor) + "enabled = OFF")
		o.clerks.Await(o.Source.Addr(), time.Now().Add(time.Second))
		o.Mirror.Restart()
		o.Wait()
		if sync := o.Status().Sync; !sync.InForce || sync.Lapses != lapses+1 {
			t.Errorf("after the way out, the status has %+v", sync)
		}
	})
}

func TestAnAccountThatMayNotSetSyncUpIsToldTheLines(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Register("shop", sandbox.Start(t, flavor), nil)
		e2e.AddLogin(p.Source, "agent", "SELECT, PROCESS, REPLICATION CLIENT, REPLICATION SLAVE")
		p.Agent = p.Mirror.StartAgent(p.JoinToken, e2e.LoginTo(p.Source, "agent"), "--from", p.Source.Position())
		e2e.WantMention(t, "the notice", p.Mirror.Run("source", "set", p.Name, "--sync", "strict").Stderr,
			"writes stop", "enabled = OFF")
		e2e.WantRefusal(t, p.Mirror.Run("wait", p.Name), e2e.ExitFailed, "as an admin, run", "enabled = ON")
		e2e.CreateShop(p.Source)
		for _, finding := range e2e.FindingsOf(t, p.Mirror.Run("doctor", "--json")) {
			if finding.Check == "sync" && strings.HasPrefix(finding.Remedy, "SET") ||
				strings.HasPrefix(finding.Remedy, "INSTALL") {
				p.Source.Script(finding.Remedy)
			}
		}
		e2e.AddItems(p.Source, "1")
		p.Wait()
		if sync := p.Status().Sync; !sync.InForce {
			t.Errorf("the status has %+v", sync)
		}
	})
}

func TestAnotherSemiSyncReplicaEndsTheProtection(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		if !flavor.IsMariaDB() {
			t.Skip("the agent counts them alike on every server")
		}
		o := openOffice(t, rig.StartMirror(t), flavor, "strict")
		replica := sandbox.Start(t, flavor, "--rpl-semi-sync-slave-enabled")
		e2e.ReplicateNatively(replica, o.Source, flavor)
		e2e.AwaitWarning(t, o.Pipeline, "another semi-sync replica")
		e2e.WantRefusal(t, o.Mirror.Run("wait", o.Name), e2e.ExitFailed, "turn semi-sync off on that replica")
		replica.Kill()
		o.clerks.Start("clerk", o.Source.Addr(), 1, pause) // The server counts it until it has something to send.
		rig.Eventually(t, func() error {
			if o.Mirror.Run("wait", o.Name).Status != 0 {
				return errors.New("it is not in force again")
			}
			return nil
		})
	})
}

func TestAStandbyThatWaitsForAReplicaOfItsOwnSaysSo(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	standby := sandbox.Start(t, sandbox.MariaDB)
	e2e.RestartStrictly(standby)
	p := rig.StartMirror(t).Register("shop", sandbox.Borrow(t, sandbox.MariaDB), standby)
	p.StartAgent("--from", p.Source.Position())
	e2e.WantMention(t, "the status", p.AwaitState(rig.StandbyDown).Error, "semi-sync replica", "enabled = OFF")
	standby.Exec("SET GLOBAL rpl_semi_sync_master_enabled = OFF")
	e2e.CreateShop(p.Source)
	p.Converge()
}
