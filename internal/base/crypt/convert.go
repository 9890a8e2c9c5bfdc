package crypt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

const (
	// markFile is there for as long as a folder with a ring may have plain files.
	markFile = "encrypting"
	// DraftSuffix ends the name of the encrypted copy that is about to replace a file.
	DraftSuffix = ".encrypting"
)

func (f Folder) markPath() string { return f.Files.PathJoin(f.Path, markFile) }

func (f Folder) converting() bool {
	_, err := f.Files.Stat(f.markPath())
	return !errors.Is(err, fs.ErrNotExist)
}

// inventory is what a folder holds.
type inventory struct {
	plain, folders, drafts []string
	// encrypted is one of the files that are, if there is any.
	encrypted string
	// bytes is the size of the plain files. Stored and largest leave holes out.
	bytes, stored, largest int64
}

func (f Folder) survey() (*inventory, error) {
	found := &inventory{}
	if err := f.surveyFolder(".", found); err != nil {
		return nil, fmt.Errorf("look for files to encrypt: %w", err)
	}
	return found, nil
}

func (f Folder) surveyFolder(folder string, found *inventory) error {
	found.folders = append(found.folders, f.Files.PathJoin(f.Path, folder))
	names, err := f.Files.List(f.Files.PathJoin(f.Path, folder))
	for i := 0; i < len(names) && err == nil; i++ {
		name := path.Join(folder, names[i])
		if final, isDraft := strings.CutSuffix(name, DraftSuffix); isDraft && f.Encrypts(final) {
			found.drafts = append(found.drafts, f.Files.PathJoin(f.Path, name))
		} else if f.Encrypts(name) {
			err = f.surveyEntry(name, found)
		}
	}
	return err
}

func (f Folder) surveyEntry(name string, found *inventory) error {
	place := f.Files.PathJoin(f.Path, name)
	info, err := f.Files.Stat(place)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return f.surveyFolder(name, found)
	case info.Size() == 0: // It reads the same either way.
		return nil
	}
	is, err := isEncrypted(f.Files, place)
	if is {
		found.encrypted = place
		return nil
	}
	stored := info.Size() - f.holesIn(place, info.Size())
	found.plain = append(found.plain, place)
	found.bytes, found.stored, found.largest = found.bytes+info.Size(), found.stored+stored, max(found.largest, stored)
	return err
}

// holesIn returns how many of a file's bytes lie in holes, as far as the disk tells. The count of its blocks would not
// do, as a disk that compresses them cannot do so once they are encrypted.
func (f Folder) holesIn(path string, size int64) (holes int64) {
	file, err := f.Files.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	for at := int64(0); ; {
		from, err := unix.Seek(int(file.Fd()), at, unix.SEEK_HOLE)
		if err != nil || from >= size {
			return holes
		}
		if at, err = unix.Seek(int(file.Fd()), from, unix.SEEK_DATA); err != nil {
			return holes + size - from
		}
		holes += at - from
	}
}

func isEncrypted(files vfs.FS, path string) (bool, error) {
	file, err := files.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	return IsEncrypted(file), nil
}

// IsEncrypted reports whether a file, as it is stored, begins as an encrypted one does.
func IsEncrypted(stored io.ReaderAt) bool {
	start := make([]byte, len(fileMagic))
	n, _ := stored.ReadAt(start, 0) // Whoever reads on meets the error.
	return bytes.Equal(start[:n], fileMagic)
}

// checkRoom counts what the files grow by, and the largest once more.
func (f Folder) checkRoom(found *inventory) error {
	const block = 4 << 10
	needed := uint64(place(pagesFor(found.stored)) - found.stored + found.largest + block*int64(len(found.plain)))
	if usage, err := f.Files.GetDiskUsage(f.Path); err == nil && usage.AvailBytes < needed && len(found.plain) > 0 {
		return disk.FullError(fmt.Sprintf("encrypting the data folder %s takes %s of room, and its disk has %s; "+
			"make room, and start the mirror again", f.Path, humanize.Bytes(needed), humanize.Bytes(usage.AvailBytes)))
	}
	return nil
}

// Convert encrypts the plain files of a folder that has just got its ring, or goes on with that after a crash. The
// function rest converts what Encrypts leaves out. A file is at any time whole, whether plain or encrypted.
func (f Folder) Convert(ctx context.Context, ring *Ring, rest func() error) error {
	if !f.converting() {
		return nil
	}
	found, err := f.survey()
	if err != nil {
		return err
	}
	for _, draft := range found.drafts {
		if err := f.Files.Remove(draft); err != nil {
			return err
		}
	}
	if err := f.checkRoom(found); err != nil {
		return err
	}
	c := conversion{
		Folder: f, encrypted: ring.Files(f.Files, nil), total: found.bytes, began: time.Now(),
		reports: rate.Sometimes{Interval: 5 * time.Second},
	}
	if err := c.run(ctx, found, rest); err != nil {
		return fmt.Errorf("encrypt the data folder: %w; the next start goes on from here", err)
	}
	if len(found.plain) > 0 {
		f.Log.Info("encrypted the data folder", "files", len(found.plain), "bytes", found.bytes, "took",
			time.Since(c.began).Round(time.Millisecond))
	}
	return nil
}

type conversion struct {
	Folder
	encrypted   vfs.FS
	done, total int64
	began       time.Time
	reports     rate.Sometimes
}

func (c *conversion) run(ctx context.Context, found *inventory, rest func() error) error {
	for _, path := range found.plain {
		if err := c.replace(ctx, path); err != nil {
			return err
		}
	}
	if err := rest(); err != nil {
		return err
	}
	for _, folder := range found.folders {
		if err := disk.SyncFolder(c.Files, folder); err != nil {
			return err
		}
	}
	if err := c.Files.Remove(c.markPath()); err != nil {
		return err
	}
	return disk.SyncFolder(c.Files, c.Path)
}

func (c *conversion) replace(ctx context.Context, path string) error {
	from, err := c.Files.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	draft := path + DraftSuffix
	to, err := c.encrypted.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err = c.copy(ctx, to, from); err == nil {
		err = to.Sync()
	}
	if err := errors.Join(err, to.Close()); err != nil {
		return errors.Join(err, c.Files.Remove(draft))
	}
	return c.Files.Rename(draft, path)
}

// copy leaves a hole where there are only zeros, but for the end, which gives the file its size.
func (c *conversion) copy(ctx context.Context, to, from vfs.File) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	room := make([]byte, min(batchPages*payload, info.Size()))
	for at := int64(0); at < info.Size(); at += int64(len(room)) {
		chunk := room[:min(int64(len(room)), info.Size()-at)]
		if _, err := io.ReadFull(from, chunk); err != nil {
			return err
		}
		if bytes.Count(chunk, []byte{0}) < len(chunk) || at+int64(len(chunk)) == info.Size() {
			if _, err := to.WriteAt(chunk, at); err != nil {
				return err
			}
		}
		c.done += int64(len(chunk))
		c.reports.Do(c.report)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (c *conversion) report() {
	facts := []any{"done", humanize.Bytes(uint64(c.done)), "of", humanize.Bytes(uint64(c.total))}
	if spent := time.Since(c.began); spent > time.Second {
		left := time.Duration(float64(spent) * float64(c.total-c.done) / float64(c.done))
		facts = append(facts, "left", left.Round(time.Second))
	}
	c.Log.Info("encrypting the data folder; the mirror starts when that is done", facts...)
}
