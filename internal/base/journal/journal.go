// Package journal keeps append-only lists, each entry with a checksum. A Journal has commands, as one line of JSON
// each. Records has binary entries, where there are too many for that.
//
// Invariant: an entry is acknowledged only once it and all before it are durable. So an unfinished one at
// the end is dropped, and any other bad one is damage.
package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
)

// Journal is an open journal of commands of type T. It is not safe for concurrent use.
type Journal[T any] struct {
	file
	// lines and sum are those of its Mark.
	lines int
	sum   uint32
}

// Open creates the journal, or calls replay with each command that it holds.
func Open[T any](files vfs.FS, path string, format disk.Format, replay func(T) error) (*Journal[T], error) {
	return NewReader[T](files, path, format).Open(replay)
}

// Read calls replay with each command of a journal that it leaves as it is, and returns the bytes that they take.
func Read[T any](files vfs.FS, path string, format disk.Format, replay func(T) error) (size int64, err error) {
	r := NewReader[T](files, path, format)
	err = r.More(replay)
	return r.size, err
}

// Reader reads a journal that another writes.
type Reader[T any] struct {
	files  vfs.FS
	path   string
	format disk.Format
	size   int64
	lines  int
	sum    uint32
}

// NewReader returns one at the beginning.
func NewReader[T any](files vfs.FS, path string, format disk.Format) *Reader[T] {
	return &Reader[T]{files: files, path: path, format: format}
}

// Size returns the bytes that it has read.
func (r *Reader[T]) Size() int64 { return r.size }

// More calls replay with each command that it has not yet been called with.
func (r *Reader[T]) More(replay func(T) error) error {
	file, err := frames.Open(r.files, r.path)
	if err != nil {
		return err
	}
	defer file.Close()
	for lines := bufio.NewReader(io.NewSectionReader(file, r.size, max(file.Size-r.size, 0))); ; r.lines++ {
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if text, whole := verify(line); r.lines == 0 {
			if _, err := r.format.Strip(r.path, line); err != nil {
				return err
			}
		} else if !whole {
			if _, beyond := lines.Peek(1); err == nil && beyond == nil || wasWhole(line) {
				return fmt.Errorf("%s, line %d: it fails its checksum, so the file is damaged, "+
					"and has been left as it is; "+
					"restore it, or else the whole data folder, from a backup "+
					"(to go on without that line, delete it, and do as the next start says)", r.path, r.lines+1)
			}
			return nil
		} else if err := decode(text, replay); err != nil {
			return fmt.Errorf("%s, line %d: %w", r.path, r.lines+1, err)
		}
		r.size, r.sum = r.size+int64(len(line)), crc32.Update(r.sum, markSum, line)
	}
}

func decode[T any](text []byte, replay func(T) error) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	var command T
	if err := decoder.Decode(&command); err != nil {
		return fmt.Errorf("%w (%w); upgrade afterimage", disk.ErrNewer, err)
	}
	return replay(command)
}

// Append returns once the command is durable.
func (j *Journal[T]) Append(command T) error {
	text, err := json.Marshal(command)
	if err != nil {
		return err
	}
	// Opening it would make a file with a hole where its lines were.
	if _, err := j.files.Stat(j.path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has been moved or deleted while the mirror ran; put it back, or restart the mirror",
			j.path)
	}
	defer j.close() // Once the line is durable, a failure to close cannot take it back.
	line := frame(text)
	if err := j.append(line, true); err != nil {
		return err
	}
	j.lines, j.sum = j.lines+1, crc32.Update(j.sum, markSum, line)
	return nil
}

const checksumWidth = len("01234567 ")

func frame(text []byte) []byte { return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(text), text) }

func verify(line []byte) (text []byte, whole bool) {
	if len(line) <= checksumWidth {
		return nil, false
	}
	text = line[checksumWidth : len(line)-1]
	return text, bytes.Equal(line, frame(text))
}

// Sound reports whether a line has its checksum.
func Sound(line []byte) bool {
	_, whole := verify(line)
	return whole
}

// Write replaces a journal with one of a single command, so that a crash leaves the old or the new.
func Write[T any](files vfs.FS, path string, format disk.Format, command T) error {
	text, err := json.Marshal(command)
	if err != nil {
		return err
	}
	return disk.WriteFile(files, path, append(format.Header(), frame(text)...))
}

// Check reads a journal for damage alone.
func Check(files vfs.FS, path string) error {
	file, err := frames.Open(files, path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewReader(file.Whole())
	for number := 1; ; number++ {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) { // The last line may be being written.
			return nil
		}
		if err != nil {
			return err
		}
		if number > 1 && !Sound(line) {
			return fmt.Errorf("%s, line %d: it fails its checksum", path, number)
		}
	}
}
