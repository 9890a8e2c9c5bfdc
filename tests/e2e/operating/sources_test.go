package operating

import (
	"encoding/json"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestSourceWithoutAStandby(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		// The table is older than the start, so only the agent can know its columns.
		source := sandbox.Borrow(t, flavor)
		e2e.CreateShop(source)
		e2e.AddItems(source, "1")
		p := rig.StartMirror(t).Register("alone", source, nil)
		p.AwaitState(rig.WaitingForAgent)
		p.StartAgent("--from", "now")
		p.AwaitState(rig.Streaming)

		e2e.AddItems(source, "2")
		p.Wait()
		e2e.WantRecords(t, "the trail", p.Search(), "insert shop.items {id=2 name=item 2}")
	})
}

func TestStartFromTheOldestLog(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, standby := sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor)
		e2e.CreateShop(source)
		e2e.AddItems(source, "1")
		source.Exec("FLUSH BINARY LOGS")
		e2e.AddItems(source, "2")
		p := rig.StartMirror(t).Register("main", source, standby)
		p.StartAgent("--from", "oldest")
		p.Converge()
		e2e.WantItemsAudited(t, p, "1", "2")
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
	servers := []*sandbox.Server{
		sandbox.Borrow(t, first), sandbox.Borrow(t, first), sandbox.Borrow(t, last), sandbox.Borrow(t, last),
	}
	mirror := rig.StartMirror(t)
	east, west := mirror.Attach("east", servers[0], servers[1]), mirror.Attach("west", servers[2], servers[3])
	e2e.CreateShop(east.Source)
	e2e.CreateShop(west.Source)
	e2e.AddItems(east.Source, "1")
	e2e.AddItems(west.Source, "11")
	east.Converge()
	west.Converge()

	e2e.AddItems(east.Standby, "2")
	e2e.AddItems(east.Source, "2")
	east.AwaitState(rig.Stopped)
	e2e.AddItems(west.Source, "12")
	west.Converge()
	west.AwaitState(rig.Streaming)

	east.AwaitAudited()
	e2e.WantItemsAudited(t, east, "1", "2")
	e2e.WantItemsAudited(t, west, "11", "12")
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
	e2e.WantRefusal(t, mirror.Run("source", "add", "east"), e2e.ExitFailed, "east", "already|exists")
	e2e.WantRefusal(t, mirror.Run("source", "add"), e2e.ExitUsage)
	e2e.WantRefusal(t, mirror.Run("source", "pause", "north"), e2e.ExitFailed, "north")
	e2e.WantRefusal(t, mirror.Run("wait", "north"), e2e.ExitFailed, "north")

	mirror.Kill()
	e2e.WantRefusal(t, mirror.Run("status"), e2e.ExitFailed, mirror.URL)
	mirror.Restart()
	e2e.WantMention(t, "source list", mirror.Must("source", "list"), "east", "west")
	listed := mirror.Must("source", "list", "--json")
	if !json.Valid([]byte(listed)) {
		t.Errorf("source list --json printed %s", listed)
	}
	e2e.WantMention(t, "source list --json", listed, `"east"`, `"west"`)
}
