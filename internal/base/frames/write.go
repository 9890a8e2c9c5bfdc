package frames

import (
	"errors"
	"fmt"
	"io"

	seekable "github.com/SaveTheRbtz/zstd-seekable-format-go/pkg"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/klauspost/compress/zstd"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// Its options are constants, so it cannot fail. The format has checksums of its own.
var compressor, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
	zstd.WithWindowSize(frameBytes), zstd.WithEncoderConcurrency(1))

// Checksummer is a vfs.FS that knows what its files should hold.
type Checksummer interface {
	CheckSum(path string, sum disk.Sum) error
}

// Prepare compresses a file of a known size into a draft, for Replace. It asks proceed before each frame.
func Prepare(files vfs.FS, path string, size int64, proceed func() error) error {
	plain, err := openPlain(files, path)
	if err != nil {
		return err
	}
	defer plain.Close()
	if plain.Size != size {
		return fmt.Errorf("%s has %d bytes, and should have %d; restore it from a backup", path, plain.Size, size)
	}
	sum, err := writeDraft(files, path+draftSuffix, plain, proceed)
	if err == nil {
		err = readBack(files, path+draftSuffix, sum)
	}
	// Damage on one node of a cluster must not take the place of the sound copies.
	if checksummer, knows := disk.Layer[Checksummer](files); err == nil && knows {
		err = checksummer.CheckSum(path, sum)
	}
	if err != nil {
		_ = files.Remove(path + draftSuffix) // If it stays, the next try overwrites it.
	}
	return err
}

// Replace puts the draft in the place of the plain file.
func Replace(files vfs.FS, path string) error {
	if err := files.Rename(path+draftSuffix, path+Suffix); err != nil {
		return err
	}
	if err := disk.SyncFolder(files, files.PathDir(path)); err != nil {
		return err
	}
	if err := files.Remove(path); err != nil {
		return err
	}
	return disk.SyncFolder(files, files.PathDir(path))
}

func writeDraft(files vfs.FS, path string, plain *File, proceed func() error) (sum disk.Sum, err error) {
	draft, err := disk.CreateImmutable(files, path)
	if err != nil {
		return sum, err
	}
	defer func() { err = errors.Join(err, draft.Close()) }()
	out, err := seekable.NewWriter(draft, compressor)
	for frame, count := make([]byte, frameBytes), 1; err == nil && sum.Size < plain.Size; count++ {
		frame = frame[:min(frameBytes, plain.Size-sum.Size)]
		_, err = plain.ReadAt(frame, sum.Size)
		if err == nil {
			_, err = io.MultiWriter(&sum, out).Write(frame)
		}
		// One sync of it all would hold up the archive's own.
		if err == nil && count%framesPerSync == 0 {
			err = draft.SyncData()
		}
		if err == nil {
			err = proceed()
		}
	}
	if err != nil {
		return sum, err
	}
	if err := out.Close(); err != nil {
		return sum, err
	}
	return sum, draft.Sync()
}

const framesPerSync = 32

func readBack(files vfs.FS, path string, want disk.Sum) error {
	expanded, err := openCompressed(files, path)
	if err != nil {
		return err
	}
	defer expanded.Close()
	var sum disk.Sum
	if _, err := io.Copy(&sum, expanded.Whole()); err != nil || sum == want {
		return err
	}
	return fmt.Errorf("%s does not expand to what was written; check the disk and the memory of this host", path)
}
