package crypt

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/journal"
)

var testFormat = disk.Format{Name: "test", Version: 1}

// powerCuts has what a power cut at each write would leave, and how many entries were acknowledged by then.
type powerCuts struct {
	acknowledged atomic.Int64
	mu           sync.Mutex
	left         map[*vfs.MemFS]int
}

func (c *powerCuts) on(memory *vfs.MemFS) vfs.FS {
	c.left = map[*vfs.MemFS]int{}
	random := rand.New(rand.NewPCG(1, 2))
	return errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, kept := range []int{0, 50, 100} {
			if safe := int(c.acknowledged.Load()); op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
				c.left[memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random})] = safe
			}
		}
		return nil
	}))
}

// list is a store of entries, opened. It has count of them, and add makes one more durable.
type list struct {
	count int
	add   func([]byte) error
	close func() error
}

func entry(number int) []byte { return bytes.Repeat([]byte{'a' + byte(number)}, 1+number*2711%9000) }

func (l *list) replay(found []byte) error {
	if !bytes.Equal(found, entry(l.count)) {
		return fmt.Errorf("entry %d is %.20q", l.count, found)
	}
	l.count++
	return nil
}

var lists = map[string]func(vfs.FS, *list) error{
	"journal": func(files vfs.FS, l *list) error {
		j, err := journal.Open(files, "/journal", testFormat, l.replay)
		l.add, l.close = j.Append, func() error { return nil }
		return err
	},
	"records": func(files vfs.FS, l *list) error {
		r, err := journal.OpenRecords(files, "/records", testFormat, 0, func(record []byte, _ int64) error {
			return l.replay(record)
		})
		l.add, l.close = func(record []byte) error { return r.Append(record, true) }, r.Close
		return err
	},
	"store": func(files vfs.FS, l *list) error {
		var logged strings.Builder
		s, err := disk.OpenStore(disk.StoreConfig{
			Files: files, Folder: "/store", Format: testFormat, Log: slog.New(slog.NewTextHandler(&logged, nil)),
		})
		if err != nil || logged.Len() > 0 {
			return fmt.Errorf("open: %w %s", err, &logged)
		}
		key := func() []byte { return []byte{'e', byte(l.count)} }
		l.add, l.close = func(value []byte) error { return errors.Join(s.Set(key(), value), s.Sync()) }, s.Close
		for {
			value, err := s.Get(key())
			if err != nil || value == nil {
				return err
			}
			if err := l.replay(value); err != nil {
				return err
			}
		}
	},
}

func TestAPowerCutAtEveryWriteLosesNothingAcknowledged(t *testing.T) {
	for name, open := range lists {
		t.Run(name, func(t *testing.T) {
			var cuts powerCuts
			ring := NewRing()
			files := ring.Files(cuts.on(vfs.NewCrashableMem()), nil)
			for range 2 {
				var l list
				must(t, open(files, &l))
				for range 8 {
					must(t, l.add(entry(l.count)))
					l.count++
					cuts.acknowledged.Add(1)
				}
				must(t, l.close())
			}
			if len(cuts.left) < 100 {
				t.Fatalf("only %d cuts were tried", len(cuts.left))
			}
			for memory, acknowledged := range cuts.left {
				var found, again list
				must(t, open(ring.Files(memory, nil), &found))
				must(t, errors.Join(found.add(entry(found.count)), found.close()))
				must(t, open(ring.Files(memory.CrashClone(vfs.CrashCloneCfg{}), nil), &again))
				must(t, again.close())
				if found.count < acknowledged || again.count != found.count+1 {
					t.Fatalf("of %d entries, %d are left, and %d with one more", acknowledged, found.count, again.count)
				}
			}
		})
	}
}

func TestAPowerCutInATruncationLeavesABeginningOfTheFile(t *testing.T) {
	var cuts powerCuts
	ring, memory, all := NewRing(), vfs.NewCrashableMem(), noise(20_000)
	must(t, disk.WriteFile(ring.Files(memory, nil), "/file", all))
	must(t, disk.Truncate(ring.Files(cuts.on(memory), nil), "/file", 5000))
	for memory := range cuts.left {
		got, err := disk.ReadFile(ring.Files(memory, nil), "/file")
		if err != nil || len(got) < 5000 || !bytes.HasPrefix(all, got) {
			t.Fatalf("it reads as %d bytes (%v)", len(got), err)
		}
	}
}
