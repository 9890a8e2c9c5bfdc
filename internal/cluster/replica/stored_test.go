package replica

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// aged returns a leader whose manifest lists some files, which are not on its disk.
func aged(t *testing.T, files vfs.FS, count int) *leader {
	l := newLeader(t)
	l.Folder = open(t, files)
	l.files.FS, l.files.folder = files, l.Folder
	check(t, l.Found(t.Context()))
	for i := range count {
		l.manifest.setFile(fmt.Sprintf("archive/binlog.%06d.zst", i), disk.Sum{Size: 1})
	}
	l.stored.amendments = nil
	check(t, l.Checkpoint())
	return l
}

func TestARenameDoesNotRewriteTheManifest(t *testing.T) {
	rewrites := 0
	l := aged(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, "manifest.new") {
			rewrites++
		}
		return nil
	})), 10_000)
	rewrites = 0
	for range 1000 {
		check(t, disk.WriteFile(l.files, "/data/archive/state", []byte("now")))
	}
	if rewrites < 1 || rewrites > 5 {
		t.Errorf("1,000 renames have rewritten it %d times", rewrites)
	}
	if got := open(t, l.Files).manifest; len(got.Files) != 10_001 || got.Index != l.manifest.Index {
		t.Errorf("it opens with %d files, at entry %d", len(got.Files), got.Index)
	}
}

func TestTheManifestOfVersion1OpensAndOutlastsAPowerCutAtEveryRewrite(t *testing.T) {
	l := newLeader(t)
	l.work(t)
	var crashes []*vfs.MemFS
	f := open(t, crashing(&crashes))
	check(t, f.Found(t.Context()))
	first := len(l.entries) / 3
	(&follower{Folder: f}).catchUp(t, l.entries[:first], nil)
	check(t, f.Checkpoint())
	text, err := json.Marshal(f.manifest.Manifest)
	check(t, errors.Join(err, f.stored.forget()))
	content := fmt.Appendf(nil, "afterimage manifest 1\n%s\n%s", checksum(text), text)
	check(t, disk.WriteFile(f.Files, f.ManifestPath, content))
	crashes = nil
	f = open(t, f.Files)
	(&follower{Folder: f}).catchUp(t, l.entries[:2*first], nil)
	f.stored.amendments = nil // As when they have grown long.
	(&follower{Folder: f}).catchUp(t, l.entries, nil)
	for i, files := range crashes {
		f := &follower{Folder: open(t, files)}
		f.catchUp(t, l.entries, nil)
		wantAlike(t, fmt.Sprint("crash ", i), f.Folder, l.Folder)
		if !f.Known() {
			t.Fatalf("crash %d has lost the manifest", i)
		}
	}
}

func TestAManifestWhoseAmendmentsAreDamagedIsNotTrusted(t *testing.T) {
	for kind, spoil := range map[string]func(content []byte) []byte{
		"missing":        nil,
		"empty":          func([]byte) []byte { return nil },
		"altered":        func(c []byte) []byte { return bytes.Replace(c, []byte("small"), []byte("smell"), 1) },
		"altered at end": func(c []byte) []byte { return slices.Replace(c, len(c)-5, len(c)-4, '?') },
	} {
		l := newLeader(t)
		l.work(t)
		path := l.stored.amendmentsPath()
		content, err := disk.ReadFile(l.Files, path)
		check(t, errors.Join(err, l.Files.Remove(path)))
		if spoil != nil {
			check(t, disk.WriteFile(l.Files, path, spoil(content)))
		}
		if open(t, l.Files).Known() {
			t.Errorf("%s: the folder is known", kind)
		}
	}
}

func TestACutReadsOnlyTheEndOfALargeFile(t *testing.T) {
	l := aged(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileReadAt && op.Offset < 2*chunkBytes && strings.HasSuffix(op.Path, "log") {
			return errors.New("its beginning has been read")
		}
		return nil
	})), 0)
	data := noise(3 * chunkBytes)
	l.write(t, "/data/log", 0, data)
	const size = 2*chunkBytes + 1000
	check(t, l.writeAt("log", []byte{^data[size]}, size))
	if err := disk.Truncate(l.files, "/data/log", size); !errors.Is(err, errDamaged) {
		t.Errorf("cutting off damage gave %v", err)
	}
	check(t, l.writeAt("log", data[size:size+1], size))
	check(t, disk.Truncate(l.files, "/data/log", size))
	var want disk.Sum
	if _, _ = want.Write(data[:size]); l.wanted("log") != want {
		t.Errorf("it has the sum %v, want %v", l.wanted("log"), want)
	}
}

func TestAScrubSparesAFileThatIsReplacedUnderIt(t *testing.T) {
	l := newLeader(t)
	check(t, disk.MakeFolder(l.files, "/data/folder"))
	l.write(t, "/data/folder/file", 0, noise(chunkBytes+1))
	replaced := false
	check(t, l.Scrub(func() error {
		if !replaced {
			replaced = true
			l.write(t, "/data/folder/file", chunkBytes, []byte{^noise(chunkBytes + 1)[chunkBytes]})
		}
		return nil
	}, func(name string) { t.Errorf("%s is taken for damaged", name) }))
	if len(l.readings) > 0 {
		t.Errorf("%d readings are left", len(l.readings))
	}
}
