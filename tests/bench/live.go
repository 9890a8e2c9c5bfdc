package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/proxy"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	steadyRate = 300
	steadyTime = 10 * time.Second
)

// live is sysbench's data, from which each run gets a fresh source and standby.
type live struct {
	sysbench
	base *sandbox.Server
	// roundTrip is added to the way to the standby.
	roundTrip time.Duration
}

func prepareLive(t rig.T, flavor sandbox.Flavor, size size) live {
	l := live{sysbench: sysbench{t, size}, base: sandbox.Start(t, flavor, durableAndLogging(flavor)...)}
	l.prepare(l.base)
	l.base.Exec(createProbes)
	l.base.Stop()
	return l
}

func (l live) copy(t rig.T) *sandbox.Server {
	server := l.base.For(t).Clone()
	checksums(server) // This warms the buffer pool.
	return server
}

// across returns the address at which a server is as far away as the standby.
func (l live) across(t rig.T, server *sandbox.Server) string {
	if l.roundTrip == 0 {
		return server.Addr()
	}
	return rig.StartProxy(t, server.Addr(), proxy.Faults{RoundTrip: l.roundTrip}).Addr()
}

// natively returns the delays of a native replica under a load.
func (l live) natively(load func(source *sandbox.Server)) (visible delays) {
	apart(l.t, func(t rig.T) {
		source, standby := l.copy(t), l.copy(t)
		r := replicateVia(t, l.across(t, source), standby, source.Position())
		r.start()
		sendProbes(t, source.DB(), func() { load(source) }, visible.onServer(standby.DB()))
		r.await(source.Position())
		requireChecksums(t, standby, checksums(source))
	})
	return visible
}

// mirrored returns the delays of standby and trail under a load.
func (l live) mirrored(load func(p *rig.Pipeline)) (visible, searchable delays) {
	apart(l.t, func(t rig.T) {
		p := single(t).Attach("bench", l.copy(t), l.copy(t))
		p.Wait()
		if l.roundTrip > 0 {
			p.Mirror.Must("source", "set", p.Name, "--standby", "root@tcp("+l.across(t, p.Standby)+")/")
			p.Wait()
		}
		records := followProbes(t, p.Mirror)
		sendProbes(t, p.Source.DB(), func() { load(p) }, visible.onServer(p.Standby.DB()), searchable.inTrail(records))
		p.Mirror.WaitWithin(p.Name, drainTimeout)
		requireChecksums(t, p.Standby, checksums(p.Source))
	})
	return visible, searchable
}

func followProbes(t rig.T, m *rig.Mirror) *os.File {
	records, out, err := os.Pipe()
	check(t, err)
	defer out.Close()
	follow := exec.CommandContext(t.Context(), rig.Binary(t), "audit", "search", "--follow", "--format", "jsonl",
		"--table", "sbtest.probes", "--op", "insert")
	follow.Env, follow.Stdout = m.Env(), out
	process, err := child.Start(follow)
	check(t, err)
	t.Cleanup(func() {
		process.Kill()
		_ = records.Close() // It was only read.
	})
	return records
}

// delay times commits on their way to standby and trail, under a moderate load.
func delay(t rig.T, flavor sandbox.Flavor, size size) {
	l := prepareLive(t, flavor, size)
	measure(size, func(f *figures) {
		native := l.natively(func(source *sandbox.Server) { l.runFor(source, steadyTime, steadyRate) })
		ours, searchable := l.mirrored(func(p *rig.Pipeline) {
			f.hold(shareOfAgent, agentsShare(t, p, func() { l.runFor(p.Source, steadyTime, steadyRate) }),
				target{atMost: 10})
		})
		for _, bound := range []struct {
			percent int
			ratio   float64
		}{{50, 1.25}, {99, 2}} {
			p := bound.percent
			theirs := f.note(fmt.Sprintf("native replica, p%d in ms", p), percentile(native, p))
			mine := f.note(fmt.Sprintf("afterimage, p%d in ms", p), percentile(ours, p))
			f.hold(fmt.Sprintf("  to native, p%d", p), mine/theirs, target{atMost: bound.ratio})
		}
		f.hold("until searchable, p99 in ms", percentile(searchable, 99), target{atMost: 1000})
	})
}

// distant does the same for a standby that is 20 ms away from source and mirror.
func distant(t rig.T, flavor sandbox.Flavor, size size) {
	l := prepareLive(t, flavor, size)
	l.roundTrip = 20 * time.Millisecond
	measure(size, func(f *figures) {
		native := l.natively(func(source *sandbox.Server) { l.runFor(source, steadyTime, steadyRate) })
		ours, _ := l.mirrored(func(p *rig.Pipeline) { l.runFor(p.Source, steadyTime, steadyRate) })
		theirs := f.note("native replica, p50 in ms", percentile(native, 50))
		mine := f.note("afterimage, p50 in ms", percentile(ours, 50))
		f.hold("  round trips more", (mine-theirs)/float64(l.roundTrip.Milliseconds()), target{atMost: 1})
	})
}

// flood does the same with the source at full speed, and sets the agent's work against the source's.
func flood(t rig.T, flavor sandbox.Flavor, size size) {
	l := prepareLive(t, flavor, size)
	measure(size, func(f *figures) {
		native := l.natively(func(source *sandbox.Server) {
			f.note("source beside a native replica, transactions/s", l.runFor(source, size.flood, 0))
		})
		ours, searchable := l.mirrored(func(p *rig.Pipeline) {
			f.hold(shareOfAgent, agentsShare(t, p, func() {
				f.note("source beside afterimage, transactions/s", l.runFor(p.Source, size.flood, 0))
			}), target{atMost: 5})
		})
		theirs := f.note("native replica, p99 in ms", percentile(native, 99))
		f.hold("  to native", f.note("afterimage, p99 in ms", percentile(ours, 99))/theirs, target{atMost: 0.1})
		f.hold("until searchable, p99 in ms", percentile(searchable, 99), target{atMost: 1000})
	})
}

const shareOfAgent = "the agent's processor time, in % of the source's"

func agentsShare(t rig.T, p *rig.Pipeline, work func()) float64 {
	agent, server := processorTime(t, p.Agent.PID()), processorTime(t, p.Source.PID())
	work()
	return 100 * (processorTime(t, p.Agent.PID()) - agent) / (processorTime(t, p.Source.PID()) - server)
}
