package seal

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

func TestTheTreeIsThatOfTlog(t *testing.T) {
	var ours tree
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	for n := range int64(70) {
		leaf := fmt.Append(nil, "round ", n)
		more, _ := tlog.StoredHashes(n, leaf, reader)
		stored = append(stored, more...)
		ours.add(leaf)
		if want, err := tlog.TreeHash(n+1, reader); err != nil || ours.head(time.Time{}).root != want {
			t.Fatalf("the roots differ at size %d (%v)", n+1, err)
		}
	}
}

func TestEveryChangedByteIsFound(t *testing.T) {
	must := func(errs ...error) {
		t.Helper()
		for _, err := range errs {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	files := vfs.NewMem()
	must(disk.MakeFolder(files, "/data/old"), disk.WriteFile(files, "/data/log", []byte("0123456789")),
		disk.WriteFile(files, "/data/old/log", []byte("x")))
	for _, size := range []int64{4, 10} { // Each round is by a new process.
		sealer, err := resume(files)
		must(err)
		unread, err := sealer.Round(Batch{
			Extents: []disk.Extent{{Path: "/data/log", Size: size}, {Path: "/data/old/log", Size: 1}},
		})
		must(err, unread["/data/log"], unread["/data/old/log"])
	}
	sealer, err := resume(files)
	must(err)
	// What has been let go must be true for as long as it is there.
	_, err = sealer.Round(Batch{Dropped: []string{"/data/old", "/data/log"}})
	must(err)
	kept, err := ParseKept(sealer.Newest())
	must(err, files.RemoveAll("/data/old"))
	check := func() (findings []string) {
		if _, err := Check(t.Context(), files, "/data", Against{Kept: kept}, func(finding string) {
			findings = append(findings, finding)
		}); err != nil {
			findings = append(findings, err.Error())
		}
		return findings
	}
	if findings := check(); len(findings) > 0 {
		t.Fatal(strings.Join(findings, "\n"))
	}
	for _, path := range []string{"/data/log", "/data/seals"} {
		content, err := disk.ReadFile(files, path)
		must(err)
		for i := range content {
			changed := append([]byte{}, content...)
			changed[i] ^= 4
			must(disk.WriteFile(files, path, changed))
			if len(check()) == 0 {
				t.Errorf("a change of byte %d of %s is not found", i, path)
			}
		}
		must(disk.WriteFile(files, path, content))
	}
}

func TestAFileThatIsDroppedDuringACheckIsNotMissed(t *testing.T) {
	files := vfs.NewMem()
	err := errors.Join(disk.MakeFolder(files, "/data"), disk.WriteFile(files, "/data/log", []byte("0123456789")))
	sealer, openErr := resume(files)
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	if _, err := sealer.Round(Batch{Extents: []disk.Extent{{Path: "/data/log", Size: 10}}}); err != nil {
		t.Fatal(err)
	}
	var once sync.Once
	dropping := errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) (err error) {
		if op.Path == "/data/log" {
			once.Do(func() {
				_, err = sealer.Round(Batch{Dropped: []string{op.Path}})
				if err == nil {
					err = files.Remove(op.Path)
				}
			})
		}
		return err
	}))
	summary, err := Check(t.Context(), dropping, "/data", Against{}, func(finding string) { t.Error(finding) })
	if err != nil || !summary.Files["log"].Gone {
		t.Errorf("the check gave %+v, %v", summary, err)
	}
}

func resume(files vfs.FS) (*Sealer, error) {
	sealer, err := Open(Config{Files: files, Folder: "/data", KeyPath: "/key", Alone: true})
	if err != nil {
		return nil, err
	}
	return sealer, sealer.Resume()
}
