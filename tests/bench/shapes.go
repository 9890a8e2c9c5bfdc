package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/standalone"
)

// shape is one kind of backlog.
type shape struct {
	name    string
	options []string
	// fill makes the schema sbtest, and work writes the backlog and returns how many rows it has logged.
	fill func(t rig.T, source *sandbox.Server, size size)
	work func(t rig.T, source *sandbox.Server, size size) int
	// least and leastTo16 are the targets beside a native replica with its default threads, and with 16.
	least, leastTo16 float64
	// engineBound says that commits are the least of its cost.
	engineBound bool
}

// onlyShapes is a part of the names of those to run.
var onlyShapes string

// shapes times a backlog of each through native replicas, and through the whole product.
func shapes(t rig.T, flavor sandbox.Flavor, size size) {
	for _, s := range allShapes {
		if !strings.Contains(s.name, onlyShapes) {
			continue
		}
		if !standalone.Run(func(t *standalone.T) { s.drain(t, flavor, size) }) {
			t.Errorf("with %s", s.name)
		}
	}
}

func (s shape) drain(t rig.T, flavor sandbox.Flavor, size size) {
	var rows int
	b := pileUp(t, flavor, func(source *sandbox.Server) { s.fill(t, source, size) },
		func(source *sandbox.Server) { rows = s.work(t, source, size) }, s.options...)
	fmt.Printf("  %s: %d changes\n", s.name, rows)
	audited := func(p *rig.Pipeline) { requireTrail(t, p.Mirror, "sbtest.*", rows) }
	measure(size, func(f *figures) {
		native := f.note("  native replica, seconds", b.natively())
		threaded := f.note("  with 16 threads", b.natively(sixteenThreads(flavor)...))
		ours := f.note("  afterimage", b.through(single, "replay", audited))
		f.hold("  "+s.name+", times as fast as native", native/ours, target{atLeast: s.least})
		f.hold("  "+s.name+", times as fast as 16 threads", threaded/ours, target{atLeast: s.leastTo16})
		if s.engineBound {
			f.note("  with --apply sql, to native", native/b.through(single, "sql", audited))
		}
		alone := b.engineAlone("--apply-connections", "16")
		f.note("  the standby's engine alone, to native", native/alone.seconds)
		f.note("  the standby's cores in use then", alone.processor/alone.seconds)
		f.note("  cores in use out of 16: a projection", alone.width)
	})
}

var mergedBytes = regexp.MustCompile(`standby_merged_bytes_total\{.*way="(\w+)"\} (\S+)`)

// widthOf divides the bytes of all merged rows by those that had to be written one after another.
func widthOf(t rig.T, m *rig.Mirror) float64 {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, m.URL+"/metrics", nil)
	check(t, err)
	request.Header.Set("Authorization", "Bearer "+m.Token)
	reply, err := http.DefaultClient.Do(request)
	check(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	check(t, err)
	samples := mergedBytes.FindAllStringSubmatch(string(text), -1)
	if len(samples) != 2 {
		t.Fatalf("the metrics do not have the merged bytes:\n%s", text)
	}
	written := map[string]float64{}
	for _, sample := range samples {
		written[sample[1]], err = strconv.ParseFloat(sample[2], 64)
		check(t, err)
	}
	return 1 + written["parallel"]/max(written["in_turn"], 1)
}
