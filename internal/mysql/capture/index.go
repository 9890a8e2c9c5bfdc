package capture

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// index reads a server's list of its log files, at a cost that does not depend on their number.
//
// It reads only the first line, and from the last line that it knows on. Where files are numbered without a gap,
// those two lines and the distance between them leave no doubt about the rest. In any other case it reads all.
type index struct {
	mu sync.Mutex
	// files is only appended to, or replaced, as views share it.
	files []File
	// starts has where each file's line begins, counted from any origin.
	starts []int64
	// last is the line of the newest file.
	last string
	// afterGap counts the files, from the newest back, whose numbers follow one another.
	afterGap int
}

// read returns the files that are listed now. The caller must not modify them.
func (x *index) read(site Site) ([]File, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	file, err := os.Open(site.Index)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	at, rest, known := x.recall(file)
	if !known {
		x.files, x.starts, at = nil, nil, 0
		if rest, err = readFrom(file, 0); err != nil {
			return nil, err
		}
	}
	for line := range strings.Lines(rest) {
		if len(line) > 1 && strings.HasSuffix(line, "\n") { // Or it is still being written.
			name, err := parseLine(line)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", site.Index, err)
			}
			x.add(File{Name: name, Path: filepath.Join(site.Folder, name.FileName())}, line, at)
		}
		at += int64(len(line))
	}
	return slices.Clip(x.files), nil
}

// recall forgets what has been purged, and returns the lines after those that it knows, and where they start.
func (x *index) recall(file io.ReaderAt) (at int64, rest string, known bool) {
	const longestLine = 1024
	head := make([]byte, longestLine)
	n, _ := file.ReadAt(head, 0) // Reading all of it reports the error.
	line, _, _ := bytes.Cut(head[:n], []byte("\n"))
	oldest, err := parseLine(string(line))
	if err != nil || len(x.files) == 0 {
		return 0, "", false
	}
	newest := len(x.files) - 1
	between := int(x.files[newest].Name.File) - int(oldest.File)
	if between < 0 || between >= min(x.afterGap, len(x.files)) || x.files[newest-between].Name != oldest {
		return 0, "", false
	}
	x.files, x.starts = x.files[newest-between:], x.starts[newest-between:]
	rest, err = readFrom(file, x.starts[between]-x.starts[0])
	rest, known = strings.CutPrefix(rest, x.last)
	return x.starts[between] + int64(len(x.last)), rest, known && err == nil
}

func (x *index) add(file File, line string, at int64) {
	previous := file.Name
	previous.File--
	if len(x.files) == 0 || x.files[len(x.files)-1].Name != previous {
		x.afterGap = 0
	}
	x.files, x.starts, x.last, x.afterGap = append(x.files, file), append(x.starts, at), line, x.afterGap+1
}

func parseLine(line string) (stream.Position, error) {
	return stream.ParseFileName(filepath.Base(strings.TrimSuffix(line, "\n")))
}

func readFrom(file io.ReaderAt, offset int64) (string, error) {
	content, err := io.ReadAll(io.NewSectionReader(file, offset, math.MaxInt64/2))
	return string(content), err
}
