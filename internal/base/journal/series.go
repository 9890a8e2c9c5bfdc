package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
)

// SegmentBytes is the size from which a segment is closed. A start reads no more than that of a series.
const SegmentBytes = 4 << 20

// SegmentsSuffix ends the name of the folder that has all segments but the first.
const SegmentsSuffix = ".segments"

// Series is a journal that grows for good, and is therefore kept as numbered segments. Each is a journal by itself.
// Only the last one grows. The others are compressed, oldest first, and can be moved or dropped.
type Series struct {
	Files vfs.FS
	// Path is that of the first segment.
	Path string
}

// Place is an offset in a segment. Places are in the order of the series, and one in the first is just the offset.
type Place int64

const offsetBits = 40

// PlaceIn returns the place of an offset in a segment.
func PlaceIn(segment int, offset int64) Place { return Place(int64(segment)<<offsetBits | offset) }

// Segment returns its number.
func (p Place) Segment() int { return int(p >> offsetBits) }

// Offset returns where in that it lies.
func (p Place) Offset() int64 { return int64(p) & (1<<offsetBits - 1) }

// Segment returns the path of one, in its plain form.
func (s Series) Segment(number int) string {
	if number == 0 {
		return s.Path
	}
	return s.Files.PathJoin(s.Path+SegmentsSuffix, fmt.Sprintf("%08d", number))
}

// Has reports whether a segment is there, in either form.
func (s Series) Has(number int) bool {
	return s.isPlain(number) || s.exists(s.Segment(number)+frames.Suffix)
}

func (s Series) isPlain(number int) bool { return s.exists(s.Segment(number)) }

// exists leaves any other error to whoever opens the file.
func (s Series) exists(path string) bool {
	_, err := s.Files.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Span returns the numbers of the oldest segment that is there, and of the one that grows. That one may be missing.
func (s Series) Span() (first, last int, err error) {
	names, err := s.Files.List(s.Path + SegmentsSuffix)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, 0, err
	}
	for _, name := range names {
		if number, err := strconv.Atoi(strings.TrimSuffix(name, frames.Suffix)); err == nil && number > 0 {
			first, last = min(cmp.Or(first, number), number), max(last, number)
		}
	}
	if s.Has(0) {
		first = 0
	}
	if s.Has(last) && !s.isPlain(last) {
		last++
	}
	return first, last, nil
}

// Extents returns the segments that have yet to be compressed, oldest first, given where the series ends.
func (s Series) Extents(end Place) []disk.Extent {
	extents := []disk.Extent{{Path: s.Segment(end.Segment()), Size: end.Offset()}}
	for number := end.Segment() - 1; number >= 0; number-- {
		info, err := s.Files.Stat(s.Segment(number))
		if err != nil {
			break
		}
		extents = append(extents, disk.Extent{Path: s.Segment(number), Size: info.Size(), Closed: true})
	}
	slices.Reverse(extents)
	return extents
}

// Compress compresses the closed ones of some Extents. It asks proceed before each frame.
func (s Series) Compress(extents []disk.Extent, proceed func() error) error {
	for _, extent := range extents {
		if !extent.Closed {
			continue
		}
		err := frames.Prepare(s.Files, extent.Path, extent.Size, proceed)
		if err == nil {
			err = frames.Replace(s.Files, extent.Path)
		}
		if err != nil {
			return fmt.Errorf("cannot compress %s: %w", extent.Path, err)
		}
	}
	return nil
}

// Remove deletes a closed segment for good.
func (s Series) Remove(number int) error {
	for _, path := range slices.Backward(frames.Paths(s.Segment(number))) {
		if err := s.Files.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return disk.SyncFolder(s.Files, s.Files.PathDir(s.Segment(number)))
}

// begin closes the segment that ends at a place, by making the next one with its first entries.
func (s Series) begin(end Place, format disk.Format, entries []byte) (file, error) {
	next, content := s.Segment(end.Segment()+1), append(format.Header(), entries...)
	err := disk.MakeFolder(s.Files, s.Files.PathDir(next))
	if err == nil {
		err = disk.WriteFile(s.Files, next, content)
	}
	return file{files: s.Files, path: next, size: int64(len(content))}, err
}

// follow calls read for the segment of a place and for each later one, and returns where the last read has ended.
// Another may be writing the series.
func (s Series) follow(from Place, last int, read func(from Place) (end int64, err error)) (Place, error) {
	for {
		number := from.Segment()
		closed := number < last || s.Has(number+1) // Asked first, as the segment may grow until then.
		end, err := read(from)
		if err == nil && closed {
			err = s.checkEnd(number, end)
		}
		if err != nil || !closed {
			return PlaceIn(number, max(end, from.Offset())), err
		}
		from = PlaceIn(number+1, 0)
	}
}

// checkEnd refuses in a closed segment what would be an unfinished entry in the last.
func (s Series) checkEnd(number int, end int64) error {
	file, err := frames.Open(s.Files, s.Segment(number))
	if err != nil {
		return err
	}
	defer file.Close()
	if file.Size != end {
		return fmt.Errorf("%s is damaged after byte %d; restore it from a backup", s.Segment(number), end)
	}
	return nil
}
