package seal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// agedFolder seals a growing file, with a closed one for each segment.
type agedFolder struct {
	t      *testing.T
	files  vfs.FS
	sealer *Sealer
	size   int64
	closed int
}

func (f *agedFolder) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func newAgedFolder(t *testing.T) *agedFolder {
	f := &agedFolder{t: t, files: vfs.NewMem()}
	f.must(disk.MakeFolder(f.files, "/data"))
	f.must(disk.WriteFile(f.files, "/data/log", bytes.Repeat([]byte("0123456789"), 100)))
	f.restart()
	return f
}

func (f *agedFolder) restart() {
	var err error
	f.sealer, err = resume(f.files)
	f.must(err)
}

func (f *agedFolder) round(batch Batch) {
	f.size++
	batch.Extents = append(batch.Extents, disk.Extent{Path: "/data/log", Size: f.size})
	batch.Reached = map[string]stream.Position{"/data/shop": {Epoch: 1, Base: "binlog", File: uint32(f.closed)}}
	unread, err := f.sealer.Round(batch)
	f.must(errors.Join(err, unread["/data/log"]))
}

// fillSegment closes a file, pads the segment with long names, and has the next one begin.
func (f *agedFolder) fillSegment() {
	f.closed++
	closed := fmt.Sprint("/data/closed-", f.closed)
	f.must(disk.WriteFile(f.files, closed, []byte("rows")))
	f.round(Batch{Extents: []disk.Extent{{Path: closed, Size: 4, Closed: true}}})
	f.round(Batch{Dropped: []string{"/data/" + strings.Repeat("x", journal.SegmentBytes)}})
	f.round(Batch{})
	f.must(f.sealer.Series.Compress(f.sealer.Series.Extents(f.sealer.End()), func() error { return nil }))
}

func (f *agedFolder) check(against Against) (findings []string) {
	_, err := Check(f.t.Context(), f.files, "/data", against, func(finding string) {
		findings = append(findings, finding)
	})
	f.must(err)
	return findings
}

func TestAStartReadsOneSegmentAndAnOldSealStillVerifies(t *testing.T) {
	f := newAgedFolder(t)
	f.round(Batch{})
	kept, err := ParseKept(f.sealer.Newest())
	f.must(err)
	for range 3 {
		f.fillSegment()
	}
	plain, newest := f.files, f.sealer.Newest()
	f.files = errorfs.Wrap(plain, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpOpen && strings.HasSuffix(op.Path, frames.Suffix) {
			t.Errorf("a start reads %s", op.Path)
		}
		return nil
	}))
	f.restart()
	f.files = plain
	if f.sealer.Newest() != newest || f.sealer.Reached("/data/shop").File != 3 || len(f.sealer.sealed) != 1 {
		t.Errorf("after a start, the sealer has %+v", f.sealer.sealed)
	}
	f.round(Batch{})
	if findings := f.check(Against{Kept: kept}); len(findings) > 0 {
		t.Fatal(findings)
	}
	f.must(disk.WriteFile(f.files, "/data/closed-1", []byte("rowz")))
	if findings := f.check(Against{}); len(findings) != 1 || !strings.Contains(findings[0], "closed-1 has") {
		t.Errorf("of a file that the sealer has forgotten, the check says %q", findings)
	}
	f.must(disk.WriteFile(f.files, "/data/closed-3", []byte("rowz")))
	var recent []string
	_, err = CheckRecent(t.Context(), f.files, "/data", func(string) bool { return true },
		func(finding string) { recent = append(recent, finding) })
	if err != nil || len(recent) != 1 || !strings.Contains(recent[0], "closed-3") {
		t.Errorf("the check of the last segments says %q, %v", recent, err)
	}
}

func TestNoSegmentGoesMissingUnnoticed(t *testing.T) {
	for number := range 3 {
		f := newAgedFolder(t)
		f.fillSegment()
		f.fillSegment()
		f.must(f.sealer.Series.Remove(number))
		if findings := f.check(Against{}); len(findings) == 0 {
			t.Errorf("the loss of segment %d is not found", number)
		}
		if _, err := resume(f.files); (err != nil) != (number == 2) {
			t.Errorf("without segment %d, a start gives %v", number, err)
		}
	}
}

func TestSealsCannotBeginInTheMiddle(t *testing.T) {
	f := newAgedFolder(t)
	f.fillSegment()
	f.must(f.sealer.Series.Remove(0))
	f.must(f.files.Rename(f.sealer.Series.Segment(1), "/data/seals"))
	if findings := f.check(Against{}); len(findings) == 0 {
		t.Error("the second segment passes for the first")
	}
}

func TestAnchorsFindAHistoryThatWasRebuilt(t *testing.T) {
	f := newAgedFolder(t)
	var anchors []Anchor
	lock := func() {
		f.round(Batch{})
		anchor, err := AnchorOf(f.sealer.Newest())
		f.must(err)
		anchors = append(anchors, anchor)
	}
	against := Against{Anchors: func(yield func(Anchor, error) bool) {
		slices.SortStableFunc(anchors, func(a, b Anchor) int { return cmp.Compare(a.Rounds, b.Rounds) })
		for _, anchor := range anchors {
			if !yield(anchor, nil) {
				return
			}
		}
	}}
	lock()
	before, err := disk.ReadFile(f.files, "/data/seals")
	f.must(err)
	lock()
	if findings := f.check(against); len(findings) > 0 {
		t.Fatal(findings)
	}
	f.must(errors.Join(disk.WriteFile(f.files, "/data/seals", before), f.files.Remove("/data/"+WitnessName)))
	if findings := f.check(against); len(findings) != 1 || !strings.Contains(findings[0], "end at number 2") {
		t.Errorf("of a rollback, the check says %q", findings)
	}
	f.restart()
	lock()
	lock()
	if findings := f.check(against); len(findings) != 1 || !strings.Contains(findings[0], "number 3 is not the one") {
		t.Errorf("of a history that has gone on after a rollback, the check says %q", findings)
	}
}
