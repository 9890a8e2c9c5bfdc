package main

import (
	"context"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/s3"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// bucket times the backlog of drain with a bucket that works, with one that hangs, and with none. MinIO shares the
// machine's cores.
func bucket(t rig.T, flavor sandbox.Flavor, size size) {
	server, err := s3.Start(s3.MinIO)
	check(t, err)
	defer s3.Close()
	b := sysbench{t, size}.pileUp(flavor)
	measure(size, func(f *figures) {
		hanging := server.NewBucket(t, false)
		hanging.Inject(s3.Hang)
		var seconds [2]float64
		for _, hangs := range []int{0, 1, 1, 0} {
			start := func(t rig.T) *rig.Mirror {
				return rig.StartMirror(t, [][]string{nil, hanging.Flags()}[hangs]...)
			}
			seconds[hangs] += b.through(start, "replay", func(*rig.Pipeline) {}) / 2
		}
		none := seconds[0]
		f.note("without a bucket, transactions/s", float64(size.transactions)/none)
		f.hold("  time with one that hangs, to that", seconds[1]/none, target{atMost: 1.2})

		remote := server.NewBucket(t, true)
		flags := remote.Flags("--bucket-lock", "1h", "--data-key", rig.DataKey(t))
		var furthest func() float64
		f.note("  time with a locked, encrypted one, to that", b.through(func(t rig.T) *rig.Mirror {
			m := rig.StartMirror(t, flags...)
			furthest = watchBucket(m)
			return m
		}, "replay", func(p *rig.Pipeline) {
			p.Mirror.AwaitBucket()
			f.hold("  furthest that the bucket was behind, seconds", furthest(), target{atMost: 10})
			p.Agent.Stop()
			p.Mirror.Stop()
			f.note("  --recover until the trail is rebuilt, to the drain", timed(func() {
				p.Mirror = p.Mirror.Successor(append(flags, "--recover")...)
				p.Mirror.AwaitHealthy(p.Mirror.URL)
				p.AwaitAudited()
			})/none)
			requireTrail(t, p.Mirror, "sbtest.*", size.transactions*changesPerTransaction)
			p.Mirror.Stop()
		})/none)
	})
}

// watchBucket returns a function that ends the watch, and gives the most seconds that the bucket has been behind.
func watchBucket(m *rig.Mirror) func() float64 {
	ctx, stop := context.WithCancel(context.Background())
	furthest := make(chan float64)
	go func() {
		most := 0.0
		for retry.Pause(ctx, 200*time.Millisecond) {
			most = max(most, m.Bucket().BehindSeconds)
		}
		furthest <- most
	}()
	return func() float64 {
		stop()
		return <-furthest
	}
}
