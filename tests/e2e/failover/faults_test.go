package failover

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// emptyOldSource does as docs/tasks/source-lost.md says.
func emptyOldSource(server *sandbox.Server, databases ...string) {
	statements := []string{"SET GLOBAL super_read_only = OFF"}
	if server.Flavor.IsMariaDB() {
		statements = []string{"SET GLOBAL tx_read_only = OFF", "SET SESSION TRANSACTION READ WRITE"}
	}
	for _, database := range databases {
		statements = append(statements, "DROP DATABASE "+database)
	}
	server.Exec(statements...)
}

func TestAPromotionThatIsRolledBackLeavesNoFence(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, bank := e2e.StartPair(t, flavor)
		e2e.CreateShop(p.Source)
		p.Wait()
		e2e.AddItems(p.Standby, "1")
		e2e.AddItems(p.Source, "1")
		p.AwaitState(rig.Stopped)
		p.Source.Kill()
		e2e.WantRefusal(t, p.Mirror.Run("promote", p.Name, "--yes"), e2e.ExitFailed, "rolled back", "--force")
		p.Source.Restart()
		bank.Start()
		bank.Await(200) // Longer than a fence takes.
		bank.Stop()

		// Nor may the receipt, or a switchover, pass over what the standby lacks.
		p.Mirror.Must("source", "skip", p.Name, "--yes")
		// It is the same server still.
		p.Mirror.Must("source", "set", p.Name, "--standby", p.Standby.DSN()+"?timeout=9s")
		p.Wait()
		e2e.WantRefusal(t, p.Mirror.Run("switchover", p.Name, "--yes"), e2e.ExitFailed, "skipped", "verify")
		p.Source.Kill()
		text := p.Mirror.Must("promote", p.Name, "--yes")
		if strings.Contains(text, "lost: nothing") || !strings.Contains(text, "skipped") {
			t.Errorf("the receipt is:\n%s", text)
		}
	})
}

func TestAnAgentWithoutALoginPromisesNoFence(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		e2e.CreateShop(p.Source)
		p.Agent.Stop()
		e2e.AddItems(p.Source, "1")
		p.AwaitState(rig.WaitingForAgent)
		rig.Start(t, rig.Command{
			Args: []string{
				"agent", "--mirror", p.Mirror.Listen, "--join", p.JoinToken, "--data", rig.TempDir(t), "--dir",
				p.Source.DataDir(),
			},
		})
		e2e.WantRefusal(t, p.Mirror.Run("promote", p.Name, "--yes"), e2e.ExitFailed, "has no --dsn", "both servers",
			"--force")
		r := e2e.FailOver(t, p, "promote", "--force")
		if r.MayBeLost == "" || !strings.Contains(r.Notes[0], "NOT been fenced") {
			t.Errorf("the receipt is %+v", r)
		}
		e2e.WantItems(t, p.Source, "1")
		p.StartAgent()
		e2e.AddItems(p.Source, "2")
		p.Wait()
		e2e.WantItemsAudited(t, p, "1", "2")
	})
}

func TestASourceThatHangsIsNotTakenForDead(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, bank := e2e.StartPair(t, flavor)
		bank.Start()
		bank.Await(20)
		pid, err := strconv.Atoi(strings.TrimSpace(string(e2e.ReadFile(t, filepath.Dir(p.Source.DataDir()), "pid"))))
		e2e.Check(t, err)
		e2e.Check(t, syscall.Kill(pid, syscall.SIGSTOP))
		defer func() { _ = syscall.Kill(pid, syscall.SIGCONT) }() // The tellers wait for it.
		r := e2e.FailOver(t, p, "promote")
		if r.MayBeLost == "" || !strings.Contains(r.Notes[0], "NOT been fenced") || r.PauseSeconds > 9 {
			t.Errorf("the receipt is %+v", r)
		}
		e2e.Check(t, syscall.Kill(pid, syscall.SIGCONT))
		rig.Eventually(t, func() error { return e2e.RefusesWrites(p.Standby) })
	})
}

func TestABadTransactionStaysOutOfAllThatFollowsAPromotion(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		e2e.CreateShop(p.Source)
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Source.Exec("CREATE USER newcomer@'%'") // The old source keeps this when it is emptied.
		p.Wait()
		p.Mirror.Must("source", "pause", p.Name)
		bad := p.Source.Position()
		e2e.AddItems(p.Source, "1", "3")
		e2e.FailOver(t, p, "promote", "--force", "--until", bad)
		p.StartAgent()
		scratch := sandbox.Start(t, flavor)
		p.Mirror.Must("restore", p.Name, "--to", scratch.DSN(), "--until", time.Now().UTC().Format(time.RFC3339Nano))
		e2e.WantItems(t, scratch)
		p.Mirror.Must("source", "set", p.Name, "--standby", p.Standby.DSN())
		e2e.WantStopped(t, p, "cannot rejoin")
		e2e.AwaitWarning(t, p, "2 orphaned")
		redo := p.Mirror.Must("orphans", p.Name, "--sql")
		e2e.WantMention(t, "the script", redo, bad+" is left out")
		p.Source.Script(redo)
		e2e.WantItems(t, p.Source, "3")
		emptyOldSource(p.Standby, "shop", "bank")
		p.Mirror.Must("source", "resume", p.Name)
		e2e.AddItems(p.Source, "2")
		p.Converge()
	})
}

func TestAnAgentThatStandsByKeepsNoLog(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, bank := e2e.StartPair(t, flavor)
		p.Agent.Stop()
		p.StartAgent("--capture", "protocol")
		spool := filepath.Join(p.Agent.Args[slices.Index(p.Agent.Args, "--data")+1], "spool")
		bank.Start()
		p.Wait()
		e2e.FailOver(t, p, "switchover", "--standby", p.Source.DSN())
		p.StartAgent()
		p.Wait()
		rig.Eventually(t, func() error {
			if files, _ := os.ReadDir(spool); len(files) > 0 {
				return fmt.Errorf("the spool has %v", files)
			}
			dumps := p.Standby.Rows("SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'")
			if len(dumps) > 0 {
				return fmt.Errorf("the standby's log is being fetched by %v", dumps)
			}
			return nil
		})
		if r := e2e.FailOver(t, p, "switchover", "--standby", p.Source.DSN()); len(r.Notes) != 1 {
			t.Errorf("the receipt is %+v", r)
		}
		bank.Await(20)
		bank.Stop()
		p.Converge()
		e2e.WantBooksRight(t, p, bank)
	})
}

func TestASecondPromotionHidesNoOrphans(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		e2e.CreateShop(p.Source)
		p.Wait()
		p.Mirror.Must("source", "pause", p.Name)
		bad := p.Source.Position()
		e2e.AddItems(p.Source, "1")
		e2e.FailOver(t, p, "promote", "--force", "--until", bad)
		e2e.AwaitWarning(t, p, "1 orphaned")

		p.Standby = sandbox.Start(t, flavor)
		p.Mirror.Must("source", "set", p.Name, "--standby", p.Standby.DSN())
		e2e.WantRefusal(t, p.Mirror.Run("promote", p.Name, "--yes", "--force"), e2e.ExitFailed, "has not been loaded")
		p.StartAgent()
		e2e.AddItems(p.Source, "2")
		p.Converge()
		p.Source.Restart()
		p.Wait()
		agent := p.Agent
		agent.Kill()
		e2e.AddItems(p.Source, "3", "4")
		p.Source.Kill()
		if r, want := e2e.FailOver(t, p, "promote"), e2e.PlaceOfItem(t, p, "2").GTID; r.GTID != want {
			t.Errorf("the receipt takes a restart for the last transaction, which is %s: %+v", want, r)
		}
		e2e.WantItems(t, p.Source, "2")
		e2e.AwaitWarning(t, p, "see `afterimage orphans main --epoch 1`")
		listed := func(flags ...string) string {
			return p.Mirror.Must(append([]string{"orphans", p.Name, "--format", "jsonl"}, flags...)...)
		}
		const first, third = "insert shop.items {id=1 name=item 1}", "insert shop.items {id=3 name=item 3}"
		const fourth = "insert shop.items {id=4 name=item 4}"
		e2e.WantRecords(t, "the orphans", e2e.ParseRecords(t, listed()), first)
		e2e.WantRefusal(t, p.Mirror.Run("orphans", p.Name, "--epoch", "2"), e2e.ExitFailed, "has not been read")
		e2e.WantRefusal(t, p.Mirror.Run("orphans", p.Name, "--epoch", "3"), e2e.ExitFailed,
			"no failover has ended epoch 3")

		p.Standby.Restart()
		agent.Restart()
		e2e.AwaitWarning(t, p, "see `afterimage orphans main --epoch 2`")
		e2e.WantRecords(t, "the orphans of both", e2e.ParseRecords(t, listed()), first, third, fourth)
		e2e.WantRecords(t, "the orphans of the first", e2e.ParseRecords(t, listed("--epoch", "1")), first)
		e2e.WantRefusal(t, p.Mirror.Run("orphans", p.Name, "--sql"), e2e.ExitFailed, "--epoch 1 or --epoch 2")
		p.Source.Script(p.Mirror.Must("orphans", p.Name, "--sql", "--epoch", "2"))
		e2e.WantItems(t, p.Source, "2", "3", "4")
	})
}

func TestAFailoverEndsAVerification(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		p.Source.Exec("INSERT INTO bank.ledger SELECT 0, 0, 0 FROM bank.accounts a, bank.accounts b, " +
			"bank.accounts c, bank.accounts d")
		verify := rig.Start(t, rig.Command{
			Args: []string{"verify", p.Name, "--repair", "--rate", "1KB"}, Env: p.Mirror.Env(),
		})
		rig.Eventually(t, func() error {
			if status := p.Mirror.Must("status", "--json"); !strings.Contains(status, `"verify"`) {
				return fmt.Errorf("the status is %s", status)
			}
			return nil
		})
		e2e.FailOver(t, p, "switchover", "--standby", p.Source.DSN())
		p.StartAgent()
		e2e.WantGiveUp(t, verify, "failover")
		p.Converge()
	})
}

func TestABackupOnTheStandbyDoesNotHoldUpASwitchover(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		e2e.OpenSession(t, p.Standby, "START TRANSACTION WITH CONSISTENT SNAPSHOT",
			"SELECT * FROM afterimage.checkpoint", "SELECT * FROM bank.accounts")
		e2e.FailOver(t, p, "switchover", "--standby", p.Source.DSN())
		p.StartAgent()
		e2e.CreateShop(p.Source)
		p.Wait()
		// What is left of its checkpoint must not pass for that of a standby.
		p.Source.Kill()
		e2e.FailOver(t, p, "promote")
		p.Standby.Restart()
		rig.Eventually(t, func() error { return e2e.RefusesWrites(p.Standby) })
		p.Mirror.Must("source", "set", p.Name, "--standby", p.Standby.DSN())
		e2e.AddItems(p.Source, "1")
		p.Converge()
		if got := p.Standby.Value("SELECT @@event_scheduler"); got != "ON" {
			t.Errorf("the event scheduler of the old source is %s", got)
		}
	})
}

func TestANewPrimaryThatDiesBeforeItOpensCanBeGivenUp(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		e2e.OpenSession(t, p.Standby, "BEGIN", "SELECT * FROM afterimage.checkpoint FOR UPDATE")
		rig.Start(t, rig.Command{Args: []string{"switchover", p.Name, "--yes"}, Env: p.Mirror.Env()})
		e2e.AwaitFailoverStep(t, p, `"open"`)
		p.Standby.Kill()
		e2e.AwaitFailoverStep(t, p, "--force")
		e2e.WantRefusal(t, p.Mirror.Run("promote", p.Name, "--yes", "--force"), e2e.ExitFailed, "given up")
		p.Mirror.Must("source", "set", p.Name, "--standby", p.Source.DSN())
		p.Mirror.Must("promote", p.Name, "--yes")
		e2e.CreateShop(p.Source)
		e2e.AddItems(p.Source, "1")
		p.Wait()
		e2e.WantItemsAudited(t, p, "1")
	})
}

func TestANewPrimaryIsRescuedThoughNoAgentHasSeenIt(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		e2e.CreateShop(p.Source)
		// With nothing to rescue, it rejoins as it is.
		e2e.FailOver(t, p, "switchover", "--standby", p.Source.DSN())
		r := e2e.FailOver(t, p, "promote", "--force", "--standby", p.Source.DSN())
		if !strings.Contains(r.Notes[len(r.Notes)-1], "is its standby") {
			t.Fatalf("the receipt is %+v", r)
		}
		p.Wait()
		e2e.FailOver(t, p, "switchover", "--standby", p.Source.DSN())
		e2e.AddItems(p.Source, "1")
		p.Source.Kill()
		p.StartAgent("--dir", p.Source.DataDir())
		if r := e2e.FailOver(t, p, "promote"); r.MayBeLost != "" {
			t.Errorf("the receipt is %+v", r)
		}
		e2e.WantItems(t, p.Source, "1")
	})
}

// An old source that rejoins has its sessions ended, and one of them can be the promotion's own.
func TestAPromotionOutlastsTheEndOfItsFirstSession(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Attach("main", sandbox.Start(t, flavor), sandbox.Start(t, flavor))
		p.Wait()
		p.Source.Kill()
		holder := e2e.OpenSession(t, p.Standby, "LOCK TABLES mysql.user WRITE")
		promotion := rig.Start(t, rig.Command{Args: []string{"promote", p.Name, "--yes"}, Env: p.Mirror.Env()})
		rig.Eventually(t, func() error {
			id, err := p.Standby.Instance.Value("SELECT id FROM information_schema.processlist WHERE state LIKE " +
				"'Waiting for table%'")
			if err == nil {
				p.Standby.Exec("KILL " + id)
			}
			return err
		})
		holder.Exec("UNLOCK TABLES")
		if status := promotion.Exit(); status != 0 {
			t.Errorf("the promotion's exit status is %d", status)
		}
	})
}

func TestAPromotionAfterAPowerCutPromisesNothing(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := e2e.StartPair(t, flavor)
		newest := filepath.Join(p.Source.DataDir(), e2e.LogFile(p.Source.Position()))
		p.Agent.Kill()
		p.Source.Kill()
		beforeTheBoot := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
		e2e.Check(t, os.Chtimes(newest, beforeTheBoot, beforeTheBoot))
		p.Agent.Restart()
		e2e.WantMention(t, "what may be lost", e2e.FailOver(t, p, "promote").MayBeLost, "sync_binlog")
	})
}
