package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/progress"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, files vfs.FS) *Folder {
	t.Helper()
	check(t, disk.MakeFolder(files, "/data/own"))
	f, err := Open(Config{
		Files: files, Root: "/data", ManifestPath: "/data/own/manifest", StagingPath: "/data/own/staged",
		Shared: func(name string) bool { return !strings.Contains(name, "own") },
	})
	check(t, err)
	return f
}

// leader applies its own entries, and keeps them for others.
type leader struct {
	*Folder
	files   *Writer
	entries [][]byte
}

func newLeader(t *testing.T) *leader {
	l := &leader{Folder: open(t, vfs.NewMem())}
	check(t, l.Found(t.Context()))
	l.files = l.Writer(func(entry []byte) func() error {
		l.entries = append(l.entries, entry)
		err := l.Apply(uint64(len(l.entries)), entry)
		return func() error { return err }
	})
	return l
}

func (l *leader) write(t *testing.T, place string, offset int64, data []byte) {
	t.Helper()
	file, err := l.files.OpenReadWrite(place, vfs.WriteCategoryUnspecified)
	check(t, err)
	_, err = file.WriteAt(data, offset)
	check(t, errors.Join(err, file.Close()))
}

// work makes every kind of change, and uses each name again.
func (l *leader) work(t *testing.T) {
	for round := range 3 {
		text := func(size int) []byte { return bytes.Repeat([]byte{byte('a' + round)}, size) }
		check(t, errors.Join(disk.MakeFolder(l.files, "/data/draft/inner"),
			disk.WriteFile(l.files, "/data/small", text(10-round))))
		l.write(t, "/data/draft/inner/rows", 0, text(5000))
		l.write(t, "/data/draft/inner/rows", 9000, text(10))
		l.write(t, "/data/log", int64(round)*1000, text(6000))
		check(t, disk.Truncate(l.files, "/data/log", int64(round+1)*1000))
		l.write(t, "/data/old", 0, text(100))
		check(t, errors.Join(l.files.SetMark("/data/draft/mark", text(3)), l.files.RemoveAll("/data/kept"),
			l.files.Rename("/data/draft", "/data/kept"), l.files.Remove("/data/old")))
	}
}

func (l *leader) peer(_ context.Context, name string, offset, size int64) ([]byte, error) {
	return l.Read(name, offset, size)
}

func contents(t *testing.T, f *Folder) map[string]string {
	t.Helper()
	found := map[string]string{}
	check(t, f.walk(".", func(name string, info fs.FileInfo) (_ bool, err error) {
		var content []byte
		if !info.IsDir() {
			content, err = disk.ReadFile(f.Files, f.place(name))
		}
		found[name] = string(content)
		return true, err
	}))
	return found
}

func damage(t *testing.T, f *Folder) (names []string) {
	t.Helper()
	check(t, f.Scrub(func() error { return nil }, func(name string) { names = append(names, name) }))
	return names
}

func wantAlike(t *testing.T, what string, got, want *Folder) {
	t.Helper()
	if !maps.Equal(contents(t, got), contents(t, want)) ||
		!reflect.DeepEqual(got.manifest.Manifest, want.manifest.Manifest) || damage(t, got) != nil {
		t.Fatalf("%s: the folder has %.300v\nand the manifest %v,\nwant %v", what, contents(t, got),
			got.manifest.Manifest, want.manifest.Manifest)
	}
}

// crashing returns a file system, and adds what a power cut at each of its writes would leave.
func crashing(crashes *[]*vfs.MemFS) vfs.FS {
	memory, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 2))
	return errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		for _, kept := range []int{0, 50, 100} {
			if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
				*crashes = append(*crashes,
					memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random}))
			}
		}
		return nil
	}))
}

func TestTheLogMakesUpForAPowerCutAtEveryWrite(t *testing.T) {
	l := newLeader(t)
	l.work(t)
	var crashes []*vfs.MemFS
	follower := open(t, crashing(&crashes))
	check(t, follower.Found(t.Context()))
	crashes = nil
	replay := func(f *Folder) {
		for i, entry := range l.entries {
			check(t, f.Apply(uint64(i+1), entry))
		}
	}
	replay(follower)
	if len(crashes) < 300 {
		t.Fatalf("only %d crashes were tried", len(crashes))
	}
	for i, files := range crashes {
		f := open(t, files)
		replay(f)
		wantAlike(t, fmt.Sprint("crash ", i), f, l.Folder)
	}
}

func copyFrom(t *testing.T, l *leader, f *Folder, peer Peer) error {
	goal, _ := l.Manifest()
	return f.Copy(t.Context(), goal, peer, new(progress.Board).Start("copy"))
}

func TestACopyOutlastsAPowerCutAtEveryWrite(t *testing.T) {
	l := newLeader(t)
	l.work(t)
	var crashes []*vfs.MemFS
	stale := open(t, crashing(&crashes))
	check(t, stale.Found(t.Context()))
	for i, entry := range l.entries[:len(l.entries)/2] {
		check(t, stale.Apply(uint64(i+1), entry))
	}
	check(t, stale.Checkpoint())
	crashes = nil
	check(t, copyFrom(t, l, stale, l.peer))
	for i, files := range crashes {
		f := open(t, files)
		if !f.known {
			check(t, copyFrom(t, l, f, l.peer))
		}
		for i, entry := range l.entries {
			check(t, f.Apply(uint64(i+1), entry))
		}
		wantAlike(t, fmt.Sprint("crash ", i), f, l.Folder)
	}
}

func TestACopyGoesOnWhereItBrokeOff(t *testing.T) {
	l := newLeader(t)
	l.write(t, "/data/large", 0, bytes.Repeat([]byte("abc"), chunkBytes))
	files, fetched := vfs.NewMem(), int64(0)
	for attempt := range 3 {
		served := false
		f := open(t, files)
		err := copyFrom(t, l, f, func(ctx context.Context, name string, offset, size int64) ([]byte, error) {
			if served {
				return nil, errors.New("the link broke")
			}
			served, fetched = true, fetched+size
			return l.peer(ctx, name, offset, size)
		})
		if _, known := f.Manifest(); known != (attempt == 2) || known != (err == nil) {
			t.Fatalf("attempt %d: known: %t, %v", attempt, known, err)
		}
	}
	wantAlike(t, "the copy", open(t, files), l.Folder)
	if fetched != 3*chunkBytes {
		t.Errorf("%d bytes were fetched for %d", fetched, 3*chunkBytes)
	}
}

func TestDamageIsFoundAndMendedAndNeverSpreads(t *testing.T) {
	sound := newLeader(t)
	sound.work(t)
	for kind, spoil := range map[string]func(l *leader) error{
		"altered": func(l *leader) error { return l.writeAt("log", []byte("?"), 2999) },
		"longer":  func(l *leader) error { return l.writeAt("log", []byte("?"), 3000) },
		"shorter": func(l *leader) error { return disk.Truncate(l.Files, "/data/log", 5) },
		"missing": func(l *leader) error { return l.Files.Remove("/data/log") },
	} {
		l := newLeader(t)
		l.work(t)
		check(t, spoil(l))
		err := disk.Truncate(l.files, "/data/log", 4)
		if !errors.Is(err, errDamaged) || len(l.entries) != len(sound.entries) {
			t.Errorf("%s: cutting it gave %v", kind, err)
		}
		if kind != "longer" &&
			(copyFrom(t, l, open(t, vfs.NewMem()), l.peer) == nil || sound.Mend(t.Context(), "log", l.peer) == nil) {
			t.Errorf("%s: another node has taken it", kind)
		}
		if found := damage(t, l.Folder); fmt.Sprint(found) != "[log]" {
			t.Errorf("%s: the scrub has found %v", kind, found)
		}
		check(t, l.Mend(t.Context(), "log", sound.peer))
		wantAlike(t, kind, l.Folder, sound.Folder)
	}
}

func TestPathsOutsideTheSharedOnesAreRefused(t *testing.T) {
	f := newLeader(t).Folder
	for _, name := range []string{"../up", "/data/small", "own/manifest", "a/../own/manifest"} {
		_, readErr := f.Read(name, 0, 1)
		applyErr := f.Apply(1, change{kind: creating, path: name}.appendTo(nil))
		for _, err := range []error{readErr, applyErr} {
			if err == nil || !strings.Contains(err.Error(), "not a path") {
				t.Errorf("%s gave %v", name, err)
			}
		}
	}
	if err := f.Apply(1, change{kind: placing + 1, path: "a"}.appendTo(nil)); !errors.Is(err, disk.ErrNewer) {
		t.Errorf("an unknown kind of change gave %v", err)
	}
}
