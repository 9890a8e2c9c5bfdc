package audit

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// wantItemsAt restores into a server, and empties that again.
func wantItemsAt(t *testing.T, p *rig.Pipeline, scratch *sandbox.Server, until string, ids ...string) (output string) {
	t.Helper()
	output = p.Mirror.Must("restore", p.Name, "--to", scratch.DSN(), "--until", until)
	e2e.WantItems(t, scratch, ids...)
	scratch.Exec("DROP DATABASE shop")
	return output
}

func thisInstant() string { return time.Now().UTC().Format(time.RFC3339Nano) }

func TestAPositionNamesOnePlaceOrIsRefused(t *testing.T) {
	t.Parallel()
	source, scratch := sandbox.Borrow(t, sandbox.MariaDB), sandbox.Borrow(t, sandbox.MariaDB)
	e2e.CreateShop(source)
	e2e.ResetLog(source)
	p := rig.StartMirror(t).Register("main", source, sandbox.Borrow(t, sandbox.MariaDB))
	p.StartAgent()
	p.Wait()
	e2e.AddItems(source, "1", "2")
	p.Wait()
	before := thisInstant()
	source.Exec("ALTER TABLE shop.items CHANGE name title VARCHAR(20)")
	p.Wait()
	e2e.ResetLog(source)
	e2e.AddItems(source, "3", "4")
	p.Wait()
	old, young := e2e.PlaceOfItem(t, p, "2"), e2e.PlaceOfItem(t, p, "4")
	if old.Epoch != 1 || young.Epoch != 2 || old.GTID != young.GTID {
		t.Fatalf("the records lie at %+v and %+v", old, young)
	}
	quote := regexp.QuoteMeta
	restore := func(until string) rig.Result {
		return p.Mirror.Run("restore", p.Name, "--to", scratch.DSN(), "--until", until)
	}

	both := []string{quote(old.Long()), "epoch-2/" + quote(old.Position)}
	e2e.WantRefusal(t, restore(old.Position), e2e.ExitFailed, both...)
	e2e.WantRefusal(t, p.Mirror.Run("promote", p.Name, "--yes", "--force", "--until", old.Position), e2e.ExitFailed,
		both...)
	e2e.WantRefusal(t, p.Mirror.Run("dictionary", "show", p.Name, "shop.items", "--at", old.Position), e2e.ExitUsage,
		both...)
	e2e.WantRefusal(t, p.Mirror.Run("audit", "undo", "--source", p.Name, "--transaction", old.Position), e2e.ExitUsage,
		both...)
	first := e2e.PlaceOfItem(t, p, "3") // No transaction of its epoch comes before it.
	e2e.WantRefusal(t, restore(first.Position), e2e.ExitFailed, quote(first.Long())+` \(\d{4}-`)
	e2e.WantRefusal(t, restore(old.GTID), e2e.ExitFailed, "epoch-1/binlog", "epoch-2/binlog")
	e2e.WantRefusal(t, restore("epoch-3/"+old.Position), e2e.ExitFailed, "only 2 epochs")

	e2e.WantMention(t, "the restore", wantItemsAt(t, p, scratch, " `"+old.Long()+"`,", "1"), quote(old.Long()))
	wantItemsAt(t, p, scratch, young.Long(), "1", "2", "3")
	wantItemsAt(t, p, scratch, "epoch-1/"+old.GTID, "1", "2")
	for at, column := range map[string]string{old.Long(): "name", before: "name", young.Long(): "title"} {
		e2e.WantMention(t, "the table at "+at, p.Mirror.Must("dictionary", "show", p.Name, "shop.items", "--at", at),
			"(?m)^"+column)
	}
	e2e.WantRecords(t, "the transaction", p.Search("--transaction", old.Long()), "insert shop.items {id=2 name=item 2}")
	for format, want := range map[string]string{"table": quote(old.Long()), "html": quote(old.Long()),
		"csv": ",epoch,copy_of,reviews,erased\r\n.*,1,,,\r\n"} {
		e2e.WantMention(t, "the "+format, p.Mirror.Must("audit", "search", "--key", "id=2", "--format", format), want)
	}
	e2e.WantMention(t, "the snapshots", p.Mirror.Must("snapshot", "list", p.Name), "epoch-1/binlog")
	e2e.WantMention(t, "the status", p.Mirror.Must("status"), "(epoch-2/binlog.*){3}")
	e2e.WantList(t, "the status as JSON", []string{p.Status().Archived}, source.Position())
	p.Mirror.WantSound()

	p.Standby.Exec("INSERT INTO shop.items VALUES (5, 'in the way')")
	stop := source.Position()
	e2e.AddItems(source, "5")
	e2e.WantStopped(t, p, "epoch-2/"+quote(stop))
	e2e.WantRefusal(t, p.Mirror.Run("source", "skip", p.Name, "epoch-1/"+stop, "--yes"), e2e.ExitFailed,
		"not at epoch-1/")
	p.Mirror.Must("source", "skip", p.Name, "epoch-2/"+stop+":", "--yes")
	p.Wait()

	// The trail outlasts the log, and its positions must not come to mean another.
	p.Mirror.Must("snapshot", "create", p.Name)
	p.Mirror.Must("source", "set", p.Name, "--retain-size", "1")
	rig.Eventually(t, func() error {
		if files := e2e.Stored(t, p, "archive/epoch-1/binlog.*"); len(files) > 0 {
			return fmt.Errorf("the mirror still has %s", files)
		}
		return nil
	})
	for _, until := range []string{old.Position, old.Long(), old.GTID} {
		e2e.WantRefusal(t, restore(until), e2e.ExitFailed, "epoch-1/", "retention has dropped")
	}
}

func TestATimeAfterAForkLacksWhatTheSourceLost(t *testing.T) {
	e2e.LongOnly(t)
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, scratch := sandbox.Start(t, flavor), sandbox.Borrow(t, flavor)
		e2e.CreateShop(source)
		p := rig.StartMirror(t).Register("main", source, nil)
		p.StartAgent()
		p.Wait()
		e2e.AddItems(source, "1")
		goBack := e2e.BackUp(t, source)
		e2e.AddItems(source, "2")
		p.Wait()
		before := thisInstant()
		p.Agent.Stop()
		goBack()
		source.Exec("DO SLEEP(1)") // A file says to the second when it was opened.
		after := thisInstant()
		p.Agent.Restart()
		e2e.AwaitLog(t, p.Agent, "the source went back")
		p.Wait()
		wantItemsAt(t, p, scratch, before, "1", "2")
		wantItemsAt(t, p, scratch, after, "1")
	})
}

func TestAWithheldPositionIsOfOneEpoch(t *testing.T) {
	t.Parallel()
	source := sandbox.Borrow(t, sandbox.MariaDB)
	e2e.CreateShop(source)
	e2e.ResetLog(source)
	p := rig.StartMirror(t).Register("main", source, nil)
	var places []string
	for _, id := range []string{"1", "2"} {
		places = append(places, source.Position())
		e2e.AddItems(source, id)
	}
	p.StartAgent("--from", "epoch-7/"+places[0], "--withhold", places[0], "--withhold", "epoch-2/"+places[1])
	p.Wait()
	e2e.ResetLog(source)
	e2e.AddItems(source, "3", "4")
	p.Wait()
	e2e.WantItemsAudited(t, p, "2", "3")
	if at := e2e.PlaceOfItem(t, p, "3"); !strings.HasSuffix(at.Long(), places[0]) {
		t.Fatalf("the new log has its first change at %s, and not at %s", at.Long(), places[0])
	}
}
