package journal

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// Mark is the end of one of a journal's lines. Its checksum, of all before it, tells that journal from any other.
type Mark struct {
	Size  int64  `json:"size"`
	Lines int    `json:"lines"`
	Sum   uint32 `json:"sum"`
}

var markSum = crc32.MakeTable(crc32.Castagnoli)

// Mark returns how far it has read. During a replay, that is where the command's line begins.
func (r *Reader[T]) Mark() Mark { return Mark{r.size, r.lines, r.sum} }

// Mark returns where the last command ends.
func (j *Journal[T]) Mark() Mark { return Mark{j.size, j.lines, j.sum} }

// SkipTo has a new reader go on from a mark, and reports whether the journal still is what it was up to there.
// That takes a checksum of those bytes, which is some hundred times as quick as a replay.
func (r *Reader[T]) SkipTo(mark Mark) bool {
	file, err := r.files.Open(r.path)
	if err != nil {
		return false // More reports it.
	}
	defer file.Close()
	sum := crc32.New(markSum)
	n, err := io.Copy(sum, io.NewSectionReader(file, 0, mark.Size))
	if err != nil || n != mark.Size || sum.Sum32() != mark.Sum {
		return false
	}
	r.size, r.lines, r.sum = mark.Size, mark.Lines, mark.Sum
	return true
}

// Open is the package's Open, for the commands that the reader has yet to read.
func (r *Reader[T]) Open(replay func(T) error) (*Journal[T], error) {
	err := r.More(replay)
	f, err := resume(r.files, r.path, r.format, r.size, err)
	if err != nil {
		return nil, err
	}
	if r.lines == 0 { // It has just been created.
		r.lines, r.sum = 1, crc32.Checksum(r.format.Header(), markSum)
	}
	return &Journal[T]{file: f, lines: r.lines, sum: r.sum}, nil
}

// Pick calls visit with the commands whose lines begin at some offsets.
func Pick[T any](files vfs.FS, path string, offsets []int64, visit func(T) error) error {
	if len(offsets) == 0 {
		return nil
	}
	file, err := files.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewReaderSize(nil, 1024)
	for _, offset := range offsets {
		lines.Reset(io.NewSectionReader(file, offset, math.MaxInt64/2))
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		text, whole := verify(line)
		if !whole {
			disk.Doubt(files)
			return fmt.Errorf("%s, offset %d: a line fails its checksum, so the file is damaged; "+
				"restore it, or else the whole data folder, from a backup", path, offset)
		}
		if err := decode(text, visit); err != nil {
			return err
		}
	}
	return nil
}
