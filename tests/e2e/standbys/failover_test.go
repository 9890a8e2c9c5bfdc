package standbys

import (
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

// failOver makes a server the pipeline's source, and returns the receipt's notes.
func failOver(t *testing.T, p *rig.Pipeline, to *sandbox.Server, command string, flags ...string) string {
	t.Helper()
	standby := p.Standby
	r := e2e.FailOver(t, p, command, flags...)
	p.Source, p.Standby = to, standby
	return strings.Join(r.Notes, "\n")
}

func TestTheOthersFollowThroughSwitchovers(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		first := own(t, flavor)
		p := rig.StartMirror(t).Attach("main", first, sandbox.Borrow(t, flavor))
		m, far := p.Mirror, add(p, "far", own(t, flavor))
		late := add(p, "late", sandbox.Borrow(t, flavor), "--delay", "1h")
		p.Wait()
		bank := tellers.Open(t, first, far)
		m.Must("verify", "main", "--target", "default")
		bank.Start()
		bank.Await(20)
		e2e.WantRefusal(t, m.Run("switchover", "main", "--yes"), e2e.ExitUsage, "--target far")
		e2e.WantRefusal(t, m.Run("switchover", "main", "--yes", "--target", "far", "--standby", late.DSN()),
			e2e.ExitFailed, "server of the standby late")
		notes := failOver(t, p, far, "switchover", "--target", "far", "--standby", first.DSN())
		e2e.WantMention(t, "the receipt", notes, "default goes on", "late goes on")
		p.StartAgent()
		p.Wait()
		if s := statusOf(t, p, "far"); !strings.HasSuffix(s.Server, first.Addr()) || s.State != rig.Streaming {
			t.Errorf("far is %+v", s)
		}
		if v := statusOf(t, p, "default").Verified; v == nil || v.Outdated == "" {
			t.Errorf("the verification against the old primary is %+v", v)
		}
		bank.Await(20)
		notes = failOver(t, p, first, "switchover", "--target", "far")
		e2e.WantMention(t, "the receipt", notes, "standby add main far")
		bank.Await(20)
		bank.Stop()
		add(p, "back", far)
		p.Converge()
		if s := statusOf(t, p, "late"); s.AppliedEpoch != 1 || len(list(t, p)) != 3 {
			t.Errorf("the standbys are %+v", list(t, p))
		}
		m.Must("standby", "set", "main", "late", "--delay", "0")
		p.Wait()
		wantEqual(t, p.Source, far, late)
		e2e.WantBooksRight(t, p, bank)
		if count := loads(p); count != 2 {
			t.Errorf("there have been %d loads", count)
		}
	})
}

func TestOneThatIsAheadOfAPromotionStops(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", own(t, flavor), sandbox.Borrow(t, flavor))
		e2e.CreateShop(p.Source)
		m, late := p.Mirror, add(p, "late", own(t, flavor), "--delay", "1h")
		later := add(p, "later", sandbox.Borrow(t, flavor), "--delay", "2h")
		p.Wait()
		e2e.AddItems(p.Source, "1", "2", "3")
		p.Wait()
		notes := failOver(t, p, late, "promote", "--target", "late", "--force", "--until",
			e2e.PlaceOfItem(t, p, "2").Position)
		e2e.WantMention(t, "the receipt", notes, "default holds transactions that were left out", "later goes on")
		p.StartAgent()
		e2e.AddItems(p.Source, "4")
		e2e.WantStopped(t, p, "default: .*ahead of the new primary", "2 transactions",
			"source resume main --target default")
		m.Must("standby", "set", "main", "later", "--delay", "0")
		m.Must("wait", "main", "--target", "later")
		e2e.WantItems(t, later, "1", "4")
		m.Stop()
		m.Restart()
		awaitState(t, p, "default", rig.Stopped)
		e2e.WantItems(t, p.Standby, "1", "2", "3")

		p.Standby.Exec("DROP DATABASE shop", "DROP DATABASE afterimage")
		m.Must("source", "resume", "main", "--target", "default")
		p.Converge()
		e2e.WantItems(t, p.Standby, "1", "4")
	})
}

func TestThePromotionOfAFlawedStandbyPutsTheOthersInDoubt(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", own(t, flavor), sandbox.Borrow(t, flavor))
		e2e.CreateShop(p.Source)
		m, far := p.Mirror, add(p, "far", own(t, flavor))
		behind := add(p, "behind", sandbox.Borrow(t, flavor))
		p.Wait()
		m.Must("source", "pause", "main", "--target", "behind")
		far.Exec("INSERT INTO shop.items VALUES (1, 'in the way'), (2, 'in the way')")
		e2e.AddItems(p.Source, "1")
		awaitState(t, p, "far", rig.Stopped)
		m.Must("source", "skip", "main", "--yes")
		m.Must("wait", "main", "--target", "far")
		e2e.AddItems(p.Source, "2")
		awaitState(t, p, "far", rig.Stopped)
		m.Must("wait", "main", "--target", "default")
		p.Source.Kill()
		failOver(t, p, far, "promote", "--target", "far", "--force")
		p.StartAgent()
		e2e.WantMention(t, "the error", awaitState(t, p, "default", rig.Stopped).Error, "ahead of the new primary")
		m.Must("source", "retry", "main") // Nothing has been undone.
		m.Must("source", "resume", "main")
		p.Wait()
		e2e.AwaitWarning(t, p, "default: an operator had the standby go on")
		e2e.AwaitWarning(t, p, "behind: it may differ from the new primary")
		for _, name := range []string{"default", "behind"} {
			e2e.WantRefusal(t, m.Run("switchover", "main", "--yes", "--target", name), e2e.ExitFailed, "--repair")
			m.Must("verify", "main", "--target", name, "--repair")
			e2e.WantList(t, name+"'s warnings", statusOf(t, p, name).Warnings)
		}
		wantEqual(t, far, p.Standby, behind)
	})
}

func TestANewLeaderKnowsWhereEachStandbyIs(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		c := rig.StartCluster(t)
		leader := c.Leader()
		p := c.Others(leader)[0].Attach("main", own(t, flavor), sandbox.Borrow(t, flavor))
		e2e.CreateShop(p.Source)
		m, far, down := p.Mirror, add(p, "far", own(t, flavor)), add(p, "down", own(t, flavor))
		e2e.AddItems(p.Source, "1")
		p.Wait()
		stood := statusOf(t, p, "down").Applied
		down.Stop()
		e2e.AddItems(p.Source, "2")
		leader.Stop()
		m.Must("wait", "main", "--target", "far")
		if s := awaitState(t, p, "down", rig.StandbyDown); s.Applied != stood {
			t.Errorf("it stood at %s, and the new leader has %+v", stood, s)
		}
		leader.Restart()
		c.AwaitFit()
		failOver(t, p, far, "switchover", "--target", "far", "--standby", p.Source.DSN())
		p.StartAgent()
		e2e.AddItems(p.Source, "3")
		m.Must("wait", "main", "--target", "far") // The new agent has learnt of the other nodes.
		next := c.Leader()
		p.Mirror = c.Others(next)[0].Mirror
		next.Kill()
		down.Restart()
		p.Converge()
		wantEqual(t, far, down)
		if count := loads(p); count != 2 {
			t.Errorf("there have been %d loads", count)
		}
	})
}

func TestAnotherIsPromotedWhenTheNewPrimaryIsLostToo(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", own(t, flavor), own(t, flavor))
		e2e.CreateShop(p.Source)
		near, far := p.Standby, add(p, "far", own(t, flavor))
		late := add(p, "late", sandbox.Borrow(t, flavor), "--delay", "1h")
		p.Wait()
		p.Mirror.Must("source", "pause", "main", "--target", "far")
		e2e.AddItems(p.Source, "1")
		p.Wait()
		p.Source.Kill()
		failOver(t, p, near, "promote", "--target", "default")
		near.Kill() // No agent has shipped any of its log.
		failOver(t, p, far, "promote", "--target", "far")
		p.StartAgent()
		e2e.AddItems(far, "2")
		p.Mirror.Must("standby", "set", "main", "late", "--delay", "0")
		p.Wait()
		e2e.WantItems(t, late, "1", "2")
		p.Mirror.Must("verify", "main") // It is the only one now.
	})
}
