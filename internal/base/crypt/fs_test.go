package crypt

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"pgregory.net/rapid"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(data)
	return data
}

func writeAt(files vfs.FS, path string, data []byte, offset int64) error {
	file, err := files.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, offset)
	return errors.Join(err, file.Close())
}

func TestAFileBehavesAsAPlainOneDoes(t *testing.T) {
	near := rapid.Custom(func(t *rapid.T) int {
		pages := rapid.SampledFrom([]int{0, 0, 1, 2, 3, batchPages, batchPages + 1}).Draw(t, "pages")
		return max(pages*payload+rapid.OneOf(rapid.IntRange(-1, 1), rapid.IntRange(0, payload)).Draw(t, "more"), 0)
	})
	rapid.Check(t, func(t *rapid.T) {
		files := NewRing().Files(vfs.NewMem(), nil)
		must(t, disk.WriteFile(files, "file", nil))
		var model []byte
		resize := func(size int) { model = append(model, make([]byte, max(size-len(model), 0))...)[:size] }
		write := func(t *rapid.T, offset int) {
			data := noise(near.Draw(t, "size"))
			must(t, writeAt(files, "file", data, int64(offset)))
			if len(data) > 0 {
				resize(max(len(model), offset+len(data)))
				copy(model[offset:], data)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) { write(t, len(model)) },
			"write":  func(t *rapid.T) { write(t, near.Draw(t, "offset")) },
			"truncate": func(t *rapid.T) {
				resize(near.Draw(t, "size"))
				must(t, disk.Truncate(files, "file", int64(len(model))))
			},
			"read": func(t *rapid.T) {
				file, err := files.Open("file")
				must(t, err)
				defer file.Close()
				offset, got := near.Draw(t, "offset"), make([]byte, 1+near.Draw(t, "size"))
				want := slices.Clone(got)
				wantN, wantErr := bytes.NewReader(model).ReadAt(want, int64(offset))
				if n, err := file.ReadAt(got, int64(offset)); !errors.Is(err, wantErr) ||
					!bytes.Equal(got[:n], want[:wantN]) {
					t.Fatalf("got %d bytes (%v), want %d (%v)", n, err, wantN, wantErr)
				}
			},
			"": func(t *rapid.T) {
				info, err := files.Stat("file")
				must(t, err)
				if all, err := disk.ReadFile(files, "file"); err != nil || !bytes.Equal(all, model) ||
					info.Size() != int64(len(model)) {
					t.Fatalf("it has %d bytes, and reads as %d (%v), want %d", info.Size(), len(all), err, len(model))
				}
			},
		})
		if open := len(files.(*layer).locks); open != 0 {
			t.Fatalf("%d locks are left", open)
		}
	})
}

func TestNoNonceComesTwiceWhenATailIsTakenBack(t *testing.T) {
	path, files := filepath.Join(t.TempDir(), "log"), NewRing().Files(vfs.Default, nil)
	text, pageOf := bytes.Repeat([]byte("4111111111111111"), 100), map[string]string{}
	look := func() {
		raw, err := os.ReadFile(path)
		must(t, err)
		for page := range slices.Chunk(raw[pageSize:], pageSize) {
			nonce := string(page[:nonceSize])
			if earlier, seen := pageOf[nonce]; seen && earlier != string(page) || bytes.Contains(page, text[:8]) {
				t.Fatalf("a page is readable, or has the nonce of another: %q", page)
			}
			pageOf[nonce] = string(page)
		}
	}
	must(t, disk.WriteFile(files, path, text))
	for size := range int64(5) {
		look()
		must(t, disk.Truncate(files, path, 600+size))
		look()
		must(t, writeAt(files, path, text, 600+size))
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 || len(pageOf) < 20 {
		t.Errorf("the file is %v (%v), and has had %d pages", info, err, len(pageOf))
	}
}

func TestDamageIsAnErrorAndCanBeMendedInPlace(t *testing.T) {
	below, sound := vfs.NewMem(), noise(3*payload+100)
	files := NewRing().Files(below, nil)
	must(t, disk.WriteFile(files, "file", sound))
	raw, err := disk.ReadFile(below, "file")
	must(t, err)
	spoiled := [][]byte{
		raw[:len(raw)-1], raw[:100], append(slices.Clone(raw), 0), sound,
		slices.Concat(zeroPage[:], raw[pageSize:]), slices.Concat(raw[:place(0)], raw[place(1):]),
	}
	for at := range raw {
		spoiled = append(spoiled, slices.Clone(raw))
		spoiled[len(spoiled)-1][at] ^= 1 << (at % 8)
	}
	for i, content := range spoiled {
		must(t, disk.WriteFile(below, "file", content))
		file, err := files.Open("file")
		must(t, err)
		info, err := file.Stat()
		must(t, err)
		got, err := io.ReadAll(io.NewSectionReader(file, 0, info.Size()))
		if !errors.Is(err, disk.ErrGarbled) || len(content) <= len(raw) && !bytes.HasPrefix(sound, got) {
			t.Fatalf("damage %d reads as %d bytes (%v)", i, len(got), err)
		}
		must(t, file.Close())
		must(t, writeAt(files, "file", sound[:700], 0))
		must(t, writeAt(files, "file", sound[700:], 700))
		must(t, disk.Truncate(files, "file", int64(len(sound))))
		if got, err := disk.ReadFile(files, "file"); err != nil || !bytes.Equal(got, sound) {
			t.Fatalf("damage %d is mended to %d bytes (%v)", i, len(got), err)
		}
	}
}

func TestAnAppendOrACutCoversNoDamageUp(t *testing.T) {
	for _, at := range []int64{3, place(0) + 400} {
		below := vfs.NewMem()
		files := NewRing().Files(below, nil)
		must(t, errors.Join(disk.WriteFile(files, "file", noise(100)), writeAt(below, "file", []byte("rot"), at)))
		for _, err := range []error{writeAt(files, "file", noise(1), 100), disk.Truncate(files, "file", 50)} {
			if !errors.Is(err, disk.ErrGarbled) {
				t.Errorf("with damage at %d, got %v", at, err)
			}
		}
	}
}

func TestAFileOfAnotherRingIsNotTakenForDamaged(t *testing.T) {
	below := vfs.NewMem()
	must(t, disk.WriteFile(NewRing().Files(below, nil), "file", noise(10)))
	if _, err := disk.ReadFile(NewRing().Files(below, nil), "file"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v", err)
	}
}

func TestReadersNeverSeeHalfOfAnAppend(t *testing.T) {
	path, files, all := filepath.Join(t.TempDir(), "log"), NewRing().Files(vfs.Default, nil), noise(300_000)
	must(t, disk.WriteFile(files, path, nil))
	var reading sync.WaitGroup
	defer reading.Wait()
	for range 2 {
		reading.Go(func() {
			file, err := files.Open(path)
			if err != nil {
				t.Error(err)
				return
			}
			defer file.Close()
			for at, got := 0, make([]byte, 2000); at < len(all) && !t.Failed(); {
				n, err := file.ReadAt(got, int64(at))
				if err != nil && !errors.Is(err, io.EOF) || !bytes.HasPrefix(all[at:], got[:n]) {
					t.Errorf("at %d, got %d wrong bytes (%v)", at, n, err)
				}
				at += n
			}
		})
	}
	for at := 0; at < len(all); at += 300 {
		must(t, writeAt(files, path, all[at:at+300], int64(at)))
	}
}

// cramped is a disk on which no file grows beyond a size.
type cramped struct {
	vfs.FS
	limit *int64
}

func (c cramped) OpenReadWrite(path string, category vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	file, err := c.FS.OpenReadWrite(path, category)
	return crampedFile{file, c.limit}, err
}

type crampedFile struct {
	vfs.File
	limit *int64
}

func (c crampedFile) WriteAt(data []byte, offset int64) (int, error) {
	n, err := c.File.WriteAt(data[:max(min(int64(len(data)), *c.limit-offset), 0)], offset)
	if err == nil && n < len(data) {
		err = syscall.ENOSPC
	}
	return n, err
}

func TestAWriteThatFindsNoRoomGoesOnWhereItStopped(t *testing.T) {
	path, limit, all := filepath.Join(t.TempDir(), "log"), int64(0), noise(20_000)
	files := NewRing().Files(cramped{vfs.Default, &limit}, nil)
	file, err := files.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	must(t, err)
	defer file.Close()
	for at := 0; at < len(all); limit += 700 {
		n, err := file.Write(all[at:min(at+1000, len(all))])
		at += n
		got, readErr := disk.ReadFile(files, path)
		if err != nil && !disk.Full(err) || readErr != nil || !bytes.Equal(got, all[:at]) {
			t.Fatalf("after %d bytes (%v), it reads as %d (%v)", at, err, len(got), readErr)
		}
	}
}

func BenchmarkBlock(b *testing.B) {
	files, block := NewRing().Files(vfs.Default, nil), noise(256<<10)
	file, err := files.Create(filepath.Join(b.TempDir(), "log"), vfs.WriteCategoryUnspecified)
	must(b, err)
	defer file.Close()
	for _, step := range []struct {
		name string
		do   func([]byte, int64) (int, error)
	}{{"write", file.WriteAt}, {"read", file.ReadAt}} {
		b.Run(step.name, func(b *testing.B) {
			b.SetBytes(int64(len(block)))
			for b.Loop() {
				_, err := step.do(block, 0)
				must(b, err)
			}
		})
	}
}
