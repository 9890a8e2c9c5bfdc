package main

import (
	"fmt"
	"path/filepath"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// drain times one sysbench backlog through native replicas, and through the whole product.
func drain(t rig.T, flavor sandbox.Flavor, size size) {
	load := sysbench{t, size}
	b := load.pileUp(flavor)
	rate := func(seconds float64) float64 { return float64(size.transactions) / seconds }
	audited := func(p *rig.Pipeline) { requireTrail(t, p.Mirror, "sbtest.*", size.transactions*changesPerTransaction) }

	var best tuning
	bestRate := 0.0
	for _, options := range tunings(flavor) {
		reached := rate(b.natively(options...))
		fmt.Printf("  %5.0f transactions/s with %s\n", reached, options)
		if reached > bestRate {
			best, bestRate = options, reached
		}
	}
	measure(size, func(f *figures) {
		native := f.note("native replica, transactions/s", rate(b.natively()))
		tuned := f.note("native replica at its best, transactions/s", rate(b.natively(best...)))
		replay := f.note("--apply replay, transactions/s", rate(b.through(single, "replay", audited)))
		f.hold("  to native", replay/native, target{atLeast: 4})
		f.hold("  to native at its best", replay/tuned, target{atLeast: 1.5})
		f.note("  to the standby's engine alone", replay/rate(b.engineAlone().seconds))
		f.note("--apply sql, to native", rate(b.through(single, "sql", audited))/native)
		f.note("three nodes, to native", rate(b.through(threeNodes, "replay", audited))/native)
	})
}

// engineRun is the elapsed seconds, the standby's processor time, and the widthOf its batches.
type engineRun struct{ seconds, processor, width float64 }

// engineAlone times the standby while all else is done already.
func (b *backlog) engineAlone(flags ...string) (run engineRun) {
	b.onStandby(func(t rig.T, standby *sandbox.Server) {
		p := rig.StartMirror(t, flags...).Register("bench", b.source, standby)
		p.Mirror.Must("source", "pause", p.Name)
		p.StartAgent("--from", b.from)
		awaitAudited(t, p, b.to)
		before := processorTime(t, standby.PID())
		run.seconds = timed(func() {
			p.Mirror.Must("source", "resume", p.Name)
			p.Mirror.WaitWithin(p.Name, drainTimeout)
		})
		run.processor, run.width = processorTime(t, standby.PID())-before, widthOf(t, p.Mirror)
	})
	return run
}

// awaitAudited returns once the trail has reached a position, and the file that it lies in is compressed.
func awaitAudited(t rig.T, p *rig.Pipeline, position string) {
	end, err := rig.ParsePosition(position)
	check(t, err)
	rig.Eventually(t, func() error {
		status := p.Status()
		if audited, err := rig.ParsePosition(status.Audited); err != nil || audited.Compare(end) < 0 {
			return fmt.Errorf("the status is %+v", status)
		}
		return allCompressed(p.Mirror)
	})
}

// allCompressed fails while more than the open file is plain.
func allCompressed(m *rig.Mirror) error {
	plain, err := filepath.Glob(filepath.Join(m.DataDir, "sources/*/archive/epoch-*/*[0-9]"))
	if len(plain) > 1 {
		return fmt.Errorf("%q are not compressed", plain)
	}
	return err
}

// encryption times the backlog of drain with a data key and without, each first in turn.
func encryption(t rig.T, flavor sandbox.Flavor, size size) {
	b := sysbench{t, size}.pileUp(flavor)
	through := func(flags ...string) (seconds, processor float64) {
		start := func(t rig.T) *rig.Mirror { return rig.StartMirror(t, flags...) }
		seconds = b.through(start, "replay", func(p *rig.Pipeline) { processor = processorTime(t, p.Mirror.PID()) })
		return seconds, processor
	}
	measure(size, func(f *figures) {
		var seconds, processor [2]float64
		for _, keyed := range []int{0, 1, 1, 0} {
			took, used := through([][]string{nil, {"--data-key", rig.DataKey(t)}}[keyed]...)
			seconds[keyed], processor[keyed] = seconds[keyed]+took, processor[keyed]+used
		}
		f.note("without a data key, transactions/s", 2*float64(size.transactions)/seconds[0])
		f.hold("  time with one, to that", seconds[1]/seconds[0], target{atMost: 1.1})
		f.note("  the mirror's processor time with one, to that", processor[1]/processor[0])
	})
}
