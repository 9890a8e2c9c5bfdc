package journal

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

var seriesFormat = disk.Format{Name: "test", Version: 1}

// fill appends the numbers from one on, two to a segment, and compresses. It returns the last that is
// acknowledged.
func fill(files vfs.FS, upTo int) (acknowledged int) {
	series := Series{files, "/journal"}
	j, err := OpenSegmented(series, seriesFormat, func(n int) error {
		acknowledged = n
		return nil
	})
	for err == nil && acknowledged < upTo {
		if acknowledged%2 == 0 {
			err = j.Append(acknowledged + 1)
		} else {
			err = j.Roll(acknowledged + 1)
		}
		if err == nil {
			acknowledged++
			err = series.Compress(series.Extents(j.End()), func() error { return nil })
		}
	}
	return acknowledged
}

func readSeries(files vfs.FS) (numbers []int, err error) {
	series := Series{files, "/journal"}
	_, last, err := series.Span()
	err = cmp.Or(err, NewSeriesReader[int](series, seriesFormat, 0, last).More(func(n int) error {
		numbers = append(numbers, n)
		return nil
	}))
	return numbers, err
}

func TestASeriesLosesNothingToAPowerCutAtAnyWrite(t *testing.T) {
	for cutAt, finished := 0, false; !finished; cutAt++ {
		memory, writes := vfs.NewCrashableMem(), 0
		acknowledged := fill(errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
				writes++
			}
			if writes > cutAt {
				return errorfs.ErrInjected
			}
			return nil
		})), 5)
		finished = writes <= cutAt
		left := memory.CrashClone(vfs.CrashCloneCfg{})
		if found := fill(left, 0); found < acknowledged {
			t.Fatalf("after a cut at write %d, the series ends with %d of %d", cutAt, found, acknowledged)
		}
		fill(left, 7)
		if numbers, err := readSeries(left); err != nil || !slices.Equal(numbers, []int{1, 2, 3, 4, 5, 6, 7}) {
			t.Fatalf("after a cut at write %d, the series has %v, %v", cutAt, numbers, err)
		}
	}
}

func TestAClosedSegmentThatIsCutShortOrMissingIsDamage(t *testing.T) {
	files := vfs.NewMem()
	fill(files, 5)
	series := Series{files, "/journal"}
	cut := slices.Concat(seriesFormat.Header(), frame([]byte("2")), frame([]byte("3"))[:5])
	if err := disk.WriteFile(files, series.Segment(1), cut); err != nil {
		t.Fatal(err)
	}
	if numbers, err := readSeries(files); err == nil {
		t.Errorf("with a segment cut short, the series has %v", numbers)
	}
	if err := series.Remove(1); err != nil {
		t.Fatal(err)
	}
	if numbers, err := readSeries(files); err == nil {
		t.Errorf("without a segment, the series has %v", numbers)
	}
}

type upgradingFS struct {
	vfs.FS
	upgrading bool
}

func (u *upgradingFS) Upgrading() bool { return u.upgrading }

func TestNoSegmentClosesWhileAClusterIsBeingUpgraded(t *testing.T) {
	files := &upgradingFS{vfs.NewMem(), true}
	j, err := OpenSegmented(Series{files, "/journal"}, seriesFormat, func(string) error { return nil })
	if err == nil {
		err = j.Append(strings.Repeat("x", SegmentBytes))
	}
	if err != nil {
		t.Fatal(err)
	}
	during := j.Full()
	files.upgrading = false
	if during || !j.Full() {
		t.Errorf("it is full during the upgrade: %t, and after it: %t", during, j.Full())
	}
}
