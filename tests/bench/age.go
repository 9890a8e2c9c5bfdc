package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// ageRounds is how often each run takes turns between the two mirrors, for a median.
const ageRounds = 5

// ageing holds a mirror of a year against one of a day, with all of that year kept, and after retention has dropped it.
func ageing(t rig.T, flavor sandbox.Flavor, size size) {
	var young, old *agedMirror
	took := timed(func() {
		old, young = liveThrough(t, flavor, size.days, size.seals), liveThrough(t, flavor, 1, size.seals)
	})
	fmt.Printf("  one day against %d, with %d seals in each; that took %.0f s\n", size.days, size.seals, took)
	both := []*agedMirror{young, old}

	fmt.Println("  with all kept")
	measure(size, func(f *figures) { compareAges(f, young, old, singleCosts) })
	for _, a := range both {
		a.cluster = rig.NewCluster(t)
		a.cluster.Patience = drainTimeout
		a.cluster.Found(a.Mirror).Grow(2)
	}
	measure(size, func(f *figures) { compareAges(f, young, old, clusterCosts) })

	fmt.Println("  after retention has dropped all but the last day")
	old.dropOld()
	measure(size, func(f *figures) { compareAges(f, young, old, clusterCosts) })
	for _, a := range both {
		a.leaveCluster()
	}
	measure(size, func(f *figures) { compareAges(f, young, old, singleCosts) })
	for _, a := range both {
		a.Converge()
	}
}

// agedCost is one thing that must not grow with age.
type agedCost struct {
	name, unit string
	measure    func(*agedMirror) float64
}

var (
	singleCosts = []agedCost{
		{"start", "seconds", (*agedMirror).start},
		{"status", "seconds", (*agedMirror).status},
		{"drill", "seconds", func(a *agedMirror) float64 { return timed(func() { a.Mirror.Must("drill", a.Name) }) }},
		{"peak memory", "MB", func(a *agedMirror) float64 { return float64(peakMemory(a.t, a.Mirror.Process)) }},
	}
	clusterCosts = []agedCost{{"takeover", "seconds", (*agedMirror).takeOver}}
)

func compareAges(f *figures, young, old *agedMirror, costs []agedCost) {
	for _, cost := range costs {
		var ofYoung, ofOld []float64
		for range ageRounds {
			ofYoung, ofOld = append(ofYoung, cost.measure(young)), append(ofOld, cost.measure(old))
		}
		usual := f.note(cost.name+" after one day, "+cost.unit, percentile(ofYoung, 50))
		f.hold("  "+cost.name+" of the older mirror, to that", percentile(ofOld, 50)/usual, target{atMost: 1.5})
	}
}

// agedMirror is a source and its standby, on a mirror that has been through some days.
type agedMirror struct {
	*rig.Pipeline
	t       rig.T
	cluster *rig.Cluster
	marks   int
}

func (a *agedMirror) settle() {
	a.Mirror.WaitWithin(a.Name, drainTimeout)
	await(a.t, "compression", func() bool { return allCompressed(a.Mirror) == nil })
}

func (a *agedMirror) mark() {
	a.marks = max(a.marks, hoursPerDay) + 1 // No other row has that key, so each search has one to read.
	a.Source.Exec(fmt.Sprintf("INSERT INTO sbtest.marks VALUES (%d)", a.marks))
}

// awaitMark returns once the last one has been acknowledged and applied, and a search finds it.
func (a *agedMirror) awaitMark(m *rig.Mirror) {
	id := fmt.Sprint(a.marks)
	await(a.t, "the standby", func() bool {
		return a.Standby.Value("SELECT IFNULL(MAX(id), 0) FROM sbtest.marks") == id
	})
	await(a.t, "the trail", func() bool {
		return m.Run("audit", "search", "--table", "sbtest.marks", "--key", "id="+id, "--format", "jsonl").Stdout != ""
	})
}

// start ends with a new row applied and found. It starts the agent as soon as the mirror listens, as the
// agent's pause between tries would hide the rest.
func (a *agedMirror) start() float64 {
	a.Agent.Stop()
	a.Mirror.Stop()
	a.mark()
	return timed(func() {
		a.Mirror.Process.Restart()
		awaitListening(a.t, a.Mirror)
		a.Agent.Restart()
		a.awaitMark(a.Mirror)
	})
}

// awaitListening returns once all of a mirror's stores are open.
func awaitListening(t rig.T, m *rig.Mirror) {
	await(t, "the mirror", func() bool {
		if !m.Running() {
			t.Fatalf("the mirror has not started")
		}
		conn, err := net.Dial("tcp", strings.TrimPrefix(m.URL, "http://"))
		return err == nil && conn.Close() == nil
	})
}

func (a *agedMirror) status() float64 {
	const calls = 50
	return timed(func() {
		for range calls {
			a.Status()
		}
	}) / calls
}

func (a *agedMirror) takeOver() float64 {
	a.cluster.AwaitFit()
	leader := a.cluster.Leader()
	leader.WaitWithin(a.Name, drainTimeout)
	defer leader.Restart()
	return timed(func() {
		leader.Kill()
		a.mark()
		a.awaitMark(a.cluster.Others(leader)[0].Mirror)
	})
}

// dropOld has retention drop all before the newest snapshot.
func (a *agedMirror) dropOld() {
	a.cluster.AwaitFit()
	a.Mirror.Must("source", "set", a.Name, "--retain", "1s")
	await(a.t, "retention", func() bool {
		kept, err := filepath.Glob(filepath.Join(sourceFolder(a.t, a.Mirror), "archive/epoch-1/*.receipts"))
		return err == nil && len(kept) <= hoursPerDay
	})
}

// leaveCluster has the first node go on alone, with all that the cluster had.
func (a *agedMirror) leaveCluster() {
	a.cluster.AwaitFit()
	a.Agent.Stop()
	for _, node := range slices.Backward(a.cluster.Nodes) {
		node.Stop()
	}
	check(a.t, os.RemoveAll(filepath.Join(a.Mirror.DataDir, "cluster")))
	a.Mirror.Args = a.Mirror.Args[:slices.Index(a.Mirror.Args, "--node")]
	a.Mirror.Restart()
	a.Agent.Restart()
	a.settle()
}
