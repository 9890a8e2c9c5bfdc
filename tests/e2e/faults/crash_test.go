package faults

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// eachRoute runs test on an empty pipeline for each path that bytes can take through the agent.
func eachRoute(t *testing.T, test func(t *testing.T, p *rig.Pipeline)) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"file":     {"--capture", "file"},
		"protocol": {"--capture", "protocol", "--channels", "3"},
		"filter":   {"--exclude", "other.*"},
	} {
		t.Run(name, func(t *testing.T) {
			e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
				p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
				p.StartAgent(append(flags, "--from", p.Source.Position())...)
				p.Wait()
				test(t, p)
			})
		})
	}
}

func TestKillingAgentAndMirrorLosesNothing(t *testing.T) {
	eachRoute(t, func(t *testing.T, p *rig.Pipeline) {
		rounds := 3
		if sandbox.Long() {
			rounds = 15
		}
		random := rig.Random(t)
		bank := e2e.OpenBank(t, p)
		stop := bank.Trade(random)

		type victim interface {
			Kill()
			Restart()
		}
		choices := [][]victim{{p.Agent}, {p.Mirror}, {p.Agent, p.Mirror}, {p.Mirror, p.Agent}}
		for range rounds {
			for _, choice := range random.Perm(len(choices)) {
				// Mostly in full flow, and sometimes while still recovering.
				if random.IntN(4) > 0 {
					bank.Await(&bank.Applied, 1+random.IntN(100))
				}
				for _, v := range choices[choice] {
					v.Kill()
				}
				bank.Await(&bank.Committed, random.IntN(100))
				if random.IntN(3) == 0 {
					p.Source.Exec("FLUSH BINARY LOGS")
				}
				for _, v := range choices[choice] {
					v.Restart()
				}
			}
		}
		bank.Await(&bank.Applied, 1)
		if err := stop(); err != nil {
			t.Fatal(err)
		}
		bank.Audit()
	})
}

func TestSourceRestarts(t *testing.T) {
	eachRoute(t, func(t *testing.T, p *rig.Pipeline) {
		random := rig.Random(t)
		bank := e2e.OpenBank(t, p)
		for _, halt := range []func(){p.Source.Stop, p.Source.Kill} {
			stop := bank.Trade(random)
			bank.Await(&bank.Applied, 50+random.IntN(100))
			halt()
			_ = stop() // The tellers have lost their server.
			p.Source.Restart()
		}
		stop := bank.Trade(random)
		bank.Await(&bank.Committed, 50)
		if err := stop(); err != nil {
			t.Fatal(err)
		}
		bank.Audit()
	})
}

// The kill usually leaves part of the transaction in the log, which MySQL then
// cuts off and MariaDB leaves. If it comes late, the transaction commits instead.
func TestSourceDiesWritingALargeTransaction(t *testing.T) {
	eachRoute(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.CreateShop(p.Source)
		p.Source.Exec("CREATE TABLE shop.large (n INT, filling LONGBLOB)")
		e2e.AddItems(p.Source, "1")
		p.Wait()
		log := filepath.Join(p.Source.DataDir(), e2e.LogFile(p.Source.Position()))
		statements := []string{"BEGIN"}
		for n := range 24 {
			statements = append(statements, "INSERT INTO shop.large VALUES ("+strconv.Itoa(n)+", REPEAT('x', 1000000))")
		}
		outcome := make(chan error, 1)
		go func() { outcome <- p.Source.Instance.Exec(append(statements, "COMMIT")...) }()

		// The log takes only milliseconds to grow, so poll without a pause.
		for deadline := time.Now().Add(rig.Patience); ; {
			file, err := os.Stat(log)
			if err != nil || time.Now().After(deadline) {
				t.Fatalf("the transaction did not reach the log: %v", err)
			}
			if file.Size() > 4<<20 {
				break
			}
		}
		p.Source.Kill()
		t.Logf("the client was told: %v", <-outcome)
		p.Source.Restart()
		e2e.AddItems(p.Source, "2")

		p.Converge()
		e2e.WantItemsAudited(t, p, "1", "2")
		audited := strconv.Itoa(len(p.Search("--table", "shop.large", "--op", "insert")))
		if kept := p.Source.Value("SELECT COUNT(*) FROM shop.large"); audited != kept {
			t.Errorf("the source kept %s rows of the transaction, and the trail %s", kept, audited)
		}
	})
}

func TestCleanRestartsOfAgentAndMirror(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Agent.Stop()
		p.AwaitState(rig.WaitingForAgent)
		e2e.AddItems(p.Source, "1")
		e2e.WantRefusal(t, p.Mirror.Run("wait", p.Name, "--timeout", "300ms"), e2e.ExitFailed, "agent")

		// The mirror says where to go on, so a new agent needs neither --from nor the old one's folder.
		p.Mirror.Stop()
		p.StartAgent()
		e2e.AddItems(p.Source, "2")
		p.Mirror.Restart()
		p.Converge()
		e2e.WantItemsAudited(t, p, "1", "2")
	})
}
