package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/proxy"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// faultsPerRun keeps what the bank's audit holds in memory small.
const faultsPerRun = 50

// siege is a bank under load, with a proxy on each link.
type siege struct {
	*e2e.Bank
	random *rand.Rand
	// cluster is nil around a single mirror.
	cluster     *rig.Cluster
	mirrors     []*rig.Mirror
	agentLinks  []*proxy.Proxy
	standbyLink *proxy.Proxy
	tables      int
	// features is nil in the short form.
	*features
}

func laySiege(t *testing.T, flavor sandbox.Flavor, nodes int, random *rand.Rand) *siege {
	s := &siege{random: random}
	if sandbox.Long() {
		s.features = newFeatures(t, random.IntN(2) == 0)
	}
	s.startMirrors(t, nodes)
	source, standby := sandbox.Start(t, flavor), sandbox.Start(t, flavor)
	s.standbyLink = rig.StartProxy(t, standby.Addr(), proxy.Faults{})
	p := s.mirrors[0].Register("main", source, standby)
	// In clear, since the proxy must see a COMMIT to lose its reply.
	p.Mirror.Must("source", "set", p.Name, "--standby", "root@tcp("+s.standbyLink.Addr()+")/?ssl-mode=DISABLED")
	start := source.Position()
	agent := []string{"agent", "--join", p.JoinToken, "--dsn", source.DSN(), "--data", rig.TempDir(t), "--from", start}
	if s.features != nil {
		agent = append(agent, "--connection-log", "auto")
	}
	for _, m := range s.mirrors {
		link := rig.StartProxy(t, m.Listen, proxy.Faults{})
		s.agentLinks, agent = append(s.agentLinks, link), append(agent, "--mirror", link.Addr())
	}
	p.Agent = rig.Start(t, rig.Command{Args: agent})
	if s.features != nil {
		s.turnOn(t, p, start)
	}
	s.Bank = e2e.OpenBank(t, p)
	source.Exec("CREATE DATABASE annex")
	s.Hardy = true
	return s
}

func (s *siege) startMirrors(t *testing.T, nodes int) {
	flags := func() []string {
		if s.features == nil {
			return nil
		}
		address := rig.FreeAddr(t)
		s.replication = cmp.Or(s.replication, address)
		return append([]string{"--replication", address}, s.storage...)
	}
	if nodes == 1 {
		s.mirrors = []*rig.Mirror{rig.StartMirror(t, flags()...)}
		return
	}
	s.cluster = rig.NewCluster(t)
	s.cluster.Proxied = true
	s.cluster.Place = func() (child.Host, []string) { return child.Host{}, flags() }
	for _, node := range s.cluster.Grow(nodes).Nodes {
		s.mirrors = append(s.mirrors, node.Mirror)
	}
}

// endure strikes with each fault in turn, and then checks the books of each mirror.
func (s *siege) endure(faults []fault) {
	stop := s.Trade(s.random)
	for i, f := range faults {
		// Mostly in full flow, and sometimes while still recovering.
		if s.random.IntN(3) > 0 {
			s.standbyGoesOn()
		}
		if s.random.IntN(2) == 0 {
			s.define()
		}
		s.T.Logf("%s fault %d: %s", time.Now().Format("15:04:05.000"), i+1, f.name)
		f.strike(s)
	}
	s.standbyGoesOn()
	e2e.Check(s.T, stop())
	for _, s.P.Mirror = range s.mirrors {
		s.Audit()
	}
	e2e.WantList(s.T, "tables made, by the trail",
		[]string{strconv.Itoa(len(s.P.Search("--table", "annex.t*", "--op", "ddl")))}, strconv.Itoa(2*s.tables))
	if s.features != nil {
		s.check(s.T, s.P, s.tables)
		s.P.Mirror = s.recover(s.mirrors)
		s.Audit()
	}
}

// define has DDL on its way to the standby as a fault strikes.
func (s *siege) define() {
	s.tables++
	table := fmt.Sprint("annex.t", s.tables)
	rig.Eventually(s.T, s.P.Source.DB().Ping)
	s.P.Source.Exec("CREATE TABLE "+table+" (pin INT PRIMARY KEY)", "INSERT INTO "+table+" VALUES (1)",
		"ALTER TABLE "+table+" ADD added INT DEFAULT 2")
}

func drawFaults(random *rand.Rand, kinds []fault, count int) (drawn []fault) {
	var urn []fault
	for _, f := range kinds {
		urn = append(urn, slices.Repeat([]fault{f}, f.weight)...)
	}
	for range count {
		drawn = append(drawn, urn[random.IntN(len(urn))])
	}
	return drawn
}

// Each kind strikes once. AFTERIMAGE_TEST_FAULTS has more drawn, up to that many for each server and each size of
// mirror.
func TestFaults(t *testing.T) {
	count, _ := strconv.Atoi(os.Getenv("AFTERIMAGE_TEST_FAULTS"))
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		for nodes, kinds := range map[int][]fault{1: commonFaults, 3: slices.Concat(commonFaults, clusterFaults)} {
			t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
				t.Parallel()
				random := rig.Random(t)
				if sandbox.Long() {
					kinds = slices.Concat(kinds, featureFaults)
				}
				faults := slices.Clone(kinds)
				if count == 0 && !sandbox.Long() {
					faults = slices.DeleteFunc(faults, func(f fault) bool { return f.weight == 1 })
					if nodes > 1 {
						faults = slices.Clone(clusterFaults)
					}
				}
				random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
				faults = append(faults, drawFaults(random, kinds, max(count-len(faults), 0))...)
				for run := range slices.Chunk(faults, faultsPerRun) {
					t.Run("run", func(t *testing.T) { laySiege(t, flavor, nodes, random).endure(run) })
				}
			})
		}
	})
}
