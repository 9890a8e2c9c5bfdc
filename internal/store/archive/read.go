package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sort"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Content is an archived file, open for reading.
type Content = disk.Content

// Open opens the file that at lies in. Reading bytes that have changed since they came gives ErrDamaged.
func (a *Archive) Open(at stream.Position) (Content, error) {
	closed := a.State().FileFrom(at).Closed
	data, err := frames.Open(a.files, a.Path(at))
	if errors.Is(err, disk.ErrAway) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("read the archive: %w; restore that file from a backup", err)
	}
	receipts, err := a.files.Open(a.Path(at) + receiptsSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return data, nil // The trail and the seals say that they are missing.
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read the archive: %w", err), data.Close())
	}
	return &checkedFile{files: a.files, path: a.Path(at), format: a.format,
		data: data, receipts: receipts, uncut: a.watchCuts(closed)}, nil
}

// watchCuts returns a function that reports whether a file has surely lost no byte since its last call.
func (a *Archive) watchCuts(closed bool) (uncut func() bool) {
	seen := a.cuts.Load()
	return func() bool {
		before := seen
		seen = a.cuts.Load()
		return closed || a.reader == nil && seen == before // One that is open to read is cut by another.
	}
}

// Export writes a file up to file.End as the source has it, in-use bit included.
func (a *Archive) Export(file File, out io.Writer) error {
	content, err := a.Open(file.End)
	if err != nil {
		return err
	}
	defer content.Close()
	in := io.NewSectionReader(content, 0, file.End.Offset)
	head := make([]byte, min(engine.HeadSize, file.End.Offset))
	if _, err := io.ReadFull(in, head); err != nil {
		return fmt.Errorf("read %s from the archive: %w", file.End.FileName(), err)
	}
	if file.InUse {
		a.format.SetInUse(head, 0, true)
	}
	if _, err := out.Write(head); err != nil {
		return err
	}
	if _, err := io.CopyN(out, in, file.End.Offset-int64(len(head))); err != nil {
		return fmt.Errorf("copy %s from the archive: %w", file.End.FileName(), err)
	}
	return nil
}

// ReadAt returns when the agent read the bytes that end at a position.
func (a *Archive) ReadAt(end stream.Position) (time.Time, error) {
	if file := a.State().FileFrom(end); file.End == end && !file.Summary.ReadAt.IsZero() {
		return file.Summary.ReadAt, nil
	}
	receipts, err := a.files.Open(a.Path(end) + receiptsSuffix)
	if err != nil {
		return time.Time{}, fmt.Errorf("read the archive: %w; restore that file from a backup", err)
	}
	defer receipts.Close()
	info, err := receipts.Stat()
	if err != nil {
		return time.Time{}, err
	}
	var found receipt
	sort.Search(int((info.Size()-firstReceipt)/receiptSize), func(i int) bool {
		r, whole, failure := readReceipt(receipts, int64(i))
		err = errors.Join(err, failure)
		// One that takes bytes back has no time, and one that is not whole is being written.
		if whole && r.end >= end.Offset && r.readAt != 0 {
			found = r
		}
		return !whole || r.end >= end.Offset
	})
	if err == nil && found.readAt == 0 {
		err = fmt.Errorf("the archive has no receipt for %s; restore %s from a backup", end, a.Path(end)+receiptsSuffix)
	}
	return time.UnixMicro(found.readAt).UTC(), err
}
