package archive

import (
	"fmt"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Extents returns the parts of the archive that will never change, given how far the log is
// committed. It leaves out the files before the one that from lies in.
func (a *Archive) Extents(from, committed stream.Position) ([]disk.Extent, error) {
	a.writing.Lock()
	defer a.writing.Unlock()
	extents := []disk.Extent{{Path: a.journalPath(), Size: a.journal.Size()}}
	for file := range a.State().FilesFrom(from) {
		path, open := a.Path(file.End), func() (Content, error) { return a.Open(file.End) }
		switch {
		case file.End.Before(from.At(0)):
		case file.Closed:
			receipts, err := a.files.Stat(path + receiptsSuffix)
			if err != nil {
				return nil, fmt.Errorf("the archive lacks a file: %w; restore it from a backup", err)
			}
			extents = append(extents, disk.Extent{Path: path, Size: file.End.Offset, Closed: true, Open: open},
				disk.Extent{Path: path + receiptsSuffix, Size: receipts.Size(), Closed: true})
		case a.tail != nil && committed.SameFile(file.End):
			extents = append(extents, disk.Extent{Path: path, Size: committed.Offset, Open: open},
				disk.Extent{Path: path + receiptsSuffix, Size: receiptOffset(a.tail.synced)})
		}
	}
	return extents, nil
}

// PathsBefore returns the files that a Trim before a position deletes.
func (a *Archive) PathsBefore(before stream.Position) (paths []string) {
	for _, file := range a.State().Closed {
		if !file.End.Before(before) {
			break
		}
		paths = append(paths, a.Path(file.End), a.Path(file.End)+receiptsSuffix)
	}
	return paths
}
