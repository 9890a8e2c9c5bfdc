package faults

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/base/connlimit"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestAFullDiskStopsTheAcksUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	e2e.NeedSmallDisks(t)
	p := rig.StartMirrorOnDisk(t, e2e.SmallDisk).Attach("main", sandbox.Borrow(t, sandbox.MariaDB),
		sandbox.Borrow(t, sandbox.MariaDB))
	bank := e2e.OpenBank(t, p)
	stop := bank.Trade(rig.Random(t))
	for range 2 {
		bank.Await(&bank.Applied, 100)
		left := strings.Count(p.Mirror.Log(), "the agent has left")
		free := keepDiskFull(t, p.Mirror.Sees(p.Mirror.DataDir)) // Compression and compaction give room back.
		e2e.WantMention(t, "the status", p.AwaitState(rig.Stopped).Error, "disk of .* is full", "make room")
		p.Mirror.AwaitLog("the agent has left", left+1)
		held := p.Status().Archived
		bank.Await(&bank.Committed, 200)
		e2e.WantList(t, "the archive's end", []string{p.Status().Archived}, held)
		free()
	}
	bank.Await(&bank.Applied, 100)
	e2e.Check(t, stop())
	bank.Audit()
}

func TestALeaderWithAFullDiskHandsOver(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	e2e.NeedSmallDisks(t)
	c := rig.NewCluster(t)
	c.DiskBytes = e2e.SmallDisk
	p := e2e.StartClusteredShop(t, c)
	old := c.Leader()
	p.Mirror = c.Others(old)[0].Mirror
	free := keepDiskFull(t, old.Sees(old.DataDir)) // Its stores give room back when they are opened anew.
	p.Source.Exec("CREATE TABLE shop.large SELECT REPEAT('x', 1 << 20) AS filling")
	e2e.AddItems(p.Source, "2")
	p.Converge()
	e2e.WantMention(t, "the cluster", p.Mirror.Must("cluster", "status"), old.ID+" .*(is full|no space)")
	free()
	c.AwaitFit()
	p.Mirror = old.Mirror
	p.Converge()
	e2e.WantItemsAudited(t, p, "1", "2")
}

func TestIdleConnectionsStarveNobody(t *testing.T) {
	t.Parallel()
	p := rig.StartPipeline(t, sandbox.MariaDB)
	p.Agent.Stop()
	// Without a bound on them, these would take all of its descriptors.
	p.Mirror.LimitDescriptors(3 * connlimit.Max)
	for address, opening := range map[string]string{
		p.Mirror.Listen: "\x16\x03\x01", strings.TrimPrefix(p.Mirror.URL, "http://"): "GET / HTTP/1.1\r\n",
	} {
		for i := range 3 * connlimit.Max {
			conn, err := net.Dial("tcp", address)
			e2e.Check(t, err)
			defer conn.Close()
			if i%2 == 0 {
				_, _ = io.WriteString(conn, opening) // It may have been turned out already.
			}
		}
	}
	e2e.CreateShop(p.Source)
	e2e.AddItems(p.Source, "1")
	p.Agent.Restart()
	p.Converge()
	if log := p.Mirror.Log(); strings.Contains(log, "too many open files") || strings.Count(log, "\n") > 100 {
		t.Errorf("the mirror's log has %d lines, and ends:\n%s", strings.Count(log, "\n"), log[len(log)-500:])
	}
}

func TestAnAgentCanWriteOnlyItsOwnSource(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	own, err := wire.ParseToken(m.AddSource("own"))
	e2e.Check(t, err)
	m.AddSource("other")
	own.Source = "other"
	e2e.DialFaulty(t, m, own.Reveal(), wire.Version).WantSentAway("join token is wrong")
	if status := m.Status("other"); status.State != rig.WaitingForAgent || status.Archived != "" {
		t.Errorf("the other source is %+v", status)
	}
}

func TestManySourcesStreamPastOneThatIsStuck(t *testing.T) {
	t.Parallel()
	sources, standbys := 6, 2
	if sandbox.Long() {
		sources, standbys = 50, 6
	}
	m, server := rig.StartMirror(t), sandbox.Start(t, sandbox.MariaDB, "--max-connections=1000")
	var all []*rig.Pipeline
	for i := range sources {
		var standby *sandbox.Server
		if i < standbys {
			standby = sandbox.Start(t, sandbox.MariaDB)
		}
		all = append(all, m.Attach(fmt.Sprint("s", i), server, standby))
	}
	e2e.CreateShop(server)
	stuck := all[0]
	stuck.Wait()
	stuck.Standby.Pause()
	defer stuck.Standby.Resume()
	e2e.AddItems(server, "1", "2", "3")
	for _, p := range all[1:] {
		p.Wait()
		if p.Standby != nil {
			e2e.WantItems(t, p.Standby, "1", "2", "3")
		}
		e2e.WantItemsAudited(t, p, "1", "2", "3")
	}
	e2e.WantRefusal(t, m.Run("wait", stuck.Name, "--timeout", "200ms"), e2e.ExitFailed, "the standby to reach")
	stuck.Standby.Resume()
	stuck.Converge()
}

func TestARowOfAHundredMegabytesPasses(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	for _, m := range []func() *rig.Mirror{func() *rig.Mirror { return rig.StartMirror(t) }, func() *rig.Mirror {
		return rig.StartCluster(t).Nodes[1].Mirror
	}} {
		const packet = "--max-allowed-packet=1G"
		p := m().Attach("main", sandbox.Start(t, sandbox.MariaDB, packet), sandbox.Start(t, sandbox.MariaDB, packet))
		e2e.CreateShop(p.Source)
		p.Source.Exec("CREATE TABLE shop.files (id INT PRIMARY KEY, body LONGTEXT)",
			"INSERT INTO shop.files VALUES (1, REPEAT('0123456789', 10000000))")
		p.Mirror.WaitWithin(p.Name, 5*rig.Patience)
		const sum = "SELECT MD5(body) FROM shop.files"
		e2e.WantList(t, "the row", []string{p.Standby.Value(sum)}, p.Source.Value(sum))
		found := p.Search("--table", "shop.files", "--op", "insert")
		if len(found) != 1 || found[0].After.Get("body") != strings.Repeat("0123456789", 10_000_000) {
			t.Errorf("the trail has %d records, or another value", len(found))
		}
		p.Mirror.WantSound()
	}
}
