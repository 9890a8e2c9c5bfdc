package tests

import (
	"encoding/json"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestSourceWithoutAStandby(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		// The table is older than the start, so only the agent can know its columns.
		source := sandbox.Borrow(t, flavor)
		createShop(source)
		addItems(source, "1")
		p := rig.StartMirror(t).Register("alone", source, nil)
		p.AwaitState(rig.WaitingForAgent)
		p.StartAgent("--from", "now")
		p.AwaitState(rig.Streaming)

		addItems(source, "2")
		p.Wait()
		wantRecords(t, "the trail", p.Search(), "insert shop.items {id=2 name=item 2}")
	})
}

func TestStartFromTheOldestLog(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, standby := sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor)
		createShop(source)
		addItems(source, "1")
		source.Exec("FLUSH BINARY LOGS")
		addItems(source, "2")
		p := rig.StartMirror(t).Register("main", source, standby)
		p.StartAgent("--from", "oldest")
		p.Converge()
		wantItemsAudited(t, p, "1", "2")
	})
}

// The sources have the same table and file names, and different flavors if there are two.
func TestSourcesAreIndependent(t *testing.T) {
	t.Parallel()
	flavors, err := sandbox.Chosen()
	if err != nil {
		t.Fatal(err)
	}
	first, last := flavors[0], flavors[len(flavors)-1]
	servers := []*sandbox.Server{sandbox.Borrow(t, first), sandbox.Borrow(t, first), sandbox.Borrow(t, last), sandbox.Borrow(t, last)}
	mirror := rig.StartMirror(t)
	east, west := mirror.Attach("east", servers[0], servers[1]), mirror.Attach("west", servers[2], servers[3])
	createShop(east.Source)
	createShop(west.Source)
	addItems(east.Source, "1")
	addItems(west.Source, "11")
	east.Converge()
	west.Converge()

	addItems(east.Standby, "2")
	addItems(east.Source, "2")
	east.AwaitState(rig.Stopped)
	addItems(west.Source, "12")
	west.Converge()
	west.AwaitState(rig.Streaming)

	east.AwaitAudited()
	wantItemsAudited(t, east, "1", "2")
	wantItemsAudited(t, west, "11", "12")
	inserts := map[string]int{}
	for _, record := range mirror.Search("--op", "insert") {
		inserts[record.Source]++
	}
	if len(inserts) != 2 || inserts["east"] != 2 || inserts["west"] != 2 {
		t.Errorf("a search of all sources found %v inserts", inserts)
	}
}

func TestSourceCommands(t *testing.T) {
	t.Parallel()
	mirror := rig.StartMirror(t)
	if mirror.AddSource("east") == mirror.AddSource("west") {
		t.Error("two sources have the same join token")
	}
	wantRefusal(t, mirror.Run("source", "add", "east"), exitFailed, "east", "already|exists")
	wantRefusal(t, mirror.Run("source", "add"), exitUsage)
	wantRefusal(t, mirror.Run("source", "pause", "north"), exitFailed, "north")
	wantRefusal(t, mirror.Run("wait", "north"), exitFailed, "north")

	mirror.Kill()
	wantRefusal(t, mirror.Run("status"), exitFailed, mirror.URL)
	mirror.Restart()
	wantMention(t, "source list", mirror.Must("source", "list"), "east", "west")
	listed := mirror.Must("source", "list", "--json")
	if !json.Valid([]byte(listed)) {
		t.Errorf("source list --json printed %s", listed)
	}
	wantMention(t, "source list --json", listed, `"east"`, `"west"`)
}
