package archive

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// ErrDamaged means that an archived file no longer holds what the agent sent.
var ErrDamaged = errors.New("the archive is damaged")

// runBytes is about how much is read and checked at once.
const runBytes = 256 << 10

// checkedFile returns only bytes that agree with their receipts, since a log need not have checksums of its own.
// Where it is the receipts that are damaged, the bytes pass: a recovery must not fail over their read times.
type checkedFile struct {
	files    vfs.FS
	path     string
	format   engine.Format
	data     *frames.File
	receipts vfs.File
	// uncut says that no byte has been taken back, so that a run holds from one read to the next.
	uncut func() bool

	mu sync.Mutex
	// run is the checked bytes from start on. Receipt number next is likely for those that follow.
	run   []byte
	start int64
	next  int64
}

// block is the bytes that one receipt vouches for.
type block struct {
	start, end int64
	sum        uint32
	number     int64
	// unknown says that no sum is.
	unknown bool
}

func (f *checkedFile) Close() error { return errors.Join(f.data.Close(), f.receipts.Close()) }

func (f *checkedFile) ReadAt(into []byte, offset int64) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.uncut() {
		f.run = f.run[:0]
	}
	for n < len(into) {
		at := offset + int64(n)
		if at < f.start || at >= f.start+int64(len(f.run)) {
			if err := f.load(at, offset+int64(len(into))); err != nil {
				return n, err
			}
		}
		n += copy(into[n:], f.run[at-f.start:])
	}
	return n, nil
}

// load fills the run with the byte at an offset, and with as many of those up to another as it can.
func (f *checkedFile) load(at, upTo int64) error {
	upTo = min(upTo, at+runBytes)
	// Bytes that were taken back upset the order of the receipts. So these two are guesses, which a sum proves.
	if f.loadRun(f.blocksFrom(f.next, at, upTo)) || f.loadRun(f.blocksFrom(f.search(at), at, upTo)) {
		return nil
	}
	// They may be taken back just now, hence a second look.
	var found block
	for range 2 {
		var err error
		if found, err = f.find(at); err != nil {
			return err
		}
		if found.unknown {
			f.next = found.number + 1
			return f.read(at, min(upTo, found.end))
		}
		if f.loadRun([]block{found}) {
			return nil
		}
	}
	err := f.read(found.start, found.end)
	f.run = f.run[:0]
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, frames.ErrDamaged) &&
		!errors.Is(err, disk.ErrGarbled) {
		return err
	}
	disk.Doubt(f.files)
	return fmt.Errorf("%w: %s has been changed or cut between byte %d and %d; restore that file from a backup, "+
		"or copy it from the source once that has closed it", ErrDamaged, f.path, found.start, found.end)
}

// read fills the run unchecked. It fails only if it gets nothing.
func (f *checkedFile) read(from, to int64) error {
	f.run, f.start = slices.Grow(f.run[:0], int(to-from))[:to-from], from
	n, err := f.data.ReadAt(f.run, from)
	f.run = f.run[:n]
	if n == 0 {
		return err
	}
	f.format.SetInUse(f.run, from, false) // A copy from the source may have it set.
	return nil
}

// loadRun fills the run with the first of some blocks that are sound, and reports whether there are any.
func (f *checkedFile) loadRun(blocks []block) bool {
	if len(blocks) == 0 || f.read(blocks[0].start, blocks[len(blocks)-1].end) != nil {
		return false
	}
	sound := int64(0)
	for _, b := range blocks {
		if b.end-f.start > int64(len(f.run)) || crc32.ChecksumIEEE(f.run[sound:b.end-f.start]) != b.sum {
			break
		}
		sound, f.next = b.end-f.start, b.number+1
	}
	f.run = f.run[:sound]
	return sound > 0
}

// eachReceipt yields those from a number on, and whether each is whole.
func (f *checkedFile) eachReceipt(from int64, yield func(number int64, r receipt, whole bool) bool) error {
	receipts := io.NewSectionReader(disk.Lenient{ReaderAt: f.receipts}, receiptOffset(from), math.MaxInt64/2)
	in := bufio.NewReaderSize(receipts, 64*receiptSize)
	for raw := make([]byte, receiptSize); ; from++ {
		if _, err := io.ReadFull(in, raw); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
		if r, whole := parseReceipt(raw); !yield(from, r, whole) {
			return nil
		}
	}
}

// blocksFrom returns those from a receipt on, if that one or the one before it is for the byte at an offset.
func (f *checkedFile) blocksFrom(first, at, upTo int64) (blocks []block) {
	from, start := max(first-2, 0), int64(0)
	_ = f.eachReceipt(from, func(number int64, r receipt, whole bool) bool { // find reports the error.
		b := block{start: start, end: r.end, sum: r.sum, number: number}
		start = r.end
		switch {
		case !whole:
			return false
		case b.start == b.end: // It only has a time.
			return true
		case len(blocks) > 0 && b.start < b.end, b.start <= at && at < b.end && (number > from || number == 0):
			blocks = append(blocks, b)
			return b.end < upTo
		}
		return len(blocks) == 0 && number < first
	})
	return blocks
}

// search returns the number of the first receipt that ends after an offset, if they are in order.
func (f *checkedFile) search(at int64) int64 {
	info, err := f.receipts.Stat()
	if err != nil {
		return 0
	}
	return int64(sort.Search(int((info.Size()-firstReceipt)/receiptSize), func(i int) bool {
		r, whole, _ := readReceipt(f.receipts, int64(i)) // It is not whole then.
		return !whole || r.end > at
	}))
}

// find reads all receipts, for the block that holds the byte at an offset now.
func (f *checkedFile) find(at int64) (block, error) {
	none := block{end: math.MaxInt64, unknown: true}
	found, size, skipped := none, int64(0), false
	err := f.eachReceipt(0, func(number int64, r receipt, whole bool) bool {
		switch {
		case !whole:
			skipped = true
			return true
		case r.end <= at:
			found = none
		case size <= at:
			found = block{start: size, end: r.end, sum: r.sum, number: number, unknown: skipped}
		case r.end < found.end: // It takes back a part of the block, and has the sum of the rest if it has any.
			found.end, found.sum, found.unknown = r.end, r.sum, found.unknown || r.sum == 0
		}
		size, skipped = r.end, false
		return true
	})
	return found, err
}

// sumUpTo returns that of the block which would be the last if the file ended at an offset.
func (f *checkedFile) sumUpTo(end int64) (uint32, error) {
	last, err := f.find(end - 1)
	if err != nil || last.unknown || end == 0 {
		return 0, err
	}
	kept := make([]byte, end-last.start)
	_, err = f.ReadAt(kept, last.start)
	return crc32.ChecksumIEEE(kept), err
}
