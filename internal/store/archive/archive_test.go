package archive

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

var start = stream.Position{Epoch: 1, Base: "binlog", File: 1, Offset: 4}

// content is what a file holds up to end. It has no checksums that recovery could lean on.
func content(end stream.Position) []byte {
	data := make([]byte, end.Offset)
	_, _ = rand.NewChaCha8([32]byte{byte(end.File)}).Read(data)
	binlog.MaskInUse(data, 0)
	return data
}

func blockAt(at stream.Position, size int64) Command {
	return Command{Block: &Block{At: at, Data: content(at.At(at.Offset + size))[at.Offset:]}}
}

// ship writes three files, and reports each position below which nothing may be lost any more.
func ship(a *Archive, safe func(stream.Position)) error {
	err := a.Apply(Command{Begin: &Begin{Start: start}})
	for step := 1; step <= 12 && err == nil; step++ {
		at := a.State().Received
		second := at.At(at.Offset + 5000)
		err = errors.Join(a.Apply(blockAt(at, 0)), a.Apply(blockAt(at, 5000)),
			a.Apply(blockAt(second, 0)), a.Apply(blockAt(second, 7000)), a.Sync())
		if err == nil && step%3 == 0 {
			err = a.Apply(Command{TakeBack: new(at.At(at.Offset + 100))})
		}
		at = a.State().Received
		if err == nil {
			safe(at)
		}
		if err == nil && step%4 == 0 {
			err = errors.Join(a.Apply(Command{Rotate: &Rotate{End: at, Next: at.File + 1}}), compressAll(a))
		}
	}
	return err
}

func compressAll(a *Archive) (err error) {
	for _, file := range a.State().Closed {
		if file.Compressed == 0 {
			err = errors.Join(err, a.Compress(file, func() error { return nil }))
		}
	}
	return err
}

func checkWhole(t *testing.T, a *Archive, safe stream.Position) {
	t.Helper()
	if received := a.State().Received; received.Before(safe) {
		t.Fatalf("%s was acknowledged, and the archive ends at %s", safe, received)
	}
	for _, file := range a.State().Files() {
		var got bytes.Buffer
		if err := a.Export(File{End: file.End}, &got); err != nil || !bytes.Equal(got.Bytes(), content(file.End)) {
			t.Fatalf("%s differs from what was shipped (%v)", file.End, err)
		}
	}
}

func mustOpen(t *testing.T, files vfs.FS) *Archive {
	t.Helper()
	a, err := Open(files, "/data/archive", binlog.LogFormat{})
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestPowerCutAtEveryWriteLosesNothingAcknowledged(t *testing.T) {
	cutPowerAtEveryWrite(t, func(files vfs.FS) vfs.FS { return files })
}

// cutPowerAtEveryWrite has the archive see its disk through a layer.
func cutPowerAtEveryWrite(t *testing.T, through func(vfs.FS) vfs.FS) {
	type crash struct {
		files *vfs.MemFS
		safe  stream.Position
	}
	var mu sync.Mutex
	var crashes []crash
	var safe stream.Position
	memory, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 2))
	files := errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for _, kept := range []int{0, 50, 100} {
			if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
				crashes = append(crashes, crash{
					memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random}), safe,
				})
			}
		}
		return nil
	}))
	if err := ship(mustOpen(t, through(files)), func(at stream.Position) { safe = at }); err != nil {
		t.Fatal(err)
	}
	if len(crashes) < 300 {
		t.Fatalf("only %d crashes were tried", len(crashes))
	}
	for _, c := range crashes {
		a := mustOpen(t, through(c.files))
		checkWhole(t, a, c.safe)
		if at := a.State().Received; !at.IsZero() {
			if err := errors.Join(compressAll(a), a.Apply(blockAt(at, 10)), a.Sync()); err != nil {
				t.Fatal(err)
			}
			checkWhole(t, mustOpen(t, through(c.files.CrashClone(vfs.CrashCloneCfg{}))), at.At(at.Offset+10))
		}
	}
}

func TestItGoesOnAfterAFailedWrite(t *testing.T) {
	full := &errorfs.Toggle{Injector: errorfs.ErrInjected}
	a := mustOpen(t, errorfs.Wrap(vfs.NewMem(), full))
	if err := errors.Join(a.Apply(Command{Begin: &Begin{Start: start}}), a.Apply(blockAt(start.At(0), 100)),
		a.Sync()); err != nil {
		t.Fatal(err)
	}
	full.On()
	if err := a.Apply(blockAt(start.At(100), 100)); !errors.Is(err, errorfs.ErrInjected) {
		t.Fatalf("the write gave %v", err)
	}
	full.Off()
	if err := errors.Join(a.Apply(blockAt(start.At(100), 50)), a.Sync()); err != nil {
		t.Fatal(err)
	}
	checkWhole(t, a, start.At(150))
}

func TestCommandsThatLeaveAGapAreRefused(t *testing.T) {
	a := mustOpen(t, vfs.NewMem())
	if err := a.Apply(blockAt(start.At(0), 1)); !errors.Is(err, ErrOutOfOrder) {
		t.Errorf("a block before the beginning gave %v", err)
	}
	if err := errors.Join(a.Apply(Command{Begin: &Begin{Start: start}}),
		a.Apply(blockAt(start.At(0), 100))); err != nil {
		t.Fatal(err)
	}
	otherFile := start
	otherFile.File++
	for name, command := range map[string]Command{
		"a later block":        blockAt(start.At(101), 1),
		"a repeated block":     blockAt(start.At(0), 100),
		"another file's block": blockAt(otherFile.At(100), 1),
		"a rotation too late":  {Rotate: &Rotate{End: start.At(101), Next: 2}},
		"a rotation backwards": {Rotate: &Rotate{End: start.At(100), Next: 1}},
		"taking back the end":  {TakeBack: new(start.At(101))},
		"beginning once again": {Begin: &Begin{Start: start}},
	} {
		if err := a.Apply(command); !errors.Is(err, ErrOutOfOrder) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	checkWhole(t, a, start.At(100))
}

func TestDamageAndNewerFormatsAreRefused(t *testing.T) {
	const journal, open = "/data/archive/journal", "/data/archive/epoch-1/binlog.000001"
	replace := func(old, now string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(now), 1) }
	}
	for _, c := range []struct {
		path  string
		alter func([]byte) []byte
		want  string
	}{
		{journal, replace("archive 1", "archive 2"), "newer release"},
		{open + receiptsSuffix, replace("receipts 1", "receipts 2"), "newer release"},
		{journal, replace("binlog", "binlug"), "line 2: it fails its checksum"},
		{open, func(data []byte) []byte { return data[:10] }, "lost bytes that were acknowledged"},
	} {
		files := vfs.NewMem()
		a := mustOpen(t, files)
		err := errors.Join(a.Apply(Command{Begin: &Begin{Start: start}}), a.Apply(blockAt(start.At(0), 100)),
			a.Apply(Command{Note: &Note{Text: "noted"}}), a.Apply(blockAt(start.At(100), 100)), a.Sync())
		data, readErr := disk.ReadFile(files, c.path)
		if err := errors.Join(err, readErr, disk.WriteFile(files, c.path, c.alter(data))); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(files, "/data/archive", binlog.LogFormat{}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("with %s altered, got %v, want %q", c.path, err, c.want)
		}
	}
}

func TestAFileThatIsTrimmedWhileItIsCompressedLeavesNothing(t *testing.T) {
	files := vfs.NewMem()
	a := mustOpen(t, files)
	err := errors.Join(a.Apply(Command{Begin: &Begin{Start: start}}), a.Apply(blockAt(start.At(0), 100)),
		a.Apply(Command{Rotate: &Rotate{End: start.At(100), Next: 2}}))
	err = errors.Join(err, a.Compress(a.State().Closed[0], func() error {
		return a.Apply(Command{Trim: &Trim{Before: a.State().Received}})
	}))
	if names, _ := files.List("/data/archive/epoch-1"); err != nil || strings.Contains(fmt.Sprint(names), "000001") {
		t.Errorf("the folder has %q (%v)", names, err)
	}
	checkWhole(t, mustOpen(t, files), start.At(100))
}

func TestAChangedByteIsNeverRead(t *testing.T) {
	files := vfs.NewMem()
	a := mustOpen(t, files)
	// Some of its blocks are taken back, in whole or in part.
	if err := errors.Join(ship(a, func(stream.Position) {}), a.Apply(blockAt(a.State().Received, 100)),
		a.Sync()); err != nil {
		t.Fatal(err)
	}
	for _, file := range a.State().Files() {
		sound := content(file.End)
		for at := int64(0); at < file.End.Offset; at += 83 {
			changed := bytes.Clone(sound)
			changed[at] ^= 2
			if err := disk.WriteFile(files, a.Path(file.End), changed); err != nil {
				t.Fatal(err)
			}
			opened, err := a.Open(file.End)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := opened.ReadAt(make([]byte, 1), at); !errors.Is(err, ErrDamaged) {
				t.Fatalf("byte %d of %s gives %v", at, file.End, err)
			}
			if far := (at + 13_000) % file.End.Offset; file.Closed {
				got := []byte{0}
				if _, err := opened.ReadAt(got, far); err != nil || got[0] != sound[far] {
					t.Fatalf("with byte %d of %s changed, byte %d gives %v", at, file.End, far, err)
				}
			}
			opened.Close()
		}
	}
}

func TestADamagedReceiptKeepsNoSoundByteFromBeingRead(t *testing.T) {
	files := vfs.NewMem()
	a := mustOpen(t, files)
	err := ship(a, func(stream.Position) {})
	path := a.Path(start) + receiptsSuffix
	sound, readErr := disk.ReadFile(files, path)
	if err := errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	for at := 0; at < len(sound); at += 7 {
		changed := bytes.Clone(sound)
		changed[at] ^= 2
		if err := disk.WriteFile(files, path, changed); err != nil {
			t.Fatal(err)
		}
		checkWhole(t, a, start)
	}
}
