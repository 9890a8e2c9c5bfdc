package archive

import (
	"errors"
	"hash/crc32"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/journal"
)

// ReceiptsSuffix ends the name of a log file's receipts.
const ReceiptsSuffix = receiptsSuffix

// CheckJournal reads the journal for damage, which would keep the archive from opening again.
func (a *Archive) CheckJournal() error { return journal.Check(a.files, a.journalPath()) }

// Disk returns the file system that the archive is on.
func (a *Archive) Disk() vfs.FS { return a.files }

// JournalPath returns that of the journal.
func (a *Archive) JournalPath() string { return a.journalPath() }

// EndAsCopied readies an archive that was copied while it grew. Such a copy has the open file up to what was
// committed, and receipts for more. So the rest is taken back, and the agent sends it again.
func EndAsCopied(files vfs.FS, folder string) error {
	a := &Archive{files: files, folder: folder}
	var state State
	_, err := journal.Read(files, a.journalPath(), journalFormat, func(c Command) (err error) {
		state, err = state.after(c)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || err == nil && state.Received.IsZero() {
		return nil
	}
	if err != nil {
		return err
	}
	path := a.Path(state.Received)
	if _, err := files.Stat(path + receiptsSuffix); err != nil {
		return createTail(files, path)
	}
	content, err := files.Stat(path)
	if err != nil {
		if err := disk.WriteFile(files, path, nil); err != nil {
			return err
		}
		return takeBackCopy(files, path, 0)
	}
	return takeBackCopy(files, path, content.Size())
}

func takeBackCopy(files vfs.FS, path string, size int64) (err error) {
	t, err := openTail(files, path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.close()) }()
	checked, receipts := &checkedFile{receipts: t.receipts}, int64(0)
	if err := checked.eachReceipt(0, func(_ int64, r receipt, _ bool) bool {
		receipts, t.size = receipts+1, r.end
		return true
	}); err != nil || t.size == size {
		return err
	}
	sum := crc32.NewIEEE()
	if last, err := checked.find(size - 1); err != nil {
		return err
	} else if _, err := io.Copy(sum, io.NewSectionReader(t.data, last.start, size-last.start)); err != nil {
		return err
	}
	t.count, t.synced = receipts, receipts
	return t.takeBack(size, sum.Sum32())
}
