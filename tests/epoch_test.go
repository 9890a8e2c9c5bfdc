package tests

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/afterimage-db/afterimage/tests/proxy"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func resetLog(server *sandbox.Server) {
	if server.Flavor == sandbox.MySQL84 || server.Flavor == sandbox.MySQL96 {
		server.Exec("RESET BINARY LOGS AND GTIDS")
	} else {
		server.Exec("RESET MASTER")
	}
}

func TestAResetThatLosesNothingContinuesByItself(t *testing.T) {
	eachShop(t, func(t *testing.T, p *rig.Pipeline) {
		addItems(p.Source, "1")
		resetLog(p.Source)
		addItems(p.Source, "2")
		p.Converge()

		// The link in the spool keeps the last file, even with the agent away.
		awaitFiles(t, filepath.Join(flagValue(p.Agent, "--data"), "spool"), "binlog.000001")
		p.Agent.Stop()
		addItems(p.Source, "3")
		resetLog(p.Source)
		addItems(p.Source, "4")
		p.Agent.Restart()
		p.Converge()
		wantItemsAudited(t, p, "1", "2", "3", "4")
		if notes := p.Mirror.Search("--op", "admin", "--text", "with nothing lost"); len(notes) != 2 {
			t.Errorf("the trail has %d records of a reset", len(notes))
		}
		exported := t.TempDir()
		p.Mirror.Must("archive", "export", p.Name, exported)
		for folder, item := range map[string]string{"epoch-1": "item 1", "epoch-2": "item 3", "": "item 4"} {
			wantMention(t, "the file in "+folder, string(readFile(t, filepath.Join(exported, folder), "binlog.000001")), item)
		}
	})
}

func TestAResetThatMayHideChangesStopsTheStandby(t *testing.T) {
	eachCapture(t, nil, func(t *testing.T, p *rig.Pipeline) {
		addItems(p.Source, "1")
		p.Wait()
		p.Agent.Stop()
		p.Source.Exec("FLUSH BINARY LOGS")
		addItems(p.Source, "2")
		resetLog(p.Source)
		addItems(p.Source, "3")
		p.Agent.Restart()
		wantStopped(t, p, "changes may be missing", "source retry main")
		p.AwaitAudited()
		wantItems(t, p.Standby, "1")

		addItems(p.Standby, "2")
		p.Mirror.Must("source", "retry", p.Name)
		p.Converge()
		wantItemsAudited(t, p, "1", "3")
	})
}

func TestTwoResetsAreNotTakenForOne(t *testing.T) {
	eachShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Agent.Stop()
		for _, id := range []string{"1", "2"} {
			resetLog(p.Source)
			addItems(p.Source, id)
		}
		p.Agent.Restart()
		wantStopped(t, p, "changes may be missing")
	})
}

func TestAKeptFileIsNotJoinedToAnotherLog(t *testing.T) {
	quickShop(t, func(t *testing.T, p *rig.Pipeline) {
		awaitFiles(t, filepath.Join(flagValue(p.Agent, "--data"), "spool"), "binlog.000001")
		p.Agent.Stop()
		resetLog(p.Source)
		addItems(p.Source, "1")
		purgeLogs(t, p.Source)
		addItems(p.Source, "2")
		p.Agent.Restart()
		wantStopped(t, p, "purged")
		wantItems(t, p.Standby)
	})
}

func TestAResetUnderALiveDumpIsNoticed(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := startShop(t, sandbox.Borrow(t, flavor), "--capture", "protocol")
		// The third leaves a log as long as the second did, and the fourth a second file.
		for _, id := range []string{"1", "2", "3", "4"} {
			resetLog(p.Source)
			if addItems(p.Source, id); id == "4" {
				p.Source.Exec("FLUSH BINARY LOGS")
			}
			wantRefusal(t, p.Mirror.Run("wait", p.Name), exitFailed, "changes may be missing")
			p.Mirror.Must("source", "retry", p.Name)
			p.Converge()
		}
		wantItemsAudited(t, p, "1", "2", "3", "4")
	})
}

func TestASourceThatLostItsLastTransaction(t *testing.T) {
	eachCapture(t, nil, func(t *testing.T, p *rig.Pipeline) {
		p.Source.Exec("FLUSH BINARY LOGS")
		addItems(p.Source, "1")
		kept, err := rig.ParsePosition(p.Source.Position())
		check(t, err)
		addItems(p.Source, "2")
		p.Wait()
		p.Source.Kill()
		check(t, os.Truncate(filepath.Join(p.Source.DataDir(), "binlog.000002"), int64(kept.Offset)))
		p.Source.Restart()
		addItems(p.Source, "3")
		wantStopped(t, p, "ahead of its source", "1 transaction")
		p.Mirror.Must("source", "retry", p.Name)
		p.Wait()
		wantItems(t, p.Standby, "1", "2", "3")
		wantItemsAudited(t, p, "1", "2", "3")
	})
}

// backUp copies a server's data, and returns the function that puts it back.
func backUp(t *testing.T, server *sandbox.Server) (restore func()) {
	backup := filepath.Join(t.TempDir(), "data")
	server.Stop()
	check(t, exec.Command("cp", "-a", server.DataDir(), backup).Run())
	server.Restart()
	return func() {
		server.Kill()
		check(t, os.RemoveAll(server.DataDir()))
		check(t, exec.Command("cp", "-a", backup, server.DataDir()).Run())
		server.Restart()
	}
}

func TestASourceRestoredToAnEarlierState(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		ahead := startShop(t, sandbox.Start(t, flavor))
		source := ahead.Source
		behind := ahead.Mirror.Register("behind", source, sandbox.Borrow(t, flavor))
		behind.StartAgent("--from", "oldest")
		addItems(source, "1")
		behind.Wait()
		behind.Mirror.Must("source", "pause", behind.Name)
		restore := backUp(t, source)
		lost := source.Position()
		addItems(source, "2")
		source.Exec("ALTER TABLE shop.items CHANGE name title VARCHAR(20)")
		ahead.Wait()
		behind.AwaitAudited()

		restore()
		addItems(source, "3")
		wantStopped(t, ahead, "ahead of its source", "2 transactions", regexp.QuoteMeta(logFile(lost)), "source retry main")
		wantItems(t, ahead.Standby, "1", "2")

		awaitLog(t, behind.Agent, "the source went back")
		behind.Mirror.Must("source", "resume", behind.Name)
		behind.Converge()
		wantRecords(t, "the last insert", behind.Search("--key", "id=3"), "insert shop.items {id=3 name=item 3}")

		ahead.Standby.Exec("DELETE FROM shop.items WHERE id = 2", "ALTER TABLE shop.items CHANGE title name VARCHAR(20)")
		ahead.Mirror.Must("source", "retry", ahead.Name)
		ahead.Converge()
		wantItemsAudited(t, ahead, "1", "2", "3")

		restore()
		addItems(source, "4")
		wantStopped(t, ahead, "ahead of its source", "epoch 3 begins at "+regexp.QuoteMeta(logFile(lost)))
		rig.Eventually(t, func() error { // Positions would not do, as the last epoch had the same.
			if len(ahead.Search("--key", "id=4")) == 0 {
				return errors.New("the trail lacks the new epoch's insert")
			}
			return nil
		})
		wantItemsAudited(t, ahead, "1", "2", "3", "4")
	})
}

func TestAnotherServerAtTheSameAddressIsRefused(t *testing.T) {
	eachCapture(t, nil, func(t *testing.T, p *rig.Pipeline) {
		other := sandbox.Borrow(t, p.Source.Flavor)
		createShop(other)
		addItems(other, "7", "8", "9")
		address := rig.StartProxy(t, p.Source.Addr(), proxy.Faults{})
		p.Agent.Args = append(p.Agent.Args, "--dsn", "root@tcp("+address.Addr()+")/")
		p.Agent.Restart()
		addItems(p.Source, "1")
		p.Wait()

		address.Redirect(other.Addr())
		wantGiveUp(t, p.Agent, "another server answers")
		wantStopped(t, p, "another server answers")

		address.Redirect(p.Source.Addr())
		addItems(p.Source, "2")
		p.Agent.Restart()
		p.AwaitState(rig.Streaming)
		p.Converge()
		wantItemsAudited(t, p, "1", "2")
	})
}
