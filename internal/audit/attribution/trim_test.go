package attribution

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

// padding returns findings about a log file that take a third of a segment.
func padding(file uint32, round int) (findings []fact.Finding) {
	for i := range 3 {
		findings = append(findings, fact.Finding{File: file, Begin: int64(1e6 + 3*round + i), Last: 2e6,
			Actor: change.Actor{Account: strings.Repeat(string(rune('a'+i)), journal.SegmentBytes/8)}})
	}
	return findings
}

func TestFactsGoWithTheirLogAndNoSooner(t *testing.T) {
	b := newBench(t, 2)
	rotate := func() {
		received := b.Archive.State().Received
		must(t, b.Archive.Apply(archive.Command{Rotate: &archive.Rotate{End: received, Next: received.File + 1}}))
	}
	// The first segment is about the first file. The second has a finding that came ahead of the third file.
	for segment, file := range []uint32{1, 3} {
		for round := 0; b.End().Segment() == segment; round++ {
			findings := padding(file, round)
			if b.file.Full() {
				findings = []fact.Finding{{File: 2, Begin: 4, Last: 4}}
			}
			b.accept(1, findings...)
		}
	}
	rotate()
	rotate()
	rotate()
	var announced []string
	trimBefore := func(file uint32) {
		t.Helper()
		before := stream.Position{Epoch: 1, Base: "binlog", File: file}
		must(t, b.Archive.Apply(archive.Command{Trim: &archive.Trim{Before: before, Last: b.txns[1].End()}}))
		must(t, b.Trim(func(path string) error {
			announced = append(announced, path)
			return nil
		}))
		must(t, errors.Join(b.Prune(), b.CheckKept()))
	}
	must(t, b.Series.Compress(b.Series.Extents(b.End()), func() error { return nil }))
	trimBefore(3)
	indexed, _, err := b.entries(place{}, 1)
	if err != nil || !slices.Equal(announced, []string{"/facts"}) || b.Series.Has(0) || indexed[0].File != 2 {
		t.Errorf("%q were dropped, and the index begins with file %d, %v", announced, indexed[0].File, err)
	}
	config := b.Config
	config.Index = "/rebuilt"
	if rebuilt := b.open(config); rebuilt.End() != b.End() {
		t.Errorf("a new index reaches %d, and not %d", rebuilt.End(), b.End())
	}
	trimBefore(4)
	if len(announced) != 2 || b.Series.Has(1) || !b.Series.Has(2) {
		t.Errorf("%q were dropped", announced)
	}
}

func TestFactsThatAreStillNeededAreMissed(t *testing.T) {
	b := newBench(t, 2)
	for round := 0; b.End().Segment() == 0; round++ {
		b.accept(1, padding(1, round)...)
	}
	must(t, b.Series.Remove(0))
	config := b.Config
	config.Index = "/rebuilt"
	if _, err := Open(config); err == nil || !strings.Contains(err.Error(), "/facts has been removed") {
		t.Errorf("without its first segment, the store opens with %v", err)
	}
}
