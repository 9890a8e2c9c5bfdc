package tests

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// placed is the part of a record that says where it lies.
type placed struct {
	Epoch    int
	Position string
	GTID     string
}

func (p placed) long() string { return fmt.Sprintf("epoch-%d/%s", p.Epoch, p.Position) }

func placeOfItem(t *testing.T, p *rig.Pipeline, id string) (record placed) {
	t.Helper()
	line := p.Mirror.Must("audit", "search", "--format", "jsonl", "--op", "insert", "--table", "shop.items", "--key", "id="+id)
	check(t, json.Unmarshal([]byte(line), &record))
	return record
}

// wantItemsAt restores into a server, and empties that again.
func wantItemsAt(t *testing.T, p *rig.Pipeline, scratch *sandbox.Server, until string, ids ...string) (output string) {
	t.Helper()
	output = p.Mirror.Must("restore", p.Name, "--to", scratch.DSN(), "--until", until)
	wantItems(t, scratch, ids...)
	scratch.Exec("DROP DATABASE shop")
	return output
}

func thisInstant() string { return time.Now().UTC().Format(time.RFC3339Nano) }

func TestAPositionNamesOnePlaceOrIsRefused(t *testing.T) {
	t.Parallel()
	source, scratch := sandbox.Borrow(t, sandbox.MariaDB), sandbox.Borrow(t, sandbox.MariaDB)
	createShop(source)
	resetLog(source)
	p := rig.StartMirror(t).Register("main", source, sandbox.Borrow(t, sandbox.MariaDB))
	p.StartAgent()
	p.Wait()
	addItems(source, "1", "2")
	p.Wait()
	before := thisInstant()
	source.Exec("ALTER TABLE shop.items CHANGE name title VARCHAR(20)")
	p.Wait()
	resetLog(source)
	addItems(source, "3", "4")
	p.Wait()
	old, young := placeOfItem(t, p, "2"), placeOfItem(t, p, "4")
	if old.Epoch != 1 || young.Epoch != 2 || old.GTID != young.GTID {
		t.Fatalf("the records lie at %+v and %+v", old, young)
	}
	quote := regexp.QuoteMeta
	restore := func(until string) rig.Result {
		return p.Mirror.Run("restore", p.Name, "--to", scratch.DSN(), "--until", until)
	}

	both := []string{quote(old.long()), "epoch-2/" + quote(old.Position)}
	wantRefusal(t, restore(old.Position), exitFailed, both...)
	wantRefusal(t, p.Mirror.Run("promote", p.Name, "--yes", "--force", "--until", old.Position), exitFailed, both...)
	wantRefusal(t, p.Mirror.Run("dictionary", "show", p.Name, "shop.items", "--at", old.Position), exitUsage, both...)
	wantRefusal(t, p.Mirror.Run("audit", "undo", "--source", p.Name, "--transaction", old.Position), exitUsage, both...)
	first := placeOfItem(t, p, "3") // No transaction of its epoch comes before it.
	wantRefusal(t, restore(first.Position), exitFailed, quote(first.long())+` \(\d{4}-`)
	wantRefusal(t, restore(old.GTID), exitFailed, "epoch-1/binlog", "epoch-2/binlog")
	wantRefusal(t, restore("epoch-3/"+old.Position), exitFailed, "only 2 epochs")

	wantMention(t, "the restore", wantItemsAt(t, p, scratch, " `"+old.long()+"`,", "1"), quote(old.long()))
	wantItemsAt(t, p, scratch, young.long(), "1", "2", "3")
	wantItemsAt(t, p, scratch, "epoch-1/"+old.GTID, "1", "2")
	for at, column := range map[string]string{old.long(): "name", before: "name", young.long(): "title"} {
		wantMention(t, "the table at "+at, p.Mirror.Must("dictionary", "show", p.Name, "shop.items", "--at", at),
			"(?m)^"+column)
	}
	wantRecords(t, "the transaction", p.Search("--transaction", old.long()), "insert shop.items {id=2 name=item 2}")
	for format, want := range map[string]string{"table": quote(old.long()), "html": quote(old.long()),
		"csv": ",epoch\r\n.*,1\r\n"} {
		wantMention(t, "the "+format, p.Mirror.Must("audit", "search", "--key", "id=2", "--format", format), want)
	}
	wantMention(t, "the snapshots", p.Mirror.Must("snapshot", "list", p.Name), "epoch-1/binlog")
	wantMention(t, "the status", p.Mirror.Must("status"), "(epoch-2/binlog.*){3}")
	wantList(t, "the status as JSON", []string{p.Status().Archived}, source.Position())
	p.Mirror.WantSound()

	p.Standby.Exec("INSERT INTO shop.items VALUES (5, 'in the way')")
	stop := source.Position()
	addItems(source, "5")
	wantStopped(t, p, "epoch-2/"+quote(stop))
	wantRefusal(t, p.Mirror.Run("source", "skip", p.Name, "epoch-1/"+stop, "--yes"), exitFailed, "not at epoch-1/")
	p.Mirror.Must("source", "skip", p.Name, "epoch-2/"+stop+":", "--yes")
	p.Wait()

	// The trail outlasts the log, and its positions must not come to mean another.
	p.Mirror.Must("snapshot", "create", p.Name)
	p.Mirror.Must("source", "set", p.Name, "--retain-size", "1")
	rig.Eventually(t, func() error {
		if files := stored(t, p, "archive/epoch-1/binlog.*"); len(files) > 0 {
			return fmt.Errorf("the mirror still has %s", files)
		}
		return nil
	})
	for _, until := range []string{old.Position, old.long(), old.GTID} {
		wantRefusal(t, restore(until), exitFailed, "epoch-1/", "retention has dropped")
	}
}

func TestATimeAfterAForkLacksWhatTheSourceLost(t *testing.T) {
	longOnly(t)
	eachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, scratch := sandbox.Start(t, flavor), sandbox.Borrow(t, flavor)
		createShop(source)
		p := rig.StartMirror(t).Register("main", source, nil)
		p.StartAgent()
		p.Wait()
		addItems(source, "1")
		goBack := backUp(t, source)
		addItems(source, "2")
		p.Wait()
		before := thisInstant()
		p.Agent.Stop()
		goBack()
		source.Exec("DO SLEEP(1)") // A file says to the second when it was opened.
		after := thisInstant()
		p.Agent.Restart()
		awaitLog(t, p.Agent, "the source went back")
		p.Wait()
		wantItemsAt(t, p, scratch, before, "1", "2")
		wantItemsAt(t, p, scratch, after, "1")
	})
}

func TestAWithheldPositionIsOfOneEpoch(t *testing.T) {
	t.Parallel()
	source := sandbox.Borrow(t, sandbox.MariaDB)
	createShop(source)
	resetLog(source)
	p := rig.StartMirror(t).Register("main", source, nil)
	var places []string
	for _, id := range []string{"1", "2"} {
		places = append(places, source.Position())
		addItems(source, id)
	}
	p.StartAgent("--from", "epoch-7/"+places[0], "--withhold", places[0], "--withhold", "epoch-2/"+places[1])
	p.Wait()
	resetLog(source)
	addItems(source, "3", "4")
	p.Wait()
	wantItemsAudited(t, p, "2", "3")
	if at := placeOfItem(t, p, "3"); !strings.HasSuffix(at.long(), places[0]) {
		t.Fatalf("the new log has its first change at %s, and not at %s", at.long(), places[0])
	}
}
