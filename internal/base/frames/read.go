// Package frames keeps a file that will never change in zstd's seekable format, beside its
// old name. It can still be read at any offset, and `zstd -d` gives it back.
//
// Invariant: at any moment Open finds the same bytes. The plain file goes only once the
// compressed one is durable and has been read back, and where there are both, the plain one counts.
package frames

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	seekable "github.com/SaveTheRbtz/zstd-seekable-format-go/pkg"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/klauspost/compress/zstd"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

const (
	// Suffix ends the name of a compressed file.
	Suffix      = ".zst"
	draftSuffix = Suffix + ".new"
	frameBytes  = 256 << 10
)

// ErrDamaged means that a compressed file no longer expands.
var ErrDamaged = errors.New("its compression is damaged")

// Its options are constants, so it cannot fail.
var decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(frameBytes))

// File is the plain bytes of a file in either form.
type File struct {
	io.ReaderAt
	io.Closer
	// Size is as of the opening.
	Size int64
	// Sector is disk.Sector of the file as it is stored.
	Sector int64
}

// Whole reads the file from its start.
func (f *File) Whole() *io.SectionReader { return io.NewSectionReader(f, 0, f.Size) }

// Open opens the file at path, or else its compressed form.
func Open(files vfs.FS, path string) (*File, error) {
	plain, err := openPlain(files, path)
	if !errors.Is(err, fs.ErrNotExist) {
		return plain, err
	}
	expanded, compressedErr := openCompressed(files, path+Suffix)
	if errors.Is(compressedErr, fs.ErrNotExist) {
		return nil, err
	}
	return expanded, compressedErr
}

// Paths returns each name that the file at path may have on disk.
func Paths(path string) []string { return []string{path, path + Suffix, path + draftSuffix} }

func openPlain(files vfs.FS, path string) (*File, error) {
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &File{file, file, info.Size(), disk.Sector(info)}, nil
}

func openCompressed(files vfs.FS, path string) (*File, error) {
	stored, err := openPlain(files, path)
	if err != nil {
		return nil, err
	}
	reader, err := seekable.NewReader(stored.Whole(), decompressor)
	var table seekable.SeekTable
	if err == nil {
		table, err = reader.SeekTable()
	}
	if err == nil && !accountsFor(table, stored.Size) {
		err = errors.New("it has bytes that its table of frames does not list")
	}
	if err != nil {
		return nil, errors.Join(damaged(path, err), stored.Close())
	}
	return &File{expander{reader, path}, stored, int64(table.Size()), stored.Sector}, nil
}

// accountsFor reports whether each byte of a file is in a frame that would be read, or in the table. Other programs
// would expand any more as well.
func accountsFor(table seekable.SeekTable, size int64) bool {
	const header, entry, footer = 8, 12, 9
	for id := range table.NumFrames() {
		frame, _ := table.EntryByID(id)
		size -= int64(frame.CompressedSize) + entry
		if frame.DecompressedSize == 0 {
			return false
		}
	}
	return table.HasChecksums() && size == header+footer
}

type expander struct {
	frames *seekable.Reader
	path   string
}

func (e expander) ReadAt(into []byte, offset int64) (int, error) {
	n, err := e.frames.ReadAt(into, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(e.path, err)
	}
	return n, err
}

func damaged(path string, cause error) error {
	if failure, unreadable := errors.AsType[*fs.PathError](cause); unreadable {
		return failure
	}
	// An early end inside it must not pass for io.EOF.
	return fmt.Errorf("%s: %w (%s)", path, ErrDamaged, cause.Error())
}
