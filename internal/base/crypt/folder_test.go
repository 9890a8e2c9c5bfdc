package crypt

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

var plainFiles = map[string][]byte{
	"control": []byte("a secret"), "sources/empty": {}, "sources/a/log": bytes.Repeat([]byte("secret"), 30_000),
	"sources/a/zeros": slices.Concat([]byte("secret"), make([]byte, 300_000)),
}

func folderOn(files vfs.FS, path string) Folder {
	return Folder{Files: files, Path: path, Log: slog.New(slog.DiscardHandler), Encrypts: func(name string) bool {
		return name == "control" || strings.HasPrefix(name, "sources")
	}}
}

func plainFolder(t *testing.T, files vfs.FS, path string) Folder {
	t.Helper()
	must(t, disk.MakeFolder(files, path+"/sources/a"))
	must(t, disk.WriteFile(files, path+"/http.pem", []byte("the user's")))
	for name, content := range plainFiles {
		must(t, disk.WriteFile(files, path+"/"+name, content))
	}
	return folderOn(files, path)
}

// start does what a mirror does, and returns the file system that it then has.
func start(t *testing.T, f Folder, keys Keys) (vfs.FS, error) {
	_, ring, err := f.Unlock(keys)
	if ring == nil || err != nil {
		return f.Files, err
	}
	return ring.Files(f.Files, nil), f.Convert(t.Context(), ring, func() error { return nil })
}

// onDisk returns the files below a folder as they are stored.
func onDisk(t *testing.T, files vfs.FS, folder string) map[string]string {
	t.Helper()
	names, err := files.List(folder)
	must(t, err)
	all := map[string]string{}
	for _, name := range names {
		if content, err := disk.ReadFile(files, folder+"/"+name); err == nil {
			all[folder+"/"+name] = string(content)
		} else {
			maps.Copy(all, onDisk(t, files, folder+"/"+name))
		}
	}
	return all
}

func wantEncrypted(t *testing.T, f Folder, keys Keys) vfs.FS {
	t.Helper()
	files, err := start(t, f, keys)
	must(t, err)
	for name, want := range plainFiles {
		if got, err := disk.ReadFile(files, f.Path+"/"+name); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%s has %d bytes (%v), want %d", name, len(got), err, len(want))
		}
	}
	stored := onDisk(t, f.Files, f.Path)
	for path, content := range stored {
		if strings.Contains(content, "secret") || strings.HasSuffix(path, markFile) {
			t.Fatalf("%s is left plain", path)
		}
	}
	if own := stored[f.Path+"/http.pem"]; own != "the user's" {
		t.Fatalf("the user's file has %q", own)
	}
	return files
}

func TestAConversionGoesOnAfterAPowerCutAtEveryWrite(t *testing.T) {
	var cuts powerCuts
	memory, keys := vfs.NewCrashableMem(), Keys{Path: newKey(t).path}
	plainFolder(t, memory, "/data")
	wantEncrypted(t, folderOn(cuts.on(memory), "/data"), keys)
	if len(cuts.left) < 60 {
		t.Fatalf("only %d cuts were tried", len(cuts.left))
	}
	for memory := range cuts.left {
		f := folderOn(memory, "/data")
		if _, err := start(t, f, Keys{}); err == nil {
			if found, err := f.survey(); err != nil || found.encrypted != "" {
				t.Fatalf("it starts without a key on %+v (%v)", found, err)
			}
		}
		wantEncrypted(t, f, keys)
	}
}

type smallDisk struct{ vfs.FS }

func (smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: 1 << 20}, nil
}

func TestAConversionNeedsRoomForAllButHoles(t *testing.T) {
	const size = 8 << 20
	f, keys := plainFolder(t, smallDisk{vfs.Default}, t.TempDir()), Keys{Path: filepath.Join(t.TempDir(), "key")}
	orphans := f.Path + "/sources/orphans"
	must(t, os.WriteFile(orphans, noise(1<<20), 0o600))
	if _, err := start(t, f, keys); !disk.Full(err) || f.converting() {
		t.Fatalf("got %v", err)
	}
	must(t, errors.Join(os.Truncate(orphans, 100), writeAt(f.Files, orphans, []byte("end"), size)))
	got, err := disk.ReadFile(wantEncrypted(t, f, keys), orphans)
	var stat syscall.Stat_t
	must(t, errors.Join(err, syscall.Stat(orphans, &stat)))
	if !bytes.Equal(got, slices.Concat(noise(1 << 20)[:100], make([]byte, size-100), []byte("end"))) ||
		stat.Blocks*512 > 1<<20 {
		t.Errorf("it has %d bytes, in %d blocks", len(got), stat.Blocks)
	}
}

func TestAPlainCopyIsTakenInOnRequest(t *testing.T) {
	f, keys := plainFolder(t, vfs.NewMem(), "/data"), Keys{Path: newKey(t).path}
	files := wantEncrypted(t, f, keys)
	must(t, disk.WriteFile(f.Files, "/data/control", plainFiles["control"]))
	if _, err := disk.ReadFile(files, "/data/control"); !strings.Contains(fmt.Sprint(err), "`"+markFile+"`") {
		t.Errorf("got %v", err)
	}
	must(t, disk.WriteFile(f.Files, f.markPath(), nil))
	wantEncrypted(t, f, keys)
}

func TestANewKeyRewritesOnlyTheRing(t *testing.T) {
	f, old := plainFolder(t, vfs.NewMem(), "/data"), Keys{Path: newKey(t).path}
	oldFiles := wantEncrypted(t, f, old)
	before, both := onDisk(t, f.Files, f.Path), Keys{Path: filepath.Join(t.TempDir(), "new"), Old: old.Path}
	wantEncrypted(t, f, both)
	after := onDisk(t, f.Files, f.Path)
	before[f.ringPath()] = after[f.ringPath()]
	wantEncrypted(t, f, both)
	if !maps.Equal(before, onDisk(t, f.Files, f.Path)) {
		t.Error("more than the ring has changed, or that has twice")
	}
	must(t, disk.WriteFile(wantEncrypted(t, f, Keys{Path: both.Path}), "/data/sources/later", []byte("new")))
	_, startErr := start(t, f, old)
	if _, err := disk.ReadFile(oldFiles, "/data/sources/later"); err == nil || startErr == nil {
		t.Errorf("the old ring gives %v, and the old key %v", err, startErr)
	}
}

func TestARefusalChangesNothing(t *testing.T) {
	key, other, missing := newKey(t), newKey(t).path, filepath.Join(t.TempDir(), "missing")
	f, link := plainFolder(t, vfs.Default, t.TempDir()), filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(f.Path, link))
	refuses := func(keys Keys, want string) {
		t.Helper()
		before := onDisk(t, f.Files, f.Path)
		_, err := start(t, f, keys)
		_, notMade := os.Stat(missing)
		if err == nil || !strings.Contains(err.Error(), want) || notMade == nil ||
			!maps.Equal(before, onDisk(t, f.Files, f.Path)) {
			t.Fatalf("%+v gives %v, want %q and no change", keys, err, want)
		}
	}
	refuses(Keys{Path: missing, Elsewhere: "copy it"}, "copy it")
	refuses(Keys{Path: f.Path + "/keys/key"}, "is in the data folder")
	refuses(Keys{Path: link + "/keys/key"}, "is in the data folder")
	refuses(Keys{Old: other}, "needs --data-key")

	wantEncrypted(t, f, Keys{Path: key.path})
	for _, keys := range []Keys{{}, {Path: other}, {Path: missing}, {Path: missing, Old: other}} {
		refuses(keys, key.Public())
	}
	refuses(Keys{Path: missing, Old: key.path, Elsewhere: "copy it"}, "copy it")

	ring, err := os.ReadFile(f.ringPath())
	must(t, err)
	for at := 0; at < len(ring); at += 5 {
		changed := slices.Clone(ring)
		changed[at] ^= 4
		must(t, os.WriteFile(f.ringPath(), changed, 0o600))
		refuses(Keys{Path: key.path}, "from a backup")
	}
	must(t, os.Remove(f.ringPath()))
	refuses(Keys{}, "keyring is missing")
	must(t, os.Remove(f.Path+"/control"))
	refuses(Keys{Path: missing}, "keyring is missing")
}
