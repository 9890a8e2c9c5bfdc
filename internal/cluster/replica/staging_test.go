package replica

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
)

// follower fetches staged files as it is asked to, and applies entries only in catchUp.
type follower struct {
	*Folder
	away atomic.Bool
	// garbles has each chunk that it fetches arrive damaged.
	garbles bool
	fetched atomic.Int64
}

// trio is a leader, and its Followers.
type trio struct {
	*leader
	b, c    *follower
	earlier bool
	trouble error
}

func newTrio(t *testing.T, diskOfB vfs.FS) *trio {
	n := &trio{leader: newLeader(t)}
	n.b, n.c = &follower{Folder: open(t, diskOfB)}, &follower{Folder: open(t, vfs.NewMem())}
	check(t, errors.Join(n.b.Found(t.Context()), n.c.Found(t.Context())))
	n.files.Followers = n
	return n
}

func (n *trio) IDs() []string                          { return []string{"b", "c"} }
func (n *trio) Upgraded() bool                         { return !n.earlier }
func (n *trio) Check() error                           { return n.trouble }
func (n *trio) Majority(has func(id string) bool) bool { return has("b") || has("c") }

func (n *trio) Stage(ctx context.Context, id string, file Staged) (Held, error) {
	f := map[string]*follower{"b": n.b, "c": n.c}[id]
	if f.away.Load() {
		return Held{}, errors.New(id + " is away")
	}
	return f.Stage(ctx, file, f.from(n.Folder))
}

func (f *follower) from(peer *Folder) Peer {
	return func(_ context.Context, name string, offset, size int64) ([]byte, error) {
		data, err := peer.Read(name, offset, size)
		f.fetched.Add(size)
		if err == nil && f.garbles {
			data[0]++
		}
		return data, err
	}
}

// catchUp returns the files that it has had to fetch. Without a peer there must be none.
func (f *follower) catchUp(t *testing.T, entries [][]byte, peer *Folder) (lacked []string) {
	t.Helper()
	for i, entry := range entries {
		err := f.Apply(uint64(i+1), entry)
		if lack, lacks := errors.AsType[*LackError](err); lacks && peer != nil {
			lacked = append(lacked, lack.Name)
			check(t, f.Fetch(t.Context(), lack.File, f.from(peer), peer.Locate(lack.File), func(int64) {}))
			err = f.Apply(uint64(i+1), entry)
		}
		check(t, err)
	}
	return lacked
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func (n *trio) begin(t *testing.T, place string, data []byte) disk.Immutable {
	t.Helper()
	file, err := disk.CreateImmutable(n.files, place)
	check(t, err)
	_, err = file.Write(data)
	check(t, err)
	return file
}

func (n *trio) store(t *testing.T, place string, data []byte) error {
	t.Helper()
	file := n.begin(t, place, data)
	return errors.Join(file.Sync(), file.Close())
}

func (n *trio) logged() int { return len(slices.Concat(n.entries...)) }

// sweep returns what stays.
func sweep(t *testing.T, f *Folder, leader *Writer) []string {
	t.Helper()
	ended, end := context.WithCancel(t.Context())
	end()
	check(t, f.Sweep(ended, func() (InUse, error) { return leader.InUse(), nil }))
	left, _ := f.Files.List(f.StagingPath)
	return left
}

func TestAnImmutableFileTravelsOutsideTheLogOnceAllNodesAreUpgraded(t *testing.T) {
	for _, size := range []int{0, 1000, syncBytes, chunkBytes + syncBytes + 7} {
		for _, earlier := range []bool{false, true} {
			n := newTrio(t, vfs.NewMem())
			n.earlier = earlier
			n.write(t, "/data/rows", 0, make([]byte, min(size, 10)))
			check(t, n.store(t, "/data/rows", noise(size)))
			placed := slices.ContainsFunc(n.entries, func(entry []byte) bool { return kind(entry[0]) == placing })
			if placed == earlier || !earlier && n.logged() > 200 || disk.Upgrading(n.files) != earlier {
				t.Errorf("%d bytes, an earlier release: %t: the log has %d bytes", size, earlier, n.logged())
			}
			if contents(t, n.Folder)["rows"] != string(noise(size)) {
				t.Errorf("%d bytes: the leader has others", size)
			}
			for _, f := range []*follower{n.b, n.c} {
				f.catchUp(t, n.entries, nil)
				wantAlike(t, fmt.Sprint(size, " bytes"), f.Folder, n.Folder)
			}
		}
	}
}

// compress does so twice under one name, so that a replay meets the files of later entries.
func (n *trio) compress(t *testing.T) {
	for round := range 2 {
		check(t, n.files.RemoveAll("/data/logs"))
		check(t, disk.MakeFolder(n.files, "/data/logs"))
		n.write(t, "/data/logs/1", 0, noise(3001)[round:round+3000])
		check(t, frames.Prepare(n.files, "/data/logs/1", 3000, func() error { return nil }))
		check(t, frames.Replace(n.files, "/data/logs/1"))
	}
}

func TestAStagedFileOutlastsAPowerCutAtEveryWrite(t *testing.T) {
	var crashes []*vfs.MemFS
	n := newTrio(t, crashing(&crashes))
	n.c.away.Store(true)
	crashes = nil
	n.compress(t)
	staging := len(crashes)
	n.b.catchUp(t, n.entries, nil)
	if staging < 30 || len(crashes) < staging+100 {
		t.Fatalf("only %d and %d crashes were tried", staging, len(crashes))
	}
	peer := stagedFrom(t, crashes[staging])
	for i, files := range crashes {
		f := &follower{Folder: open(t, files)}
		if i < staging {
			f.catchUp(t, n.entries, peer)
		} else {
			f.catchUp(t, n.entries, nil) // It has counted toward the majority, and may be all that is left of that.
		}
		wantAlike(t, fmt.Sprint("crash ", i), f.Folder, n.Folder)
		if left := sweep(t, f.Folder, n.files); len(left) > 0 {
			t.Fatalf("crash %d has left %v", i, left)
		}
	}
}

func stagedFrom(t *testing.T, files *vfs.MemFS) *Folder {
	return open(t, files.CrashClone(vfs.CrashCloneCfg{}))
}

func TestALeaderThatLosesPowerAtAnyWriteLosesNothingAndLeavesNothing(t *testing.T) {
	var crashes []*vfs.MemFS
	var logged []int
	n := newTrio(t, vfs.NewMem())
	n.c.away.Store(true)
	n.Folder = open(t, crashing(&crashes))
	check(t, n.Found(t.Context()))
	crashes = nil
	n.files = n.Writer(func(entry []byte) func() error {
		for len(logged) < len(crashes) {
			logged = append(logged, len(n.entries))
		}
		n.entries = append(n.entries, entry)
		err := n.Apply(uint64(len(n.entries)), entry)
		return func() error { return err }
	})
	n.files.Followers = n
	n.compress(t)
	for i, count := range logged {
		old, next := &follower{Folder: open(t, crashes[i])}, &follower{Folder: open(t, vfs.NewMem())}
		check(t, next.Found(t.Context()))
		old.catchUp(t, n.entries[:count], nil)
		next.catchUp(t, n.entries[:count], n.b.Folder)
		wantAlike(t, fmt.Sprint("crash ", i), old.Folder, next.Folder)
		if left := sweep(t, old.Folder, next.Writer(nil)); len(left) > 0 {
			t.Fatalf("crash %d has left %v", i, left)
		}
	}
}

func TestAFollowerThatWasAwayFetchesOnlyWhatItLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTrio(t, vfs.NewMem())
		check(t, disk.MakeFolder(n.files, "/data/draft"))
		file := n.begin(t, "/data/draft/rows", noise(3*syncBytes))
		synctest.Wait()
		n.c.away.Store(true)
		_, err := file.Write(noise(5))
		check(t, errors.Join(err, file.Sync(), file.Close(), n.files.Rename("/data/draft", "/data/kept")))

		restarted := &follower{Folder: open(t, n.c.Files)}
		var lack *LackError
		for i := 0; i < len(n.entries) && !errors.As(restarted.Apply(uint64(i+1), n.entries[i]), &lack); i++ {
		}
		if applied, _ := restarted.Watch(); lack == nil || applied != lack.Index-1 {
			t.Fatalf("it has applied %d entries, and lacks %v", applied, lack)
		}
		if left := sweep(t, restarted.Folder, n.files); len(left) != 1 {
			t.Errorf("the sweep has left %v of the part that it needs", left)
		}
		n.b.catchUp(t, n.entries, nil)
		restarted.catchUp(t, n.entries, n.b.Folder)
		wantAlike(t, "the follower", restarted.Folder, n.Folder)
		if fetched := restarted.fetched.Load(); fetched != syncBytes+5 {
			t.Errorf("it has fetched %d bytes", fetched)
		}
		check(t, n.files.RemoveAll("/data/kept"))
		if name := n.Locate(lack.File); name != "" {
			t.Errorf("a file that has been removed is at %s", name)
		}
	})
}

func TestNothingIsPlacedThatNoMajorityHas(t *testing.T) {
	full := errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWriteAt && strings.Contains(op.Path, "staged") {
			return syscall.ENOSPC
		}
		return nil
	})
	for cause, spoil := range map[string]func(t *testing.T, n *trio){
		"b is away":  func(_ *testing.T, n *trio) { n.b.away.Store(true) },
		"is damaged": func(_ *testing.T, n *trio) { n.b.garbles = true },
		"no space":   func(t *testing.T, n *trio) { n.b.Folder = open(t, errorfs.Wrap(n.b.Files, full)) },
		"deposed": func(_ *testing.T, n *trio) {
			n.b.away.Store(true)
			n.trouble = errors.New("deposed")
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			n := newTrio(t, vfs.NewMem())
			n.c.away.Store(true)
			spoil(t, n)
			n.write(t, "/data/log", 0, noise(100))
			err := frames.Prepare(n.files, "/data/log", 100, func() error { return nil })
			if found := contents(t, n.Folder); err == nil || !strings.Contains(err.Error(), cause) || len(found) != 1 {
				t.Errorf("%s: got %v, and %d files", cause, err, len(found))
			}
			n.b.catchUp(t, n.entries, nil)
			if left := append(sweep(t, n.Folder, n.files), sweep(t, n.b.Folder, n.files)...); len(left) > 0 {
				t.Errorf("%s: %v are left", cause, left)
			}
		})
	}
}

func TestADamagedCopyIsNotTakenAndIsMended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTrio(t, vfs.NewMem())
		n.c.away.Store(true)
		check(t, n.store(t, "/data/rows", noise(1000)))
		n.b.catchUp(t, n.entries, nil)
		check(t, n.b.writeAt("rows", []byte("??"), 500))
		check(t, n.c.Apply(1, n.entries[0]))
		lack, _ := errors.AsType[*LackError](n.c.Apply(2, n.entries[1]))
		err := n.c.Fetch(t.Context(), lack.File, n.c.from(n.b.Folder), n.b.Locate(lack.File), func(int64) {})
		if !errors.Is(err, errUnlike) || n.c.Apply(2, n.entries[1]) == nil {
			t.Errorf("fetching a damaged copy gave %v", err)
		}
		n.c.catchUp(t, n.entries, n.Folder)
		if found := damage(t, n.b.Folder); fmt.Sprint(found) != "[rows]" {
			t.Errorf("the scrub has found %v", found)
		}
		check(t, n.b.Mend(t.Context(), "rows", n.b.from(n.c.Folder)))
		wantAlike(t, "the mended node", n.b.Folder, n.Folder)
	})
}

func TestASweepSparesWhatAnEntryMayStillPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTrio(t, vfs.NewMem())
		check(t, n.store(t, "/data/placed", noise(10)))
		growing := n.begin(t, "/data/growing", noise(syncBytes))
		defer growing.Close()
		synctest.Wait()
		if left := sweep(t, n.b.Folder, n.files); len(left) != 2 {
			t.Errorf("a follower that is behind keeps %v", left)
		}
		n.c.catchUp(t, n.entries, nil)
		next := n.c.Writer(nil)
		if left := sweep(t, n.b.Folder, next); len(left) != 1 || strings.HasSuffix(left[0], partSuffix) {
			t.Errorf("under the next leader it keeps %v", left)
		}
		n.b.catchUp(t, n.entries, nil)
		for _, f := range []*Folder{n.Folder, n.b.Folder, n.c.Folder} {
			if left := sweep(t, f, next); len(left) > 0 || len(f.staging.arriving) > 0 {
				t.Errorf("%v are left", left)
			}
		}
	})
}

func TestAnIDCannotLeaveTheStagingFolder(t *testing.T) {
	f := newLeader(t).Folder
	file := Staged{ID: "../manifest", SHA256: make([]byte, 32)}
	_, readErr := f.Read(stagedPrefix+file.ID, 0, 1)
	_, stageErr := f.Stage(t.Context(), file, nil)
	for _, err := range []error{readErr, stageErr, f.Apply(1, placingOf("a", file).appendTo(nil))} {
		if err == nil || !strings.Contains(err.Error(), "not the id") {
			t.Errorf("got %v", err)
		}
	}
}
