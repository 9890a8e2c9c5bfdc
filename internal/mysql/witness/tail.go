package witness

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// longestPiece bounds memory. A longer line is read in pieces.
const longestPiece = 1 << 20

// shortestRotation is less than logrotate leaves between two.
const shortestRotation = time.Minute

// bookmark is a place in a text file that holds across renames. Sum covers the bytes
// before it, since an inode is reused and a file can be emptied in place.
type bookmark struct {
	Inode  uint64 `json:"inode"`
	Offset int64  `json:"offset"`
	Sum    uint32 `json:"sum"`
	// Time is when the file had last been written, in seconds.
	Time int64 `json:"time"`
}

// tail follows a text log through rotations.
type tail struct {
	path   string
	file   *os.File
	at     bookmark
	buffer []byte
	// midLine says that the last piece had no end.
	midLine bool
	// live is when the file was last seen to be the one that the server writes.
	live time.Time
}

// lineReader takes what a tail reads.
type lineReader interface {
	// line takes a line without its newline, or the start of one. It reports whether to read on.
	line(text []byte) bool
	// more takes a further piece of a long line.
	more(text []byte)
	// missed says that lines may have been, from a time on. That is zero at the first look at a log.
	missed(since int64)
}

// read goes on to the end of the log, or until into has had enough, and reports which.
func (t *tail) read(into lineReader) (ended bool, err error) {
	if err := t.open(into); err != nil {
		return true, err
	}
	for {
		// The successor is looked for first, so that the old file is known to be complete.
		next, adjacent, unreadable := t.successor()
		ended, err := t.drain(into)
		if next == nil {
			return ended, cmp.Or(err, unreadable)
		}
		if !ended || err != nil {
			return ended, errors.Join(err, next.Close())
		}
		t.close()
		if !adjacent {
			into.missed(t.at.Time)
		}
		t.begin(next, bookmark{})
	}
}

func (t *tail) begin(file *os.File, at bookmark) {
	if info, err := file.Stat(); err == nil {
		at.Inode, at.Time = inode(info), info.ModTime().Unix()
	}
	t.file, t.at, t.midLine = file, at, false
}

// open finds the file of the bookmark, under whatever name rotation has given it.
func (t *tail) open(into lineReader) error {
	if t.file != nil {
		return nil
	}
	if path := t.nameOf(t.at.Inode); path != "" {
		if file, err := os.Open(path); err == nil && sumBefore(file, t.at.Offset) == t.at.Sum {
			t.begin(file, t.at)
			return nil
		} else if err == nil {
			_ = file.Close() // It was only read.
		}
	}
	if info, err := os.Stat(t.path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file", t.path)
	}
	file, err := os.Open(t.oldestUnread())
	if err == nil {
		into.missed(t.at.Time)
		t.begin(file, bookmark{})
	}
	return err
}

// oldestUnread returns the first file that was written after the bookmark's, which is gone.
func (t *tail) oldestUnread() string {
	path := t.path
	for age := 1; t.at.Time != 0; age++ {
		older := t.rotated(age)
		if info, err := os.Stat(older); err != nil || info.ModTime().Unix() < t.at.Time {
			break
		}
		path = older
	}
	return path
}

// rotated returns the name of the file of some age. server_audit pads the number if it keeps ten or more.
func (t *tail) rotated(age int) string {
	for _, width := range []int{3, 2} {
		padded := fmt.Sprintf("%s.%0*d", t.path, width, age)
		if _, err := os.Stat(padded); err == nil {
			return padded
		}
	}
	return fmt.Sprintf("%s.%d", t.path, age)
}

// nameOf returns the name that the log or one of its rotated files has now, or "".
func (t *tail) nameOf(wanted uint64) string {
	folder, name := filepath.Split(t.path)
	entries, _ := os.ReadDir(filepath.Clean(folder)) // Then the file itself will do.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), name) {
			continue
		}
		if info, err := os.Stat(folder + entry.Name()); err == nil && inode(info) == wanted {
			return folder + entry.Name()
		}
	}
	return ""
}

// successor opens the file that the server went on to, if it has left this one. Unless that is adjacent, one may lie
// between.
func (t *tail) successor() (file *os.File, adjacent bool, err error) {
	// A file that logrotate has made stays empty until the server has been told of it.
	if info, err := os.Stat(t.path); err != nil || inode(info) == t.at.Inode || info.Size() == 0 {
		t.live = time.Now()
		return nil, false, nil //nolint:nilerr // The file is missing for a moment in each rotation.
	}
	ours, next := t.nameOf(t.at.Inode), t.path
	age, _ := strconv.Atoi(strings.TrimPrefix(ours, t.path+".")) // With no number, it is zero.
	if age > 1 {
		next = t.rotated(age - 1)
	} else if ours == "" { // It has been rotated away altogether.
		next = t.oldestUnread()
	}
	adjacent = age > 0 || next == t.path && time.Since(t.live) < shortestRotation
	file, err = os.Open(next)
	if err != nil && next != t.path && t.nameOf(t.at.Inode) == ours {
		file, err = os.Open(t.path)
		adjacent = false
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	if t.nameOf(t.at.Inode) != ours { // A rotation is under way.
		_ = file.Close()
		return t.successor()
	}
	return file, adjacent, nil
}

func (t *tail) drain(into lineReader) (ended bool, err error) {
	if sumBefore(t.file, t.at.Offset) != t.at.Sum {
		into.missed(t.at.Time)
		t.begin(t.file, bookmark{})
	}
	if t.buffer == nil {
		t.buffer = make([]byte, longestPiece)
	}
	defer func() { t.at.Sum, t.at.Time = sumBefore(t.file, t.at.Offset), t.modified() }()
	for {
		n, err := t.file.ReadAt(t.buffer, t.at.Offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return true, err
		}
		for rest := t.buffer[:n]; len(rest) > 0; {
			text, after, whole := bytes.Cut(rest, []byte("\n"))
			if !whole && len(text) < longestPiece {
				break
			}
			t.at.Offset, rest = t.at.Offset+int64(len(rest)-len(after)), after
			continued := t.midLine
			t.midLine = !whole
			if continued {
				into.more(text)
			} else if !into.line(text) {
				return false, nil
			}
		}
		if n < len(t.buffer) {
			return true, nil
		}
	}
}

func (t *tail) modified() int64 {
	info, err := t.file.Stat()
	if err != nil {
		return 0
	}
	return info.ModTime().Unix()
}

func sumBefore(file *os.File, offset int64) uint32 {
	before := make([]byte, min(offset, 256))
	n, _ := file.ReadAt(before, offset-int64(len(before))) // What is missing changes the sum.
	return crc32.ChecksumIEEE(before[:n])
}

// follows reports whether the server's name for its log is this file. In a container its folder has another name.
func (t *tail) follows(path string) bool {
	if path == t.path {
		return true
	}
	theirs, err := os.Stat(path)
	if err != nil {
		return filepath.Base(path) == filepath.Base(t.path)
	}
	ours, err := os.Stat(t.path)
	return err == nil && os.SameFile(ours, theirs)
}

// left reports whether the open file is no longer the one of that name.
func (t *tail) left() bool {
	info, err := os.Stat(t.path)
	return err == nil && inode(info) != t.at.Inode
}

func inode(info os.FileInfo) uint64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ino
	}
	return 0
}

func (t *tail) close() {
	if t.file != nil {
		_ = t.file.Close() // It was only read.
		t.file = nil
	}
}
